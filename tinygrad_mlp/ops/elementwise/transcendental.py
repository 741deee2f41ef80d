"""Exponential, logarithmic, trigonometric and hyperbolic functions."""

import math
from typing import Any

import numpy as np

from ...core.primitive import Primitive
from ..common import floating, implements, inexact, is_complex, ufunc
from ..precision import in_float32, is_half, widened

_LN2, _LN10 = math.log(2), math.log(10)

exp = ufunc(np.exp, lambda grad, out, x: grad * out, reads="out")
exp2 = ufunc(np.exp2, lambda grad, out, x: grad * out * _LN2, reads="out")
expm1 = ufunc(np.expm1, lambda grad, out, x: grad * np.exp(x), reads="x")
log = ufunc(np.log, lambda grad, out, x: grad / x, reads="x")
log2 = ufunc(np.log2, lambda grad, out, x: grad / (x * _LN2), reads="x")
log10 = ufunc(np.log10, lambda grad, out, x: grad / (x * _LN10), reads="x")
log1p = ufunc(np.log1p, lambda grad, out, x: grad / (1 + x), reads="x")

sin = ufunc(np.sin, lambda grad, out, x: grad * np.cos(x), reads="x")
cos = ufunc(np.cos, lambda grad, out, x: -grad * np.sin(x), reads="x")
tan = ufunc(np.tan, lambda grad, out, x: grad * (1 + out * out), reads="out")


def _plus_one(x: Any) -> Any:
    """On a branch cut, the sign of a zero imaginary part picks the side. `x + 1` would lose it."""
    return x - -1


def _other_leg(x: Any) -> Any:
    """√(1 − x²), from two factors, which keep the digits that 1 − x² loses near ±1."""
    if is_complex(x):
        return np.sqrt(-(x - 1)) * np.sqrt(_plus_one(x))
    return np.sqrt((1 - x) * (1 + x))


arcsin = ufunc(np.arcsin, lambda grad, out, x: grad / _other_leg(x), reads="x")
arccos = ufunc(np.arccos, lambda grad, out, x: -grad / _other_leg(x), reads="x")
arctan = ufunc(np.arctan, lambda grad, out, x: grad / (1 + x * x), reads="x")

sinh = ufunc(np.sinh, lambda grad, out, x: grad * np.cosh(x), reads="x")
cosh = ufunc(np.cosh, lambda grad, out, x: grad * np.sinh(x), reads="x")
tanh = ufunc(np.tanh, lambda grad, out, x: grad * (1.0 - out * out), reads="out")
arcsinh = ufunc(
    np.arcsinh,
    lambda grad, out, x: grad / (np.sqrt(_plus_one(x * x)) if is_complex(x) else np.hypot(x, 1)),
    reads="x",
)
arccosh = ufunc(
    np.arccosh, lambda grad, out, x: grad / (np.sqrt(x - 1) * np.sqrt(_plus_one(x))), reads="x"
)
arctanh = ufunc(np.arctanh, lambda grad, out, x: grad / ((1 - x) * (1 + x)), reads="x")

# Like a norm, hypot has gradient 0 at the origin.
hypot = ufunc(
    np.hypot,
    lambda grad, out, a, b: grad * (a / np.where(out == 0, np.inf, out)),
    lambda grad, out, a, b: grad * (b / np.where(out == 0, np.inf, out)),
    at_zero="cone",
    reads=("out a", "out b"),
)


def _over_squared_radius(numerator: Any, y: Any, x: Any) -> Any:
    radius = np.hypot(y, x)  # Dividing twice cannot overflow, as x² + y² can.
    return numerator / radius / radius


arctan2 = ufunc(
    np.arctan2,
    lambda grad, out, y, x: grad * _over_squared_radius(x, y, x),
    lambda grad, out, y, x: -grad * _over_squared_radius(y, y, x),
    reads="y x",
)


def _sigmoid(x: Any) -> Any:
    if is_half(x):
        return in_float32(_sigmoid, x)
    small = np.exp(-np.abs(x := floating(x)))  # The exponent is never positive.
    return np.maximum(small, (x > 0).astype(x.dtype)) / (1 + small)


sigmoid = Primitive(
    _sigmoid, lambda grad, out, x: grad * (out * (1 - out)), elementwise=True, reads="out"
)


def _weight(difference: Any, out: Any) -> Any:
    """The fraction eᵃ / (eᵃ + eᵇ), from the `difference` a − b. It is 0 if both terms are 0."""
    return sigmoid(np.where(out == -np.inf, -np.inf, difference))


logaddexp = ufunc(
    np.logaddexp,
    lambda grad, out, a, b: grad * _weight(a - b, out),
    lambda grad, out, a, b: grad * _weight(b - a, out),
)
logaddexp2 = ufunc(
    np.logaddexp2,
    lambda grad, out, a, b: grad * _weight((a - b) * _LN2, out),
    lambda grad, out, a, b: grad * _weight((b - a) * _LN2, out),
)


@implements(np.sinc)
@widened
def sinc(x: Any) -> Any:
    angle = math.pi * inexact(x)
    # Near 0 the derivatives of sin(x) / x lose their digits, so use its Taylor series, to x¹⁴.
    small = np.abs(angle) < 0.25
    near, far = np.where(small, angle, 0), np.where(small, 1, angle)
    series = 1
    for k in range(14, 0, -2):
        series = 1 - series * near * near / (k * (k + 1))
    return np.where(small, series, np.sin(far) / far)
