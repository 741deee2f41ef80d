"""NumPy's indexing, for reading and for writing."""

import itertools
import operator
from typing import Any, NamedTuple

import numpy as np

from ..ops.common import along
from .array import Symbolic, example_of, is_symbolic, lift, node, reuse, rule, writable
from .graph import BOOL, INT, graph, refusal
from .reductions import working
from .shapes import range_length
from .sizes import Size, as_shape, broadcast_shapes, is_same, larger, smaller

_COMBINING = {np.add: "add", np.multiply: "mul", np.maximum: "max", np.minimum: "min"}


def _is_mask(entry: Any) -> bool:
    return bool(np.asarray(example_of(entry)).dtype == BOOL)


def _spelt_out(index: Any, ndim: int) -> list[Any]:
    """With integers for masks, and slices for the axes that it leaves out.

    An Ellipsis stays, as it separates arrays.
    """
    entries: list[Any] = []
    for entry in index if isinstance(index, tuple) else (index,):
        if type(entry) is slice:
            bounds = (entry.start, entry.stop, entry.step)
            entries.append(slice(*[None if x is None else as_shape(x)[0] for x in bounds]))
        elif not _is_mask(entry):
            is_integer = isinstance(entry, np.integer) and not is_symbolic(entry)
            entries.append(int(entry) if is_integer else entry)
        elif is_symbolic(entry) or not np.ndim(entry):
            raise refusal(
                "an index by a computed mask, whose result has no fixed shape",
                "Use np.where, or multiply by the mask.",
            )
        else:
            entries += np.nonzero(entry)
    missing = [slice(None)] * (ndim - sum(x is not None and x is not ... for x in entries))
    at = next((at for at, entry in enumerate(entries) if entry is ...), len(entries))
    return [*entries[:at], *missing, *entries[at:]]


def _range(part: slice, side: Any) -> tuple[Any, Any, int]:
    """`part.indices(side)`, where any of them but the step may depend on the batch."""
    step = 1 if part.step is None else int(part.step)
    low, high = (0, side) if step > 0 else (-1, side - 1)

    def place(bound: Any, default: Any) -> Any:
        if bound is None:
            return default
        if bound >= 0 if type(bound) is int else is_same(larger(bound, 0), bound):
            return smaller(bound, high)
        is_negative = smaller(larger(-bound, 0), 1)
        return larger(smaller(bound + side * is_negative, high), low)

    first, last = (low, high) if step > 0 else (high, low)
    return place(part.start, first), place(part.stop, last), step


def _sliced(a: Any, axis: int, part: slice) -> Any:
    start, stop, step = _range(part, a.shape[axis])
    shape = [*a.shape[:axis], range_length(start, stop, step), *a.shape[axis + 1 :]]
    if step < 0:  # Slice moves a start before the first element to that element.
        return node("Gather", a, np.arange(start, stop, step), shape=shape, axis=axis)
    if step == 1 and is_same(shape, a.shape):
        return a
    return node("Slice", a, [start], [stop], [axis], [step], shape=shape)


@rule(operator.getitem)
def _read(array: Any, index: Any) -> Any:
    a, index = array, _spelt_out(index, array.ndim)
    picks = [at for at, x in enumerate(index) if not _is_basic(x)]
    are_adjacent = not picks or picks[-1] - picks[0] < len(picks)
    entries = [entry for entry in index if entry is not ...]
    if new_axes := [at for at, entry in enumerate(entries) if entry is None]:
        a = np.expand_dims(a, new_axes)
    for axis, entry in enumerate(entries):
        a = _sliced(a, axis, entry) if type(entry) is slice else a
    arrays = {at: lift(x, INT) for at, x in enumerate(entries) if not _is_basic(x)}
    together = broadcast_shapes(*[x.shape for x in arrays.values()])
    if not together or len(arrays) == 1:
        for axis, places in reversed(arrays.items()):
            shape = [*a.shape[:axis], *together, *a.shape[axis + 1 :]]
            a = node("Gather", a, places, shape=shape, axis=axis)
    else:
        a = np.moveaxis(a, list(arrays), range(len(arrays)))
        places = np.stack([np.broadcast_to(x, together) for x in arrays.values()], -1)
        a = node("GatherND", a, places, shape=[*together, *a.shape[len(arrays) :]])
        first = min(arrays) if are_adjacent else 0  # NumPy then puts their axes in their place.
        a = np.moveaxis(a, range(len(together)), range(first, first + len(together)))
    result = Symbolic(a.wire, a.shape)
    result.put = lambda new: _write(array, tuple(index), new)
    return result


def _is_basic(entry: Any) -> bool:
    return entry is None or entry is ... or type(entry) is slice


reuse(np.take, np.take_along_axis)


# Writing.


class _Filling(NamedTuple):
    """An array that was written part by part along one axis, as a convolution's windows are."""

    old: Symbolic
    axis: int
    parts: dict[tuple[int, int], Symbolic]


def _fitted(new: Any, shape: Any) -> Any:
    """NumPy lets the values have spare leading axes of length 1."""
    return np.broadcast_to(new.reshape(new.shape[max(new.ndim - len(shape), 0) :]), shape)


@rule(operator.setitem)
def _write(a: Any, index: Any, values: Any) -> None:
    new = lift(values, a.dtype)
    mask = index[0] if isinstance(index, tuple) and len(index) == 1 else index
    if is_symbolic(mask) and mask.dtype == BOOL and not new.ndim:
        a.store(np.where(mask[..., *[None] * (a.ndim - mask.ndim)], new, a))
        return
    new, entries = _fitted(new, _read(a, index).shape), _spelt_out(index, a.ndim)
    if (block := _block(entries, a.shape)) is None:
        a.store(_scattered(a, index, new, "none"))
    else:
        sides = [block[at][1] - block[at][0] if at in block else x for at, x in enumerate(a.shape)]
        a.store(_with_block(a, new.reshape(sides), block))


def _block(entries: list[Any], shape: Any) -> dict[int, tuple[int, int]] | None:
    """The range of each axis that an index narrows. None if it has steps, arrays or sizes."""
    block = {}
    for axis, entry in enumerate(x for x in entries if x is not ... and x is not None):
        side = shape[axis]
        if type(entry) is int and type(side) is int:
            entry = slice(entry % side, entry % side + 1)
        if type(entry) is not slice:
            return None
        start, stop, step = _range(entry, side)
        if not is_same([start, stop, step], [0, side, 1]):
            if Size in map(type, (start, stop, side)) or step != 1 or stop <= start:
                return None
            block[axis] = start, stop
    return block


def _with_block(old: Any, new: Any, block: dict[int, tuple[int, int]]) -> Any:
    """One Concat, which also takes in the parts that were written before along the same axis."""
    if not block:
        return new
    (axis, (start, stop)), *rest = block.items()
    new = _with_block(old[along(axis, slice(start, stop))], new, dict(rest))
    filling = graph().fillings.get(old.wire)
    if not filling or filling.axis != axis or any(a < stop and start < b for a, b in filling.parts):
        filling = _Filling(Symbolic(old.wire, old.shape), axis, {})
    parts = filling.parts | {(start, stop): Symbolic(new.wire, new.shape)}
    cuts = sorted({0, old.shape[axis], *itertools.chain(*parts)})
    pieces = [
        parts[each] if each in parts else _sliced(filling.old, axis, slice(*each))
        for each in itertools.pairwise(cuts)
    ]
    result = node("Concat", *pieces, shape=old.shape, axis=axis)
    graph().fillings[result.wire] = filling._replace(parts=parts)
    return result


def _scattered(old: Any, index: Any, new: Any, how: str) -> Any:
    """`old[index] = new` for any index, by the flat positions that the index selects.

    `how` is ONNX's word for combining them, such as "add", or "none".
    """
    positions = _read(lift(np.arange(old.size)).reshape(old.shape), index)
    data, updates = (lift(x, working(old.dtype)) for x in (old, _fitted(new, positions.shape)))
    flat = [np.ravel(x) for x in (data, positions, updates)]
    options = {} if how == "none" else {"reduction": how}
    return node("ScatterElements", *flat, **options).reshape(old.shape)


@rule(np.ufunc.at)
def _at(ufunc: np.ufunc, a: Any, index: Any, values: Any) -> Any:
    is_extreme = ufunc in (np.maximum, np.minimum)
    is_lossy = not np.can_cast(np.result_type(a, lift(values)), a.dtype, "same_kind")
    if ufunc not in _COMBINING or is_lossy or (is_extreme and a.dtype == np.uint64):
        return NotImplemented
    new = lift(values, writable(a).dtype)
    result = _scattered(a, index, new, _COMBINING[ufunc])
    if is_extreme and a.dtype.kind == "f":  # The runtime passes over a NaN.
        result = np.where(_scattered(np.isnan(a), index, np.isnan(new), "add"), np.nan, result)
    a.store(result)
    return None


@rule(np.copyto)
def _copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    new = lift(src, writable(dst).dtype)
    dst.store(_fitted(new if where is True else np.where(where, new, dst), dst.shape))
