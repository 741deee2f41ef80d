"""The graph. Nodes point only from outputs to inputs, so reference counting frees them."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy import ndarray

from .arrays import Shape

if TYPE_CHECKING:
    from .primitive import Primitive
    from .tensor import Tensor

KEPT_SIZE = 64
"""A released node keeps arrays of up to this many elements, so that they can be drawn."""

_clock = itertools.count()


class Dropped(NamedTuple):
    """What is left of a large array that a node no longer holds."""

    shape: Shape
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Node:
    """One call `value = op(*args, **options)`, or a leaf if `op` is None.

    `parents[i]` is the node that made `args[i]`, or None if that input needs no gradient.
    A leaf holds no value, since its Tensor may be updated: its users' `args` have it.
    """

    __slots__ = (
        *("op", "value", "args", "parents", "options", "shape", "dtype", "size", "order"),
        *("name", "constant_names", "owner", "grad", "released", "__weakref__"),
    )

    def __init__(
        self,
        op: Primitive | None,
        value: Any,
        args: Sequence[Any],
        parents: Sequence[Node | None],
        options: dict[str, Any],
    ) -> None:
        self.op = op
        self.value = None if op is None else value
        self.args = args
        self.parents = parents
        self.options = options
        self.shape: Shape = value.shape
        self.dtype: np.dtype[Any] = value.dtype
        self.size: int = value.size
        self.order = next(_clock)  # A node is always younger than its parents.
        self.name: str | None = None
        self.constant_names: dict[int, str] | None = None  # Of inputs without a node, by position.
        self.owner: weakref.ref[Tensor] | None = None  # The Tensor whose `.grad` this node fills.
        self.grad: Any = None  # From the latest `backward()`, if the node is small.
        self.released = False

    def release(self) -> None:
        """Let go of every large array."""
        self.released = True
        for key in self.options:
            self.options[key] = shrink(self.options[key])
        for saved in (self.value, *self.args):  # Most often there is nothing to do.
            if isinstance(saved, ndarray) and (saved.size > KEPT_SIZE or saved.base is not None):
                self.value, self.args = shrink(self.value), shrink(self.args)
                break


def shrink(saved: Any) -> Any:
    """`saved` without its large arrays."""
    if isinstance(saved, ndarray):
        if saved.size > KEPT_SIZE:
            return Dropped(saved.shape, saved.dtype)
        return saved if saved.base is None else saved.copy()  # A view would keep its base alive.
    if type(saved) in (tuple, list):
        return type(saved)(map(shrink, saved))
    return saved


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
