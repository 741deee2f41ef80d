"""The graph. Nodes point only from outputs to inputs, so reference counting frees them."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .conversion import Shape

if TYPE_CHECKING:
    from .primitive import Primitive
    from .tensor import Tensor

clock = itertools.count()


class Node:
    """One call `value = op(*args, **options)`, or a leaf if `op` is None.

    `parents[i]` is the node that made `args[i]`, or None if that input needs no gradient.
    """

    __slots__ = (
        *("op", "value", "args", "parents", "options", "shape", "dtype", "size", "order", "owner"),
        *("released", "is_small", "name", "constant_names", "grad", "_hooks", "__weakref__"),
    )

    def __init__(
        self, op: Primitive | None, value: Any, args: Any, parents: Any, options: dict[str, Any]
    ) -> None:
        self.op = op
        self.value: Any = None if op is None else value  # A leaf's value changes in training.
        self.args: list[Any] = args
        self.parents: Sequence[Node | None] = parents
        self.options = options
        self.shape: Shape = value.shape
        self.dtype: np.dtype[Any] = value.dtype
        self.size: int = value.size
        self.order = next(clock)  # A node is always younger than its parents.
        self.owner: weakref.ref[Tensor] | None = None  # The Tensor whose `.grad` this node fills.
        self.released = False  # Whether `backward()` has dropped its large arrays.
        self.is_small = False  # True if it is known to have none.
        # Only drawings read these.
        self.name: str | None = None
        self.constant_names: dict[int, str] | None = None  # Of inputs without a node, by position.
        self.grad: Any = None  # From the latest `backward()`, if the node is small.


def ancestry(*roots: Node, since: int = 0) -> list[Node]:
    """The roots and all that they depend on, oldest first, leaving out orders below `since`."""
    seen = set(roots)
    unexplored = list(seen)
    while unexplored:
        for parent in unexplored.pop().parents:
            if parent is not None and parent not in seen and parent.order >= since:
                seen.add(parent)
                unexplored.append(parent)
    return sorted(seen, key=lambda node: node.order)
