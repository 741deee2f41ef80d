"""Methods that rearrange or pick elements. A result is a view wherever NumPy's would be."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from ...core.tensor import Tensor
from ..callers import refuse_library
from ..common import Axes
from ..pytorch import sorting
from ..pytorch.shapes import chunk, flat_shape, split, squeeze, tile
from ..pytorch.sorting import ValuesAndIndices
from ..reducing import scans
from ..structure import indexing, rearranging, shapes
from ..structure.assignment import Out, deliver
from ..updates import copied_from, update
from .spellings import NOT_GIVEN, Dims, Sizes, axis_or_dim, packed, required_axis

Order = Literal["C", "F"]
SortKind = Literal["quicksort", "mergesort", "heapsort", "stable"]


class Shapes:
    def reshape(self, *shape: Sizes, order: Order = "C") -> Tensor:
        """The same elements in another shape, given as `(2, 3)` or `2, 3`. One length may be −1."""
        return shapes.reshape(self, packed(shape), order)

    def view(self, *shape: Sizes) -> Tensor:
        """PyTorch's name for `reshape`. It takes no dtype, unlike NumPy's `view`."""
        if not shape or isinstance(shape[0], type | str | np.dtype):
            refuse_library()  # Older SciPy asks for a view of what it takes to be an array.
            raise TypeError("view takes a shape, as in PyTorch. To convert, use .astype(dtype).")
        return shapes.reshape(self, packed(shape))

    def ravel(self, order: Order = "C") -> Tensor:
        """All elements as one vector: row by row, or with `order="F"` column by column."""
        return shapes.ravel(self, order)

    def flatten(
        self: Tensor, start_dim: int | Order = 0, end_dim: int = -1, *, order: Order = "C"
    ) -> Tensor:
        """The axes from `start_dim` to `end_dim` merged into one. By default, a flat copy."""
        if isinstance(start_dim, str):
            return self.flatten(order=start_dim)
        result = shapes.reshape(self, flat_shape(self.shape, start_dim, end_dim), order)
        return copied_from(result.copy(), self, is_assignable=True) if result.ndim == 1 else result

    def squeeze(self: Tensor, axis: Axes = None, *, dim: Dims = NOT_GIVEN) -> Tensor:
        """Without the given axes of length 1, by default all. Only `dim` may name a longer one."""
        if dim is not NOT_GIVEN:
            return squeeze(self, axis_or_dim(axis, dim))
        return shapes.squeeze(self, axis)

    def unsqueeze(self, axis: int = NOT_GIVEN, *, dim: int = NOT_GIVEN) -> Tensor:
        """With a new axis of length 1 at position `axis` (or `dim`)."""
        return shapes.expand_dims(self, required_axis("unsqueeze", axis, dim))

    def expand(self: Tensor, *sizes: Sizes) -> Tensor:
        """A read-only view, broadcast to the given shape. A length of −1 stays as it is."""
        wanted = list(given) if np.iterable(given := packed(sizes)) else [given]
        shape = [self.shape[i - len(wanted)] if n == -1 else n for i, n in enumerate(wanted)]
        return shapes.broadcast_to(self, shape)

    def contiguous(self: Tensor) -> Tensor:
        """This Tensor. PyTorch needs the call before `view`, but here any layout will do."""
        return self

    @property
    def T(self) -> Tensor:
        """With the order of all axes reversed."""
        return shapes.transpose(self)

    @property
    def mT(self) -> Tensor:
        """With the last two axes swapped: each matrix of a stack, transposed."""
        return shapes.swapaxes(self, -1, -2)

    def transpose(self: Tensor, *axes: Sizes | None) -> Tensor:
        """With the axes in the given order, by default reversed.

        Given two axes of any Tensor but a matrix, it swaps them, as in PyTorch.
        """
        if len(axes) == 2 and self.ndim != 2:
            return shapes.swapaxes(self, *packed(axes))
        if len(axes) == self.ndim == 2 and axes[0] in (0, -2) and axes[1] in (1, -1):
            raise TypeError(
                f"transpose{axes} of a matrix swaps its axes in PyTorch, and does nothing in "
                "NumPy. Use .T or .swapaxes(0, 1)."
            )
        return shapes.transpose(self, packed(axes) if axes else None)

    def permute(self, *dims: Sizes) -> Tensor:
        """With the axes in the given order, which names all of them."""
        return shapes.transpose(self, packed(dims))

    def swapaxes(self, axis1: int, axis2: int) -> Tensor:
        """With two axes exchanged."""
        return shapes.swapaxes(self, axis1, axis2)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        """The read-only diagonal of two axes, `offset` above the main one, as the last axis."""
        return indexing.diagonal(self, offset, axis1, axis2)

    def chunk(
        self: Tensor, chunks: int, axis: int = 0, *, dim: int = NOT_GIVEN
    ) -> tuple[Tensor, ...]:
        """Up to `chunks` pieces of equal length along `axis`. The last may be shorter."""
        return chunk(self, chunks, axis_or_dim(axis, dim, 0))

    def split(
        self: Tensor, split_size: int | Sequence[int], dim: int = 0, *, axis: int = 0
    ) -> tuple[Tensor, ...]:
        """Pieces of length `split_size`, or of several lengths. `np.split` takes their number."""
        if axis:
            raise TypeError(
                "split(n) gives pieces of length n, as in PyTorch, so it takes dim=. For n pieces, "
                "write np.split(tensor, n, axis)."
            )
        return split(self, split_size, dim)

    def repeat(
        self: Tensor, repeats: ArrayLike, axis: int | None = None, *more: int, dim: int = NOT_GIVEN
    ) -> Tensor:
        """Each element `repeats` times along `axis`, as in NumPy.

        Counts that NumPy would reject, as in `repeat(2, 1, 1)`, tile the Tensor, as in PyTorch.
        """
        if more or (axis is not None and axis >= max(self.ndim, 1) and self.ndim <= 2):
            counts: Any = (repeats, axis, *more)
            if len(counts) < self.ndim:
                raise ValueError(f"repeat{counts} needs a count for each axis of {self.shape}.")
            return tile(self, counts)
        return rearranging.repeat(self, repeats, axis_or_dim(axis, dim))

    def take(
        self,
        indices: ArrayLike,
        axis: int | None = None,
        *,
        mode: Literal["raise", "wrap", "clip"] = "raise",
        dim: int = NOT_GIVEN,
        out: Out = None,
    ) -> Tensor:
        """The elements at `indices` along `axis`, or of the flattened Tensor.

        `mode` says what becomes of an index that is out of range.
        """
        return deliver(indexing.take(self, indices, axis_or_dim(axis, dim), mode=mode), out)

    @overload
    def nonzero(self, *, as_tuple: Literal[True] | None = None) -> tuple[Tensor, ...]: ...
    @overload
    def nonzero(self, *, as_tuple: Literal[False]) -> Tensor: ...
    def nonzero(self: Tensor, *, as_tuple: bool | None = None) -> Tensor | tuple[Tensor, ...]:
        """The positions of the elements that are not 0: one Tensor for each axis, as in NumPy.

        With `as_tuple=False`, one row for each element, as in PyTorch.
        """
        return np.argwhere(self) if as_tuple is False else np.nonzero(self)  # type: ignore[return-value]

    @overload
    def sort(
        self, axis: int = -1, *, kind: SortKind | None = None, stable: bool | None = None
    ) -> None: ...
    @overload
    def sort(
        self,
        axis: int = -1,
        *,
        stable: bool | None = None,
        dim: int | None = None,
        descending: bool | None = None,
    ) -> ValuesAndIndices: ...
    def sort(
        self: Tensor,
        axis: int = -1,
        *,
        kind: SortKind | None = None,
        stable: bool | None = None,
        dim: int | None = None,
        descending: bool | None = None,
    ) -> ValuesAndIndices | None:
        """Sort along `axis` in place, as in NumPy.

        With `dim` or `descending`, give the sorted values and their indices, as in PyTorch.
        """
        if dim is not None or descending is not None:
            return sorting.sort(self, axis if dim is None else dim, bool(descending))
        update(self, scans.sort(self, axis, kind, stable=stable))
        return None

    def argsort(
        self: Tensor,
        axis: int | None = -1,
        kind: SortKind | None = None,
        order: None = None,
        *,
        stable: bool | None = None,
        dim: int = NOT_GIVEN,
        descending: bool = False,
    ) -> Tensor:
        """The positions that would sort the elements along `axis`, by default smallest first."""
        if descending:
            return sorting.argsort(self, axis_or_dim(axis, dim, -1), descending)
        return np.argsort(self, axis_or_dim(axis, dim, -1), kind, order, stable=stable)  # type: ignore[return-value]
