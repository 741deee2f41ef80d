"""`np.linalg.lstsq`."""

from typing import Any

import numpy as np

from ...core.conversion import value_of
from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ..common import as_dtype, floating
from ..dispatch import implements
from ..kinds import as_kind
from .factorisations import singular_values


def _matrix_rule(grad: Any, out: Any, a: Any, b: Any, **options: Any) -> Any:
    rows, columns = a.shape
    if options["rank"] < min(rows, columns):
        raise np.linalg.LinAlgError(
            f"lstsq: the {rows} × {columns} matrix has rank {options['rank']}, so the solution has "
            "no derivative in it. Drop the dependent rows or columns, or add a ridge term. If the "
            "rank can never change, use np.linalg.pinv(a) @ b."
        )
    pulled = solution(a.T, grad, **options)
    share = -(pulled @ out.T)
    if rows > columns:  # The residual turns with the column space.
        return share + (b - a @ out) @ solution(a, pulled, **options).T
    if rows < columns:  # The shortest solution turns with the row space.
        return share + solution(a.T, out, **options) @ (grad - a.T @ pulled).T
    return share


solution: Primitive = Primitive(
    lambda a, b, rcond, rank: np.linalg.lstsq(a, b, rcond)[0],
    _matrix_rule,
    lambda grad, out, a, b, **options: solution(a.T, grad, **options),
    name="lstsq",
)


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    a, b = floating(a), floating(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(
            "lstsq takes one matrix, and a vector or matrix with as many rows, not shapes "
            f"{a.shape} and {b.shape}. For stacks, use np.linalg.pinv(a) @ b."
        )
    _, residuals, rank, values = np.linalg.lstsq(value_of(a), value_of(b), rcond)
    a, targets = as_dtype(a, values.dtype), b[:, None] if b.ndim == 1 else b
    x = solution(a, targets, rcond=rcond, rank=int(rank))
    if residuals.size:  # NumPy gives them only for a tall matrix of full rank.
        residuals = np.square(targets - a @ x).sum(axis=0)
    if isinstance(a, Tensor) and a.is_recorded:
        values = singular_values(a)
    residuals, rank, values = (as_kind(each, x._tensor_class) for each in (residuals, rank, values))
    return x[:, 0] if b.ndim == 1 else x, residuals, rank, values
