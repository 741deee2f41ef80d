"""Reading elements by index."""

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...core.backward import Piece
from ...core.conversion import PLAIN, Shape, as_array, value_of
from ...core.mode import current_mode
from ...core.primitive import Primitive
from ..common import along, implements, operand, refuse
from ..kinds import as_kind, as_tensor, kind_of
from ..views import view
from .assignment import Index, as_index, may_repeat, store

_ARRAYS = frozenset({np.ndarray, np.float64, np.float32})
_ALL_IN_ORDER = (None, ..., slice(None))


def _is_rows(x: Any, index: Index) -> bool:
    """Whether the index picks whole rows of a real array, as in an embedding."""
    is_one_array = len(index) == 1 and type(index[0]) is type(x) is np.ndarray
    return is_one_array and x.ndim > 1 and may_repeat(index) and x.flags.c_contiguous


def add_at(total: Any, index: Index, values: Any) -> None:
    """`np.add.at`, which is quick only on flat indices."""
    if not _is_rows(total, index) or np.shape(values) != index[0].shape + total.shape[1:]:
        return np.add.at(total, index, values)
    if index[0].size and not -len(total) <= index[0].min() <= index[0].max() < len(total):
        return np.add.at(total, index, values)  # It raises.
    width = math.prod(total.shape[1:])
    flat = index[0].astype(np.intp)[..., None] * width + np.arange(width)
    return np.add.at(total.reshape(-1), flat.reshape(-1), values.reshape(-1))


def _read(x: Any, index: Index) -> Any:
    if _is_rows(x, index) and np.can_cast(index[0].dtype, np.intp):
        return x.take(index[0], 0)  # Several times as quick.
    return x[index]


def _scatter(*values: Any, indices: tuple[Index, ...], shape: Shape) -> Any:
    total = np.zeros_like(values[0], shape=shape, order="C")
    for index, value in zip(indices, values, strict=True):
        if may_repeat(index):
            add_at(total, index, value)
        else:
            total[index] += value
    return total


# Reading and scattering are each other's derivative.
scatter = Primitive(
    _scatter,
    lambda grad, out, position, values, indices, shape: grad[indices[position]],
    variadic=True,
    reads="",
)


def _put_together(*values: Any, indices: tuple[Index, ...], shape: Shape) -> Any:
    """`scatter`, which on arrays would only spend time copying the indices."""
    is_plain = _ARRAYS.issuperset(map(type, values)) and not current_mode().observers
    return (_scatter if is_plain else scatter)(*values, indices=indices, shape=shape)


def _read_rule(grad: Any, out: Any, x: Any, index: Index) -> Any:
    if PLAIN.issuperset(map(type, index)) and all(map(_ALL_IN_ORDER.__contains__, index)):
        return grad.reshape(x.shape)
    return Piece(_put_together, index, grad)


read = Primitive(_read, _read_rule, name="index", reads="")


def getitem(a: Any, index: Any) -> Any:
    return view(read, store, a, index=as_index(index))


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    a = operand(a)
    if axis is None or a.ndim == 0:
        a, axis = np.ravel(a), 0
    axis = normalize_axis_index(axis, a.ndim)
    indices = as_array(as_index((indices,))[0])
    if indices.dtype.kind in "biu" and indices.dtype.itemsize < 4:  # The length may not fit them.
        indices = indices.astype(np.intp)
    if mode == "wrap":
        indices = indices % a.shape[axis]
    elif mode == "clip":
        indices = np.clip(indices, 0, a.shape[axis] - 1)
    elif mode != "raise":
        raise refuse("take", "mode", mode, "Use 'raise', 'wrap' or 'clip'.")
    return read(a, index=along(axis, indices))


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    arr, indices = as_tensor(arr, kind_of([indices])), as_array(value_of(indices))
    if axis is None:
        arr, axis = np.ravel(arr), 0
    if indices.ndim != arr.ndim or indices.dtype.kind not in "iu":
        raise ValueError(
            f"take_along_axis needs integer indices with as many axes as shape {arr.shape}, "
            f"but got {indices.dtype} of shape {indices.shape}."
        )
    index = list(np.indices(arr.shape, sparse=True))
    index[normalize_axis_index(axis, arr.ndim)] = indices
    return read(arr, index=tuple(index))


@implements(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    x, kind = as_array(value_of(x)), kind_of([x, weights])
    counts = np.bincount(x, minlength=minlength)
    if weights is None:
        return as_tensor(counts, kind)
    if np.shape(weights) != x.shape:
        raise ValueError(f"bincount needs weights of shape {x.shape}, not {np.shape(weights)}.")
    return scatter(as_kind(weights, kind).astype(np.float64), indices=((x,),), shape=counts.shape)


def _diagonal_rule(grad: Any, out: Any, x: Any, offset: int) -> Any:
    steps = np.arange(grad.shape[-1])
    return Piece(_put_together, (..., steps + max(-offset, 0), steps + max(offset, 0)), grad)


last_diagonal = Primitive(
    lambda x, offset: np.diagonal(x, offset, -2, -1), _diagonal_rule, name="diagonal", reads=""
)


@implements(np.diagonal)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    if (axis1, axis2) != (a.ndim - 2, a.ndim - 1):
        a = np.moveaxis(a, (axis1, axis2), (-2, -1))
    return view(last_diagonal, None, a, offset=operator.index(offset))


@implements(np.trace)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.sum(diagonal(a, offset, axis1, axis2), axis=-1, dtype=dtype)


@implements(np.diag)
def diag(v: Any, k: int = 0) -> Any:
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"diag takes a vector or a matrix, not shape {v.shape}.")
    steps = np.arange(len(v))
    index = (steps + max(-k, 0), steps + max(k, 0))
    return scatter(v, indices=(index,), shape=(len(v) + abs(k),) * 2)
