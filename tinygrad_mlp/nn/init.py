"""Initialisers. Each overwrites a Tensor or an array in place, unrecorded, and returns it."""

import math
from typing import Any, TypeVar

from ..core.mode import no_grad
from ..core.tensor import Tensor
from ..ops.random import generator
from ..support.aliases import Array

__all__ = [
    "calculate_gain",
    "constant_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

Filled = TypeVar("Filled", bound=Tensor | Array)

_GAINS = {"linear": 1.0, "conv2d": 1.0, "sigmoid": 1.0, "tanh": 5 / 3, "relu": math.sqrt(2)}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that makes up for an activation's shrinking. `param` is leaky ReLU's slope."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"no gain for {nonlinearity!r}. Use {', '.join(_GAINS)} or leaky_relu.")
    return _GAINS[nonlinearity]


def constant_(tensor: Filled, val: Any) -> Filled:
    """Fill with `val`."""
    with no_grad():
        tensor[...] = val
    return tensor


def zeros_(tensor: Filled) -> Filled:
    """Fill with 0."""
    return constant_(tensor, 0)


def ones_(tensor: Filled) -> Filled:
    """Fill with 1."""
    return constant_(tensor, 1)


def normal_(tensor: Filled, mean: float = 0.0, std: float = 1.0) -> Filled:
    """Draw from a normal distribution."""
    if not std >= 0:
        raise ValueError(f"std must not be negative, but got {std}.")
    return constant_(tensor, generator().normal(mean, std, _float_shape(tensor)))


def uniform_(tensor: Filled, a: float = 0.0, b: float = 1.0) -> Filled:
    """Draw uniformly from between `a` and `b`."""
    if not a <= b:
        raise ValueError(f"the lower bound a={a} must not exceed the upper bound b={b}.")
    return constant_(tensor, generator().uniform(a, b, _float_shape(tensor)))


def xavier_normal_(tensor: Filled, gain: float = 1.0) -> Filled:
    """Normal, with deviation gain · sqrt(2 / (fan_in + fan_out))."""
    return normal_(tensor, std=_xavier_deviation(tensor, gain))


def xavier_uniform_(tensor: Filled, gain: float = 1.0) -> Filled:
    """Uniform, with the deviation of `xavier_normal_`."""
    return _centred_uniform(tensor, _xavier_deviation(tensor, gain))


def kaiming_normal_(
    tensor: Filled, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Filled:
    """Normal, with deviation gain / sqrt(fan). `a` is the slope of the leaky ReLU that follows."""
    return normal_(tensor, std=_kaiming_deviation(tensor, a, mode, nonlinearity))


def kaiming_uniform_(
    tensor: Filled, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Filled:
    """Uniform, with the deviation of `kaiming_normal_`."""
    return _centred_uniform(tensor, _kaiming_deviation(tensor, a, mode, nonlinearity))


def _float_shape(tensor: Tensor | Array) -> tuple[int, ...]:
    if tensor.dtype.kind != "f":
        raise TypeError(f"random weights need a float dtype, not {tensor.dtype}.")
    return tensor.shape


def _centred_uniform(tensor: Filled, deviation: float) -> Filled:
    bound = math.sqrt(3) * deviation
    return uniform_(tensor, -bound, bound)


def _fans(tensor: Tensor | Array) -> dict[str, int]:
    if tensor.ndim < 2 or tensor.size == 0:
        raise ValueError(
            f"fan-in and fan-out need a weight of shape (out, in, ...), but got {tensor.shape}. "
            "For a bias, use zeros_."
        )
    return {"fan_in": tensor.size // tensor.shape[0], "fan_out": tensor.size // tensor.shape[1]}


def _xavier_deviation(tensor: Tensor | Array, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(tensor).values()))


def _kaiming_deviation(tensor: Tensor | Array, a: float, mode: str, nonlinearity: str) -> float:
    fans = _fans(tensor)
    if mode not in fans:
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}.")
    return calculate_gain(nonlinearity, a) / math.sqrt(fans[mode])
