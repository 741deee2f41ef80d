"""A traced value's attributes, methods and operators, which are those of what it stands for."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ....core.conversion import StandIn
from ....core.tensor import Tensor
from ....transforms.batching.operators import BINARY, OTHERS
from ... import calls
from ...program import PYTHON_NUMBERS
from ..recorder import refusal, uncompilable
from .array import Traced, lift, record
from .canonical import on_examples
from .dispatch import array_function, array_ufunc
from .unknown import record_unknown
from .unprofiled import unprofiled

_RETURN_IT = "Return the value from the compiled function, and use it outside."
_FUNCTIONS_AS_METHODS = frozenset(
    """sum mean prod max min var std all any argmax argmin argsort cumsum cumprod round dot ravel
    squeeze swapaxes repeat take trace diagonal nonzero argpartition searchsorted choose
    put""".split()  # noqa: SIM905
)


def _python(function: Callable[..., Any], *operands: Any) -> Traced:
    return record(calls.PYTHON, *operands, function=function)


def _specialise(x: Traced) -> Any:
    """A traced number as a plain one. The program checks that it gets the same."""
    record(calls.EXPECT, x, x.example)
    return x.example


def _escape(x: Traced, what: str, remedy: str = _RETURN_IT) -> Any:
    """The example, for a use that cannot be recorded. Unless constant, this fails the trace."""
    if not x.value.is_constant:
        x.recorder.refuse(what, remedy)
    return x.example


def _fixed(name: str, read: Callable[[Any], Any] | None = None) -> property:
    """An attribute through which NumPy lets an array be changed, and a trace does not."""

    def refuse(self: Traced, value: Any) -> None:
        remedy = "Assign by index, or make a new array, as with .reshape() or .astype()."
        raise refusal(f"setting .{name} of a traced value", remedy)

    return property(read or operator.attrgetter(f"_value.{name}"), refuse)


class _Flags:
    """The flags that follow from strides, and from how an array of the function's own was made."""

    _array: Traced

    def __init__(self, array: Traced) -> None:
        vars(self)["_array"] = array

    def __getitem__(self, key: str) -> bool:
        is_layout = key.removesuffix("_CONTIGUOUS") in ("C", "F", "FNC", "FORC", "CONTIGUOUS")
        is_known = key in ("W", "WRITEABLE") and not self._array.root.read_only
        if not (is_layout or is_known):
            raise uncompilable(f"it reads the flag {key} of a traced array")
        return bool(np.asarray(self._array.last_example).flags[key])  # type: ignore[index]

    def __getattr__(self, name: str) -> bool:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name.upper()]

    def __setattr__(self, name: str, value: Any) -> None:
        raise uncompilable(f"it sets the flag {name} of a traced array. Set it outside")

    __setitem__ = __setattr__


class _Conversions:
    def __bool__(self: Any) -> bool:
        result: bool = on_examples(bool, self)
        record(calls.EXPECT, self if self.dtype == bool else operator.ne(self, 0), result)
        return result

    def __index__(self: Any) -> int:
        return int(_specialise(_python(operator.index, self)))

    def __int__(self: Any) -> int:
        return int(_specialise(_python(int, self)))

    def __float__(self: Any) -> float:
        remedy = (
            "Use NumPy's functions in place of the math module, and .item() for float(). To print "
            "or log the value, return it."
        )
        return float(_escape(self, "float() of a traced value", remedy))

    def __round__(self: Any, *digits: Any) -> Any:
        return _python(round, self, *digits)

    def __floor__(self: Any) -> Any:
        return _python(math.floor, self)

    def __ceil__(self: Any) -> Any:
        return _python(math.ceil, self)

    def __trunc__(self: Any) -> Any:
        return _python(math.trunc, self)

    def __hash__(self: Any) -> int:
        result: int = on_examples(hash, self)
        if self.dtype.kind not in "biu":
            raise refusal("a traced float as a key of a dict or set", "Use an integer.")
        _specialise(_python(int, self))
        return result

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> Any:
        remedy = (
            "Keep it a Tensor or a traced array: convert it with .astype() or .copy(), join "
            "several with np.stack, and wrap a plain array in a Tensor before you index it with a "
            "traced value or write one into it. For a sparse A or a DataFrame, write A @ t as "
            "tg.matmul(A, t)."
        )
        result = np.array(_escape(self, "turning a traced value into a plain array", remedy), dtype)
        if not copy and self.kind is np.ndarray and self.value.is_constant:
            # Eager code gets the array itself, so from now on neither may change.
            self.recorder.viewed.append((result, result.tobytes(), "np.asarray"))
            self.root.shared_by = "np.asarray"
        return result

    def tolist(self: Any) -> Any:
        return _escape(self, ".tolist() of a traced value").tolist()

    def item(self: Any, *position: Any) -> Any:
        if position:
            index = position if len(position) > 1 else position[0]
            return (self if isinstance(index, tuple) else self.reshape(-1))[index].item()
        if self.dtype == bool and self.size == 1:  # Only the real one passes `is True`.
            return bool(self)
        return self if self.kind in PYTHON_NUMBERS else record(calls.ITEM, self)

    def __repr__(self: Any) -> str:
        return repr(_escape(self, "printing a traced value"))

    def __format__(self: Any, spec: str) -> str:
        return format(_escape(self, "printing a traced value"), spec)

    def __str__(self: Any) -> str:
        return format(self, "")

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        raise refusal("pickling a traced value", _RETURN_IT)

    def __copy__(self: Any) -> Any:
        return self.copy("K")

    def __deepcopy__(self: Any, memo: Any) -> Any:
        return self.copy("K")


class _ArrayMethods:
    __array_function__, __array_ufunc__ = array_function, array_ufunc

    shape, dtype, strides = _fixed("shape"), _fixed("dtype"), _fixed("strides")
    ndim = property(lambda self: len(self._value.shape))
    size = property(lambda self: self._value.size)
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    flags = property(_Flags)
    T = property(np.transpose)
    mT = property(np.matrix_transpose)
    real, imag = _fixed("real", np.real), _fixed("imag", np.imag)
    flat = _fixed("flat", lambda self: self.__getattr__("flat"))

    @property
    def base(self: Any) -> Any:
        """None only for an array that was made during the call, and has its own memory."""
        is_own = self.source is None and getattr(self._example, "base", None) is None
        return None if is_own else self.root

    def __len__(self: Any) -> int:
        return len(self._example)

    def __iter__(self: Any) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __contains__(self: Any, item: Any) -> bool:
        if self.kind is not np.ndarray:
            raise TypeError(f"argument of type {self.kind.__name__!r} is not iterable")
        return bool(np.any(self == item))

    def reshape(self: Any, *shape: Any, **options: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self: Any, *axes: Any) -> Any:
        return np.transpose(self, (axes[0] if len(axes) == 1 else axes) if axes else None)

    def astype(
        self: Any, dtype: Any, order: str = "K", casting: Any = "unsafe", *, copy: bool = True
    ) -> Any:
        if not copy or casting != "unsafe":
            array: Any = np.asarray(self.example)
            converted = on_examples(lambda _: array.astype(dtype, order, casting, copy=copy), self)
            if converted is array:
                return self
        result = record(calls.CONVERT, self, np.dtype(dtype), order)
        return result if self.kind is np.ndarray else result[()]

    def copy(self: Any, order: str = "C") -> Any:
        return self.astype(self.dtype, order) if self.kind is np.ndarray else self

    def flatten(self: Any, order: Any = "C") -> Any:
        return np.ravel(self, order).copy()

    def clip(self: Any, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
        return np.clip(self, min, max, out=out, **options)

    def fill(self: Any, value: Any) -> None:
        self[...] = value

    def sort(self: Any, *args: Any, **kwargs: Any) -> None:
        record_unknown(np.ndarray.sort, (self, *args), kwargs)

    def partition(self: Any, *args: Any, **kwargs: Any) -> None:
        record_unknown(np.ndarray.partition, (self, *args), kwargs)

    def __getattr__(self: Any, name: str) -> Any:
        if name in _FUNCTIONS_AS_METHODS and hasattr(self.kind, name):
            return lambda *args, **kwargs: getattr(np, name)(self, *args, **kwargs)
        if not name.startswith("_") and hasattr(self.kind, name):
            raise refusal(f"the attribute .{name} of a traced value", "Use NumPy's functions.")
        raise AttributeError(f"{self.kind.__name__!r} object has no attribute {name!r}")

    def __divmod__(self: Any, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self: Any, other: Any) -> Any:
        return other // self, other % self


for _methods in (_Conversions, _ArrayMethods):
    for _name, _member in vars(_methods).items():
        if callable(_member) or isinstance(_member, property):
            setattr(Traced, _name, _member)


def _on_numbers(python: Any, *operands: Any) -> Any:
    result = _python(python, *operands)
    if result.kind is bool:  # Only the real one passes `is True`.
        return bool(result)
    if python is operator.pow:  # A negative number can make it complex, or an integer's a float.
        base, exponent = operands
        if not ((type(base) is float and base > 0) or type(exponent) is int):
            record(calls.EXPECT, _python(isinstance, result, result.kind), True)
    return result


def _define_operator(name: str, ufunc: Any, python: Any, in_place: bool = True) -> None:
    def apply(*operands: Any) -> Any:
        return unprofiled(operands, lambda: compute(operands))

    def compute(operands: tuple[Any, ...]) -> Any:
        kinds = [x.__class__ for x in operands]
        if any(isinstance(x, Tensor | StandIn) and type(x) is not Traced for x in operands):
            return NotImplemented
        if all(kind in PYTHON_NUMBERS for kind in kinds):
            return _on_numbers(python, *operands)
        traced = next(x for x in operands if type(x) is Traced)
        if any(x is None or type(x) is str for x in operands):
            if name not in ("eq", "ne") or traced.kind is not np.ndarray:
                return NotImplemented
            if traced.dtype.kind in "biufc":
                return lift(traced.recorder, on_examples(python, *operands))
        is_repetition = name == "mul" and traced.kind is not np.ndarray
        if {list, tuple} & {*kinds} and (is_repetition or traced.kind in PYTHON_NUMBERS):
            return NotImplemented
        return ufunc(*operands)

    def update(self: Traced, other: Any) -> Any:
        return ufunc(self, other, out=self) if self.kind is np.ndarray else NotImplemented

    setattr(Traced, f"__{name}__", apply)
    if in_place:
        setattr(Traced, f"__r{name}__", lambda self, other: apply(other, self))
        setattr(Traced, f"__i{name}__", update)


for _name, _ufunc in (BINARY | OTHERS).items():
    _define_operator(_name, _ufunc, getattr(operator, f"__{_name}__"), _name in BINARY)
