"""Conditions on Python state, as source code: what must still hold for a program to be reused."""

import dis
import functools
import inspect
import itertools
import keyword
import random
import sys
import sysconfig
import types
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any

import numpy as np

from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ...support.introspection import names_in

_ATOMS = (bool, int, float, complex, str, bytes, range, slice, np.generic, np.dtype)
_LIBRARIES = (
    *{sysconfig.get_path(key) for key in ("stdlib", "purelib", "platlib")},
    *sys.modules[__name__.partition(".")[0]].__path__,
)
_LONGEST_UNROLLED = 32  # A longer container is compared by a loop, not item by item in the source.


class Guards:
    """Builds the checks. Objects reach the source only through `bind`, never as text."""

    def __init__(self, watch: Callable[[type], None]) -> None:
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = {"same": same}
        self.variables: dict[int, str] = {}  # By an object's id: a name that the user gave it.
        self.unrepeatable: str | None = None  # Why the program cannot be reused, if it cannot.
        self._watch = watch
        self._names: dict[int, str] = {}
        self._visited: set[int] = set()

    def bind(self, thing: Any) -> str:
        """A name for `thing` in generated source."""
        if id(thing) not in self._names:
            name = self._names[id(thing)] = f"o{len(self._names)}"
            self.namespace[name] = thing
        return self._names[id(thing)]

    def add(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return MISS")

    def local(self, expression: str) -> str:
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        return name

    def attribute(self, owner: Any, name: str) -> str:
        """Source for `owner.name`. With a name that is no identifier, only for reading it."""
        if name.isascii() and name.isidentifier() and not keyword.iskeyword(name):
            return f"{self.bind(owner)}.{name}"
        return f"vars({self.bind(owner)})[{self.bind(name)}]"

    def require(self, expression: str, value: Any, inside: tuple[int, ...] = ()) -> None:
        """Check that `expression` still gives `value`, or something that acts the same.

        `inside` has the ids of the containers around it, to stop at one that contains itself.
        """
        if value is None or type(value) is bool or id(value) in inside:
            self.add(f"{expression} is {self.bind(value)}")
        elif isinstance(value, _ATOMS):
            self.add(
                f"{expression} is {self.bind(value)} or same({expression}, {self.bind(value)})"
            )
        elif isinstance(value, list | tuple | dict) and len(value) <= _LONGEST_UNROLLED:
            for item, path in self.require_nesting(expression, value):
                self.require(path, item, (*inside, id(value)))
        elif isinstance(value, list | tuple | dict | set | np.random.Generator) or is_data(value):
            self.add(f"same({expression}, {self.bind(_snapshot(value))})")
        elif isinstance(value, types.MethodType):
            self.add(f"{expression} == {self.bind(value)}")
            self.follow(value)
        else:
            self.add(f"{expression} is {self.bind(value)}")
            self.follow(value)

    def require_nesting(self, expression: str, container: Any) -> list[tuple[Any, str]]:
        """Check a container's type and keys. Returns its items, each with its expression."""
        name = self.local(expression)
        self.add(
            f"type({name}) is {self.bind(type(container))} and len({name}) == {len(container)}"
        )
        if not isinstance(container, dict):
            return [(item, f"{name}[{position}]") for position, item in enumerate(container)]
        if len(container) > 1:
            self.add(f"[*{name}] == {self.bind([*container])}")
        return [(item, f"{name}[{self.bind(key)}]") for key, item in container.items()]

    def follow(self, thing: Any) -> None:
        """Guard what can be reached through an object whose identity is guarded already."""
        if id(thing) in self._visited or isinstance(thing, Tensor | type | types.ModuleType | Enum):
            return
        self._visited.add(id(thing))
        name = self.bind(thing)
        if isinstance(thing, types.MethodType):
            self.follow(thing.__func__)
            self.follow(thing.__self__)
        elif isinstance(thing, types.FunctionType) and _is_user_file(thing.__code__.co_filename):
            self._require_variables(thing)
        elif isinstance(thing, functools.partial):
            self.follow(thing.func)
            self.require(f"{name}.args", thing.args)
            self.require(f"{name}.keywords", thing.keywords)
        elif isinstance(thing, Primitive):
            for function in (thing.forward, *thing.rules):
                self.follow(function)
        elif type(thing).__name__ in ("SimpleNamespace", "Namespace"):
            self.require(f"vars({name})", vars(thing))
        elif isinstance(thing, Iterator | random.Random | np.random.RandomState):
            self.unrepeatable = f"it uses a {type(thing).__name__}, which moves on at each call"
        elif _is_user_module(type(thing).__module__):
            self._watch(type(thing))
            self.follow(inspect.getattr_static(type(thing), "__call__", None))
        if callable(thing) and "__wrapped__" in getattr(thing, "__dict__", ()):
            self.follow(thing.__wrapped__)

    def _require_variables(self, function: types.FunctionType) -> None:
        """Check the globals, closure variables and defaults that a function reads."""
        code, name = function.__code__, self.bind(function)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        for variable, only_written in _variables(code, frozenset(cells)).items():
            try:
                if variable in cells:
                    value = cells[variable].cell_contents
                    expression = f"{self.bind(cells[variable])}.cell_contents"
                else:
                    value = function.__globals__[variable]
                    expression = f"{self.bind(function.__globals__)}[{self.bind(variable)}]"
            except (KeyError, ValueError):  # A built-in, or not assigned yet.
                continue
            # A counter or a log changes at each call, so a guard on it would always fail.
            is_log = only_written and isinstance(value, int | float | list | dict | set)
            if _is_user_namespace(value):
                for key in sorted(vars(value).keys() & names_in(code)):
                    self.require(f"vars({self.bind(value)})[{self.bind(key)}]", vars(value)[key])
            if not is_log and not isinstance(value, types.ModuleType):
                self.variables.setdefault(id(value), variable)
                self.require(expression, value)
        if function.__defaults__:
            self.require(f"{name}.__defaults__", function.__defaults__)
        if function.__kwdefaults__:
            self.require(f"{name}.__kwdefaults__", function.__kwdefaults__)


def _is_user_file(file: str) -> bool:
    return not file.startswith(_LIBRARIES)


def _is_user_module(name: str) -> bool:
    file = getattr(sys.modules.get(name), "__file__", None)
    return name == "__main__" or (file is not None and _is_user_file(file))


def _is_user_namespace(value: Any) -> bool:
    """Whether it is a module or class that might hold settings, as in `config.scale`."""
    if isinstance(value, types.ModuleType):
        return _is_user_module(value.__name__)
    return isinstance(value, type) and _is_user_module(value.__module__)


def is_data(value: Any) -> bool:
    """Whether it is an array, or something like a pandas object that converts to one."""
    return hasattr(type(value), "__array__") and not isinstance(value, Tensor)


def _variables(code: types.CodeType, free: frozenset[str]) -> dict[str, bool]:
    """The outer variables that code loads, and for each whether it is only a counter or a log.

    That is, whether it appears only as in `n += 1`, `n[key] += 1` and `n.append(x)`.
    """
    instructions = list(dis.get_instructions(code))

    def start(instruction: dis.Instruction) -> Any:
        # Its line and column. In `n += 1`, the load and the store start at the same place.
        return instruction.positions and instruction.positions[::2]

    stores = ("STORE_DEREF", "STORE_GLOBAL", "STORE_SUBSCR")
    targets = {start(each) for each in instructions if each.opname in stores}
    uses = [
        (load.argval, start(load) in targets or following.argval in ("append", "extend", "add"))
        for load, following in itertools.pairwise(instructions)
        if load.opname == "LOAD_GLOBAL" or (load.opname == "LOAD_DEREF" and load.argval in free)
    ]
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            uses += _variables(inner, free & frozenset(inner.co_freevars)).items()
    found: dict[str, bool] = {}
    for variable, only_written in uses:
        found[variable] = found.get(variable, True) and only_written
    return found


class _Contents:
    """What a mutable object held at one time."""

    def __init__(self, kind: type, contents: Any) -> None:
        self.kind, self.contents = kind, contents


def _contents(value: Any) -> Any:
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | tuple | set):
        return list(value)
    if isinstance(value, np.random.Generator):
        return [value.bit_generator.state]
    array = np.asarray(value)
    return [array.shape, array.dtype, array.tolist() if array.dtype == object else array.tobytes()]


def _snapshot(value: Any) -> Any:
    mutable = isinstance(value, list | tuple | dict | set | np.random.Generator) or is_data(value)
    if not mutable or isinstance(value, _ATOMS):
        return value
    return _Contents(type(value), [_snapshot(item) for item in _contents(value)])


def same(value: Any, before: Any) -> bool:
    """Whether `value` would make a traced function do what `before`, or its snapshot, did."""
    if type(before) is _Contents:
        if type(value) is not before.kind:
            return False
        now = _contents(value)
        return len(now) == len(before.contents) and all(map(same, now, before.contents))
    if value is before or type(value) is not type(before) or not isinstance(value, _ATOMS):
        return value is before
    # By text, since NaN differs from itself, and −0.0 equals 0.0.
    return (
        repr(value) == repr(before) if isinstance(value, float | np.floating) else value == before
    )
