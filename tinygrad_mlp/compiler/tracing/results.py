"""What a call leaves behind: its writes to state and its return value, as source code."""

import collections
import dataclasses
import enum
import sys
import types
from typing import Any

from ...core.node import Node
from ...ops.trees import maker
from ..guarding.guards import Guards
from ..guarding.libraries import is_library_class, native_base
from ..guarding.places import ABSENT, Holder, get_attribute, is_atom
from ..program import Uncompilable
from .inputs import Inputs
from .outputs import Outputs, Write
from .tensors import Tensors

# New objects of these classes, and of their subclasses, are made again as `copy.copy` would.
_REBUILT = (
    *(object, list, tuple, dict, set, frozenset, bytearray, slice, types.SimpleNamespace),
    *(collections.OrderedDict, collections.defaultdict, collections.deque),
)
_CUSTOM_COPYING = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__new__")


class Results:
    """`lines` store the program's outputs and return the function's result.

    An object that was there before the call is that very object. One that the function has made is
    made anew at each call.
    """

    def __init__(
        self,
        old: dict[int, Holder],
        guards: Guards,
        inputs: Inputs,
        tensors: Tensors,
        writes: list[Write],
        returned: Any,
    ) -> None:
        self.outputs = outputs = Outputs(old, guards, inputs, tensors)
        self.writes = writes
        self._old, self._guards, self._tuples = old, guards, inputs.originals
        self._sources: dict[int, str] = {}  # By id: the variable for each new object.
        self._kept: list[Any] = []  # So that those ids stay in use.
        self._unfinished: set[int] = set()  # To notice an object that contains itself.
        self._made: list[str] = []
        stores = [*map(self._store, writes), *tensors.last_lines]
        self.stores_a_graph = any(not node.released for _, node in outputs.graphs)
        result = self._source(returned)
        self.returned = outputs.position(returned)  # If it is one of the program's outputs.
        self.lines = [*outputs.lines, *self._made, *stores, f"return {result}"]

    def _store(self, write: Write) -> str:
        place, guards = write.place, self._guards
        is_output = self.outputs.is_output(write.value)
        source = self.outputs.stored(write) if is_output else self._source(write.value)
        # Plain assignment would run a class's `__setattr__`, which the traced call has done.
        if place.source and place.get is not get_attribute and write.value is not ABSENT:
            return f"{guards.source(place)} = {source}"
        put, key = guards.bind(place.put), guards.bind(place.key)
        return f"{put}({guards.name(place.owner)}, {key}, {source})"

    def _source(self, value: Any) -> str:
        kind = type(value)
        if id(value) in self._sources:
            return self._sources[id(value)]
        if id(value) in self._tuples:
            value = self._tuples[id(value)][0]
        if self.outputs.is_output(value) or id(value) in self._old:
            return self.outputs.source(value)
        if is_atom(value) or _is_shared(value):
            return self._guards.bind(value)
        if kind is tuple:
            return f"({''.join(f'{self._source(item)}, ' for item in value)})"
        own = [
            vars(base)
            for base in kind.__mro__
            if not is_library_class(base) and not hasattr(base, "_make")
        ]
        is_custom = any(name in entries for entries in own for name in _CUSTOM_COPYING)
        is_known = native_base(kind) in _REBUILT and not hasattr(kind, "iloc")
        if (
            not is_known
            or (is_custom and not dataclasses.is_dataclass(kind))
            or id(value) in self._unfinished
        ):
            raise Uncompilable(
                f"it returns or stores a new {kind.__name__}, which cannot be made again. Return "
                "numbers, arrays and Tensors, in containers or dataclasses, and make it outside"
            )
        self._unfinished.add(id(value))
        self._kept.append(value)
        source = self._rebuilt(value)  # It is made before anything is stored, and only once.
        name = self._sources[id(value)] = f"made{len(self._made)}"
        self._made.append(f"{name} = {source}")
        return name

    def _rebuilt(self, value: Any) -> str:
        kind = type(value)
        if kind is list:
            return f"[{', '.join(map(self._source, value))}]"
        if kind is dict:
            entries = (f"{self._source(key)}: {self._source(item)}" for key, item in value.items())
            return f"{{{', '.join(entries)}}}"
        if isinstance(value, tuple) and hasattr(kind, "_make") and not kind.__dictoffset__:
            return f"{self._guards.bind(maker(value))}({self._source(tuple(value))})"
        make, args, state, items, pairs = (*value.__reduce_ex__(4), None, None, None)[:5]
        self._kept.append(parts := (args, state, items and [*items], pairs and [*pairs]))
        return f"{self._guards.bind(_rebuild)}({self._guards.bind(make)}, *{self._source(parts)})"


def _rebuild(make: Any, args: Any, state: Any, items: Any, pairs: Any) -> Any:
    """An object from what its `__reduce_ex__` gives, as in the pickle protocol."""
    made = make(*args)
    if state is not None and hasattr(type(made), "__setstate__"):
        made.__setstate__(state)
    elif state is not None:
        entries, slots = state if type(state) is tuple else (state, {})
        if entries:
            vars(made).update(entries)
        for name, value in slots.items():
            object.__setattr__(made, name, value)
    for item in items or ():
        made.append(item)
    for key, value in pairs or ():
        made[key] = value
    return made


def _is_shared(value: Any) -> bool:
    """Whether it outlives the call though no guard has led to it, as a library's functions do."""
    if value is NotImplemented or isinstance(value, Node | types.ModuleType):
        return True
    if isinstance(value, enum.Enum):
        return _is_shared(type(value))
    # A class or function that its module has under its name. Any other was made during the call.
    is_named = issubclass(type(value), (type, types.FunctionType, types.BuiltinFunctionType))
    module = sys.modules.get(value.__module__) if is_named else None
    return module is not None and vars(module).get(value.__name__) is value
