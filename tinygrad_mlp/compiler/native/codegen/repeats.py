"""A `Repeat` as a real loop.

Its tiny ops are written out number by number, so a small carry never leaves the registers. Each
other task has its row inside the loop's table, and is run as a row of a plan is.
"""

import itertools
import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..loops import Check, Number, Op, Repeat, Storage, Task, Unrolled, View
from . import arithmetic
from .arithmetic import DType, Lanes
from .llvm import WORD, Function, Integer, Register, Variable, zeros
from .routines import LEADS, PARAMETERS, Entry, Invocation, Row, RowWord

_CYCLES_BETWEEN_LOOKS = 100_000_000
"""For Ctrl-C. Looking takes the interpreter's lock, which a busy thread keeps for a while."""
_CYCLES_PER_CALL = 20


@dataclass(frozen=True)
class Written:
    """A routine that is known by its text."""

    lines: tuple[str, ...]

    def write(self, code: Function, table: Register, start: Register, stop: Register) -> None:
        for line in self.lines:
            code.do(line)


def repeat_invocation(task: Repeat, inner: Mapping[Task, Invocation]) -> Invocation:
    writer = _Writer(task, inner)
    cycles = task.length * (
        writer.cycles + sum(inner[x].cycles for x in task.tasks if isinstance(x, Repeat))
    )
    return Invocation(Written(writer.code.lines), writer.table, 1, 1, cycles, False, LEADS)


class _Writer:
    def __init__(self, task: Repeat, inner: Mapping[Task, Invocation]) -> None:
        self.task, self.code = task, Function("", "void", *PARAMETERS)
        self.table: list[Entry] = []
        self.cycles = 0.0  # Of one turn, without the loops inside it.
        self._run_row, self._is_interrupted = (self._word(x).name for x in ("row", "interrupted"))
        self._starts: dict[Storage, tuple[Register, int]] = {}
        """The address of one element of each storage, and that element's position."""
        self._known: dict[Storage, dict[int, Register]] = {}  # The elements that are in registers.
        self._rows: dict[Task, tuple[int, dict[int, View]]] = {}
        """Where each task's row is in the table, and the words in it that change at each turn."""
        for each in task.tasks:
            self._prepare(each, inner)
        carries = [View.of(x, (x.size,)) for x in task.carries]
        for view in (*carries, task.count, task.finished, task.cycles_spent):
            if isinstance(view, View):
                self._find(view)
        self._write_loop([x for x in task.carries if x in task.in_registers])

    # Before the loop.

    def _word(self, entry: Entry, element: str = "ptr") -> Register:
        self.table.append(entry)
        return self.code.word(self.code.parameters[0], len(self.table) - 1, element)

    def _find(self, view: View) -> None:
        if view.storage not in self._starts:
            whole = self.task.rows.get(view.storage, (view.storage,))[0]
            self._starts[view.storage] = self._word(View(whole, view.offset, (), ())), view.offset

    def _prepare(self, task: Task, inner: Mapping[Task, Invocation]) -> None:
        if isinstance(task, Unrolled | Check):
            for view in (*task.reads, *task.writes):
                if view.storage not in self.task.in_registers:
                    self._find(view)
            self.cycles += sum(math.prod(view.shape) for view in task.writes) / 2
            return
        self.cycles += _CYCLES_PER_CALL + (0 if isinstance(task, Repeat) else inner[task].cycles)
        entries = [*[RowWord(task, word) for word in Row], *inner[task].table]
        moving = {
            at: x
            for at, x in enumerate(entries)
            if isinstance(x, View) and x.storage in self.task.rows
        }
        for view in moving.values():
            self._find(view)
        self._rows[task] = len(self.table), moving
        self.table += [
            Number(0, np.dtype(np.int64)) if at in moving else x for at, x in enumerate(entries)
        ]

    # The loop.

    def _write_loop(self, carries: list[Storage]) -> None:
        code, task, stopped = self.code, self.task, self.code.label()
        count: Integer = (
            self._word(task.count, "i64")
            if isinstance(task.count, Number)
            else self._read(task.count, (), np.dtype(np.int64))
        )
        places = [(storage, at) for storage in carries for at in range(storage.size)]
        variables = {place: Variable(code, self._load(*place)) for place in places}
        starts, turn = self._starts, Variable(code, 0)
        self._set(task.finished.storage, 0, arithmetic.constant(False, task.finished.dtype))
        with code.forever() as done:
            self._known = {storage: {} for storage in carries}
            for (storage, at), variable in variables.items():
                self._known[storage][at] = variable.get()
            code.leave_if(code.compare("icmp sge", number := turn.get(), count), done)
            if task.goes_on is not None:
                self._leave_unless(task.goes_on, True, done)
            turn.set(following := code.binary("add", number, 1))
            row = code.binary("sub", count, following) if task.reverse else number
            self._starts = starts | {
                x: (code.offset(starts[x][0], row, stride * x.dtype.itemsize), starts[x][1])
                for x, (_, stride) in task.rows.items()
                if x in starts
            }
            for each in task.tasks:
                self._write_task(each, stopped)
            for (storage, at), variable in variables.items():
                variable.set(self._known[storage][at])
            self._look_for_interrupt(stopped)
        for (storage, at), variable in variables.items():
            self._store(storage, at, variable.get())
        self._set(task.finished.storage, 0, arithmetic.constant(True, task.finished.dtype))
        code.jump(stopped)

    def _write_task(self, task: Task, stopped: str) -> None:
        code, table = self.code, self.code.parameters[0]
        if isinstance(task, Unrolled):
            for op in task.ops:
                self._write_op(op)
        elif isinstance(task, Check):
            self._leave_unless(task.reads[0], task.expected, stopped)
        else:
            start, moving = self._rows[task]
            for at, view in moving.items():
                code.store(
                    self._address(view.storage, view.offset), code.offset(table, start + at, WORD)
                )
            code.call("void", self._run_row, code.offset(table, start, WORD), code.parameters[3])
            # The call overwrites every register, so loading again is as quick as keeping.
            self._known = {x: y for x, y in self._known.items() if x in self.task.in_registers}

    def _leave_unless(self, flag: View, expected: bool, label: str) -> None:
        found, wanted = (
            self._get(flag.storage, flag.offset),
            arithmetic.constant(expected, flag.dtype),
        )
        self.code.leave_if(self.code.compare("icmp ne", found, wanted), label)

    def _look_for_interrupt(self, stopped: str) -> None:
        code, place = self.code, self._address(self.task.cycles_spent.storage, 0)
        code.store(
            spent := code.binary("add", code.load(place, "i64"), int(self.cycles) + 1), place
        )
        with code.when(code.compare("icmp ugt", spent, _CYCLES_BETWEEN_LOOKS)):
            code.store(0, place)
            code.leave_if(code.call("i1", self._is_interrupted), stopped)

    # Single numbers.

    def _address(self, storage: Storage, at: int) -> Register:
        address, position = self._starts[storage]
        return self.code.offset(address, at - position, storage.dtype.itemsize)

    def _load(self, storage: Storage, at: int) -> Register:
        return arithmetic.load(self.code, self._address(storage, at), storage.dtype)

    def _store(self, storage: Storage, at: int, value: Register) -> None:
        arithmetic.store(self.code, value, self._address(storage, at), storage.dtype, Lanes())

    def _get(self, storage: Storage, at: int) -> Register:
        if storage.memory is not None:
            return arithmetic.constant(storage.memory[at], storage.dtype)
        if at not in (known := self._known.setdefault(storage, {})):
            is_blank = storage in self.task.in_registers
            known[at] = (
                zeros(arithmetic.register_type(storage.dtype))
                if is_blank
                else self._load(storage, at)
            )
        return known[at]

    def _set(self, storage: Storage, at: int, value: Register) -> None:
        self._known.setdefault(storage, {})[at] = value
        if storage not in self.task.in_registers:
            self._store(storage, at, value)

    def _read(self, x: View | Number, index: tuple[int, ...], dtype: DType) -> Register:
        if isinstance(x, Number):
            value = arithmetic.constant(x.value, x.dtype)
        else:
            value = self._get(x.storage, _position(x, index))
        return arithmetic.cast(self.code, value, x.dtype, dtype)

    def _write_op(self, op: Op) -> None:
        indices = [*itertools.product(*map(range, op.out.shape))]
        if op.kind == "scatter":
            for index in indices:
                self._scatter(op, index)
            self._known.pop(op.out.storage, None)
            return
        results: dict[int, Register] = {}
        for index in indices:
            value, at = self._term(op, index), _position(op.out, index)
            if op.kind == "reduce" and at in results:
                value = arithmetic.apply(self.code, op.function, op.dtype, results[at], value)
            results[at] = value
        for at, value in results.items():
            self._set(op.out.storage, at, value)

    def _term(self, op: Op, index: tuple[int, ...]) -> Register:
        if op.kind == "gather":
            return arithmetic.load(self.code, self._indexed(op.reads[0], op, index), op.dtype)
        function = op.function if op.kind == "map" else np.multiply if len(op.ins) == 2 else None
        dtypes = arithmetic.operand_dtypes(function, op.dtype, len(op.ins))
        operands = [self._read(x, index, dtype) for x, dtype in zip(op.ins, dtypes, strict=True)]
        return (
            operands[0]
            if function is None
            else arithmetic.apply(self.code, function, op.dtype, *operands)
        )

    def _indexed(self, view: View, op: Op, index: tuple[int, ...]) -> Register:
        offset = self._read(op.ins[1], index, np.dtype(np.int64))
        return self.code.offset(
            self._address(view.storage, _position(view, index)), offset, view.dtype.itemsize
        )

    def _scatter(self, op: Op, index: tuple[int, ...]) -> None:
        code, address = self.code, self._indexed(op.out, op, index)
        value = self._read(op.ins[0], index, op.dtype)
        if op.function is not None:
            before = arithmetic.load(code, address, op.dtype)
            value = arithmetic.apply(code, op.function, op.dtype, before, value)
        arithmetic.store(code, value, address, op.dtype, Lanes())


def _position(view: View, index: tuple[int, ...]) -> int:
    return view.offset + sum(map(operator.mul, index, view.strides))
