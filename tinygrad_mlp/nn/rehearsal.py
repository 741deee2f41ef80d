"""Running a model without changing it, as summaries, drawings and gradient checks must."""

import contextlib
import dataclasses
import operator
from collections import deque
from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..core.tensor import Tensor
from ..ops.random import preserved_random_state
from ..ops.slots import Contents, contents_of, set_contents
from ..support.aliases import Array
from ..support.conversion import PLAIN
from .module import Module


@contextlib.contextmanager
def rehearsal(*models: object) -> Iterator[None]:
    """Undo afterwards what the block does to the random stream, and to these Modules or Tensors.

    That covers a module's attributes, and the Tensors, arrays, built-in containers, dataclasses
    and namespaces in them, at any depth. Each stays the same object, since a loss may refer to it.
    """
    with preserved_random_state(), contextlib.ExitStack() as undo:
        seen, pending = set(), list(models)
        while pending:
            value = pending.pop()
            if type(value) not in PLAIN and id(value) not in seen:
                seen.add(id(value))
                pending.extend(_protect(value, undo))
        yield


def _protect(value: Any, undo: contextlib.ExitStack) -> Iterable[Any]:
    """Have `undo` put back what `value` holds now. Returns the objects that it holds."""
    if isinstance(value, Tensor):
        original = contents_of(value)
        undo.callback(set_contents, value, original)
        # The copy is tied to no views, so that writes cannot reach a Tensor outside the model.
        grad = None if original.grad is None else original.grad.copy()
        set_contents(value, Contents(original.data.copy(order="K"), original.node, grad))
    elif isinstance(value, np.ndarray):
        if value.flags.writeable:
            undo.callback(_refill_array, value, value.copy())
    elif isinstance(value, dict):
        undo.callback(_refill_dict, value, list(value), list(value.values()))
        return value.values()
    elif isinstance(value, list | deque | set):
        undo.callback(_refill, value, list(value))
        return value
    elif isinstance(value, tuple):
        return value
    elif isinstance(value, Module | SimpleNamespace) or dataclasses.is_dataclass(type(value)):
        return [getattr(value, "__dict__", None)]
    return ()


def _are_same(now: Any, before: list[Any]) -> bool:
    return len(now) == len(before) and all(map(operator.is_, now, before))


def _refill_array(array: Array, before: Array) -> None:
    if array.tobytes() != before.tobytes():  # It may be mapped to a file, so write only if need be.
        array[...] = before


def _refill_dict(mapping: dict[Any, Any], keys: list[Any], values: list[Any]) -> None:
    if not (_are_same(mapping, keys) and _are_same(mapping.values(), values)):
        mapping.clear()
        for key, value in zip(keys, values, strict=True):
            mapping[key] = value


def _refill(container: Any, items: list[Any]) -> None:
    if not _are_same(container, items):
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(items)
