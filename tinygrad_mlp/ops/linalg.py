"""Solvers, determinants and factorisations. All take stacks of matrices."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ..core.dispatch import implements
from ..core.primitive import Primitive
from .common import flat, floating, operand, value_of

inverse = implements(np.linalg.inv)(
    Primitive(np.linalg.inv, lambda grad, out, a: -(out.mT @ grad @ out.mT))
)
solved = Primitive(
    np.linalg.solve,
    lambda grad, out, a, b: -(np.linalg.solve(a.mT, grad) @ out.mT),
    lambda grad, out, a, b: np.linalg.solve(a.mT, grad),
)


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    b = operand(b)
    return solved(a, b[:, None])[..., 0] if b.ndim == 1 else solved(a, b)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    _check_square(a, "matrix_power")
    if n == 0:
        return np.where(False, a, np.eye(a.shape[-1], dtype=a.dtype))
    a, n = (a, n) if n > 0 else (inverse(a), -n)
    squares = [a]
    while 1 << len(squares) <= n:
        squares.append(squares[-1] @ squares[-1])
    return functools.reduce(np.matmul, [s for bit, s in enumerate(squares) if n >> bit & 1])


def _check_square(a: Any, function: str) -> None:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"{function} needs square matrices, not shape {a.shape}.")


def _cofactors(a: Any) -> Any:
    """The determinant's gradient. Unlike det × inverse, it exists for singular matrices."""
    finite = np.isfinite(a).all(axis=(-2, -1), keepdims=True)
    u, values, vh = np.linalg.svd(np.where(finite, a, 0))
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, values[..., None, :]).prod(axis=-1)
    sign = np.sign(np.linalg.det(u) * np.linalg.det(vh))[..., None, None]
    return np.where(finite, sign * (u * others[..., None, :]) @ vh, np.nan)


def _cofactors_rule(grad: Any, out: Any, a: Any) -> Any:
    n = a.shape[-1]
    if n < 2:
        return flat(grad)
    values = np.linalg.svd(np.nan_to_num(value_of(a)), compute_uv=False)
    if np.all(values[..., -1] > values[..., 0] * np.finfo(a.dtype).eps ** 0.25):
        inverted = np.linalg.inv(a).mT
        return (grad * out).sum(axis=(-2, -1), keepdims=True) * inverted - out @ grad.mT @ inverted
    # Near a singular matrix that formula cancels. Each cofactor is a smaller determinant instead.
    without = np.stack([np.delete(np.eye(n, dtype=a.dtype), row, 0) for row in range(n)])
    rows, columns = without[:, None], without[None, :]
    minors = rows @ a[..., None, None, :, :] @ columns.mT
    signed = grad * (1 - 2 * (np.indices((n, n)).sum(axis=0) % 2)).astype(a.dtype)
    return (rows.mT @ (signed[..., None, None] * cofactors(minors)) @ columns).sum(axis=(-4, -3))


cofactors = Primitive(_cofactors, _cofactors_rule)
determinant = implements(np.linalg.det)(
    Primitive(np.linalg.det, lambda grad, out, a: grad[..., None, None] * cofactors(a))
)


def _log_determinant_rule(grad: Any, out: Any, a: Any) -> Any:
    singular = (out == -np.inf)[..., None, None]
    inverted = np.linalg.inv(np.where(singular, np.eye(a.shape[-1], dtype=a.dtype), a))
    grad = grad[..., None, None]
    return np.where(singular & (grad != 0), np.nan, grad * inverted.mT)


log_determinant = Primitive(
    lambda a: np.linalg.slogdet(a)[1], _log_determinant_rule, name="slogdet"
)


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> SlogdetResult:
    sign = np.linalg.slogdet(value_of(a))[0]
    return SlogdetResult(np.full_like(a, sign, sign.dtype, shape=sign.shape), log_determinant(a))


# NumPy's symmetric routines read the lower triangle only, so the upper one gets no gradient.
def _lower_half(m: Any) -> Any:
    n = m.shape[-1]
    return m * (np.tri(n, dtype=m.dtype) - np.eye(n, dtype=m.dtype) / 2)


def _onto_lower_triangle(grad: Any) -> Any:
    return _lower_half(grad + grad.mT)


def _cholesky_rule(grad: Any, out: Any, a: Any) -> Any:
    half = np.linalg.solve(out.mT, _lower_half(out.mT @ grad))
    return _onto_lower_triangle(np.linalg.solve(out.mT, half.mT))


lower_factor = Primitive(np.linalg.cholesky, _cholesky_rule)


@implements(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    return lower_factor(a.mT).mT if upper else lower_factor(a)


def _eigenvalues_rule(grad: Any, out: Any, a: Any) -> Any:
    vectors = eigenvectors(a)
    return _onto_lower_triangle((vectors * grad[..., None, :]) @ vectors.mT)


def _eigenvectors_rule(grad: Any, out: Any, a: Any) -> Any:
    values = eigenvalues(a)
    gaps = values[..., None, :] - values[..., None]
    scale = np.abs(value_of(values)).max(axis=-1, initial=0)[..., None, None]
    tied = np.abs(value_of(gaps)) <= 4 * a.shape[-1] * np.finfo(a.dtype).eps * scale
    repeated = tied.sum(axis=-2, keepdims=True) > 1
    if np.any(repeated & (value_of(grad) != 0)):
        raise np.linalg.LinAlgError(
            "eigh: the eigenvectors of a repeated eigenvalue have no derivative, which also rules "
            "out second derivatives of that eigenvalue. Add a small uneven diagonal to the matrix."
        )
    mixing = np.where(tied, 0, (out.mT @ grad) / np.where(tied, 1, gaps))
    return _onto_lower_triangle(out @ mixing @ out.mT)


eigenvalues = Primitive(np.linalg.eigvalsh, _eigenvalues_rule)
eigenvectors = Primitive(lambda a: np.linalg.eigh(a)[1], _eigenvectors_rule, name="eigenvectors")


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


def _lower(a: Any, triangle: str) -> Any:
    _check_square(a, "eigh")
    if triangle.upper() not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {triangle!r}.")
    return a if triangle.upper() == "L" else a.mT


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return eigenvalues(_lower(a, UPLO))


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: Any = "L") -> EighResult:
    lower = _lower(a, UPLO)
    vectors = eigenvectors(lower)
    if lower is not a:  # LAPACK may pick other signs when it reads the other triangle.
        agreement = (value_of(vectors) * np.linalg.eigh(value_of(a), UPLO)[1]).sum(axis=-2)
        vectors = np.where(agreement[..., None, :] < 0, -vectors, vectors)
    return EighResult(eigenvalues(lower), vectors)


@implements(np.linalg.svdvals)
def svdvals(x: Any) -> Any:
    # They are the largest eigenvalues of [[0, xᵀ], [x, 0]], of which eigh reads only x.
    rows, columns = x.shape[-2:]
    block = np.pad(floating(x), [(0, 0)] * (x.ndim - 2) + [(columns, 0), (0, rows)])
    values = eigenvalues(block)[..., ::-1][..., : min(rows, columns)]
    return np.where(values <= 0, 0, values)
