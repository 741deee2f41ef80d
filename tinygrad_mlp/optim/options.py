"""Checks of a parameter group's options. They run at every step, as users may write to a group."""

from math import inf
from numbers import Real
from typing import Any

import numpy as np

from ..core.tensor import Tensor
from ..ops.arguments import as_count
from ..ops.kinds import size_of

Group = dict[str, Any]

_PLAIN_TYPES = (float, int)
_ARRAY_TYPES = (np.generic, np.ndarray, Tensor)


def plain(name: str, value: Any, below: float = inf) -> Any:
    """`value` as a Python number from 0 up to `below`. A NumPy float64 would promote float32."""
    if type(value) is not float and isinstance(value, _ARRAY_TYPES) and size_of(value) == 1:
        value = value.item()
    try:
        if value >= 0 and value < below:
            return value
    except TypeError:
        raise TypeError(f"{name} must be a number, not {value!r}.") from None
    limit = "finite" if below == inf else f"below {below}"
    raise ValueError(f"{name} must be at least 0 and {limit}, not {value!r}.")


def as_number(name: str, value: Any) -> float:
    """`value`, which may be a Tensor or an array of one element, as a float of any sign."""
    if isinstance(value, _ARRAY_TYPES) and size_of(value) == 1:
        value = value.item()
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be one number, not {value!r}.")
    return float(value)


def whole(name: str, value: Any, least: int = 1) -> int:
    """A count that may be written as a float, as `5e4` and `0.5 * epochs` are."""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return as_count(name, int(value) if is_whole else value, least)


def check_options(group: Group, *names: str) -> None:
    """Make each of these options a plain, finite number that is not negative."""
    for name in names:
        value = group[name]
        if type(value) not in _PLAIN_TYPES or not 0 <= value < inf:
            group[name] = plain(name, value)
