"""Inverses, solvers and determinants. All but `lstsq` take stacks of matrices."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...core.conversion import as_array, value_of
from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ..common import (
    as_dtype,
    conjugated,
    flat,
    implements,
    inexact,
    is_complex,
    operand,
    squared_size,
)
from ..kinds import as_kind
from ..precision import in_float32, is_half
from .factorisations import adjoint, singular_values
from .triangular import check_matrices

inverse = Primitive(np.linalg.inv, lambda grad, out, a: -(out.mT @ grad @ out.mT), reads="out")
solved = Primitive(
    np.linalg.solve,
    lambda grad, out, a, b: -(np.linalg.solve(a.mT, grad) @ out.mT),
    lambda grad, out, a, b: np.linalg.solve(a.mT, grad),
    reads=("out a", "a"),
)


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    return inverse(a)


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    b = operand(b)
    return solved(a, b[:, None])[..., 0] if b.ndim == 1 else solved(a, b)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    check_matrices(a, "matrix_power", square=True)
    if n == 0:  # Through `where`, so that the result stays in the graph, with gradient 0.
        return np.where(False, a, np.eye(a.shape[-1], dtype=a.dtype))
    if n > 2 and is_half(a):
        return in_float32(matrix_power, a, n)
    a, n = (a, n) if n > 0 else (inverse(a), -n)
    squares = [a]
    while 1 << len(squares) <= n:
        squares.append(squares[-1] @ squares[-1])
    return functools.reduce(np.matmul, [s for bit, s in enumerate(squares) if n >> bit & 1])


def _pseudoinverse_rule(grad: Any, out: Any, a: Any, rcond: Any = None) -> Any:
    # The rule of the inverse, plus the parts outside the column space and the row space of `a`.
    back = adjoint(out)
    columns, rows = adjoint(grad) @ out @ back, back @ out @ adjoint(grad)
    share = -(back @ grad @ back) + (columns - a @ (out @ columns)) + (rows - rows @ out @ a)
    return share if rcond is None else share + _share_of_cut_values(grad, a, rcond)


def _share_of_cut_values(grad: Any, a: Any, rcond: Any) -> Any:
    """What the rule above misses if the singular values that `rcond` cuts off are not 0."""
    known = np.linalg.svd(value_of(a), compute_uv=False)
    kept = known > known[..., :1] * rcond[..., None]
    if np.all(kept | (known <= known[..., :1] * _rounding(a))):
        return 0
    u, values, vh = np.linalg.svd(a, full_matrices=False)
    pairs = kept[..., None] & ~kept[..., None, :]  # Each kept value mixes with each that is cut.
    large, small = np.where(pairs, values[..., None], 1), np.where(pairs, values[..., None, :], 0)
    ratios = small / large
    weights = ratios / (large**2 - small**2)
    turned = adjoint(u) @ adjoint(grad) @ adjoint(vh)
    return u @ ((weights + weights.mT) * ((ratios + ratios.mT) * turned + adjoint(turned))) @ vh


def _rounding(a: Any) -> Any:
    """The share of the largest singular value below which the others are rounding errors."""
    return max(a.shape[-2:]) * np.finfo(a.dtype).eps


pseudoinverse = Primitive(np.linalg.pinv, _pseudoinverse_rule, on_complex="conjugated")


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, *, rtol: Any = ...) -> Any:
    if rtol is not ...:
        if rcond is not None:
            raise ValueError("rtol and rcond are two names for pinv's cutoff. Pass one of them.")
        rcond = _rounding(inexact(a)) if rtol is None else rtol
    if rcond is None:
        return pseudoinverse(a)
    return pseudoinverse(a, rcond=as_array(value_of(rcond)).copy())


def _least_squares_rule(grad: Any, out: Any, a: Any, b: Any, **options: Any) -> Any:
    rows, columns = a.shape
    if options["rank"] < min(rows, columns):
        raise np.linalg.LinAlgError(
            f"lstsq: the {rows} × {columns} matrix has rank {options['rank']}, so the solution has "
            "no derivative in it. Drop the dependent rows or columns, or add a ridge term. If the "
            "rank can never change, use np.linalg.pinv(a) @ b."
        )
    pulled = least_squares(adjoint(a), grad, **options)
    share = -(pulled @ adjoint(out))
    if rows > columns:  # The residual turns with the column space.
        return share + (b - a @ out) @ adjoint(least_squares(a, pulled, **options))
    if rows < columns:  # The shortest solution turns with the row space.
        unexplained = grad - adjoint(a) @ pulled
        return share + least_squares(adjoint(a), out, **options) @ adjoint(unexplained)
    return share


least_squares: Primitive = Primitive(
    lambda a, b, rcond, rank: np.linalg.lstsq(a, b, rcond)[0],
    _least_squares_rule,
    lambda grad, out, a, b, **options: least_squares(adjoint(a), grad, **options),
    name="lstsq",
    on_complex="conjugated",
)


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    a, b = inexact(a), inexact(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(
            "lstsq takes one matrix, and a vector or matrix with as many rows, not shapes "
            f"{a.shape} and {b.shape}. For stacks, use np.linalg.pinv(a) @ b."
        )
    _, residuals, rank, values = np.linalg.lstsq(value_of(a), value_of(b), rcond)
    a, targets = (
        as_dtype(a, np.result_type(a.dtype, values.dtype)),
        b[:, None] if b.ndim == 1 else b,
    )
    x = least_squares(a, targets, rcond=rcond, rank=int(rank))
    if residuals.size:  # NumPy gives them only for a tall matrix of full rank.
        residuals = squared_size(targets - a @ x).sum(axis=0)
    if isinstance(a, Tensor) and a.is_recorded:
        values = singular_values(a)
    residuals, rank, values = (as_kind(each, x._tensor_class) for each in (residuals, rank, values))
    return x[:, 0] if b.ndim == 1 else x, residuals, rank, values


_MOST_MINORS = 6


def _cofactors(a: Any) -> Any:
    """The determinant's gradient. Unlike det × inverse, it exists for singular matrices."""
    finite = np.isfinite(a).all(axis=(-2, -1), keepdims=True)
    if 0 < (n := a.shape[-1]) <= _MOST_MINORS:  # By the definition, which is quicker and compiles.
        others = np.arange(n - 1) + (np.arange(n - 1) >= np.arange(n)[:, None])
        signs = (1 - 2 * (np.indices((n, n)).sum(axis=0) % 2)).astype(a.dtype)
        minors = np.where(finite, a, 0)[..., others[:, None, :, None], others[:, None]]
        return np.where(finite, signs * np.linalg.det(minors) if n > 1 else signs, np.nan)
    u, values, vh = np.linalg.svd(np.where(finite, a, 0))
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, values[..., None, :]).prod(axis=-1)
    sign = np.sign(np.linalg.det(u) * np.linalg.det(vh))[..., None, None]
    return np.where(finite, sign * conjugated((u * others[..., None, :]) @ vh), np.nan)


def _cofactors_rule(grad: Any, out: Any, a: Any) -> Any:
    n = a.shape[-1]
    if n < 2:
        return flat(grad)
    values = np.linalg.svd(np.nan_to_num(value_of(a)), compute_uv=False)
    # If `a` is well conditioned, differentiate det(a) · inv(a)ᵀ. The limit is an empirical choice.
    if np.all(values[..., -1] > values[..., 0] * np.finfo(a.dtype).eps ** 0.25):
        inverted = np.linalg.inv(a).mT
        return (grad * out).sum(axis=(-2, -1), keepdims=True) * inverted - out @ grad.mT @ inverted
    # Near a singular matrix that loses its digits, so differentiate each cofactor as the signed
    # determinant of a minor. `without[i]` is the matrix that deletes row i.
    without = np.stack([np.delete(np.eye(n, dtype=a.dtype), row, 0) for row in range(n)])
    rows, columns = without[:, None], without[None, :]
    minors = rows @ a[..., None, None, :, :] @ columns.mT
    signed = grad * (1 - 2 * (np.indices((n, n)).sum(axis=0) % 2)).astype(a.dtype)
    return (rows.mT @ (signed[..., None, None] * cofactors(minors)) @ columns).sum(axis=(-4, -3))


cofactors = Primitive(_cofactors, _cofactors_rule)
determinant = Primitive(np.linalg.det, lambda grad, out, a: grad[..., None, None] * cofactors(a))


@implements(np.linalg.det)
def det(a: Any) -> Any:
    return determinant(a)


def _log_determinant_rule(grad: Any, out: Any, a: Any) -> Any:
    singular = (out == -np.inf)[..., None, None]
    inverted = np.linalg.inv(np.where(singular, np.eye(a.shape[-1], dtype=a.dtype), a))
    grad = grad[..., None, None]
    return np.where(singular & (grad != 0), np.nan, grad * adjoint(inverted))


log_determinant = Primitive(
    lambda a: np.linalg.slogdet(a)[1], _log_determinant_rule, name="slogdet"
)


def _phase_rule(grad: Any, out: Any, a: Any) -> Any:
    """The phase is the imaginary part of the logarithm whose real part is `log_determinant`."""
    return 1j * _log_determinant_rule((np.conj(out) * grad).imag, np.where(out == 0, -np.inf, 0), a)


phase_of_determinant = Primitive(lambda a: np.linalg.slogdet(a)[0], _phase_rule, name="slogdet")


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> SlogdetResult:
    if is_complex(a):
        return SlogdetResult(phase_of_determinant(a), log_determinant(a))
    sign = np.linalg.slogdet(value_of(a))[0]
    return SlogdetResult(np.full_like(a, sign, sign.dtype, shape=sign.shape), log_determinant(a))
