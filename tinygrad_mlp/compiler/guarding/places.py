"""Where objects keep things, how to read those without running users' code, and how to compare."""

import array
import contextvars
import functools
import gc
import keyword
import operator
import re
import types
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from .libraries import native_base, per_class

ABSENT: Any = type("Absent", (), {})()
"""Stands for a variable or attribute that does not exist."""

_ATOMS = (int, float, complex, str, bytes, range, np.number, np.bool_, np.dtype, re.Pattern)
_PLAIN_ATOMS = frozenset({type(None), bool, int, float, str, Fraction, type(...), type(ABSENT)})
_FUNCTIONS_OF_AN_OBJECT = (types.MethodType, types.BuiltinMethodType)


def is_atom(value: Any) -> bool:
    """Whether it never changes, so that an equal one serves as well."""
    kind = type(value)
    if kind in _PLAIN_ATOMS:
        return True
    if kind is tuple:
        return all(map(is_atom, value))
    return issubclass(kind, _ATOMS) and not kind.__dictoffset__


def same(now: Any, before: Any) -> bool:
    """Whether the one would make a function do what the other did."""
    kind = type(now)
    if now is before or kind is not type(before):
        return now is before
    if kind is tuple:
        return all_same(now, before)
    if kind in (int, str, bytes, *_FUNCTIONS_OF_AN_OBJECT):
        return bool(now == before)
    if issubclass(kind, np.generic):
        return bool(now.dtype == before.dtype and now.tobytes() == before.tobytes())
    return is_atom(now) and repr(now) == repr(before)  # NaN differs from itself, and −0.0 == 0.0.


def all_same(now: Any, before: Any) -> bool:
    if len(now) != len(before):
        return False
    return all(map(operator.is_, now, before)) or all(map(same, now, before))


@dataclass(eq=False)
class Place:
    """Where an object keeps a value: `get(owner, key)`. In source code, `{0}` and `{1}` are those.

    A place without a `key` is a list of parts that `get` makes anew, such as the keys of a dict.
    """

    owner: Any
    get: Callable[..., Any]
    key: Any
    label: str  # What the user calls it.
    source: str | None = None  # A quicker way than to call `get`.
    put: Callable[[Any, Any, Any], None] | None = None
    before: Any = field(init=False)
    unless: "Place | None" = None  # One that is quicker to check, and enough if it is unchanged.
    is_read: bool = False
    is_assigned: bool = False  # Whether the function's code may assign to it.
    is_argument: bool = False
    varies: bool = False  # Whether the program takes its value as an input.

    def __post_init__(self) -> None:
        self.before = self.now()

    @property
    def has_parts(self) -> bool:
        return self.key is ABSENT

    def now(self) -> Any:
        return self.get(self.owner) if self.has_parts else self.get(self.owner, self.key)

    @property
    def is_changed(self) -> bool:
        return not (all_same if self.has_parts else same)(self.now(), self.before)


@dataclass(eq=False)
class Holder:
    """An object that the function can reach, and those of its places that count."""

    value: Any
    label: str
    places: dict[Any, Place] = field(default_factory=dict)
    is_replaceable: bool = False
    """Whether another object would do as well, if it holds the same."""
    is_pinned: bool = False  # Whether it is reached by a way that no guard could take.


def is_name(name: Any) -> bool:
    """Whether it can follow a dot in source code."""
    return (
        type(name) is str and name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    )


# Reading and writing.


def inherited(cls: type, name: str) -> Any:
    """What a class or its bases have under a name. No descriptor is run."""
    for base in cls.__mro__:
        if name in (entries := vars(base)):
            return entries[name]
    return ABSENT


def dict_of(owner: Any) -> dict[Any, Any]:
    base: Any = native_base(type(owner))
    try:
        return base.__getattribute__(owner, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return {}


@per_class
def slots_of(cls: type) -> tuple[str, ...]:
    members = [
        item for base in cls.__mro__ if "__slots__" in vars(base) for item in vars(base).items()
    ]
    return tuple(name for name, member in members if type(member) is types.MemberDescriptorType)


def get_attribute(owner: Any, name: str) -> Any:
    """What an object keeps in its own dict or slots."""
    if name not in slots_of(type(owner)):
        return get_entry(dict_of(owner), name)
    try:
        return inherited(type(owner), name).__get__(owner)
    except AttributeError:
        return ABSENT


def set_attribute(owner: Any, name: str, value: Any) -> None:
    if name not in slots_of(type(owner)):
        set_entry(dict_of(owner), name, value)
    elif value is not ABSENT:
        inherited(type(owner), name).__set__(owner, value)
    elif get_attribute(owner, name) is not ABSENT:
        inherited(type(owner), name).__delete__(owner)


def get_entry(container: Any, key: Any) -> Any:
    """Of a dict, list or tuple, whatever a subclass makes of `container[key]`."""
    if isinstance(container, dict):
        return dict.get(container, key, ABSENT)
    base: Any = list if isinstance(container, list) else tuple
    return base.__getitem__(container, key) if key < base.__len__(container) else ABSENT


def set_entry(container: Any, key: Any, value: Any) -> None:
    if value is ABSENT:
        container.pop(key, None)
    else:
        (dict if isinstance(container, dict) else list).__setitem__(container, key, value)


def get_cell(cell: types.CellType, _: object = None) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has not been assigned yet.
        return ABSENT


def set_cell(cell: types.CellType, _: object, value: Any) -> None:
    cell.cell_contents = value
    if value is ABSENT:
        del cell.cell_contents


# Objects that count whole, as a list of their parts.


def keys_of(owner: Any) -> list[Any]:
    """The names of its attributes."""
    return [*(vars(owner) if isinstance(owner, type) else dict_of(owner))]


def _array(value: Any) -> list[Any]:
    data = np.asarray(value)
    items = data.ravel().tolist() if data.dtype == object else [data.tobytes()]
    return [data.dtype, data.shape, data.strides, *items]


def frame_parts(value: Any) -> list[Any]:
    """Of a pandas object."""
    dtypes = value.dtypes if value.ndim > 1 else [value.dtype]
    columns = [value.iloc[:, at] for at in range(value.shape[1])] if value.ndim > 1 else [value]
    parts = [*map(str, dtypes), *[part for column in columns for part in _array(column)]]
    for axis in getattr(value, "axes", ()):
        parts += [*axis.names, *map(repr, axis)] if axis.dtype.kind == "O" else _array(axis)
    return [*parts, value.name if value.ndim == 1 else None, repr(getattr(value, "attrs", None))]


def _items(base: Any) -> Callable[[Any], list[Any]]:
    return lambda value: [*base.__iter__(value)]


def _bytes(value: Any) -> list[Any]:
    return [(view := memoryview(value)).format, view.shape, view.tobytes()]


def _referents(value: Any) -> list[Any]:
    return sorted(gc.get_referents(value), key=id)  # A hit in a cache does not change this order.


# By the class in C, since a subclass's methods may show something else.
PARTS: dict[type, Callable[[Any], list[Any]]] = {
    **{base: _items(base) for base in (list, tuple, set, frozenset)},
    dict: lambda x: [*dict.keys(x), *dict.values(x)],
    OrderedDict: lambda x: [*OrderedDict.keys(x), *OrderedDict.values(x)],
    defaultdict: lambda x: [*dict.keys(x), *dict.values(x), x.default_factory],
    deque: lambda x: [*deque.__iter__(x), x.maxlen],
    np.ndarray: _array,
    **dict.fromkeys((bytearray, array.array), _bytes),
    slice: lambda x: [x.start, x.stop, x.step],
    contextvars.ContextVar: lambda x: [x.get(ABSENT), *gc.get_referents(x)],  # With its default.
    weakref.ref: lambda x: [weakref.ref.__call__(x)],
    functools.partial: lambda x: [x.func, x.args, x.keywords],
    property: lambda x: [x.fget, x.fset, x.fdel],
    **dict.fromkeys((staticmethod, classmethod), lambda x: [x.__func__]),
    **dict.fromkeys((type({}.keys()), type({}.values()), type({}.items())), _referents),
    **dict.fromkeys((types.MappingProxyType, types.CellType, operator.itemgetter), _referents),
    type(functools.cache(abs)): _referents,
}
