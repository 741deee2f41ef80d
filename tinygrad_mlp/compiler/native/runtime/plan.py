"""One program's tasks as a table, which ties shared machine code to that program's memory."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..codegen.factorisations import factorisation_invocation
from ..codegen.inner_loops import inner_loop_invocation
from ..codegen.kernels import kernel_invocation
from ..codegen.llvm import WORD
from ..codegen.products import product_invocation
from ..codegen.repeats import repeat_invocation
from ..codegen.routines import Code, Entry, Invocation, Row, RowWord, compiled
from ..codegen.running import running_invocation
from ..codegen.transposes import transpose_invocation
from ..loops import (
    Check,
    Factorisation,
    InnerLoop,
    Kernel,
    Number,
    Product,
    Repeat,
    Running,
    Storage,
    Task,
    Transpose,
    View,
)
from ..memory import Arena
from ..splitting import WORTH_CUTTING
from .objects import builtin
from .pool import Team
from .runner import Plan, runner_address

# In cycles.
_WORTH_HELPERS = 100_000  # Of tasks that can be cut. Waking a thread can take about as long.
_WORTH_RELEASING = 50_000  # Getting the lock back from a busy thread can take milliseconds.
_PER_TASK = 20

_INVOCATIONS: dict[type, Callable[[Any], Invocation]] = {
    Kernel: kernel_invocation,
    Product: product_invocation,
    Transpose: transpose_invocation,
    Running: running_invocation,
    Factorisation: factorisation_invocation,
    InnerLoop: inner_loop_invocation,
}


def _with_routines(tasks: Sequence[Task]) -> Iterator[Task]:
    """Those inside a loop come before it."""
    for task in tasks:
        if isinstance(task, Repeat):
            yield from _with_routines(task.tasks)
        if isinstance(task, Repeat) or type(task) in _INVOCATIONS:
            yield task


class Compilation:
    """The machine code of some tasks, and of those of any `earlier` compilation."""

    def __init__(self, tasks: Sequence[Task], earlier: "Compilation | None" = None) -> None:
        self.invocations: dict[Task, Invocation] = {**earlier.invocations} if earlier else {}
        new = [*_with_routines(tasks)]
        for task in new:
            if isinstance(task, Repeat):
                self.invocations[task] = repeat_invocation(task, self.invocations)
            else:
                self.invocations[task] = _INVOCATIONS[type(task)](task)
        codes = compiled([self.invocations[task].routine for task in new])
        self.codes: dict[Task, Code] = dict(zip(new, codes, strict=True))
        self.codes |= earlier.codes if earlier else {}
        self.uses_blas = any(type(x) is InnerLoop and x.ufunc is np.matmul for x in self.codes)

    def cycles(self, tasks: Sequence[Task]) -> float:
        return sum(
            self.invocations[x].cycles + _PER_TASK for x in tasks if not isinstance(x, Check)
        )

    def shareable_cycles(self, tasks: Sequence[Task]) -> float:
        """Those that are spent in tasks which are worth cutting."""
        loops = sum(
            x.length * self.shareable_cycles(x.tasks) for x in tasks if isinstance(x, Repeat)
        )
        invocations = [self.invocations[x] for x in tasks if x in self.invocations]
        return loops + sum(each.cycles for each in invocations if _is_worth_cutting(each))


class Segment:
    """Tasks that run in one call. `run` takes the arrays of `externals`, in that order.

    It gives the number of times that it got through all tasks, without a check that failed.
    """

    def __init__(
        self,
        tasks: Sequence[Task],
        externals: Sequence[Storage],
        compilation: Compilation,
        arena: Arena,
    ) -> None:
        shareable = compilation.shareable_cycles(tasks)
        has_helpers = shareable >= _WORTH_HELPERS and not compilation.uses_blas
        self._cycles = compilation.cycles(tasks)

        words: list[int] = []
        patches: list[tuple[int, int, int]] = []
        positions = {storage: position for position, storage in enumerate(externals)}
        for task in tasks:
            head, table = _row(task, compilation, has_helpers)
            words += head
            for entry in table:
                if isinstance(entry, View) and entry.backing.external:
                    offset = entry.offset * entry.dtype.itemsize
                    patches.append((positions[entry.backing], len(words) * WORD, offset))
                if isinstance(entry, RowWord):
                    words.append(_row(entry.task, compilation, has_helpers)[0][entry.word])
                else:
                    words.append(_word(entry, arena))
        rows, patch_table = np.array(words, np.int64), np.array(patches, np.int64).reshape(-1, 3)
        patch_table[:, 1] += rows.ctypes.data

        self._plan = plan = np.zeros(len(Plan), np.int64)
        for array, start in ((rows, Plan.ROWS), (patch_table, Plan.PATCHES)):
            plan[start : start + 2] = array.ctypes.data, array.ctypes.data + array.nbytes
        self.set_times(1)
        kept_alive = (rows, patch_table, compilation, arena, tasks)
        run, team = builtin(runner_address("run"), plan, kept_alive), Team()

        def run_with_helpers(*arrays: Any) -> int:
            plan[Plan.THREADS], started = team.size(), time.perf_counter()
            passed = run(*arrays)
            team.took((time.perf_counter() - started) / (passed or 1))
            return passed

        self.run = run_with_helpers if has_helpers else run

    def set_times(self, times: int) -> None:
        self._plan[Plan.TIMES] = times
        self._plan[Plan.RELEASES_LOCK] = times * self._cycles >= _WORTH_RELEASING


def _is_worth_cutting(invocation: Invocation) -> bool:
    return (
        invocation.can_be_cut
        and invocation.cycles >= WORTH_CUTTING
        and invocation.length > invocation.granule
    )


def _row(
    task: Task, compilation: Compilation, has_helpers: bool
) -> tuple[list[int], Sequence[Entry]]:
    """The words that `Row` names, and what goes into the table."""
    table: Sequence[Entry]
    if isinstance(task, Check):
        table = [*task.reads, Number(task.expected, np.dtype(np.int64))]
        return [0, (len(Row) + len(table)) * WORD, 1, 1, 1], table
    each = compilation.invocations[task]
    parts = each.parts or (0 if has_helpers and _is_worth_cutting(each) else 1)
    size = (len(Row) + len(each.table)) * WORD
    return [compilation.codes[task].address, size, parts, each.length, each.granule], each.table


def _word(entry: View | Number | str, arena: Arena) -> int:
    if isinstance(entry, str):
        return runner_address(entry)
    if isinstance(entry, Number):
        bits = entry.dtype.type(entry.value).tobytes().ljust(WORD, b"\0")
        return int.from_bytes(bits, sys.byteorder, signed=True)
    if entry.backing.external:
        return 0
    return arena.address(entry.storage) + entry.offset * entry.dtype.itemsize
