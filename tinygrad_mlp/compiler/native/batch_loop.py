"""A step's tasks, run on one batch after another without leaving machine code.

They are the very tasks of the single step, so the numbers are the same however an epoch is cut up.
Others come before them to fetch a batch, and after them to hand the new state on.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core.conversion import Array
from ..program import Mismatch
from ..recurrence import Recurrence
from .blueprint import Blueprint
from .codegen.arithmetic import DTYPES
from .draws import Draws
from .driver import build_driver, externals
from .fusion import fuse
from .loops import Fallback, Number, Storage, View
from .lowering.task_list import INDEX, TaskList
from .memory import Arena
from .runtime.plan import Compilation, Segment

_SECONDS_AWAY = 0.05  # Then the caller gets to see Ctrl-C, and to move a progress bar.
# Limits to a block, which is the steps of one call into machine code.
_MOST_CYCLES, _MOST_ROWS = 20_000_000, 1 << 14


def build_loop(
    blueprint: Blueprint, arena: Arena, recurrence: Recurrence, data: Sequence[Array]
) -> "BatchLoop | None":
    """None if any of the step needs Python, other than the draws that come first."""
    lowered, tasks = blueprint.lowered, blueprint.tasks
    if None in lowered.outputs or any(type(x) is Fallback for x in tasks[lowered.early_draws :]):
        return None
    if any(x.dtype not in DTYPES or any(s % x.itemsize for s in x.strides) for x in data):
        return None
    return BatchLoop(blueprint, arena, recurrence, data)


class BatchLoop:
    def __init__(
        self, blueprint: Blueprint, arena: Arena, recurrence: Recurrence, data: Sequence[Array]
    ) -> None:
        lowered, size = blueprint.lowered, recurrence.batch_size
        inputs = [lowered.views.get(value) for value in blueprint.program.inputs]
        outputs = [view for view in lowered.outputs if view is not None]
        draws = [task for task in blueprint.tasks if isinstance(task, Fallback)]
        step = blueprint.tasks[len(draws) :]
        most = min(_MOST_CYCLES // blueprint.compilation.cycles(step), _MOST_ROWS // size)
        self._draws = Draws([task.value for task in draws], int(most))
        self._block = np.zeros((self._draws.most_steps, size), INDEX)  # The rows of its batches.
        # The steps done in this block and in this run, and the sum of the losses.
        counters = in_block, done, total = [View.holding(x) for x in (0, 0, 0.0)]
        self._in_block, self._done, self._total = (arena.array(x.storage) for x in counters)
        self._batches = self._block
        self._error: BaseException | None = None

        before = TaskList()
        rows = _take(before, self._block, in_block, View.new((size,), INDEX))
        for array, position in zip(data, recurrence.arguments, strict=True):
            if position is not None and (batch := inputs[position]):
                _take(before, array, rows, batch)
        for task, array in zip(draws, self._draws.arrays, strict=True):
            _take(before, array, in_block, task.writes[0])

        after, undo, kept = TaskList(), TaskList(), _places_to_keep(inputs, outputs, recurrence)
        for output, place in kept:
            after.map(None, place, output)
            undo.map(None, output, place)
        loss, factor = outputs[recurrence.result], Number(size, total.dtype)
        after.map(np.add, total, total, after.apply(np.multiply, total.dtype, loss, factor))
        for counter in (in_block, done):
            after.map(np.add, counter, counter, Number(1, INDEX))

        fetching, handing_on, undoing = fuse(before), fuse(after), fuse(undo)
        added = [*fetching, *handing_on, *undoing]
        for storage in {view.storage for task in added for view in task.writes}:
            if not storage.external and storage.start is None and storage.memory is None:
                storage.memory = np.zeros(storage.size, storage.dtype)
        tasks = [*fetching, *step, *handing_on]
        storages, compilation = externals(tasks), Compilation(added, blueprint.compilation)
        self._steps = Segment(tasks, storages, compilation, arena)
        self._undo = Segment(undoing, storages, compilation, arena)
        self._to_copy = {storages.index(x.storage) for _, x in kept if x.storage.external}
        self._program, _ = build_driver(blueprint, arena, [self._run], tasks, {})

    def run(
        self, enter: Callable[[Any], object], batches: Array, total: float
    ) -> tuple[int, float]:
        """Take steps on the first few of `batches`, each a row of row numbers.

        `enter` calls the step with another program in place of its own. Returns how many steps were
        taken, and `total` with each one's loss added once for each row.
        """
        self._batches, self._done[0], self._total[0] = batches, 0, total
        enter(self._program)
        error, self._error = self._error, None
        if error is not None:
            raise error
        return int(self._done[0]), float(self._total[0])

    def _run(self, *given: Array) -> int:
        # Those inputs may be shared, so hand the new state on in copies of them.
        arrays = [x.copy() if i in self._to_copy else x for i, x in enumerate(given)]
        try:
            self._run_blocks(arrays)
        except BaseException as error:  # From a signal's handler. Store the steps so far first.
            self._error = error
        if not self._done[0]:
            raise Mismatch
        return self._undo.run(*arrays)

    def _run_blocks(self, arrays: list[Array]) -> None:
        deadline, length = time.monotonic() + _SECONDS_AWAY, len(self._block)
        for start in range(0, len(self._batches), length):
            batches = self._batches[start : start + length]
            self._block[: len(batches)], self._in_block[0] = batches, 0
            self._draws.draw(len(batches))
            self._steps.set_times(len(batches))
            if (passed := self._steps.run(*arrays)) < len(batches):
                self._draws.give_back_all_but(passed)
            if passed < len(batches) or time.monotonic() >= deadline:
                return


def _take(tasks: TaskList, array: Array, positions: View, out: View) -> View:
    """`out[...] = array[positions]`, where the positions are known to be in range."""
    backwards = tuple(axis for axis, stride in enumerate(array.strides[1:]) if stride < 0)
    forwards = np.flip(array, tuple(axis + 1 for axis in backwards))
    row_stride, *strides = (stride // array.itemsize for stride in forwards.strides)
    pairs = zip(array.shape[1:], strides, strict=True)
    storage = Storage(
        array.dtype, 1 + sum((n - 1) * stride for n, stride in pairs), memory=forwards
    )
    row = View(storage, 0, array.shape[1:], tuple(strides))
    row = row.through(lambda a: np.flip(a, backwards)[...]) if row.shape else row
    offsets = tasks.apply(np.multiply, INDEX, positions, Number(row_stride, INDEX))
    offsets = offsets.at(..., *[None] * len(row.shape))
    return tasks.gather(out, row.broadcast(out.shape), offsets.broadcast(out.shape))


def _places_to_keep(
    inputs: list[View | None], outputs: list[View], recurrence: Recurrence
) -> list[tuple[View, View]]:
    """Where each output goes after a step: to the input that it replaces, or aside.

    A step that fails has written some outputs by then, and the last good ones come back from there.
    """
    carried = recurrence.carried
    pairs = [(outputs[at], place) for old, at in carried.items() if (place := inputs[old])]
    pairs = [(output, place) for output, place in pairs if output.backing is not place.storage]
    for at, output in enumerate(outputs):
        if at not in recurrence.dropped and at not in carried.values():
            aside = View.new(output.shape, output.dtype, output.layout)
            aside.storage.dedicated = True
            pairs.append((output, aside))
    return pairs
