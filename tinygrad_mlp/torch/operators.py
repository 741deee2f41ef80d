"""Python's operators, with PyTorch's dtype for the result."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import tensor as plain
from ..ops.dispatch import TABLE
from ..ops.methods.operators import is_numeric
from ..ops.protocols import array_ufunc
from ..ops.pytorch.dtypes import alike, floats
from ..ops.views import augment


def _promoting(ufunc: np.ufunc) -> Callable[[Any, Any], Any]:
    """A ufunc of two operands, with PyTorch's dtype for the result."""
    op, gives_floats = TABLE[ufunc], ufunc is np.divide

    def apply(a: Any, b: Any) -> Any:
        first = a._data.dtype if isinstance(a, plain.Tensor) else type(a)
        second = b._data.dtype if isinstance(b, plain.Tensor) else type(b)
        if (first, second) not in _AGREED:
            if ufunc is np.power and {first, second} <= {bool, np.dtype(bool)}:
                return np.greater_equal(a, b)  # The same values, where `power` would give int8.
            a, b = alike(a, b)
            if gives_floats:
                a, b = (floats(x) if isinstance(x, plain.Tensor) else x for x in (a, b))
        return op(a, b)

    return apply


_AGREED = {
    pair
    for dtype in map(np.dtype, (np.float32, np.float64))
    for other in (dtype, int, float)
    for pair in ((dtype, other), (other, dtype))
}
"""The commonest operands, which both libraries promote alike."""

_OPERATORS: dict[np.ufunc, Callable[..., Any]] = {
    ufunc: _promoting(ufunc)
    for ufunc in (
        *(np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder, np.power),
        *(np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal),
        *(np.bitwise_and, np.bitwise_or, np.bitwise_xor),
    )
}


def _operator(ufunc: np.ufunc) -> tuple[Any, Any, Any]:
    """The methods for `t + x`, `x + t` and `t += x`."""
    apply = _OPERATORS[ufunc]
    return apply, lambda t, x: apply(x, t), lambda t, x: augment(t, apply(t, x))


def _comparison(ufunc: np.ufunc) -> Any:
    apply = _OPERATORS[ufunc]
    return lambda t, x: apply(t, x) if is_numeric(x) else NotImplemented


class Operators:
    __slots__ = ()

    __add__, __radd__, __iadd__ = _operator(np.add)
    __sub__, __rsub__, __isub__ = _operator(np.subtract)
    __mul__, __rmul__, __imul__ = _operator(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operator(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operator(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operator(np.remainder)
    __pow__, __rpow__, __ipow__ = _operator(np.power)
    __and__, __rand__, __iand__ = _operator(np.bitwise_and)
    __or__, __ror__, __ior__ = _operator(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operator(np.bitwise_xor)
    __lt__, __le__ = _comparison(np.less), _comparison(np.less_equal)
    __gt__, __ge__ = _comparison(np.greater), _comparison(np.greater_equal)
    __eq__, __ne__ = _comparison(np.equal), _comparison(np.not_equal)
    __hash__ = object.__hash__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        """How NumPy's ufuncs reach their op, and so `np.sqrt(2) * tensor` stays float32."""
        if method == "__call__" and not kwargs and ufunc in _OPERATORS:
            return _OPERATORS[ufunc](*inputs)
        return array_ufunc(ufunc, method, inputs, kwargs)
