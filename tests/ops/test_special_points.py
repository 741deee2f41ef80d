"""Zeros, ties, infinities and singular matrices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_mlp as tg
from tests.core.support import gradient, leaf
from tinygrad_mlp import Tensor, testing

INF = np.inf

GRADIENTS = {
    "broadcast where": (lambda x: np.where([1, 0, 1], x, 0), [5], [2]),
    "repeated index": (lambda x: x[[2, 0, 2, 2]], [1, 2, 3], [1, 0, 3]),
    "einsum trace": (lambda x: np.einsum("ii->", x), np.ones((2, 2)), np.eye(2)),
    "einsum broadcast": (lambda x: np.einsum("i,i->", x, [5]), [1, 2, 3], [5, 5, 5]),
    "batch times vector": (lambda v: np.ones((2, 3, 2)) @ v, [1, 2], [6, 6]),
    "tied max": (np.max, [4, 1, 4], [0.5, 0, 0.5]),
    "tied min": (np.min, [1, 1, 1, 1], [0.25] * 4),
    "maximum of itself": (lambda x: np.maximum(x, x), 3, 1),
    "clip at a bound": (lambda x: np.clip(x, 0, 1), [0, 0.5, 1, 2], [0.5, 1, 0.5, 0]),
    "relu": (lambda x: x.relu(), [-1, 0, 1], [0, 0, 1]),
    "abs": (np.abs, [-1, 0, 1], [-1, 0, 1]),
    "prod with a zero": (np.prod, [5, 0, 2], [0, 10, 0]),
    "cumprod with a zero": (np.cumprod, [5, 0, 2], [1, 15, 0]),
    "powers of zero": (lambda x: x ** [0.0, 1.0, 2.0], 0, 1),
    "boolean power": (lambda x: x**True, 0, 1),
    "zero to a power": (lambda p: 0**p, 3, 0),
    "negative base": (lambda x: x**3, -2, 12),
    "squared norm": (lambda x: np.linalg.norm(x) ** 2, [0, 0], [0, 0]),
    "3-norm": (lambda x: np.linalg.norm(x, 3), [0, 0], [0, 0]),
    "nuclear norm": (lambda x: np.linalg.norm(x, "nuc"), np.zeros((2, 3)), np.zeros((2, 3))),
    "hypot": (lambda x: np.hypot(x, x), 0, 0),
    "std": (np.std, [7, 7, 7], [0, 0, 0]),
    "std with rounding": (np.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    "sqrt": (np.sqrt, [0.0, -0.0], [INF, INF]),
    "logsumexp of nothing": (lambda x: x.logsumexp(), [-INF, -INF], [0, 0]),
    "logaddexp of nothing": (lambda x: np.logaddexp(x, x), -INF, 0),
    "logaddexp far apart": (lambda x: np.logaddexp(x, 0), [-800, 800, INF], [0, 1, 1]),
    "masked softmax": (lambda x: x.softmax(0)[0], [0, -INF], [0, 0]),
    "masked log_softmax": (lambda x: x.log_softmax(0)[0], [0, -INF], [0, 0]),
    "singular det": (np.linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
    "tied eigenvalues": (np.linalg.eigvalsh, np.eye(2), np.eye(2)),
}


@pytest.mark.parametrize("name", GRADIENTS)
def test_gradient(name):
    f, x, expected = GRADIENTS[name]
    assert_allclose(gradient(f, x), expected, atol=1e-14)


def test_extreme_values_give_no_warning():
    x = leaf([800, -800])
    y = x.sigmoid()
    y.sum().backward()
    assert_array_equal([y.data, x.grad], [[1, 0], [0, 0]])
    assert Tensor([-INF, -INF]).logsumexp() == -INF
    assert Tensor([0, -INF]).softmax(0).tolist() == [1, 0]
    assert Tensor([1000, 1000]).log_softmax(0).tolist() == [-np.log(2)] * 2
    assert_array_equal(np.modf(Tensor(INF)), np.modf(INF))


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
@pytest.mark.parametrize("shape", [(2, 0), (0, 2)])
def test_the_softmax_family_takes_empty_arrays(name, shape):
    assert gradient(lambda x: getattr(x, name)(1), np.ones(shape)).shape == shape


def test_the_hessian_of_prod_at_two_zeros():
    assert_array_equal(tg.hessian(np.prod)(np.array([0.0, 0, 5]))[0], [0, 5, 0])


SMOOTH = {
    "prod": lambda x: np.prod(x, axis=0),
    "cumprod": np.cumprod,
    "det": np.linalg.det,
    "powers": lambda x: x ** np.arange(3) + x**0 + x**1 + x**2 + x**3,
    "polyval": lambda x: np.polyval(x[0], x),
    "sinc": np.sinc,
    "var": np.var,
    "logaddexp": lambda x: np.logaddexp(x, x.T) + np.logaddexp2(x, 0),
    "sigmoid": lambda x: x.sigmoid(),
    "softmax": lambda x: (x.softmax(0), x.log_softmax(1), x.logsumexp()),
    "hypot": lambda x: np.hypot(x, 1) + np.arcsinh(x) + np.arctan2(x, 1),
    "norm": lambda x: [np.linalg.vector_norm(np.append(x, 1), ord=p) for p in (2, 4)],
}


@pytest.mark.parametrize("name", SMOOTH)
@given(x=arrays(float, (3, 3), elements=st.sampled_from([0, 1, -1]), fill=st.nothing()))
def test_smooth_ops_are_right_at_second_order_on_zeros_and_ties(name, x):
    testing.gradcheck(SMOOTH[name], x, order=2)


def matrix_log(a):
    values, vectors = np.linalg.eigh(a)
    return (vectors * np.log(values)) @ vectors.T


@pytest.mark.parametrize(
    ("derivative", "a"),
    [
        (tg.jacobian(matrix_log), np.eye(2)),
        (tg.jacobian(matrix_log), np.diag([2.0, 1, 1])),
        (tg.hessian(lambda a: np.sum((np.linalg.eigvalsh(a) - 1) ** 2)), np.eye(2)),
        (tg.jacobian(lambda a: np.linalg.svd(a).U), np.eye(2)),
        (tg.jacobian(lambda a: np.linalg.svd(a, False).U), np.array([[1.0, 0], [0, 0], [0, 0]])),
    ],
)
def test_vectors_of_repeated_values_refuse_a_derivative(derivative, a):
    with pytest.raises(np.linalg.LinAlgError, match="repeated"):
        derivative(a)


def test_the_leading_eigenvector_of_a_matrix_of_low_rank_has_a_derivative():
    def projector(v):
        leading = np.linalg.eigh(np.outer(v, v)).eigenvectors[:, -1]
        return np.outer(leading, leading)

    v = np.array([0.3, -1.1, 0.7])
    expected = tg.jacobian(lambda v: np.outer(v, v) / (v @ v))(v)
    assert_allclose(tg.jacobian(projector)(v), expected, atol=1e-12)


def test_symmetric_routines_differentiate_the_triangle_that_they_read():
    a = [[2, 9], [1, 3]]
    assert gradient(np.linalg.cholesky, a)[0, 1] == 0
    assert gradient(lambda a: np.linalg.eigvalsh(a, "U")[0], a)[1, 0] == 0
