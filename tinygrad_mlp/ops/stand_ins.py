"""What the stand-ins of `vmap`, `jit` and export share: an array's methods and operators."""

import functools
from typing import Any

import numpy as np

from ..core.conversion import StandIn
from .common import conjugated

_FUNCTIONS_AS_METHODS = frozenset(
    """all any argmax argmin argpartition argsort choose cumprod cumsum diagonal dot max mean min
    nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes take trace
    var""".split()  # noqa: SIM905
)


class ArrayMethods(StandIn):
    """Each method is one of NumPy's functions, which come back by `__array_function__`."""

    T, mT = property(np.transpose), property(np.matrix_transpose)

    def _as_function(self, name: str) -> Any:
        """The method of this name, if NumPy has a function that takes the same arguments."""
        return functools.partial(getattr(np, name), self) if name in _FUNCTIONS_AS_METHODS else None

    def reshape(self: Any, *shape: Any, **options: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self: Any, *axes: Any) -> Any:
        return np.transpose(self, (axes[0] if len(axes) == 1 else axes) if axes else None)

    def copy(self: Any, order: str = "C") -> Any:
        return self.astype(self.dtype, order)

    def flatten(self: Any, order: Any = "C") -> Any:
        return np.ravel(self, order).copy()

    def clip(self: Any, min: Any = None, max: Any = None, *args: Any, **options: Any) -> Any:
        return np.clip(self, min, max, *args, **options)

    conj = conjugate = conjugated

    def fill(self: Any, value: Any) -> None:
        self[...] = value


def _power(base: Any, exponent: Any, **out: Any) -> Any:
    """An array's `**`, which is another ufunc for some exponents."""
    if base.__class__ is np.ndarray:
        if type(exponent) is int and exponent == 2:
            return np.square(base, **out)
        if type(exponent) is float and exponent == 0.5 and base.dtype.kind == "f":
            return np.sqrt(base, **out)
    return np.power(base, exponent, **out)


BINARY: dict[str, Any] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": _power,
    "matmul": np.matmul,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
"""The ufunc behind each operator that also has a reflected and an in-place form."""
OTHERS: dict[str, Any] = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.absolute,
    "invert": np.invert,
}


_Untyped: Any = object  # To type checkers, a proxy has whatever its array or number has.


class Proxy(StandIn, _Untyped):  # type: ignore[misc]
    """A stand-in of `tg.jit`, which is around a real array or number and passes every use on."""

    _track: Any


def actual(x: Any) -> Any:
    """What a proxy is around, and anything else as it is."""
    return x._track.actual if issubclass(type(x), Proxy) else x
