"""What a function's code names. An instruction that is not understood makes the answer larger."""

import dis
import functools
import re
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Path = tuple[str, ...]
"""Attributes that are taken in a row, as `.linalg.norm` is of `np`."""

ANY = "*"
"""The name of an attribute that the code computes, as in `getattr(self, name)`."""
MEMBERS = "<members>"
"""The same in our own code, which computes names only to find parameters and layers."""

_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FAST")
_OPERANDS = (*_LOADS, "LOAD_CONST", "LOAD_SMALL_INT")
_GETS_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")
_SETS_ATTRIBUTE = ("STORE_ATTR", "DELETE_ATTR")
_TAKES_A_NAME = ("getattr", "hasattr", "method_of")  # The last is ours.
_FILLER = ("EXTENDED_ARG", "PUSH_NULL", "PRECALL", "NOP", "NOT_TAKEN", "MAKE_CELL", "LOAD_CLOSURE")


class Use(NamedTuple):
    """A variable, and what the code takes of it. It then assigns to that, or does anything else."""

    scope: Literal["global", "closure", "parameter"]
    variable: str
    path: Path
    is_assigned: bool = False


@dataclass
class Reading:
    uses: dict[Use, None] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)
    """Attributes that it takes of other values, such as a loop's variable or a call's result."""
    assigned: set[str] = field(default_factory=set)
    """Attributes of such values that it assigns to."""
    imports: list[str] = field(default_factory=list)  # A relative one starts with its dots.


class _Step(NamedTuple):
    """An instruction. One that stands for two is taken apart."""

    name: str
    operand: object
    is_jump_target: bool
    is_raising: bool  # Whether it leads straight to a `raise`.


@functools.lru_cache(maxsize=2048)
def read_code(code: types.CodeType, with_errors: bool) -> Reading:
    """Of this code and all that is nested in it. `with_errors` counts what only builds an error."""
    count = code.co_argcount + code.co_kwonlyargcount
    scopes = dict.fromkeys(code.co_varnames[:count], "parameter")
    reading = Reading()
    _read(code, scopes | dict.fromkeys(code.co_freevars, "closure"), reading, with_errors)
    return reading


def _read(code: types.CodeType, scopes: dict[str, str], into: Reading, with_errors: bool) -> None:
    steps = [step for step in _steps(code) if with_errors or not step.is_raising]
    at = 0
    while at < len(steps):
        step, at = steps[at], at + 1
        name = str(step.operand)
        if step.name in _LOADS and name in _TAKES_A_NAME and (found := _by_name(steps, at)):
            step, path, at = found
            _add(into, scopes, step, path, False)
        elif step.name in _LOADS:
            start: Path = ()
            if name == "type" and _is_of_self(steps, at):  # That is no question about an array.
                step, start, at = steps[at], ("__class__",), at + 2
            path, at = _attributes(steps, at)
            is_assigned = _follows(steps, at, _SETS_ATTRIBUTE)
            if is_assigned:
                path, at = (*path, str(steps[at].operand)), at + 1
            if not (step.operand == "type" and step.is_raising):
                _add(into, scopes, step, start + path, is_assigned)
        elif step.name in (*_GETS_ATTRIBUTE, "LOAD_SUPER_ATTR", "IMPORT_FROM"):
            into.names.add(name)
        elif step.name in _SETS_ATTRIBUTE:
            into.assigned.add(name)
        elif step.name == "IMPORT_NAME":
            into.imports.append("." * int(str(steps[at - 3].operand)) + name)
        elif step.name == "MATCH_CLASS":
            into.names.add(ANY)
        elif step.name == "LOAD_CONST" and type(step.operand) is str:
            into.names.update(_named_in_format(name))
        elif step.name.endswith(("_GLOBAL", "_GLOBALS", "DEREF", "_FAST")):
            _add(into, scopes, step, (), step.name.startswith(("STORE", "DELETE")))
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            shared = {name: scopes[name] for name in inner.co_freevars if name in scopes}
            _read(inner, shared, into, with_errors)


def _add(into: Reading, scopes: dict[str, str], step: _Step, path: Path, is_assigned: bool) -> None:
    variable = str(step.operand)
    scope = scopes.get(variable) if step.name.endswith(("DEREF", "_FAST")) else "global"
    if scope is not None:
        into.uses[Use(scope, variable, path, is_assigned)] = None  # type: ignore[arg-type]
    else:
        into.names.update(path[: len(path) - is_assigned])
        into.assigned.update(path[len(path) - is_assigned :])


def _follows(steps: list[_Step], at: int, names: tuple[str, ...]) -> bool:
    """Whether one of these comes next, and gets what the step before it gave."""
    return at < len(steps) and steps[at].name in names and not steps[at].is_jump_target


def _attributes(steps: list[_Step], at: int) -> tuple[Path, int]:
    start = at
    while _follows(steps, at, _GETS_ATTRIBUTE):
        at += 1
    return tuple(str(step.operand) for step in steps[start:at]), at


def _by_name(steps: list[_Step], at: int) -> tuple[_Step, Path, int] | None:
    """Read `getattr(a.b, "c")` as `a.b.c`. Returns `a`, the path and where to go on."""
    if not _follows(steps, at, _LOADS):
        return None
    path, end = _attributes(steps, at + 1)
    after_name = _attributes(steps, end + 1)[1]
    has_default = _follows(steps, after_name, _OPERANDS)
    call = after_name + has_default
    if not (_follows(steps, end, _OPERANDS) and _follows(steps, call, ("CALL",))):
        return None
    if steps[call].operand != 2 + has_default:  # As in `getattr(f("c"), name)`.
        return None
    if steps[end].name in _LOADS or after_name > end + 1:
        return steps[at], (*path, ANY), end
    return steps[at], (*path, str(steps[end].operand)), end + 1


def _is_of_self(steps: list[_Step], at: int) -> bool:
    is_self = _follows(steps, at, _LOADS) and steps[at].operand == "self"
    return is_self and _follows(steps, at + 1, ("CALL",))


def _named_in_format(text: str) -> list[str]:
    """The attributes that `"{0.a.b}".format` takes."""
    return [x for field in re.findall(r"\{(\w*\.[\w.]+)", text) for x in field.split(".")[1:]]


def _steps(code: types.CodeType) -> list[_Step]:
    steps, is_raising = [], False
    for name, operand, is_jump_target, ends_a_run in reversed(list(_instructions(code))):
        is_raising = name == "RAISE_VARARGS" or (is_raising and not ends_a_run)
        steps.append(_Step(name, operand, is_jump_target, is_raising))
    return steps[::-1]


def _instructions(code: types.CodeType) -> Iterator[tuple[str, object, bool, bool]]:
    cells, is_target = (*code.co_cellvars, *code.co_freevars), False
    for each in dis.get_instructions(code):
        is_target |= each.is_jump_target
        ends_a_run = each.opcode in dis.hasjrel or each.opname.startswith(("RETURN", "RERAISE"))
        parts = [(each.opname, each.argval)]
        if verbs := re.findall("(LOAD|STORE|DELETE)_FAST", each.opname):
            variables = each.argval if type(each.argval) is tuple else [each.argval]
            # Loading a cell, and not what it holds, only makes a closure.
            parts = [
                (f"{v}_FAST", x) for v, x in zip(verbs, variables, strict=True) if x not in cells
            ]
        for name, operand in parts:
            if name not in _FILLER:
                yield name, operand, is_target, ends_a_run
                is_target = False
