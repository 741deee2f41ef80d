"""Reading and writing by an index that is meant for one example."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...core.conversion import as_array
from .array import Batched, Level, aligned, batch_of, is_at


class _Translation(NamedTuple):
    entries: tuple[Any, ...]  # An index into the batch.
    # In what that gives, the axes from index arrays are at `found`, and belong at `wanted`.
    found: range = range(0)
    wanted: range = range(0)


def _entries(index: Any) -> list[Any]:
    entries = index if isinstance(index, tuple) else (index,)
    return [as_array(x) if isinstance(x, list | tuple | range | bool) else x for x in entries]


def _is_mask(entry: Any) -> bool:
    return getattr(entry, "dtype", None) == np.bool_


def _translate(level: Level, ndim: int, entries: list[Any]) -> _Translation:
    picks = [i for i, x in enumerate(entries) if not (x is None or x is ... or type(x) is slice)]
    is_mapped = any(is_at(level, x) for x in entries)
    are_adjacent = not picks or picks[-1] - picks[0] == len(picks) - 1
    if not is_mapped and (are_adjacent or not any(np.ndim(entries[i]) for i in picks)):
        return _Translation((slice(None), *entries))
    if any(_is_mask(x) and is_at(level, x) for x in entries):
        raise level.needs_loop("selects with a mapped mask, so that shapes vary. Use np.where")

    # The examples' numbers become one more index array, so NumPy puts all such axes first.
    rank = max(1 if _is_mask(entries[i]) else np.ndim(entries[i]) for i in picks)
    numbers = np.arange(level.size).reshape(-1, *[1] * rank)
    index = (numbers, *[aligned(level, x, rank) for x in entries])
    # For one example they stay in place if they are adjacent.
    before = entries[: picks[0]] if are_adjacent else []
    named = sum(np.ndim(x) if _is_mask(x) else x is not None and x is not ... for x in entries)
    start = 1 + sum(ndim - named if x is ... else 1 for x in before)
    return _Translation(index, range(1, 1 + rank), range(start, start + rank))


def read(level: Level, array: Any, index: Any) -> Any:
    entries = _entries(index)
    translation, batch = _translate(level, array.ndim, entries), batch_of(level, array)
    part = batch[translation.entries]
    if translation.found != translation.wanted:
        part = np.moveaxis(part, tuple(translation.found), tuple(translation.wanted))
    if part.ndim == 1 and not any(x is ... for x in entries):
        return Batched(part.copy(), level)  # One example would be a scalar, and not a view.
    if type(translation.entries[0]) is slice or translation.found:
        return Batched(part, level)
    # Mapped integers: a view in each example, which a write to this copy would not reach.
    result = Batched(np.broadcast_to(part, part.shape), level)
    result.picked_from = batch
    return result


def write(level: Level, array: Any, index: Any, values: Any) -> Any:
    entries = _entries(index)
    is_masked = len(entries) == 1 and _is_mask(mask := entries[0]) and is_at(level, mask)
    if is_masked and np.size(values) == 1 and mask.shape == array.shape[: mask.ndim]:
        mask = mask.reshape(mask.shape + (1,) * (array.ndim - mask.ndim))
        return write(level, array, ..., np.where(mask, np.reshape(values, ()), array))
    return _write(level, array, entries, values, lambda batch, at, new: batch.__setitem__(at, new))


def accumulate(level: Level, ufunc: np.ufunc, array: Any, index: Any, values: Any = None) -> Any:
    if values is None:
        return NotImplemented
    return _write(level, array, _entries(index), values, ufunc.at)


def _write(
    level: Level, array: Any, entries: list[Any], values: Any, store: Callable[..., None]
) -> Any:
    if not is_at(level, array):
        return NotImplemented
    index, found, wanted = _translate(level, array.ndim, entries)
    values = as_array(values) if isinstance(values, list | tuple) else values
    if is_at(level, values) or (found != wanted and np.ndim(values)):
        rank = _rank_of_part(array.ndim, entries)
        values = values[(0,) * (values.ndim - rank) + (...,)]  # NumPy allows spare leading axes.
        values = aligned(level, Batched(batch_of(level, values), level), rank)
        values = np.moveaxis(values, tuple(wanted), tuple(found)) if found != wanted else values
    store(array.batch, index, values)
    return None


def _rank_of_part(ndim: int, entries: list[Any]) -> int:
    picks = [x for x in entries if not (x is None or x is ... or type(x) is slice)]
    removed = sum(np.ndim(x) if _is_mask(x) else 1 for x in picks)
    added = max((1 if _is_mask(x) else np.ndim(x) for x in picks), default=0)
    return int(ndim - removed + added + sum(x is None for x in entries))
