"""What a call leaves behind: its writes to state and its return value, as source code."""

import collections
import enum
import sys
import types
from typing import Any

from ....core.node import Node
from ....core.tensor import Tensor
from ....nn.rehearsal import refill
from ....ops.trees import maker
from ...guarding.libraries import is_stream, native_base
from ...guarding.snapshots import ABSENT, is_atom, is_data
from ..state import State
from .arguments import Arguments
from .outputs import Outputs, Write

# New objects of these classes, and of their subclasses, are made again as `copy.copy` would.
_REBUILT = (
    *(object, list, tuple, dict, set, frozenset, bytearray, slice, types.SimpleNamespace),
    *(collections.OrderedDict, collections.defaultdict, collections.deque),
)


class Results:
    """`lines` store the program's outputs and return the function's result.

    An object that was there before the call is that very object. One that the function has made is
    made anew at each call.
    """

    def __init__(self, state: State, arguments: Arguments, returned: Any) -> None:
        self.outputs = outputs = Outputs(state.tensors)
        self._guards, self._reach = state.guards, state.reach
        self._paths = arguments.paths
        self._sources: dict[int, str] = {}  # By id: the variable for each object.
        self._kept: list[Any] = []  # So that those ids stay in use.
        self._unfinished: set[int] = set()  # To notice an object that contains itself.
        self._made: list[str] = []
        stores = [self._refilled(container) for container in arguments.finish()]
        writes = state.writes()
        stores += [f"{write.target} = {self._stored(write)}" for write in writes]
        stores += state.tensors.last_lines
        result = self._source(returned)
        self.targets = {write.target for write in writes}
        self.returned = outputs.position(returned)  # If it is one of the program's outputs.
        self.keeps_inputs = outputs.keeps_inputs or not self._paths.keys().isdisjoint(self._sources)
        self.lines = [*outputs.lines, *self._made, *stores, f"return {result}"]
        self._kept.clear()

    def _refilled(self, container: Any) -> str:
        """Source that gives an argument the contents of the copy that the function has changed."""
        contents = dict(container) if isinstance(container, dict) else list(container)
        self._kept.append(contents)
        return f"{self._guards.bind(refill)}({self._source(container)}, {self._source(contents)})"

    def _stored(self, write: Write) -> str:
        is_output = self.outputs.is_output(write.value) and not self._is_old(write.value)
        return self.outputs.stored(write) if is_output else self._source(write.value)

    def _is_old(self, value: Any) -> bool:
        return id(value) in self._reach.objects

    def _source(self, value: Any) -> str:
        bind, kind = self._guards.bind, type(value)
        if id(value) in self._sources:
            return self._sources[id(value)]
        if id(value) in self._paths:
            return self._variable(value, self._paths[id(value)])
        if kind is tuple:
            return f"({''.join(f'{self._source(item)}, ' for item in value)})"
        if self._is_old(value):
            if (snapshot := self._reach.snapshots.get(id(value))) is not None:
                self._guards.require_identity(snapshot, value)
            return bind(value)
        if self.outputs.is_output(value):
            return self.outputs.source(value)
        if is_atom(kind) or _is_shared(value):
            return bind(value)
        is_known = native_base(kind) in _REBUILT and not is_data(value)
        if not is_known or id(value) in self._unfinished:
            self._reach.obstacles.append(
                f"it returns or stores a new {kind.__name__}, which cannot be made again. Return "
                "numbers, arrays and Tensors, in containers or dataclasses, and make it outside"
            )
            return bind(value)
        self._unfinished.add(id(value))
        self._kept.append(value)
        return self._variable(value, self._rebuilt(value))

    def _variable(self, value: Any, source: str) -> str:
        """Get it before anything is stored, and only once."""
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
    if value is ABSENT or value is ... or value is NotImplemented or is_stream(value):
        return True
    if isinstance(value, Tensor | Node | types.ModuleType):
        return True
    if isinstance(value, enum.Enum):
        return _is_shared(type(value))
    # A class or function that its module has under its name. Any other was made during the call.
    is_named = issubclass(type(value), (type, types.FunctionType, types.BuiltinFunctionType))
    module = sys.modules.get(value.__module__) if is_named else None
    return module is not None and vars(module).get(value.__name__) is value
