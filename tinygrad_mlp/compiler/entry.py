"""The function that a compiled call goes through: check the guards, load, run, store."""

import sys
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from ..ops.ownership import UNSHARED
from ..ops.random import stream
from ..ops.slots import GRAD
from . import float_errors
from .numpy_backend.source import Executable, define
from .probes import Probe
from .program import FROM_OUTSIDE, Program, Value
from .tracing.outputs import any_overlap
from .tracing.trace import Trace

MISS = object()
"""What an entry returns when its program does not apply."""


class Entry(Protocol):
    def __call__(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], mode: Any, program: Any = ...
    ) -> Any:
        """It can run another `program` with the same inputs and outputs in place of its own."""


def _function(lines: list[str], trace: Trace, **names: Any) -> Entry:
    source = "\n    ".join(["def entry(args, kwargs, mode, program=program):", *lines])
    namespace = {**trace.guards.namespace, "MISS": MISS, **names}
    return define(source, "entry", namespace)  # type: ignore[no-any-return]


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _miss_on_error(lines: list[str]) -> list[str]:
    # State that is gone, such as a deleted attribute, is a miss like any other.
    return ["try:", *_indented(lines), "except Exception:", "    return MISS"]


def build_entry(trace: Trace, executable: Executable, probes: list[Probe]) -> Entry:
    guards, inputs = trace.guards, trace.inputs
    variables, updated = inputs.variables, trace.results.outputs.updated
    arrays = [value for value in variables if value.kind is np.ndarray]

    # Arrays are usually as they were, and unshared. If one call can tell so, it saves many tests.
    quick, covered = None, [x for x in arrays if x.dtype.kind in "biuf" and x.dtype.isnative]
    covered = [x for x in covered if inputs.writable.get(x, True)]
    private = {*updated, *executable.overwritten}
    if executable.quick_check and private <= {*covered}:
        quick = executable.quick_check(covered, private, {*inputs.writable})

    def unless_usual(lines: list[str]) -> list[str]:
        return ["if not is_usual:", *_indented(lines)] if quick and lines else lines

    tests = {x: f"if not ({test}): return MISS" for x, test in inputs.conditions.items()}
    checks = []
    if quick:
        names = "".join(f"({variables[x]} := {variables[x]}), " for x in covered)
        checks += [f"is_usual = quick({names})", *unless_usual([tests.pop(x) for x in covered])]
    checks += [*tests.values(), "if not (errors() is lenient[0] or are_lenient()): return MISS"]
    loads = [f"{variables[value]} = {source}" for value, source in inputs.sources.items()]
    lines = _miss_on_error([*guards.lines, *loads, *checks])

    # What the function writes into an array must reach whoever else holds that array.
    holding, copying, writing_back = [], [], []
    for value, position in updated.items():
        name, held, result = variables[value], f"held{position}", f"r{position}"
        holding.append(f"{held} = {name} if {_is_shared(name)} else None")
        writing_back.append(f"if {held} is not None: {held}[...] = {result}; {result} = {held}")
    if updated:
        all_held = ", ".join(f"held{position}" for position in updated.values())
        everything = ", ".join(variables[each] for each in arrays)
        holding.append(f"if overlaps([{all_held}], [{everything}]): return MISS")
    for value, name in variables.items():
        if value in executable.overwritten:  # Copy on write, as the eager update does.
            shared = f"held{updated[value]} is not None" if value in updated else _is_shared(name)
            copying.append(f'if {shared}: {name} = {name}.copy("K")')

    sampling, counting = _watching(probes, variables, guards.bind)
    lines += [
        *unless_usual(holding),
        *sampling,
        # Dropping the old gradients first lets the new ones take their memory.
        *[f"{guards.name(tensor)}.{GRAD} = None" for tensor in trace.tensors.cleared],
        *unless_usual(copying),
        *_running(trace.program, executable, variables),
        *unless_usual(writing_back),
        *counting,
    ]
    return _function(
        [*lines, *trace.results.lines],
        trace,
        program=executable.function,
        one_step=executable.function,
        quick=quick,
        FROM_OUTSIDE=FROM_OUTSIDE,
        getrefcount=sys.getrefcount,
        overlaps=_overlaps,
        stream=stream.get,
        errors=float_errors.SETTING.get,
        set_errors=float_errors.SETTING.set,
        IGNORE=float_errors.IGNORE,
        lenient=float_errors.last_lenient,
        are_lenient=float_errors.are_lenient,
    )


def _watching(
    probes: list[Probe], variables: dict[Value, str], bind: Callable[[Any], str]
) -> tuple[list[str], list[str]]:
    """The lines before and after a step that `viz.watch` follows."""
    before, after = [], []
    for probe in probes:
        watcher, inputs = bind(probe.watcher), ", ".join(variables[x] for x in probe.inputs)
        is_due = f"{watcher}.countdown <= 0 and {watcher}.wants_sample()"
        before.append(f"if {is_due}: {bind(probe)}.sample({inputs})")
        total = "None"
        if probe.loss_position is not None:
            total = f"r{probe.loss_position}" + f" * {probe.steps}" * (probe.steps > 1)
        after.append(f"if program is one_step: {watcher}.count({probe.steps}, {total})")
    return before, after


def _is_shared(name: str) -> str:
    return f"getrefcount({name} := {name}) > {UNSHARED} or {name}.base is not None"


def _overlaps(held: list[Any], inputs: list[Any]) -> bool:
    """Whether any of the first arrays, which are among the inputs, overlaps another of those."""
    ids = {id(array) for array in held if array is not None}
    return bool(ids) and any_overlap([(array, id(array) in ids) for array in inputs])


def _running(program: Program, executable: Executable, variables: dict[Value, str]) -> list[str]:
    """Lines that run the program. If it raises, nothing has changed, and the call is a miss.

    The next trace then raises the error as eager code does, or finds the function's handler.
    """
    results = "".join(f"r{position}, " for position in range(len(program.outputs)))
    call = f"({results}) = program({', '.join(variables[x] for x in program.inputs)})"
    before, on_miss = [], []
    for value in [x for x in program.inputs if x.dtype is None]:  # The generator.
        # A miss rewinds the random generator, so that the next attempt draws the same numbers. But
        # not if another thread has drawn since, whose numbers would then come again.
        before = [f"bits = {variables[value]}.bit_generator"]
        before.append("requests, position = stream().requests, bits.state")
        on_miss = ["if stream().requests == requests: bits.state = position"]
    quiet = executable.calls_numpy
    return [
        *before,
        *["setting = errors()"] * quiet,
        "try:",
        *["    set_errors(IGNORE)"] * quiet,
        f"    {call}",
        "except FROM_OUTSIDE:",
        "    raise",
        "except Exception:",
        *_indented(on_miss),
        "    return MISS",
        *["finally:", "    set_errors(setting)"] * quiet,
    ]
