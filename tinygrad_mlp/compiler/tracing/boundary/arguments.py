"""A call's arguments. The arrays among them become inputs, and all else is guarded."""

import copy
import inspect
from typing import Any, NamedTuple

from ....ops.trees import maker
from ...guarding.guards import item_label
from ...guarding.snapshots import all_same, same
from ...program import Uncompilable
from ..state import State
from ..watching import reporting_to
from .array_arguments import ArrayArguments


class _Copy(NamedTuple):
    """A list or dict that the function gets in place of one with arrays in it."""

    label: str
    original: Any
    loaded: Any
    parts: list[Any]  # Of `loaded`, before the call.


class Arguments:
    def __init__(self, state: State, arrays: ArrayArguments) -> None:
        self._state, self._guards = state, state.guards
        self.arrays = arrays
        self.paths: dict[int, str] = {}  # By id: source for the original of what the function got.
        self._given: tuple[Any, Any] = ((), {})
        self._loaded: list[Any] = []  # So that those ids stay in use.
        self._copies: list[_Copy] = []

    def load(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """What to call the function with."""
        try:
            parameters = inspect.signature(function).parameters.values()
        except ValueError:  # A function written in C.
            parameters = {}.values()
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        names += ["x"] * len(args)
        self._guards.add(f"len(args) == {len(args)}")
        self._given = (args, kwargs)
        loaded = [self._load(f"args[{i}]", x, names[i], names[i]) for i, x in enumerate(args)]
        if not kwargs:
            self._guards.add("not kwargs")
            return loaded, {}
        self._guards.add(f"[*kwargs] == {self._guards.bind([*kwargs])}")
        bind = self._guards.bind
        return loaded, {k: self._load(f"kwargs[{bind(k)}]", x, k, k) for k, x in kwargs.items()}

    def _load(self, path: str, value: Any, name: str, label: str) -> Any:
        if self.arrays.is_input(value):
            with reporting_to(self._state):
                value = self.arrays.load(path, value, name)
        elif self._holds_inputs(value):
            value = self._load_container(path, value, name, label)
        else:
            self._guards.variables.setdefault(id(value), name)
            self._state.reach.require(path, value, label)
            if id(value) not in self._state.reach.snapshots:
                return value
        self.paths[id(value)] = path
        self._loaded.append(value)
        return value

    def _holds_inputs(self, value: Any, inside: tuple[int, ...] = ()) -> bool:
        if not isinstance(value, list | tuple | dict) or id(value) in inside:
            return False
        items = value.values() if isinstance(value, dict) else value
        inside = (*inside, id(value))
        return any(self.arrays.is_input(x) or self._holds_inputs(x, inside) for x in items)

    def _load_container(self, path: str, value: Any, name: str, label: str) -> Any:
        """A copy with traced values in it."""
        guards, reach, kind = self._guards, self._state.reach, type(value)
        keys: Any = [*value] if isinstance(value, dict) else range(len(value))
        guards.require_keys(guards.local(path), kind, keys, label)
        reach.follow(kind, kind.__name__)
        is_own_dict = bool(kind.__dictoffset__) and vars(value) is value  # So `x.a` is `x["a"]`.
        if is_own_dict:
            guards.add(f"vars({path}) is {path}", label)
        elif kind.__dictoffset__:
            reach.require(f"vars({path})", vars(value), f"vars({label})")
        items = [
            self._load(
                f"{path}[{guards.bind(key)}]", value[key], f"{name}_{key}", item_label(label, key)
            )
            for key in keys
        ]
        if isinstance(value, tuple):
            return maker(value)(items)
        loaded = copy.copy(value)
        if is_own_dict:
            object.__setattr__(loaded, "__dict__", loaded)
        for key, item in zip(keys, items, strict=True):
            loaded[key] = item
        self._copies.append(_Copy(label, value, loaded, _parts(loaded)))
        return loaded

    def finish(self) -> list[Any]:
        """Check what the function has done with them. Returns the containers that it changed."""
        self.arrays.check_labels(*self._given)
        self.arrays.finish(reads_names="name" in self._state.reach.namespaces.names)
        reach, originals = self._state.reach, [id(each.original) for each in self._copies]
        changed = []
        for label, original, loaded, parts in self._copies:
            snapshot = reach.snapshots.get(id(original))
            has_changed = not all_same(_parts(loaded), parts)
            changed += [loaded] * has_changed
            is_shared = snapshot is not None or originals.count(id(original)) > 1
            if is_shared and (has_changed or (snapshot and not same(original, snapshot))):
                raise Uncompilable(
                    f"it changes its argument `{label}` and also holds that under another name. "
                    "Change a copy of it"
                )
        return changed


def _parts(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else [*container]
