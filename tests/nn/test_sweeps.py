"""A recurrence as one op gives what its steps give."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tinygrad_mlp as tg
from tinygrad_mlp import nn, testing
from tinygrad_mlp.core.node import ancestry
from tinygrad_mlp.nn.layers import sweeps
from tinygrad_mlp.ops.trees import leaves

KINDS = [nn.RNN, nn.GRU, nn.LSTM]


def both_ways(compute):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sweeps, "_FEWEST_STEPS", np.inf)
        expected = compute()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sweeps, "_FEWEST_STEPS", 1)
        return compute(), expected


def assert_agree(compute, tolerance=1e-11):
    for found, expected in zip(*map(leaves, both_ways(compute)), strict=True):
        found, expected = (
            np.asarray(tg.Tensor.detach(x) if hasattr(x, "detach") else x)
            for x in (found, expected)
        )
        assert_allclose(found, expected, tolerance, tolerance, strict=True)


def names_in(x):
    return {node.op.name for node in ancestry(x._node) if node.op}


@pytest.mark.parametrize("kind", KINDS)
@given(st.data(), st.booleans(), st.booleans(), st.booleans(), st.sampled_from("fd"))
def test_results_and_gradients(kind, data, bias, bidirectional, batch_first, dtype):
    length, rows, hidden, layers = (data.draw(st.integers(1, most)) for most in (9, 3, 4, 2))
    options = {"bias": bias, "bidirectional": bidirectional, "batch_first": batch_first}
    layer = kind(2, hidden, layers, **options, dtype=dtype)
    x = tg.randn(*((rows, length) if batch_first else (length, rows)), 2, dtype=dtype) * 3
    first = [tg.randn(layers * (1 + bidirectional), rows, hidden, dtype=dtype) for _ in "hc"]
    first = first if kind is nn.LSTM else first[:1]
    inputs = [each.requires_grad_() for each in (x, *first)] + layer.parameters()

    def compute():
        results = leaves(layer(x, first if kind is nn.LSTM else first[0]))
        loss = sum(np.sin(each + at).sum() for at, each in enumerate(results))
        return results, tg.gradients(loss, inputs)

    assert_agree(compute, 1e-11 if dtype == "d" else 2e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_long_sequence_is_one_op_with_right_derivatives_of_each_order(kind):
    layer, x = kind(2, 2), tg.randn(8, 2, 2)
    assert "recurrence" in names_in(layer(x)[0])
    assert "recurrence" not in names_in(layer(x[:7])[0])
    testing.gradcheck(lambda x: layer(x)[0][-1], x, order=2)


@pytest.mark.parametrize("kind", KINDS)
def test_transforms(kind):
    layer, x = kind(2, 3), np.random.default_rng(0).normal(size=(4, 2, 2))
    weights = {name: w.detach() for name, w in layer.named_parameters()}

    def f(x, weights):
        return nn.functional_call(layer, weights, x)[0]

    def compute():
        return (
            tg.jacobian(f, (0, 1), mode="reverse")(x, weights),
            tg.jacobian(f, mode="forward")(x, weights),
            tg.hvp(lambda w: np.sum(f(x, w) ** 2))(weights, weights),
            tg.grad(lambda x: np.sum(tg.recompute(f)(x, weights) + f(-x, weights)))(x),
            tg.vmap(f, (0, None))(np.stack([x, -x]), weights),
        )

    assert_agree(compute)


@pytest.mark.parametrize("kind", KINDS)
def test_a_nan_that_the_loss_does_not_use_stays_out_of_the_gradient(kind):
    layer, x = kind(2, 3), np.random.default_rng(0).normal(size=(9, 2, 2))
    x[5:, 1] = np.nan

    def compute():
        return tg.gradients(layer(x)[0][:5].sum(), layer.parameters())

    assert_agree(compute)
    assert all(np.isfinite(grad).all() for grad in compute())


@pytest.mark.parametrize("kind", KINDS)
def test_an_infinite_slope_in_a_row_that_is_masked_out(kind):
    layer, x = kind(2, 3), np.random.default_rng(0).normal(size=(9, 2, 2))
    is_used = np.array([[True], [False]])

    def compute():
        h = layer(x)[0]
        roots = np.sqrt((h + 1) * is_used)
        return tg.gradients(np.where(is_used, roots, 0).sum(), layer.parameters())

    assert_agree(compute)


def test_two_passes_with_different_seeds():
    layer, x = nn.LSTM(2, 3), tg.randn(9, 2, 2)

    def compute():
        h = layer(x)[0]
        return [tg.gradients(h, layer.parameters(), np.full(h.shape, seed)) for seed in (1, -2)]

    assert_agree(compute)


def test_backward_lets_go_of_the_gates():
    layer, x = nn.LSTM(8, 64), tg.randn(100, 32, 8)
    tracemalloc.start()
    loss = layer(x)[0].sum()
    held = tracemalloc.get_traced_memory()[0]
    loss.backward()
    left = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert left < held / 20


def test_a_closed_gate_keeps_its_digits():
    layer, x = nn.LSTM(2, 3).float(), tg.randn(8, 2, 2)
    layer.bias_ih_l0.data[9:] = -18
    assert_allclose(*both_ways(lambda: layer(x)[0].detach()), 1e-4)
