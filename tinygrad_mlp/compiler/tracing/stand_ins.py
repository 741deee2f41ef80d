"""The stand-ins for numbers and arrays. Each has the methods and operators of what it is around.

A use that no program could repeat, such as printing, stops the recording and gets the real value.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...core.conversion import StandIn, TensorBase
from ...ops.stand_ins import BINARY, OTHERS, ArrayMethods, Proxy, actual
from .. import calls
from ..program import PYTHON_NUMBERS, Value
from .dispatch import array_function, array_ufunc, compute, getitem, setitem, write_to_first
from .recorder import at_line
from .track import PLAIN_WRITE, PROXY_CLASSES, Track, note, record

_RETURN_IT = "Return the value, and use it outside"
_USE_NUMPY = (
    "Use NumPy's functions in place of the math module, and .item() for float(). An option, such "
    "as a dropout rate, has to come from outside the function"
)
_KEEP_IT = (
    "Convert it with .astype() or .copy(), join several with np.stack, and wrap a plain array in a "
    "Tensor before you index it with a traced value or write one into it. For a sparse A, write "
    "A @ t as tg.matmul(A, t)"
)
_FIXED = frozenset({"shape", "dtype", "strides", "ndim", "size", "itemsize", "nbytes", "device"})
_LAYOUT_FLAGS = frozenset({"C", "F", "FNC", "FORC", "CONTIGUOUS", "C_CONTIGUOUS", "F_CONTIGUOUS"})
_PARTS: dict[str, Callable[[Any], Any]] = {
    "real": operator.attrgetter("real"),
    "imag": operator.attrgetter("imag"),
    "conjugate": operator.methodcaller("conjugate"),
}
_OPERANDS = (Proxy, np.ndarray, np.generic, int, float, complex, list, tuple)


def _escape(x: Proxy, what: str, remedy: str = _RETURN_IT) -> Any:
    """The real value, for a use that cannot be recorded."""
    track = x._track
    if not track.is_constant and track.recorder.is_recording:
        track.recorder.stop(at_line(what, remedy))
    return track.actual


def _share(x: Proxy, what: str, remedy: str = _RETURN_IT) -> Any:
    """The same where the caller may keep the array, and would not see a traced value written."""
    x._track.root.not_writable, x._track.root.is_blank = PLAIN_WRITE, False
    return _escape(x, what, remedy)


def _python(function: Callable[..., Any], *operands: Any) -> Any:
    return compute(function, operands, {}, lambda x: _note_python(x, function, operands))


def _note_python(result: Any, function: Any, operands: tuple[Any, ...]) -> Any:
    traced = note(result, calls.PYTHON, operands, function)
    if type(result) is bool:  # Only the real one passes `is True`.
        return bool(traced)
    if function is operator.pow:  # A negative number can make it complex, or an integer's a float.
        base, exponent = operands
        if not ((type(base) is float and base > 0) or type(exponent) is int):
            is_alike = note(True, calls.PYTHON, (traced, type(result)), isinstance)
            record(calls.EXPECT, is_alike, True)
    return traced


def _as_integer(function: Any, x: Proxy) -> int:
    """`function(x)` as a plain number. The program checks that it gets the same."""
    function(actual(x))  # NumPy tries `__index__` on any index, which is no error to record.

    def recording(result: int) -> int:
        if isinstance(traced := note(result, calls.PYTHON, (x,), function), Proxy):
            record(calls.EXPECT, traced, result)
        return result

    return compute(function, (x,), {}, recording)  # type: ignore[no-any-return]


class TracedNumber(Proxy):
    """Around one of Python's numbers."""

    __array_priority__ = 1000
    __array_function__, __array_ufunc__ = array_function, array_ufunc

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._track.actual)  # So that `isinstance` takes the branch that it would.

    def as_array(self) -> Any:
        if type(actual(self)) is np.ndarray:
            return self
        track = self._track
        if isinstance(track.actual, np.floating) and track.recorder.is_recording:
            # A program treats the two alike, and every op on a single number comes here.
            return Track(track.recorder, np.array(track.actual), track._value).proxy
        args = (self, np.result_type(actual(self)), "K")
        return compute(np.array, (self,), {}, lambda x: note(x, calls.CONVERT, args))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__array_"):  # NumPy would use those in place of `__array__`.
            raise AttributeError(name)
        found = getattr(self._track.actual, name)
        if name in _FIXED:
            return found
        if name in ("real", "imag"):
            return _python(_PARTS[name], self)
        if name == "conjugate":
            return lambda: _python(_PARTS[name], self)
        what, remedy = f"uses .{name} of a traced value", "Use NumPy's functions"
        if not callable(found):
            return getattr(_share(self, what, remedy), name)
        return lambda *args, **kwargs: getattr(_share(self, what, remedy), name)(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        self._track.recorder.stop(at_line(f"sets .{name} of a traced value", "Make a new array"))
        setattr(self._track.actual, name, value)

    def __bool__(self) -> bool:
        def recording(result: bool) -> bool:
            if type(actual(self)) in (int, float):
                flag = note(result, calls.PYTHON, (self, 0), operator.ne)
            else:
                flag = self if np.result_type(self) == np.bool_ else np.not_equal(self, 0)
            if isinstance(flag, Proxy):
                record(calls.EXPECT, flag, result)
            return result

        bool(actual(self))  # Only shapes can make it raise.
        return compute(bool, (self,), {}, recording)  # type: ignore[no-any-return]

    def __index__(self) -> int:
        return _as_integer(operator.index, self)

    def __int__(self) -> int:
        return int(actual(self)) if self._track.is_constant else _as_integer(int, self)

    def __hash__(self) -> int:
        result = hash(actual(self))
        if np.result_type(self).kind in "biu":
            int(self)
        else:
            _escape(self, "has a traced float as a key of a dict or set", "Use an integer")
        return result

    def __float__(self) -> float:
        return float(_escape(self, "takes float() of a traced value", _USE_NUMPY))

    def __complex__(self) -> complex:
        return complex(_escape(self, "takes complex() of a traced value", _USE_NUMPY))

    def __round__(self, *digits: Any) -> Any:
        return _python(round, self, *digits)

    def __floor__(self) -> Any:
        return _python(math.floor, self)

    def __ceil__(self) -> Any:
        return _python(math.ceil, self)

    def __trunc__(self) -> Any:
        return _python(math.trunc, self)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        way = _escape if copy else _share
        return np.array(
            way(self, "turns a traced value into a plain array", _KEEP_IT), dtype, copy=copy
        )

    def __repr__(self) -> str:
        return repr(_escape(self, "prints a traced value"))

    def __str__(self) -> str:
        return str(_escape(self, "prints a traced value"))

    def __format__(self, spec: str) -> str:
        return format(_escape(self, "formats a traced value"), spec)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return operator.getitem, ([_escape(self, "pickles a traced value")], 0)

    def __copy__(self, *memo: Any) -> Any:
        if type(actual(self)) is np.ndarray:
            return self.copy("K")
        return self if self._track.recorder.is_recording else actual(self)

    __deepcopy__ = __copy__


class TracedScalar(TracedNumber, ArrayMethods):
    """Around one of NumPy's numbers, which have an array's methods but no length."""

    __getitem__ = getitem
    __iter__: Any = None
    shape, dtype = (property(operator.attrgetter(f"_track.actual.{x}")) for x in ("shape", "dtype"))
    real, imag = property(np.real), property(np.imag)
    flags = property(lambda self: _Flags(self))

    def __getattr__(self, name: str) -> Any:
        found = hasattr(self._track.actual, name) and self._as_function(name)
        return found or super().__getattr__(name)

    @property
    def base(self) -> Any:
        track = self._track
        if track.origin is not None and track.actual.base is track.root.actual:
            return track.root.proxy
        if type(track.actual.base) is not np.ndarray:
            return track.actual.base
        missing = Value.like(track.actual.base, call=calls.OPAQUE)  # The program does not have it.
        return Track(track.recorder, track.actual.base, missing).proxy

    def astype(self, dtype: Any, order: str = "K", *args: Any, **options: Any) -> Any:
        def recording(result: Any) -> Any:
            if result is actual(self):
                return self
            traced = note(np.asarray(result), calls.CONVERT, (self, result.dtype, order))
            return traced if type(result) is np.ndarray else traced[()]

        convert = functools.partial(_astype, dtype, order, args, options)
        return compute(convert, (self,), {}, recording)

    def item(self, *position: Any) -> Any:
        if position:
            actual(self).item(*position)  # For its errors.
            index = position if len(position) > 1 else position[0]
            return (self if isinstance(index, tuple) else self.reshape(-1))[index].item()
        actual(self).item()
        if self.dtype == bool:  # Only the real one passes `is True`.
            return bool(self)
        return compute(calls.ITEM.meaning, (self,), {}, lambda x: note(x, calls.ITEM, (self,)))

    def tolist(self) -> Any:
        return _escape(self, "takes .tolist() of a traced value").tolist()


def _astype(dtype: Any, order: str, args: Any, options: Any, x: Any) -> Any:
    return x.astype(dtype, order, *args, **options)


class TracedArray(TracedScalar):
    __setitem__ = setitem
    __hash__: Any = None

    def __len__(self) -> int:
        return len(self._track.actual)

    def __iter__(self) -> Iterator[Any]:
        iter(self._track.actual)  # It raises for an array without axes.
        return (self[row] for row in range(len(self)))

    def __contains__(self, item: Any) -> bool:
        return bool(np.any(self == item))

    def __bytes__(self) -> bytes:
        return bytes(_escape(self, "takes the bytes of a traced value"))

    def sort(self, *args: Any, **kwargs: Any) -> None:
        write_to_first(np.ndarray.sort, (self, *args), kwargs)

    def partition(self, *args: Any, **kwargs: Any) -> None:
        write_to_first(np.ndarray.partition, (self, *args), kwargs)


class _Flags:
    """Those that follow from strides, and from how an array of the function's own was made."""

    _array: Proxy

    def __init__(self, array: Proxy) -> None:
        vars(self)["_array"] = array

    def __getitem__(self, key: str) -> Any:
        track = self._array._track
        is_known = key in ("W", "WRITEABLE") and not (track.root.source and track.root.not_writable)
        if not (is_known or key in _LAYOUT_FLAGS):
            _escape(self._array, f"reads the flag {key} of a traced array", "Do that outside")
        return track.actual.flags[key]

    def __getattr__(self, name: str) -> Any:
        getattr(self._array._track.actual.flags, name)  # For its error.
        return self[name.upper()]

    def __setitem__(self, key: str, value: Any) -> None:
        track = self._array._track
        track.recorder.stop(at_line("sets a flag of a traced array", "Do that outside"))
        track.actual.flags[key.upper()] = value

    __setattr__ = __setitem__


def _define_operator(name: str, ufunc: Any) -> None:
    python = getattr(operator, f"__{name}__")

    def apply(*operands: Any) -> Any:
        kinds = [x.__class__ for x in operands]
        if all(kind in PYTHON_NUMBERS for kind in kinds):
            return _python(python if len(operands) < 3 else pow, *operands)
        if any(isinstance(x, TensorBase | StandIn) and not isinstance(x, Proxy) for x in operands):
            return NotImplemented
        has_array = np.ndarray in kinds
        is_plain = all(isinstance(x, _OPERANDS) and not hasattr(type(x), "mask") for x in operands)
        if is_plain and (has_array or not {list, tuple, complex} & {*kinds}):
            return ufunc(*operands)
        if name in ("eq", "ne") and any(x is None or type(x) is str for x in operands):
            return python(*map(actual, operands))  # No number is equal to it.
        if {*kinds} & {list, tuple, str} and any(issubclass(x, int | np.integer) for x in kinds):
            return python(
                *[x if type(x) in (list, tuple, str) else _plain_integer(x) for x in operands]
            )
        what = f"combines a {kinds[0].__name__} and a {kinds[-1].__name__}"
        return python(
            *[_share(x, what, "Keep to arrays") if isinstance(x, Proxy) else x for x in operands]
        )

    def update(self: Any, other: Any) -> Any:
        if isinstance(other, (TensorBase, StandIn, *_OPERANDS)):
            return ufunc(self, other, out=self)
        what = f"combines an array and a {type(other).__name__}"
        return getattr(operator, f"__i{name}__")(_share(self, what, "Keep to arrays"), other)

    setattr(TracedNumber, f"__{name}__", apply)
    if name in BINARY:
        setattr(TracedNumber, f"__r{name}__", lambda self, other: apply(other, self))
        setattr(TracedArray, f"__i{name}__", update)


def _plain_integer(x: Any) -> Any:
    int(x)
    return actual(x)


for _name, _ufunc in (BINARY | OTHERS).items():
    _define_operator(_name, _ufunc)

PROXY_CLASSES.update(dict.fromkeys(PYTHON_NUMBERS, TracedNumber))
PROXY_CLASSES.update({np.generic: TracedScalar, np.ndarray: TracedArray})
