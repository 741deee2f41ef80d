"""Giving each storage its memory: an input's, or a place in one arena."""

import collections
from collections.abc import Sequence

import numpy as np

from ...core.conversion import Array
from ..program import Program, Value
from .loops import Check, Fallback, Kernel, Storage, Task
from .lowering import Lowered

_ALIGNMENT = 64  # In bytes: a cache line, and the width of a 512-bit vector.


def _uses(tasks: Sequence[Task]) -> dict[Storage, list[int]]:
    uses = collections.defaultdict(list)
    for position, task in enumerate(tasks):
        for view in (*task.reads, *task.writes):
            uses[view.storage].append(position)
    return uses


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
    uses, overwritten = _uses(tasks), set()
    for position, value in program.replaces.items():
        old, new = lowered.views.get(value), lowered.outputs[position]
        if (
            not (old and new and old.storage.external)
            or old[2:] != new[2:]  # Shape and strides.
            or old.dtype != new.dtype
        ):
            continue
        first = min(uses[new.storage], default=-1)
        if first <= max(may_fail, default=-1) or max(uses[old.storage], default=0) > first:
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
    in_use: list[tuple[int, int, int]] = []  # Start, end and last use.
    size = 0
    lives = {
        storage: (-1, len(tasks)) if storage.dedicated else (uses[0], uses[-1])
        for storage, uses in _uses(tasks).items()
        if not storage.external and storage.memory is None
    }
    for storage, (first, last) in sorted(lives.items(), key=lambda item: item[1][0]):
        length = storage.size * storage.dtype.itemsize
        in_use = sorted(block for block in in_use if block[2] >= first)
        start = 0
        for block_start, block_end, _ in in_use:
            if start + length <= block_start:
                break
            start = max(start, block_end + -block_end % _ALIGNMENT)
        storage.start, size = start, max(size, start + length)
        in_use.append((start, start + length, last))
    return size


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
