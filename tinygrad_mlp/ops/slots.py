"""All that code outside `core` and `ops` may do with a Tensor's private slots.

The array is `value_of(x)`. The library never uses `.data`, `.grad`, `.size` or `.numpy()` of a
user's Tensor, since those mean something else for PyTorch's kind.
"""

from typing import Any, NamedTuple

from ..core.conversion import Array
from ..core.node import Node
from ..core.tensor import Tensor
from .grads import stored_grad as stored_grad
from .grads import zero_grad as zero_grad
from .updates import overwrite as overwrite
from .updates import writable as writable
from .views import set_data as set_data

DATA, GRAD, NODE, LINKS = "_data", "_grad", "_node", "_links"
"""The slots by name, for `tg.jit`, which writes code that reads them."""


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
