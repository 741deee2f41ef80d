"""What a trace knows of a real array or number: its value in the program, and whose view it is."""

from __future__ import annotations

import math
import weakref
from typing import Any, NamedTuple

import numpy as np

from ...ops.stand_ins import Proxy, actual
from ...ops.trees import leaves, map_leaves
from .. import calls
from ..calls import Call
from ..program import PYTHON_NUMBERS, Uncompilable, Value, constant
from .recorder import Recorder

PROXY_CLASSES: dict[Any, type[Proxy]] = {}
"""By the type of what they are around. `stand_ins` fills it."""

_LITERALS = frozenset({int, bool, str, slice, type(None), type(...), np.ufunc})


class View(NamedTuple):
    """How a view came from its `base`: `function(*args, **kwargs)`, where `args` has the base.

    `path` leads to it, if that gives several results.
    """

    base: Track
    call: Call
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    path: tuple[int, ...] = ()


class Track:
    """A write changes `actual` in place. Values never change, so the root then gets a new one."""

    source: Value | None = None  # The input that it was loaded as.
    origin: View | None = None
    is_blank = False  # Whether it comes from `empty_like`, and nothing has been written yet.
    is_copied = False  # Whether `.data` has been taken of it.
    not_writable: str | None = None  # Why a program could not repeat a write to it.
    _root: Track | None = None
    writes = 0  # Of a root. For a view, its root's when the view was last computed.

    def __init__(self, recorder: Recorder, actual: Any, value: Value | None) -> None:
        """With no `value`, it is a constant: whatever it holds at the time of each use."""
        self.recorder, self.actual, self._value = recorder, actual, value
        self._proxy: Any = None

    @property
    def proxy(self) -> Any:
        """Its one stand-in."""
        if (proxy := self._proxy and self._proxy()) is None:
            kind = type(self.actual)
            proxy = object.__new__(
                PROXY_CLASSES[np.generic if isinstance(self.actual, np.generic) else kind]
            )
            object.__setattr__(proxy, "_track", self)
            self._proxy = weakref.ref(proxy)
        return proxy

    @property
    def root(self) -> Track:
        """The array that owns its memory."""
        return self._root or self

    def become_view(self, origin: View) -> None:
        self.origin, self._root = origin, origin.base.root
        self.writes, self.not_writable = self.root.writes, origin.base.not_writable

    @property
    def is_constant(self) -> bool:
        return self._value is None and self.root._value is None

    @property
    def value(self) -> Value:
        """A view is computed again if its root has been written to."""
        recorder, origin, value = self.recorder, self.origin, self._value
        if self.is_constant:
            return recorder.constant(self.actual, self.is_blank)
        # An op that turns out to need real arrays takes its statements back.
        is_gone = value is None or (value.call is not None and value not in recorder.statements)
        if origin is not None and (is_gone or self.writes != self.root.writes):
            if origin.call is calls.OPAQUE:
                raise Uncompilable(self.not_writable)
            value = self._value = recorder.add(
                origin.call, values_of(recorder, origin.args), self.actual
            )
            self.writes = self.root.writes
        elif is_gone:
            raise Uncompilable("it uses the .base of an array, or a value from inside a custom op")
        for reads in recorder.reads:
            reads[value] = self.actual  # type: ignore[index]
        return value  # type: ignore[return-value]

    def copy_until_written(self) -> Any:
        """A copy for `.data`, which costs the program nothing unless it is written to."""
        if not self.recorder.is_recording:
            return self.actual.copy("K")
        self.is_copied = True
        if self.origin is not None:
            return self.proxy.copy("K")
        return Track(self.recorder, self.actual.copy("K"), self._value).proxy

    # Writing.

    def assigned(self, index: Any, new: Any, call: Call = calls.ASSIGN, *more: Any) -> Any:
        """A stand-in for what a write is about to make of it. Its real array is only a dummy."""
        dummy, operands = (
            np.empty_like(self.actual),
            (new, *more) if call is calls.ACCUMULATE else (None, new),
        )
        args = values_of(self.recorder, (self.proxy, index, *operands))
        return Track(self.recorder, dummy, self.recorder.add(call, args, dummy)).proxy

    def root_after(self, new: Any) -> Value:
        """The root's value, once this array has the contents of `new`."""
        track = self
        if self.not_writable:
            raise Uncompilable(self.not_writable)
        while True:
            is_alike = type(actual(new)) is np.ndarray and isinstance(new, Proxy)
            if not (is_alike and _layout(new._track.actual) == _layout(track.actual)):
                new = track.assigned((...,), new)
            if track.origin is None:
                return new._track.value  # type: ignore[no-any-return]
            base, call, _, (_, option), *_ = track.origin
            if call is calls.RESHAPE:
                new = new.reshape(base.actual.shape)
            elif call is calls.TRANSPOSE:
                new = new.transpose(np.argsort(option).tolist())
            else:
                new = base.assigned(option, new)
            track = base

    def was_written(self, value: Value | None) -> None:
        """Give the root its new value, once the real array has been written to."""
        root = self.root
        root._value = None if value is None or value.is_constant else value
        root.writes, root.is_blank = root.writes + 1, False


def _layout(array: Any) -> tuple[Any, ...]:
    return array.shape, array.dtype, Value.like(array).steps


def tracks_in(tree: Any) -> list[Track]:
    return [x._track for x in leaves(tree) if issubclass(type(x), Proxy)]


def actuals(tree: Any) -> Any:
    return map_leaves(actual, tree)


def lift(recorder: Recorder, array: Any) -> Any:
    """A stand-in around a plain array, so that it can be indexed by a traced value, say."""
    track = Track(recorder, array, None)
    track.not_writable = PLAIN_WRITE
    return track.proxy


PLAIN_WRITE = (
    "it writes a traced value into a plain array. Make that with np.zeros_like of a traced array, "
    "or keep it in a Tensor"
)


def values_of(recorder: Recorder, x: Any) -> Any:
    """Arguments as the program has them."""
    kind = type(x)
    if kind in _LITERALS:
        return x
    if issubclass(kind, Proxy):
        if x._track.recorder is recorder:
            return x._track.value
        return values_of(recorder, x._track.actual)  # It is left over from another trace.
    if kind is tuple:
        return tuple([values_of(recorder, each) for each in x])
    if isinstance(x, list | tuple | dict):
        return map_leaves(lambda each: values_of(recorder, each), x)
    if isinstance(x, np.generic) or (kind is float and not math.isfinite(x)):
        return constant(x)
    if kind in (np.ndarray, np.memmap) and not x.dtype.hasobject:
        return recorder.constant(np.asarray(x))
    if hasattr(kind, "__array__") or (callable(x) and kind is not type):
        raise Uncompilable(
            f"it gives NumPy a {kind.__name__} beside a traced array. Keep to arrays of numbers"
        )
    return x


def record(call: Call, /, *args: Any, function: Any = None, kwargs: Any = None) -> Any:
    """Make a call from the table on the real arrays, and add it to the program."""
    meaning: Any = function or call.meaning
    result = meaning(*actuals(args), **actuals(kwargs or {}))
    return note(result, call, args, function, kwargs)


def note(result: Any, call: Call, args: Any, function: Any = None, kwargs: Any = None) -> Any:
    """Add a call that has given `result`, and return its stand-in. Constants are folded."""
    tracks = tracks_in((args, kwargs) if kwargs else args)
    recorder = next(x.recorder for x in tracks if x.recorder.is_open)
    if call.result != "nothing":
        check_kind(result)
    value = None
    if not all(x.is_constant or x.recorder is not recorder for x in tracks):
        options = kwargs and values_of(recorder, kwargs)
        value = recorder.add(call, values_of(recorder, args), result, function, options)
    if result is None or (value is None and type(result) is not np.ndarray):
        return result
    track = Track(recorder, result, value)
    if call.result == "view" and type(result) is type(actual(args[0])) is np.ndarray:
        track.become_view(View(args[0]._track, call, call.meaning, args, {}))
    return track.proxy


def check_kind(result: Any) -> None:
    """Programs hold plain arrays and numbers, and nothing that has a behaviour of its own."""
    is_array = type(result) is np.ndarray or isinstance(result, np.generic)
    if type(result) not in PYTHON_NUMBERS and not (is_array and result.dtype.kind in "biufc"):
        what = f"an array of {result.dtype}" if is_array else f"a {type(result).__name__}"
        raise Uncompilable(f"it computes {what} from a traced value. Keep to arrays of numbers")
