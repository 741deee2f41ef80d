"""Tensors from before the call. Their arrays are inputs, and what they end up with is stored."""

from typing import Any, NamedTuple

from ...core.node import Node
from ...core.passes import hooks_in_use
from ...core.tensor import Tensor
from ...ops.hooks import of_holder
from ...ops.slots import DATA, GRAD, LINKS, NODE, contents_of, is_computed, node_of
from ...ops.views import (
    as_lent,
    has_outside_writer,
    is_exposed,
    is_lent,
    is_tied,
    lends,
    root_of,
    twins_of,
    views_of,
)
from ..guarding.guards import Guards
from ..guarding.places import Holder, Place
from ..program import Uncompilable, Value
from .inputs import Inputs
from .outputs import Write

_HELD = (
    "it writes into the array of a Tensor, and other code holds that array. Keep a .clone() "
    "outside the function"
)


class _Old(NamedTuple):
    holder: Holder
    data: Place
    grad: Place
    node: Node | None
    hooks: tuple[Any, ...]
    is_tied: bool


class Tensors:
    def __init__(self, inputs: Inputs, holders: dict[int, Holder]) -> None:
        self._inputs = inputs
        self._holders = [x for x in holders.values() if issubclass(type(x.value), Tensor)]
        self._old: dict[int, _Old] = {}  # By id.
        self._is_grad_read: dict[int, bool] = {}  # False if it was cleared before any reading.
        self.relatives: dict[int, Tensor] = {}  # By id: these, and all that share their memory.
        self.open: set[int] = set()  # The ids of those whose array the user could write into.
        self.cleared: list[Tensor] = []  # Their gradients can be dropped before the program runs.
        self.lenders: dict[int, Tensor] = {}  # By the id of the track of an unchanged `.data`.
        self.roles: dict[Value, tuple[Tensor, str]] = {}  # For naming inputs after parameters.
        self.first_lines: list[str] = []  # To run after the program, before any result is made.
        self.last_lines: list[str] = []  # To run once the results are stored.

    @property
    def all(self) -> list[Tensor]:
        return [holder.value for holder in self._holders]

    def install(self) -> None:
        for holder in self._holders:
            tensor = holder.value
            if has_outside_writer(tensor):  # Ask before the trace holds the array too.
                self.open.add(id(tensor))
            data, grad = (
                Place(tensor, getattr, slot, holder.label, f"{{0}}.{slot}", setattr)
                for slot in (DATA, GRAD)
            )
            data.is_argument = holder.is_replaceable
            tied = is_tied(contents_of(tensor).views)
            self._old[id(tensor)] = _Old(
                holder, data, grad, node_of(tensor), of_holder(tensor), tied
            )
            pending = [root_of(tensor)]
            while pending:
                if id(each := pending.pop()) not in self.relatives:
                    self.relatives[id(each)] = each
                    pending += [*views_of(each), *twins_of(each)]
            self._load(data, "")._track.not_writable = _HELD

    def _load(self, place: Place, role: str) -> Any:
        is_argument, place.is_argument = place.is_argument, False  # Two Tensors are two inputs.
        proxy = self._inputs.installed[place] = self._inputs.load(place, None)
        place.is_argument = is_argument
        self.roles[proxy._track.source] = place.owner, role
        setattr(place.owner, place.key, proxy)
        return proxy

    def grad_used(self, tensor: Tensor, is_cleared: bool) -> None:
        """A gradient is an input only if it is read, which a step that clears it first does not."""
        old = self._old.get(id(tensor))
        if old is None or id(tensor) in self._is_grad_read:
            return
        is_read = not is_cleared and old.grad.now() is old.grad.before
        self._is_grad_read[id(tensor)] = is_read
        if is_read and old.grad.before is not None:
            self._load(old.grad, "earlier_grad")
        if is_cleared and not self._inputs.recorder.can_have_failed:
            self.cleared.append(tensor)

    def writes(self, guards: Guards) -> list[Write]:
        """What the function has left in their slots. It also adds their guards."""
        writes, olds = [], self._old.values()
        for old in olds:
            writes += [*self._data(old, guards), *self._grad(old, guards), *self._node(old, guards)]
            if of_holder(old.holder.value) != old.hooks:
                raise Uncompilable(
                    f"it adds or removes a hook of {old.holder.label}. Do that outside"
                )
        leaves = [old for old in olds if old.node]
        if leaves:
            expected = [old.hooks for old in leaves]
            names = "".join(f"{guards.name(old.holder.value)}, " for old in leaves)
            shortcut = "" if any(expected) else f"not {guards.bind(hooks_in_use)} or "
            found = f"[*map({guards.bind(of_holder)}, ({names}))]"
            guards.add(f"{shortcut}{found} == {guards.bind(expected)}", "the hooks of a parameter")
        by_path = [x for x in self.all if id(x) in guards.variables]
        others = [x for x in self.all if id(x) not in guards.variables]
        guards.require_distinct(list(map(guards.name, by_path)), others)
        return writes

    def _data(self, old: _Old, guards: Guards) -> list[Write]:
        tensor, place = old.holder.value, old.data
        name, loaded, now = guards.name(tensor), self._inputs.installed[place]._track, place.now()
        if id(tensor) in guards.variables:
            guards.add(f"type({name}) is {guards.bind(type(tensor))}", old.holder.label)
        if not self._inputs.is_changed(place):
            if now._track is not loaded:
                self.lenders[id(now._track)] = tensor
            return []
        if old.is_tied:
            raise Uncompilable(
                f"it updates a Tensor of shape {now.shape} that shares its memory with a view, a "
                "state_dict() or an array from before the call. Keep only copies of those"
            )
        if is_exposed(tensor):
            raise Uncompilable(
                "it takes .numpy() of a Tensor from before the call. Use .clone().numpy()"
            )
        links = f"{name}.{LINKS}"
        guards.add(f"{links} is None or not {guards.bind(is_tied)}({links})")
        if loaded.is_copied:  # For `.data`, which in another call may be an array that is held.
            guards.add(f"not {guards.bind(is_lent)}({name})")
        self.first_lines.append(f"{links} = None")
        if lends(contents_of(tensor).views, now):
            self.last_lines.append(f"{guards.bind(as_lent)}({name})")
        return [Write(place, now, loaded.source)]

    def _grad(self, old: _Old, guards: Guards) -> list[Write]:
        place, is_read = old.grad, self._is_grad_read.get(id(old.holder.value))
        if place in self._inputs.installed:
            loaded = self._inputs.installed[place]
            is_replaced = self._inputs.is_replaced(place)
            return [Write(place, place.now(), loaded._track.source)] if is_replaced else []
        if is_read:
            guards.add(f"{guards.source(place)} is None")
        is_written = is_read is False or place.now() is not place.before
        return [Write(place, place.now())] if is_written else []

    def _node(self, old: _Old, guards: Guards) -> list[Write]:
        tensor, label = old.holder.value, old.holder.label
        place = Place(tensor, getattr, NODE, label, f"{{0}}.{NODE}", setattr)
        source, is_kept = guards.source(place), place.before is old.node
        if not is_kept and is_computed(tensor):
            raise Uncompilable(
                f"it records an update of `{label}`, which outlives the call. Update it inside "
                "`with tg.no_grad():`"
            )
        if old.node is None or (is_kept and id(tensor) not in guards.variables):
            guards.add(f"{source} is {guards.bind(old.node)}", f"{label}.requires_grad")
        else:  # Each call finds another node, as when requires_grad is turned off and on again.
            guards.add(f"({source}.op is None) is {old.node.op is None}", f"{label}.requires_grad")
        return [] if is_kept else [Write(place, place.before)]
