"""The state that a traced function touches, turned into a program's inputs and outputs.

Arrays, learning rates and step counts become inputs, which each call loads afresh. Other values are
guarded. Writes are held back, so a trace changes nothing, and become outputs.
"""

import inspect
import types
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...core.tensor import Tensor
from ...nn import Module
from ...ops import random
from ...ops.slots import DATA, GRAD, NODE
from ...optim import Optimizer
from ...optim.lr_scheduler import LRScheduler
from ...optim.optimizer import prepare
from ..program import CHECKS, PYTHON_NUMBERS, Value
from .guards import Guards
from .recorder import Recorder, refusal
from .traced import Traced, TracedGenerator, lift
from .watching import SLOTS, Watcher, reporting_to

_ABSENT = object()


class Write(NamedTuple):
    """`target = value`, in source code. `replaces` is the input that was loaded from there."""

    target: str
    value: Any
    replaces: Value | None = None


class State:
    def __init__(self, recorder: Recorder, watcher: Watcher) -> None:
        self.recorder = recorder
        self.guards = Guards(watcher.watch)
        self.sources: dict[Value, str] = {}  # The expression that loads each input.
        self.input_guards: list[str] = []
        self.roles: dict[Value, tuple[Tensor, str]] = {}  # For naming inputs after parameters.
        self.modules: list[Module] = []
        # Tensors whose old gradient is never read, and can be dropped before the program runs.
        self.cleared: list[Tensor] = []
        # Tensors made during the call, by id. They are not state, so their slots are used as is.
        self.created: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        self.generator: TracedGenerator | None = None
        self._loaded: dict[tuple[Tensor, str], Any] = {}  # What each slot held before the call.
        self._slots: dict[tuple[Tensor, str], Any] = {}  # What the traced code sees in it.
        self._read: set[tuple[int, str]] = set()
        self._written: dict[tuple[int, str], tuple[Any, Any]] = {}  # The owner, and the old value.
        self._new_objects: set[int] = set()
        # Each optimiser dict's source expression, the dict, its old items, and those as loaded.
        self._dicts: list[tuple[str, dict[Any, Any], dict[Any, Any], dict[Any, Any]]] = []
        for cls in (Module, Optimizer, LRScheduler, random.Stream):
            watcher.watch(cls)

    def load(self, expression: str, example: Any, name: str | None) -> Traced:
        """An input of the program."""
        bind, value = self.guards.bind, Value.like(example, name=name)
        variable = f"i{len(self.sources)}"
        self.sources[value] = expression
        self.recorder.inputs.append(value)
        condition = f"type({variable}) is {bind(type(example))}"
        if isinstance(example, np.ndarray):
            dtype = bind(example.dtype)
            condition += f" and {variable}.shape == {example.shape}"
            condition += f" and ({variable}.dtype is {dtype} or {variable}.dtype == {dtype})"
            example = example.copy()  # Programs are planned for arrays in C order.
            value.strides = example.strides
        self.input_guards.append(condition)
        return Traced(self.recorder, value, example)

    def read_slot(self, tensor: Tensor, name: str) -> Any:
        if id(tensor) in self.created:
            return SLOTS[name].__get__(tensor)
        if (tensor, name) not in self._slots:
            value, expression = SLOTS[name].__get__(tensor), self.guards.attribute(tensor, name)
            if name != NODE and value is not None:
                value = self.load(expression, value, None)
                self.roles[value.value] = (tensor, "" if name == DATA else "earlier_grad")
                self._loaded[tensor, name] = value.value
            else:
                self._loaded[tensor, name] = value
            self._slots[tensor, name] = value
        return self._slots[tensor, name]

    def write_slot(self, tensor: Tensor, name: str, value: Any) -> None:
        if name != NODE and value is not None:
            if type(value) is not Traced:
                value = lift(self.recorder, value)
            elif value.kind is not np.ndarray:
                value = Traced(self.recorder, *value.astype(value.dtype).current())
                value.kind = np.ndarray
        if name == DATA and id(tensor) not in self.created:
            with reporting_to(None):
                if not hasattr(tensor, DATA):  # It is being constructed.
                    self.created[id(tensor)] = tensor
        if id(tensor) in self.created:
            SLOTS[name].__set__(tensor, value)
            return
        if name == NODE and value is not None and value.op is not None:
            raise refusal(
                "a recorded update of a Tensor that outlives the call",
                "Update it inside `with tg.no_grad():`.",
            )
        drops_unread = name == GRAD and value is None and (tensor, name) not in self._slots
        if drops_unread and not any(x.function in CHECKS for x in self.recorder.statements):
            self.cleared.append(tensor)
        self._slots[tensor, name] = value

    def read_attribute(self, owner: Any, name: str, get: Callable[[Any, str], Any]) -> Any:
        if owner is random.stream and name == "current":
            if self.generator is None:
                with reporting_to(None):
                    source = f"{self.guards.bind(random.generator)}()"
                    self.generator = TracedGenerator(self.load(source, random.generator(), "rng"))
            return self.generator
        key = (id(owner), name)
        is_special = name.startswith("__") and name != "__dict__"
        is_known = key in self._read or key in self._written or id(owner) in self._new_objects
        if not (is_special or is_known):
            self._read.add(key)
            with reporting_to(None):
                self._guard_attribute(owner, name)
        return get(owner, name)

    def _guard_attribute(self, owner: Any, name: str) -> None:
        guards = self.guards
        if isinstance(owner, Module) and not any(owner is module for module in self.modules):
            self.modules.append(owner)
        if isinstance(owner, Optimizer) and name in ("param_groups", "state"):
            self._read |= {(id(owner), "param_groups"), (id(owner), "state")}
            self._load_optimizer(owner)
            return
        if name == "__dict__":
            guards.require(f"vars({guards.bind(owner)})", vars(owner))
            return
        value = inspect.getattr_static(owner, name, _ABSENT)
        if value is _ABSENT:
            if not hasattr(type(owner), "__getattr__"):
                guards.add(f"not hasattr({guards.bind(owner)}, {guards.bind(name)})")
        elif isinstance(value, types.MemberDescriptorType):
            guards.require(guards.attribute(owner, name), getattr(owner, name))
        elif name in getattr(owner, "__dict__", ()) or not hasattr(value, "__get__"):
            guards.require(guards.attribute(owner, name), value)
        else:  # A method or a property. What it reads is seen as it runs.
            guards.follow(getattr(value, "fget", None) or getattr(value, "__func__", value))

    def _load_optimizer(self, optimizer: Optimizer) -> None:
        prepare(optimizer)  # So that the first step is the same program as the others.
        name = self.guards.bind(optimizer)
        self.guards.add(f"len({name}.param_groups) == {len(optimizer.param_groups)}")
        for position, group in enumerate(optimizer.param_groups):
            self._load_dict(f"{name}.param_groups[{position}]", group, None)
        self.guards.add(f"len({name}.state) == {len(optimizer.state)}")
        states = dict(optimizer.state)
        self._dicts.append((f"{name}.state", optimizer.state, states, states))
        for parameter, state in optimizer.state.items():
            self._load_dict(f"{name}.state[{self.guards.bind(parameter)}]", state, parameter)

    def _load_dict(self, path: str, items: dict[Any, Any], parameter: Tensor | None) -> None:
        """Put traced values into a parameter's state, or into a group, until `restore`."""
        original, loaded = dict(items), {}
        variable = self.guards.local(path)
        self.guards.add(f"len({variable}) == {len(items)}")
        for key, value in original.items():
            subscript = f"[{self.guards.bind(key)}]"
            varies = key == "lr" if parameter is None else type(value) is not bool
            if varies and type(value) in (*PYTHON_NUMBERS, np.ndarray):
                items[key] = self.load(path + subscript, value, str(key))
                value = items[key].value
                if parameter is not None:
                    self.roles[value] = (parameter, str(key))
            else:
                self.guards.require(variable + subscript, value)
            loaded[key] = value
        self._dicts.append((path, items, original, loaded))

    def writing_attribute(self, owner: Any, name: str, is_new: bool) -> None:
        if owner is random.stream:
            raise refusal("seeding", "Call tg.manual_seed outside the compiled function.")
        if is_new:
            self._new_objects.add(id(owner))
        if id(owner) not in self._new_objects and (id(owner), name) not in self._written:
            with reporting_to(None):
                old = inspect.getattr_static(owner, name, _ABSENT)
                if isinstance(old, types.MemberDescriptorType):
                    old = getattr(owner, name, _ABSENT)
                elif hasattr(old, "__set__"):  # A property: what it sets is seen as it runs.
                    return
                elif name not in vars(owner):
                    old = _ABSENT
            self._written[id(owner), name] = (owner, old)

    def restore(self) -> list[Write]:
        """Undo what the function did to real objects, and list every write that it made."""
        guards, writes = self.guards, []

        def note(target: str, new: Any, old: Any) -> None:
            if (new.value if type(new) is Traced else new) is not old:
                writes.append(Write(target, new, old if type(old) is Value else None))

        for (tensor, name), new in self._slots.items():
            target, old = guards.attribute(tensor, name), self._loaded.get((tensor, name), _ABSENT)
            note(target, new, old)
            if old is None or (name == NODE and old is not _ABSENT):
                # Turning requires_grad off and on again gives a parameter a new node at each call,
                # so its identity cannot be guarded.
                replaced = old is not None and old.op is None and new is not old
                guards.add(f"{target} is {'not None' if replaced else guards.bind(old)}")
        for path, items, original, loaded in self._dicts:
            for key, new in items.items():
                note(f"{path}[{guards.bind(key)}]", new, loaded.get(key, _ABSENT))
            if original.keys() - items.keys():
                self.recorder.refuse("removing optimiser state", "Do it outside the function.")
            items.clear()
            items.update(original)
        for (_, name), (owner, old) in self._written.items():
            new, before = getattr(owner, name, _ABSENT), old
            writes.append(Write(guards.attribute(owner, name), new))
            if old is not _ABSENT:
                setattr(owner, name, old)
            elif new is not _ABSENT:
                delattr(owner, name)
                before = getattr(owner, name, _ABSENT)
            if (id(owner), name) in self._read and new is not before:
                guards.unrepeatable = f"it reads and changes {type(owner).__name__}.{name}"
        self._slots, self._dicts, self.generator = {}, [], None
        return writes
