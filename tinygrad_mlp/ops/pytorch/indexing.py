"""Functions that read or write the elements which an index or a mask names."""

from typing import Any, Literal, overload

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from ...core.conversion import value_of
from ...core.tensor import Tensor
from ..arguments import check_range
from ..common import along
from ..structure.assignment import Index, store
from ..structure.indexing import read
from ..structure.indexing import scatter as added_up
from .dtypes import converted

__all__ = ["bincount", "gather", "index_add", "index_select", "masked_fill", "masked_select"]
__all__ += ["nonzero", "scatter", "scatter_add"]


def gather(input: ArrayLike, dim: int, index: ArrayLike) -> Tensor:
    """The elements that `index` names along `dim`. For `dim=1`, `input[i, index[i, j]]`."""
    x = converted(input)
    return read(x, index=_places("gather", x, dim, index))


def scatter(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    src: ArrayLike | None = None,
    *,
    value: float | None = None,
) -> Tensor:
    """A copy with `src`, or one `value`, in the places from which `gather` would read."""
    if (src is None) == (value is None):
        raise TypeError("scatter takes either src or value.")
    x = converted(input)
    places = _places("scatter", x, dim, index)
    return store(x, value if src is None else _source("scatter", src, np.shape(index)), places)


def scatter_add(input: ArrayLike, dim: int, index: ArrayLike, src: ArrayLike) -> Tensor:
    """A copy with `src` added in the places from which `gather` would read."""
    x = converted(input)
    places, shape = _places("scatter_add", x, dim, index), np.shape(index)
    return _plus(x, places, np.broadcast_to(converted(_source("scatter_add", src, shape)), shape))


def index_select(input: ArrayLike, dim: int, index: ArrayLike) -> Tensor:
    """The slices along `dim` that a vector names."""
    x = converted(input)
    return read(x, index=_slices("index_select", x, dim, index))


def index_add(
    input: ArrayLike, dim: int, index: ArrayLike, source: ArrayLike, *, alpha: float = 1
) -> Tensor:
    """A copy with `alpha * source` added to the slices along `dim` that a vector names."""
    x, values = converted(input), converted(source)
    places, shape = _slices("index_add", x, dim, index), list(x.shape)
    shape[dim] = places[-1].size
    if values.shape != tuple(shape):
        raise ValueError(f"index_add needs a source of shape {tuple(shape)}, not {values.shape}.")
    return _plus(x, places, alpha * values)


def masked_fill(input: ArrayLike, mask: ArrayLike, value: ArrayLike) -> Tensor:
    """A copy with `value` wherever `mask`, which is broadcast, is true."""
    return converted(input).masked_fill(mask, value)


def masked_select(input: ArrayLike, mask: ArrayLike) -> Tensor:
    """A vector of the elements for which `mask`, which is broadcast, is true."""
    x, chosen = np.broadcast_arrays(converted(input), converted(mask))
    return x[chosen != 0]


@overload
def nonzero(input: ArrayLike, *, as_tuple: Literal[False] = False) -> Tensor: ...
@overload
def nonzero(input: ArrayLike, *, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...
def nonzero(input: ArrayLike, *, as_tuple: bool = False) -> Tensor | tuple[Tensor, ...]:
    """The indices of the elements that are not 0: a row for each, or a vector for each axis."""
    return np.nonzero(converted(input)) if as_tuple else np.argwhere(converted(input))


def bincount(input: ArrayLike, weights: ArrayLike | None = None, minlength: int = 0) -> Tensor:
    """How often each integer from 0 on occurs, or the sum of its weights."""
    given = None if weights is None else converted(weights)
    counts = np.bincount(converted(input), given, minlength)
    return counts.astype(np.float32) if given is not None and given.dtype == np.float32 else counts


def _indices(name: str, index: Any, length: int) -> Any:
    array = value_of(converted(index))
    if array.dtype.kind not in "iu" and array.size:
        raise TypeError(f"{name} needs integer indices, not {array.dtype}. Pass index.long().")
    array = array.astype(np.intp, copy=False)
    check_range(name, "indices", array, length)
    return array


def _places(name: str, x: Any, dim: int, index: Any) -> Index:
    dim, shape = normalize_axis_index(dim, x.ndim), np.shape(index)
    if len(shape) != x.ndim or any(shape[i] > x.shape[i] for i in range(x.ndim) if i != dim):
        raise ValueError(
            f"{name} needs an index with as many axes as shape {x.shape}, and none longer but axis "
            f"{dim}. It has shape {shape}. An axis of length 1 is added by index.unsqueeze({dim})."
        )
    grid = np.indices(shape, sparse=True)
    return (*grid[:dim], _indices(name, index, x.shape[dim]), *grid[dim + 1 :])


def _slices(name: str, x: Any, dim: int, index: Any) -> Index:
    dim = normalize_axis_index(dim, x.ndim)
    if np.ndim(index) > 1:
        raise ValueError(f"{name} needs a vector of indices, not shape {np.shape(index)}.")
    return along(dim, _indices(name, index, x.shape[dim]).reshape(-1))


def _source(name: str, src: Any, shape: tuple[int, ...]) -> Any:
    """The corner of `src` that has the index's shape."""
    if np.ndim(src) == 0:
        return src
    values = converted(src)
    corner = values[tuple(map(slice, shape))] if values.ndim == len(shape) else values
    if corner.shape != shape:
        raise ValueError(f"{name} needs a src of shape {shape} or larger, not {values.shape}.")
    return corner


def _plus(x: Any, places: Index, values: Any) -> Any:
    if not np.can_cast(values.dtype, x.dtype, "same_kind"):
        raise TypeError(f"{values.dtype} cannot be added into {x.dtype}. Convert the input first.")
    return x + added_up(values.astype(x.dtype, copy=False), indices=(places,), shape=x.shape)
