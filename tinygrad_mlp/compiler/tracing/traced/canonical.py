"""NumPy's many functions, rewritten in terms of the table of calls.

A function returns NotImplemented for arguments that it does not cover. The call is then opaque,
which is right too, only not optimised.
"""

import functools
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ....ops.common import along, axes_of
from ....ops.structure.rearranging import flip
from ....ops.trees import leaves, map_leaves
from ... import calls
from ..recorder import uncompilable
from .array import Traced, as_operand, example_of, lift, record, recorder_of
from .unknown import writable

CANONICAL: dict[Any, Callable[..., Any]] = {}
"""By NumPy's function. That has accepted the arguments, and the two results will be compared."""
DIRECT: dict[Any, Callable[..., Any]] = {}
"""Those that cannot be compared so: they write, or answer from the examples."""


def canonical_for(*functions: Any, table: Any = CANONICAL) -> Callable[[Any], Any]:
    """Register the decorated function as the way to trace each of NumPy's `functions`."""

    def register(canonical: Any) -> Any:
        signature = inspect.signature(canonical)

        def if_covered(*args: Any, **kwargs: Any) -> Any:
            try:
                signature.bind(*args, **kwargs)
            except TypeError:
                return NotImplemented
            return canonical(*args, **kwargs)

        table.update(dict.fromkeys(functions, if_covered))
        return canonical

    return register


def _family(*functions: Any, table: Any = CANONICAL) -> Callable[[Any], Any]:
    """The same for a function that is given NumPy's first, and then a traced array."""

    def register(canonical: Any) -> Any:
        for function in functions:
            canonical_for(function, table=table)(functools.partial(canonical, function))
        return canonical

    return register


def on_examples(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function whose answer, or error, depends on shapes, strides and dtypes alone."""
    example_args, example_kwargs = map_leaves(example_of, (args, kwargs))
    try:
        return function(*example_args, **example_kwargs)
    except Exception:
        recorder_of([x for x in leaves((args, kwargs)) if type(x) is Traced]).checked_errors += 1
        raise


def _concrete(argument: Any) -> Any:
    """A shape or some axes as plain integers. The program checks those that were traced."""

    def plain(x: Any) -> Any:
        if type(x) is not Traced:
            return x
        return [plain(x[i]) for i in range(x.shape[0])] if x.ndim else operator.index(x)

    return map_leaves(plain, argument)


def _array(x: Any) -> Any:
    """What `np.asarray` gives."""
    x = as_operand(x)
    if type(x) is not Traced:
        return np.asarray(x)
    return x if x.kind is np.ndarray else record(calls.CONVERT, x, x.dtype, "K")


# Questions, and new arrays.

_family(
    *(np.shape, np.ndim, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj), table=DIRECT
)(on_examples)


@canonical_for(np.size, table=DIRECT)
def _size(a: Any, axis: Any = None) -> Any:
    return on_examples(np.size, a, _concrete(axis))


@_family(np.may_share_memory, np.shares_memory, table=DIRECT)
def _share(function: Any, a: Any, b: Any, /, max_work: Any = None) -> bool:
    roots = [x.root if type(x) is Traced else x for x in (a, b)]
    if roots[0] is not roots[1]:
        if any(type(x) is Traced and x.source is None for x in roots):
            return False  # One of them was made during the call.
    elif _is_within(a, b) or _is_within(b, a) or not (_is_picked(a) or _is_picked(b)):
        return bool(on_examples(function, a, b))
    raise uncompilable(f"the answer of np.{function.__name__} may differ at each call")


def _is_within(part: Traced, whole: Traced) -> bool:
    return part is whole or (part.origin is not None and _is_within(part.origin.base, whole))


def _is_picked(x: Traced) -> bool:
    """Whether its place in memory may depend on values."""
    origin = x.origin
    return bool(origin and (origin.call in (calls.PICK, calls.OPAQUE) or _is_picked(origin.base)))


@_family(np.empty_like, np.zeros_like, np.ones_like, table=DIRECT)
def _new_like(function: Any, a: Traced, /, *args: Any, **kwargs: Any) -> Traced:
    blank = function is np.empty_like
    args, kwargs = _concrete((args, kwargs))
    result = lift(a.recorder, on_examples(np.zeros_like if blank else function, a, *args, **kwargs))
    result.value.is_blank = blank
    return result


@canonical_for(np.full_like)
def _full_like(a: Traced, fill_value: Any, *args: Any, **kwargs: Any) -> Any:
    result = _new_like(np.empty_like, a, *args, **kwargs)
    return result if _copyto(result, fill_value, "unsafe") is None else NotImplemented


# Views.


@canonical_for(np.reshape)
def _reshape(a: Traced, shape: Any, order: str = "C") -> Any:
    shape = np.reshape(a.example, _concrete(shape)).shape
    if order == "F" or (order == "A" and a.flags.fnc):
        return _reshape(a.T, shape[::-1]).T
    if order not in ("C", "A"):
        return NotImplemented
    if a.kind is np.ndarray and a.size and not _can_view(a, shape):
        # As a statement of its own, the copy gets its memory planned.
        a = record(calls.CONVERT, a, a.dtype, "C")
    return record(calls.RESHAPE, a, shape)


def _can_view(a: Traced, shape: Any) -> bool:
    return bool(np.may_share_memory(a.example.reshape(shape), a.example))


@canonical_for(np.ravel)
def _ravel(a: Traced, order: str | None = "C") -> Any:
    a, order = _array(a), (order or "C").upper()
    if order == "K":  # As NumPy's iterator sorts the axes, which is how a ufunc lays out a result.
        numbered = np.nditer([a.example, None], ["zerosize_ok", "refs_ok"]).operands[1]
        a = a.transpose(sorted(range(a.ndim), key=lambda axis: -numbered.strides[axis]))
    elif order == "F" or (order == "A" and a.flags.fnc):
        a = a.T
    return record(calls.RESHAPE, a if a.flags.c_contiguous else a.copy(), (a.size,))


@_family(np.squeeze, np.expand_dims)
def _as_reshape(function: Any, a: Traced, axis: Any = None) -> Any:
    shape = function(a.example, _concrete(axis)).shape
    return a if shape == a.shape else _reshape(a, shape)


@_family(np.atleast_1d, np.atleast_2d, np.atleast_3d)
def _at_least(function: Any, a: Traced, /) -> Any:
    return _as_reshape(lambda x, _: function(x), a)


@_family(np.transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose)
def _as_transpose(function: Any, a: Traced, /, *args: Any, **kwargs: Any) -> Any:
    # Axis i has length i, so the shape of NumPy's result is the permutation.
    args, kwargs = _concrete((args, kwargs))
    axes = function(np.empty(tuple(range(a.ndim))), *args, **kwargs).shape
    return record(calls.TRANSPOSE, a, axes)


@canonical_for(np.broadcast_to)
def _broadcast_to(array: Traced, shape: Any) -> Any:
    return record(calls.BROADCAST, _array(array), np.broadcast_shapes(_concrete(shape)))


@canonical_for(np.lib.stride_tricks.sliding_window_view)
def _windows(x: Traced, window_shape: Any, axis: Any = None) -> Any:
    return record(calls.WINDOWS, x, *_concrete((window_shape, axis)))


@canonical_for(np.diagonal)
def _diagonal(a: Traced, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return record(calls.DIAGONAL, a, *_concrete((offset, axis1, axis2)))


canonical_for(np.flip)(flip)
canonical_for(np.flipud)(lambda m: m[::-1])
canonical_for(np.fliplr)(lambda m: m[:, ::-1])
canonical_for(np.real)(lambda val: NotImplemented if val.dtype.kind == "c" else val)


@canonical_for(np.split, np.array_split)
def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    cuts, axis = _concrete((indices_or_sections, axis))
    if type(ary) is not Traced:
        return NotImplemented
    axis = normalize_axis_index(axis, ary.ndim)
    parts = np.array_split(np.arange(ary.shape[axis]), cuts)
    return [ary[along(axis, slice(*(x[0], x[-1] + 1) if len(x) else (0, 0)))] for x in parts]


@_family(np.hsplit, np.vsplit, np.dsplit)
def _split_along(function: Any, ary: Any, indices_or_sections: Any) -> Any:
    axis = {np.vsplit: 0, np.hsplit: min(1, ary.ndim - 1), np.dsplit: 2}[function]
    return _split(ary, indices_or_sections, axis)


# Copies.


@canonical_for(np.take)
def _take(a: Any, indices: Any, axis: int) -> Any:
    is_integer = getattr(indices, "dtype", np.dtype(bool)).kind in "iu"
    if axis is None or not is_integer or type(a) is not Traced or not a.ndim:
        return NotImplemented
    taken = a[along(normalize_axis_index(_concrete(axis), a.ndim), indices)]
    return taken.copy() if taken.origin or not taken.flags.c_contiguous else taken


@canonical_for(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    if axis is None or type(arr) is not Traced:
        return NotImplemented
    index = list(np.indices(arr.shape, sparse=True))
    index[_concrete(axis)] = indices
    return arr[tuple(index)]


@canonical_for(np.copy)
def _copy(a: Traced, order: str = "K") -> Any:
    return record(calls.CONVERT, a, a.dtype, order)


@canonical_for(np.astype)
def _astype(x: Traced, dtype: Any, *, copy: bool = True) -> Any:
    return x.astype(dtype, copy=copy)


@canonical_for(np.copyto, table=DIRECT)
def _copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> Any:
    src = as_operand(src)
    is_alias = type(src) is type(dst) is Traced and src.root is dst.root and src.shape == dst.shape
    # If the two are one view, NumPy looks neither at the mask nor at whether it may write.
    if is_alias and (where is not True or not dst.example.flags.writeable):
        raise uncompilable("it gives np.copyto two views of one array. Pass a copy")
    dst = writable(dst)
    if type(src) is Traced and src.value.is_python and dst.dtype.kind != "f":
        return NotImplemented  # Whether it fits depends on its value.
    scratch = dst.example.copy()
    on_examples(lambda _, *args: np.copyto(scratch, *args), dst, src, casting, where)
    if type(src) is not Traced and np.ndim(src) == 0:
        np.copyto(number := np.empty((), dst.dtype), src, casting)  # type: ignore[arg-type]
        src = number
    src = src.astype(dst.dtype, copy=False)
    dst[...] = src if where is True else np.where(where, src, dst)
    return None


@canonical_for(np.concatenate)
def _concatenate(arrays: Any, axis: int = 0) -> Any:
    if axis is None:
        return NotImplemented
    parts = list(map(_array, arrays))
    return record(calls.CONCATENATE, parts, normalize_axis_index(_concrete(axis), parts[0].ndim))


@canonical_for(np.stack)
def _stack(arrays: Any, axis: int = 0) -> Any:
    axis = _concrete(axis)
    return _concatenate([np.expand_dims(as_operand(x), axis) for x in arrays], axis)


@canonical_for(np.pad)
def _pad(array: Traced, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    if mode != "constant" or np.ndim(constant_values) != 0 or isinstance(pad_width, dict):
        return NotImplemented
    pad_width = _concrete(pad_width)
    result = _new_like(np.empty_like, lift(array.recorder, np.pad(array.example, pad_width)))
    result[...] = constant_values
    starts = np.broadcast_to(pad_width, (array.ndim, 2))[:, 0].tolist()
    result[tuple(slice(s, s + n) for s, n in zip(starts, array.shape, strict=True))] = array
    return result


# Arithmetic.


@canonical_for(np.where)
def _where(condition: Any, a: Any, b: Any) -> Any:
    return record(calls.WHERE, *map(as_operand, (condition, a, b)))


@canonical_for(np.clip)
def _clip(a: Any, a_min: Any, a_max: Any) -> Any:
    return record(calls.CLIP, *map(as_operand, (a, a_min, a_max)))


@canonical_for(np.dot)
def _dot(a: Any, b: Any) -> Any:
    return np.matmul(a, b) if {np.ndim(a), np.ndim(b)} <= {1, 2} else NotImplemented


@canonical_for(np.vdot)
def _vdot(a: Any, b: Any) -> Any:
    return record(calls.VDOT, as_operand(a), as_operand(b))


@canonical_for(np.einsum)
def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    if type(subscripts) is not str or len(operands) < 2:  # With one operand, it may be a view.
        return NotImplemented
    options = {"optimize": optimize} if optimize else {}
    return record(calls.EINSUM, subscripts, *map(as_operand, operands), kwargs=options)


@_family(np.argmax, np.argmin, np.argsort, np.cumsum, np.cumprod, np.count_nonzero)
def _along_axis(function: Any, a: Any, axis: Any = ..., **options: Any) -> Any:
    if not options.keys() <= {"keepdims", "kind", "stable", "dtype"}:
        return NotImplemented
    axis = (-1 if function is np.argsort else None) if axis is ... else axis
    options = _concrete({"axis": axis, **options})
    return record(calls.ALONG_AXIS, as_operand(a), function=function, kwargs=options)


_REDUCTIONS: dict[Any, np.ufunc] = {
    np.sum: np.add,
    np.prod: np.multiply,
    **dict.fromkeys((np.max, np.amax), np.maximum),
    **dict.fromkeys((np.min, np.amin), np.minimum),
    np.all: np.logical_and,
    np.any: np.logical_or,
}


def reduce(ufunc: np.ufunc, a: Any, axis: Any = 0, keepdims: bool = False, **options: Any) -> Any:
    is_plain = options.keys() <= {"dtype"} and options.get("dtype") is None
    if not is_plain or type(a) is not Traced or ufunc not in _REDUCTIONS.values():
        return NotImplemented
    axes = axes_of(_concrete(axis), a.ndim) if a.ndim or axis not in (0, -1) else ()
    return record(calls.REDUCE, ufunc, a, axes, bool(keepdims))


@_family(*_REDUCTIONS)
def _reduction(function: Any, a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(_REDUCTIONS[function], a, axis, keepdims)


@canonical_for(np.mean)
def _mean(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    if a.dtype == np.float16 or a.size == 0 or a.dtype.kind not in "biuf":
        return NotImplemented
    count = math.prod(a.shape[each] for each in axes_of(_concrete(axis), a.ndim))
    floats = a if a.dtype.kind == "f" else a.astype(np.float64)
    return reduce(np.add, floats, axis, keepdims) / count
