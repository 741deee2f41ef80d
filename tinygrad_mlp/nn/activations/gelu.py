"""GELU, x · Φ(x), where Φ is the normal distribution function. NumPy has no erf to build Φ from."""

import math
from typing import Any

import numpy as np

from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ...ops.precision import in_float32, is_half
from .._arguments import as_float, check_choice
from ..module import Module
from .elementwise import applied

# For a ≥ 0, Φ(−a) = exp(−a²/2) · P(s) / (a + 5), where s = (a − 5) / (a + 5). This P is smooth
# and stays between 0.4 and 2.5, so a polynomial holds its relative error all along the tail.
# These are its Chebyshev interpolants for 0 ≤ a ≤ 40, highest power first, computed to 50 digits by
# `mpmath.chebyfit(P, [-1, 35 / 45], terms)`. They are within 5e-8 and 7e-18 of P.
# fmt: off
_FLOAT32_COEFFICIENTS = (
    0.0004572915253781491, -0.0008633991476311, -0.0029294176873581926, 0.02082306853497037,
    -0.06914077446960386, 0.16501610539983178, -0.3135298745742625, 0.4953057121137171,
    -0.6653826402236306, 0.7691930534436997,
)
_FLOAT64_COEFFICIENTS = (
    -1.8073212078146044e-10, 1.6891057665153782e-09, 7.667236107202653e-09, -9.144502081289173e-09,
    -6.58488684007974e-08, 4.209183333886914e-08, 4.329837037415609e-07, -3.3651220434990697e-07,
    -2.7691457822822777e-06, 3.980871285666973e-06, 1.6681160364586646e-05, -4.9762810377903036e-05,
    -5.937571381647131e-05, 0.000544899065037323, -0.0007978694007392487, -0.002993376770649268,
    0.02079506680009146, -0.06911863870629469, 0.16502036617037502, -0.31353315667130516,
    0.4953056159699766, -0.6653825028900567, 0.769193049750063,
)
# fmt: on
_END_OF_TAIL = 40  # From here on, Φ(−a) rounds to 0.


def _normal_cdf_forward(x: Any) -> Any:
    magnitude = np.minimum(np.abs(x), _END_OF_TAIL)
    shifted = magnitude + 5
    s = (magnitude - 5) / shifted
    first, second, *rest = _FLOAT64_COEFFICIENTS if x.dtype.itemsize > 4 else _FLOAT32_COEFFICIENTS
    tail = first * s + second
    for coefficient in rest:
        tail *= s
        tail += coefficient
    tail *= np.exp(-0.5 * magnitude * magnitude)
    tail /= shifted
    return np.abs((x > 0) - tail)  # The tail is Φ(−|x|), so Φ(x) is 1 − tail for x > 0.


normal_cdf = Primitive(
    _normal_cdf_forward,
    lambda grad, out, x: grad * (np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)),
    name="normal_cdf",
    elementwise=True,
    reads="x",
)

_LINEAR = math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR


@np.errstate(over="ignore")  # If x³ overflows, tanh still gives the right ±1.
def _gate(x: Any) -> Any:
    """The tanh approximation of Φ."""
    inner = x * x
    inner *= _CUBIC
    inner += _LINEAR
    inner *= x
    gate = np.tanh(inner, out=inner) if inner.ndim else np.tanh(inner)
    gate += 1
    gate *= 0.5
    return gate


def _gelu_tanh_forward(x: Any) -> Any:
    out = _gate(x)
    out *= x
    return out


def _gelu_tanh_rule(grad: Any, out: Any, x: Any) -> Any:
    # The slope is gate + out · (1 − gate) · 2 · inner′, with `inner` as in `_gate`. For a huge x,
    # out · (1 − gate) is 0, and starting from it avoids an x² that could overflow.
    gate = _gate(x)
    bend = 1 - gate
    bend *= out
    slope = bend * x
    slope *= x
    slope *= 3 * _CUBIC / _LINEAR
    slope += bend
    slope *= 2 * _LINEAR
    slope += gate
    slope *= grad
    return slope


_gelu_tanh = Primitive(_gelu_tanh_forward, _gelu_tanh_rule, name="gelu_tanh", elementwise=True)


def gelu(input: Any, approximate: str = "none") -> Tensor:
    """x · Φ(x), exact to rounding, or with Φ replaced by the quicker "tanh" approximation."""
    x = as_float(input)
    if is_half(x):
        return in_float32(gelu, x, approximate)
    if check_choice("approximate", approximate, ("none", "tanh")) == "tanh":
        return applied(_gelu_tanh, x)
    return x * applied(normal_cdf, x)  # As two ops, so that the backward pass reuses the costly Φ.


class GELU(Module):
    """x · Φ(x), where Φ is the normal distribution function or its "tanh" approximation."""

    _settings = ("approximate",)

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = check_choice("approximate", approximate, ("none", "tanh"))

    def forward(self, input: Any) -> Tensor:
        return gelu(input, self.approximate)
