"""Least squares, triangular solves and sparse products, beyond what the table of ops covers."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse

import tinygrad_mlp as tg
from tinygrad_mlp import Tensor, testing
from tinygrad_mlp.linalg import solve_triangular


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (3, 3)])
def test_lstsq_of_deficient_rank(shape):
    a, b = normal(shape[0], 2) @ normal(2, shape[1]), normal(shape[0])
    x, residuals, rank, _ = np.linalg.lstsq(Tensor(a, requires_grad=True), b)
    assert rank == 2 and residuals.shape == (0,) and np.allclose(x, np.linalg.pinv(a) @ b)
    with pytest.raises(np.linalg.LinAlgError, match=r"has rank 2.*pinv"):
        x.sum().backward()
    testing.gradcheck(lambda b: np.linalg.lstsq(a, b)[0] ** 2, b, order=2)


def test_lstsq_keeps_its_cutoff_in_the_gradient():
    a = np.diag([1.0, 1e-3])
    assert tg.grad(lambda b: np.linalg.lstsq(a, b, 0.1)[0].sum())(np.ones(2)).tolist() == [1, 0]


def test_lstsq_with_equal_singular_values():
    testing.gradcheck(lambda a, b: np.linalg.lstsq(a, b)[:2], np.eye(3, 2), normal(3), order=3)


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("trans", [0, "T"])
def test_large_triangles_agree_with_scipy(lower, trans):
    a, b = normal(75, 75) + 12 * np.eye(75), normal(2, 75, 3)
    expected = [scipy.linalg.solve_triangular(a, each, trans, lower) for each in b]
    unread = np.tri(75, k=-1, dtype=bool)
    a[unread.T if lower else unread] = np.nan
    np.testing.assert_allclose(solve_triangular(a, b, lower=lower, trans=trans), expected, 1e-9)


def test_pytorchs_options():
    a, b = normal(3, 3), normal(2, 3)
    x = solve_triangular(a, b, upper=False, left=False, unitriangular=True)
    np.testing.assert_allclose(x @ (np.tril(a, -1) + np.eye(3)), b)
    assert solve_triangular([[2, 1], [0, 1]], [3, 1]).tolist() == [1, 1]


FORMATS = ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"]


@pytest.mark.parametrize("kind", [f"{x}_{y}" for x in FORMATS for y in ("array", "matrix")])
def test_every_sparse_format(kind):
    dense = np.triu(normal(3, 4))
    sparse = getattr(scipy.sparse, kind)(dense)
    found, expected = (
        tg.hessian(lambda x, a=a: np.sin(np.cos(tg.matmul(a, x)) @ a).sum())(normal(4))
        for a in (sparse, dense)
    )
    np.testing.assert_allclose(found, expected)
    assert type(sparse @ normal(4)) is np.ndarray


def test_a_sparse_vector():
    dense = np.array([0.0, 2.0, 3.0])
    sparse = scipy.sparse.coo_array(dense)
    for x in (normal(3), normal(2, 3, 3)):
        np.testing.assert_allclose(tg.matmul(sparse, Tensor(x)), dense @ x, strict=True)
        np.testing.assert_allclose(Tensor(x) @ sparse, x @ dense, strict=True)


def test_a_matrix_too_large_to_be_dense():
    a, ones = 2 * scipy.sparse.eye_array(300_000, format="csr"), np.ones(300_000)
    assert (tg.hvp(lambda x: (x @ a) @ tg.matmul(a, x))(ones, ones) == 8).all()


def test_a_later_change_to_the_matrix_leaves_the_gradient_alone():
    a, x = scipy.sparse.csr_array(np.eye(2)), tg.ones(2, requires_grad=True)
    total = tg.matmul(a, x).sum()
    a.data *= 5
    total.backward()
    assert x.grad.tolist() == [1, 1]


SPARSE = scipy.sparse.csr_matrix(np.eye(2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: np.linalg.lstsq(t[None], t), "For stacks"),
        (lambda t: np.linalg.lstsq(t, np.ones(3)), "as many rows"),
        (lambda t: solve_triangular(t[:1], t), "square matrices"),
        (lambda t: solve_triangular(t, np.ones((3, 2))), "stack of vectors"),
        (lambda t: solve_triangular(0 * t, t), "0 on the diagonal"),
        (lambda t: solve_triangular(t, t, lower=True, upper=True), "contradict"),
        (lambda t: solve_triangular(t, t, trans="X"), "trans is"),
        (lambda t: tg.matmul(SPARSE, t[:1]), r"shapes \(2, 2\) and \(1, 2\)"),
        (lambda t: t[0, 0] @ SPARSE, r"shapes \(\) and \(2, 2\)"),
        (lambda t: SPARSE @ t, r"write tg\.matmul\(A, t\)"),
        (lambda t: SPARSE * t, r"tg\.matmul.*toarray"),
        (lambda t: t * SPARSE, r"Only tg\.matmul"),
        (lambda t: tg.linalg.solve(t, t), r"Use np\.linalg\.solve"),
    ],
)
def test_errors(call, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=message):
        call(tg.ones(2, 2, requires_grad=True))


@pytest.mark.parametrize("shape", [(4, 3), (3, 4), (2, 3, 3)])
@pytest.mark.parametrize("options", [{"rtol": None}, {"rtol": 0.6}, {"rcond": np.array(0.01)}])
def test_pinv_with_a_cutoff(shape, options):
    a = normal(*shape)
    assert np.linalg.matrix_rank(a, rtol=0.6).max() < 3
    np.testing.assert_allclose(np.linalg.pinv(Tensor(a), **options), np.linalg.pinv(a, **options))
    testing.gradcheck(lambda a: np.linalg.pinv(a, **options), a, order=2)


@pytest.mark.parametrize("shape", [(4, 2), (2, 4), (3, 3), (2, 4, 3)])
@pytest.mark.parametrize("f", [np.linalg.svd, lambda a: np.linalg.qr(a, "complete")])
def test_complete_factors_are_numpys(f, shape):
    a = normal(*shape)
    for found, wanted in zip(f(Tensor(a, requires_grad=True)), f(a), strict=True):
        np.testing.assert_allclose(found.numpy(), wanted, atol=1e-12, strict=True)
    testing.gradcheck(lambda a: f(a)[0][..., :2], a)
    testing.gradcheck(lambda a: f(a)[1], a, order=2)


def test_extra_vectors_are_orthogonal_at_any_rank_and_have_no_derivative():
    u = np.linalg.svd(tg.ones(5, 3)).U.numpy()
    np.testing.assert_allclose(u.T @ u, np.eye(5), atol=1e-12)

    def distance(a):  # Of a vector from the column space. Here it is 0, and so is its gradient.
        return np.linalg.qr(a, "complete").Q[0, 2] ** 2

    for derivative, a in [(tg.grad, normal(3, 2)), (tg.hessian, np.eye(3, 2))]:
        with pytest.raises(TypeError, match=r"arbitrary.*mode='reduced'"):
            derivative(distance)(a)


def test_norms_of_nothing():
    assert np.linalg.matrix_norm(tg.zeros(0, 3), ord=2).item() == 0
    assert np.linalg.vector_norm(tg.zeros(0), ord=-1).item() == np.inf
