"""Letting go of a graph's large arrays, and keeping their memory at hand for the next step."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy import ndarray

from .aliases import Shape

if TYPE_CHECKING:
    from ..core.node import Node

KEPT_SIZE = 64
"""A released node keeps arrays of up to this many elements, so that they can be drawn."""


class Dropped(NamedTuple):
    """What is left of a large array that a node no longer holds."""

    shape: Shape
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def shrink(saved: Any) -> Any:
    """`saved` without its large arrays."""
    if isinstance(saved, ndarray):
        if saved.size > KEPT_SIZE:
            return Dropped(saved.shape, saved.dtype)
        return saved if saved.base is None else saved.copy()  # A view would keep its base alive.
    if type(saved) in (tuple, list):
        return type(saved)(map(shrink, saved))
    return saved


def release(node: Node) -> None:
    """Let go of every large array in a node. No backward pass can go through it afterwards."""
    node.released = True
    for key in node.options:
        node.options[key] = shrink(node.options[key])
    for saved in (node.value, *node.args):  # Most often there is nothing to do.
        if isinstance(saved, ndarray) and (saved.size > KEPT_SIZE or saved.base is not None):
            node.value, node.args = shrink(node.value), shrink(node.args)
            break


# glibc hands freed memory back to the system, so each training step would pay for all its pages
# again. It stops doing so for blocks smaller than the largest that it has seen freed, so allocate
# and free a large one. Its pages are never touched, and cost nothing.
np.empty(30 << 20, np.uint8)
