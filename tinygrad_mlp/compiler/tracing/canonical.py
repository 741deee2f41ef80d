"""NumPy's basic functions in terms of the table of calls. `ops.decompositions` gives the others.

A function returns NotImplemented for arguments that it does not cover. The call is then opaque,
which is right too, only not optimised.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...core.conversion import value_of
from ...core.mode import use_mode
from ...ops.common import axes_of, permutation
from ...ops.decompositions import family_in
from ...ops.linalg.einsum import einsum
from ...ops.stand_ins import Proxy, actual
from ...ops.trees import maker, map_leaves
from .. import calls
from .track import Track, actuals, record, tracks_in

CANONICAL: dict[Any, Callable[..., Any]] = {}
"""By NumPy's function, which has accepted the arguments. The two results will be compared."""


def canonical_for(function: Any) -> Callable[[Any], Any]:
    def register(canonical: Any) -> Any:
        CANONICAL[function] = canonical
        return canonical

    return register


_family = functools.partial(family_in, CANONICAL)


def as_operand(x: Any) -> Any:
    """A list or tuple as the array that NumPy would make of it, and anything else as it is."""
    if issubclass(type(x), list | tuple | range):
        return np.stack(list(map(as_operand, x))) if tracks_in(x) else np.asarray(x)
    return x


def as_index(index: Any) -> tuple[Any, ...]:
    def entry(x: Any) -> Any:
        if isinstance(x := value_of(x), list | tuple | range):
            array = as_operand(x)
            return array if array.size else array.astype(np.intp)
        is_plain = isinstance(x, Proxy | np.ndarray | np.bool_ | bool) or not hasattr(
            x, "__index__"
        )
        return x if is_plain else operator.index(x)

    return tuple(map(entry, index if isinstance(index, tuple) else (index,)))


def _concrete(argument: Any) -> Any:
    """A shape or some axes as plain integers. The program checks those that were traced."""

    def plain(x: Any) -> Any:
        if not isinstance(x, Proxy):
            return x
        return list(map(plain, x)) if np.ndim(x) else operator.index(x)

    return map_leaves(plain, argument)


def _array(x: Any) -> Any:
    """What `np.asarray` gives."""
    x = as_operand(x)
    return x.as_array() if isinstance(x, Proxy) else np.asarray(x)


# Questions, and new arrays.


def _ask(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*actuals(args), **actuals(kwargs))


def _share(function: Any, a: Any, b: Any, /, *args: Any, **kwargs: Any) -> Any:
    tracks = tracks_in((a, b))
    if len(tracks) < 2 or tracks[0].root is not tracks[1].root:
        is_fixed = any(x.root.source is None for x in tracks)  # One was made during the call.
    else:
        is_fixed = (
            _is_within(*tracks) or _is_within(*tracks[::-1]) or not any(map(_is_picked, tracks))
        )
    if not is_fixed:
        tracks[0].recorder.stop(
            f"the answer of np.{function.__name__} may differ at each call. Ask it outside the "
            "function, and pass the answer in"
        )
    return _ask(function, a, b, *args, **kwargs)


def _is_within(part: Track, whole: Track) -> bool:
    return part is whole or (part.origin is not None and _is_within(part.origin.base, whole))


def _is_picked(x: Track) -> bool:
    """Whether its place in memory may depend on values."""
    origin = x.origin
    return bool(origin and (origin.call in (calls.PICK, calls.OPAQUE) or _is_picked(origin.base)))


QUESTIONS: dict[Any, Callable[..., Any]] = {
    **{
        function: functools.partial(_ask, function)
        for function in (
            np.shape,
            np.ndim,
            np.result_type,
            np.can_cast,
            np.iscomplexobj,
            np.isrealobj,
        )
    },
    **{each: functools.partial(_share, each) for each in (np.may_share_memory, np.shares_memory)},
    np.size: lambda a, axis=None: _ask(np.size, a, _concrete(axis)),
}
"""NumPy's functions whose answer shapes, strides and dtypes decide."""


@_family(np.empty_like, np.zeros_like, np.ones_like)
def _new_like(function: Any, a: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(a, Proxy):
        return NotImplemented
    args, kwargs = _concrete((args, kwargs))
    is_blank = function is np.empty_like
    track = Track(a._track.recorder, function(actual(a), *args, **kwargs), None)
    track.is_blank = is_blank
    return track.proxy


def _blank(traced: Any, like: Any) -> Any:
    """An empty array in the trace of `traced`, laid out as a real one."""
    return _new_like(np.empty_like, Track(traced._track.recorder, like, None).proxy)


# Views.


@canonical_for(np.reshape)
def _reshape(a: Any, shape: Any, order: str = "C") -> Any:
    a, array = _array(a), np.asarray(actual(a))
    shape = np.broadcast_to(False, array.shape).reshape(_concrete(shape)).shape
    if order == "F" or (order == "A" and array.flags.fnc):
        return _reshape(a.T, shape[::-1]).T
    if order not in ("C", "A"):
        return NotImplemented
    if array.size and not np.may_share_memory(array.reshape(shape), array):
        a = a.copy()  # As a statement of its own, the copy gets its memory planned.
    return record(calls.RESHAPE, a, shape)


@canonical_for(np.ravel)
def _ravel(a: Any, order: str | None = "C") -> Any:
    a, order = _array(a), (order or "C").upper()
    if order == "K":  # As NumPy's iterator sorts the axes, which is how a ufunc lays out a result.
        numbered = np.nditer([actual(a), None], ["zerosize_ok", "refs_ok"]).operands[1]
        a = a.transpose(sorted(range(a.ndim), key=lambda axis: -numbered.strides[axis]))
    elif order == "F" or (order == "A" and a.flags.fnc):
        a = a.T
    return record(calls.RESHAPE, a if a.flags.c_contiguous else a.copy(), (a.size,))


@canonical_for(np.transpose)
def _transpose(a: Any, axes: Any = None) -> Any:
    return record(calls.TRANSPOSE, a, permutation(np.transpose, np.ndim(a), _concrete(axes)))


@canonical_for(np.broadcast_to)
def _broadcast_to(array: Any, shape: Any) -> Any:
    return record(calls.BROADCAST, _array(array), np.broadcast_shapes(_concrete(shape)))


@canonical_for(np.lib.stride_tricks.sliding_window_view)
def _windows(x: Any, window_shape: Any, axis: Any = None) -> Any:
    return record(calls.WINDOWS, x, *_concrete((window_shape, axis)))


@canonical_for(np.diagonal)
def _diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return record(calls.DIAGONAL, a, *_concrete((offset, axis1, axis2)))


canonical_for(np.real)(lambda val: NotImplemented if np.iscomplexobj(val) else val)


# Copies.


@canonical_for(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    if axis is None or not isinstance(arr, Proxy):
        return NotImplemented
    index: list[Any] = [*np.indices(arr.shape, sparse=True)]
    index[_concrete(axis)] = indices
    return arr[tuple(index)]


@canonical_for(np.concatenate)
def _concatenate(arrays: Any, axis: int = 0) -> Any:
    if axis is None:
        return NotImplemented
    parts = list(map(_array, arrays))
    return record(calls.CONCATENATE, parts, normalize_axis_index(_concrete(axis), parts[0].ndim))


@canonical_for(np.pad)
def _pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    if mode != "constant" or np.ndim(constant_values) != 0 or isinstance(pad_width, dict):
        return NotImplemented
    pad_width = _concrete(pad_width)
    result = _blank(array, np.pad(actual(array), pad_width))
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


@canonical_for(np.vdot)
def _vdot(a: Any, b: Any) -> Any:
    return record(calls.VDOT, as_operand(a), as_operand(b))


@canonical_for(np.einsum)
def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    if type(subscripts) is not str or len(operands) < 2:  # With one operand, it may be a view.
        return NotImplemented
    arrays, options = [*map(_array, operands)], {"optimize": optimize} if optimize else {}
    if any(x.dtype.char not in "fdFD" for x in arrays):
        return record(calls.EINSUM, subscripts, *arrays, kwargs=options)
    with use_mode(observers=()):  # Matrix products, as for Tensors, but it is no op of the graph.
        total = einsum(subscripts, *arrays)
    if not total.ndim:
        return total[()]
    # Later calls must see the layout that NumPy gives.
    result = _blank(total, np.einsum(subscripts, *actuals(arrays), **options))
    result[...] = total
    return result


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
    if not is_plain or not isinstance(a, Proxy) or ufunc not in _REDUCTIONS.values():
        return NotImplemented
    a = a if isinstance(a, np.ndarray | np.generic) else _array(a)
    axes = axes_of(_concrete(axis), a.ndim) if a.ndim or axis not in (0, -1) else ()
    return record(calls.REDUCE, ufunc, a, axes, bool(keepdims))


@_family(*_REDUCTIONS)
def _reduction(function: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(_REDUCTIONS[function], a, axis, keepdims)


@canonical_for(np.mean)
def _mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = a if isinstance(a, np.ndarray | np.generic) else _array(a)
    if a.dtype == np.float16 or a.size == 0 or a.dtype.kind not in "biuf":
        return NotImplemented
    count = math.prod(a.shape[each] for each in axes_of(_concrete(axis), a.ndim))
    floats = a if a.dtype.kind == "f" else a.astype(np.float64)
    return reduce(np.add, floats, axis, keepdims) / count


# Linear algebra. Whether a nearly singular matrix raises depends on LAPACK's rounding, so that is
# left to it. Machine code takes one for a `Mismatch`, and the next trace comes here.

_LARGEST_SIDE, _WORST_CONDITION = 16, 1e10


def _is_small(a: Any) -> bool:
    return isinstance(a, np.ndarray) and a.dtype.kind != "c" and 0 < a.shape[-1] <= _LARGEST_SIDE


def _is_regular(a: Any) -> bool:
    real = actual(a).astype(np.float64)
    if not (real.size and np.isfinite(real).all()):
        return False
    return bool(np.linalg.cond(real / np.abs(real).max(-2, keepdims=True)).max() < _WORST_CONDITION)


@_family(np.linalg.solve, np.linalg.inv)
def _solve(function: Any, a: Any, *b: Any) -> Any:
    a, *sides = map(as_operand, (a, *b))
    if not (_is_small(a) and _is_regular(a)):
        return NotImplemented
    if sides and sides[0].ndim == 1:
        return record(calls.SOLVE, a, sides[0][:, None], function=function)[..., 0]
    return record(calls.SOLVE, a, *sides, function=function)


@canonical_for(np.linalg.cholesky)
def _cholesky(a: Any, *, upper: bool = False) -> Any:
    if upper and (lower := _cholesky(a.mT)) is not NotImplemented:
        return lower.mT.copy()
    if upper or not _is_small(a):
        return NotImplemented
    pivots = np.linalg.cholesky(actual(a)).diagonal(0, -2, -1) ** 2
    is_regular = np.all(pivots * _WORST_CONDITION > actual(a).diagonal(0, -2, -1))
    return record(calls.CHOLESKY, a) if is_regular else NotImplemented


@canonical_for(np.linalg.det)
def _det(a: Any) -> Any:
    return record(calls.DETERMINANT, a, function=np.linalg.det) if _is_small(a) else NotImplemented


@canonical_for(np.linalg.slogdet)
def _slogdet(a: Any) -> Any:
    if not _is_small(a):
        return NotImplemented
    parts = [
        record(calls.DETERMINANT, a, function=x) for x in (calls.sign_of_det, calls.log_of_det)
    ]
    return maker(np.linalg.slogdet(actual(a)))(parts)
