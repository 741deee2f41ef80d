"""Indices that mean something else to PyTorch than to NumPy."""

from typing import Any

import numpy as np

from ..core.tensor import Tensor
from ..ops.structure.assignment import Index, as_index
from ..ops.structure.indexing import getitem

_BASIC = (int, slice, type(None), type(...))


def resolved(tensor: Tensor, index: Any) -> tuple[Tensor, Any]:
    """A view of the Tensor and an index into it, to which NumPy gives PyTorch's meaning."""
    if type(index) is int:
        return tensor, (index, ...)  # With an ellipsis, a single element is a view too.
    if type(index) is list and len(index) < 32 and any(map(_is_an_index_itself, index)):
        raise NotImplementedError(
            "PyTorch takes a short list of lists, Tensors or slices as one index for each axis. "
            "For that, write t[tuple(index)]. To pick rows, write t[torch.tensor(index)]."
        )
    entries = as_index(index)
    if all(type(entry) in _BASIC for entry in entries):
        return tensor, entries if any(entry is ... for entry in entries) else (*entries, ...)
    entries = tuple(x != 0 if getattr(x, "dtype", None) == np.uint8 else x for x in entries)
    if not any(map(_is_integer, entries)) or all(map(_is_integer, entries)):
        return tensor, entries
    # NumPy counts an integer as an index array, which can move axes. PyTorch applies it first.
    return getitem(tensor, _integers_only(entries)), tuple(x for x in entries if not _is_integer(x))


def _is_an_index_itself(item: Any) -> bool:
    return isinstance(item, list | tuple | slice | Tensor | None) or item is ...


def _is_integer(entry: Any) -> bool:
    return type(entry) is int or (getattr(entry, "shape", None) == () and entry.dtype.kind != "b")


def _integers_only(entries: Index) -> Index:
    """The index that applies the integers, and takes all of each other axis."""
    index: list[Any] = []
    for entry in entries:
        if entry is ... or _is_integer(entry):
            index.append(entry)
        elif entry is not None:
            is_mask = type(entry) is not slice and entry.dtype.kind == "b"
            index += [slice(None)] * (entry.ndim if is_mask else 1)
    return tuple(index)
