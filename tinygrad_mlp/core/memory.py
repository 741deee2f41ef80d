"""Letting go of a graph's large arrays, and keeping their memory at hand for the next step."""

import ctypes
import functools
import math
import sys
from typing import Any, NoReturn

import numpy as np
from numpy import ndarray

from .conversion import Shape
from .node import Node

KEPT_SIZE = 64  # A node never drops an array of up to this many elements, so that it can be drawn.


class Dropped:
    """What is left of a large array that a node no longer holds."""

    def __init__(self, shape: Shape, dtype: np.dtype[Any]) -> None:
        self.shape, self.dtype, self.ndim, self.size = shape, dtype, len(shape), math.prod(shape)

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError("a rule uses an array that its op did not declare. Add it to `reads`.")

    __array__ = __bool__ = __eq__ = __getitem__ = _refuse
    __hash__ = object.__hash__


dropped = functools.lru_cache(maxsize=256)(Dropped)  # A long graph has few shapes.


def shrink(saved: Any) -> Any:
    """`saved` without its large arrays."""
    if isinstance(saved, ndarray):
        if saved.size > KEPT_SIZE:
            return dropped(saved.shape, saved.dtype)
        return saved if saved.base is None else saved.copy()  # A view would keep its base alive.
    return type(saved)(map(shrink, saved)) if type(saved) in (tuple, list) else saved


def trim(node: Node, unread: tuple[int, ...]) -> None:
    """Drop the output (−1) and inputs that no rule will read, if they can be computed again."""
    for position in unread:
        if position < 0:
            node.value = shrink(node.value)
        elif (source := node.parents[position]) and source.op:
            node.args[position] = shrink(node.args[position])


def release(node: Node) -> None:
    """Drop every large array in a node. No backward pass can go through it afterwards."""
    node.released = True
    if not node.is_small:
        node.value, node.args = shrink(node.value), [*map(shrink, node.args)]
        for key in node.options:
            node.options[key] = shrink(node.options[key])


_MOST_KEPT_BYTES = 30 << 20  # glibc ignores a block of over 32 MB.
_kept_bytes = 1 << 17  # Its threshold at first.


def keep_heap(needed: int) -> None:
    """Stop glibc from returning a graph's memory to the system, only to fault it in for the next.

    It keeps twice the largest block that it has seen freed. So free one, of untouched pages.
    """
    global _kept_bytes
    if _kept_bytes < min(needed, _MOST_KEPT_BYTES) and sys.platform == "linux":
        _kept_bytes = min(2 * needed, _MOST_KEPT_BYTES)
        libc = ctypes.CDLL(None)  # With an array, tracemalloc would count it as memory in use.
        libc.malloc.restype = ctypes.c_void_p
        libc.free(ctypes.c_void_p(libc.malloc(_kept_bytes)))
