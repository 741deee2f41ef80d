"""A graph drops the large arrays that no rule reads, and no result shows it."""

import contextlib
import functools
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tinygrad_mlp.support import memory
from tinygrad_mlp.support.rules.reads import read_by

import tinygrad_mlp as tg
from benchmarks.memory import stencil
from tests.core.support import gradient, leaf, peak_bytes
from tests.core.test_backward import count_lines
from tinygrad_mlp import testing, viz
from tinygrad_mlp.ops.slots import node_of

X = np.linspace(0, 2, 100)
MASK = (X > 1) * 1.0


@pytest.fixture(autouse=True)
def no_sweep_is_due(monkeypatch):
    memory.unswept.clear()
    monkeypatch.setattr(memory, "_spared", [])
    monkeypatch.setattr(memory, "_until_sweep", memory.SPARED_SIZE)


@contextlib.contextmanager
def trimming_at_once():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory, "SPARED_SIZE", 0)
        patch.setattr(memory, "_until_sweep", 0)
        yield


STEPS = {
    "rolls": lambda u: u + 0.1 * (np.roll(u, 1) - 2 * u + np.roll(u, -1)),
    "slices": lambda u: np.concatenate([u[:1], (u[2:] + u[:-2]) / 2, u[-1:]]),
    "forced": lambda u: u - u.mean() + np.linspace(1, 2, u.size),
    "custom": tg.primitive(lambda u: u / 2, lambda grad, out, u: grad.reshape(u.shape) / 2),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_linear_simulation_keeps_no_array_for_a_step(name, monkeypatch):
    monkeypatch.setattr(memory, "SPARED_SIZE", 40_000)
    monkeypatch.setattr(memory, "_until_sweep", 0)
    u = np.ones(20_000)

    def simulate(u):
        for _ in range(100):
            u = STEPS[name](u)
        return u

    assert peak_bytes(lambda: gradient(simulate, u)) < 25 * u.nbytes


def test_many_small_graphs_are_trimmed_too():
    x = leaf(np.ones(50_000))
    assert peak_bytes(lambda: [(2 * x + 1).sum() for _ in range(200)]) < 50 * x.data.nbytes


def test_sweeps_take_linear_time(monkeypatch):
    monkeypatch.setattr(memory, "SPARED_SIZE", 2000)
    monkeypatch.setattr(memory, "_until_sweep", 0)
    short, long = (count_lines(functools.partial(stencil, np, leaf(X), n)) for n in (50, 200))
    assert long < 4.4 * short


def _through_a_closure(grad, out, x, y):
    return sum(grad * x for _ in range(1))


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (lambda grad, out, x, y: grad, "---"),
        (lambda grad, out, x, y: grad * out * y, "o-y"),
        (lambda grad, out, x, y: grad.reshape(x.shape).astype(y.dtype) / out.size, "---"),
        (lambda grad, out, x, y: grad * x.T * len(y), "-xy"),
        (lambda grad, *saved: grad, "---"),
        (lambda grad, out, *inputs: grad * inputs[0], "-xy"),
        (_through_a_closure, "-x-"),
        (lambda grad, out, x, y: eval("grad"), "oxy"),
        (lambda grad, out, x, y: print("grad * x"), "-x-"),
        (functools.partial(lambda grad, out, x, y: grad), "oxy"),
    ],
)
def test_what_a_rule_reads_comes_from_its_code(rule, expected):
    op = tg.primitive(np.add, rule, lambda grad, out, x, y: grad * out * x * y)
    assert read_by(node_of(op(leaf(X), X))) == [mark != "-" for mark in expected]


def test_a_dropped_array_cannot_be_computed_with():
    with pytest.raises(RuntimeError, match="was dropped"):
        X * memory.shrink(X)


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
def test_trimming_changes_no_derivative_and_no_warning(name):
    expected, expected_warnings = _outcome(FUNCTIONS[name])
    with trimming_at_once():
        found, found_warnings = _outcome(FUNCTIONS[name])
    assert_array_equal(found, expected)
    assert found_warnings == expected_warnings


def test_detect_anomaly_names_the_op():
    with trimming_at_once(), pytest.raises(tg.AnomalyError, match="log made"), tg.detect_anomaly():
        (np.log(leaf(X) - 1.001) + 1).sum().backward()


def test_the_checker_sees_the_values_that_a_wrong_rule_ignores():
    kinked = tg.primitive(lambda x: np.maximum(x, 2 * x - 9), lambda grad, out, x: grad, name="k")
    with trimming_at_once(), pytest.raises(testing.GradientError) as caught:
        testing.gradcheck(lambda x: kinked(x + 10) * 2, X)
    assert caught.value.op == "k"


def test_a_small_graph_is_drawn_in_full_beside_a_large_one():
    def small():
        return (2 * leaf(X) + 1).sum()

    expected, before = viz.draw(small()).source, small()
    large = stencil(np, leaf(np.ones(10_000)), 50)
    assert viz.draw(before).source == viz.draw(small()).source == expected
    assert "no derivative needs" in viz.draw(large, max_nodes=400).source
