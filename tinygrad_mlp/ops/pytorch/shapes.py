"""Functions that rearrange, join and split."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from ...core.tensor import Tensor
from ..aliases import as_integer
from ..common import along, axes_of
from ..methods.spellings import NOT_GIVEN, Dims, axis_or_dim
from ..structure import rearranging
from .dtypes import alike, converted

__all__ = ["broadcast_to", "cat", "chunk", "concat", "diag", "flatten", "flip", "hstack"]
__all__ += ["meshgrid", "movedim", "narrow", "numel", "permute", "repeat_interleave", "reshape"]
__all__ += ["roll", "split", "squeeze", "stack", "t", "tile", "transpose", "tril", "triu", "unbind"]
__all__ += ["unflatten", "unsqueeze", "vstack"]


def cat(tensors: Sequence[ArrayLike], dim: int = 0, *, axis: int = NOT_GIVEN) -> Tensor:
    """Joined along an axis that they have. An empty vector fits any shape."""
    parts = _parts("cat", tensors)
    return np.concatenate([x for x in parts if x.shape != (0,)] or parts, axis_or_dim(dim, axis, 0))


concat = cat


def stack(tensors: Sequence[ArrayLike], dim: int = 0, *, axis: int = NOT_GIVEN) -> Tensor:
    """Joined along a new axis."""
    return np.stack(_parts("stack", tensors), axis_or_dim(dim, axis, 0))


def hstack(tensors: Sequence[ArrayLike]) -> Tensor:
    """Joined side by side."""
    return np.hstack(_parts("hstack", tensors))


def vstack(tensors: Sequence[ArrayLike]) -> Tensor:
    """Joined one below the other."""
    return np.vstack(_parts("vstack", tensors))


def _parts(name: str, tensors: Any) -> list[Any]:
    if not isinstance(tensors, Sequence) or not tensors:
        raise TypeError(f"{name} takes a list or tuple of one or more Tensors: {name}([a, b]).")
    return alike(*map(converted, tensors))


def split(
    tensor: ArrayLike, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Views along `dim` of the given lengths, or of one length, but for a shorter last."""
    x, lengths = converted(tensor), split_size_or_sections
    dim = normalize_axis_index(dim, x.ndim)
    total = x.shape[dim]
    if not isinstance(lengths, Sequence):
        if lengths < 1:
            raise ValueError(f"split needs a length of 1 or more, not {lengths}.")
        lengths = [min(lengths, total - start) for start in range(0, total or 1, lengths)]
    if sum(lengths) != total or min(lengths, default=0) < 0:
        raise ValueError(f"the lengths {lengths} must add up to axis {dim} of shape {x.shape}.")
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return tuple(x[along(dim, slice(*each))] for each in bounds)


def chunk(input: ArrayLike, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Up to `chunks` views of equal length along `dim`. The last may be shorter."""
    if chunks < 1:
        raise ValueError(f"chunk needs 1 or more chunks, not {chunks}.")
    x = converted(input)
    return split(x, math.ceil(max(x.shape[normalize_axis_index(dim, x.ndim)], 1) / chunks), dim)


def unbind(input: ArrayLike, dim: int = 0) -> tuple[Tensor, ...]:
    """The slices along `dim`, without that axis."""
    return np.unstack(converted(input), axis=dim)


def narrow(input: ArrayLike, dim: int, start: int, length: int) -> Tensor:
    """A view of `length` slices along `dim`, from `start` on."""
    x = converted(input)
    dim = normalize_axis_index(dim, x.ndim)
    first = start + x.shape[dim] if start < 0 else start
    if not 0 <= first <= first + length <= x.shape[dim]:
        raise ValueError(f"{length} slices from {start} on do not fit axis {dim} of {x.shape}.")
    return x[along(dim, slice(first, first + length))]


def reshape(input: ArrayLike, shape: Sequence[int]) -> Tensor:
    """The same elements in another shape. One length may be −1."""
    return converted(input).reshape(shape)


def flatten(input: ArrayLike, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """The axes from `start_dim` to `end_dim` merged into one."""
    x = converted(input)
    shape = flat_shape(x.shape, start_dim, end_dim)
    return x if shape == x.shape else x.reshape(shape)


def flat_shape(shape: tuple[int, ...], start_dim: int, end_dim: int) -> tuple[int, ...]:
    start, end = (normalize_axis_index(each, max(len(shape), 1)) for each in (start_dim, end_dim))
    if start > end:
        raise ValueError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}.")
    return (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :])


def unflatten(input: ArrayLike, dim: int, sizes: Sequence[int]) -> Tensor:
    """With the axis `dim` split into several. One of their `sizes` may be −1."""
    x = converted(input)
    dim = normalize_axis_index(dim, x.ndim)
    return x.reshape((*x.shape[:dim], *sizes, *x.shape[dim + 1 :]))


def squeeze(input: ArrayLike, dim: Dims = None) -> Tensor:
    """Without those of the given axes, by default all, that have length 1."""
    x, dims = converted(input), tuple(dim) if isinstance(dim, Sequence) else dim
    return np.squeeze(x, tuple(axis for axis in axes_of(dims, x.ndim) if x.shape[axis] == 1))


def unsqueeze(input: ArrayLike, dim: int) -> Tensor:
    """With a new axis of length 1."""
    return np.expand_dims(converted(input), dim)


def transpose(input: ArrayLike, dim0: int, dim1: int) -> Tensor:
    """With two axes exchanged."""
    return np.swapaxes(converted(input), dim0, dim1)


def t(input: ArrayLike) -> Tensor:
    """The transpose of a matrix. A vector stays as it is."""
    x = converted(input)
    if x.ndim > 2:
        raise ValueError(f"t() takes a matrix, not shape {x.shape}. Use .transpose(-2, -1).")
    return x.T


def permute(input: ArrayLike, dims: Sequence[int]) -> Tensor:
    """With the axes in the given order."""
    return np.transpose(converted(input), dims)


def movedim(
    input: ArrayLike, source: int | Sequence[int], destination: int | Sequence[int]
) -> Tensor:
    """With some axes moved, and the others in their old order."""
    return np.moveaxis(converted(input), source, destination)


def flip(input: ArrayLike, dims: int | Sequence[int]) -> Tensor:
    """A copy that is reversed along `dims`."""
    return np.flip(converted(input), tuple(dims) if isinstance(dims, Sequence) else dims).copy()


def roll(input: ArrayLike, shifts: int | Sequence[int], dims: Dims = None) -> Tensor:
    """Shifted along `dims`, or through all elements. What leaves at one end enters at the other."""
    return np.roll(converted(input), shifts, dims)


def tile(input: ArrayLike, dims: Sequence[int]) -> Tensor:
    """The whole Tensor, repeated the given number of times along each axis."""
    return np.tile(converted(input), tuple(map(as_integer, dims)))


def repeat_interleave(input: ArrayLike, repeats: ArrayLike, dim: int | None = None) -> Tensor:
    """Each element `repeats` times, along `dim` or in the flattened Tensor."""
    return rearranging.repeat(converted(input), repeats, dim)


def broadcast_to(input: ArrayLike, size: Sequence[int]) -> Tensor:
    """A read-only view in a larger shape."""
    return converted(input).expand(size)


def meshgrid(
    *tensors: ArrayLike | Sequence[Tensor], indexing: Literal["ij", "xy"] = "ij"
) -> tuple[Tensor, ...]:
    """The coordinates of a grid, as read-only views. By default, vector i runs along axis i."""
    given: Any = tensors
    if len(given) == 1 and isinstance(given[0], list | tuple):  # As in `meshgrid([a, b])`.
        first = given[0][0]
        given = given[0] if isinstance(first, Tensor) or np.ndim(first) else given
    vectors = [converted(x) for x in given]
    axes = np.meshgrid(*[np.empty(x.numel()) for x in vectors], indexing=indexing, sparse=True)
    return np.broadcast_arrays(*[x.view_as(axis) for x, axis in zip(vectors, axes, strict=True)])


def tril(input: ArrayLike, diagonal: int = 0) -> Tensor:
    """With zeros above a diagonal, which is counted upwards from the main one."""
    return np.tril(converted(input), diagonal)


def triu(input: ArrayLike, diagonal: int = 0) -> Tensor:
    """With zeros below a diagonal, which is counted upwards from the main one."""
    return np.triu(converted(input), diagonal)


def diag(input: ArrayLike, diagonal: int = 0) -> Tensor:
    """A copy of a matrix's diagonal, or a matrix with a vector on its diagonal."""
    return np.diag(converted(input), diagonal).copy()


def numel(input: ArrayLike) -> int:
    """The number of elements."""
    return math.prod(converted(input).shape)
