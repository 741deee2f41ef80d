import gc
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_mlp as tg
from tests.core.support import gradient, leaf, peak_bytes
from tinygrad_mlp import Tensor
from tinygrad_mlp.core.node import ancestry


def test_a_chain_of_100_000_ops_neither_recurses_nor_crashes_when_freed():
    y = x = leaf(0)
    for _ in range(100_000):
        y = y + 1
    y.backward()
    first = weakref.ref(ancestry(y._node)[1])
    del y
    assert x.grad == 1 and first() is None


def test_each_rule_runs_once_however_many_paths_lead_through_it():
    calls = []

    def rule(grad, out, a, b):
        calls.append(None)
        return grad

    add = tg.primitive(np.add, rule, rule)
    y = x = leaf(1)
    for _ in range(200):
        y = add(y, y)
    y.backward()
    assert x.grad == 2.0**200 and len(calls) == 400


def test_a_shared_result_collects_all_its_gradients_first():
    x = leaf(2)
    h = x * x
    (h * h + h).backward()
    assert x.grad == 36


def test_a_retained_graph_adds_its_gradient_again():
    x = leaf(1)
    y = (3 * x) * 2
    y.backward(retain_graph=True)
    y.backward(retain_graph=True)
    assert x.grad == 12


def test_a_released_graph_refuses_and_changes_no_gradient():
    x, w = leaf(1), leaf(1)
    h = 3 * x
    h.backward()
    for output in (h, h * w):
        with pytest.raises(RuntimeError, match="retain_graph=True"):
            output.backward()
    assert (x.grad, w.grad) == (3, None)


@pytest.mark.parametrize("run_backward", [True, False])
def test_reference_counts_alone_free_a_graph(run_backward):
    gc.disable()
    try:
        x = leaf(np.ones((20, 20)))
        h = np.tanh(x @ x)
        h.retain_grad()
        h[0] *= h.T[1]
        loss = tg.gradients(h.sum(), x, create_graph=True).sum()
        if run_backward:
            loss.backward()
        alive = [weakref.ref(each) for each in (x, h, h.data, *ancestry(loss._node))]
        del x, h, loss
        assert [ref() for ref in alive if ref() is not None] == []
    finally:
        gc.enable()


def test_kept_losses_hold_no_large_array():
    w, data = leaf(np.ones(100_000)), np.ones(100_000)
    losses = []
    tracemalloc.start()
    try:
        for _ in range(10):
            losses.append(np.tanh(w * data)[np.arange(len(data))][:3].sum())
            losses[-1].backward()
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 1.5 * w.grad.nbytes


def test_small_nodes_keep_value_and_gradient_for_drawing():
    small, large = leaf(np.ones(64)) * 2, leaf(np.ones(65)) * 2
    (3 * small.sum() + large.sum()).backward()
    assert_array_equal([small._node.value, small._node.grad], [[2] * 64, [3] * 64])
    assert not any(isinstance(x, np.ndarray) for x in (large._node.value, large._node.grad))


def test_an_inner_result_has_a_gradient_only_on_request():
    x = leaf(2)
    h, kept = x * x, x * 3
    kept.retain_grad()
    (h * kept).backward()
    assert kept.grad == 4
    with pytest.raises(RuntimeError, match=r"retain_grad\(\)"):
        _ = h.grad


def test_gradients_are_writable_arrays_of_their_own():
    a, b, c, upstream = leaf([1, 2]), leaf([1, 2]), leaf(1), np.ones(2)
    (a + b + c).backward(upstream)
    earlier = b.grad
    a.grad *= 5
    (b * 2).sum().backward()
    assert_array_equal([a.grad, earlier, b.grad, upstream], [[5, 5], [1, 1], [3, 3], [1, 1]])
    assert type(c.grad) is np.ndarray


def test_each_gradient_has_its_own_input_s_dtype():
    single, double = leaf([1, 2], np.float32), leaf([3, 4])
    product = single * double
    product.backward([1, 1])
    assert (product.dtype, single.grad.dtype, double.grad.dtype) == ("f8", "f4", "f8")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Tensor(1.0).backward(), "requires_grad=True"),
        (lambda: leaf([1, 2]).backward(), r"shape \(2,\).*\.sum\(\)"),
        (lambda: leaf([1, 2]).backward([1]), r"\(1,\).*\(2,\)"),
        (lambda: Tensor(1.0).retain_grad(), "requires_grad=True"),
        (lambda: tg.gradients(leaf(1), [Tensor(1.0)]), "input 0 must be"),
        (lambda: tg.gradients(1.0, [leaf(1)]), "must be a Tensor"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((RuntimeError, ValueError, TypeError), match=message):
        mistake()


class TestChangesAfterTheForwardPass:
    @pytest.mark.parametrize("size", [1, 10_000])
    def test_to_an_operand(self, size):
        x, c = leaf(np.ones(size)), np.full(size, 3.0)
        y = x * c
        c[0] = 10
        (y + x * c).sum().backward()
        assert x.grad[0] == 13

    @pytest.mark.parametrize("kind", [np.array, list, Tensor])
    def test_to_an_index_or_a_mask(self, kind):
        x, index, mask = leaf([1, 2]), kind([0, 0]), kind([True, False])
        y = x[index].sum() + x[mask].sum() + np.where(mask, x, 0).sum() + np.take(x, index).sum()
        index[0], mask[1] = 1, True
        y.backward()
        assert_array_equal(x.grad, [6, 0])

    def test_to_tensors(self):
        x, c = leaf([2]), Tensor([3.0])
        h = np.exp(x)
        y = x * x * c + h
        c[0] = 10
        h *= 5
        with tg.no_grad():
            x -= 1
        x.data = [7]
        y.backward()
        assert x.grad == 12 + np.exp(2)

    def test_a_large_array_used_in_a_loop_is_copied_once(self):
        matrix = np.eye(400)

        def run():
            h = leaf(np.ones(400))
            for _ in range(30):
                h = matrix @ h

        assert peak_bytes(run) < 2 * matrix.nbytes


class TestGradients:
    def test_leaves_grad_and_graph_as_they_were(self):
        x, unused = leaf(3), leaf([1, 2])
        h = x * x
        y = h * h
        found = tg.gradients(y, [x, h, unused, y])
        assert [each.tolist() for each in found] == [108, 18, [0, 0], 1]
        assert x.grad is None and not any(each.requires_grad for each in found)
        y.backward()
        assert x.grad == 108

    def test_any_order(self):
        x = leaf(2)
        y, found = x**3, []
        for _ in range(5):
            y = tg.gradients(y, x, create_graph=True)
            found.append(y.item())
        assert found == [12, 12, 6, 0, 0]

    def test_the_second_derivative_of_a_line_is_zero(self):
        x = leaf(2)
        slope = tg.gradients(5 * x, x, create_graph=True)
        slope += 1
        assert tg.gradients(slope, x).item() == 0

    def test_is_differentiable_in_the_upstream_gradient(self):
        x, v = leaf([1, 2]), leaf([1, 1], np.float32)
        tg.gradients(x * x, x, v, create_graph=True).sum().backward()
        assert_array_equal(v.grad, [2, 4])

    def test_an_input_made_after_the_output_is_a_mistake(self):
        x = leaf([1, 2])
        h = 2 * x
        y = (h * h).sum()
        h += 1
        for late in (h, x[0]):
            with pytest.raises(ValueError, match="after the output"):
                tg.gradients(y, late)


def count_lines(run):
    lines = 0

    def trace(frame, event, argument):
        nonlocal lines
        lines += 1
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        run()
    finally:
        sys.settrace(previous)
    return lines


def read_rows(steps):
    gradient(lambda x: np.stack([x[t] * x[t - 1] for t in range(steps)]), np.ones((steps, 2)))


def read_beside_live_views(steps):
    x = leaf(np.ones((steps - 1, 2)))
    for row in list(x):
        row + x[0][0]


def differentiate_through_descent(steps):
    x = leaf(1)
    for _ in range(steps // 4):
        x = x - 0.1 * tg.grad(np.cos)(x)


@pytest.mark.parametrize("work", [read_rows, read_beside_live_views, differentiate_through_descent])
def test_work_grows_linearly(work):
    work(8)  # Each op works out once what its rules read.
    assert count_lines(lambda: work(512)) < 4.2 * count_lines(lambda: work(128))


def test_reading_every_row_builds_one_whole_gradient(monkeypatch):
    x = leaf(np.ones((300, 5)))
    total, made, zeros_like = sum(row.sum() for row in x), [], np.zeros_like
    monkeypatch.setattr(np, "zeros_like", lambda *a, **k: made.append(1) or zeros_like(*a, **k))
    total.backward()
    assert_array_equal(x.grad, 1)
    assert len(made) == 1
