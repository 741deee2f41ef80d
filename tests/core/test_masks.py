"""0 × ∞ is 0 where a mask has cut the element off. Elsewhere it is NaN, and the op is named."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tinygrad_mlp as tg
from tests.core.support import gradient, leaf
from tinygrad_mlp import nn, testing, viz

X, MASK = np.array([0.0, 4.0]), np.array([0.0, 1.0])
norm = np.linalg.norm
WAYS = {
    "backward": lambda f: lambda x: gradient(f, x),
    "grad": tg.grad,
    "create_graph": lambda f: lambda x: tg.grad(f)(leaf(x)).data,
    "jit": lambda f: tg.jit(tg.grad(f)),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("f", "op"),
    [
        (lambda x: np.cos(np.sqrt(x)).sum(), "sqrt"),
        (lambda x: (np.cbrt(x) ** 3).sum(), "cbrt"),
        (lambda x: x**0.5 @ x**0.5, "power"),
        (lambda x: (np.arccos(1 - x / 4) ** 2).sum(), "arccos"),
        (lambda x: np.cos(np.sqrt(2 * x[0])) + np.where(x > 0, x**0.5, 0).sum(), "sqrt"),
    ],
)
def test_a_zero_by_coincidence_gives_nan(f, op, way):
    with pytest.warns(tg.UsageWarning, match=f"the derivative of {op} is infinite") as caught:
        assert np.isnan(WAYS[way](f)(X)[0])
    assert caught[0].filename.endswith(("test_masks.py", "support.py"))


def zeroed(t):
    t[0] = 0
    return t


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sqrt(x)[1],
        lambda x: np.sqrt(x)[x > 0].sum(),
        lambda x: np.where(x > 0, np.cos(np.sqrt(x)), 0).sum(),
        lambda x: (np.sqrt(x) * MASK).sum(),
        lambda x: np.sqrt(x) @ MASK,
        lambda x: (np.sqrt(x) * (MASK * (x + 1))).sum(),
        lambda x: (np.sqrt(x) * np.where(x > 0, x, 0)).sum(),
        lambda x: (MASK * np.exp(-np.sqrt(x)) / (1 + np.sqrt(x)) * np.cos(np.sqrt(x))).sum(),
        lambda x: np.sqrt(x) @ np.sin((x * MASK)[::-1])[::-1],
        lambda x: np.einsum("i,i,i", np.sqrt(x), MASK, x + 1),
        lambda x: np.sqrt(x * MASK).sum(),
        lambda x: np.exp(np.sqrt(x) + np.array([-np.inf, 0])).sum(),
        lambda x: tg.vmap(np.sqrt)(x)[1],
        lambda x: tg.vmap(lambda t, w: np.sqrt(t * w), (0, None))(MASK + x * MASK, x[1])[1],
        lambda x: np.sqrt(x).masked_fill(x == 0, 1).sum(),
        lambda x: zeroed(np.sqrt(x) * 2).sum(),
        lambda x: np.sqrt(x).max(),
        lambda x: np.maximum(np.sqrt(x), 1).sum(),
        lambda x: (np.sqrt(x) - 1).relu().sum(),
        lambda x: np.floor(np.sqrt(x) + 0.5).sum() + x[1],
        lambda x: np.cos(np.sqrt((x - 1).relu())).sum(),
        lambda x: np.cos(np.sqrt(x * MASK)).sum(),
    ],
)
def test_an_exact_zero_stays_quiet(f, way):
    found = WAYS[way](f)(X)
    assert found[0] == 0 and np.isfinite(found[1]) and found[1] != 0


def test_a_mask_of_minus_infinity_is_exact():
    scores, mask = np.array([1.0, 2, 3]), np.array([0, 0, -np.inf])
    found = tg.grad(lambda t: ((scores + mask) / t).softmax(0)[0])(2.0)
    assert_allclose(found, tg.grad(lambda t: (scores[:2] / t).softmax(0)[0])(2.0))


@pytest.mark.parametrize("scale", [np.multiply, np.divide])
def test_a_masked_score_can_be_scaled(scale):
    def f(scores, t):
        return scale(scores.masked_fill(np.arange(3) == 2, -np.inf), t).softmax(0)[0]

    scores = np.array([1.0, 2, 3])
    found = tg.grad(f, (0, 1))(scores, 2.0)
    expected = tg.grad(lambda scores, t: scale(scores[:2], t).softmax(0)[0], (0, 1))(scores, 2.0)
    assert_allclose(np.hstack(found), np.hstack(expected))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.exp(np.log(x)),
        lambda x: np.exp(np.log(x) + np.log(x + 0)),
        lambda x: np.sqrt(x) * np.sqrt(x),
        lambda x: 1 / (x**-0.5 * x**-0.5),
        lambda x: np.log(x).softmax(0)[:1],
        lambda x: np.cos(tg.vmap(np.sqrt)(x)),
        lambda x: tg.vmap(lambda t: np.cos(np.sqrt(t)))(x),
        lambda x: np.cos(tg.recompute(np.sqrt)(x)),
    ],
)
def test_no_other_zero_or_infinity_passes_for_a_mask(f, way):
    with np.errstate(divide="ignore"), pytest.warns(tg.UsageWarning, match="gradient is NaN"):
        assert np.isnan(WAYS[way](lambda x: f(x).sum())(X)[0])


def test_a_hook_can_revive_an_element_that_was_cut_off():
    x = leaf(X)
    roots = np.sqrt(x)
    roots.register_hook(lambda grad: grad + 1)
    roots[1].backward()
    assert x.grad.tolist() == [np.inf, 0.5]


def test_a_zero_in_the_given_gradient_is_exact():
    assert tg.vjp(np.sqrt)(X, MASK).tolist() == [0, 0.25]


def test_a_compiled_function_warns_when_a_later_call_meets_the_point():
    slope = tg.jit(tg.grad(lambda x: np.cos(np.sqrt(x)).sum()))
    slope(X + 1)
    with pytest.warns(tg.UsageWarning, match="sqrt"):
        slope(X)


def penalty(f):
    def second(x):
        x = leaf(x)
        tg.gradients(f(x), x, create_graph=True).sum().backward()
        return x.grad

    return second


@pytest.mark.parametrize("second", [tg.hessian, lambda f: lambda x: tg.hvp(f)(x, x + 1), penalty])
@pytest.mark.parametrize(
    ("f", "op"),
    [
        (lambda x: np.exp(-(norm(x) ** 2) / 2), "norm"),
        (lambda x: x.norm(3) ** 2, "norm"),
        (norm, "norm"),
        (lambda x: x.std() ** 2, "std"),
        (lambda x: np.nanstd(x) ** 2, "std"),
        (lambda x: np.hypot(*x) ** 2, "hypot"),
        (lambda x: (abs(x) ** 2).sum(), "absolute"),
        (lambda x: abs(x) @ abs(x + 0), "absolute"),
        (lambda x: (x.relu() + np.log1p(np.exp(-abs(x)))).sum(), "absolute"),
    ],
)
def test_a_second_derivative_at_a_corner_is_nan(f, op, second):
    with pytest.warns(tg.UsageWarning, match=f"{op}'s gradient"):
        assert np.isnan(second(f)(np.zeros(2))).any()
    assert np.isfinite(second(f)(np.array([1.0, 2.0]))).all()


@pytest.mark.parametrize("power", [0.5, 0.75])
def test_the_forces_of_a_masked_potential_can_be_trained(power):
    points, others = np.array([[0.0, 0], [1, 0], [0, 2]]), 1 - np.eye(3)

    def loss(w, offset):
        def energy(x):
            distances = (((x[:, None] - x) ** 2).sum(-1) + offset) ** power
            return (others * w * np.exp(-distances) * np.cos(distances)).sum()

        return (tg.grad(energy)(points) ** 2).sum()

    assert_allclose(tg.grad(loss)(2.0, 0), tg.grad(loss)(2.0, np.eye(3)))


def test_a_masked_power_leaks_no_infinite_curvature():
    found = tg.hessian(lambda x: np.where(x > 0, x**1.5, 0).sum() ** 2)(X)
    assert_allclose(found, [[0, 0], [0, 24]])


def test_corners_that_do_not_matter_stay_quiet():
    def energy(points):
        distances = norm(points[:, None] - points, axis=-1)
        return np.where(np.eye(2), 0, distances**2).sum()

    assert_allclose(tg.hessian(energy)(np.eye(2))[0, 0], [[4, 0], [-4, 0]], atol=1e-12)
    assert tg.hessian(lambda x: x.relu() + abs(x))(0.0) == 0
    origin = np.zeros(2)
    assert tg.jvp(norm)(origin, origin + 1) == 0 == tg.grad(norm)(leaf(origin)).sum()


def test_checks_and_drawings_do_not_warn_of_the_points_that_they_try():
    testing.gradcheck(norm, np.zeros(2), order=2)
    x = nn.Parameter(np.zeros(2))
    assert "norm" in viz.draw(tg.gradients(norm(x), x, create_graph=True).sum()).source


MATRIX = np.array([[0, 1, 2], [0, 0, 1], [1, 0, 0.5]])
running_roots = tg.primitive(
    lambda x: np.cumsum(np.sqrt(x)), lambda grad, out, x: np.cumsum(grad[::-1])[::-1] / (2 * x**0.5)
)
UNARY = [np.sqrt, np.cbrt, np.log, np.cos, np.sin, np.tanh, np.square, np.cumsum, running_roots]
UNARY += [
    tg.vmap(np.sqrt),
    lambda x: 1 / x,
    lambda x: x * [0, 1, 1],
    lambda x: np.where([False, True, True], x, 0.5),
    lambda x: np.exp(x + np.array([-np.inf, 0, 0])),
    lambda x: x[[2, 1, 1]],
    lambda x: MATRIX @ x,
    lambda x: x.softmax(0),
]
BINARY = [np.add, np.multiply, lambda a, b: a / (b + 1)]
functions = st.recursive(
    st.sampled_from(UNARY),
    lambda inner: (
        st.builds(lambda f, g: lambda x: f(g(x)), inner, inner)
        | st.builds(
            lambda op, f, g: lambda x: op(f(x), g(x)), st.sampled_from(BINARY), inner, inner
        )
    ),
    max_leaves=5,
)


@pytest.mark.filterwarnings("ignore:a gradient is NaN", "ignore::RuntimeWarning")
@settings(max_examples=300)
@given(f=functions)
def test_a_finite_slope_at_a_singular_point_is_the_true_one(f):
    def total(first):
        return f(np.array([0, 0.6, 1.3]) + first * tg.tensor([1.0, 0, 0])) @ [0.7, 1.1, -0.4]

    value, slope = tg.value_and_grad(total)(0.0)
    quotients = np.array([(total(step).item() - value) / step for step in (1e-6, 1e-8, 1e-10)])
    if abs(value) < 1e3 and np.isfinite([slope, *quotients]).all():
        assert np.abs(quotients - slope).min() < 0.02 * (1 + abs(slope))
