"""Right rules pass and wrong ones fail, where finite differences are hard."""

import numpy as np
import pytest

import tinygrad_mlp as tg
from tests.testing.hard_cases import BASE, NOISY, RESOLVABLE, op
from tinygrad_mlp.testing import GradientError, gradcheck


def failure(f, *inputs, **options):
    with pytest.raises(GradientError, match=r"^wrong") as caught:
        gradcheck(f, *inputs, **options)
    return caught.value


@pytest.mark.parametrize("name", RESOLVABLE | NOISY)
def test_right_rules_pass(name):
    forward, derivative, x = (RESOLVABLE | NOISY)[name]
    gradcheck(op(forward, derivative), x)


@pytest.mark.slow
@pytest.mark.parametrize("factor", [1.0001, 0.9999, -1, 0, np.nan])
@pytest.mark.parametrize("name", RESOLVABLE)
def test_wrong_rules_fail(name, factor):
    forward, derivative, x = RESOLVABLE[name]
    assert failure(op(forward, derivative, factor), x).op == "custom"


def test_square_passes_in_float32():
    gradcheck(lambda x: x**2, np.float32([1.3, 2.7]))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (x + 1e15) - 1e15,
        lambda x: (x + 1e20) - 1e20 + x,
        lambda x: x / x,
        lambda x: 1e12 * (x - x) + np.sin(x),
        lambda x: 1e20 * (x - x) + np.sin(x),
        lambda x: 3 * x - x - x - x,
        lambda x: x.softmax(0).sum(),
        lambda x: (40 * x).log_softmax(0),
        lambda x: np.sin(x.astype(np.float32)).astype(float),
        lambda x: np.sin(np.exp(20 * x)) + x,
        lambda x: (x * 1e20, x + 1e20, x),
    ],
)
def test_cancellation_between_ops_is_no_fault(f):
    gradcheck(f, BASE, order=2)


def wrong_at(index, forward, derivative):
    def rule(grad, out, x):
        factors = np.ones(x.shape)
        factors[index] = 1.0001
        return grad * derivative(x) * factors

    return tg.primitive(forward, rule, name="custom")


@pytest.mark.parametrize("reduce", [lambda y: y, np.sum])
def test_one_small_wrong_element_among_large_ones(reduce):
    square = wrong_at(2, np.square, lambda x: 2 * x)
    error = failure(lambda x: reduce(square(x)), [1e9, -3e8, 1e-7, 5e9])
    assert (error.op, error.element) == ("custom", (2,))


def test_a_small_wrong_output_beside_a_large_one():
    scales = np.array([1e9, 1.0])
    spread = tg.primitive(lambda x: x * scales, lambda grad, out, x: grad @ (scales * [1, 1.0001]))
    failure(spread, 0.5)


def test_a_wrong_op_under_larger_terms():
    sine = op(np.sin, np.cos, 1.0001)
    assert failure(lambda x: 1e9 * x + sine(x), BASE).op == "custom"


def test_a_forgotten_ripple():
    failure(op(RESOLVABLE["ripple"][0], np.ones_like), BASE)


def test_a_rule_that_is_only_meant_for_symmetric_matrices():
    def rule(grad, out, a):
        vectors = np.linalg.eigh(a)[1]
        return vectors * grad @ vectors.T

    eigenvalues = tg.primitive(np.linalg.eigvalsh, rule)
    gradcheck(lambda a: eigenvalues(a + a.T), [[1.0, 2], [0.5, -3]])


@pytest.mark.parametrize("index", [(0, 0), (73, 45)])
def test_a_large_input_is_narrowed_to_the_element_in_few_calls(index):
    sine, calls = wrong_at(index, np.sin, np.cos), []
    error = failure(lambda x: calls.append(1) or sine(x), tg.randn(100, 50))
    assert error.element == index and len(calls) < 1000
    assert error.analytic / error.numerical == pytest.approx(1.0001, abs=1e-6)


@pytest.mark.parametrize(
    "change", [np.abs, np.ones_like, lambda g: g.clip(0), lambda g: g.clip(-1, 1)]
)
@pytest.mark.parametrize("x", [0.5, BASE])
def test_rules_that_mishandle_the_upstream_gradient(change, x):
    failure(tg.primitive(np.exp, lambda grad, out, x: change(grad) * out), x)


def relu_with(slope, elsewhere=1.0, at=0.0):
    return op(lambda x: np.maximum(x, at), lambda x: np.where(x == at, slope, (x > at) * elsewhere))


@pytest.mark.parametrize("at", [0.0, 1.0, 1e6])
def test_a_kink_takes_any_subgradient_and_nothing_else(at):
    x = at + np.array([0, 0, -1, 2.0])
    for slope in (0, 0.3, 1):
        gradcheck(relu_with(slope, at=at), x, order=2)
    for slope in (-0.001, 1.001, np.nan, np.inf):
        assert failure(relu_with(slope, at=at), x).element in [(0,), (1,)]
    assert failure(relu_with(0, 1.0001, at), x).element == (3,)


@pytest.mark.slow
def test_kinks_in_a_large_input():
    x = np.round(tg.randn(2000).numpy(), 1)
    gradcheck(relu_with(0), x)
    failure(relu_with(1.5), x)
    failure(relu_with(0, 1.0001), x)
    gradcheck(np.max, np.minimum(x, 1))
    failure(max_with(lambda ties: ties), np.minimum(x, 1))


def max_with(share):
    return tg.primitive(np.max, lambda grad, out, x: grad * share(1.0 * (x == out)))


def test_tied_elements_must_share_one_gradient():
    x = [4.0, 1, 4, 4]
    for shares in ([1, 0, 0, 0], [0.2, 0, 0.3, 0.5]):
        gradcheck(
            tg.primitive(
                np.max, lambda g, out, x, s=shares: g * np.where((x == out).sum() > 1, s, x == out)
            ),
            x,
        )
    for share in (lambda ties: ties, lambda ties: ties / ties.sum() ** 2):
        failure(max_with(share), x)
    both = [lambda g, out, a, b: g * (a >= b), lambda g, out, a, b: g * (b >= a)]
    failure(tg.primitive(np.maximum, *both), [1.0, 2], [1.0, 3])


def test_a_norm_takes_subgradients_inside_the_unit_ball():
    def norm_with(value):
        return tg.primitive(np.linalg.norm, lambda g, out, x: g * (x / out if out else value + x))

    gradcheck(norm_with(0.7), np.zeros(2))
    failure(norm_with(0.75), np.zeros(2))


@pytest.mark.parametrize(
    "f",
    [
        np.median,
        np.sort,
        np.ptp,
        np.std,
        np.sign,
        lambda x: np.abs(x).max(),
        lambda x: x.relu() ** 2,
    ],
)
@pytest.mark.parametrize("value", [0.0, 2.0])
def test_several_kinks_at_once(f, value):
    gradcheck(f, np.full(5, value), order=2)


@pytest.mark.parametrize("unit", [lambda h: h.relu(), lambda h: np.where(h > 0, h, 0.1 * h)])
def test_a_network_with_every_unit_on_its_kink(unit):
    first, second = tg.randn(2, 4).numpy(), tg.randn(4, 4).numpy()
    gradcheck(lambda x: unit(unit(x @ first) @ second).sum(), np.zeros((2, 2)), order=2)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.relu() + np.log1p(np.exp(-np.abs(x))),  # Softplus: its slope at 0 is 0.5.
        lambda x: x.relu() - (-x).relu(),
        lambda x: np.where(x == 0, 5 * x, np.abs(x)),
    ],
)
def test_right_ops_that_add_up_to_a_wrong_gradient(f):
    error = failure(f, [0.0, 1.0])
    assert error.op is None and "chain rule" in str(error)


def test_a_rule_with_a_wrong_derivative_fails_at_second_order_only():
    def value(x):
        return x.detach() if isinstance(x, tg.Tensor) else x

    for rule in (lambda g, out, x: g * np.cos(value(x)), lambda g, out, x: value(g) * np.cos(x)):
        sine = tg.primitive(np.sin, rule, name="sine")
        gradcheck(sine, BASE)
        error = failure(lambda x, sine=sine: np.exp(sine(x)), BASE, order=2)
        assert (error.op, error.order) == ("sine", 2)


@pytest.mark.slow
def test_third_order():
    gradcheck(lambda x: np.tanh(x) * x.sum(), BASE, order=3)
    cosine = tg.primitive(np.cos, lambda g, out, x: -g * np.sin((x * tg.ones(())).detach()))
    sine = tg.primitive(np.sin, lambda g, out, x: g * cosine(x))
    gradcheck(sine, BASE, order=2)
    assert failure(sine, BASE, order=3).order == 3


@pytest.mark.parametrize(
    ("f", "x", "order", "singular"),
    [
        (lambda x: np.cos(np.sqrt(x * x)), 0.0, 1, "sqrt"),
        (lambda x: np.sqrt(x**4), 0.0, 1, "sqrt"),
        (lambda x: np.sqrt(np.sum(x * x)), np.zeros(2), 1, "sqrt"),
        (lambda x: 1 / (1 + np.exp(-x)), -800.0, 1, "exp"),
        (lambda x: np.linalg.norm(x) ** 2, np.zeros(2), 2, "norm"),
        (lambda x: np.abs(x) ** 2, [0.0, 1], 2, "absolute"),
        (lambda x: np.hypot(x[0], x[1]) ** 2, np.zeros(2), 2, "hypot"),
    ],
)
def test_a_nan_at_a_singular_point_names_the_op_and_blames_no_rule(f, x, order, singular):
    error = failure(f, x, order=order)
    assert error.op is None and error.order == order and np.isnan(error.analytic)
    assert f"No op has a wrong rule. But the derivative of {singular}" in str(error)
    assert "'s gradient" not in str(error) and "missing" not in str(error)


def test_a_nan_at_the_edge_of_the_domain_is_reported_as_unmeasured():
    report = gradcheck(lambda x: np.cos(np.sqrt(x)), [0.0, 1])
    assert report.checked["input 0"] == {"confirmed": 1, "without a slope to measure": 1}


def test_a_slope_that_only_steps_of_middling_length_show():
    # Short steps are lost in the offset, and the longest see only 8x|x|, whose slope is 0.
    assert gradcheck(lambda x: 2e21 + 2 * np.logaddexp(4 * np.sqrt(1 + x * x), 1e7) * x, 0.0)


def test_an_infinite_slope_under_a_small_weight_is_no_fault():
    report = gradcheck(np.cbrt, np.array([0, 1e-30, 1]))
    assert report.checked["input 0"]["without a slope to measure"] == 1
