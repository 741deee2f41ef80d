import numpy as np
import pytest

import tinygrad_mlp as tg
from tests.core.support import leaf
from tinygrad_mlp import Tensor
from tinygrad_mlp.core.mode import current_mode


def report(run):
    with pytest.raises(tg.AnomalyError) as caught, tg.detect_anomaly():
        run()
    assert current_mode().observer is None
    return str(caught.value)


def test_a_forward_nan_is_traced_to_its_op_and_line_before_any_grad_changes():
    x = leaf([-1, 1])

    def run():
        hidden = np.log(x)
        hidden *= 2
        hidden.sum().backward()

    message = report(run)
    assert "log made a NaN in the forward pass" in message and "hidden = np.log(x)" in message
    assert f'"{__file__}", line {run.__code__.co_firstlineno + 1}' in message
    assert x.grad is None


def test_a_result_needs_no_backward_pass_and_no_graph():
    assert "sqrt made a NaN" in report(lambda: np.sqrt(Tensor(-1.0)) + 1)


def test_the_first_of_two_is_reported():
    def run():
        first, second = np.sqrt(leaf(-1)), np.log(leaf(-1))
        return second + first

    assert "sqrt made" in report(run)


@pytest.mark.parametrize(
    "differentiate",
    [lambda f: f(leaf(0)).backward(), lambda f: tg.grad(f)(0.0), lambda f: tg.hessian(f)(0.0)],
)
def test_a_backward_nan_is_traced_to_its_rule(differentiate):
    def length(x):
        squared = np.square(x + 0)
        return np.sqrt(squared)

    message = report(lambda: differentiate(length))
    assert "input 0 of square made a NaN in the backward pass" in message
    assert "squared = np.square(x + 0)" in message


def test_other_sources():
    x = leaf([0])
    assert "multiply got a NaN in input 1" in report(lambda: x * np.array([np.nan]))
    assert "given grad" in report(lambda: (x * 2).backward([np.nan]))
    assert "+inf and -inf" in report(lambda: (np.sqrt(x) - np.sqrt(x)).backward())


def test_a_discarded_nan_is_no_anomaly():
    x = leaf([-1, 4])
    with tg.detect_anomaly():
        (np.where(x > 0, np.sqrt(x), 0).sum() + np.log(x)[1] + np.nansum(np.sqrt(x))).backward()
        repaired = np.sqrt(x)
        repaired[0] = 0
    assert x.grad.tolist() == [0, 0.75]


def test_as_a_decorator_and_only_inside():
    root = tg.detect_anomaly()(np.sqrt)
    with pytest.raises(tg.AnomalyError):
        root(leaf(-1))
    assert root(leaf(4)) == 2
    with pytest.warns(RuntimeWarning, match="invalid value"):
        assert np.isnan(np.sqrt(leaf(-1)))
