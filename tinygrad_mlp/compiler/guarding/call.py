"""The survey of one call: of its arguments, whose arrays become inputs, and of its function."""

import contextlib
import functools
import inspect
import types
from typing import Any

import numpy as np

from ...core.tensor import Tensor
from ...ops.common import REGISTERED
from ...ops.slots import node_of
from ...optim import Optimizer
from ...optim.optimizer import prepare
from . import objects
from .bytecode import Path
from .libraries import is_library, module_of
from .places import ABSENT, Place, get_entry, set_entry
from .survey import Survey

_ARRAYS = (np.ndarray, np.memmap)
_OF_OPTIMIZERS = ("param_groups", "state")
_SCHEDULED = ("lr",), ("lr", "momentum", "betas")  # The second under OneCycleLR.


class CallSurvey(Survey):
    def __init__(self, function: Any, args: Any, kwargs: Any, floats_vary: bool) -> None:
        """A float argument is an input if `floats_vary`, and otherwise a setting."""
        super().__init__()
        self.function, self.args, self.kwargs = function, args, kwargs
        self._floats_vary = floats_vary
        self._of_optimizers: list[Place] = []
        self._given = [ABSENT] * len(args)  # The objects that are followed by a parameter's name.
        self._names = _parameter_names(function)
        inner = getattr(function, "__func__", function)
        self._is_read = type(inner) is types.FunctionType and not is_library(module_of(inner))
        try:
            self._run()
        except Exception as error:  # As when another thread changes a dict meanwhile.
            self.give_up(f"what it can read could not be listed ({error!r})", may_pass=True)
        self._exposed.clear()  # Their cycles would keep arrays from being overwritten.

    def _run(self) -> None:
        function, inner = self.function, getattr(self.function, "__func__", self.function)
        for position in range(len(self.args)):
            self._positional(self.place(self.args, get_entry, position, "x", "{0}[{1}]", set_entry))
        if self.kwargs:
            objects.container(self, self.kwargs, "kwargs", lambda x: self._argument(x, x.key))
        if self._is_read:
            owner = [function.__self__] if inner is not function else []
            self.call(inner, inner.__name__, *owner, *self._given)
        else:
            self.use(function, getattr(inner, "__name__", "self"))
        for ufunc, op in list(REGISTERED.items()):  # NumPy finds these by a table.
            self.use(op, ufunc.__name__)
        self.finish()
        while self._of_optimizers and self.obstacle is None:
            self._optimizer(self._of_optimizers.pop())
            self.finish()
        for place in self.places():  # An array that it also holds in another way is a setting.
            place.varies &= id(place.before) not in self.holders

    def _positional(self, place: Place) -> None:
        name = self._names[place.key] if place.key < len(self._names) else "x"
        value = place.before
        is_plain_data = isinstance(value, list | tuple | dict | float | complex)
        if is_plain_data or hasattr(type(value), "__array__") or not self._is_read:
            self._argument(place, name)
        else:
            place.is_read, place.label, self._given[place.key] = True, name, value

    def _argument(self, place: Place, label: str | None = None) -> None:
        value, kind = place.before, type(place.before)
        place.label = label = label or place.label
        place.is_argument = place.is_read = True
        if kind in _ARRAYS and (value.dtype.hasobject or value.dtype.names):
            self.give_up(f"{label} is an array of objects or records. Pass arrays of numbers")
        elif kind in _ARRAYS or issubclass(kind, np.inexact):
            place.varies = True
        elif kind in (float, complex):
            place.varies = self._floats_vary
        elif isinstance(value, list | tuple | dict) and _has_inputs(value, self._floats_vary):
            if self.is_first("argument", id(value)):
                objects.container(self, value, label, self._argument)
        elif issubclass(kind, Tensor):
            is_plain = kind is value._tensor_class and node_of(value) is None
            self.holder(value, label).is_replaceable = is_plain
            self.through(place)
        elif hasattr(kind, "__array__") and not issubclass(kind, np.generic | tuple):
            self.give_up(f"its argument {label} is a {kind.__name__}. Pass np.asarray of it")
        else:
            self.through(place)

    # An optimiser's rates, step counts and arrays are inputs too, and so need no new trace.

    def through(self, place: Place, rest: Path = (), is_assigned: bool = False) -> None:
        is_optimizers = isinstance(place.owner, Optimizer) and place.key in _OF_OPTIMIZERS
        if not is_optimizers or is_assigned or not isinstance(place.before, list | dict):
            super().through(place, rest, is_assigned)
        else:
            self.loosen(rest)
            self._of_optimizers += [place] * (not place.is_read)
            place.is_read = True

    def _optimizer(self, place: Place) -> None:
        # Ours start from constants. Another's may start from the weights, which can change first.
        is_ours = is_library(place.owner.initial_state.__module__)
        if (
            is_ours
            and "initial_state" in self.all_names
            and self.is_first("ready", id(place.owner))
        ):
            # So that the first step is the same program as the others. An error comes again there.
            with contextlib.suppress(Exception):
                prepare(place.owner)
        entry = self._option if place.key == "param_groups" else self._state
        objects.container(self, place.before, place.label, functools.partial(self._dict, entry))

    def _dict(self, entry: Any, place: Place) -> None:
        if isinstance(place.before, dict):
            place.is_read = True
            objects.container(self, place.before, place.label, entry, is_ordered=False)
        else:  # Such as a counter that a subclass keeps in `state`.
            self._state(place)

    def _option(self, place: Place) -> None:
        if place.key not in _SCHEDULED["max_momentum" in place.owner]:
            return self.through(place)
        if type(place.before) is tuple:
            place.is_read = True
            objects.container(self, place.before, place.label, self._state)
        else:
            self._state(place)
        # Our optimisers set no rate, so a change would be another thread's, and not to be repeated.
        place.is_assigned = "param_groups" in self.users_names

    def _state(self, place: Place) -> None:
        place.is_assigned = True
        if type(place.before) in (float, int, np.ndarray) and not place.is_read:
            place.varies = place.is_read = True
        else:
            self.through(place)


def _has_inputs(container: Any, floats_vary: bool, inside: tuple[int, ...] = ()) -> bool:
    kinds = (np.ndarray, np.inexact, Tensor, *[float, complex] * floats_vary)
    for item in dict.values(container) if isinstance(container, dict) else container:
        if isinstance(item, list | tuple | dict):
            if id(item) not in inside and _has_inputs(item, floats_vary, (*inside, id(container))):
                return True
        elif isinstance(item, kinds) or hasattr(type(item), "iloc"):
            return True
    return False


def _parameter_names(function: Any) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # A function written in C.
        return []
    return [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
