"""The Python function around the machine code. It also runs the calls that are left to NumPy."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..numpy_backend.expressions import Text, Writer
from ..numpy_backend.identifiers import Names
from ..numpy_backend.source import define
from ..program import CHECKS, Mismatch, Program, Value, cannot_fail
from .codegen import MachineCode
from .loops import Fallback, Storage, Task, View
from .lowering import Lowered

Part = Fallback | list[Task]


def split_into_segments(tasks: Sequence[Task]) -> list[Part]:
    """Group consecutive native tasks into segments, each one call of the machine code.

    The fallbacks, which Python runs, stay between them.
    """
    parts: list[Part] = []
    for task in tasks:
        if isinstance(task, Fallback):
            parts.append(task)
        elif parts and isinstance(parts[-1], list):
            parts[-1].append(task)
        else:
            parts.append([task])
    return parts


def build_driver(
    program: Program,
    lowered: Lowered,
    parts: list[Part],
    code: MachineCode,
    overwritten: set[Value],
) -> tuple[Callable[..., tuple[Any, ...]], list[str]]:
    """The function from inputs to outputs, and a description of each call left to NumPy."""
    driver = _Driver(code, parts)
    parameters = [
        driver.add_input(value, lowered, value in overwritten) for value in program.inputs
    ]
    results = {view: driver.add_output(view) for view in lowered.outputs if view is not None}

    segments = itertools.count()
    arrays = "".join(f"{driver.arrays[storage]}, " for storage in code.externals)
    for part in parts:
        if isinstance(part, Fallback):
            driver.add_fallback(part)
        else:
            driver.lines.append(f"if native(({arrays}), {next(segments)}): raise Mismatch")
    outputs = zip(program.outputs, lowered.outputs, strict=True)
    returned = "".join(f"{results[v] if v else driver.text(value).code}, " for value, v in outputs)
    lines = [f"def driver({', '.join(parameters)}):", *driver.lines, f"return ({returned})"]
    function = define("\n    ".join(lines), "driver", driver.namespace)
    quiet = np.errstate(all="ignore")
    return quiet(function) if driver.numpy_ops else function, driver.numpy_ops


class _Driver:
    def __init__(self, code: MachineCode, parts: list[Part]) -> None:
        self.namespace: dict[str, Any] = {
            "np": np,
            "Mismatch": Mismatch,
            "native": code.run,
            "contiguous": np.ascontiguousarray,
            "empty": np.empty,
            "code": code,
        }
        self.names = Names(*self.namespace, "driver")
        self.lines: list[str] = []
        self.numpy_ops: list[str] = []
        self.variables: dict[Value, str] = {}
        self.arrays: dict[Storage, str] = {}  # For the external ones.
        tasks = [task for part in parts for task in (part if isinstance(part, list) else [part])]
        self.loaded = {view.storage for task in tasks for view in task.reads}

    def bind(self, thing: Any, hint: str = "bound") -> str:
        name = self.names.new(hint)
        self.namespace[name] = thing
        return name

    def text(self, value: Value) -> Text:
        return Text(self.bind(value.constant) if value.is_constant else self.variables[value])

    def array(self, view: View) -> str:
        """Source for a view as a NumPy array."""
        if view.storage.memory is not None:
            return self.bind(view.over(view.storage.memory))
        return f"{self.bind(view.over)}({self.arrays[view.storage]})"

    def add_input(self, value: Value, lowered: Lowered, is_contiguous: bool) -> str:
        name = self.variables[value] = self.names.new("argument")
        view = lowered.views.get(value)
        if view is not None and view.storage.external:
            self.arrays[view.storage] = name
            if not is_contiguous:
                self.lines.append(f"{name} = contiguous({name})")
        elif view is not None and view.storage in self.loaded:
            self.lines.append(f"{self.array(view)}[()] = {name}")
        return name

    def add_output(self, output: View) -> str:
        if output.storage.same_as is not None:
            name = self.arrays[output.storage.same_as]
        else:
            name = self.names.new("output")
            self.lines.append(f"{name} = empty({output.shape}, {self.bind(output.dtype)})")
        self.arrays[output.storage] = name
        return name

    def add_fallback(self, task: Fallback) -> None:
        value = task.value

        def operand(x: Value) -> Text:
            if x not in task.views:
                return self.text(x)
            return Text(self.array(task.views[x]) + ("" if x.kind is np.ndarray else "[()]"))

        writer = Writer(operand, self.bind)
        if value.function in CHECKS:
            self.lines.append(f"if {writer.failure(value)}: raise Mismatch")
            return
        name = self.variables[value] = self.names.new("result")
        self.lines.append(f"{name} = {writer.expression(value).code}")
        if not value.is_python:
            self.numpy_ops.append(describe(value))
            if task.writes and not cannot_fail(value):
                differs = (
                    f"{name}.shape != {value.shape} or {name}.dtype != {self.bind(value.dtype)}"
                )
                self.lines.append(f"if {differs}: raise Mismatch")
        for view in task.writes:
            if view.storage.external or view.storage in self.loaded:
                self.lines.append(f"{self.array(view)}[()] = {name}")


def describe(value: Value) -> str:
    name = getattr(value.function, "__name__", "call")
    method = [x for x in value.args[:2] if name in ("draw", "reduce") and type(x) is not Value]
    detail = f" ({getattr(method[0], '__name__', method[0])})" if method else ""
    return f"{name}{detail}" + ("" if value.dtype is None else f" → {value.dtype} {value.shape}")
