"""Making Tensors of the right kind: plain, or PyTorch's."""

import math
from collections.abc import Iterable
from typing import Any

from ..core.conversion import as_numbers, snapshot
from ..core.tensor import Tensor, wrap


def kind_of(values: Iterable[Any]) -> type[Tensor]:
    """The kind of a result: that of the first Tensor or Module that is not plain, if any."""
    for value in values:
        if (kind := getattr(type(value), "_tensor_class", Tensor)) is not Tensor:
            return kind
    return Tensor


def as_tensor(value: Any, kind: type[Tensor] = Tensor) -> Tensor:
    """`value` if it is a Tensor, and otherwise a constant Tensor of it."""
    return (
        value
        if isinstance(value, Tensor)
        else wrap(snapshot(as_numbers(value, complex)), None, kind)
    )


def as_kind(value: Any, kind: type[Tensor]) -> Tensor:
    """`as_tensor`, and of that kind. A Tensor of another kind keeps its place in the graph."""
    tensor = as_tensor(value, kind)
    return tensor if tensor._tensor_class is kind else wrap(tensor._data, tensor._node, kind)


def made_from(sources: Iterable[Any], constant: Tensor) -> Tensor:
    """`constant`, with the empty name that tells `viz.formula` if it depends on a symbol."""
    for x in sources:
        if isinstance(x, Tensor) and (x._node is not None or x._name is not None):
            constant._name = ""
    return constant


def size_of(value: Any) -> int:
    """The number of elements of an array or a Tensor. The `.size` of PyTorch's kind is a method."""
    return math.prod(value.shape)
