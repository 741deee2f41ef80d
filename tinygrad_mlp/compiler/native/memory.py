"""Giving each storage its memory: an input's, or a place in one arena."""

import bisect
import heapq
from collections.abc import Sequence

import numpy as np

from ...core.conversion import Array
from ..program import Program, Value
from .loops import Check, Fallback, Kernel, Storage, Task
from .lowering import Lowered

_ALIGNMENT = 64  # In bytes: a cache line, and the width of a 512-bit vector.


def _lives(tasks: Sequence[Task]) -> tuple[dict[Storage, int], dict[Storage, int]]:
    """The position of the first task to use each storage, in that order, and of the last."""
    first: dict[Storage, int] = {}
    last: dict[Storage, int] = {}
    for position, task in enumerate(tasks):
        for view in (*task.reads, *task.writes):
            first.setdefault(view.storage, position)
            last[view.storage] = position
    return first, last


def _may_fail(value: Value) -> bool:
    return value.can_fail or value.kind is int  # It may not fit in 64 bits.


def update_in_place(tasks: Sequence[Task], program: Program, lowered: Lowered) -> set[Value]:
    """Let new state overwrite old state that is not read again, once nothing can fail any more.

    Returns the inputs that are overwritten.
    """
    may_fail = [
        position
        for position, task in enumerate(tasks)
        if isinstance(task, Check) or (isinstance(task, Fallback) and _may_fail(task.value))
    ]
    (firsts, lasts), last_to_fail, overwritten = _lives(tasks), max(may_fail, default=-1), set()
    for position, value in program.replaces.items():
        old, new = lowered.views.get(value), lowered.outputs[position]
        if (
            not (old and new and old.storage.external)
            or old[2:] != new[2:]  # Shape and strides.
            or old.dtype != new.dtype
        ):
            continue
        first = firsts.get(new.storage, -1)
        if first <= last_to_fail or lasts.get(old.storage, 0) > first:
            continue
        kernel = tasks[first]
        if isinstance(kernel, Kernel) and all(op.kind == "map" for op in kernel.ops):
            views = [
                v
                for v in (*kernel.reads, *kernel.writes)
                if v.storage in (old.storage, new.storage)
            ]
            # Safe only if each iteration reads the very element that it writes.
            if len({(view.offset, view.strides) for view in views}) == 1:
                new.storage.same_as = old.storage
                overwritten.add(value)
    return overwritten


def place_in_arena(tasks: Sequence[Task]) -> int:
    """Give each temporary its start, and return the bytes that they need.

    The space of dead ones is used again, to stay in cache.
    """
    (firsts, lasts), space = _lives(tasks), _Space()
    temporaries = [x for x in firsts if not x.external and x.memory is None]
    in_use: list[tuple[int, int, int]] = []  # A heap of last use, start and end.
    for storage in sorted(temporaries, key=lambda x: not x.dedicated):
        while in_use and in_use[0][0] < firsts[storage]:
            space.release(*heapq.heappop(in_use)[1:])
        length = storage.size * storage.dtype.itemsize or 1
        length += -length % _ALIGNMENT
        storage.start = start = space.take(length)
        if not storage.dedicated:
            heapq.heappush(in_use, (lasts[storage], start, start + length))
    return space.size


class _Space:
    """A best-fit allocator. Gaps that touch are joined."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []  # Sorted, by length and then by start.
        self._end_of: dict[int, int] = {}
        self._start_of: dict[int, int] = {}

    def take(self, length: int) -> int:
        best = bisect.bisect_left(self._gaps, (length, 0))
        # If no gap fits, the arena grows, from the gap at its end if it has one.
        top = self._start_of.get(self.size, self.size)
        start = self._gaps[best][1] if best < len(self._gaps) else top
        if start in self._end_of and (end := self._remove(start)) > start + length:
            self.release(start + length, end)
        self.size = max(self.size, start + length)
        return start

    def release(self, start: int, end: int) -> None:
        if end in self._end_of:
            end = self._remove(end)
        if start in self._start_of:
            self._remove(start := self._start_of[start])
        self._end_of[start], self._start_of[end] = end, start
        bisect.insort(self._gaps, (end - start, start))

    def _remove(self, start: int) -> int:
        """Forget the gap that starts there, and give its end."""
        del self._start_of[end := self._end_of.pop(start)]
        del self._gaps[bisect.bisect_left(self._gaps, (end - start, start))]
        return end


class Arena:
    """One function's memory for its temporaries."""

    def __init__(self, size: int) -> None:
        memory = np.zeros(size + _ALIGNMENT, np.uint8)
        self._bytes = memory[-memory.ctypes.data % _ALIGNMENT :]
        self._address = self._bytes.ctypes.data

    def array(self, storage: Storage) -> Array:
        """The elements of any storage that is not external."""
        if storage.memory is not None:
            return storage.memory
        assert storage.start is not None
        return np.ndarray(storage.size, storage.dtype, self._bytes, storage.start)

    def address(self, storage: Storage) -> int:
        if storage.start is None:
            return self.array(storage).ctypes.data
        return self._address + storage.start
