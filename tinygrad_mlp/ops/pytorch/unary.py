"""Functions of one Tensor, element by element."""

import numpy as np
from numpy.typing import ArrayLike

from ...core.tensor import Tensor
from ..common import is_complex
from ..elementwise import arithmetic, selection, transcendental
from ..special.functions import special
from .dtypes import converted, floats

__all__ = ["abs", "acos", "asin", "atan", "atanh", "ceil", "clone", "cos", "cosh", "erf", "exp"]
__all__ += ["expm1", "floor", "lgamma", "log", "log1p", "log2", "log10", "nan_to_num", "neg"]
__all__ += ["reciprocal", "relu", "round", "rsqrt", "sigmoid", "sign", "sin", "sinh", "sqrt"]
__all__ += ["square", "tan", "tanh"]


def exp(input: ArrayLike) -> Tensor:
    """eˣ of each element."""
    return transcendental.exp(floats(input))


def expm1(input: ArrayLike) -> Tensor:
    """eˣ − 1, accurate also near 0."""
    return transcendental.expm1(floats(input))


def log(input: ArrayLike) -> Tensor:
    """The natural logarithm."""
    return transcendental.log(floats(input))


def log1p(input: ArrayLike) -> Tensor:
    """log(1 + x), accurate also near 0."""
    return transcendental.log1p(floats(input))


def log2(input: ArrayLike) -> Tensor:
    """The logarithm to base 2."""
    return transcendental.log2(floats(input))


def log10(input: ArrayLike) -> Tensor:
    """The logarithm to base 10."""
    return transcendental.log10(floats(input))


def sqrt(input: ArrayLike) -> Tensor:
    """The square root. Its gradient at 0 is infinite."""
    return arithmetic.sqrt(floats(input))


def reciprocal(input: ArrayLike) -> Tensor:
    """1 / x."""
    return arithmetic.reciprocal(floats(input))


def sin(input: ArrayLike) -> Tensor:
    """The sine, of radians."""
    return transcendental.sin(floats(input))


def cos(input: ArrayLike) -> Tensor:
    """The cosine, of radians."""
    return transcendental.cos(floats(input))


def tan(input: ArrayLike) -> Tensor:
    """The tangent, of radians."""
    return transcendental.tan(floats(input))


def asin(input: ArrayLike) -> Tensor:
    """The inverse sine."""
    return transcendental.arcsin(floats(input))


def acos(input: ArrayLike) -> Tensor:
    """The inverse cosine."""
    return transcendental.arccos(floats(input))


def atan(input: ArrayLike) -> Tensor:
    """The inverse tangent."""
    return transcendental.arctan(floats(input))


def sinh(input: ArrayLike) -> Tensor:
    """The hyperbolic sine."""
    return transcendental.sinh(floats(input))


def cosh(input: ArrayLike) -> Tensor:
    """The hyperbolic cosine."""
    return transcendental.cosh(floats(input))


def tanh(input: ArrayLike) -> Tensor:
    """The hyperbolic tangent."""
    return transcendental.tanh(floats(input))


def atanh(input: ArrayLike) -> Tensor:
    """The inverse hyperbolic tangent."""
    return transcendental.arctanh(floats(input))


def rsqrt(input: ArrayLike) -> Tensor:
    """1 / √x."""
    return 1 / sqrt(input)


def sigmoid(input: ArrayLike) -> Tensor:
    """1 / (1 + e⁻ˣ), without overflow."""
    if not is_complex(x := floats(input)):
        return transcendental.sigmoid(x)
    small = np.exp(np.where(x.real < 0, x, -x))
    return np.where(x.real < 0, small, 1) / (1 + small)


def erf(input: ArrayLike) -> Tensor:
    """The error function. It needs SciPy."""
    return special.erf(floats(input))


def lgamma(input: ArrayLike) -> Tensor:
    """The logarithm of the gamma function's magnitude. It needs SciPy."""
    x = floats(input)
    return special.gammaln(np.where(x == -np.inf, np.inf, x))  # SciPy gives −∞ there.


def relu(input: ArrayLike) -> Tensor:
    """max(x, 0), with gradient 0 at 0."""
    return selection.relu(converted(input))


def abs(input: ArrayLike) -> Tensor:
    """The absolute value, with gradient 0 at 0."""
    return arithmetic.absolute(converted(input))


def neg(input: ArrayLike) -> Tensor:
    """−x."""
    return arithmetic.negative(converted(input))


def square(input: ArrayLike) -> Tensor:
    """x²."""
    x = converted(input)
    return arithmetic.square(x.long() if x.dtype == bool else x)


def sign(input: ArrayLike) -> Tensor:
    """−1, 0 or 1. The gradient is 0."""
    return arithmetic.sign(converted(input))


def floor(input: ArrayLike) -> Tensor:
    """Rounded down. The gradient is 0."""
    return arithmetic.floor(converted(input))


def ceil(input: ArrayLike) -> Tensor:
    """Rounded up. The gradient is 0."""
    return arithmetic.ceil(converted(input))


def round(input: ArrayLike, *, decimals: int = 0) -> Tensor:
    """Rounded to `decimals` places, a half to the even side."""
    return np.round(converted(input), decimals)


def nan_to_num(
    input: ArrayLike, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """With numbers in place of NaN and the infinities: by default 0 and the dtype's limits."""
    return np.nan_to_num(converted(input), nan=nan, posinf=posinf, neginf=neginf)


def clone(input: ArrayLike) -> Tensor:
    """A copy through which gradients flow."""
    return converted(input).copy()
