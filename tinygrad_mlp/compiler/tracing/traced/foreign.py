"""The stand-in for an argument that only converts to an array, such as a pandas object.

The library converts it, as it does in eager code. The function's own code may do only the few
things to it that are known to mean the same for an array.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....core.conversion import StandIn
from ....core.tensor import Tensor
from ....ops.labels import is_labelled
from ....transforms.batching.operators import BINARY, OTHERS
from ..recorder import uncompilable
from .array import Traced

_ALIKE = {"add", "sub", "mul", "truediv", "pow", "neg", "abs", "lt", "le", "gt", "ge", "eq", "ne"}
"""pandas has its own rules for the other operators, such as for an integer's `// 0`."""
_SKIP_NAN = ("sum", "mean", "min", "max")


@dataclass(eq=False)
class Argument:
    name: str
    value: Any
    guard: Callable[..., None]
    """`guard(test, *arguments)` has later calls check that `test` of their values is not true."""


class Foreign(StandIn):
    """The `argument`, or what pandas would compute from it. `load` gives its numbers."""

    __array_priority__ = 2000
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, argument: Argument, load: Callable[[], Traced], is_whole: bool = True):
        self.argument, self._load, self.is_whole = argument, functools.cache(load), is_whole

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.argument.value)

    def as_array(self) -> Traced:
        return self._load()

    def lacks(self, what: str) -> Exception:
        return uncompilable(
            f"its argument {self.argument.name} is a {self.__class__.__name__}, for which {what} "
            "may differ from an array's. Do that outside the function, and pass plain arrays"
        )

    def _numbers(self, what: str) -> Traced:
        """The array, for a use that is the same in pandas if the columns have one NumPy dtype."""
        argument = self.argument
        if not is_labelled(argument.value) or _has_other_dtypes(argument.value):
            raise self.lacks(what)
        argument.guard(_has_other_dtypes, argument)
        return self.as_array()

    def _apply(self, function: Any, what: str, *operands: Any) -> Any:
        """An elementwise function, if pandas would pair the elements by position."""
        if any(isinstance(x, Tensor) for x in operands):
            return NotImplemented
        own = self._numbers(what)
        for x in operands:
            if type(x) is Foreign and x is not self:
                pair = (self.argument, x.argument)
                if not (self.is_whole and x.is_whole) or _differ(*[y.value for y in pair]):
                    raise self.lacks(what)
                self.argument.guard(_differ, *pair)
            elif x is not self and x.__class__ not in (int, float):
                is_number = getattr(x, "shape", None) == () and x.dtype == own.dtype
                if not (is_number or (x.__class__ is np.ndarray and x.shape == own.shape)):
                    raise self.lacks(what)
        result = function(*[x._numbers(what) if type(x) is Foreign else x for x in operands])
        return Foreign(self.argument, lambda: result, self.is_whole)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(isinstance(x, Tensor) for x in inputs):
            return NotImplemented
        is_operator = any(ufunc is (BINARY | OTHERS)[name] for name in _ALIKE)
        if method != "__call__" or kwargs or not (is_operator or ufunc.nargs == 2):
            raise self.lacks(f"np.{ufunc.__name__}")
        return self._apply(ufunc, f"np.{ufunc.__name__}", *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(issubclass(kind, Tensor) for kind in types):
            return NotImplemented
        name = function.__name__
        if name in ("shape", "ndim", "size", *_SKIP_NAN) and len(args) == 1 and not kwargs:
            return getattr(self, name)() if name in _SKIP_NAN else getattr(self, name)
        raise self.lacks(f"np.{name}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.argument.value, name):
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        if name in ("shape", "ndim", "size"):
            return getattr(self.as_array(), name)
        if not is_labelled(self.argument.value):
            raise self.lacks(f".{name}")
        if name == "values" or (name == "dtype" and self.ndim == 1):
            numbers = self._numbers(f".{name}")
            return numbers if name == "values" else numbers.dtype
        if name == "to_numpy" or (name in _SKIP_NAN and self.ndim == 1):
            return functools.partial(self._method, name)
        raise self.lacks(f".{name}")

    def _method(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        numbers = self._numbers(f".{name}()")
        if args or kwargs or (name != "to_numpy" and (not numbers.size or np.isnan(numbers).any())):
            raise self.lacks(f".{name}()")
        return numbers if name == "to_numpy" else getattr(numbers, name)()

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, index: Any) -> Any:
        numbers, argument = self._numbers("indexing"), self.argument
        bounds = (index.start, index.stop, index.step) if type(index) is slice else (index,)
        is_slice = type(index) is slice and all(type(x) in (int, type(None)) for x in bounds)
        is_position = self.is_whole and isinstance(index, int | np.integer) and index >= 0
        test = _has_float_labels if is_slice else _has_own_labels
        if not (is_slice or is_position) or test(argument.value):
            raise self.lacks("indexing")
        argument.guard(test, argument)
        return Foreign(argument, lambda: numbers[index], False) if is_slice else numbers[index]


def _has_other_dtypes(value: Any) -> bool:
    dtypes = {value.dtype} if value.ndim == 1 else set(value.dtypes)
    return len(dtypes) != 1 or not all(isinstance(x, np.dtype) and x.kind in "iuf" for x in dtypes)


def _has_float_labels(value: Any) -> bool:
    """If so, some versions of pandas take a slice for one of labels."""
    return bool(value.index.dtype.kind == "f")


def _has_own_labels(value: Any) -> bool:
    """Whether `value[i]` is anything but the element at position i."""
    return value.ndim != 1 or not np.array_equal(value.index, np.arange(len(value)))


def _differ(first: Any, second: Any) -> bool:
    if type(first) is not type(second):
        return True
    return not all(a.equals(b) for a, b in zip(first.axes, second.axes, strict=True))


def _define(name: str, reflected: bool) -> None:
    def apply(self: Foreign, *others: Any) -> Any:
        # pandas keeps `@` to itself, unless the Tensor is recorded.
        if any(isinstance(x, Tensor) and (name != "matmul" or x.is_recorded) for x in others):
            return NotImplemented
        if name not in _ALIKE:
            raise self.lacks(f"__{name}__")
        operands = (*others, self) if reflected else (self, *others)
        return self._apply(getattr(operator, name), f"__{name}__", *operands)

    setattr(Foreign, f"__{'r' * reflected}{name}__", apply)


def _lacking(name: str) -> Callable[..., Any]:
    def method(self: Foreign, *args: Any, **kwargs: Any) -> Any:
        raise self.lacks(name)

    return method


for _name in BINARY | OTHERS:
    _define(_name, reflected=False)
    if _name in BINARY:
        _define(_name, reflected=True)
for _name in (
    *[f"i{name}" for name in BINARY],
    *("array", "iter", "contains", "setitem", "delitem", "bool", "int", "float", "index", "round"),
    *("divmod", "rdivmod", "repr", "format", "reduce_ex", "call"),
):
    setattr(Foreign, f"__{_name}__", _lacking(f"__{_name}__"))
