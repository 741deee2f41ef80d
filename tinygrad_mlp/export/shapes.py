"""New arrays, and calls that only rearrange elements."""

import math
from typing import Any

import numpy as np

from ..ops.common import along, permutation
from ..ops.decompositions import DECOMPOSITIONS
from .array import Symbolic, example_of, has_symbolic, lift, node, reuse, rule
from .graph import INT, refusal
from .sizes import Size, as_shape, broadcast_shapes, common, is_same, larger, least, smaller

reuse(np.linspace, np.diff)

# New arrays.


@rule(np.broadcast_to)
def _broadcast_to(array: Any, shape: Any, subok: bool = False) -> Any:
    array, shape = lift(array), as_shape(shape)
    if is_same(array.shape, shape):
        return array
    broadcast_shapes(array.shape, shape)  # It ties the inputs whose lengths meet here.
    return node("Expand", array, list(shape), shape=shape)


@rule(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Any:
    return np.broadcast_to(lift(lift(fill_value), dtype), shape)


@rule(np.full_like)
def _full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", *, shape: Any = None
) -> Any:
    return _full(np.shape(a) if shape is None else shape, fill_value, dtype or lift(a).dtype)


def _define_filled(value: int, new: Any, like: Any) -> None:
    rule(new)(lambda shape, dtype=float, order="C": _full(shape, value, dtype))
    rule(like)(
        lambda a, dtype=None, order="K", *, shape=None: _full_like(a, value, dtype, shape=shape)
    )


_define_filled(0, np.zeros, np.zeros_like)
_define_filled(0, np.empty, np.empty_like)
_define_filled(1, np.ones, np.ones_like)


def range_length(start: Any, stop: Any, step: int) -> Any:
    return (larger((stop - start) * (1 if step > 0 else -1), 0) + abs(step) - 1) // abs(step)


@rule(np.arange)
def _arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    step = 1 if step is None else step
    if type(step) is not int or {type(start), type(stop)} - {int, np.int64, Size}:
        return NotImplemented
    # From 0 up: the optimiser turns a Range of indices into a Slice, whose signs mean otherwise.
    length = range_length(start, stop, step)
    counts = node("Range", 0, length, 1, shape=[length])
    return counts if is_same([start, step], [0, 1]) else counts * step + start


@rule(np.eye)
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return np.arange(N)[:, None] + k == np.arange(N if M is None else M)


@rule(np.indices)
def _indices(dimensions: Any, *, sparse: bool = False) -> Any:
    ndim = len(dimensions)
    grids = [lift(np.arange(x))[:, *[None] * (ndim - 1 - at)] for at, x in enumerate(dimensions)]
    grids = [np.expand_dims(grid, tuple(range(at))) for at, grid in enumerate(grids)]
    return grids if sparse else np.stack([np.broadcast_to(grid, dimensions) for grid in grids])


@rule(np.meshgrid)
def _meshgrid(*xi: Any, sparse: bool = False, indexing: str = "xy") -> Any:
    vectors = [np.ravel(lift(x)) for x in xi]
    grids = [
        x[grid]
        for x, grid in zip(vectors, _indices([*map(len, vectors)], sparse=sparse), strict=True)
    ]
    return [np.swapaxes(x, 0, 1) if indexing == "xy" and len(xi) > 1 else x for x in grids]


rule(np.real)(lambda val: val)
rule(np.real_if_close)(lambda a, tol=100: a)

# Views.


@rule(np.reshape)
def _reshape(a: Any, shape: Any, order: str = "C") -> Any:
    a, sides = lift(a), list(as_shape(shape))
    if order != "C":
        return a.T.reshape(sides[::-1]).T if order == "F" else NotImplemented
    if any(type(side) is Size and side.example < 0 for side in sides):
        return NotImplemented
    for at, side in enumerate(sides):
        if type(side) is int and side < 0:
            sides[at] = a.size // math.prod(sides[:at] + sides[at + 1 :])
    common([a.size, math.prod(sides)])
    if is_same(a.shape, sides):
        result = Symbolic(a.wire, sides)
    else:
        # With -1 for the only side that varies, the file holds the shape as a constant.
        free = [side for side in sides if type(side) is Size]
        may_be_empty = any(least(side) <= 0 for side in sides)
        is_inferred = len(free) == 1 and not may_be_empty
        given = [-1 if is_inferred and type(side) is Size else side for side in sides]
        result = node("Reshape", a, given, shape=sides, **{"allowzero": 1} if may_be_empty else {})
    result.put = lambda new: a.store(new.reshape(a.shape))
    return result


rule(np.ravel)(lambda a, order="C": _reshape(a, a.size, order))


@rule(np.squeeze)
def _squeeze(a: Any, axis: Any = None) -> Any:
    if axis is None and any(type(side) is Size for side in a.shape):
        raise refusal(
            "squeeze() without an axis, which also drops the axis of a batch of one row",
            "Name the axis, as in squeeze(-1).",
        )
    return DECOMPOSITIONS[np.squeeze](a, axis)


@rule(np.transpose)
def _transpose(a: Any, axes: Any = None) -> Any:
    axes = list(permutation(np.transpose, a.ndim, axes))
    shape = [a.shape[axis] for axis in axes]
    is_moved = axes != sorted(axes)
    result = node("Transpose", a, shape=shape, perm=axes) if is_moved else Symbolic(a.wire, shape)
    result.put = lambda new: a.store(new.transpose(np.argsort(axes).tolist()))
    return result


@rule(np.diagonal)
def _diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    a = np.moveaxis(a, (axis1, axis2), (-2, -1))
    row, column = max(-offset, 0), max(offset, 0)
    steps = np.arange(smaller(a.shape[-2] - row, a.shape[-1] - column))
    return a[..., steps + row, steps + column]


@rule(np.lib.stride_tricks.sliding_window_view)
def _windows(x: Any, window_shape: Any, axis: Any = None) -> Any:
    axes = range(x.ndim) if axis is None else [each % x.ndim for each in as_shape(axis)]
    for each, length in zip(axes, as_shape(window_shape), strict=True):
        places = np.arange(x.shape[each] - length + 1)[:, None] + np.arange(length)
        x = np.moveaxis(x[along(each, places)], each + 1, -1)
    return x


@rule(np.split, np.array_split)
def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    cuts = indices_or_sections
    if not np.ndim(example_of(cuts)):
        each, extra = divmod(ary.shape[axis], cuts)
        cuts = [at * each + smaller(at, extra) for at in range(1, cuts)]
    return DECOMPOSITIONS[np.array_split](ary, list(cuts), axis)


# Copies.


@rule(np.concatenate)
def _concatenate(arrays: Any, axis: int | None = 0) -> Any:
    parts = [lift(x).reshape(-1) if axis is None else lift(x) for x in arrays]
    dtype, axis = np.result_type(*[x.dtype for x in parts]), (axis or 0) % parts[0].ndim
    columns = list(zip(*[x.shape for x in parts], strict=True))
    shape = [sum(sides) if at == axis else common(sides) for at, sides in enumerate(columns)]
    return node("Concat", *[lift(x, dtype) for x in parts], shape=shape, axis=axis)


@rule(np.repeat)
def _repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    a = lift(a)
    a, axis = (a.reshape(-1), 0) if axis is None or not a.ndim else (a, axis % a.ndim)
    if np.ndim(repeats):
        if has_symbolic(repeats) or type(a.shape[axis]) is Size:
            return NotImplemented
        return a[along(axis, np.repeat(np.arange(a.shape[axis]), repeats))]
    (repeats,), before, after = as_shape(repeats), a.shape[: axis + 1], a.shape[axis + 1 :]
    copies = np.broadcast_to(np.expand_dims(a, axis + 1), (*before, repeats, *after))
    return copies.reshape(*before[:-1], before[-1] * repeats, *after)


@rule(np.tile)
def _tile(A: Any, reps: Any) -> Any:
    A, counts = lift(A), as_shape(reps)
    shape = (1,) * (len(counts) - A.ndim) + A.shape
    pairs = list(zip((1,) * (len(shape) - len(counts)) + counts, shape, strict=True))
    spaced = A.reshape([side for _, size in pairs for side in (1, size)])
    copies = np.broadcast_to(spaced, [side for pair in pairs for side in pair])
    return copies.reshape([count * size for count, size in pairs])


@rule(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None or not a.ndim:
        return _roll(a.reshape(a.size), shift, 0).reshape(a.shape)
    shifts, axes = as_shape(shift), as_shape(axis)
    for at in range(max(len(shifts), len(axes))):
        each = axes[at % len(axes)] % a.ndim
        places = np.arange(a.shape[each]) - shifts[at % len(shifts)]
        a = a[along(each, places % larger(a.shape[each], 1))]
    return a


@rule(np.pad)
def _pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    modes = ("constant", "edge", "reflect", "symmetric", "wrap")
    if mode not in modes or np.ndim(constant_values) or isinstance(pad_width, dict):
        return NotImplemented
    for axis, widths in enumerate(np.broadcast_to(pad_width, (array.ndim, 2)).tolist()):
        if any(widths) and mode == "constant":
            shapes = [(*array.shape[:axis], x, *array.shape[axis + 1 :]) for x in widths]
            before, after = (_full(shape, constant_values, array.dtype) for shape in shapes)
            parts = [before] * bool(widths[0]) + [array] + [after] * bool(widths[1])
            array = np.concatenate(parts, axis)
        elif any(widths):
            places = np.arange(int(array.shape[axis]), dtype=INT)
            array = array[along(axis, np.pad(places, widths, mode))]  # type: ignore[call-overload]
    return array
