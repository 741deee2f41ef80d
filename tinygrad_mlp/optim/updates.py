"""The arithmetic that several optimisers share."""

import functools
from typing import Any

import numpy as np

from ..core.conversion import Array
from ..core.tensor import Tensor
from .optimizer import State

# The state of a unit that gets no gradient decays into the subnormal numbers, on which processors
# are slow: within some 800 steps at a rate of 0.9 in float32. Small arrays are not worth the cure.
_SMALL = 512
_OFFSET = {"f": np.array(2.0**-80, "f"), "d": np.array(2.0**-900)}  # For float32 and float64.
_FLOOR = {"f": 2.0**-120, "d": 2.0**-1016}


def zero_state(parameter: Tensor, *names: str) -> State:
    """An array of zeros like the parameter, under each name."""
    shape, dtype = parameter.shape, parameter.dtype
    return {name: np.zeros(shape, dtype) for name in names}


def descent_gradient(weights: Array, grad: Array, maximize: bool, weight_decay: float) -> Array:
    """The gradient of what is minimised, penalty included. It may be `grad` itself."""
    if maximize:
        grad = -grad
    if weight_decay != 0:
        total = weights * weight_decay
        total += grad
        return total
    return grad


def update_average(average: Array, sample: Array, decay: float, scratch: Array) -> None:
    """One step of an exponential moving average, in place. `sample` may be `scratch`."""
    is_plain = type(decay) is float and type(average) is np.ndarray
    old, new = _weights(decay, average.dtype) if is_plain else (decay, 1 - decay)
    np.multiply(sample, new, out=scratch)
    average *= old
    average += scratch


@functools.lru_cache(maxsize=64)
def _weights(decay: float, dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """As arrays, since converting a number takes NumPy a third of the time of a small update."""
    return np.array(decay, dtype), np.array(1 - decay, dtype)


def round_off_subnormals(average: Array) -> None:
    """Round to a grid far below any gradient that counts: 1e-31 in float32."""
    if average.size > _SMALL and (offset := _OFFSET.get(average.dtype.char)) is not None:
        average += offset
        average -= offset


def lift_subnormals(square: Array) -> None:
    """The cure for a divisor, which must not be rounded to 0."""
    if square.size > _SMALL and (floor := _FLOOR.get(square.dtype.char)):
        square += floor  # Quicker than np.maximum, and lost in rounding from 1e-28 up.
