"""Taking the stand-ins off again, wherever a call has left them.

One that is out of reach, as in a suspended generator, goes on acting as what it is around.
"""

import types
from collections import deque
from collections.abc import Container, Iterable
from typing import Any

from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ...nn.rehearsal import refill
from ...ops.stand_ins import Proxy
from ..guarding.places import (
    ABSENT,
    dict_of,
    get_attribute,
    get_cell,
    is_atom,
    set_attribute,
    set_cell,
    set_entry,
    slots_of,
)
from .recorder import Recorder

_HOLD_NONE = (type, types.ModuleType, Primitive)


class Restorer:
    """It goes through the objects that it is given, and the new ones that those lead to."""

    def __init__(self, recorder: Recorder, old: Container[int], tuples: dict[int, Any]) -> None:
        self._recorder, self._old, self._tuples = recorder, old, tuples
        self._seen: dict[int, Any] = {}
        self._pending: list[Any] = []

    def restore(self, value: Any, inside: Iterable[Any] = ()) -> Any:
        """`value` without stand-ins. The objects `inside` lose theirs too, though they are old."""
        self._pending += inside
        value = self._real(value)
        while self._pending:
            self._mend(self._pending.pop())
        return value

    def _real(self, value: Any) -> Any:
        kind = type(value)
        if issubclass(kind, Proxy):
            return value._track.actual if value._track.recorder is self._recorder else value
        if id(value) in self._tuples:
            return self._tuples[id(value)][0]
        if id(value) in self._old or id(value) in self._seen or issubclass(kind, _HOLD_NONE):
            return value
        if issubclass(kind, tuple):
            items = [self._real(item) for item in tuple.__iter__(value)]
            if any(new is not old for new, old in zip(items, tuple.__iter__(value), strict=True)):
                new = tuple.__new__(kind, items) if hasattr(kind, "_make") else kind(items)
                self._tuples[id(value)] = new, value
                return new
        elif not is_atom(value):
            self._seen[id(value)] = value
            self._pending.append(value)
        return value

    def _mend(self, holder: Any) -> None:
        if isinstance(holder, dict | list):
            entries = dict.items(holder) if isinstance(holder, dict) else enumerate(holder)
            for key, value in list(entries):
                if (new := self._real(value)) is not value:
                    set_entry(holder, key, new)
        if isinstance(holder, dict) and any(isinstance(key, Proxy) for key in list(holder)):
            refill(holder, {self._real(key): value for key, value in holder.items()})
        elif isinstance(holder, deque | set):
            refill(holder, list(map(self._real, holder.copy())))
        elif isinstance(holder, types.FunctionType):
            self._pending += [x for x in holder.__closure__ or () if id(x) not in self._old]
        elif isinstance(holder, types.CellType):
            if (new := self._real(value := get_cell(holder))) is not value:
                set_cell(holder, None, new)
        elif isinstance(holder, types.MethodType):
            self._real(holder.__self__)
        elif isinstance(holder, BaseException):
            holder.args = self._real(holder.args)
        if id(holder) in self._old and not isinstance(holder, Tensor):
            return  # Its attributes have places of their own.
        for name in (*dict_of(holder), *slots_of(type(holder))):
            value = ABSENT if name == "__weakref__" else get_attribute(holder, name)
            if (new := self._real(value)) is not value:
                set_attribute(holder, name, new)
