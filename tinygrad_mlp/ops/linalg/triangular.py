"""Solving triangular systems, for which NumPy has no function."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ...core.conversion import value_of
from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ..common import conjugated, inexact
from ..kinds import as_tensor
from ..stand_ins import Proxy


def _is_one_block(a: Any) -> bool:
    """A compiler gets blocks so small that it need not leave them to LAPACK."""
    return bool(a.shape[-1] <= (16 if isinstance(value_of(a), Proxy) else 48))


def check_matrices(a: Any, function: str, square: bool = False) -> None:
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]):
        kind = "square matrices" if square else "matrices"
        raise np.linalg.LinAlgError(f"{function} needs {kind}, not shape {a.shape}.")


def _substitute(a: Any, b: Any, lower: bool) -> Any:
    """Solve by halves, so that the time is quadratic and spent in matrix products."""
    n = a.shape[-1]
    if _is_one_block(a):
        # LU leaves an upper triangle as it is, but would pivot in a lower one and lose digits.
        if lower:
            return _substitute(a[..., ::-1, ::-1], b[..., ::-1, :], False)[..., ::-1, :].copy()
        return np.linalg.solve(np.triu(a), b)
    top, bottom = slice(n // 2), slice(n // 2, n)
    first, second = (top, bottom) if lower else (bottom, top)
    known = _substitute(a[..., first, first], b[..., first, :], lower)
    remainder = b[..., second, :] - a[..., second, first] @ known
    rest = _substitute(a[..., second, second], remainder, lower)
    return np.concatenate([known, rest] if lower else [rest, known], -2)


def upper_inverse(a: Any) -> Any:
    """Of upper triangular matrices, by halves too. A general inverse is far slower."""
    n = a.shape[-1]
    if _is_one_block(a):
        return np.linalg.inv(a)
    top, bottom = slice(n // 2), slice(n // 2, n)
    first, second = upper_inverse(a[..., top, top]), upper_inverse(a[..., bottom, bottom])
    corner = -first @ a[..., top, bottom] @ second
    rows = [first, corner], [np.zeros_like(corner).mT, second]
    return np.concatenate([np.concatenate(row, -1) for row in rows], -2)


def _right_side_rule(grad: Any, out: Any, a: Any, b: Any, lower: bool) -> Any:
    return substituted(a.mT, grad, lower=not lower)


def _matrix_rule(grad: Any, out: Any, a: Any, b: Any, lower: bool) -> Any:
    share = -_right_side_rule(grad, out, a, b, lower) @ out.mT
    return np.tril(share) if lower else np.triu(share)


substituted = Primitive(
    _substitute, _matrix_rule, _right_side_rule, name="solve_triangular", reads=("out a b", "a")
)


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    *,
    upper: bool | None = None,
    left: bool = True,
    unitriangular: bool = False,
    lower: bool | None = None,
    trans: Literal[0, 1, 2, "N", "T", "C"] = 0,
    unit_diagonal: bool = False,
) -> Tensor:
    """The `x` for which `a @ x` is `b`, reading only one triangle of `a`: by default the upper.

    `a` has shape (..., n, n), and `b` has (n,) or (..., n, k). Stacks broadcast. The options are
    PyTorch's and SciPy's: `left=False` solves `x @ a = b`, `trans="T"` solves `a.mT @ x = b`, and
    `unitriangular` or `unit_diagonal` takes the diagonal to be ones.
    """
    if upper is not None and lower is not None and bool(upper) == bool(lower):
        raise ValueError("upper= and lower= contradict each other. Pass only one of them.")
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans is 'N' (or 0), 'T' (or 1) or 'C' (or 2), not {trans!r}.")
    matrix, sides = inexact(a), inexact(b)
    check_matrices(matrix, "solve_triangular", square=True)
    n, is_vector = matrix.shape[-1], sides.ndim == 1
    if sides.ndim == 0 or sides.shape[-2 if left and not is_vector else -1] != n:
        raise ValueError(
            f"solve_triangular needs b of shape ({n},) or "
            f"{f'(..., {n}, k)' if left else f'(..., k, {n})'} for a of shape {matrix.shape}, not "
            f"{sides.shape}. Give a stack of vectors an axis of length 1 for k."
        )
    matrix = conjugated(matrix) if trans in (2, "C") else matrix
    is_lower = bool(lower) if upper is None else not upper
    if (trans in (0, "N")) != bool(left):
        matrix, is_lower = matrix.mT, not is_lower
    if unitriangular or unit_diagonal:
        matrix = np.where(np.eye(n, dtype=bool), 1, matrix)
    elif np.any(np.diagonal(matrix, axis1=-2, axis2=-1) == 0):
        raise np.linalg.LinAlgError("solve_triangular: a 0 on the diagonal makes `a` singular.")
    columns = sides[:, None] if is_vector else sides if left else sides.mT
    x = substituted(matrix, columns, lower=is_lower)
    return as_tensor(x[..., 0] if is_vector else x if left else x.mT)
