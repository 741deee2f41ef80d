"""Who may write to an array. The graph relies on its saved arrays never changing."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from .aliases import Array, Threshold
from .inputs import labels
from .inputs.conversion import PLAIN, StandIn, TensorBase, as_numbers, value_of

if TYPE_CHECKING:
    from ..core.node import Node

_SHARE_FROM_BYTES = Threshold(1 << 14)
_snapshots: weakref.WeakValueDictionary[Any, Array] = weakref.WeakValueDictionary()


def snapshot(array: Array) -> Array:
    """A copy that the caller's later writes cannot reach.

    Uses of one large array share a copy for as long as the array's bits stay the same.
    """
    if array.nbytes < _SHARE_FROM_BYTES:
        return array.copy()
    if type(array) is not ndarray or array.itemsize > 8:
        return array.copy("K")
    key = (array.ctypes.data, array.shape, array.strides, array.dtype)
    bits = f"u{array.itemsize}"
    copy = _snapshots.get(key)
    if copy is None or not np.array_equal(copy.view(bits), array.view(bits)):
        copy = _snapshots[key] = array.copy(order="K")
    return copy


def own_copy(value: Any) -> Array:
    """A snapshot of outside data, with any labels that it has."""
    is_small = type(value) is ndarray and value.nbytes < _SHARE_FROM_BYTES
    if is_small and not labels.TRACKED and value.dtype.kind in "biuf":  # As most batches are.
        return value.copy()  # type: ignore[no-any-return]
    array = as_numbers(value)
    if id(array) not in labels.TRACKED:
        return snapshot(array)
    copy = array.copy()
    labels.hand_on([array], copy, {})
    return copy


def frozen(option: Any, op_name: str) -> Any:
    """An op's option as it is now, safe from the caller's later changes."""
    kind = type(option)
    if kind in PLAIN:
        return option
    if kind is tuple or kind is list:
        return kind([frozen(item, op_name) for item in option])
    if isinstance(option, tuple) and hasattr(option, "numel"):  # A `torch.Size`.
        return tuple(option)
    if kind is dict:
        return {key: frozen(item, op_name) for key, item in option.items()}
    if isinstance(option, TensorBase):
        if option.is_recorded:
            raise TypeError(
                f"{op_name} got a Tensor that requires a gradient as an option, which has no "
                "rule. Pass it as a positional input, or call .detach() on it."
            )
        return snapshot(value_of(option))
    return snapshot(option) if isinstance(option, ndarray) else option


def keep_constants(node: Node, inputs: Sequence[Any], args: list[Any]) -> None:
    """Give a node copies of the arrays that users can write to, and the names of constants."""
    for position, x in enumerate(inputs):
        if isinstance(x, TensorBase):
            if node.parents[position] is None and x.name is not None:
                node.constant_names = {**(node.constant_names or {}), position: x.name}
            if x._links is not None and x._links.is_exposed():  # noqa: SLF001
                args[position] = snapshot(args[position])
        elif isinstance(args[position], (ndarray, StandIn)):
            args[position] = snapshot(args[position])


def _count_unshared() -> int:
    holder = [np.empty(0)]
    array = holder[0]
    return sys.getrefcount(array := array)


UNSHARED = _count_unshared()
"""What `sys.getrefcount(array := array)` gives for a variable loaded from the array's only holder.

It is measured, because it depends on the Python version. From 3.14 on, a bare variable may or may
not be counted, depending on the code around it. With `:=`, it always is.
"""


def count_holders(array: Array) -> int:
    """How many references an array has. Pass it as to `is_private`."""
    return sys.getrefcount(array := array) - UNSHARED + 1


def is_private(array: Array) -> bool:
    """Whether its one holder is the only way to reach this array's memory.

    Pass an attribute or an item, as in `is_private(holder[key])`, and never a variable: whether a
    variable counts as a reference differs between Python versions.
    """
    return (
        array.__class__ is ndarray  # A stand-in too, whose holders are those of its array.
        and sys.getrefcount(array := array) <= UNSHARED
        and array.base is None
        and array.flags.writeable
    )
