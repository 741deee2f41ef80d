"""Functions of each element that only this namespace has."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.tensor import Tensor
from ..ops.pytorch.arithmetic import clamp
from ..ops.pytorch.dtypes import alike, converted, floats
from ..ops.special.functions import special

__all__ = ["acosh", "asinh", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "deg2rad"]
__all__ += ["digamma", "erfinv", "exp2", "fmod", "hypot", "isin", "logical_xor", "logit", "rad2deg"]
__all__ += ["sign", "trunc"]


def _unary(ufunc: np.ufunc, prepare: Callable[[Any], Any] = floats) -> Callable[..., Tensor]:
    def function(input: ArrayLike) -> Tensor:
        return ufunc(prepare(input))

    function.__name__, function.__doc__ = ufunc.__name__, f"`np.{ufunc.__name__}` of each element."
    return function


def _binary(ufunc: np.ufunc) -> Callable[..., Tensor]:
    def function(input: ArrayLike, other: ArrayLike) -> Tensor:
        return ufunc(*alike(input, other))

    function.__name__, function.__doc__ = ufunc.__name__, f"`np.{ufunc.__name__}` of each pair."
    return function


acosh, asinh, exp2 = _unary(np.arccosh), _unary(np.arcsinh), _unary(np.exp2)
deg2rad, rad2deg = _unary(np.deg2rad), _unary(np.rad2deg)
trunc, bitwise_not = _unary(np.trunc, converted), _unary(np.invert, converted)
floor_divide, fmod, hypot = _binary(np.floor_divide), _binary(np.fmod), _binary(np.hypot)
bitwise_and, bitwise_or = _binary(np.bitwise_and), _binary(np.bitwise_or)
bitwise_xor, logical_xor = _binary(np.bitwise_xor), _binary(np.logical_xor)


def sign(input: ArrayLike) -> Tensor:
    """−1, 0 or 1, and 0 for NaN. The gradient is 0."""
    x = converted(input)
    return x.copy() if x.dtype == bool else np.sign(x).nan_to_num()


def erfinv(input: ArrayLike) -> Tensor:
    """The inverse of `erf`. It needs SciPy."""
    return special.erfinv(floats(input))


def digamma(input: ArrayLike) -> Tensor:
    """The derivative of `lgamma`. It needs SciPy."""
    return special.psi(floats(input))


def logit(input: ArrayLike, eps: float | None = None) -> Tensor:
    """The inverse of `sigmoid`. With `eps`, the input is first kept that far from 0 and 1."""
    p: Any = floats(input) if eps is None else clamp(floats(input), eps, 1 - eps)
    return np.log(p / (1 - p))


def isin(elements: ArrayLike, test_elements: ArrayLike, *, invert: bool = False) -> Tensor:
    """Whether each element is among `test_elements`."""
    x, wanted = alike(elements, test_elements)
    return np.isin(x, wanted, invert=invert)
