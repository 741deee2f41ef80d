"""A default search finds faults at large and tiny values, and is not misled by overflow there.

With `--hypothesis-profile=thorough -m ""`, it runs on many seeds.
"""

import math

import numpy as np
import pytest
from hypothesis import settings

from tests.testing.hard_cases import op
from tests.testing.test_checking import caught
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.testing import from_gradient, gradcheck, tensors

IS_THOROUGH = settings().max_examples >= 200
EXAMPLES = 100  # Hypothesis's default.


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softplus(x):
    return np.logaddexp(0, x)


BRANCHES = {
    "x > 20": lambda x: x > 20,
    "x < -20": lambda x: x < -20,
    "x > 100": lambda x: x > 100,
    "0 < |x| < 1e-4": lambda x: (x != 0) & (np.abs(x) < 1e-4),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BRANCHES)
def test_a_wrong_branch_is_found(name):
    f = op(softplus, lambda x: np.exp(x - softplus(x)) + 0.01 * BRANCHES[name](x))
    for seed in range(40 if IS_THOROUGH else 1):
        error = caught(f, tensors(), seed=seed, examples=EXAMPLES, match="^wrong")
        assert BRANCHES[name](error.inputs[0][error.element])
        assert error.analytic - error.numerical == pytest.approx(0.01, rel=1e-3)


RIGHT = {
    "exp": np.exp,
    "softplus": F.softplus,
    "naive softplus": lambda x: np.log(1 + np.exp(x)),
    "softplus by its output": op(softplus, lambda x: 1 - np.exp(-softplus(x))),
    "naive sigmoid": sigmoid,
    "sigmoid with a naive rule": op(sigmoid, lambda x: np.exp(-x) / (1 + np.exp(-x)) ** 2),
    "logsumexp": lambda x: x.logsumexp(-1),
    "naive logsumexp": lambda x: np.log(np.exp(x).sum()),
    "softmax": lambda x: x.softmax(-1),
    "naive softmax": lambda x: np.exp(x) / np.exp(x).sum(),
    "tanh": op(np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    "complex tanh": lambda x: np.tanh(x + 1j * x[::-1]),
    "cube": lambda x: x**3,
    "norm": np.linalg.norm,
    "std": np.std,
    "reciprocal": lambda x: 1 / x,
}


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "order"), [(np.float64, 2), (np.float32, 1)])
@pytest.mark.parametrize("name", RIGHT)
def test_no_false_alarm(name, dtype, order):
    inputs = tensors(min_dims=1, max_dims=2, dtype=dtype)
    for seed in range(10 if IS_THOROUGH else 1):
        assert gradcheck(RIGHT[name], inputs, seed=seed, order=order, examples=EXAMPLES)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (sigmoid, -800.0),  # An overflow in the graph.
        (RIGHT["sigmoid with a naive rule"], -800.0),  # One inside an op.
        (RIGHT["softplus by its output"], -40.0),  # Saturation.
        (from_gradient(math.exp, math.exp), 800.0),  # It raises.
    ],
)
def test_a_search_leaves_out_points_beyond_the_range_of_floats_but_needs_another(f, x):
    beyond = tensors((), min_value=x, max_value=x)
    report = gradcheck(f, beyond | tensors((), min_value=1, max_value=1))
    assert (report.points, report.discarded, report.ranges) == (1, 1, {"input 0": (1, 1, 1)})
    caught(f, beyond, match="nothing could be checked")


def test_a_rule_that_overflows_where_its_function_does_not_is_wrong():
    f = op(softplus, lambda x: np.exp(x) / (1 + np.exp(x)))
    caught(f, tensors((), min_value=800, max_value=800), match="^wrong.*\n.*is nan, should be 1 ")


@pytest.mark.slow
@pytest.mark.parametrize("x", [52.0, 5200.0, 9.1e5])
def test_a_wave_far_out_in_code_that_runs_in_float32(x):
    assert gradcheck(from_gradient(lambda x: np.sin(np.float32(x)), np.cos), [1, x]).rtol == 1e-3
    caught(
        from_gradient(lambda x: softplus(np.float32(x)), lambda x: sigmoid(x) * (x < 20)), [1, x]
    )


def test_a_tiny_value_beside_a_kink_in_code_that_runs_in_float32():
    f = from_gradient(lambda x: np.maximum(np.float32(x), 0).sum(), lambda x: 1.0 * (x > 0))
    assert gradcheck(f, [0, -1.1e-6, 2.1e-8])


def test_the_report_states_the_ranges_and_dtypes():
    report = gradcheck(np.log, tensors(4, dtype=np.float32), examples=50)
    low, high, least = report.ranges["input 0"]
    assert 0 < low == least < 1e-4 and high > 100
    assert f"from {low:.3g} to {high:.3g}\nChecked in float32, float64." in repr(report)
