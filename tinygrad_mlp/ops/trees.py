"""Nested lists, tuples and dicts, treated as containers of leaves."""

from collections.abc import Callable, Iterable
from typing import Any

CONTAINERS = (list, tuple, dict)


def maker(sequence: Any) -> Any:
    """What builds a list, tuple or named tuple of the same type from an iterable of items."""
    return getattr(sequence, "_make", type(sequence))


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting, with `function` applied to each leaf."""
    if not isinstance(tree, CONTAINERS):
        return function(tree)
    if isinstance(tree, dict):
        mapped = tree.copy()
        mapped.update((key, map_leaves(function, item)) for key, item in tree.items())
        return mapped
    return maker(tree)([map_leaves(function, item) for item in tree])


def leaves(tree: Any) -> list[Any]:
    if not isinstance(tree, CONTAINERS):
        return [tree]
    found = []
    for item in tree.values() if isinstance(tree, dict) else tree:
        found += leaves(item) if isinstance(item, CONTAINERS) else [item]
    return found


def rebuild(tree: Any, new_leaves: Iterable[Any]) -> Any:
    """The nesting of `tree` around other leaves."""
    remaining = iter(new_leaves)
    return map_leaves(lambda _: next(remaining), tree)
