"""All that code outside `core` and `ops` may do with a Tensor's private slots.

The array is `value_of(x)`. The library never uses `.data`, `.grad`, `.size` or `.numpy()` of a
user's Tensor, since those mean something else for PyTorch's kind.
"""

from typing import Any, NamedTuple

import numpy as np

from ..core.conversion import Array
from ..core.node import Node
from ..core.tensor import Tensor
from .updates import writable as writable
from .views import set_data as set_data

DATA, GRAD, NODE, LINKS = "_data", "_grad", "_node", "_links"
"""The slots by name, for `tg.jit`, which intercepts them and writes code that reads them."""


def node_of(x: object) -> Node | None:
    """A Tensor's place in the graph. None if it needs no gradient, or is not a Tensor."""
    return x._node if isinstance(x, Tensor) else None


def is_computed(x: object) -> bool:
    """Whether it is the recorded result of an op, and so neither a leaf nor a constant."""
    node = node_of(x)
    return node is not None and node.op is not None


def owner_of(node: Node) -> Tensor | None:
    """The Tensor whose `.grad` the node fills, if it still exists."""
    tensor = node.owner() if node.owner else None
    return tensor if tensor is not None and tensor._node is node else None


def stored_grad(tensor: Tensor) -> Array | None:
    """`.grad`, but None where that raises because a computed Tensor keeps none."""
    return tensor._grad


def zero_grad(tensor: Tensor, set_to_none: bool) -> None:
    if set_to_none:
        tensor._grad = None
    elif tensor._grad is not None:
        tensor._replace_grad(np.zeros_like(tensor._grad))


class Contents(NamedTuple):
    """What a Tensor holds, to be set aside and put back. Nothing is copied or checked."""

    data: Array
    node: Node | None = None
    grad: Array | None = None
    views: Any = None


def contents_of(tensor: Tensor) -> Contents:
    return Contents(tensor._data, tensor._node, tensor._grad, tensor._links)


def set_contents(tensor: Tensor, contents: Contents) -> None:
    tensor._data, tensor._node, tensor._grad, tensor._links = contents
