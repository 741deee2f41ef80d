"""NumPy's many functions, rewritten in terms of the few calls that the back ends know.

A function returns NotImplemented for arguments that it does not cover. The call is then recorded as
it is, which is right too, only not optimised.
"""

import functools
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...ops.common import along, axes_of
from ...ops.structure.rearranging import flip
from ...support.trees import map_leaves
from .. import program
from .traced import CANONICAL, Traced, example_of, lift, record, record_unknown, write


def _canonical_for(*functions: Any) -> Callable[[Any], Any]:
    """Register the decorated function as the way to trace each of NumPy's `functions`."""

    def register(canonical: Any) -> Any:
        signature = inspect.signature(canonical)

        def if_covered(*args: Any, **kwargs: Any) -> Any:
            try:
                signature.bind(*args, **kwargs)
            except TypeError:
                return NotImplemented
            return canonical(*args, **kwargs)

        CANONICAL.update(dict.fromkeys(functions, if_covered))
        return canonical

    return register


def _on_examples(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Call a function whose answer depends on shapes and dtypes alone."""
    args, kwargs = map_leaves(example_of, (args, kwargs))
    return function(*args, **kwargs)


def _concrete(argument: Any) -> Any:
    """A shape or some axes as plain integers. The program checks those that were traced."""
    return map_leaves(lambda x: operator.index(x) if type(x) is Traced else x, argument)


_function: Any
for _function in (
    *(np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj),
    *(np.may_share_memory, np.shares_memory),
):
    CANONICAL[_function] = functools.partial(_on_examples, _function)


def _new_like(function: Any, a: Traced, *args: Any, **kwargs: Any) -> Traced:
    blank = function is np.empty_like
    result = lift(
        a.recorder, _on_examples(np.zeros_like if blank else function, a, *args, **kwargs)
    )
    result.value.is_blank = blank
    return result


for _function in (np.empty_like, np.zeros_like, np.ones_like):
    CANONICAL[_function] = functools.partial(_new_like, _function)


@_canonical_for(np.full_like)
def _full_like(a: Traced, fill_value: Any, *args: Any, **kwargs: Any) -> Traced:
    result = _new_like(np.empty_like, a, *args, **kwargs)
    result[...] = fill_value
    return result


@_canonical_for(np.reshape)
def _reshape(a: Traced, shape: Any, order: str = "C") -> Any:
    if order != "C":
        return NotImplemented
    shape = np.reshape(a.example, _concrete(shape)).shape
    if not np.may_share_memory(np.reshape(a.example, shape), a.example):
        # This reshape copies. As a statement of its own, the copy gets its memory planned.
        a = record(program.convert, a, a.dtype, "C")
    return record(np.reshape, a, shape)


def _as_reshape(function: Any, a: Traced, *args: Any, **kwargs: Any) -> Any:
    if kwargs.get("order", "C") != "C" or any(type(x) is str for x in args):
        return NotImplemented
    return _reshape(a, function(a.example, *args, **kwargs).shape)


for _function in (np.ravel, np.squeeze, np.expand_dims):
    CANONICAL[_function] = functools.partial(_as_reshape, _function)
for _function in (np.atleast_1d, np.atleast_2d):
    _canonical_for(_function)(lambda a, *, function=_function: _as_reshape(function, a))


def _as_transpose(function: Any, a: Traced, *args: Any, **kwargs: Any) -> Any:
    # Axis i has length i, so the shape of NumPy's result is the permutation.
    numbered = np.empty(tuple(range(a.ndim)))
    return record(np.transpose, a, function(numbered, *_concrete(args), **kwargs).shape)


for _function in (np.transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose):
    CANONICAL[_function] = functools.partial(_as_transpose, _function)


@_canonical_for(np.broadcast_to)
def _broadcast_to(array: Traced, shape: Any) -> Any:
    return record(np.broadcast_to, array, np.broadcast_shapes(_concrete(shape)))


@_canonical_for(np.lib.stride_tricks.sliding_window_view)
def _windows(x: Traced, window_shape: Any, axis: Any = None) -> Any:
    return record(np.lib.stride_tricks.sliding_window_view, x, window_shape, axis)


_canonical_for(np.flip)(flip)


@_canonical_for(np.take)
def _take(a: Traced, indices: Any, axis: int) -> Any:
    if axis is None or getattr(indices, "dtype", np.dtype(bool)).kind not in "iu":
        return NotImplemented
    return a[along(normalize_axis_index(axis, a.ndim), indices)]


@_canonical_for(np.copy)
def _copy(a: Traced, order: str = "K") -> Any:
    return record(program.convert, a, a.dtype, order)


@_canonical_for(np.astype)
def _astype(x: Traced, dtype: Any, *, copy: bool = True) -> Any:
    return x.astype(dtype, copy=copy)


@_canonical_for(np.copyto)
def _copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    src = np.where(where, src, dst)
    write(dst, src.astype(dst.dtype) if casting == "unsafe" else src)


@_canonical_for(np.where)
def _where(condition: Any, a: Any, b: Any) -> Any:
    return record(np.where, condition, a, b)


@_canonical_for(np.concatenate)
def _concatenate(arrays: Any, axis: int = 0) -> Any:
    if axis is None:
        return NotImplemented
    parts = [x if type(x) is Traced else np.asarray(x) for x in arrays]
    return record(np.concatenate, parts, normalize_axis_index(axis, parts[0].ndim))


@_canonical_for(np.stack)
def _stack(arrays: Any, axis: int = 0) -> Any:
    _on_examples(np.stack, list(arrays), axis)  # For NumPy's own error, if the shapes differ.
    return _concatenate([np.expand_dims(x, axis) for x in arrays], axis)


@_canonical_for(np.pad)
def _pad(array: Traced, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    if mode != "constant" or np.ndim(constant_values) != 0 or isinstance(pad_width, dict):
        return NotImplemented
    result = _full_like(array, constant_values, shape=np.pad(array.example, pad_width).shape)
    starts = np.broadcast_to(pad_width, (array.ndim, 2))[:, 0].tolist()
    result[tuple(slice(s, s + n) for s, n in zip(starts, array.shape, strict=True))] = array
    return result


@_canonical_for(np.dot)
def _dot(a: Any, b: Any) -> Any:
    return np.matmul(a, b) if {np.ndim(a), np.ndim(b)} <= {1, 2} else NotImplemented


@_canonical_for(np.vdot)
def _vdot(a: Any, b: Any) -> Any:
    return record(np.vdot, a, b)


def _reduce(ufunc: np.ufunc, a: Any, axis: Any = 0, keepdims: bool = False, **options: Any) -> Any:
    options = {key: x for key, x in options.items() if x is not None}
    if options or type(a) is not Traced:
        return record_unknown(ufunc.reduce, (a,), {"axis": axis, "keepdims": keepdims, **options})
    return record(program.reduce, ufunc, a, axes_of(_concrete(axis), a.ndim), bool(keepdims))


CANONICAL["reduce"] = _reduce


def _register_reduction(ufunc: np.ufunc, *functions: Any) -> None:
    @_canonical_for(*functions)
    def reduction(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
        return _reduce(ufunc, a, axis, keepdims)


_register_reduction(np.add, np.sum)
_register_reduction(np.multiply, np.prod)
_register_reduction(np.maximum, np.max, np.amax)
_register_reduction(np.minimum, np.min, np.amin)
_register_reduction(np.logical_and, np.all)
_register_reduction(np.logical_or, np.any)


@_canonical_for(np.mean)
def _mean(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    if a.dtype == np.float16 or a.size == 0:
        return NotImplemented
    count = math.prod(a.shape[each] for each in axes_of(_concrete(axis), a.ndim))
    floats = a if a.dtype.kind == "f" else a.astype(np.float64)
    return _reduce(np.add, floats, axis, keepdims) / count


# Their results' shapes follow from their arguments' shapes, so they need no check.
for _function in (
    *(np.argmax, np.argmin, np.argsort, np.cumsum, np.cumprod, np.einsum, np.clip, np.round),
    *(np.diagonal, np.count_nonzero, np.take_along_axis),
):
    CANONICAL[_function] = functools.partial(record, _function)
