"""From a function to all that its code could read. What is not understood is an obstacle.

Code that says `self.layer.weight` counts just that. An object that it uses in any other way, as by
passing it on, is *exposed*: every attribute counts that any of the code takes of any unknown value.
"""

from __future__ import annotations

import builtins
import functools
import importlib.util
import sys
import types
from collections import deque
from collections.abc import Callable
from typing import Any, cast

from ...core.primitive import Primitive
from ...ops.custom import Isolated
from . import objects
from .bytecode import ANY, MEMBERS, Path, Use, read_code
from .libraries import (
    OUTSIDE,
    is_from_dataclass,
    is_library,
    module_of,
    prints,
    reads_objects,
    remedy_for,
)
from .places import ABSENT, Holder, Place, get_cell, get_entry, is_atom, set_cell, set_entry

MOST_PLACES = 50_000
"""Each is checked at every call. With more than this, compiling cannot pay."""

_SEES_ALL = {"__dict__", "__getattribute__", "__reduce_ex__"}
_SETS_ANY = {"setattr", "delattr", "__setattr__", "__delattr__"}
_COMPUTES_NAMES = {
    *("getattr", "hasattr", "vars", "dir", "attrgetter", "methodcaller"),
    *("copy", "deepcopy", "replace", "asdict", "astuple"),
}
_LEADS_ANYWHERE = {"__globals__", "__subclasses__", "__builtins__", "f_globals", "f_back"}
_ASKS_A_LOGGER = {"level", "disabled", "isEnabledFor", "getEffectiveLevel", "hasHandlers"}
_OF_ARRAYS_AND_LISTS = {"astype", "append", "extend"}  # In our code. Modules have them too.
_REGISTRIES = ("_FORMULAS",)  # Our globals to which users add functions.


class Survey:
    """This class reads code. `objects` and `instances` say what each kind of object leads to."""

    def __init__(self) -> None:
        self.holders: dict[int, Holder] = {}  # By id. It keeps them alive, and so the ids valid.
        self.obstacle: str | None = None
        """Why no guard would be enough. It reads on from "because"."""
        self.may_pass = False  # Whether the obstacle may be gone at the next call.
        self.printing: str | None = None  # What the code prints, logs or warns with.
        self.names: set[str] = set()  # Taken of unknown values.
        self.assigned: set[str] = set()  # Assigned on unknown values.
        self.all_names: set[str] = set()  # Of attributes and variables, known values' too.
        self.all_assigned: set[str] = set()
        self.users_names: set[str] = set()  # The attributes that code other than ours takes.
        self.ops: dict[Primitive, Survey] = {}  # For each custom op, its own functions'.
        self.home: Any = None  # The globals of the first function that is read.
        self._exposed: list[Callable[[], None]] = []
        self._walked: list[tuple[str, Path, bool]] = []
        self._pending: deque[tuple[Callable[..., None], tuple[Any, ...]]] = deque()
        self._done: set[Any] = set()
        self._count = 0

    def finish(self) -> None:
        """Go on until nothing new turns up. A new name counts for objects found earlier too."""
        known = None
        while self._pending or known != (known := (len(self.names), len(self.assigned))):
            while self._pending and self._count <= MOST_PLACES:
                task, args = self._pending.popleft()
                task(*args)
            if self._count > MOST_PLACES:
                reason = f"it can read over {MOST_PLACES:,} values. Keep data in Tensors"
                return self.give_up(reason)
            # After `self.a = other`, the rest of `self.a.b` is taken of an unknown value.
            for name, rest, is_assigned in self._walked:
                if name in self.all_assigned:
                    self.loosen(rest, is_assigned)
            for look_again in list(self._exposed):
                look_again()
        if "__iter__" in self.users_names:
            self.cannot_follow("__iter__", "To tell an array from a number, use np.ndim")
        if found := self.all_names & (_LEADS_ANYWHERE | (_ASKS_A_LOGGER if self._logs else set())):
            self.cannot_follow(f".{min(found)}", OUTSIDE)

    @property
    def _logs(self) -> bool:
        return ("logging",) in self._done

    def later(self, task: Callable[..., None], *args: Any) -> None:
        """A queue in place of recursion, since chains of objects can be long."""
        self._pending.append((task, args))

    def is_first(self, *key: Any) -> bool:
        """True once for each key."""
        is_new = key not in self._done
        self._done.add(key)
        return is_new

    def give_up(self, reason: str, may_pass: bool = False) -> None:
        if self.obstacle is None:
            self.obstacle, self.may_pass = reason, may_pass

    def cannot_follow(self, label: str, remedy: str) -> None:
        self.give_up(f"it uses `{label}`, which cannot be followed. {remedy}")

    def stand_in(self, value: Any, label: str) -> None:
        """Code can reach a stand-in, or a Tensor that has one."""
        self.give_up(f"another thread is tracing `{label}`", may_pass=True)

    def places(self) -> list[Place]:
        return [place for holder in self.holders.values() for place in holder.places.values()]

    def holder(self, value: Any, label: str) -> Holder:
        if id(value) not in self.holders:
            self.holders[id(value)] = Holder(value, label)
        return self.holders[id(value)]

    def place(self, owner: Any, get: Any, key: Any, label: str, *ways: Any) -> Place:
        """The one `Place` for this owner and key. `ways` are its source and its `put`."""
        places = self.holder(owner, label).places
        identity = (get, key if type(key) is str else repr(key) if type(key) is int else id(key))
        if identity not in places:
            places[identity] = Place(owner, get, key, label, *ways)
            self._count += 1
        return places[identity]

    def expose(self, look: Callable[[], None]) -> None:
        """Call `look` now, and again whenever there are new names."""
        self._exposed.append(look)
        look()

    def loosen(self, path: Path, is_assigned: bool = False, is_users: bool = True) -> None:
        """These attributes are taken of a value that is not known."""
        cut = len(path) - is_assigned
        names = {ANY if name in _SEES_ALL else name for name in path[:cut]}
        self.names |= names if is_users else names - _OF_ARRAYS_AND_LISTS
        self.assigned.update(path[cut:], [ANY] * (is_users and not _SETS_ANY.isdisjoint(names)))

    def use(self, value: Any, label: str) -> None:
        """Code can do anything with a value that no guarded place leads to."""
        if not is_atom(value):
            self.holder(value, label).is_pinned = True
            self.later(objects.use, self, value, label)

    def reach(self, value: Any, label: str, path: Path = (), is_assigned: bool = False) -> None:
        """Code takes attributes of a value that a guard leads to, and uses or assigns the last."""
        self.later(objects.take, self, value, path, label, is_assigned)

    def parts(self, value: Any, get: Any, label: str, source: str | None = None) -> Place:
        """Count all that `get(value)` lists."""
        place = self.place(value, get, ABSENT, label, source)
        place.is_read = True
        for part in place.before:
            self.use(part, label)
        return place

    def through(self, place: Place, rest: Path = (), is_assigned: bool = False) -> None:
        """Code takes the attributes in `rest` of what a place holds, or assigns to the last."""
        if is_assigned and not rest:
            place.is_assigned = True
            return
        place.is_read, place.varies = True, False
        if rest:
            self._walked.append((place.key, rest, is_assigned))
        if self.is_first(place, rest, is_assigned):
            self.reach(place.before, place.label, rest, is_assigned)

    # Functions.

    def call(self, function: types.FunctionType, label: str, *given: Any) -> None:
        """Code calls a function, whose first arguments may be known."""
        if not self.is_first("call", id(function), *map(id, given)):
            return
        self.holder(function, label)
        module, code = module_of(function), function.__code__
        is_users = not is_library(module)
        if is_users:
            self.home = self.home or function.__globals__
            if self.obstacle and function.__globals__ is not self.home:
                return  # This may lead through all of some large package.
            self._guard_function(function)
        elif not self.trusts(function, label):
            return
        elif not reads_objects(module):
            return self._call_library(function, given)
        known = dict(zip(code.co_varnames[: code.co_argcount], given, strict=False))
        for value in given[code.co_argcount :]:
            self.reach(value, label)
        self._read(function, known, is_users)

    def trusts(self, thing: Any, label: str) -> bool:
        """Whether a library's function or class gives nothing but what its arguments decide."""
        module, name = module_of(thing), getattr(thing, "__name__", "")
        if prints(thing):
            self.printing = self.printing or label
            self.is_first(module)
            return False
        if remedy := remedy_for(thing):
            self.cannot_follow(label, remedy)
        elif name in _COMPUTES_NAMES and module.lstrip("_") in sys.stdlib_module_names:
            self.names.update([ANY, "__init__"] if name == "replace" else [ANY])
        elif thing is setattr or thing is delattr:
            self.assigned.add(ANY)
        elif thing is super:
            self.names.add("super")
        return remedy is None

    def _call_library(self, function: types.FunctionType, given: tuple[Any, ...]) -> None:
        """It may hold the user's objects, as `tg.no_grad(f)` holds `f`."""
        module = sys.modules.get(function.__module__) if is_library(function.__module__) else None
        if getattr(module, function.__name__, None) is not function:
            for name, cell in _cells_of(function).items():
                if name != "__class__":
                    self.use(get_cell(cell), name)
        for value in given:
            self.reach(value, "self")

    def _guard_function(self, function: types.FunctionType) -> None:
        name = function.__name__
        code = self.place(function, getattr, "__code__", name, "{0}.__code__")
        code.is_read = True  # Reloading in a notebook replaces it.
        for part in ("__defaults__", "__kwdefaults__"):
            if getattr(function, part):
                self.through(self.place(function, getattr, part, f"{name}.{part}", f"{{0}}.{part}"))

    def _read(self, function: types.FunctionType, known: dict[str, Any], is_users: bool) -> None:
        reading, cells = read_code(function.__code__, is_users), _cells_of(function)
        own = _as_ours if not is_users else _of_fields if is_from_dataclass(function) else _as_it_is
        # In `super().__init__()`, the class that is being made has brought that method in.
        self.loosen(
            own((*reading.names - ({"__init__"} & {function.__name__}),)), is_users=is_users
        )
        self.assigned |= reading.assigned
        self.all_names |= reading.names
        self.all_assigned |= reading.assigned
        if is_users:
            self.users_names.update(reading.names, *(use.path for use in reading.uses))
        rebound = {use.variable for use in reading.uses if use.is_assigned and not use.path}
        for use in reading.uses:
            scope, variable, path, is_assigned = use._replace(path=own(use.path))
            if own is _of_fields and use.path[:1] in (("__class__",), ("__setattr__",)):
                continue
            self.all_names.update((variable, *path) if scope != "parameter" else path)
            if is_assigned and (path or scope != "parameter"):
                self.all_assigned.add((variable, *path)[-1])
            if variable in ("super", "__class__") and known:  # `super()` passes `self` on.
                self.reach(next(iter(known.values())), "self")
            if scope == "parameter":
                if variable not in known or variable in rebound:
                    self.loosen(path, is_assigned and bool(path), is_users)
                if variable in known:
                    path, is_assigned = ((), False) if variable in rebound else (path, is_assigned)
                    self.reach(known[variable], variable, path, is_assigned)
            elif scope == "closure":
                if variable != "__class__" or path:
                    ways = "{0}.cell_contents", set_cell
                    place = self.place(cells[variable], get_cell, variable, variable, *ways)
                    self.through(place, path, is_assigned)
            elif is_users:
                self._global(function, use)
            else:
                self._our_global(function, use)
        for name in reading.imports if is_users else ():
            self._import(name, function)

    def variable(self, entries: dict[str, Any], name: str, label: str) -> Place:
        """Of a module."""
        return self.place(entries, get_entry, name, label, "{0}[{1}]", set_entry)

    def _global(self, function: types.FunctionType, use: Use) -> None:
        _, name, path, is_assigned = use
        for entries in (function.__globals__, cast(Any, function).__builtins__):
            self.through(self.variable(entries, name, name), path, is_assigned)
            if name in entries or (is_assigned and not path):
                return

    def _our_global(self, function: types.FunctionType, use: Use) -> None:
        """It never changes, but the code of a function may take more attributes."""
        value = function.__globals__.get(use.variable, vars(builtins).get(use.variable))
        path = use.path
        while path and isinstance(value, types.ModuleType):
            value, path = vars(value).get(path[0]), path[1:]
        if type(value) is types.FunctionType and reads_objects(module_of(value)):
            self.later(self.call, value, use.variable)
        elif use.variable in _REGISTRIES:
            self.use(value, use.variable)
        elif value is super:
            self.names.add("super")
        elif value is getattr or value is setattr or value is vars:
            self.names.add(MEMBERS)

    def _import(self, name: str, function: types.FunctionType) -> None:
        package = function.__globals__.get("__package__")
        if name.startswith(".") and not package:
            return  # The statement will raise.
        parts = importlib.util.resolve_name(name, package).split(".")
        for length in range(1, len(parts) + 1):
            name = ".".join(parts[:length])
            place = self.variable(sys.modules, name, name)
            if place.before is ABSENT:
                reason = (
                    f"it can reach `{module_of(function)}.{function.__qualname__}`, which may "
                    f"import {name}. Use that outside the function, or import {name} first"
                )
                self.give_up(reason, may_pass=True)
            self.through(place)

    def custom_op(self, op: Primitive, label: str) -> None:
        """One whose code cannot be followed is called as it is, and so needs no guards."""
        for part in ("forward", "rules"):
            self.place(op, getattr, part, label, f"{{0}}.{part}").is_read = True
        functions = [x.function if isinstance(x, Isolated) else x for x in (op.forward, *op.rules)]
        if op not in self.ops:
            own = self.ops[op] = Survey()
            own.ops = self.ops  # A rule may call its own op.
            for function in functions:
                own.use(function, op.name)
            own.finish()
        for function in functions if self.ops[op].can_be_traced else ():
            self.use(function, op.name)

    @property
    def can_be_traced(self) -> bool:
        """Of an op, whose printing is to happen at every call."""
        return self.obstacle is None and self.printing is None


def _as_it_is(path: Path) -> Path:
    return path


def _of_fields(path: Path) -> Path:
    """A dataclass's own methods go round `__setattr__` only to fill a new, frozen instance."""
    return tuple(name for name in path if name not in _SETS_ANY)


@functools.lru_cache(maxsize=4096)
def _as_ours(path: Path) -> Path:
    return tuple(MEMBERS if name in (ANY, *_SEES_ALL) else name for name in path)


def _cells_of(function: types.FunctionType) -> dict[str, types.CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
