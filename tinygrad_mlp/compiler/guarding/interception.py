"""Intercepting attribute access, by patching classes for the length of a trace.

That costs nothing at other times, and other threads pass straight through.
"""

import sys
import types
from contextvars import ContextVar
from typing import Any, Protocol

from ...core.mode import context_variable
from .libraries import native_base
from .snapshots import ABSENT
from .undo import Undo


class Listener(Protocol):
    def reading(self, owner: Any, name: str, module: Any) -> Any:
        """Code in `module` reads an attribute. Gives what it should get instead, or ABSENT."""

    def changing(self, owner: Any, name: str, is_deleted: bool) -> None: ...


listener: ContextVar[Listener | None] = context_variable("listener", None)

_originals: dict[int, Any] = {}  # By the id of each replacement. Only one trace runs at a time.


def patch(cls: type, name: str, replacement: Any, cleanup: Undo) -> None:
    original = vars(cls).get(name, ABSENT)

    def restore() -> None:
        if original is not ABSENT:
            type.__setattr__(cls, name, original)
        elif name in vars(cls):
            type.__delattr__(cls, name)
        _originals.pop(id(replacement), None)

    cleanup.add(restore)
    _originals[id(replacement)] = original
    type.__setattr__(cls, name, replacement)  # A metaclass may forbid or record a plain setattr.


def unpatched(value: Any) -> Any:
    """What a class had before this value: itself, unless it is a replacement."""
    return _originals.get(id(value), value)


def inherited(cls: type, name: str, start: type | None = None) -> Any:
    """What a class or its bases, from `start` on, have under a name. No descriptor is run."""
    bases = cls.__mro__
    for base in bases[bases.index(start or cls) :]:
        if (value := unpatched(vars(base).get(name, ABSENT))) is not ABSENT:
            return value
    return ABSENT


def intercept(cls: type, cleanup: Undo) -> None:
    """Tell the listener of each access to an attribute of the instances of a class."""
    if id(vars(cls).get("__delattr__")) in _originals:
        return

    def __getattribute__(owner: Any, name: str) -> Any:
        if (current := listener.get()) is not None:
            value = current.reading(owner, name, sys._getframe(1).f_globals.get("__name__"))
            if value is not ABSENT:
                return value
        return inherited(type(owner), "__getattribute__", cls)(owner, name)

    def __setattr__(owner: Any, name: str, value: Any) -> None:
        if (current := listener.get()) is not None:
            current.changing(owner, name, is_deleted=False)
        inherited(type(owner), "__setattr__", cls)(owner, name, value)

    def __delattr__(owner: Any, name: str) -> None:
        if (current := listener.get()) is not None:
            current.changing(owner, name, is_deleted=True)
        inherited(type(owner), "__delattr__", cls)(owner, name)

    for hook in (__getattribute__, __setattr__, __delattr__):
        patch(cls, hook.__name__, hook, cleanup)


class Stored:
    """What an object keeps in its dict and its slots, reached without running its class's code."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        self._get: Any = native_base(type(owner)).__getattribute__

    @property
    def entries(self) -> Any:
        """Its dict."""
        try:
            return self._get(self.owner, "__dict__")
        except AttributeError:
            return {}

    def names(self) -> list[str]:
        members = [item for base in type(self.owner).__mro__ for item in vars(base).items()]
        slots = [name for name, member in members if type(member) is types.MemberDescriptorType]
        return [*self.entries, *slots]

    def __getitem__(self, name: str) -> Any:
        if type(slot := inherited(type(self.owner), name)) is not types.MemberDescriptorType:
            return self.entries.get(name, ABSENT)
        try:
            return slot.__get__(self.owner)
        except AttributeError:
            return ABSENT

    def __setitem__(self, name: str, value: Any) -> None:
        if type(slot := inherited(type(self.owner), name)) is types.MemberDescriptorType:
            slot.__set__(self.owner, value)
            if value is ABSENT:
                slot.__delete__(self.owner)
        elif value is ABSENT:
            self.entries.pop(name, None)
        else:
            self.entries[name] = value
