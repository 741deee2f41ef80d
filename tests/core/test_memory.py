"""A graph drops the large arrays that no rule reads, and no result shows it."""

import warnings
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_mlp as tg
from benchmarks.memory import stencil
from tests.core.support import gradient, leaf, peak_bytes
from tinygrad_mlp import testing, viz
from tinygrad_mlp.core import memory

X = np.linspace(0, 2, 100)
MASK = (X > 1) * 1.0
FORCE = np.linspace(1, 2, 20_000)

STEPS = {
    "rolls": lambda u: u + 0.1 * (np.roll(u, 1) - 2 * u + np.roll(u, -1)),
    "slices": lambda u: np.concatenate([u[:1], (u[2:] + u[:-2]) / 2, u[-1:]]),
    "forced": lambda u: u - u.mean() + FORCE,
    "probed": lambda u: u + u[0] ** 2 / 1e6,
    "custom": tg.primitive(
        lambda u: u / 2, lambda grad, out, u: grad.reshape(u.shape) / 2, reads=""
    ),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_linear_simulation_keeps_no_array_for_a_step(name):
    u = np.ones(20_000)

    def simulate(u):
        for _ in range(100):
            u = STEPS[name](u)
        return u

    assert peak_bytes(lambda: gradient(simulate, u)) < 25 * u.nbytes


def test_many_small_graphs_are_trimmed_too():
    x = leaf(np.ones(50_000))
    assert peak_bytes(lambda: [(2 * x + 1).sum() for _ in range(200)]) < 50 * x.data.nbytes


@pytest.mark.parametrize("size", [2, 1000])
def test_a_custom_op_gets_all_that_it_has_not_declared_away(size):
    pair = namedtuple("Pair", "size offset")
    op = tg.primitive(
        lambda x: pair(np.exp(x), 2 * x),
        lambda grad, out, x: grad.size * out.size + 2 * grad.offset,
    )
    assert_array_equal(gradient(lambda x: op(x + 0).size + 0, np.zeros(size)), 1)


@pytest.mark.parametrize("size", [2, 1000])
@pytest.mark.parametrize(
    "rule", [lambda grad, out, x: grad * x**2, lambda grad, out, x: np.where(x == 0, 0, grad)]
)
def test_a_rule_that_reads_more_than_it_declares_raises_at_any_size(rule, size):
    with pytest.raises(TypeError, match="`reads`"):
        gradient(tg.primitive(np.exp, rule, reads="out"), np.ones(size))


def test_reads_are_checked_when_the_op_is_made():
    with pytest.raises(ValueError, match="reads names 'y'"):
        tg.primitive(np.exp, lambda grad, out, x: grad * out, reads="y")
    with pytest.raises(ValueError, match="one for each rule"):
        tg.primitive(np.exp, lambda grad, out, x: grad * out, reads=["out", "x"])


def _masked_product(x):
    rows = np.where(np.arange(100)[:, None] == 3, np.inf, np.ones((100, 100)))
    return (rows @ x)[4:]


def _opposite_infinities(x):
    rows = np.where(np.arange(100)[:, None] < 2, np.inf, np.ones((100, 100)))
    return (rows @ x) * np.r_[1.0, -1.0, np.ones(98)]


def _filled(x):
    grid = np.zeros_like(x)
    grid[1:] = np.sqrt(x)[1:]
    return grid[::2] * 2


FUNCTIONS = {
    "stencil": lambda x: stencil(np, np.sin(x), 3),
    "half": lambda x: np.tanh(x.astype(np.float16) + 1) * 2,
    "where": lambda x: np.where(x > 0, np.sqrt(x), 0) + 1,
    "masked product": _masked_product,
    "opposite infinities": _opposite_infinities,
    "filled": _filled,
    "guess": lambda x: np.cos(np.sqrt(x) + 0),
    "mask": lambda x: np.sqrt(x) * -(2 * (MASK * (x + 1))),
    "selection": lambda x: np.sqrt(x) * -np.where(MASK > 0, x + 1, 0),
    "padding": lambda x: np.sqrt(x) * -np.concatenate([np.zeros(70), x[:30]]),
    "infinite mask": lambda x: np.sqrt(x) * np.exp(2 * (x + np.where(MASK, 1, -np.inf))),
    "corner": lambda x: np.abs(x + 0) ** 2,
}


def _outcome(f):
    """Derivatives of the first and second order, and the warnings about them."""
    with warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore"):
        warnings.simplefilter("always")
        found = [gradient(f, X), tg.hvp(lambda x: f(x).sum())(X, 1 + X)]
    return found, [str(each.message) for each in caught]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_trimming_changes_no_derivative_and_no_warning(name, monkeypatch):
    found, found_warnings = _outcome(FUNCTIONS[name])
    monkeypatch.setattr(memory, "KEPT_SIZE", np.inf)
    expected, expected_warnings = _outcome(FUNCTIONS[name])
    assert_array_equal(found, expected)
    assert found_warnings == expected_warnings


def test_detect_anomaly_names_the_op():
    with pytest.raises(tg.AnomalyError, match="log made"), tg.detect_anomaly():
        (np.log(leaf(X) - 1.001) + 1).sum().backward()


def test_the_checker_sees_the_values_that_a_wrong_rule_ignores():
    kinked = tg.primitive(
        lambda x: np.maximum(x, 2 * x - 9), lambda grad, out, x: grad, name="k", reads=""
    )
    with pytest.raises(testing.GradientError) as caught:
        testing.gradcheck(lambda x: kinked(x + 10) * 2, X)
    assert caught.value.op == "k"


def test_a_small_graph_is_drawn_in_full(monkeypatch):
    def drawn():
        return viz.draw((2 * leaf(X) + X)[1:].sum()).source

    large, found = stencil(np, leaf(np.ones(10_000)), 50), drawn()
    assert "no derivative needs" in viz.draw(large, max_nodes=400).source
    monkeypatch.setattr(memory, "KEPT_SIZE", np.inf)
    assert found == drawn()


def test_what_follows_a_recomputed_result_is_drawn():
    assert "dropped" not in viz.draw((tg.recompute(lambda h: 2 * h)(leaf(X)) + 1).sum()).source
