"""A traced array: its value, its views, and writes to it."""

from __future__ import annotations

import math
import operator
import weakref
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from ....core.conversion import StandIn, value_of
from ....ops.trees import leaves, map_leaves
from ... import calls, float_errors
from ...calls import Call
from ...program import PYTHON_NUMBERS, Value, constant
from ..recorder import Recorder, refusal, uncompilable

_LITERALS = (int, bool, str, slice, type(None), np.ufunc)


class View(NamedTuple):
    """How a view came from its `base`, which is among the arguments: `function(*args, **kwargs)`.

    `path` leads to it, if that gives several results.
    """

    base: Traced
    call: Call
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    path: tuple[int, ...] = ()


class Traced(StandIn):
    """An array or number in the traced code: a `Value` of the program, and its `example`.

    The example is what it holds in this run, laid out as in eager code. Values and examples never
    change, so a write in place points the `Traced` at new ones.
    """

    __array_priority__ = 1000
    instances: ClassVar[weakref.WeakValueDictionary[int, Traced]] = weakref.WeakValueDictionary()

    def __init__(self, recorder: Recorder, value: Value, example: Any) -> None:
        self.recorder = recorder
        self.kind = type(example)
        self.source: Value | None = None  # The input that it was loaded as.
        self.read_only: str | None = None  # If it must not be written: what errors call it.
        self.shared_by: str | None = None  # The opaque function that made it of other memory.
        self.origin: View | None = None
        self._value, self._example = value, example
        self._base_value: Value | None = None  # The base's Value when this view was computed.
        self._position = 0  # How many statements there were by then.
        Traced.instances[id(self)] = self

    if TYPE_CHECKING:  # `methods` adds the rest.

        def __getattr__(self, name: str) -> Any: ...

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # So that `isinstance` takes the same branch as without a trace.
        return Traced if self.dtype is None else self.kind

    def become_view(self, origin: View) -> None:
        self.origin, self._base_value = origin, origin.base.value
        self._position = len(self.recorder.statements)

    @property
    def root(self) -> Traced:
        """The array that owns its memory."""
        return self if self.origin is None else self.origin.base.root

    def current(self) -> tuple[Value, Any]:
        """The Value and its example. A view is computed again if its base has been written to."""
        if (origin := self.origin) is None:
            return self._value, self._example
        is_stale = origin.base.value is not self._base_value
        if origin.call is calls.OPAQUE:
            if is_stale:
                raise _shares_memory(self.shared_by)
        elif is_stale or self._was_undone():
            self._value, self._example = record(origin.call, *origin.args).current()
            self.become_view(origin)
        return self._value, self._example

    def _was_undone(self) -> bool:
        """Whether this view was last computed in a failed attempt to trace through an op."""
        last = self.recorder.statements[self._position - 1 : self._position]
        return self.recorder.is_open and not self._value.is_constant and last != [self._value]

    @property
    def value(self) -> Value:
        return self.current()[0]

    @property
    def example(self) -> Any:
        return self.current()[1]

    @property
    def last_example(self) -> Any:
        """The example, which for a view may be out of date. Asking for it records nothing."""
        return self._example

    def deferred_copy(self) -> Traced:
        """A copy for `.data`, which costs nothing unless it is written to."""
        if self.read_only:  # An argument, to which the function cannot write.
            return self
        return Traced(self.recorder, *self.current()) if self.origin is None else self.copy("K")

    def check_writable(self) -> None:
        root = self.root
        if shared_by := self.shared_by or root.shared_by:
            raise _shares_memory(shared_by)
        if root.read_only and (self is root or self._example.flags.writeable):
            raise refusal(f"a write to {root.read_only}", "Write to a copy of it.")
        if not self._example.flags.writeable:
            raise ValueError("assignment destination is read-only")

    def overwrite(self, new: Traced) -> None:
        """Take the contents of `new`, an array of this shape and dtype that nothing else has."""
        self.check_writable()
        if self.origin is not None:
            base, call, _, (_, option), *_ = self.origin
            if call is calls.RESHAPE:
                base[...] = new.reshape(base.shape)
            elif call is calls.TRANSPOSE:
                base[...] = new.transpose(np.argsort(option).tolist())
            else:
                base[option] = new
            return
        if new.kind is not np.ndarray or new.value.steps != self._value.steps:
            new = record(calls.ASSIGN, self, (...,), None, new)
        self._value, self._example = new.current()
        if self.source is not None:
            self.recorder.updated[self.source] = self._value

    def __setitem__(self, index: Any, values: Any) -> None:
        if self.kind is not np.ndarray:
            raise TypeError(f"{self.kind.__name__!r} object does not support item assignment")
        self.check_writable()
        index, values = as_index(index), value_of(values)
        origin = values.origin if type(values) is Traced else None
        is_own_part = origin and origin.base is self and origin.call in (calls.SLICE, calls.PICK)
        if origin and is_own_part and _identity(origin.args[1]) == _identity(index):
            return  # The second half of `a[i] += x`.
        if type(values) in (list, tuple) and not _has_traced(values):
            values = np.array(values, self.dtype)
        self.overwrite(record(calls.ASSIGN, self, index, None, as_operand(values)))

    def __getitem__(self, index: Any) -> Any:
        index = as_index(index)
        if calls.is_basic(index):
            return record(calls.SLICE, self, index)
        kinds = [x.__class__ for x in index if not calls.is_basic((x,))]
        if all(kind is int or issubclass(kind, np.integer) for kind in kinds):
            return record(calls.PICK, self, index)
        # The back ends may hold a scalar for a 0-d array, and would then get a view.
        has_axes = any(np.ndim(x) or np.asarray(example_of(x)).dtype == bool for x in index)
        if not has_axes:
            picked = self[tuple(x[()] if isinstance(x, np.ndarray) else x for x in index)]
            return picked.copy("K")
        result = record(calls.GATHER, self, index)
        if any(type(entry) is Traced and entry.dtype == bool for entry in index):
            record(calls.EXPECT_SHAPE, result, result.shape)
        return result


def _shares_memory(function: str | None) -> Exception:
    return uncompilable(
        f"it writes to memory that a result of {function} shares with an operand. Take a .copy() "
        "of that result"
    )


def _identity(index: tuple[Any, ...]) -> list[Any]:
    return [x if calls.is_basic((x,)) else [id(x)] for x in index]


def _has_traced(tree: Any) -> bool:
    return any(isinstance(x, StandIn) for x in leaves(tree))


def as_operand(x: Any) -> Any:
    """A list or tuple as the array that NumPy would make of it, and anything else as it is."""
    if type(x) not in _FLAT and isinstance(x, list | tuple | range):
        return np.stack(list(map(as_operand, x))) if _has_traced(x) else np.asarray(x)
    return x


def as_index(index: Any) -> tuple[Any, ...]:
    def entry(x: Any) -> Any:
        x = value_of(x)
        if type(x) is slice:
            bounds = (x.start, x.stop, x.step)
            return slice(*[None if b is None else operator.index(b) for b in bounds])
        if isinstance(x, StandIn):
            return x.as_array()
        if isinstance(x, str) or (type(x) is list and str in map(type, x)):
            raise uncompilable("it indexes a traced array by a field's name. Use separate arrays")
        if isinstance(x, list | tuple | range):
            array = as_operand(x)
            return array if array.size else array.astype(np.intp)
        if isinstance(x, np.ndarray | np.bool_ | bool) or not hasattr(x, "__index__"):
            return x
        return operator.index(x)

    return tuple(map(entry, index if isinstance(index, tuple) else (index,)))


def lift(recorder: Recorder, array: Any) -> Traced:
    """A traced constant with the array's present contents."""
    example = _snapshot(recorder, np.asarray(array))
    return Traced(recorder, constant(example), example)


def _snapshot(recorder: Recorder, array: Any) -> Any:
    """A copy of a plain array, from which NumPy lays out results as it would from the array."""
    if any(np.may_share_memory(array, recorder.arrays[each]) for each in recorder.updated):
        raise uncompilable(
            "it writes into the array of a Tensor, and reads that memory by another name. Read it "
            "through the Tensor"
        )
    if array.size and 0 in array.strides:
        distinct = tuple(slice(None if stride else 1) for stride in array.strides)
        if array[distinct].shape != array.shape:
            return np.broadcast_to(np.array(array[distinct]), array.shape)
    return np.array(array)


_FLAT = {Traced, *PYTHON_NUMBERS}


def record(call: Call, /, *args: Any, function: Any = None, kwargs: Any = None) -> Traced:
    """Make a call on the examples, and add it to the program. A family needs its `function`.

    At least one argument is traced. If all of those are constants, so is the result, and nothing is
    added. If the call raises, the program checks that it does so again.
    """
    function, kwargs = function or call.meaning, kwargs or {}
    is_flat = not kwargs and {*map(type, args)} <= _FLAT  # As most are, which saves much time.
    traced = [x for x in (args if is_flat else leaves((args, kwargs))) if type(x) is Traced]
    recorder = recorder_of(traced)
    if call.result != "view" and not float_errors.are_lenient():
        raise uncompilable(
            "np.errstate or np.seterr makes floating-point errors count, and compiled code "
            "ignores them. Check the results with np.isfinite"
        )
    values, example_args = _split(recorder, args)
    options, example_kwargs = _split(recorder, kwargs) if kwargs else ({}, {})
    is_constant = all(not x.recorder.is_open or x._value.is_constant for x in traced)
    try:
        example = function(*example_args, **example_kwargs)
    except Exception as error:
        if not is_constant and call.can_fail is not calls.never:  # Or else shapes caused it.
            expected = (type(error), str(error), function, *values)
            recorder.add(calls.EXPECT_ERROR, calls.EXPECT_ERROR.meaning, expected, options, None)
        recorder.checked_errors += 1
        raise
    if call.result in ("fresh", "view"):
        check_kind(example)
    if is_constant:
        if any(type(x) is np.ndarray for x in args[:1]) and call.result == "view":
            example = _snapshot(recorder, example)
        return _result(Traced(recorder, constant(example), example), call, args)
    value = recorder.add(call, function, values, options, example)
    return _result(Traced(recorder, value, example), call, args)


def _result(result: Traced, call: Call, args: tuple[Any, ...]) -> Traced:
    base = args[0] if call.result == "view" else None
    if type(base) is Traced and base.kind is result.kind is np.ndarray:
        result.become_view(View(base, call, call.meaning, args, {}))
        result.shared_by = base.shared_by
    return result


def recorder_of(traced: list[Traced]) -> Recorder:
    for x in traced:
        if x.recorder.is_open:
            return x.recorder
    return traced[0].recorder


def check_kind(example: Any) -> None:
    """Programs hold plain arrays and numbers, and nothing that has a behaviour of its own."""
    is_array = type(example) is np.ndarray or isinstance(example, np.generic)
    if type(example) not in PYTHON_NUMBERS and (not is_array or example.dtype.hasobject):
        what = "an array of objects" if is_array else f"a {type(example).__name__}"
        raise uncompilable(f"it computes {what} from a traced value. Keep to arrays of numbers")


def example_of(x: Any) -> Any:
    return x.example if type(x) is Traced else x


def _split(recorder: Recorder, x: Any) -> tuple[Any, Any]:
    """Some arguments as the program has them, and as this run has them."""
    if type(x) is Traced:
        value, example = x.current()
        # One left over from an earlier, failed trace counts as a constant.
        return value if x.recorder.is_open else constant(example), example
    if type(x) is tuple:
        pairs = [(y, y) if type(y) in _LITERALS else _split(recorder, y) for y in x]
        return tuple(zip(*pairs, strict=True)) or ((), ())  # type: ignore[return-value]
    if isinstance(x, list | tuple | dict):
        return map_leaves(lambda y: _split(recorder, y)[0], x), map_leaves(example_of, x)
    return _untraced(recorder, x), x


def _untraced(recorder: Recorder, x: Any) -> Any:
    if isinstance(x, StandIn):
        raise x.lacks("this use")  # type: ignore[attr-defined]
    if isinstance(x, np.generic) or (type(x) is float and not math.isfinite(x)):
        return constant(x)
    if type(x) in (np.ndarray, np.memmap):
        return constant(_snapshot(recorder, np.asarray(x)))
    if hasattr(type(x), "__array__"):
        raise uncompilable(
            f"it combines a traced array with a {type(x).__name__}, whose own rules may apply. "
            "Convert that with np.asarray"
        )
    return x
