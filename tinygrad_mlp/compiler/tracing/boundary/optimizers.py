"""Optimisers, whose learning rates, step counts and arrays are inputs, and so need no new trace.

The function works on copies of an optimiser's dicts. The real ones never hold a traced value.
"""

import copy
from typing import Any, NamedTuple

import numpy as np

from ....core.tensor import Tensor
from ....nn.rehearsal import refill
from ....optim import LBFGS, Optimizer
from ....optim.optimizer import prepare
from ...guarding.guards import item_label
from ...guarding.reach import Reach
from ...guarding.snapshots import ABSENT, all_same, same
from ...guarding.undo import Undo
from ...program import Uncompilable, Value
from ..recorder import refusal
from ..watching import reporting_to
from .inputs import Inputs
from .outputs import Write, changed

_VARYING = (bool, int, float, np.ndarray)


class _Copy(NamedTuple):
    source: str
    label: str
    real: Any
    items: Any  # What the function sees.
    loaded: dict[Any, Any]  # What it saw at first, with each input as its Value.


class Optimizers:
    def __init__(self, inputs: Inputs, reach: Reach, rollback: Undo) -> None:
        self._inputs, self._reach, self._rollback = inputs, reach, rollback
        self._guards = inputs.guards
        self._attributes: dict[int, dict[str, Any]] = {}  # By the optimiser's id.
        self._copies: list[_Copy] = []
        self._lists: list[tuple[str, list[Any], list[Any]]] = []  # Of groups: now, and at first.

    def substitute(self, owner: Any, name: str) -> Any:
        if name not in ("param_groups", "state") or not isinstance(owner, Optimizer):
            return ABSENT
        if id(owner) not in self._attributes:
            with reporting_to(None):
                self._attributes[id(owner)] = self._load(owner)
        return self._attributes[id(owner)][name]

    def _load(self, optimizer: Optimizer) -> dict[str, Any]:
        guards, label = self._guards, self._reach.attributes.watched[id(optimizer)][1]
        self._rollback.add(refill, optimizer.state, {**optimizer.state})
        prepare(optimizer)  # So that the first step is the same program as the others.
        name = guards.bind(optimizer)
        guards.add(f"len({name}.param_groups) == {len(optimizer.param_groups)}", label)
        groups = [
            self._load_dict(f"{name}.param_groups[{i}]", f"{label}.param_groups[{i}]", group, None)
            for i, group in enumerate(optimizer.param_groups)
        ]
        self._lists.append((f"{label}.param_groups", groups, [*groups]))
        if isinstance(optimizer, LBFGS):  # Only its closure is compiled, which needs no history.
            return {"param_groups": groups}
        guards.add(f"len({name}.state) == {len(optimizer.state)}", label)
        states = copy.copy(optimizer.state)
        for parameter, state in optimizer.state.items():
            source = f"{name}.state[{guards.bind(parameter)}]"
            states[parameter] = self._load_dict(source, f"{label}.state", state, parameter)
        self._copies.append(
            _Copy(f"{name}.state", f"{label}.state", optimizer.state, states, {**states})
        )
        return {"param_groups": groups, "state": states}

    def _load_dict(self, source: str, label: str, real: Any, parameter: Tensor | None) -> Any:
        """A copy of a parameter's state, or of a group, with traced values in it."""
        if not isinstance(real, dict):  # Such as a counter that a subclass keeps in `state`.
            self._reach.require(source, real, label)
            return real
        guards, items, loaded = self._guards, copy.copy(real), dict(real)
        variable = guards.local(source)
        guards.add(f"len({variable}) == {len(real)}", label)
        if parameter is None and type(real.get("lr")) is float:
            guards.add(f"type({variable}['lr']) is float or {guards.bind(_as_float)}({variable})")
        is_cycled = "max_momentum" in real  # By OneCycleLR.
        scheduled = ("lr", "momentum", "betas") if is_cycled else ("lr",)
        for key, value in real.items():
            subscript = f"[{guards.bind(key)}]"
            varies = key in scheduled if parameter is None else type(value) is not bool
            if varies and key == "betas" and _is_pair_of_floats(value):
                guards.add(f"{guards.bind(_is_pair_of_floats)}({variable}{subscript})", label)
                items[key] = loaded[key] = tuple(
                    self._inputs.load(f"{source}{subscript}[{i}]", beta, f"beta{i + 1}")
                    for i, beta in enumerate(value)
                )
            elif varies and type(value) in _VARYING:
                items[key] = self._inputs.load(source + subscript, value, str(key))
                loaded[key] = items[key].value
                if parameter is not None:
                    self._inputs.roles[loaded[key]] = (parameter, str(key))
            else:
                self._reach.require(variable + subscript, value, item_label(label, key))
        self._copies.append(_Copy(source, label, real, items, loaded))
        return items

    def writes(self) -> list[Write]:
        """What the function has written to the copies. Call it once, when it has returned."""
        for label, groups, before in self._lists:
            if not all_same(groups, before):
                raise Uncompilable(f"it changes `{label}`. Do that outside the function")
        writes = [write for each in self._copies for write in self._writes_to(each)]
        self._attributes, self._copies, self._lists = {}, [], []
        return writes

    def _writes_to(self, each: _Copy) -> list[Write]:
        if each.loaded.keys() - each.items.keys():
            raise refusal("removing optimiser state", "Do it outside the function.")
        writes: list[Write] = []
        for key, new in each.items.items():
            target = f"{each.source}[{self._guards.bind(key)}]"
            old = each.loaded.get(key, ABSENT)
            writes += changed(target, new, old)
            if old is not ABSENT and type(old) is not Value and not same(new, old):
                self._reach.complain_of_change(item_label(each.label, key))  # It is guarded.
        held = self._reach.snapshots.get(id(each.real))
        if held is not None and (writes or not same(each.real, held)):
            raise Uncompilable(
                f"it changes `{each.label}` and also holds that under another name. Get it from "
                "the optimiser inside the function"
            )
        return writes


def _as_float(group: dict[str, Any]) -> bool:
    """Convert a rate that NumPy has computed, as the step itself would."""
    if is_numpy := isinstance(group["lr"], np.floating):
        group["lr"] = float(group["lr"])
    return is_numpy


def _is_pair_of_floats(value: Any) -> bool:
    return type(value) is tuple and [*map(type, value)] == [float, float]
