"""The Python function around the machine code. It also runs the calls that are left to NumPy."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from .. import calls
from ..numpy_backend.expressions import Text, Writer
from ..numpy_backend.identifiers import Names
from ..numpy_backend.loops import loop_source
from ..numpy_backend.source import Executable, define
from ..program import Mismatch, Repetition, Value
from .blueprint import Blueprint
from .loops import Fallback, Storage, Task, View
from .lowering import Lowered
from .memory import Arena


def segments(tasks: Sequence[Task]) -> list[list[Task]]:
    """The tasks between the fallbacks, which Python runs. Each list is one call of machine code."""
    groups = groupby(tasks, lambda task: isinstance(task, Fallback))
    return [list(group) for is_fallback, group in groups if not is_fallback]


def externals(tasks: Sequence[Task]) -> list[Storage]:
    """The inputs and outputs that the tasks touch."""
    storages = {view.backing: None for task in tasks for view in (*task.reads, *task.writes)}
    return [storage for storage in storages if storage.external]


def build_driver(
    blueprint: Blueprint,
    arena: Arena,
    runs: Sequence[Callable[..., int]],
    tasks: Sequence[Task],
    bodies: Mapping[Repetition, Executable],
    is_body: bool = False,
) -> tuple[Callable[..., tuple[Any, ...]], list[str]]:
    """The function from inputs to outputs, and a description of each call left to NumPy.

    `runs` has a function for each of the `segments`, which takes the arrays of its `externals` and
    gives 0 if a check fails. `bodies` has those of the loops that Python runs.
    """
    program, lowered, driver = blueprint.program, blueprint.lowered, _Driver(tasks, arena)
    parameters = [driver.add_input(value, lowered, not is_body) for value in program.inputs]
    outputs = list(zip(program.outputs, lowered.outputs, strict=True))
    results = {view: driver.add_output(value, view) for value, view in outputs if view is not None}

    starting = {part[0]: (part, run) for part, run in zip(segments(tasks), runs, strict=True)}
    for task in tasks:
        if isinstance(task, Fallback):
            if task.value.call is calls.LOOP:
                driver.add_loop(task.value.function, bodies[task.value.function])
            driver.add_fallback(task)
        elif task in starting:
            segment, run = starting[task]
            arrays = ", ".join(driver.arrays[storage] for storage in externals(segment))
            driver.lines.append(f"if not {driver.bind(run)}({arrays}): raise Mismatch")
    returned = "".join(f"{results[v] if v else driver.text(value).code}, " for value, v in outputs)
    lines = [f"def driver({', '.join(parameters)}):", *driver.lines, f"return ({returned})"]
    return define("\n    ".join(lines), "driver", driver.namespace), driver.numpy_ops


class _Driver:
    def __init__(self, tasks: Sequence[Task], arena: Arena) -> None:
        self.arena = arena
        self.namespace: dict[str, Any] = {
            "np": np,
            "Mismatch": Mismatch,
            "contiguous": np.ascontiguousarray,
            "empty": np.empty,
        }
        self.names = Names(*self.namespace, "driver", "array")
        self.lines: list[str] = []
        self.numpy_ops: list[str] = []
        self.variables: dict[Value, str] = {}
        self.arrays: dict[Storage, str] = {}  # For the external ones.
        self.inputs: dict[Storage, str] = {}
        self.loops: dict[Repetition, str] = {}
        self.loaded = {view.storage for task in tasks for view in task.reads}

    def bind(self, thing: Any, hint: str = "bound") -> str:
        if isinstance(thing, Repetition):
            return self.loops[thing]
        name = self.names.new(hint)
        self.namespace[name] = thing
        return name

    def text(self, value: Value) -> Text:
        return Text(self.bind(value.constant) if value.is_constant else self.variables[value])

    def array(self, view: View) -> str:
        """Source for a view as a NumPy array."""
        if not view.storage.external:
            return self.bind(view.over(self.arena.array(view.storage)))
        return f"{self.bind(view.over)}({self.arrays[view.storage]})"

    def number(self, view: View) -> str:
        """Source for a Python number in the machine code's memory, to read or assign to."""
        return f"{self.bind(self.arena.array(view.storage).data)}[0]"

    def add_input(self, value: Value, lowered: Lowered, is_guarded: bool) -> str:
        name = self.variables[value] = self.names.new("argument")
        view = lowered.views.get(value)
        if view is not None and view.storage.external:
            # The machine code takes its axes from slowest to fastest.
            memory = name if _is_sorted(value.layout) else f"{name}.transpose{value.layout}"
            has_no_gaps = value.steps == value.like_a_copy().steps and value.kind is np.ndarray
            if not (has_no_gaps and is_guarded):
                memory = f"contiguous({memory})"
            self.arrays[view.storage] = self.inputs[view.storage] = name
            if memory != name:
                self.arrays[view.storage] = self.names.new("memory")
                self.lines.append(f"{self.arrays[view.storage]} = {memory}")
        elif view is not None and view.storage in self.loaded:
            self.lines.append(f"{self.number(view)} = {name}")
        return name

    def add_output(self, value: Value, output: View) -> str:
        if value.is_python:
            return self.number(output)
        if (old := output.storage.same_as) is not None:
            self.arrays[output.storage] = self.arrays[old]
            return self.inputs[old]
        name = self.arrays[output.storage] = self.names.new("output")
        shape = tuple(value.shape[axis] for axis in value.layout)
        self.lines.append(f"{name} = empty({shape}, {self.bind(output.dtype)})")
        if _is_sorted(value.layout):
            return name
        return f"{name}.transpose{tuple(np.argsort(value.layout).tolist())}"

    def add_loop(self, loop: Repetition, body: Executable) -> None:
        name = self.loops[loop] = self.names.new("loop")
        lines = loop_source(loop, name, self.bind(body.function), Writer(self.text, self.bind))
        define("\n".join(lines), name, self.namespace)
        self.numpy_ops += [f"{op}, at each step of a loop" for op in body.numpy_ops]

    def add_fallback(self, task: Fallback) -> None:
        value = task.value

        def operand(x: Value) -> Text:
            if x not in task.views:
                return self.text(x)
            if x.is_python:
                return Text(self.number(task.views[x]))
            return Text(self.array(task.views[x]) + ("" if x.kind is np.ndarray else "[()]"))

        writer = Writer(operand, self.bind)
        call = value.call
        assert call is not None
        if call.result == "nothing":
            self.lines.append(writer.statement(value).code)
            self.numpy_ops += ["a call that must raise"] * (call is calls.EXPECT_ERROR)
            return
        # Arrays are copied to their places. With one variable for all, each is then freed.
        is_copied = task.writes and not value.is_python
        name = self.variables[value] = "array" if is_copied else self.names.new("result")
        if call.writes == "into the first":
            self.lines.append(f"{name} = np.array({writer.literal(value.args[0]).code})")
            self.lines.append(writer.statement(value, out=Text(name)).code)
        else:
            self.lines.append(f"{name} = {writer.statement(value).code}")
        if not value.is_python or call is calls.OPAQUE:
            self.numpy_ops += [describe(value)] * (
                call not in (calls.UNPACK, calls.LOOP, calls.RESULT)
            )
        if call in (calls.GATHER, calls.DRAW) and not value.is_python:
            self.lines.append(f"if {name}.shape != {value.shape}: raise Mismatch")
        for view in task.writes:
            if view.storage.external or view.storage in self.loaded:
                self.lines.append(f"{self.array(view)}[()] = {name}")


def _is_sorted(layout: tuple[int, ...]) -> bool:
    return list(layout) == sorted(layout)


def describe(value: Value) -> str:
    name = getattr(value.function, "__name__", "call").lstrip("_")
    has_method = value.call in (calls.DRAW, calls.REDUCE)
    method = [x for x in value.args[:2] if has_method and type(x) is not Value]
    detail = f" ({getattr(method[0], '__name__', method[0])})" if method else ""
    return f"{name}{detail}" + ("" if value.dtype is None else f" → {value.dtype} {value.shape}")
