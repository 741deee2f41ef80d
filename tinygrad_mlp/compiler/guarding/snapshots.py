"""The objects that are compared by what they hold, and the comparison."""

import array
import contextvars
import functools
import gc
import operator
import pickle
import random
import re
import sys
import threading
import types
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.tensor import Tensor
from .libraries import native_base

Reader = Callable[[Any], list[Any]]
"""Gives the parts of an object. A part that is made anew at each reading must be an atom."""

ABSENT: Any = object()
"""Stands for a variable or attribute that does not exist."""

_ATOMS = (int, float, complex, str, bytes, range, np.generic, np.dtype, re.Pattern)
_ATOM_MODULES = ("datetime", "decimal", "fractions")
PLAIN_ATOMS = frozenset({type(None), bool, int, float, str})


def is_atom(kind: type) -> bool:
    """Whether instances never change, so that one serves as well as an equal one."""
    if kind in PLAIN_ATOMS or kind.__module__ in _ATOM_MODULES:
        return kind.__name__ != "Context"  # The decimal module's settings.
    return issubclass(kind, _ATOMS) and not issubclass(kind, np.void) and not kind.__dictoffset__


def is_data(value: Any) -> bool:
    """Whether it is an array, or something like a pandas object that converts to one."""
    # The pair that `max(dim=)` gives has the method only to refuse it.
    return hasattr(type(value), "__array__") and not issubclass(type(value), Tensor | tuple)


class Snapshot:
    """What an object held at one time. Each part is an object or a Snapshot in turn."""

    def __init__(self, value: Any, read: Reader, parts: list[Any]) -> None:
        self.kind, self.read, self.parts = type(value), read, parts
        self.only: Any = None  # The object itself, if an equal one would not do.


def same(value: Any, before: Any) -> bool:
    """Whether `value` would make a traced function do what `before`, or its snapshot, did."""
    if value is before:
        return True
    if type(before) is Snapshot:
        is_alike = type(value) is before.kind and (before.only is None or before.only is value)
        return is_alike and all_same(before.read(value), before.parts)
    kind = type(value)
    if kind is not type(before):
        return False
    if kind in (int, str, bytes, types.MethodType, types.BuiltinMethodType):
        return bool(value == before)
    if issubclass(kind, np.generic) and is_atom(kind):
        return bool(value.dtype == before.dtype and value.tobytes() == before.tobytes())
    # By text, since NaN differs from itself, and −0.0 equals 0.0.
    return is_atom(kind) and repr(value) == repr(before)


def all_same(now: list[Any], before: list[Any]) -> bool:
    if len(now) != len(before):
        return False
    return all(map(operator.is_, now, before)) or all(map(same, now, before))


def _array(value: Any) -> list[Any]:
    data = np.asarray(value)
    items = data.ravel().tolist() if data.dtype == object else [data.tobytes()]
    return [data.dtype, *data.shape, *data.strides, *items]


def _pandas(value: Any) -> list[Any]:
    parts = _array(value)
    for axis in getattr(value, "axes", ()):
        parts += [*axis.names, *map(repr, axis)] if axis.dtype.kind == "O" else _array(axis)
    own = [x for item in vars(value).items() if not item[0].startswith("_") for x in item]
    name = getattr(value, "name", None) if value.ndim == 1 else None
    return [*parts, *own, name, getattr(value, "attrs", None)]


def _cached(wrapper: Any) -> list[Any]:
    """The function, keys and results of an `lru_cache`, in an order that a hit does not change."""
    return sorted(gc.get_referents(wrapper), key=id)


def _items(base: Any) -> Reader:
    return lambda value: [*base.__iter__(value)]


def _bytes(value: Any) -> list[Any]:
    view = memoryview(value)
    return [view.format, *(view.shape or ()), view.tobytes()]


# They go through the class in C, since a subclass's methods may show something else.
_READERS: dict[type, Reader] = {
    **{base: _items(base) for base in (list, tuple, set, frozenset)},
    dict: lambda x: [*dict.keys(x), *dict.values(x)],
    OrderedDict: lambda x: [*OrderedDict.keys(x), *OrderedDict.values(x), vars(x)],
    defaultdict: lambda x: [*dict.keys(x), *dict.values(x), x.default_factory],
    deque: lambda x: [*deque.__iter__(x), x.maxlen],
    **dict.fromkeys((bytearray, array.array, memoryview), _bytes),
    **dict.fromkeys((types.SimpleNamespace, threading.local), lambda x: [vars(x)]),
    slice: lambda x: [x.start, x.stop, x.step],
    contextvars.ContextVar: lambda x: [x.get(ABSENT), *gc.get_referents(x)],  # With its default.
    weakref.ref: lambda x: [weakref.ref.__call__(x)],
    types.CellType: gc.get_referents,
    type(functools.cache(abs)): _cached,
}


def reader_for(value: Any) -> Reader | None:
    """How to read its parts, if it is compared by them."""
    kind = type(value)
    if kind in _READERS:
        return _READERS[kind]
    base = native_base(kind)
    if is_data(value):
        if any(each.__module__.partition(".")[0] == "pandas" for each in kind.__mro__):
            return _pandas
        return None if base is object else _array
    return _READERS.get(tuple if issubclass(kind, tuple) else base)


def generator_reader(value: Any) -> Reader | None:
    """How to read its position, if it is a random generator."""
    if issubclass(type(value), random.Random):
        return lambda x: [pickle.dumps(random.Random.getstate(x))]
    module = sys.modules.get("numpy.random")  # Importing it takes time.
    names = ("Generator", "RandomState", "BitGenerator", "SeedSequence")
    if module and issubclass(type(value), tuple(getattr(module, name) for name in names)):
        return lambda x: [pickle.dumps(x.__reduce__()[1:])]
    return None


def rewinder(generator: Any) -> Callable[[], object]:
    """What puts a random generator back to its present position."""
    if isinstance(generator, random.Random):
        return functools.partial(
            random.Random.setstate, generator, random.Random.getstate(generator)
        )
    if isinstance(generator, np.random.RandomState):
        return functools.partial(generator.set_state, generator.get_state(legacy=False))
    bits = getattr(generator, "bit_generator", generator)
    if isinstance(bits, np.random.BitGenerator):
        return functools.partial(setattr, bits, "state", bits.state)
    return lambda: None  # A SeedSequence cannot go back.
