"""Running a model without changing it, as summaries, drawings and gradient checks must."""

import dataclasses
import operator
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..core.tensor import Tensor
from ..ops.random import preserved_random_state
from ..ops.slots import Contents, contents_of, set_contents
from ..support.aliases import Array
from ..support.inputs.conversion import PLAIN
from .module import Module


class Rehearsal:
    """A block whose changes to these Modules or Tensors, and to the random stream, are undone.

    That covers a module's attributes, and the Tensors, arrays, built-in containers, dataclasses
    and namespaces in them, at any depth. Each stays the same object, since a loss may refer to it.
    The state is noted once, here, so a gradient check can enter the block many times at low cost.
    """

    def __init__(self, *models: object) -> None:
        self._tensors: list[tuple[Tensor, Contents]] = []
        self._undo: list[Callable[[], None]] = []
        seen, pending = set(), list(models)
        while pending:
            value = pending.pop()
            if type(value) not in PLAIN and id(value) not in seen:
                seen.add(id(value))
                pending.extend(self._note(value))

    def _note(self, value: Any) -> Iterable[Any]:
        """Note how to put back what `value` holds now. Returns the objects that it holds."""
        if isinstance(value, Tensor):
            self._tensors.append((value, contents_of(value)))
        elif isinstance(value, np.ndarray) and value.flags.writeable:
            self._undo.append(partial(_refill_array, value, value.copy()))
        elif isinstance(value, dict):
            self._undo.append(partial(_refill_dict, value, list(value), list(value.values())))
            return value.values()
        elif isinstance(value, list | deque | set):
            self._undo.append(partial(_refill, value, list(value)))
            return value
        elif isinstance(value, tuple):
            return value
        elif isinstance(value, Module | SimpleNamespace):
            return [vars(value)]
        elif dataclasses.is_dataclass(type(value)):  # It may have slots in place of a dict.
            names = [
                field.name for field in dataclasses.fields(value) if hasattr(value, field.name)
            ]
            fields = {name: getattr(value, name) for name in names}
            self._undo += [partial(object.__setattr__, value, *field) for field in fields.items()]
            return [getattr(value, "__dict__", None), *fields.values()]
        return ()

    def __enter__(self) -> None:
        self._random_state = preserved_random_state()
        self._random_state.__enter__()
        for tensor, (data, node, grad, _) in self._tensors:
            # The copy is tied to no views, so that writes cannot reach a Tensor outside the model.
            grad = None if grad is None else grad.copy()
            set_contents(tensor, Contents(data.copy(order="K"), node, grad))

    def __exit__(self, *exception: object) -> None:
        for tensor, contents in self._tensors:
            set_contents(tensor, contents)
        for undo in self._undo:
            undo()
        self._random_state.__exit__(None, None, None)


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
