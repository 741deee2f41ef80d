"""Nested values of fixed shapes, as the flat lists and vectors that loops work on."""

import dataclasses
import math
from typing import Any

import numpy as np

from ...core.conversion import as_array, value_of
from ...core.node import Node
from ...core.tensor import Tensor, wrap
from ...ops.common import inexact, is_python_number, operand, real_only
from ...ops.kinds import as_kind, kind_of
from ...ops.trees import leaves, map_leaves
from ..nesting import closed, opened
from .stepping import Leaves, own


class Nesting:
    """The containers and shapes of a value, with None for a part that is missing."""

    def __init__(self, example: Any) -> None:
        self._shapes = _shapes_in(example)

    def build(self, values: Leaves) -> Any:
        if type(self._shapes) is _Shape:
            return values[0]
        remaining = iter(values)
        return closed(map_leaves(lambda shape: shape and next(remaining), self._shapes))

    def flatten(self, value: Any, complaint: str = "") -> Leaves:
        """The leaves of a value like the example. If it is not, raises with `complaint`."""
        found: Leaves = []
        if not _collect(self._shapes, value, found):
            before, now = closed(self._shapes), closed(_shapes_in(value))
            raise ValueError(complaint.format(before=before, now=now))
        return found


@dataclasses.dataclass
class _Shape:
    """Unlike a tuple, this is a leaf of a nesting."""

    shape: tuple[int, ...]

    def __repr__(self) -> str:
        return f"shape {self.shape}"


def _shapes_in(value: Any) -> Any:
    return map_leaves(lambda x: None if x is None else _Shape(np.shape(x)), opened(value))


def _collect(shapes: Any, value: Any, found: Leaves) -> bool:
    """Add the leaves of `value` to `found`, and say whether they have these shapes."""
    if type(shapes) is _Shape:
        if value is None or isinstance(value, list | tuple | dict):
            return False
        is_kept = isinstance(value, Tensor | np.inexact | np.integer) or is_python_number(value)
        found.append(
            np.bool_(value) if type(value) is bool else value if is_kept else operand(value)
        )
        return getattr(found[-1], "shape", ()) == shapes.shape
    if isinstance(shapes, list | tuple):
        is_alike = isinstance(value, list | tuple) and len(value) == len(shapes)
        return is_alike and all(_collect(*pair, found) for pair in zip(shapes, value, strict=True))
    if shapes is None:
        return value is None
    if hasattr(shapes, "original"):  # A dataclass, whose fields of other kinds have to stay.
        others = [x.name for x in dataclasses.fields(shapes.original) if x.name not in shapes]
        if any(getattr(value, name, None) != getattr(shapes.original, name) for name in others):
            return False
        value = {name: getattr(value, name, None) for name in shapes}
    is_alike = isinstance(value, dict) and value.keys() == shapes.keys()
    return is_alike and all(_collect(shapes[key], value[key], found) for key in shapes)


_COMPLEX_START = "The function gives complex numbers, so start from complex ones too: add 0j."


class State:
    """What a solver works on: one array, or a nesting of several as one vector.

    A list or tuple of single numbers is an array, as in SciPy. Inside, only what is recorded is a
    Tensor. The user's function gets Tensors if the call had any, or once it has returned one.
    """

    def __init__(self, start: Any, others: Any, complaint: str) -> None:
        given = leaves([opened(start), others])
        self._kind = kind_of(given) if any(isinstance(x, Tensor) for x in given) else None
        self._is_array = _is_array(start)
        start = as_one(start) if self._is_array else start
        self._nesting, self._complaint = Nesting(start), complaint
        parts = [inexact(x) for x in self._nesting.flatten(start)]
        if not sum(math.prod(x.shape) for x in parts):
            raise ValueError("there are no numbers to start from. Pass a number or an array.")
        self._layouts = [(x.shape, x.dtype) for x in parts]
        self.dtype = np.result_type(np.float32, *[x.dtype for x in parts])
        self.resolution = max(float(np.finfo(x.dtype).eps) for x in parts)
        self.start = self._joined(parts)

    def packed(self, value: Any) -> Any:
        """A result of the user's function, in the form of `start`."""
        if self._kind is None and any(isinstance(x, Tensor) for x in leaves(opened(value))):
            self._kind = kind_of(leaves(opened(value)))
        value = as_one(value) if self._is_array else value
        parts = self._nesting.flatten(value, self._complaint)
        return self._joined(parts)

    def _joined(self, parts: Leaves) -> Any:
        pairs = zip(map(inside, parts), self._layouts, strict=True)
        parts = [
            x if dtype.kind == "c" else real_only(x, _COMPLEX_START) for x, (_, dtype) in pairs
        ]
        parts = [x.astype(self.dtype, copy=False) for x in parts]
        return own(parts[0]) if self._is_array else np.concatenate([x.reshape(-1) for x in parts])

    def unpacked(self, vector: Any, leading: tuple[int, ...] = ()) -> Any:
        """For the user. A stack of states has `leading` axes."""
        if self._is_array:
            return self.outside(vector.astype(self._layouts[0][1], copy=False))
        parts, start = [], 0
        for shape, dtype in self._layouts:
            part = vector[..., start : (start := start + math.prod(shape))]
            part = part if dtype.kind == "c" else part.real
            parts.append(self.outside(part.reshape(leading + shape).astype(dtype, copy=False)))
        return self._nesting.build(parts)

    def outside(self, x: Any) -> Any:
        if self._kind is None and not isinstance(x, Tensor):
            return own(x) if x.ndim else x[()]
        return own(as_kind(x, self._kind or Tensor))


def inside(x: Any) -> Any:
    """A plain Tensor if it is recorded, and otherwise an array, which is quicker."""
    if isinstance(x, Tensor):
        return as_kind(x, Tensor) if x.is_recorded else value_of(x)
    return as_array(x) if is_python_number(x) else x


def as_variable(x: Any) -> Tensor:
    """With a node of its own, in which its gradient can be asked for."""
    if isinstance(x, Tensor) and x.is_recorded:
        return x.clone()
    array = as_array(value_of(x))
    return wrap(array, Node(None, array, (), (), {})).clone()


def _is_array(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(not isinstance(x, dict) and np.ndim(x) == 0 for x in leaves(value))
    return not isinstance(opened(value), list | tuple | dict)


def as_one(value: Any) -> Any:
    if not isinstance(value, list | tuple) or not value:
        return value
    return np.stack([inside(x) if isinstance(x, Tensor) else x for x in map(as_one, value)])
