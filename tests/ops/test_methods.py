"""PyTorch's spellings, and the constructors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_mlp as tg
from tests.core.support import gradient, leaf
from tinygrad_mlp import Tensor

X = np.random.default_rng(0).normal(size=(2, 3, 4))

SPELLINGS = [
    (lambda t: t.sum(dim=[0, 2], keepdim=True), X.sum((0, 2), keepdims=True)),
    (lambda t: t.mean(dim=-1), X.mean(-1)),
    (lambda t: t.var(dim=1, correction=1), X.var(1, ddof=1)),
    (lambda t: t.std(dim=1, unbiased=False), X.std(1)),
    (lambda t: t.max(dim=1).values, X.max(1)),
    (lambda t: t.min(dim=1, keepdim=True).indices, X.argmin(1, keepdims=True)),
    (lambda t: t.argmax(dim=1), X.argmax(1)),
    (lambda t: t.cumsum(dim=1), X.cumsum(1)),
    (lambda t: t.view(6, -1), X.reshape(6, 4)),
    (lambda t: t.permute(2, 0, 1), X.transpose(2, 0, 1)),
    (lambda t: t.transpose(0, -1), X.swapaxes(0, -1)),
    (lambda t: t[0].transpose(1, 0), X[0].T),
    (lambda t: t.unsqueeze(1).squeeze(dim=1).unsqueeze(-1), X[..., None]),
    (lambda t: t.flatten(1), X.reshape(2, 12)),
    (lambda t: t.flatten(0, 1), X.reshape(6, 4)),
    (lambda t: t.chunk(3, dim=2)[-1], X[..., 2:]),
    (lambda t: t.masked_fill(t > 0, -np.inf), np.where(X > 0, -np.inf, X)),
    (lambda t: t.norm(dim=1), np.linalg.norm(X, axis=1)),
    (lambda t: t[0, 0] * t.numel() * t.dim(), X[0, 0] * 72),
]


@pytest.mark.parametrize(("f", "expected"), SPELLINGS)
def test_spelling(f, expected):
    assert_allclose(f(leaf(X)).data, expected, strict=True)


@pytest.mark.torch
@pytest.mark.parametrize(("f", "expected"), SPELLINGS)
def test_pytorch_means_the_same(f, expected):
    import torch

    assert_allclose(f(torch.tensor(X)).numpy(), expected, strict=True)


@pytest.mark.parametrize(
    ("f", "hint"),
    [
        (lambda t: t.view(np.int64), "astype"),
        (lambda t: t.sum(dim=0, axis=1), "only one"),
    ],
)
def test_an_ambiguous_call_is_refused_with_a_hint(f, hint):
    with pytest.raises(TypeError, match=hint):
        f(Tensor(X))


def test_size_and_max_are_numpy_s():
    assert Tensor(X).size == 24
    assert_array_equal(Tensor(X).max(1)[0].data, X.max(1)[0])
    assert_array_equal(gradient(lambda t: t.max(dim=1).values, X), gradient(lambda t: t.max(1), X))


@pytest.mark.parametrize("name", ["zeros", "ones", "rand", "randn"])
def test_shapes_and_options_of_constructors(name):
    make, make_like = getattr(tg, name), getattr(tg, f"{name}_like")
    t = make(2, 3, dtype=np.float32, requires_grad=True, name="t")
    assert (t.shape, t.dtype, t.requires_grad, t.name) == ((2, 3), np.float32, True, "t")
    assert (make((2, 3)).shape, make().shape, make(0).dtype) == ((2, 3), (), np.float64)
    like = make_like(t)
    assert (like.shape, like.dtype, like.requires_grad) == ((2, 3), np.float32, False)
    assert make_like([1, 2], requires_grad=True).dtype == np.float64


def test_values_of_constructors():
    pairs = [
        (tg.zeros(2), np.zeros(2)),
        (tg.ones_like([1, 2]), np.ones(2, int)),
        (tg.full((2,), 3.0), np.full(2, 3.0)),
        (tg.full_like(X, 3), np.full_like(X, 3)),
        (tg.eye(2, 3), np.eye(2, 3)),
        (tg.arange(1, 7, 2), np.arange(1, 7, 2)),
        (tg.linspace(0, 1, 3), np.linspace(0, 1, 3)),
        (tg.tensor([1]), np.array([1])),
        (np.sort(tg.randperm(5)), np.arange(5)),
        (np.unique(tg.randint(3, (99,))), np.arange(3)),
        (np.unique(tg.randint(1, 3, (99,))), np.arange(1, 3)),
    ]
    for tensor, expected in pairs:
        assert_array_equal(tensor.data, expected, strict=True)
    uniform, normal = tg.rand(10_000).data, tg.randn(10_000).data
    assert uniform.min() >= 0 and uniform.max() < 1
    assert_allclose([uniform.mean(), normal.mean(), normal.std()], [0.5, 0, 1], atol=0.05)


def test_a_seed_repeats_our_numbers_and_leaves_numpy_s_alone():
    def draw(seed):
        tg.manual_seed(seed)
        return tg.randn(3).tolist()

    before = np.random.get_state()  # noqa: NPY002
    assert draw(1) == draw(1) != draw(2)
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


def test_pytorch_s_conversions():
    x = tg.tensor([1.5, -2.5], requires_grad=True)
    assert x.long().tolist() == [1, -2] and (x > 0).float().dtype == np.float32
    assert x.double() is x.to("cpu") is x and x.to(x.float()).dtype == np.float32
    (x.float().double() * x).sum().backward()
    assert x.grad.tolist() == [3, -5]
    with pytest.raises(ValueError, match="runs on the CPU"):
        x.to("cuda:0")


@pytest.mark.parametrize(
    ("f", "hint"),
    [
        (lambda t: t.max(1, keepdim=True), r"values, write keepdims=.*indices, write dim=1"),
        (lambda t: t.min(1, keepdim=False), r"values, write keepdims=.*indices, write dim=1"),
        (lambda t: t.std(0, keepdim=True), "by n, write keepdims=.*dim= or correction=1"),
        (lambda t: t.var(keepdim=False), "by n, write keepdims=.*dim= or correction=1"),
    ],
)
def test_mixed_spellings_are_refused(f, hint):
    with pytest.raises(TypeError, match=f"mixes NumPy's and PyTorch's spellings.*{hint}"):
        f(Tensor(X))


def test_the_spellings_that_those_errors_offer():
    t = leaf(X)
    assert_array_equal(t.max(1, keepdims=True).data, X.max(1, keepdims=True))
    assert_array_equal(t.max(dim=1, keepdim=True)[0].data, X.max(1, keepdims=True))
    assert_allclose(t.std(0, keepdims=True).data, X.std(0, keepdims=True))
    assert_allclose(t.std(0, keepdim=True, correction=1).data, X.std(0, ddof=1, keepdims=True))


def test_a_compiled_function_returns_and_takes_values_and_indices():
    largest, positions = tg.jit(lambda t: t.max(dim=1)), tg.jit(lambda pair: pair.indices + 1)
    for x in (X, -X):
        pair = largest(Tensor(x))
        assert_array_equal(pair.values.data, x.max(1))
        assert_array_equal(positions(pair).data, x.argmax(1) + 1)
