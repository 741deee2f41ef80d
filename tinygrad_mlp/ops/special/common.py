"""Helpers for writing slopes that stay right in the tails and at the edges."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.primitive import Primitive

Slopes = dict[str, tuple[Callable[..., Any] | None, ...]]


def either(
    condition: Any, x: Any, if_true: Callable[[Any], Any], if_false: Callable[[Any], Any], at: float
) -> Any:
    """One of two formulas in `x`. Where it is not used, each is given `at`, which suits both."""
    first, second = if_true(np.where(condition, x, at)), if_false(np.where(condition, at, x))
    return np.where(condition, first, second)


def _ratio(x: Any, y: Any, power: int = 1) -> Any:
    y = np.where((x == 0) & (y == 0), 1, y)
    for _ in range(power):  # The power itself could underflow.
        x = x / y
    return x


ratio: Primitive = Primitive(
    _ratio,
    lambda grad, out, x, y, power=1: grad / y**power,
    lambda grad, out, x, y, power=1: -power * grad * ratio(x, y, power=power + 1),
    elementwise=True,
    reads=("y", "x y"),
)
"""x / y ** power, with 0 / 0 as 0: for the slopes in y of x log y, which is 0 wherever x is."""


def power_product(log_scale: Any, *powers: tuple[Any, Any]) -> Any:
    """exp(log_scale) times each base ** exponent, as in a density.

    Logarithms keep the factors from overflowing. A base of 0 has none, and is raised directly.
    """
    at_edges, is_edge = 1, False
    for base, exponent in powers:
        log_scale = log_scale + exponent * np.log(np.where(base == 0, 1, base))
        at_edges = at_edges * np.where(base == 0, base, 1) ** exponent
        is_edge = is_edge | (base == 0)
    return np.exp(np.where(is_edge & (log_scale > 700), 700, log_scale)) * at_edges  # Not ∞ × 0.
