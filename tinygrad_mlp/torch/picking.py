"""Functions that pick, place and rearrange elements, and that only this namespace has."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from ..core.primitive import Primitive
from ..core.tensor import Tensor
from ..ops.aliases import as_integer
from ..ops.common import along
from ..ops.pytorch import shapes
from ..ops.pytorch.dtypes import alike, converted
from ..ops.structure.assignment import as_index, store
from ..ops.structure.indexing import scatter
from ..ops.structure.shapes import transposed
from ..ops.views import is_contiguous, view, window

__all__ = ["broadcast_tensors", "cartesian_prod", "clone", "column_stack", "diag_embed", "diagonal"]
__all__ += ["index_copy", "index_fill", "masked_scatter", "rot90", "select", "take"]
__all__ += ["take_along_dim", "tensor_split"]


def clone(input: ArrayLike) -> Tensor:
    """A copy through which gradients flow. Its axes lie in memory in the same order."""
    x = converted(input)
    if is_contiguous(x) or 0 in (strides := window(x).strides):
        return x.copy()
    order = tuple(sorted(range(x.ndim), key=lambda axis: -strides[axis]))
    return transposed(transposed(x, axes=order).copy(), axes=tuple(np.argsort(order).tolist()))


def select(input: ArrayLike, dim: int, index: int) -> Tensor:
    """A view of one slice along `dim`, without that axis."""
    x = converted(input)
    return x[along(normalize_axis_index(dim, x.ndim), as_integer(index))]


def diagonal(input: ArrayLike, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A read-only view of the diagonal of two axes, as the last axis."""
    return np.diagonal(converted(input), offset, dim1, dim2)


def diag_embed(input: ArrayLike, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices in the axes `dim1` and `dim2`, with the last axis of `input` on their diagonal."""
    x = converted(input)
    steps, length = np.arange(x.shape[-1]), x.shape[-1] + abs(offset)
    places = (..., steps + max(-offset, 0), steps + max(offset, 0))
    matrices: Any = store(x.new_zeros(*x.shape[:-1], length, length), x, places)
    return np.moveaxis(matrices, (-2, -1), (dim1, dim2))


def take(input: ArrayLike, index: ArrayLike) -> Tensor:
    """The elements that `index` names, counted row by row."""
    return np.take(converted(input), converted(index))


def take_along_dim(input: ArrayLike, indices: ArrayLike, dim: int | None = None) -> Tensor:
    """`gather`, but the other axes broadcast. Without `dim`, both are flattened."""
    if dim is None:
        return take(input, converted(indices).flatten())
    return np.take_along_axis(converted(input), converted(indices), dim)


def index_fill(input: ArrayLike, dim: int, index: ArrayLike, value: ArrayLike) -> Tensor:
    """A copy with `value` in the slices along `dim` that a vector names."""
    x = converted(input)
    return store(x, value, as_index(along(normalize_axis_index(dim, x.ndim), index)))


def index_copy(input: ArrayLike, dim: int, index: ArrayLike, source: ArrayLike) -> Tensor:
    """A copy with the slices of `source` in those along `dim` that a vector names."""
    return index_fill(input, dim, converted(index).reshape(-1), source)


def masked_scatter(input: ArrayLike, mask: ArrayLike, source: ArrayLike) -> Tensor:
    """A copy with the first elements of `source`, in turn, wherever `mask` is true."""
    x, chosen = np.broadcast_arrays(converted(input), converted(mask))
    places, values = as_index(chosen != 0), converted(source).flatten()
    if len(values) < (count := int(places[0].sum())):
        raise ValueError(f"masked_scatter needs {count} values, but source has {len(values)}.")
    return store(clone(x), values[:count], places)


def _windows(x: Any, axis: int, size: int, step: int) -> Any:
    return sliding_window_view(x, size, axis)[along(axis, slice(None, None, step))]


def _windows_rule(grad: Any, out: Any, x: Any, axis: int, size: int, step: int) -> Any:
    places = step * np.arange(grad.shape[axis])[:, None] + np.arange(size)
    return scatter(np.moveaxis(grad, -1, axis + 1), indices=(along(axis, places),), shape=x.shape)


windows = Primitive(_windows, _windows_rule, name="unfold", reads="", on_complex="conjugated")


def unfold(input: ArrayLike, dimension: int, size: int, step: int) -> Tensor:
    """Read-only windows of `size` elements along an axis, `step` apart, in a new last axis."""
    x = converted(input)
    axis = normalize_axis_index(dimension, x.ndim)
    if not 0 <= size <= x.shape[axis] or step < 1:
        raise ValueError(f"windows of {size}, {step} apart, do not fit axis {axis} of {x.shape}.")
    return view(windows, None, x, axis=axis, size=size, step=step)


def tensor_split(input: ArrayLike, indices_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Views along `dim`: that many of nearly equal length, or cut at those indices."""
    parts: Any = np.array_split(converted(input), converted(indices_or_sections).tolist(), dim)
    return tuple(parts)


def column_stack(tensors: Sequence[ArrayLike]) -> Tensor:
    """Joined side by side, with each vector as a column."""
    return np.column_stack(alike(*map(converted, tensors)))


def broadcast_tensors(*tensors: ArrayLike) -> tuple[Tensor, ...]:
    """Views of them all in one shape."""
    return np.broadcast_arrays(*map(converted, tensors))


def cartesian_prod(*tensors: ArrayLike) -> Tensor:
    """A row for each way to pick an element from each vector."""
    columns = [grid.flatten() for grid in shapes.meshgrid(*tensors)]
    return shapes.stack(columns, 1) if len(columns) > 1 else converted(tensors[0])


def rot90(input: ArrayLike, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """A copy, turned by `k` quarters from the first of two axes towards the second."""
    return np.rot90(converted(input), k, (dims[0], dims[1])).copy()
