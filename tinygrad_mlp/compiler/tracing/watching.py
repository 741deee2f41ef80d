"""Routing access to a Tensor's slots to the trace. Other threads pass straight through."""

from __future__ import annotations

from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from ...core.mode import context_variable
from ...core.tensor import Tensor
from ...ops.modes import set_to
from ...ops.slots import DATA, GRAD, LINKS, NODE
from ..guarding.interception import patch
from ..guarding.undo import Undo

if TYPE_CHECKING:
    from .state import State

active: ContextVar[State | None] = context_variable("active", None)

SLOTS = {name: getattr(Tensor, name) for name in (DATA, GRAD, LINKS, NODE)}
"""The descriptors that reach a Tensor's real attributes."""


def reporting_to(state: State | None) -> AbstractContextManager[None]:
    return set_to(active, state)


def watch_tensors(cleanup: Undo) -> None:
    for name in SLOTS:
        patch(Tensor, name, _watched_slot(name), cleanup)


def _watched_slot(name: str) -> property:
    slot = SLOTS[name]

    def read(tensor: Tensor) -> Any:
        state = active.get()
        return slot.__get__(tensor) if state is None else state.tensors.read_slot(tensor, name)

    def write(tensor: Tensor, value: Any) -> None:
        if (state := active.get()) is None:
            slot.__set__(tensor, value)
        else:
            state.tensors.write_slot(tensor, name, value)

    return property(read, write)
