"""Running a model without leaving a trace on it."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import nn
from ..core.tensor import Tensor
from ..ops.random import preserved_random_state


@contextlib.contextmanager
def rehearsal(model: object) -> Iterator[None]:
    """Undo afterwards what the block does to the random state and to the modules' attributes.

    Inside the block, the modules hold copies of their arrays, lists and dicts.
    """
    modules = model.modules() if isinstance(model, nn.Module) else []
    attributes = [(module, dict(vars(module))) for module in modules]
    tensors: list[tuple[Tensor, tuple[Any, ...]]] = []
    copies: dict[int, Any] = {}

    def stand_in(value: Any) -> Any:
        if id(value) in copies:
            return copies[id(value)]
        if isinstance(value, Tensor):  # It keeps its identity: a loss may refer to it.
            tensors.append((value, (value._data, value._node, value._grad)))
            value._data = value._data.copy()
            copies[id(value)] = value
        elif isinstance(value, np.ndarray):
            copies[id(value)] = value.copy()
        elif isinstance(value, list | dict):
            copy = copies[id(value)] = value.copy()
            for key in list(value) if isinstance(value, dict) else range(len(value)):
                copy[key] = stand_in(value[key])
        elif type(value) is tuple:
            return tuple(map(stand_in, value))
        return copies.get(id(value), value)

    try:
        for module, saved in attributes:
            vars(module).update({name: stand_in(value) for name, value in saved.items()})
        with preserved_random_state():
            yield
    finally:
        for module, saved in attributes:
            vars(module).clear()
            vars(module).update(saved)
        for tensor, state in tensors:
            tensor._data, tensor._node, tensor._grad = state
