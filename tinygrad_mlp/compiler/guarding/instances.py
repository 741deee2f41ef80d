"""What classes and their instances lead to: attributes, and the code of methods."""

from __future__ import annotations

import argparse
import enum
import threading
import types
from collections import deque
from collections.abc import Callable
from contextlib import ContextDecorator
from typing import TYPE_CHECKING, Any

from ...core.conversion import PLAIN
from ...core.tensor import Tensor
from ...nn import Module, Parameter
from ...ops.hooks import of_holder
from ...ops.slots import node_of, owner_of
from ...optim import Optimizer
from . import libraries as lib
from .bytecode import ANY, MEMBERS, Path
from .libraries import is_library_class, is_native, package_of
from .places import (
    ABSENT,
    Place,
    dict_of,
    get_attribute,
    inherited,
    is_atom,
    is_name,
    keys_of,
    set_attribute,
    slots_of,
)

if TYPE_CHECKING:
    from .survey import Survey

_NESTINGS = (list, tuple, dict, deque, set, frozenset)
RECORDS = (types.SimpleNamespace, argparse.Namespace, threading.local)
C_DESCRIPTORS = (
    *(types.GetSetDescriptorType, types.MemberDescriptorType, types.ClassMethodDescriptorType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType),
)
_HOOKS = ("__getattribute__", "__getattr__", "__setattr__", "__delattr__")
_MAKERS = ("__init__", "__new__", "__post_init__")
_NEVER_RUN = {"__del__", "__init_subclass__", "__class_getitem__", "__set_name__", "__replace__"}
_NEVER_RUN |= {"__annotate__", "__annotate_func__", "__dict__", "__weakref__"}
_READ_SETTINGS = {"__call__", "__getitem__", "__iter__", "__len__", "__get__", "__init__"}
"""Of our own special methods, those that read more than an object's parameters and layers."""


@lib.per_class
def is_read(cls: type) -> bool:
    """Whether its code is read, so that only the attributes which that names count."""
    return cls in RECORDS or (all(map(_is_read_itself, _bases(cls))) and not is_native(cls))


def _is_read_itself(cls: type) -> bool:
    is_abstract = package_of(cls.__module__) in ("abc", "typing")
    return is_abstract or not is_library_class(cls) or lib.reads_objects(cls.__module__)


def _bases(cls: type) -> list[type]:
    return [base for base in cls.__mro__ if not is_native(base) and base not in RECORDS]


def _users_bases(cls: type) -> list[type]:
    return [base for base in _bases(cls) if not is_library_class(base)]


def has_hooks(cls: type) -> bool:
    """Whether the user's code decides what an attribute means."""
    hooks = [vars(base).get(name) for base in _users_bases(cls) for name in _HOOKS]
    return any(hook is not None and not lib.is_from_dataclass(hook) for hook in hooks)


def is_special(name: Any) -> bool:
    return type(name) is not str or (name.startswith("__") and name.endswith("__"))


def _class_stays(survey: Survey, cls: type) -> None:
    """No base, and no name in a user's class, may come or go."""
    if _users_bases(cls) and survey.is_first("class", id(cls)):
        survey.place(cls, getattr, "__mro__", cls.__name__, "{0}.__mro__").is_read = True
        for base in _users_bases(cls):
            survey.parts(base, keys_of, base.__name__, "[*{0}.__dict__]")


def use_class(survey: Survey, cls: type, label: str) -> None:
    """Code can make instances, and call their methods."""
    if is_library_class(cls) and not (survey.trusts(cls, label) and is_read(cls)):
        return
    if not is_library_class(type(cls)):
        use_instance(survey, cls, label)
    members: Any = cls.__members__ if isinstance(cls, enum.EnumType) else {}
    for name, member in members.items():
        survey.use(member, f"{cls.__name__}.{name}")
    _methods(survey, cls, lambda name: _in_class(survey, cls, (name,), ABSENT), _MAKERS)


def _methods(survey: Survey, cls: type, follow: Callable[[str], None], more: Path = ()) -> None:
    """Follow those names in a class that code takes of unknown values, or that Python calls."""
    _class_stays(survey, cls)
    names, special, users = set[str](), set[str](), set[str]()
    for base in filter(_is_read_itself, _bases(cls)):
        entries = vars(base)
        found = {x for x in entries if is_special(x) and hasattr(type(entries[x]), "__get__")}
        special |= found & _READ_SETTINGS if is_library_class(base) else found
        names |= entries.keys()
        users |= set() if is_library_class(base) else {x for x in entries if not is_special(x)}
    special -= {*_NEVER_RUN, *_MAKERS} - {*more}
    seen: set[tuple[str, bool]] = set()

    def look() -> None:
        wanted = special | (names & survey.names) | (names & survey.assigned)
        wanted |= users if more and ANY in survey.assigned else set()  # Of the class itself.
        for name in sorted(wanted | users if ANY in survey.names else wanted):
            if (key := (name, "super" in survey.names)) not in seen:
                seen.add(key)
                follow(name)

    survey.expose(look)


def take_of_class(survey: Survey, cls: type, path: Path, is_assigned: bool) -> None:
    is_known = inherited(cls, path[0]) is not ABSENT or path[0] in ("__name__", "__qualname__")
    if is_assigned or not is_known or not is_library_class(type(cls)):
        survey.loosen(path, is_assigned)
        survey.reach(cls, cls.__name__)
    if not is_library_class(cls) or survey.trusts(cls, cls.__name__):
        _in_class(survey, cls, path, ABSENT)


def _in_class(
    survey: Survey, cls: type, path: Path, instance: Any, is_assigned: bool = False
) -> None:
    """Follow what a class has under `path[0]`, for an instance if one is known."""
    name, rest = path[0], path[1:]
    _class_stays(survey, cls)
    owners = [base for base in _bases(cls) if name in vars(base)]
    for owner in [cls, *owners[1:]] if "super" in survey.names else [cls]:
        found, label = inherited(owner, name), f"{owner.__name__}.{name}"
        kind, given = type(found), [] if instance is ABSENT else [instance]
        if not owners or kind in C_DESCRIPTORS or kind.__name__ == "_tuplegetter":
            survey.loosen(rest, is_assigned and bool(rest))
            continue
        is_plain = kind in (types.FunctionType, property) or not hasattr(kind, "__get__")
        is_plain = is_plain and is_name(name) and is_library_class(type(owner))
        place = survey.place(owner, inherited, name, label, f"{{0}}.{name}" if is_plain else None)
        # What is private to our own classes is not the user's to replace.
        home = next(x for x in owners if vars(x)[name] is found)
        is_private = name.startswith("_") and is_library_class(home)
        if kind is types.FunctionType:
            is_private &= lib.is_library(lib.module_of(found)) and not found.__closure__
        if not hasattr(kind, "__get__"):
            if not is_private:
                survey.through(place, rest, is_assigned and bool(rest))
            continue
        place.is_read |= not is_private
        survey.loosen(rest, is_assigned and bool(rest))
        if kind is types.FunctionType:
            survey.call(found, label, *given)
            if rest:
                survey.reach(found, label)
        elif kind is classmethod and type(found.__func__) is types.FunctionType:
            survey.call(found.__func__, label, cls)
        elif kind is property and type(found.fget) is types.FunctionType and not is_assigned:
            survey.call(found.fget, label, *given)
        else:
            survey.use(found, label)
            if kind is not staticmethod:
                survey.use(given[0] if given else cls, label.partition(".")[0].lower())


# Instances.


def type_stays(survey: Survey, value: Any, label: str, always: bool = False) -> None:
    if always or _users_bases(type(value)) or isinstance(value, Module):
        survey.place(value, _type, None, label, "type({0})").is_read = True


def _type(value: Any, _: object) -> type:
    return type(value)


def attribute(survey: Survey, owner: Any, name: str, label: str) -> Place:
    """The place in an object's own dict or slots."""
    cls, found = type(owner), type(inherited(type(owner), name))
    is_plain = type(inherited(cls, "__getattribute__")) is types.WrapperDescriptorType
    is_plain &= found is types.MemberDescriptorType or not hasattr(found, "__set__")
    source = None if not is_plain else f"{{0}}.{name}" if is_name(name) else "{0}.__dict__[{1}]"
    return survey.place(owner, get_attribute, name, f"{label}.{name}", source, set_attribute)


def take_of_instance(survey: Survey, owner: Any, path: Path, label: str, is_assigned: bool) -> None:
    name, rest, cls = path[0], path[1:], type(owner)
    if name == "__class__":
        return survey.reach(cls, cls.__name__, rest, is_assigned and bool(rest))
    if name in (ANY, MEMBERS, "__dict__"):
        survey.loosen(rest, is_assigned and bool(rest))
        if name == MEMBERS:
            return _members(survey, owner, label)
        _all_data(survey, owner, label)
        for each in {x for base in _users_bases(cls) for x in vars(base)} if name == ANY else ():
            if not is_special(each):
                _in_class(survey, cls, (each,), owner)
        return None
    if inherited(cls, name) is vars(object).get(name, ()):  # Such as `__reduce_ex__`.
        survey.loosen(path, is_assigned)
        return survey.reach(owner, label)
    place = attribute(survey, owner, name, label)
    survey.through(place, rest, is_assigned)
    is_hidden = place.before is not ABSENT or (is_assigned and not rest)
    if not is_hidden or hasattr(type(inherited(cls, name)), "__set__"):
        _in_class(survey, cls, path, owner, is_assigned)
    if place.before is ABSENT and inherited(cls, name) is ABSENT and hasattr(cls, "__getattr__"):
        survey.loosen(path, is_assigned)
        survey.reach(owner, label)


def _own_names(owner: Any) -> list[str]:
    slots = () if isinstance(owner, Tensor) else slots_of(type(owner))
    return [name for name in (*dict_of(owner), *slots) if not is_special(name)]


def _keys_stay(survey: Survey, owner: Any, label: str) -> None:
    if type(owner).__dictoffset__ or isinstance(owner, threading.local):
        is_plain = type(inherited(type(owner), "__getattribute__")) is types.WrapperDescriptorType
        survey.parts(owner, keys_of, label, "[*{0}.__dict__]" if is_plain else None)


def _all_data(survey: Survey, owner: Any, label: str) -> None:
    _keys_stay(survey, owner, label)
    for name in _own_names(owner):
        # Schedules move on, and a decorator from `contextlib` never uses its first generator.
        is_idle = isinstance(
            owner, {"_schedules": Optimizer, "gen": ContextDecorator}.get(name, ())
        )
        if not is_idle:
            survey.through(attribute(survey, owner, name, label))


def expose_attributes(survey: Survey, owner: Any, label: str) -> None:
    """Follow those of an object's own attributes that code takes of unknown values."""
    _keys_stay(survey, owner, label)
    own, is_tensor = {*_own_names(owner)}, isinstance(owner, Tensor)
    is_ours = any(lib.reads_objects(base.__module__) for base in type(owner).__mro__)

    def look() -> None:
        for name in sorted(own & survey.names):
            survey.through(attribute(survey, owner, name, label))
        if ANY in survey.names:
            _all_data(survey, owner, label)
        assigned = survey.assigned - {ANY} | (own if ANY in survey.assigned else set())
        takes_any = not isinstance(owner, Tensor | types.FunctionType)  # Or else its keys tell.
        for name in assigned if takes_any else assigned & own:
            attribute(survey, owner, name, label).is_assigned = True
        if MEMBERS in survey.names and is_ours and not is_tensor:
            _members(survey, owner, label)

    survey.expose(look)


def use_instance(survey: Survey, value: Any, label: str) -> None:
    cls = type(value)
    type_stays(survey, value, label)
    if not isinstance(value, type):
        expose_attributes(survey, value, label)
    if not (is_read(cls) or isinstance(value, Tensor | type)):
        _all_data(survey, value, label)
    for base in _bases(cls):
        if is_library_class(base) and not isinstance(value, (Tensor, *RECORDS)):
            survey.trusts(base, label)
    _methods(survey, cls, lambda name: _in_class(survey, cls, (name,), value))


def _members(survey: Survey, owner: Any, label: str) -> None:
    """What our own code finds when it looks through an object's attributes."""
    if not survey.is_first("members", id(owner)):
        return
    _keys_stay(survey, owner, label)
    buffers = getattr(owner, "_is_saved", None) if isinstance(owner, Module) else None
    for name in _own_names(owner):
        value = get_attribute(owner, name)
        is_tensor = isinstance(value, Tensor) if buffers is None else name in buffers
        place = attribute(survey, owner, name, label)
        if is_tensor or holds_members(value):
            survey.through(place)
        elif buffers is not None:
            is_changeable = isinstance(value, _NESTINGS) and not is_atom(value)
            other = survey.place(owner, _has_members, name, place.label)
            other.is_read, other.unless = True, None if is_changeable else place


def _has_members(owner: Any, name: str) -> bool:
    return holds_members(get_attribute(owner, name))


def holds_members(value: Any, inside: tuple[int, ...] = ()) -> bool:
    """Whether a module's search for its parameters and layers finds any in this value."""
    if isinstance(value, _NESTINGS):
        items = () if id(value) in inside else value.values() if isinstance(value, dict) else value
        if PLAIN.issuperset(map(type, items)):  # Such as a history of losses.
            return False
        return any(holds_members(item, (*inside, id(value))) for item in items)
    return isinstance(value, Module | Parameter) or type(value).__name__ == "Recomputed"


def use_tensor(survey: Survey, tensor: Tensor, label: str) -> None:
    """Its array and gradient become inputs, which is the business of `tracing`."""
    if _users_bases(type(tensor)):
        use_instance(survey, tensor, label)
    elif type(tensor).__dictoffset__:
        expose_attributes(survey, tensor, label)
    for hook in of_holder(tensor):
        survey.use(hook, "hook")
    if (node := node_of(tensor)) is not None and (owner := owner_of(node)) is not tensor:
        survey.use(owner, label)  # That one gets the gradient.

    def look() -> None:
        if "name" in survey.all_names:
            survey.place(tensor, getattr, "name", f"{label}.name", "{0}._name").is_read = True

    survey.expose(look)
