"""Views and in-place updates do what they do in NumPy, and are differentiable."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_mlp as tg
from tests.core.support import gradient, leaf, peak_bytes
from tinygrad_mlp import Tensor

# Each step takes two arrays of two axes. What it returns joins the arrays that later steps use.
STEPS = [
    "a.T",
    "a[::-1]",
    "a[:, ::2]",
    "a[len(a) // 2 :]",
    "a[-1][None]",
    "a[[0, 0]]",
    "a.reshape(-1, len(a))",
    "a.reshape(1, -1, order='F')",
    "a.ravel()[None]",
    "np.einsum('ij->ji', a)",
    "np.split(a, [1], axis=1)[0]",
    "a.copy()",
    "a.copy() * b[0, 0]",
    "a.__iadd__(b[-1, -1])",
    "a.__imul__(b.mean())",
    "a.__isub__(a[::-1] / 2)",
    "a.__setitem__((0, -1), b[0, 0] * b[-1, 0])",
    "a.__setitem__(0, a[-1])",
    "a.__setitem__([0, 0], b.sum() * np.array([[0.1], [0.2]]))",
    "a[0].__setitem__(0, 0.5)",
    "np.multiply(a, b[0, 0], out=a)",
    "np.add(np.ones(a.shape), 0.5, out=a)",
    "np.add.at(a, ([0, 0], -1), b[0, 0])",
]
CODE = {step: compile(step, step, "eval") for step in STEPS}
programs = st.lists(
    st.tuples(st.sampled_from(STEPS), st.integers(0, 4), st.integers(0, 4)), min_size=4, max_size=14
)


def run(program, x):
    pool = [x.copy()]
    for step, i, j in program:
        result = eval(CODE[step], {"np": np, "a": pool[~i % len(pool)], "b": pool[~j % len(pool)]})
        if result is not None:
            pool.append(result)
    return np.concatenate([x, *pool], axis=None)


@settings(max_examples=10 * settings().max_examples)
@given(programs, st.sampled_from([(2, 3), (8, 10)]))
def test_random_programs_match_numpy(program, shape):
    random = np.random.default_rng(0)
    x, direction = random.uniform(-1, 1, (2, *shape))
    # Every step is a polynomial, so NumPy on complex numbers gives the exact derivative.
    expected = run(program, x + 1e-30j * direction)
    assert_allclose(run(program, Tensor(x)).data, expected.real, 1e-9, 1e-12)
    value, slope = run(program, leaf(x)).data, tg.jvp(lambda x: run(program, x))(x, direction)
    assert_allclose([value, slope], [expected.real, expected.imag * 1e30], 1e-9, 1e-12)
    weights = random.uniform(-1, 1, expected.shape)
    found = np.vdot(gradient(lambda x: run(program, x) * weights, x), direction)
    assert_allclose(found, weights @ expected.imag * 1e30, 1e-9, 1e-12)


def test_an_update_under_no_grad_changes_that_very_leaf_and_its_views():
    p = same = leaf([[1, 2]])
    column = p.T
    with tg.no_grad():
        p -= 1
        p[0][1] = 5
    (column * column).sum().backward()
    assert p is same and p.tolist() == [[0, 5]] and p.grad.tolist() == [[0, 10]]


def test_a_recorded_leaf_is_not_updated():
    for p in (leaf([[1, 2]]), Tensor([[[1.0, 2.0]]])[0].requires_grad_()):
        for write in (p.__iadd__, p[0].__iadd__, p.fill, p.T[1].fill):
            with pytest.raises(TypeError, match="no_grad"):
                write(1)
        assert p.tolist() == [[1, 2]]


def test_a_constant_and_its_views_join_the_graph():
    x, buffer = leaf(2), tg.zeros(2, 2)
    row = buffer[1]
    buffer[1][0] = x * x
    row.sum().backward()
    assert x.grad == 4


def test_an_index_from_argmax_makes_a_view():
    t = Tensor([[1, 2], [3, 4]])
    t[np.argmax(t[:, 0])][1] = 9
    assert t.tolist() == [[1, 2], [3, 9]]


def test_a_view_taken_under_no_grad_stays_out_of_the_graph():
    h = leaf([1, 2]) * 1
    with tg.no_grad():
        first = h[:1]
    h *= 3
    assert first.tolist() == [3] and not first.requires_grad
    with pytest.raises(TypeError, match="unrecorded view"):
        first *= 2


def test_new_data_ends_the_ties():
    base = tg.zeros(2, 2)
    kept, renewed = base[0], base[1]
    renewed.data = np.ones(3)
    renewed += 1
    base += 5
    assert (kept.tolist(), renewed.tolist()) == ([5, 5], [2, 2, 2])
    base.data = np.zeros(7)
    base += 1
    with pytest.raises(RuntimeError, match="new data"):
        kept += 1
    assert kept.tolist() == [5, 5]


def test_an_update_keeps_name_dtype_and_retain_grad():
    h = leaf([1, 2], np.float32) * 1
    h.name = "h"
    h.retain_grad()
    h += np.ones(2)
    (h * h).sum().backward()
    assert_array_equal(h.grad, np.float32([4, 6]), strict=True)
    assert h._node.name == "h"


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda t: t.__iadd__(np.ones((2, 2), int)), "cannot change shape"),
        (lambda t: t.__iadd__(0.5), "astype"),
        (lambda t: t.__setitem__(0, leaf(1)), "astype"),
        (lambda t: t.__setitem__(slice(None), [1, 2, 3]), r"\(3,\)"),
        (lambda t: np.broadcast_to(t, (2, 2)).fill(0), "read-only"),
        (lambda t: np.add(t, 1, out=t, where=[True, False]), "where="),
        (lambda t: np.maximum.at(t, [0], 5), "cannot write"),
        (lambda t: np.put(t, [0], 5), "read-only"),
    ],
)
def test_a_refused_write_changes_nothing(write, message):
    t = Tensor([1, 2])
    with pytest.raises((TypeError, ValueError), match=message):
        write(t)
    assert t.tolist() == [1, 2]


def test_writing_through_a_long_chain_of_views_does_not_recurse():
    tail = base = tg.zeros(1501)
    for _ in range(1500):
        tail = tail[1:]
    tail += 1
    assert base[-1] == base.sum() == 1


@pytest.mark.parametrize("mode", [contextlib.nullcontext, tg.no_grad])
def test_assigning_to_an_unrecorded_tensor_copies_nothing(mode):
    t = Tensor(np.zeros(100_000), requires_grad=mode is tg.no_grad)
    with mode():
        assert peak_bytes(lambda: t.__setitem__(5, 1.0)) < 10_000
    assert t.data.sum() == 1


@pytest.mark.parametrize("axis", [0, 1])
def test_filling_an_array_step_by_step_keeps_few_versions_of_it(axis):
    rate, states = leaf(1), tg.zeros(200, 200)

    def simulate():
        for t in range(1, 200):
            now, before = [(t, t - 1), (np.s_[:, t], np.s_[:, t - 1])][axis]
            states[now] = states[before] * rate
            states[now] += 1
        states[-1, -1].backward()

    assert peak_bytes(simulate) < 20 * states.data.nbytes
    assert rate.grad == sum(range(199))


@pytest.mark.parametrize(
    "statement", ["out[3] += row", "out[3][1:] *= 2", "out.T[:, 3] = row", "np.add.at(out, 3, row)"]
)
@pytest.mark.parametrize("requires_grad", [False, True])
def test_an_unrecorded_update_of_a_row_does_not_copy_the_rest(statement, requires_grad):
    ours, theirs = tg.ones(20_000, 4, requires_grad=requires_grad), np.ones((20_000, 4))
    row, view, code = np.arange(4.0), None, compile(statement, "", "exec")
    with tg.no_grad():
        view = ours[3]
        peak = peak_bytes(lambda: exec(code, {"np": np, "out": ours, "row": row}))
    exec(code, {"np": np, "out": theirs, "row": row})
    assert peak < theirs.nbytes / 10
    assert_array_equal([view.data, *ours.data], [theirs[3], *theirs])


@pytest.mark.parametrize(
    "keep", [Tensor.detach, lambda t: t.data, lambda t: t[0].data, lambda t: t[0].detach()[:]]
)
def test_an_update_of_a_row_leaves_other_holders_of_the_array_alone(keep):
    out = tg.ones(2, 2)
    row, kept, w = out[0], keep(out), leaf([1, 1])
    out[0] += 1
    product = (row * w).sum()
    out[0] += 1
    product.backward()
    assert (kept == 1).all() and w.grad.tolist() == [2, 2] and row.tolist() == [3, 3]
