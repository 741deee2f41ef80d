"""From a value to all that code could read through it. What is not understood is reported."""

import functools
import gc
import operator
import sys
import threading
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ...nn.rehearsal import refiller
from .attributes import Attributes
from .functions import Functions
from .guards import LONGEST_UNROLLED, Guards, item_label
from .libraries import (
    is_compiled_library_function,
    is_outside_world,
    is_predictable,
    is_stream,
    native_base,
)
from .namespaces import Namespaces
from .snapshots import (
    PLAIN_ATOMS,
    Reader,
    Snapshot,
    all_same,
    generator_reader,
    is_atom,
    reader_for,
    rewinder,
)
from .undo import Undo

# Objects in C that never change: with nothing behind them, and with other objects behind them.
_INERT = (
    *(type(...), type(NotImplemented), types.CodeType, types.GenericAlias, types.UnionType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType, types.ClassMethodDescriptorType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType),
)
_INERT_NAMES = ("_abc_data", "_lru_list_elem", "_tuplegetter", "lazy_import", "Struct", "TypeVar")
_HOLDERS: tuple[type, ...] = (
    *(functools.partial, property, staticmethod, classmethod, types.MappingProxyType),
    *(operator.attrgetter, operator.itemgetter, operator.methodcaller),
    *(type({}.keys()), type({}.values()), type({}.items())),
)
_C_FUNCTIONS = (types.BuiltinFunctionType, types.MethodWrapperType)
# With these, code can see or set a generator's position and yet leave it where it was.
_SEES_POSITION = {"seed", "state", "get_state", "set_state", "getstate", "setstate", "deepcopy"}

_CHANGES = "Change it outside the function, or keep it in a Tensor and update that in place"
_DRAWS = "Draw with tg.rand and tg.randn, or pass the numbers as an argument"
_UNSEEN = "Use it outside the function, and pass what it gives as an argument"


class Note(NamedTuple):
    """Part of the state, as it was before the function could change it."""

    complaint: str  # What to tell the user if it does change.
    read: Callable[[], list[Any]]
    before: list[Any]
    restore: Callable[[], object] | None

    @property
    def has_changed(self) -> bool:
        return not all_same(self.read(), self.before)


class Busy:
    """True inside its `with` block, where the code that runs is ours and so is not watched.

    It does not use contextlib, whose classes may be among those that are watched.
    """

    _depth = 0

    def __enter__(self) -> None:
        self._depth += 1

    def __exit__(self, *exception: object) -> None:
        self._depth -= 1

    def __bool__(self) -> bool:
        return self._depth > 0


class Reach:
    """All that a trace has reached so far. An object is reached before any code can touch it.

    So whatever is not reached was made during the call, and is no state.
    """

    def __init__(self, guards: Guards, cleanup: Undo) -> None:
        self.guards = guards
        self.busy = Busy()
        self.objects: dict[int, Any] = {}  # By id. It also keeps them alive, and so the ids valid.
        self.snapshots: dict[int, Snapshot] = {}
        self.notes: list[Note] = []
        self.obstacles: list[str] = []  # Reasons why no guard would be enough.
        self._iterators: list[Any] = []
        self._done: dict[Any, None] = {}
        self._generators: list[tuple[Any, Snapshot, str]] = []
        self.namespaces, self.functions = Namespaces(self), Functions(self)
        self.attributes = Attributes(self, cleanup)
        self._journals: list[Any] = [
            *guards.journals,
            *(self.objects, self.snapshots, self.notes, self.obstacles, self._done),
            *(
                self._iterators,
                self._generators,
                *self.namespaces.journals,
                *self.functions.journals,
            ),
            *self.attributes.journals,
        ]

    def is_first(self, *key: Any) -> bool:
        """True once for each key."""
        is_new = key not in self._done
        self._done[key] = None
        return is_new

    def require(self, expression: str, value: Any, label: str) -> None:
        """Check that `expression` still gives `value`, and guard all that is behind it."""
        self.guards.compare(expression, self._follow(value, label), label)

    def require_field(self, owner: Any, name: str, label: str) -> None:
        """Guard an attribute that is not in its owner's dict, such as a function's defaults."""
        if self.is_first("field", id(owner), name):
            value = getattr(owner, name)
            restore = functools.partial(setattr, owner, name, value)
            self.note(label, lambda: [getattr(owner, name)], restore)
            self.require(self.guards.attribute(owner, name), value, label)

    def require_level(self, logger: Any, label: str) -> None:
        """Logging is like printing, but code can ask a logger whether to compute something."""
        if self.is_first("level", id(logger)):
            now = f"{self.guards.bind(_levels)}({self.guards.bind(logger)})"
            self.guards.add(f"{now} == {self.guards.bind(_levels(logger))}", f"{label}.level")

    def follow(self, value: Any, label: str) -> None:
        """Guard all that is behind an object which is sure to be this one."""
        before = self._follow(value, label)
        if type(before) is Snapshot and self.is_first("contents", id(value)):
            self.guards.compare(self.guards.bind(value), before, label)

    def note(
        self, label: str, read: Callable[[], list[Any]], restore: Callable[[], object] | None
    ) -> list[Any]:
        self.notes.append(Note(f"it changes `{label}`. {_CHANGES}", read, read(), restore))
        return self.notes[-1].before

    def note_item(self, holder: Any, key: Any, label: str) -> None:
        restore = functools.partial(operator.setitem, holder, key, holder[key])
        self.note(label, lambda: [holder[key]], restore)

    def complain_of_change(self, label: str) -> None:
        self.obstacles.append(f"it changes `{label}`. {_CHANGES}")

    def note_generator(self, generator: Any, label: str) -> Snapshot:
        read: Any = generator_reader(generator)
        now, rewind = functools.partial(read, generator), rewinder(generator)

        def restore() -> None:
            if threading.active_count() == 1:  # Another thread's numbers must not come again.
                rewind()

        self.notes.append(Note(f"it draws from `{label}`. {_DRAWS}", now, now(), restore))
        return Snapshot(generator, read, self.notes[-1].before)

    def cannot_guard(self, label: str, what: str) -> None:
        self.obstacles.append(f"it uses `{label}`, {what} whose state is hidden. {_UNSEEN}")

    def _follow(self, value: Any, label: str) -> Any:
        """Returns what to compare it with later: its snapshot, or itself."""
        kind = type(value)
        if kind in PLAIN_ATOMS or is_atom(kind):
            return value
        if id(value) not in self.objects:
            self.objects[id(value)] = value
            self._follow_new(value, kind, label)
        return self.snapshots.get(id(value), value)

    def _follow_new(self, value: Any, kind: type, label: str) -> None:
        if issubclass(kind, Tensor | type | types.ModuleType):
            self.namespaces.expose(value, label)
        elif kind is types.FunctionType:
            self.functions.add(value, label)
        elif kind is types.MethodType:
            self.follow(value.__self__, label.rpartition(".")[0] or label)
            self.follow(value.__func__, label)
        elif kind in _C_FUNCTIONS:
            self._follow_c_function(value, label)
        elif kind is Primitive:
            self._follow_primitive(value, label)
        elif value is sys.modules:
            self.cannot_guard(label, "a table")
        elif generator_reader(value):
            self._generators.append((value, self.note_generator(value, label), label))
            self.attributes.watch(value, label)
        elif read := reader_for(value):
            self._follow_parts(value, read, label)
        elif not is_stream(value):
            self._follow_object(value, kind, label)

    def _follow_parts(self, value: Any, read: Reader, label: str) -> None:
        parts = self.note(label, functools.partial(read, value), refiller(value))
        keys: Any = range(len(parts)) if isinstance(value, list | tuple) else []
        if isinstance(value, dict):
            keys = [None] * dict.__len__(value) + parts[: dict.__len__(value)]
        labels = [item_label(label, key) for key in keys[: 2 * LONGEST_UNROLLED]]
        labels += [item_label(label, None) if keys else label] * (len(parts) - len(labels))
        snapshot = Snapshot(value, read, list(map(self._follow, parts, labels)))
        # A subclass has attributes besides. Those of pandas are its own business.
        if not type(value).__module__.startswith("pandas") and self.attributes.watch(value, label):
            snapshot.only = value
        self.snapshots[id(value)] = snapshot

    def _follow_c_function(self, function: Any, label: str) -> None:
        owner = function.__self__
        if owner is not None and not isinstance(owner, types.ModuleType):
            self.follow(owner, label.rpartition(".")[0] or label)
        elif not is_predictable(function):
            self.cannot_guard(label, "a function")
        self.namespaces.add_names({function.__name__})  # It may be `getattr` under another name.

    def _follow_primitive(self, op: Primitive, label: str) -> None:
        name, bind = self.guards.bind(op), self.guards.bind
        self.guards.add(
            f"{name}.forward is {bind(op.forward)} and {name}.rules is {bind(op.rules)}", label
        )
        followed = (object, types.FunctionType, types.MethodType, functools.partial)
        for function in (op.forward, *op.rules):
            # Anything else is foreign code, which the program calls as it is.
            if native_base(type(function)) in followed:
                self.follow(function, label)

    def _follow_object(self, value: Any, kind: type, label: str) -> None:
        base = native_base(kind)
        if base in _HOLDERS:
            if base in (operator.attrgetter, operator.methodcaller):
                self.namespaces.add_names({"getattr"})
            for part in gc.get_referents(value):
                self.follow(part, label)
            self.attributes.watch(value, label)
        elif base is object or is_atom(base):
            if not is_outside_world(kind.__module__):  # Such as a logger, a path or os.environ.
                self.attributes.watch(value, label)
            elif kind.__name__.endswith("Logger"):
                self.require_level(value, label)
        elif is_compiled_library_function(value):
            for part in filter(callable, gc.get_referents(value)):  # As `np.frompyfunc` holds one.
                self.follow(part, label)
        elif base not in _INERT and base.__name__ not in _INERT_NAMES:
            self.cannot_guard(label, f"a {kind.__name__} object")
            self._iterators += [value] * hasattr(kind, "__next__")

    def mark(self) -> list[int]:
        return list(map(len, self._journals))

    def has_written_since(self, mark: list[int]) -> bool:
        written = self.attributes.written
        return any(j is written and len(j) > n for j, n in zip(self._journals, mark, strict=True))

    def forget_since(self, mark: list[int]) -> None:
        """Drop all that was reached after the mark, with its guards."""
        for journal, length in zip(self._journals, mark, strict=True):
            while len(journal) > length:
                journal.popitem() if isinstance(journal, dict) else journal.pop()
        self.functions.settled.clear()

    def restore(self) -> None:
        """Put back the containers and variables that have changed."""
        for note in reversed(self.notes):
            if note.restore is not None and note.has_changed:
                note.restore()

    @property
    def is_reversible(self) -> bool:
        """Whether, after `restore`, the function would find all that it found this time."""
        lost = (note for note in self.notes if note.restore is None and note.has_changed)
        return not self._iterators and not any(lost)

    @property
    def has_changes(self) -> bool:
        return any(note.has_changed for note in self.notes)

    def finish(self) -> str | None:
        """Add the last guards. Returns why the program cannot be reused, if it cannot."""
        if not _SEES_POSITION.isdisjoint(self.namespaces.names):
            for generator, snapshot, label in self._generators:
                self.guards.compare(self.guards.bind(generator), snapshot, label)
        # What changes from here on is another thread's doing, and must stay.
        self.notes[:] = [note for note in self.notes if note.has_changed]
        return next(iter([note.complaint for note in self.notes] + self.obstacles), None)


def _levels(logger: Any) -> tuple[int, ...]:
    return logger.level, logger.getEffectiveLevel(), logger.manager.disable, logger.disabled
