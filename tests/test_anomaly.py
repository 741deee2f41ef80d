import numpy as np
import pytest

import tinygrad_mlp as tg
from tests.core.support import leaf
from tinygrad_mlp import Tensor
from tinygrad_mlp.core.mode import current_mode


def report(run):
    with pytest.raises(tg.AnomalyError) as caught, tg.detect_anomaly():
        run()
    assert not current_mode().observers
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


def overflowing_softmax(x):
    scores = np.exp(x)
    return scores / scores.sum()


def test_a_nan_from_an_infinity_is_blamed_on_the_op_that_overflowed():
    with np.errstate(over="ignore"):
        message = report(lambda: overflowing_softmax(leaf([1000, 1]))[0].backward())
    assert message.startswith("exp made an infinity in the forward pass")
    first, then = message.split("From that, ")
    assert "scores = np.exp(x)" in first and then.startswith("divide made a NaN")


def test_a_nan_from_an_infinite_gradient_is_blamed_on_the_rule_that_made_that():
    x = leaf(0)
    message = report(lambda: (np.sqrt(x) - np.cbrt(x)).backward())
    assert "made an infinity in the backward pass" in message and "+inf and -inf" in message


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda: np.exp(leaf(1000)) * 2, "exp made an infinity in the forward pass"),
        (lambda: 1 / (1 + np.exp(leaf(1000))), "exp made an infinity"),
        (lambda: np.log(leaf([0, 1])).sum().backward(), "log made an infinity"),
        (lambda: np.sqrt(leaf(0)).backward(), "rule for input 0 of sqrt made an infinity"),
        (lambda: leaf(1) + np.inf, "add got an infinity in input 1"),
    ],
)
def test_an_infinity_counts_only_if_asked(run, message):
    with pytest.raises(tg.AnomalyError, match=message), tg.detect_anomaly(infinite=True):
        run()
    with tg.detect_anomaly(), np.errstate(all="ignore"):
        run()


def test_a_mask_or_a_discarded_infinity_is_no_anomaly():
    x = leaf([[0, 1], [2, 3]])
    with tg.detect_anomaly(infinite=True):
        masked = x.masked_fill(np.tril(np.ones((2, 2))) == 0, -np.inf).softmax(-1)
        attended = tg.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True)
        (masked + attended + np.where(x > 0, np.log(x), 0) + np.log(x)[1]).sum().backward()
    assert np.isfinite(x.grad).all()
