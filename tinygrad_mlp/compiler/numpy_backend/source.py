"""A program as the source of a Python function that calls NumPy and nothing else."""

import collections
import functools
import itertools
import marshal
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import calls
from ..opaque import Opaque
from ..program import Mismatch, Program, Repetition, Value
from .buffers import LARGE, plan_buffers
from .expressions import Text, Writer, infix_sign
from .identifiers import Names
from .loops import loop_source

_LONGEST_INLINED = 60  # A longer expression gets a variable of its own.
_RESULTS = (calls.UNPACK, calls.LOOP, calls.RESULT)


@dataclass
class Executable:
    """What a back end makes of a program: a function from its inputs to a tuple of its outputs."""

    function: Callable[..., tuple[Any, ...]]
    source: Callable[[], str]
    """Gives the program as NumPy code."""
    overwritten: set[Value]
    """The inputs that it updates in place."""
    numpy_ops: list[str] = field(default_factory=list)
    calls_numpy: bool = True
    """If so, its caller must have NumPy ignore floating-point errors."""
    quick_check: Callable[[list[Value], set[Value], set[Value]], Any] | None = None
    """Makes a quicker way to check array inputs, as `native.calling.quick_check` does."""
    batch_loop: Callable[..., Any] | None = None
    """Makes a way to run it on many batches, from a `Recurrence` and the data, if there is one."""


def compile_numpy(program: Program) -> Executable:
    emitter = _Emitter(program)
    source = emitter.source()
    function = define(source, emitter.name, emitter.namespace).__wrapped__
    return Executable(function, lambda: source, emitter.plan.overwritten)


def numpy_source(program: Program) -> str:
    """The text alone, without compiling it or making its buffers."""
    return _Emitter(program).source()


def define(source: str, name: str, namespace: dict[str, Any]) -> Any:
    """The function that `source` defines."""
    # A copy, since Python tunes a code object to the globals that it finds.
    exec(marshal.loads(_bytecode(source, name)), namespace)
    return namespace[name]


@functools.lru_cache(maxsize=32)
def _bytecode(source: str, name: str) -> bytes:
    """Models of one shape have the same source."""
    return marshal.dumps(compile(source, f"<tg.jit {name}>", "exec"))


class _Module:
    """What the functions of one source text share."""

    def __init__(self) -> None:
        self.names = Names("np", "Mismatch", "t", "buffer", "constant")
        self.namespace: dict[str, Any] = {"np": np, "Mismatch": Mismatch}
        self.header: list[str] = []
        self.loops: list[str] = []  # The lines that define them.
        self.bound: dict[int, str] = {}
        self.literals: dict[str, str] = {}


class _Emitter:
    def __init__(self, program: Program, module: _Module | None = None) -> None:
        """The body of a loop is another function in the same `module`."""
        self.program, self.plan = program, plan_buffers(program)
        self.module = module = module or _Module()
        self.names, self.namespace, self.header = module.names, module.namespace, module.header
        self.name = self.names.new(program.name)
        self.body: list[str] = []
        self.texts: dict[Value, Text] = {}
        self.buffers: dict[Value, str] = {}
        self.bound, self.literals = module.bound, module.literals
        self.writer = Writer(self._text, self._bind)
        self.phase = ""
        self.outputs = set(program.outputs)
        self.holders: set[Value] = set()  # Those that may keep a large allocation alive.
        self.to_delete: set[str] = set()  # Their variables.

    def source(self) -> str:
        function = ['@np.errstate(all="ignore")', *self._definition()]
        lines = [*self.header, *[""] * bool(self.header), *self.module.loops, *function]
        return "\n".join(lines) + "\n"

    def _definition(self) -> list[str]:
        program = self.program
        for value in program.inputs:
            self.texts[value] = Text(self.names.new(value.name or "x"))
        parameters = [self.texts[value].code for value in program.inputs]
        inlined = self._inlined()
        for value in program.statements:
            if self._holds_memory(value):
                self.holders.add(value)
            if value.call is not None and value.call.result == "nothing":
                self._line(value, self.writer.statement(value).code)
            elif value in self.plan.over or value in self.plan.buffer or _assigns(value):
                self._write_in_place(value)
            else:
                text = self.texts[value] = self.writer.statement(value)
                if value not in inlined or len(text.code) > _LONGEST_INLINED:
                    self._line(value, f"{self._variable(value)} = {text.code}")
        results = [self._text(value).code for value in program.outputs]
        return [
            *_bracketed_list(f"def {self.name}(", parameters, "):", ""),
            *[f"    {line}".rstrip() for line in self._with_deletions(results)],
            *_bracketed_list("return (", results, ")", "    "),
        ]

    def _holds_memory(self, value: Value) -> bool:
        if value in self.plan.over:
            return self.plan.over[value] in self.holders
        if value.is_view and value.args[0] in self.holders:
            return True
        may_allocate = not value.is_view or value.call is calls.RESHAPE
        is_large = value.nbytes >= LARGE or value.call in (calls.OPAQUE, *_RESULTS)
        return may_allocate and is_large and value not in self.plan.buffer

    def _with_deletions(self, results: list[str]) -> list[str]:
        """The body, with each variable that holds memory deleted after the last line to name it."""
        lines, waiting = [], self.to_delete.difference(results)
        for line in reversed(self.body):
            if waiting and (dead := waiting.intersection(re.findall(r"\w+", line))):
                waiting -= dead
                lines.append(f"del {', '.join(sorted(dead))}")
            lines.append(line)
        return lines[::-1]

    def _inlined(self) -> set[Value]:
        """The values to write inside the expression that uses them, without a variable.

        They have no name and one use, though `x.T` may have several. Computing them that late must
        give the same result.
        """
        statements, plan = self.program.statements, self.plan
        users: dict[Value, list[int]] = collections.defaultdict(list)
        for position, value in enumerate(statements):
            for operand in value.operands:
                users[operand].append(position)
        # How many statements before each position write into existing memory.
        writes = [0, *itertools.accumulate(v in plan.over or v in plan.buffer for v in statements)]
        inlined, overwritten = set(), set(plan.over.values())
        for position, value in enumerate(statements):
            is_transpose = value.call is calls.TRANSPOSE and len(value.shape) == 2
            may_repeat = is_transpose and value.args[0] not in inlined
            if not (len(users[value]) == 1 or (users[value] and may_repeat)):
                continue
            if value.name or value in self.outputs or value.call in _RESULTS:
                continue
            use = users[value][0]
            user = statements[use]
            if (
                value.shape
                and value.is_view
                and len(value.operands) == 1
                and value.args[0] not in inlined
            ):
                can_wait = value.call is not calls.RESHAPE or writes[use] == writes[position + 1]
            else:
                can_wait = (
                    (not value.can_fail or value.call is calls.PYTHON)
                    and value.nbytes < LARGE
                    and value.phase == user.phase
                    and writes[use] == writes[position + 1]
                    and not _assigns(user)
                )
            if can_wait and value not in overwritten:
                inlined.add(value)
        return inlined

    def _write_in_place(self, value: Value) -> None:
        writer, function, args = self.writer, value.function, value.args
        over = self.plan.over.get(value)
        if over is not None:
            target = self._text(over).code
        elif value in self.plan.buffer:
            target = self._buffer(value)
        else:
            target = self._variable(value)
            self._line(value, f"{target} = {self._empty(value)}")

        if _assigns(value):
            if over is None:
                self._copy_into(value, target, args[0])
            self._line(value, writer.statement(value, out=Text(target)).code)
        elif value.call is calls.CONVERT:
            self._copy_into(value, target, args[0])
        elif over is not None and over is args[0] and (sign := infix_sign(function)):
            self._line(value, f"{target} {sign}= {writer.literal(args[1]).code}")
        elif over is not None and value.name is None:
            self._line(value, writer.statement(value, out=Text(target)).code)
        else:
            call = writer.statement(value, out=Text(target)).code
            self._line(value, f"{self._variable(value)} = {call}")
            return
        self.texts[value] = Text(target)
        if value.name and value not in self.outputs and not target.startswith(value.name):
            self._line(value, f"{self._variable(value)} = {target}")

    def _copy_into(self, value: Value, target: str, source: Value) -> None:
        if source.is_blank:
            return
        if source.is_constant and source.fill == 0 and not np.signbit(source.fill):
            self._line(value, f"{target}.fill(0)")
        else:
            self._line(value, f"{target}[...] = {self._text(source).code}")

    def _line(self, value: Value, line: str) -> None:
        phase = "result" if value.phase == "update" and not self.program.replaces else value.phase
        if phase != self.phase:
            self.body += [*[""] * bool(self.body), f"# {phase}"]
            self.phase = phase
        self.body.append(line)

    def _variable(self, value: Value) -> str:
        name = self.names.new(value.name or "t")
        self.texts[value] = Text(name)
        if value in self.holders:
            self.to_delete.add(name)
        return name

    def _empty(self, value: Value) -> str:
        layout, dtype = value.layout, self.writer.literal(value.dtype).code
        empty = f"np.empty({tuple(value.shape[axis] for axis in layout)}, {dtype})"
        if list(layout) == sorted(layout):
            return empty
        return f"{empty}.transpose{tuple(np.argsort(layout).tolist())}"

    def _buffer(self, value: Value) -> str:
        first = self.plan.buffer[value]
        if first is value:
            self.buffers[first] = self.names.new("buffer")
            self.header.append(f"{self.buffers[first]} = {self._empty(value)}")
        # A local name, since an in-place operator on a global would count as assigning to it.
        if _assigns(value) or value.call is calls.CONVERT:
            self._line(value, f"{self._variable(value)} = {self.buffers[first]}")
            return self.texts[value].code
        return self.buffers[first]

    def _text(self, value: Value) -> Text:
        if value not in self.texts:
            self.texts[value] = self._constant(value)
        return self.texts[value]

    def _constant(self, value: Value) -> Text:
        data = value.constant
        if value.is_python:
            return self.writer.literal(data)
        is_plain = value.dtype is not None and value.dtype.char in "?bhilqBHILQefd"
        if not (is_plain and value.size and data.flags.c_contiguous):
            return Text(self._bind(data, "constant"))
        if value.shape and (fill := value.fill) is not None:
            hint = {0: "zeros", 1: "ones"}.get(fill, "constant")
            source = self.writer.call("np.full", value.shape, fill.item(), value.dtype).code
        elif value.size <= 8:  # Short enough to read in the source.
            hint, source = "constant", self.writer.call("np.array", data.tolist(), value.dtype).code
            source += "" if value.kind is np.ndarray else "[()]"
        else:
            return Text(self._bind(data, "constant"))
        if source not in self.literals:
            self.literals[source] = self.names.new(hint)
            self.header.append(f"{self.literals[source]} = {source}")
        return Text(self.literals[source])

    def _bind(self, thing: Any, hint: str) -> str:
        if id(thing) not in self.bound:
            name = self.bound[id(thing)] = self.names.new(hint)
            self.namespace[name] = thing
            if isinstance(thing, Repetition):
                step = _Emitter(thing.body, self.module)
                lines = [*step._definition(), "", *loop_source(thing, name, step.name, self.writer)]
                self.module.loops += [*lines, ""]
            elif isinstance(thing, np.ndarray):
                self.header.append(f"# {name}: {thing.dtype} of shape {thing.shape}")
            elif isinstance(thing, Opaque):
                self.header.append(f"# {name}: called as it is, and checked")
        return self.bound[id(thing)]


def _assigns(value: Value) -> bool:
    return value.call is not None and value.call.writes == "into the first"


def _bracketed_list(opening: str, items: list[str], closing: str, indent: str) -> list[str]:
    """A comma-separated list in brackets, on as few lines as it needs."""
    line = f"{indent}{opening}{', '.join(items)}{',' * (len(items) == 1)}{closing}"
    if len(line) <= 96:
        return [line]
    rows = textwrap.wrap(", ".join(items) + ",", 92 - len(indent), break_long_words=False)
    return [indent + opening, *[f"{indent}    {row}" for row in rows], indent + closing]
