"""Letting go of a graph's large arrays, and keeping their memory at hand for the next step.

`backward()` releases all of a node's large arrays. Before that, trimming drops those that none of
its rules will read. Drawings do show them, so trimming comes in sweeps that spare small graphs.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import operator
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, cast
from weakref import ref

import numpy as np
from numpy import ndarray

from .aliases import Shape
from .python.threads import context_variable, set_to
from .rules.reads import read_by

if TYPE_CHECKING:
    from ..core.node import Node

Link = Callable[[], "Node | None"]

KEPT_SIZE = 64
"""A released node keeps arrays of up to this many elements, so that they can be drawn."""

SPARED_SIZE = 1 << 19
"""The oldest live nodes are not trimmed, up to this many elements in all. Nor are the youngest."""


class Dropped(NamedTuple):
    """What is left of a large array that a node no longer holds."""

    shape: Shape
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise RuntimeError(
            "this array was dropped, since no rule's code appeared to read it. In the rule, use "
            "the argument by its name."
        )


_dropped = functools.lru_cache(maxsize=256)(Dropped)  # A long graph has few shapes.


def shrink(saved: Any) -> Any:
    """`saved` without its large arrays."""
    if saved is None:
        return None
    if isinstance(saved, ndarray):
        if saved.size > KEPT_SIZE:
            return _dropped(saved.shape, saved.dtype)
        return saved if saved.base is None else saved.copy()  # A view would keep its base alive.
    if type(saved) in (tuple, list):
        return type(saved)(map(shrink, saved))
    return saved


def release(node: Node) -> None:
    """Let go of every large array in a node. No backward pass can go through it afterwards."""
    node.released = True
    if node.options:
        for key in node.options:
            node.options[key] = shrink(node.options[key])
    for saved in (node.value, *node.args):  # Most often there is nothing to do.
        if isinstance(saved, ndarray) and (saved.size > KEPT_SIZE or saved.base is not None):
            node.value, node.args = shrink(node.value), [*map(shrink, node.args)]
            break


def trim(node: Node) -> None:
    """Let go of the large arrays that no backward pass through the node will read."""
    saved = [node.value, *node.args]
    for position, (is_read, source) in enumerate(
        zip(read_by(node), (node, *node.parents), strict=True)
    ):
        x = saved[position]
        if type(x) is ndarray and (
            x.size <= KEPT_SIZE or not (is_read or (source is None and _may_be_mask(x)))
        ):
            saved[position] = shrink(x)
    node.value, node.args = saved[0], saved[1:]


def _may_be_mask(constant: Any) -> bool:
    """By a constant's zeros and infinities, `rules.guesses` tells a mask from a coincidence."""
    return not constant.all() or bool(np.isinf(constant).any())


unswept: set[Link] = set()
"""Weak links to new nodes. While it is empty, no large array is about for a small node to hold."""

_forget = unswept.discard
_spared: list[tuple[Link, int]] = []  # Oldest first, each with its weight.
_until_sweep = SPARED_SIZE
_sweeping = threading.Lock()
_is_trimming = context_variable("is_trimming", True)


def trim_later(node: Node) -> None:
    """Enter a new node for the next sweep. Most are gone by then, and so cost next to nothing."""
    global _until_sweep
    unswept.add(ref(node, _forget))
    _until_sweep -= node.size + KEPT_SIZE
    if _until_sweep < 0 and not _sweeping.locked():
        _until_sweep = SPARED_SIZE
        with _sweeping:
            _sweep()


def _sweep() -> None:
    new = unswept.copy()
    unswept.difference_update(new)  # Other threads may have added more.
    if not _is_trimming.get():
        return
    entries = [entry for entry in _spared if _trimmable(entry[0])]
    for each in sorted(filter(None, map(_trimmable, new)), key=operator.attrgetter("order")):
        if (weight := _weight(each)) > KEPT_SIZE:
            entries.append((ref(each), weight))
    if entries:
        unswept.add(lambda: None)  # So that small nodes are still entered.
    start = _count_spared(entries)
    stop = len(entries) - _count_spared(entries[start:][::-1])
    _spared[:] = entries[:start] + entries[stop:]
    for link, _ in entries[start:stop]:
        if node := _trimmable(link):
            trim(node)


def _trimmable(link: Link) -> Node | None:
    node = link()
    return None if node is None or node.released or node.is_replayed else node


def _weight(node: Node) -> int:
    """The size of the largest array that the node keeps alive."""
    weight = 0
    for x in (node.value, *node.args):
        if type(x) is ndarray:
            size = x.base.size if type(x.base) is ndarray else x.size
            weight = size if size > weight else weight
    return weight


def _count_spared(entries: list[tuple[Link, int]]) -> int:
    total = 0
    for count, (_, weight) in enumerate(entries):
        if (total := total + weight) > SPARED_SIZE:
            return count
    return len(entries)


@contextlib.contextmanager
def untrimmed() -> Iterator[None]:
    """Trim nothing inside the block, for code that studies the values in a graph."""
    with set_to(_is_trimming, False):
        yield


_replayed = context_variable("replayed", cast("ref[Any] | None", None))


def keep_replay(tape: Any) -> None:
    """Let one tape of `tg.recompute`, or none, hold the arrays that it has made again."""
    if (link := _replayed.get()) is not None and (latest := link()) is not tape and latest:
        latest.replayed = {}
    if link is not None or tape is not None:
        _replayed.set(tape and ref(tape))


_MOST_KEPT_BYTES = 30 << 20  # glibc ignores a block of over 32 MB.
_kept_bytes = 1 << 17  # Its threshold at first.


def keep_heap_for(nodes: Iterable[Node]) -> None:
    """Stop glibc from returning a graph's memory to the system, only to fault it in for the next.

    It keeps twice the largest block that it has seen freed. So free one of about the graph's size,
    whose pages are never touched and cost nothing.
    """
    global _kept_bytes
    if unswept and _kept_bytes < _MOST_KEPT_BYTES and sys.platform == "linux":
        needed = sum(node.size * node.dtype.itemsize for node in nodes)
        if needed > _kept_bytes:
            _kept_bytes = min(2 * needed, _MOST_KEPT_BYTES)
            libc = ctypes.CDLL(None)  # With an array, tracemalloc would count it as memory in use.
            libc.malloc.restype = ctypes.c_void_p
            libc.free(ctypes.c_void_p(libc.malloc(_kept_bytes)))
