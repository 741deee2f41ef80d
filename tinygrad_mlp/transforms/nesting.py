"""Nested arguments: dataclasses as dicts of their fields, and a whole nesting as one vector."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any

import numpy as np

from ..core.conversion import StandIn
from ..core.tensor import Tensor
from ..ops.common import inexact, is_complex, operand
from ..ops.kinds import size_of
from ..ops.pairs import as_complex, as_real
from ..ops.trees import CONTAINERS, leaves, maker, map_leaves, rebuild

_COMMON = (np.ndarray, Tensor, float, type(None))


class _Fields(dict[str, Any]):
    """The fields of a dataclass that hold numbers. Its other fields stay in `original`."""

    original: Any

    def copy(self) -> "_Fields":
        fields = _Fields(self)
        fields.original = self.original
        return fields


def opened(tree: Any) -> Any:
    """The nesting with a dict in place of each dataclass, which `closed` turns back."""
    return map_leaves(_opened_leaf, tree)


def _opened_leaf(x: Any) -> Any:
    if type(x) in _COMMON or not dataclasses.is_dataclass(type(x)) or callable(x):
        return x
    fields = _Fields()
    fields.original = x
    for field in dataclasses.fields(x):
        value = getattr(x, field.name, None)
        is_static = isinstance(value, str | bool) or callable(value) or value is None
        if not (is_static or field.metadata.get("static")):
            fields[field.name] = opened(value)
    return fields


def closed(tree: Any) -> Any:
    if not isinstance(tree, CONTAINERS):
        return tree
    if isinstance(tree, _Fields):
        # Not by its constructor, whose checks are for values and not for their derivatives.
        instance = copy.copy(tree.original)
        for name, value in tree.items():
            object.__setattr__(instance, name, closed(value))
        return instance
    if isinstance(tree, dict):
        copied = tree.copy()
        copied.update((key, closed(value)) for key, value in tree.items())
        return copied
    return maker(tree)(map(closed, tree))


def _mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """`map_leaves`, which goes into dataclasses too."""
    if type(tree) in (tuple, list):
        return type(tree)([_mapped(function, item) for item in tree])
    if isinstance(tree, CONTAINERS):
        return map_leaves(functools.partial(_mapped, function), tree)
    if type(tree) is _Place or (fields := _opened_leaf(tree)) is tree:
        return function(tree)
    return closed(map_leaves(function, fields))


class _Place(int):
    """Where a leaf of a Template is, in the list of its numbers."""


_NUMBERS = (int, float, complex, StandIn)
_INERT = (_Place, str, bytes, type, np.dtype, slice, range, EllipsisType, type(None))


class Template:
    """A nesting with its arrays and numbers taken out, and any other leaves left in."""

    def __init__(self, tree: Any, values: list[Any], merge: bool = True) -> None:
        """It appends the numbers to `values`. With `merge`, only those that are not there yet."""
        places = {id(x): at for at, x in reversed([*enumerate(values)])} if merge else {}

        def take(x: Any) -> Any:
            kind = getattr(getattr(x, "dtype", None), "kind", "O")
            if not ((kind in "biufc" and hasattr(x, "__array__")) or isinstance(x, _NUMBERS)):
                return x
            if not merge or isinstance(x, int) or id(x) not in places:  # Equal ints are one object.
                places[id(x)] = len(values)
                values.append(x)
            return _Place(places[id(x)])

        self.tree = _mapped(take, tree)

    @property
    def has_objects(self) -> bool:
        """Whether there are leaves that may hold arrays, out of sight."""
        return not all(isinstance(x, _INERT) for x in leaves(self.tree))

    def filled(self, values: Sequence[Any]) -> Any:
        return _mapped(lambda x: values[x] if type(x) is _Place else x, self.tree)

    def __eq__(self, other: Any) -> bool:
        return type(other) is Template and not self.has_objects and self.tree == other.tree

    def __hash__(self) -> int:
        return len(leaves(self.tree))


def wraps(
    f: Callable[..., Any], transform: str = "grad"
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    if not callable(f):
        raise TypeError(f"expected a function, not {type(f).__name__}. Write tg.{transform}(f)(x).")
    return functools.wraps(f, updated=())


def pack(tree: Any) -> tuple[Any, Callable[[Any], Any]]:
    """`(vector, unpack)`: all numbers of a nesting, and the function that puts a vector back.

    A Module stands for the dict of its parameters, as `nn.functional_call` takes it. Both ways,
    Tensors give Tensors and keep their graph, and anything else gives arrays. A complex number
    takes two places, for its real and its imaginary part.

    >>> vector, unpack = pack({"slope": 2.0, "offsets": np.array([3.0, 4.0])})
    >>> vector
    array([2., 3., 4.])
    >>> unpack(10 * vector)["offsets"]
    array([30., 40.])
    """
    nesting = opened(map_leaves(_parameters_if_module, tree))
    arrays = [inexact(x) for x in leaves(nesting)]
    reals = [as_real(x) if is_complex(x) else x for x in arrays]
    vector = np.concatenate([x.reshape(-1) for x in reals]) if reals else np.zeros(0)
    layouts = [(real.shape, size_of(real), x.dtype) for real, x in zip(reals, arrays, strict=True)]
    size = size_of(vector)
    nesting = map_leaves(lambda x: None, nesting)  # So that `unpack` keeps no graph alive.

    def unpack(vector: Any) -> Any:
        vector = operand(vector)
        if vector.shape != (size,):
            raise ValueError(f"unpack takes a vector of shape {(size,)}, not {vector.shape}.")
        parts, start = [], 0
        for shape, count, dtype in layouts:
            part = vector[start : (start := start + count)].reshape(shape)
            part = part.astype(np.finfo(dtype).dtype)
            part = as_complex(part) if dtype.kind == "c" else part
            parts.append(part if isinstance(part, Tensor) else part[()])
        return closed(rebuild(nesting, parts))

    return vector, unpack


def _parameters_if_module(x: Any) -> Any:
    return dict(x.named_parameters()) if hasattr(x, "named_parameters") else x
