"""A gradient that rests on a guess warns and names the op. One that does not stays quiet."""

import numpy as np
import pytest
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
def test_a_zero_by_coincidence_warns(f, op, way):
    with pytest.warns(tg.UsageWarning, match=f"the derivative of {op} is infinite") as caught:
        assert WAYS[way](f)(X)[0] == 0
    assert caught[0].filename.endswith(("test_guesses.py", "support.py"))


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
    ],
)
def test_a_second_derivative_at_a_corner_warns(f, op, second):
    with pytest.warns(tg.UsageWarning, match="this second derivative") as caught:
        second(f)(np.zeros(2))
    assert any(f"goes through {op} at 0" in str(each.message) for each in caught)
    second(f)(np.array([1.0, 2.0]))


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
