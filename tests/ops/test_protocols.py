"""NumPy's calling conventions: what is honoured, what is refused, and what needs no rule."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.core.support import gradient, leaf
from tests.ops.table import name_of
from tinygrad_mlp import Tensor
from tinygrad_mlp.ops.common import TABLE

X = np.array([[1.0, 4.0, 2.0], [5.0, 0.5, 3.0]])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (x > 2, x <= 2, x == 2, x != 2, (x > 1) & ~(x > 4), (x > 4) | (x < 1)),
        lambda x: (np.argmax(x, 1), x.argmin(), x.argsort(), *np.where(x > 2), *x.nonzero()),
        lambda x: (np.isnan(x), np.allclose(x, x), x.any(), np.all(x, 0), np.count_nonzero(x)),
        lambda x: (np.shape(x), np.ndim(x), np.zeros_like(x), np.ones_like(x), x.astype(int)),
    ],
)
def test_functions_without_a_derivative_just_work(f):
    for result, expected in zip(f(leaf(X)), f(X), strict=True):
        assert_array_equal(np.asarray(result), expected, strict=True)


def test_a_function_without_a_rule_needs_an_unrecorded_tensor():
    with pytest.raises(TypeError, match=r"unique has no derivative rule.*tg.primitive"):
        np.unique(leaf(X))
    assert np.unique(Tensor(X)).tolist() == np.unique(X).tolist()


@pytest.mark.parametrize(
    ("f", "same"),
    [
        (np.add.reduce, lambda x: x.sum(0)),
        (lambda x: np.multiply.reduce(x, axis=1), lambda x: x.prod(1)),
        (np.maximum.reduce, lambda x: x.max(0)),
        (np.minimum.reduce, lambda x: x.min(0)),
        (np.logaddexp.reduce, lambda x: np.log(np.exp(x).sum(0))),
        (np.add.accumulate, lambda x: x.cumsum(0)),
        (np.multiply.accumulate, lambda x: x.cumprod(0)),
        (lambda x: np.subtract.outer(x[0], x[1] ** 2), lambda x: x[0][:, None] - x[1] ** 2),
        (lambda x: np.vecdot(x, x, axis=0), lambda x: (x * x).sum(0)),
        (lambda x: np.exp(x, dtype=np.float32), lambda x: np.exp(x.astype(np.float32))),
        (lambda x: np.sum(x, dtype=np.float32), lambda x: x.astype(np.float32).sum()),
        (lambda x: np.sum(x, 0, out=np.zeros_like(x[0])), lambda x: x.sum(0)),
        (lambda x: np.einsum(x, [0, 1], x, [2, 1]), lambda x: x @ x.T),
        (lambda x: np.einsum("ij,kj", x, x, optimize=True), lambda x: x @ x.T),
        (
            lambda x: np.hstack([[x[0, 0], 1], x[1]]),
            lambda x: np.append([0, 1] + x[0, 0] * np.array([1, 0]), x[1]),
        ),
        (lambda x: np.linalg.svd(x, compute_uv=False), np.linalg.svdvals),
        (lambda x: np.linalg.qr(x, "r"), lambda x: np.linalg.qr(x).R),
    ],
)
def test_other_ways_to_call(f, same):
    assert_allclose(f(leaf(X)).data, f(X), strict=True)
    assert_allclose(gradient(f, X), gradient(same, X))


@pytest.mark.parametrize(
    ("f", "named"),
    [
        (lambda x: np.sum(x, where=X > 1), "sum does not support where="),
        (lambda x: np.max(x, initial=9), "max does not support initial="),
        (
            lambda x: x.max(initial=9),
            r"Tensor.max\(\) got an unexpected keyword argument 'initial'",
        ),
        (lambda x: np.sum(x, 0, None, None, True), "positional"),
        (lambda x: np.exp(x, where=X > 1, out=None), "where"),
        (lambda x: np.matmul(x, x.T, axes=[(0, 1)] * 3), "axes"),
        (lambda x: np.ravel(x, "K"), "order='K'"),
        (lambda x: np.pad(x, 1, "mean"), "mode='mean'"),
        (lambda x: np.pad(x, 1, "reflect", reflect_type="odd"), "reflect_type"),
        (lambda x: np.quantile(x, 0.5, method="lower"), "method"),
        (lambda x: np.gradient(x, edge_order=2), "edge_order=2"),
        (lambda x: np.linalg.qr(x, "raw"), "mode='raw'"),
        (lambda x: np.linalg.pinv(x, hermitian=True), "hermitian"),
    ],
)
def test_an_unsupported_argument_raises(f, named):
    with pytest.raises(TypeError, match=named):
        f(leaf(X))


@pytest.mark.parametrize("f", [np.matmul, np.add, np.dot, lambda a, b: np.stack([a, b.T])])
def test_a_mismatch_names_both_shapes(f):
    with pytest.raises(ValueError, match=r"\(2, 3\).*\(\d, \d\)"):
        f(leaf(X), np.ones((4, 2)))
    with pytest.raises(ValueError, match=r"\(2,\) and \(1, 2\)"):
        leaf([1, 2]) @ np.ones((1, 2))


def parameters(function):
    return list(inspect.signature(function).parameters.values())


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="lacks C signatures")
@pytest.mark.parametrize(
    "function", [key for key in TABLE if not isinstance(key, np.ufunc)], ids=name_of
)
def test_an_argument_means_what_it_means_in_numpy(function):
    """Ours have NumPy's positions, names and defaults."""
    theirs = parameters(function)
    for position, own in enumerate(parameters(TABLE[function])):
        if own.kind in (own.VAR_POSITIONAL, own.VAR_KEYWORD):
            continue
        other = {each.name: each for each in theirs}.get(own.name, theirs[-1])
        if own.kind != own.KEYWORD_ONLY and theirs[position].kind != own.KEYWORD_ONLY:
            other = theirs[position]
        if other.kind in (own.POSITIONAL_OR_KEYWORD, own.KEYWORD_ONLY):
            assert own.name == other.name
        if other.default is not np._NoValue and other.kind != own.VAR_KEYWORD:
            assert own.default == other.default


@pytest.mark.parametrize("product", [np.dot, np.inner])
def test_a_product_with_a_number_has_numpy_s_dtype(product):
    narrow = np.uint8([2, 3])
    np.testing.assert_array_equal(product(Tensor(narrow), 200), product(narrow, 200))
