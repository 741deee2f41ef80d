"""Large arrays take other routes through the fused ops. Each must equal its plain formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import tinygrad_mlp as tg
from tinygrad_mlp import Tensor
from tinygrad_mlp.nn import functional as F


def assert_same(fused, plain, *inputs):
    """Compare values, and first and second derivatives along random directions."""
    results = []
    directions = [tg.randn_like(x) for x in (plain(*inputs), inputs[0])]
    for function in (fused, plain):
        out = function(*inputs)
        first = tg.gradients(out, inputs, directions[0])
        recorded = tg.gradients(out, inputs[0], directions[0], create_graph=True)
        results.append([out, *first, *tg.gradients(recorded, inputs, directions[1])])
    for actual, expected in zip(*results, strict=True):
        assert_allclose(actual.data, expected.data, rtol=1e-9, atol=1e-10)


def leaves(*shapes):
    return [tg.randn(*shape).requires_grad_() for shape in shapes]


@pytest.mark.parametrize("shape", [(2000, 7), (5000, 7), (3, 200, 7)])
def test_linear(shape):
    assert_same(F.linear, lambda x, w, b: x @ w.T + b, *leaves(shape, (4, 7), (4,)))


@pytest.mark.parametrize("ignored", [0, 5])
@pytest.mark.parametrize(("rows", "classes"), [(300, 10), (130, 200)])
def test_cross_entropy(rows, classes, ignored):
    labels = np.arange(rows) % classes
    labels[:ignored] = -100
    kept = np.arange(ignored, rows)
    assert_same(
        lambda x: F.cross_entropy(x, labels),
        lambda x: (np.log(np.exp(x[kept]).sum(axis=1)) - x[kept, labels[kept]]).mean(),
        *leaves((rows, classes)),
    )


@pytest.mark.parametrize(("shape", "axis"), [((4, 50, 16), -1), ((200, 16), -1), ((200, 16), 0)])
def test_normalisation(shape, axis):
    def fused(x, w, b):
        return F.layer_norm(x, 16, w, b) if axis else F.batch_norm(x, None, None, w, b, True)

    def plain(x, w, b):
        centred = x - x.mean(axis, keepdims=True)
        return centred / np.sqrt(x.var(axis, keepdims=True) + 1e-5) * w + b

    assert_same(fused, plain, *leaves(shape, (16,), (16,)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_cross_entropy_of_many_huge_scores(dtype):
    x = Tensor(np.tile([2.0**100, 0, -np.inf], (256, 1)), True, dtype=dtype)
    loss = F.cross_entropy(x, np.ones(256, int))
    loss.backward()
    assert loss.item() == 2.0**100
    assert_equal(x.grad * 256, np.tile([1, -1, 0], (256, 1)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tanh_gelu_is_relu_up_to_the_largest_float(dtype):
    sizes = np.array([30, 1e13, 1e20, np.finfo(dtype).max], dtype)
    x = Tensor(np.concatenate([-sizes, sizes]), True)
    out = F.gelu(x, approximate="tanh")
    out.backward(np.ones(8))
    assert_equal(out.data, np.maximum(x.data, 0))
    assert_equal(x.grad, x.data > 0)
