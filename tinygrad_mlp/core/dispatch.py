"""The table through which NumPy's functions and Tensor's methods find their implementation.

`ops` fills it, so the core imports no op.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .mode import Function

if TYPE_CHECKING:
    from .tensor import Tensor

TABLE: dict[Any, Callable[..., Any]] = {}
"""Keyed by NumPy function, or by name for a method."""


class NotDifferentiableError(TypeError):
    """A recorded Tensor reached code that would lose its gradient."""


def implements(*keys: Any) -> Callable[[Function], Function]:
    """Register a function in the table."""

    def register(function: Function) -> Function:
        TABLE.update(dict.fromkeys(keys, function))
        return function

    return register


def _operator(key: Any) -> Callable[[Any, Any], "Tensor"]:
    return lambda self, other: TABLE[key](self, other)


def _reflected(key: Any) -> Callable[[Any, Any], "Tensor"]:
    return lambda self, other: TABLE[key](other, self)


def _in_place(key: Any) -> Callable[[Any, Any], "Tensor"]:
    return lambda self, other: TABLE["update"](self, TABLE[key](self, other))


def _unary(key: Any) -> Callable[[Any], "Tensor"]:
    return lambda self: TABLE[key](self)


def _family(key: Any) -> tuple[Callable[[Any, Any], "Tensor"], ...]:
    return _operator(key), _reflected(key), _in_place(key)


def _method(name: str) -> Callable[..., Any]:
    def method(*args: Any, **kwargs: Any) -> Any:
        return TABLE[name](*args, **kwargs)

    method.__name__ = name
    method.__doc__ = f"`{name}` as in NumPy or, where NumPy has none, as in PyTorch."
    return method


class ArrayMethods:
    """Tensor's operators and array methods, each a look-up in the table."""

    __slots__ = ()
    __array_priority__ = __pandas_priority__ = 5000  # So that `series * tensor` comes to us.

    __add__, __radd__, __iadd__ = _family(np.add)
    __sub__, __rsub__, __isub__ = _family(np.subtract)
    __mul__, __rmul__, __imul__ = _family(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _family(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _family(np.floor_divide)
    __mod__, __rmod__, __imod__ = _family(np.remainder)
    __pow__, __rpow__, __ipow__ = _family(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _family(np.matmul)
    __and__, __rand__, __iand__ = _family(np.bitwise_and)
    __or__, __ror__, __ior__ = _family(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _family(np.bitwise_xor)
    __divmod__, __rdivmod__ = _operator(np.divmod), _reflected(np.divmod)
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__ = _operator("__eq__")  # type: ignore[assignment]
    __ne__ = _operator("__ne__")  # type: ignore[assignment]
    __hash__ = object.__hash__
    __getitem__ = _operator("__getitem__")
    __round__ = _method("round")
    __setitem__ = _method("__setitem__")
    __array_ufunc__ = _method("__array_ufunc__")
    __array_function__ = _method("__array_function__")

    sum, mean, prod, var, std = map(_method, ["sum", "mean", "prod", "var", "std"])
    max, min, argmax, argmin = map(_method, ["max", "min", "argmax", "argmin"])
    cumsum, cumprod, sort, argsort = map(_method, ["cumsum", "cumprod", "sort", "argsort"])
    all, any, nonzero = map(_method, ["all", "any", "nonzero"])
    reshape, ravel, flatten, squeeze = map(_method, ["reshape", "ravel", "flatten", "squeeze"])
    transpose, swapaxes, repeat, take = map(_method, ["transpose", "swapaxes", "repeat", "take"])
    dot, trace, diagonal, fill = map(_method, ["dot", "trace", "diagonal", "fill"])
    astype, copy, clip, round = map(_method, ["astype", "copy", "clip", "round"])

    # PyTorch's spellings.
    view, permute, unsqueeze, expand = map(_method, ["view", "permute", "unsqueeze", "expand"])
    chunk, split, masked_fill, clamp = map(_method, ["chunk", "split", "masked_fill", "clamp"])
    numel, dim, contiguous, norm = map(_method, ["numel", "dim", "contiguous", "norm"])
    exp, log, sqrt, abs, pow = map(_method, ["exp", "log", "sqrt", "abs", "pow"])
    sin, cos, tanh, sigmoid, relu = map(_method, ["sin", "cos", "tanh", "sigmoid", "relu"])
    float, double, long, to = map(_method, ["float", "double", "long", "to"])
    softmax, log_softmax, logsumexp = map(_method, ["softmax", "log_softmax", "logsumexp"])
