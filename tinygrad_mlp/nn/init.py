"""Initialisers. Each overwrites a Tensor or an array in place, unrecorded, and returns it."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..core.conversion import Array, value_of
from ..core.tensor import Tensor
from ..ops.common import is_complex, operand, real_only
from ..ops.kinds import size_of
from ..ops.modes import no_grad
from ..ops.random import Generator, normal_like, uniform_like
from ._arguments import check_choice
from .module import Module

__all__ = [
    "calculate_gain",
    "constant_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

Filled = TypeVar("Filled", bound=Tensor | Array)

_GAINS = dict.fromkeys(["linear", "conv1d", "conv2d", "conv_transpose2d", "sigmoid"], 1.0)
_GAINS |= {"tanh": 5 / 3, "relu": math.sqrt(2)}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that makes up for an activation's shrinking. `param` is leaky ReLU's slope."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"no gain for {nonlinearity!r}. Use {', '.join(_GAINS)} or leaky_relu.")
    return _GAINS[nonlinearity]


def constant_(tensor: Filled, val: Any) -> Filled:
    """Fill with `val`."""
    if np.iscomplexobj(val) and not is_complex(tensor):
        real_only(operand(val))  # A plain array would only warn.
    with no_grad():
        tensor[...] = val
    return tensor


def zeros_(tensor: Filled) -> Filled:
    """Fill with 0."""
    return constant_(tensor, 0)


def ones_(tensor: Filled) -> Filled:
    """Fill with 1."""
    return constant_(tensor, 1)


def eye_(tensor: Filled) -> Filled:
    """Fill a matrix with ones on the diagonal and zeros elsewhere."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_ fills a matrix, not shape {tensor.shape}.")
    return constant_(tensor, np.eye(*tensor.shape))


def _drawn(tensor: Tensor | Array, draw: Callable[..., Any], *args: Any) -> Any:
    """The two parts of a complex number are drawn separately."""
    if not is_complex(tensor):
        return draw(tensor, *args)
    part = value_of(tensor).real
    return draw(part, *args) + 1j * draw(part, *args)


def normal_(
    tensor: Filled, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Filled:
    """Draw from a normal distribution. The two parts of a complex number share the variance."""
    std = std / math.sqrt(2) if is_complex(tensor) else std
    return constant_(tensor, _drawn(tensor, normal_like, mean, std, generator))


def uniform_(
    tensor: Filled, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Filled:
    """Draw uniformly from between `a` and `b`."""
    return constant_(tensor, _drawn(tensor, uniform_like, a, b, generator))


def trunc_normal_(
    tensor: Filled,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Filled:
    """Draw from the part of a normal distribution that lies between `a` and `b`."""
    from statistics import NormalDist  # On first use, since it is slow to import.

    whole = NormalDist(mean, std)
    if not (a < b and std > 0 and whole.cdf(a) < whole.cdf(b)):
        raise ValueError(f"a normal of mean {mean} and std {std} has no mass from {a} to {b}.")
    shares = uniform_like(tensor, whole.cdf(a), whole.cdf(b), generator)
    values = np.frompyfunc(whole.inv_cdf, 1, 1)(np.clip(shares, 1e-300, 1 - 1e-16))
    return constant_(tensor, np.clip(np.asarray(values, float), a, b))


def orthogonal_(tensor: Filled, gain: float = 1, generator: Generator | None = None) -> Filled:
    """Draw `gain` times a matrix with orthonormal rows or columns. Later axes count as one."""
    columns, _ = _fans(tensor)
    matrix = _drawn(tensor, normal_like, 0, 1, generator).reshape(-1, columns)
    is_wide = len(matrix) < columns
    q, r = np.linalg.qr(matrix.T if is_wide else matrix)
    q *= gain * np.sign(np.diagonal(r))  # Without the signs, some directions would be favoured.
    return constant_(tensor, (q.T if is_wide else q).reshape(tensor.shape))


def xavier_normal_(tensor: Filled, gain: float = 1.0, generator: Generator | None = None) -> Filled:
    """Normal, with deviation gain · sqrt(2 / (fan_in + fan_out))."""
    return normal_(tensor, 0, _xavier_deviation(tensor, gain), generator)


def xavier_uniform_(
    tensor: Filled, gain: float = 1.0, generator: Generator | None = None
) -> Filled:
    """Uniform, with the deviation of `xavier_normal_`."""
    return _centred_uniform(tensor, _xavier_deviation(tensor, gain), generator)


def kaiming_normal_(
    tensor: Filled,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Filled:
    """Normal, with deviation gain / sqrt(fan). `a` is the slope of the leaky ReLU that follows."""
    return normal_(tensor, 0, _kaiming_deviation(tensor, a, mode, nonlinearity), generator)


def kaiming_uniform_(
    tensor: Filled,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Filled:
    """Uniform, with the deviation of `kaiming_normal_`."""
    return _centred_uniform(tensor, _kaiming_deviation(tensor, a, mode, nonlinearity), generator)


def _centred_uniform(tensor: Filled, deviation: float, generator: Generator | None) -> Filled:
    bound = math.sqrt(3) * deviation
    return uniform_(tensor, -bound, bound, generator)


def _fans(tensor: Tensor | Array) -> tuple[int, int]:
    """How many inputs feed each output, and how many outputs each input feeds."""
    if tensor.ndim < 2 or size_of(tensor) == 0:
        raise ValueError(
            f"fan-in and fan-out need a weight of shape (out, in, ...), but got {tensor.shape}. "
            "For a bias, use zeros_."
        )
    return size_of(tensor) // tensor.shape[0], size_of(tensor) // tensor.shape[1]


def _xavier_deviation(tensor: Tensor | Array, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(tensor)))


def _kaiming_deviation(tensor: Tensor | Array, a: float, mode: str, nonlinearity: str) -> float:
    fan_in, fan_out = _fans(tensor)
    check_choice("mode", mode, ("fan_in", "fan_out"))
    return calculate_gain(nonlinearity, a) / math.sqrt(fan_in if mode == "fan_in" else fan_out)


def redraw(layer: Module, fan_in: float | None = None) -> None:
    """Zero a layer's biases, and draw weights with which it keeps the scale of its input."""
    for name in layer._trained:
        if (tensor := getattr(layer, name)) is None:
            continue
        if "bias" in name:
            zeros_(tensor)
        else:
            normal_(tensor, std=(fan_in or math.prod(tensor.shape[1:])) ** -0.5)
