"""Running a model without changing it, as summaries, drawings and gradient checks must."""

import dataclasses
import operator
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..core.conversion import PLAIN, Array
from ..core.tensor import Tensor
from ..ops.random import preserved_random_state
from ..ops.slots import Contents, contents_of, set_contents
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
        if refill := refiller(value):
            self._undo.append(refill)
        if isinstance(value, Tensor):
            self._tensors.append((value, contents_of(value)))
        elif isinstance(value, dict):
            return value.values()
        elif isinstance(value, list | tuple | deque | set):
            return value
        elif isinstance(value, Module | SimpleNamespace):
            return [vars(value)]
        elif dataclasses.is_dataclass(type(value)):  # It may have slots in place of a dict.
            names = [field.name for field in dataclasses.fields(value)]
            fields = {name: getattr(value, name) for name in names if hasattr(value, name)}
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
