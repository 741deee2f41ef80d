"""A loop statement as a `Repeat` task."""

import math
from collections.abc import Sequence

from ...program import Repetition
from ..fusion import fuse
from ..loops import ELEMENTARY, Check, Number, Op, Repeat, Storage, Task, Unrolled, View
from ..splitting import split_reductions
from .task_list import TaskList

# An op of up to this size is written out. Calling a kernel for it would take longer than its work.
_MOST_RESULTS, _MOST_TERMS, _MOST_SERIES = 16, 64, 4


class LoopFrame:
    """Lower the body on `inputs`, and then call `finish`."""

    def __init__(self, outer: TaskList, loop: Repetition, operands: Sequence[View]) -> None:
        self._outer, self._loop = outer, loop
        self._rows: dict[Storage, tuple[Storage, int]] = {}
        first, sequences = operands[: loop.carries], operands[loop.carries :][: loop.sequences]
        self._carries = [outer.copied(view) for view in first]
        for view in self._carries:
            view.storage.dedicated = True
        others = operands[loop.carries + loop.sequences :]
        self.inputs = [*self._carries, *map(self._row_of, sequences), *others]

    def _row_of(self, whole: View) -> View:
        row = Storage(whole.dtype, whole.storage.size, dedicated=True)
        self._rows[row] = whole.storage, whole.strides[0]
        return View(row, whole.offset, whole.shape[1:], whole.strides[1:])

    def finish(
        self, body: TaskList, outputs: Sequence[View | Number], count: View | Number, clock: View
    ) -> list[View]:
        """Add the loop to the outer tasks. Gives the views of its results."""
        loop, carries = self._loop, self._carries
        stacks = [
            View.new((loop.length, *y.shape), y.dtype) for y in loop.body.outputs[len(carries) :]
        ]
        for stack, y in zip(stacks, outputs[len(carries) :], strict=True):
            body.map(None, self._row_of(stack), y)
            if isinstance(count, View):
                self._outer.map(None, stack, Number(0, stack.dtype))
        # A new carry may have been written over another, which is then about to be replaced.
        storages = {view.storage for view in carries}
        moves = [(old, new) for old, new in zip(carries, outputs, strict=False) if old != new]
        for old, new in [
            (old, body.copied(new) if isinstance(new, View) and new.storage in storages else new)
            for old, new in moves
        ]:
            body.map(None, old, new)

        tasks = split_reductions(fuse(_with_tiny_ops_unrolled(self._hoist(body))))
        repeat = Repeat(
            tasks,
            loop.length,
            count,
            loop.reverse,
            carries[0] if loop.is_while else None,
            [view.storage for view in carries],
            self._rows,
            _in_registers(tasks, self._rows, carries),
            View.new((), bool),
            clock,
        )
        self._list_memory(repeat)
        self._outer += [repeat, Check([repeat.finished], True)]
        return [*carries, *stacks]

    def _hoist(self, body: TaskList) -> list[Op | Task]:
        """Move what is the same at each turn, such as packing a matrix, ahead of the loop."""
        varying, read = {*self._rows, *[view.storage for view in self._carries]}, set[Storage]()
        for task in body:  # What is updated in place would be read too late.
            varying |= read.intersection(view.storage for view in task.writes)
            read.update(view.storage for view in task.reads)
        inside: set[Op | Task] = set()
        while new := [x for x in body if x not in inside and not varying.isdisjoint(_storages(x))]:
            inside.update(new)
            varying.update(view.storage for task in new for view in task.writes)
        if all(isinstance(x, Check) or _is_tiny(x) for x in body if x not in inside):
            return body  # LLVM does that, and it takes less time to compile.
        self._outer += [task for task in body if task not in inside]
        return [task for task in body if task in inside]

    def _list_memory(self, repeat: Repeat) -> None:
        """What the tasks around the loop must take it to read and write."""

        def outside(views: list[View]) -> list[View]:
            storages = {x.storage: None for x in views if x.storage not in repeat.in_registers}
            wholes = [self._rows.get(x, (x,))[0] for x in (*storages, *repeat.carries)]
            return [View.of(x, (x.size,)) for x in wholes]

        own = [x for x in (repeat.count, repeat.cycles_spent) if isinstance(x, View)]
        repeat.reads = outside([*own, *[x for task in repeat.tasks for x in task.reads]])
        repeat.writes = outside(
            [repeat.finished, *[x for task in repeat.tasks for x in task.writes]]
        )


def _storages(task: Op | Task) -> list[Storage]:
    return [view.storage for view in (*task.reads, *task.writes)]


def _is_tiny(task: Op | Task) -> bool:
    if not isinstance(task, Op):
        return False
    size = math.prod(task.out.shape)
    if task.kind == "reduce":
        return size <= _MOST_TERMS and task.out.storage.size <= _MOST_RESULTS
    return size <= (_MOST_SERIES if task.function in ELEMENTARY else _MOST_RESULTS)


def _with_tiny_ops_unrolled(tasks: Sequence[Op | Task]) -> list[Op | Task]:
    result: list[Op | Task] = []
    for task in tasks:
        if not (isinstance(task, Op) and _is_tiny(task)):
            result.append(task)
        elif result and isinstance(result[-1], Unrolled):
            result[-1].ops.append(task)
        else:
            result.append(Unrolled([task]))
    return result


def _in_registers(
    tasks: Sequence[Task], rows: dict[Storage, tuple[Storage, int]], carries: list[View]
) -> set[Storage]:
    """The body's own storages of which every access is written out, and at a fixed place."""
    ops = [op for task in tasks if isinstance(task, Unrolled) for op in task.ops]
    indexed = [
        op.reads[0] if op.kind == "gather" else op.out
        for op in ops
        if op.kind in ("gather", "scatter")
    ]
    called = [
        x for task in tasks if not isinstance(task, Unrolled | Check) for x in _storages(task)
    ]
    large = [view.storage for view in carries if view.storage.size > _MOST_TERMS]
    return {op.out.storage for op in ops}.difference(
        rows, called, large, [x.storage for x in indexed]
    )
