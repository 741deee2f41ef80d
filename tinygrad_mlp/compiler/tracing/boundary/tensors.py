"""Tensors that outlive the call. Their arrays become inputs, and writes to them are held back."""

import contextlib
import weakref
from typing import Any

import numpy as np

from ....core.conversion import Mapped
from ....core.tensor import Tensor
from ....ops.callers import users_line
from ....ops.slots import DATA, GRAD, LINKS, NODE
from ....ops.views import as_lent, is_lent, is_tied, lends
from ... import calls
from ...program import Uncompilable
from ..recorder import refusal
from ..traced import Traced, lift, record
from ..watching import SLOTS, reporting_to
from .inputs import Inputs
from .outputs import Write, changed

_ABSENT = object()


class Tensors:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.recorder, self.guards = inputs, inputs.recorder, inputs.guards
        # Tensors whose old gradient is never read, and can be dropped before the program runs.
        self.cleared: list[Tensor] = []
        # Tensors made during the call, by id. They are not state, so their slots are used as is.
        self.created: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        self.arguments: dict[int, str] = {}  # By id, of those that stand for an argument: its path.
        self.lines: list[str] = []  # To run after the program, before any result is made.
        self.last_lines: list[str] = []  # To run once the results are stored.
        self.changed = False  # Whether `writes` found any.
        self._recorded_at: dict[Tensor, str] = {}  # The line that last gave each a node.
        self._last_links: dict[int, Any] = {}
        self._updated_with_views: set[Tensor] = set()
        self._is_lent: dict[Tensor, bool] = {}  # Whether the user had its `.data` before the call.
        self._lenders: dict[int, tuple[Traced, Tensor]] = {}  # By the id of an unchanged `.data`.
        self._cut_from_views: set[Tensor] = set()
        self._loaded: dict[tuple[Tensor, str], Any] = {}  # What each slot held before the call.
        self._slots: dict[tuple[Tensor, str], Any] = {}  # What the traced code sees in it.

    def read_slot(self, tensor: Tensor, name: str) -> Any:
        if id(tensor) in self.created:
            return SLOTS[name].__get__(tensor)
        if name == LINKS:
            # The trace sees only the views that it takes. An update would reach the others too.
            if self.is_changed(tensor) and tensor not in self._cut_from_views:
                self._updated_with_views.add(tensor)
            return self._slots.get((tensor, name))
        if (tensor, name) not in self._slots:
            if name == DATA:  # Before the trace holds the array too.
                with reporting_to(None):
                    self._is_lent[tensor] = is_lent(tensor)
            value, expression = SLOTS[name].__get__(tensor), self.guards.attribute(tensor, name)
            if name != NODE and value is not None:
                value = self.inputs.load(expression, value, None)
                self.inputs.roles[value.value] = (tensor, "" if name == DATA else "earlier_grad")
                self._loaded[tensor, name] = value.value
            else:
                self._loaded[tensor, name] = value
            self._slots[tensor, name] = value
        return self._slots[tensor, name]

    def is_changed(self, tensor: Tensor) -> bool:
        """Whether the function has given it another array."""
        data = self._slots.get((tensor, DATA))
        loaded = self._loaded.get((tensor, DATA), _ABSENT)
        return data is not None and data.source is not loaded and data.value is not loaded

    def write_slot(self, tensor: Tensor, name: str, value: Any) -> None:
        if name in (DATA, GRAD) and value is not None and not isinstance(value, Mapped):
            if type(value) is not Traced:
                value = lift(self.recorder, value)
            elif value.kind is not np.ndarray:
                value = record(calls.CONVERT, value, value.dtype, "K")
        if name == DATA and id(tensor) not in self.created:
            with reporting_to(None):
                if not hasattr(tensor, DATA):  # It is being constructed.
                    self.created[id(tensor)] = tensor
        if id(tensor) in self.created:
            SLOTS[name].__set__(tensor, value)
            return
        if name == NODE:  # It may be put back in time, as `functional_call` does.
            self._recorded_at[tensor] = users_line()
        if name == LINKS and value is None and self.is_changed(tensor):
            self._cut_from_views.add(tensor)
        drops_unread = name == GRAD and value is None and (tensor, name) not in self._slots
        if drops_unread and not any(x.can_fail for x in self.recorder.statements):
            self.cleared.append(tensor)
        self._slots[tensor, name] = value

    def writes(self) -> list[Write]:
        """What the function has written to their slots. Call it once, when it has returned."""
        guards, writes = self.guards, []
        for (tensor, name), new in self._slots.items():
            if name == LINKS:
                self._last_links[id(tensor)] = new
                continue
            if (
                name == NODE
                and new is not None
                and new.op is not None
                and tensor in self._recorded_at
            ):
                raise refusal(
                    "a recorded update of a Tensor that outlives the call",
                    "Update it inside `with tg.no_grad():`.",
                    self._recorded_at[tensor],
                )
            if name == DATA:
                self._follow_views(tensor)
                if new.source is None and not self.is_changed(tensor):
                    self._lenders[id(new)] = new, tensor
            target, old = guards.attribute(tensor, name), self._loaded.get((tensor, name), _ABSENT)
            writes += changed(target, new, old)
            if old is None or (name == NODE and old is not _ABSENT):
                # Turning requires_grad off and on again gives a parameter a new node at each call,
                # so its identity cannot be guarded.
                replaced = old is not None and old.op is None and new is not old
                guards.add(f"{target} is {'not None' if replaced else guards.bind(old)}")
        self._slots, self.changed = {}, bool(writes)
        return writes

    def lender_of(self, array: Traced) -> Tensor | None:
        """The Tensor whose `.data` this is, if the function has returned and left it unchanged."""
        return self._lenders.get(id(array), (None, None))[1]

    def links_of(self, tensor: Tensor) -> Any:
        """Its ties to the views that the function has taken, once that has returned."""
        is_new = id(tensor) in self.created
        return SLOTS[LINKS].__get__(tensor) if is_new else self._last_links.get(id(tensor))

    def _follow_views(self, tensor: Tensor) -> None:
        """Do to the ties between a Tensor and its views what the function's updates would."""
        links = self.guards.attribute(tensor, LINKS)
        if tensor in self._updated_with_views or (
            self.is_changed(tensor) and tensor not in self._cut_from_views
        ):
            if is_tied(SLOTS[LINKS].__get__(tensor)):
                raise Uncompilable(
                    "it updates a Tensor that shares its memory with another from before the "
                    "call. Take views inside the function, and keep a .clone() outside it"
                )
            self.guards.add(f"{links} is None or not {self.guards.bind(is_tied)}({links})")
        if self.is_changed(tensor) and getattr(self._slots.get((tensor, LINKS)), "lent", None):
            if self._is_lent.get(tensor):
                raise Uncompilable(
                    "it writes into a Tensor's .data, and other code holds that array. Keep a "
                    ".numpy() copy outside the function"
                )
            self.guards.add(f"not {self.guards.bind(is_lent)}({self.guards.bind(tensor)})")
        if self.is_changed(tensor) and lends(
            self._slots.get((tensor, LINKS)), self._slots[tensor, DATA]
        ):
            self.last_lines.append(f"{self.guards.bind(as_lent)}({self.guards.bind(tensor)})")
        if self.is_changed(tensor):
            self.lines.append(f"{links} = None")

    def close(self) -> None:
        """Give real arrays, in place of traced ones, to the Tensors that outlive the trace."""
        self.recorder.arrays.clear()  # An array that is held here could not be updated in place.
        for tensor in list(self.created.values()):
            for slot in (SLOTS[DATA], SLOTS[GRAD]):
                with contextlib.suppress(AttributeError):  # Ctrl-C came as it was being made.
                    if type(held := slot.__get__(tensor)) is Traced:
                        slot.__set__(tensor, np.array(held.last_example))
            SLOTS[LINKS].__set__(tensor, None)
