"""The ufunc behind each of an array's operators, by the name of its method, for stand-ins."""

from typing import Any

import numpy as np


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
"""The operators that also have a reflected and an in-place form."""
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
