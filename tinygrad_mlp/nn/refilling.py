"""Putting back what a container or an array held."""

import operator
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..core.conversion import Array


def refiller(value: Any) -> Callable[[], None] | None:
    """What gives `value` its present contents again. None if it is no mutable container."""
    if isinstance(value, np.ndarray):
        return partial(_refill_array, value, value.copy()) if value.flags.writeable else None
    if isinstance(value, dict):
        return partial(refill, value, dict(value.items()))
    if isinstance(value, list | deque | set | bytearray):
        return partial(refill, value, list(value))
    return None


def refill(container: Any, contents: list[Any] | dict[Any, Any]) -> None:
    """Give a list, deque, set or dict these contents, unless it has them already."""
    if isinstance(contents, dict):
        if not _are_same([*container, *container.values()], [*contents, *contents.values()]):
            container.clear()
            for key, value in contents.items():  # A Counter's `update` would add them up.
                container[key] = value
    elif not _are_same(container, contents):
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(contents)


def _are_same(now: Any, before: Any) -> bool:
    return len(now) == len(before) and all(map(operator.is_, now, before))


def _refill_array(array: Array, before: Array) -> None:
    if array.tobytes() != before.tobytes():  # It may be mapped to a file, so write only if need be.
        array[...] = before
