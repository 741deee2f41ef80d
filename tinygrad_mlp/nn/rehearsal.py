"""Running a model without changing it, as summaries, drawings and gradient checks must."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from types import SimpleNamespace
from typing import Any

from ..core.conversion import PLAIN
from ..core.tensor import Tensor
from ..ops.random import preserved_random_state
from ..ops.slots import Contents, contents_of, set_contents
from .module import Module
from .refilling import refiller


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
