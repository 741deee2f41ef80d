"""Dataclasses as nestings of their fields, for the transforms."""

import copy
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from ..ops.trees import maker, map_leaves


class _Fields(dict[str, Any]):
    """The fields of a dataclass that hold numbers. Its other fields stay in `original`."""

    original: Any

    def copy(self) -> "_Fields":
        fields = _Fields(self)
        fields.original = self.original
        return fields


def opened(tree: Any) -> Any:
    """The nesting with a dict in place of each dataclass, which `closed` turns back."""

    def open_leaf(x: Any) -> Any:
        if not dataclasses.is_dataclass(type(x)) or callable(x):
            return x
        fields = _Fields()
        fields.original = x
        for field in dataclasses.fields(x):
            value = getattr(x, field.name, None)
            is_static = isinstance(value, str | bool) or callable(value) or value is None
            if not (is_static or field.metadata.get("static")):
                fields[field.name] = opened(value)
        return fields

    return map_leaves(open_leaf, tree)


def closed(tree: Any) -> Any:
    if isinstance(tree, _Fields):
        # Not by its constructor, whose checks are for values and not for their derivatives.
        instance = copy.copy(tree.original)
        for name, value in tree.items():
            object.__setattr__(instance, name, closed(value))
        return instance
    if isinstance(tree, dict):
        copied = tree.copy()
        copied.update((key, closed(value)) for key, value in tree.items())
        return copied
    return maker(tree)(map(closed, tree)) if isinstance(tree, list | tuple) else tree


def wraps(
    f: Callable[..., Any], transform: str = "grad"
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    if not callable(f):
        raise TypeError(f"expected a function, not {type(f).__name__}. Write tg.{transform}(f)(x).")
    return functools.wraps(f, updated=())
