"""The arithmetic that several optimisers share."""

import functools
from typing import Any

import numpy as np

from ..core.conversion import Array
from ..core.tensor import Tensor
from .optimizer import State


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
