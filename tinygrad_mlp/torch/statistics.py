"""Summaries, distances and searches that only this namespace has."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..core.tensor import Tensor
from ..ops.kinds import kind_of
from ..ops.methods.spellings import Dims
from ..ops.pytorch import arithmetic, reductions, sorting
from ..ops.pytorch.dtypes import alike, converted, floats
from ..ops.pytorch.sorting import ValuesAndIndices

__all__ = ["all", "any", "bucketize", "cdist", "corrcoef", "cov", "diff", "dist", "kthvalue"]
__all__ += ["nanmean", "nansum", "quantile", "searchsorted", "std_mean", "var_mean"]


def all(input: ArrayLike, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether every element is true. For uint8, which masks once were, the answer is uint8."""
    result = reductions.all(input, dim, keepdim)
    return result.byte() if getattr(input, "dtype", None) == np.uint8 else result


def any(input: ArrayLike, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether some element is true. For uint8, the answer is uint8."""
    result = reductions.any(input, dim, keepdim)
    return result.byte() if getattr(input, "dtype", None) == np.uint8 else result


def _with_mean(spread: Callable[..., Tensor]) -> Callable[..., tuple[Tensor, Tensor]]:
    def both(
        input: ArrayLike,
        dim: Dims = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The spread, and the mean."""
        mean = reductions.mean(input, None if type(dim) is bool else dim, keepdim)
        return spread(input, dim, unbiased, keepdim, correction=correction), mean

    return both


var_mean, std_mean = _with_mean(reductions.var), _with_mean(reductions.std)


def nansum(input: ArrayLike, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The sum of the elements that are not NaN."""
    x = converted(input)
    return reductions.sum(x.masked_fill(x.isnan(), 0), dim, keepdim)


def nanmean(input: ArrayLike, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The average of the elements that are not NaN."""
    count = reductions.sum(~converted(input).isnan(), dim, keepdim)
    return arithmetic.div(nansum(input, dim, keepdim), count)


def quantile(
    input: ArrayLike, q: ArrayLike, dim: int | None = None, keepdim: bool = False
) -> Tensor:
    """The values below which the shares `q` of the elements lie, interpolated linearly."""
    x = floats(input)
    return np.quantile(x, converted(q), dim, keepdims=keepdim).astype(x.dtype, copy=False)


def kthvalue(input: ArrayLike, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The `k`th smallest element along `dim`, counted from 1, and its index."""
    order: Any = sorting.argsort(input, dim)
    if not 1 <= k <= order.shape[dim]:
        raise ValueError(f"kthvalue needs k from 1 to {order.shape[dim]}, not {k}.")
    return sorting.picked(converted(input), np.take(order, [k - 1], dim), dim, keepdim)


def diff(
    input: ArrayLike,
    n: int = 1,
    dim: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Tensor:
    """The differences between neighbours along `dim`, taken `n` times over."""
    parts = alike(*[x for x in (prepend, input, append) if x is not None]) if n else [input]
    return np.diff(np.concatenate(parts, dim), n, dim)


def cov(input: ArrayLike, *, correction: int = 1) -> Tensor:
    """The covariances of the rows."""
    x = floats(input)
    return np.cov(x, ddof=correction).astype(x.dtype, copy=False)


def corrcoef(input: ArrayLike) -> Tensor:
    """The correlations of the rows."""
    x = floats(input)
    return np.corrcoef(x).astype(x.dtype, copy=False)


def dist(input: ArrayLike, other: ArrayLike, p: float = 2) -> Tensor:
    """The `p`-norm of the difference."""
    return reductions.norm(arithmetic.sub(input, other), p)


def cdist(x1: ArrayLike, x2: ArrayLike, p: float = 2, compute_mode: str | None = None) -> Tensor:
    """The distance from each row of `x1` to each of `x2`, in the `p`-norm, in any mode alike."""
    a, b = alike(x1, x2)
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-1]:
        raise ValueError(f"cdist needs rows of one length, not shapes {a.shape} and {b.shape}.")
    # In blocks, so that the differences take little more memory than the result.
    blocks = a.split(max(2**20 // max(b.numel(), 1), 1), -2)
    distances = [reductions.norm(x[..., None, :] - b[..., None, :, :], p, -1) for x in blocks]
    return np.concatenate(distances, -2)


def searchsorted(
    sorted_sequence: ArrayLike,
    input: ArrayLike,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: Literal["left", "right"] | None = None,
) -> Tensor:
    """Where each element would go in a sorted vector, or in its own row of sorted ones."""
    rows, x = alike(sorted_sequence, converted(input, kind_of([sorted_sequence])))
    if rows.ndim > 1 and rows.shape[:-1] != x.shape[:-1]:
        raise ValueError(f"shapes {rows.shape} and {x.shape} may differ only in the last axis.")
    side = side or ("right" if right else "left")
    found = x.new_zeros(x.shape, dtype=np.int32 if out_int32 else np.int64)
    for row in np.ndindex(rows.shape[:-1]):
        found[row] = np.searchsorted(rows[row], x[row], side)
    return found


def bucketize(
    input: ArrayLike, boundaries: ArrayLike, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """`searchsorted`, with the arguments the other way round."""
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)
