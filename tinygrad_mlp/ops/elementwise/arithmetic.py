"""Arithmetic, powers, rounding and casts."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.conversion import as_array
from ...core.primitive import Primitive
from ..aliases import Threshold
from ..common import conjugated, flat, floating, implements, is_complex, operand, real_only, ufunc
from ..precision import widened
from ..reach import reach_of_divide, reach_of_multiply, reach_of_sum

_FEW = Threshold(256)  # For so many elements, one call of `np.power` is the quicker.

add = ufunc(
    np.add,
    lambda grad, out, a, b: grad,
    lambda grad, out, a, b: grad,
    reads="",
    reach=reach_of_sum,
)
subtract = ufunc(
    np.subtract,
    lambda grad, out, a, b: grad,
    lambda grad, out, a, b: -grad,
    reads="",
    reach=reach_of_sum,
)
multiply = ufunc(
    np.multiply,
    lambda grad, out, a, b: grad * b,
    lambda grad, out, a, b: grad * a,
    reads=("b", "a"),
    reach=reach_of_multiply,
)
divide = ufunc(
    np.divide,
    lambda grad, out, a, b: grad / b,
    lambda grad, out, a, b: -grad * out / b,
    reads=("b", "out b"),
    reach=reach_of_divide,
)
negative = ufunc(np.negative, lambda grad, out, x: -grad, reads="")
positive = ufunc(np.positive, lambda grad, out, x: grad, reads="")
reciprocal = ufunc(np.reciprocal, lambda grad, out, x: -grad * out * out, reads="out")
square = ufunc(np.square, lambda grad, out, x: grad * (2 * x), reads="x")
# + 0 turns −0 into 0.
sqrt = ufunc(np.sqrt, lambda grad, out, x: grad / (2 * out + 0), reads="out")
cbrt = ufunc(np.cbrt, lambda grad, out, x: grad / (3 * out * out), reads="out")


def _absolute_rule(grad: Any, out: Any, x: Any) -> Any:
    if not is_complex(x):
        return grad * np.sign(x)
    # Quicker than the sign of a complex number. 1 / |x| in one piece would overflow for tiny x.
    size = np.abs(x)
    scale = 1 / np.sqrt(np.where(size == 0, np.inf, size))
    return x * scale * scale * grad


absolute = ufunc(np.absolute, _absolute_rule, at_zero="kink", reads="x")
fabs = ufunc(np.fabs, lambda grad, out, x: grad * np.sign(x), at_zero="kink", reads="x")
copysign = ufunc(
    np.copysign, lambda grad, out, a, b: grad * np.sign(a) * np.sign(out), flat, reads=("out a", "")
)
deg2rad = ufunc(np.deg2rad, lambda grad, out, x: grad * (math.pi / 180), reads="")
rad2deg = ufunc(np.rad2deg, lambda grad, out, x: grad * (180 / math.pi), reads="")
implements(np.radians)(deg2rad)
implements(np.degrees)(rad2deg)


def _direction_rule(grad: Any, out: Any, x: Any) -> Any:
    """Only the part of `grad` that goes round the circle counts. It is 0 at 0."""
    return 1j * out * (np.conj(out) * grad).imag / np.where(x == 0, np.inf, np.abs(x))


real_sign = Primitive(np.sign, flat, reads="")
direction = Primitive(np.sign, _direction_rule)


@implements(np.sign)
def sign(x: Any) -> Any:
    return direction(x) if is_complex(x := operand(x)) else real_sign(x)


floor = ufunc(np.floor, flat, reads="")
ceil = ufunc(np.ceil, flat, reads="")
trunc = ufunc(np.trunc, flat, reads="")
rint = ufunc(np.rint, flat, reads="")
floor_divide = ufunc(np.floor_divide, flat, flat, reads="")
remainder = ufunc(
    np.remainder,
    lambda grad, out, a, b: grad,
    lambda grad, out, a, b: -grad * np.floor_divide(a, b),
    reads=("", "a b"),
)
fmod = ufunc(
    np.fmod,
    lambda grad, out, a, b: grad,
    lambda grad, out, a, b: -grad * np.rint((a - out) / b),
    reads=("", "out a b"),
)
rounded = Primitive(
    widened(np.round), lambda grad, out, x, decimals: flat(grad), elementwise=True, reads=""
)
heaviside = ufunc(
    np.heaviside, flat, lambda grad, out, x, at_zero: np.where(x == 0, grad, 0), reads=("", "x")
)


def fix(x: Any) -> Any:
    return trunc(x)


if hasattr(np, "fix"):  # Deprecated since NumPy 2.5.
    implements(np.fix)(fix)


@implements(np.round, np.around)
def round_(a: Any, decimals: int = 0) -> Any:
    return rounded(a, decimals=decimals)


@implements(np.modf)
def modf(x: Any) -> Any:
    x = floating(x)
    finite = np.where(np.isinf(x), 0, x)
    return finite - trunc(finite), trunc(x)


@implements(np.divmod)
def divmod_(a: Any, b: Any) -> Any:
    return floor_divide(a, b), remainder(a, b)


def is_small_whole(exponent: Any) -> bool:
    """Whether a few products give the power. `np.power` can take a hundred times as long."""
    return type(exponent) in (int, float) and 2 <= abs(exponent) <= 8 and exponent % 1 == 0


def whole_power(base: Any, exponent: int, apply: Callable[..., Any]) -> Any:
    """`base ** exponent`, by squaring. `apply(ufunc, *operands)` does the arithmetic."""
    if exponent == 1:
        return base
    half = whole_power(base, abs(exponent) // 2, apply)
    rest = apply(np.multiply, half, base) if exponent % 2 else half
    if exponent > 0:
        return apply(np.multiply, half, rest)
    return apply(np.divide, apply(np.reciprocal, half), rest)  # Their product might overflow.


def _power(base: Any, exponent: Any) -> Any:
    is_floats = isinstance(base, np.ndarray) and base.dtype.char in "fd"
    if not (is_floats and is_small_whole(exponent) and (base.size > _FEW or exponent == 2)):
        return np.power(base, exponent)
    if exponent > 0:
        return whole_power(base, int(exponent), operator.call)
    with np.errstate(over="ignore"):  # Of a divisor, which rightly gives 0.
        return whole_power(base, int(exponent), operator.call)


def _power_base(grad: Any, out: Any, base: Any, exponent: Any) -> Any:
    if type(exponent) in (int, float):
        if exponent == 0:
            return flat(grad)
        return grad * (exponent * (base if exponent == 2 else _power(base, exponent - 1)))
    exponent = operand(exponent).astype(out.dtype)
    # x ** 0 is constant, but the formula gives 0 × inf at x = 0.
    return grad * exponent * base ** np.where((exponent == 0) & (base == 0), 1, exponent - 1)


def _power_exponent(grad: Any, out: Any, base: Any, exponent: Any) -> Any:
    base = operand(base).astype(out.dtype)
    return grad * out * np.log(np.where(base == 0, 1, base))  # 0 ** p is constant.


power = Primitive(
    _power, _power_base, _power_exponent, elementwise=True, reads=("base exponent", "out base")
)
implements(np.power)(power)


@implements(np.float_power)
def float_power(a: Any, b: Any) -> Any:
    return power(*[x.astype(np.promote_types(x.dtype, np.float64)) for x in map(operand, (a, b))])


# The backward pass casts each gradient to its input's dtype, which is all that a cast needs.
cast = Primitive(
    lambda x, dtype: (x if dtype.kind in "cb" else real_only(x)).astype(dtype),
    lambda grad, out, x, dtype: grad,
    name="astype",
    elementwise=True,
    reads="",
)
duplicate = Primitive(
    lambda x: as_array(x).copy(), lambda grad, out, x: grad, name="copy", elementwise=True, reads=""
)


@implements(np.astype)
def astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    return x if not copy and x.dtype == dtype else cast(x, dtype=np.dtype(dtype))


@implements(np.copy)
def copy(a: Any) -> Any:
    return duplicate(a)


conjugate = ufunc(np.conjugate, lambda grad, out, x: conjugated(grad), reads="")
