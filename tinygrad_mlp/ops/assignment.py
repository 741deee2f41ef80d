"""Writing elements by index."""

import operator
from typing import Any

import numpy as np

from ..core.arrays import StandIn, as_array
from ..core.dispatch import NotDifferentiableError, implements
from ..core.node import shrink
from ..core.primitive import Primitive
from ..core.tensor import Tensor
from .common import operand, value_of
from .views import update

Index = tuple[Any, ...]


def as_index(index: Any) -> Index:
    """A tuple of integers, slices of integers, arrays, None and Ellipsis."""
    return tuple(map(_as_entry, index)) if type(index) is tuple else (_as_entry(index),)


def _as_entry(entry: Any) -> Any:
    if type(entry) is int or entry is None or entry is ...:
        return entry
    if type(entry) is slice:
        bounds = (entry.start, entry.stop, entry.step)
        return slice(*[None if bound is None else operator.index(bound) for bound in bounds])
    if isinstance(entry, np.integer) and not isinstance(entry, StandIn):
        return int(entry)
    array = as_array(value_of(entry))
    return array.astype(np.intp) if array.size == 0 and array.dtype.kind == "f" else array


def may_repeat(index: Index) -> bool:
    """Whether the index can name an element twice, which takes an array of integers."""
    return any(getattr(entry, "ndim", 0) > 0 and entry.dtype.kind != "b" for entry in index)


def _assign(x: Any, values: Any, index: Index) -> Any:
    result = x.copy()
    result[index] = values
    return result


def _assign_values_rule(grad: Any, out: Any, x: Any, values: Any, index: Index) -> Any:
    share = grad[index]
    if may_repeat(index):  # Of several writes to one element, only the last counts.
        writers = np.arange(share.size).reshape(share.shape)
        slots = np.zeros_like(value_of(grad), np.intp)
        share = np.where(_assign(slots, writers, index)[index] == writers, share, 0)
    # NumPy lets the values have spare leading axes of length 1.
    spare = max(len(values.shape) - share.ndim, 0)
    target = (1,) * (share.ndim - len(values.shape)) + values.shape[spare:]
    stretched = tuple(axis for axis, size in enumerate(target) if size != share.shape[axis])
    return (share.sum(axis=stretched) if stretched else share).reshape(values.shape)


assign: Primitive = Primitive(
    _assign, lambda grad, out, x, values, index: assign(grad, 0, index=index), _assign_values_rule
)


def store(base: Tensor, new: Any, index: Index) -> Tensor:
    """`base` with `new` at `index`."""
    if isinstance(new, Tensor) and new.is_recorded and base.dtype.kind != "f":
        raise NotDifferentiableError(
            f"a Tensor of {base.dtype} cannot hold a value that requires a gradient. Convert it "
            "with .astype(float) first."
        )
    result: Tensor = assign(base, new, index=index)
    if (node := result._node) is not None:
        # The rules read neither array. Keeping them would cost one whole array per assignment.
        node.value, node.args = shrink(node.value), [shrink(node.args[0]), node.args[1]]
    return result


@implements("__setitem__")
def setitem(a: Tensor, index: Any, values: Any) -> None:
    update(a, store(a, values, as_index(index)))


@implements(np.fill_diagonal)
def fill_diagonal(a: Tensor, val: Any) -> None:
    if not isinstance(a, Tensor) or a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError("fill_diagonal fills a Tensor that is a matrix, or has equal axes.")
    steps = np.arange(min(a.shape))
    values = np.ravel(operand(val))
    a[(steps,) * a.ndim] = values[steps % values.size]


@implements(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    result = np.zeros_like(a, dtype, shape=shape)
    return store(result, fill_value, (...,))
