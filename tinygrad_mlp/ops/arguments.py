"""Checks of the arguments that layers, schedules, batches and gradient checks share."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ..core.mode import context_variable
from .modes import set_to

_checks_ranges = context_variable("checks_ranges", True)
checks_ranges = _checks_ranges.get


def as_count(name: str, value: Any, least: int = 1) -> int:
    """`value` as a Python integer, which must be at least `least`."""
    is_integer = isinstance(value, int | np.integer)
    if is_integer and value >= least:
        return int(value)
    kind = ValueError if is_integer else TypeError
    raise kind(f"{name} must be an integer of at least {least}, not {value!r}.")


def check_range(caller: str, name: str, indices: Any, count: int, remedy: str = "") -> None:
    """Refuse indices outside 0 to `count` − 1. NumPy would count a negative one from the end."""
    outside = (indices < 0) | (indices >= count)
    if checks_ranges() and outside.any():
        raise ValueError(
            f"{caller} needs {name} from 0 to {count - 1}, but got {indices[outside][0]}.{remedy}"
        )


def unchecked_ranges() -> AbstractContextManager[None]:
    """For tracing a program that can have no branch, not even one that raises."""
    return set_to(_checks_ranges, False)
