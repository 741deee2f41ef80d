"""What slopes are written with: `scipy.special` for Tensors, and a few helpers."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.conversion import value_of
from ...core.primitive import Primitive
from ...extras import require
from ..arguments import as_count
from ..common import floating, operand


@functools.cache
def _from_scipy(name: str) -> Any:
    special = require("scipy.special", extra="scipy", purpose=f"The special function {name}")
    return inspect.unwrap(getattr(special, name))


class Special:
    """SciPy's functions by name, as bare ufuncs where they are ufuncs.

    With SCIPY_ARRAY_API=1, SciPy wraps them in functions that look for their namesakes in the
    `special` of an array's namespace. This serves as that too.
    """

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _from_scipy(name)

    # SciPy's own versions of these three turn their arguments into arrays.

    def sinc(self, x: Any) -> Any:
        return np.sinc(x)

    def polygamma(self, n: Any, x: Any) -> Any:
        """The `n`th derivative of the digamma function."""
        n, x = operand(n), floating(x)
        order = np.where(n == 0, 1.0, n)  # ζ(1, x) is infinite.
        higher = (-1.0) ** (order + 1) * self.gamma(order + 1) * self.zeta(order + 1, x)
        return np.where(n == 0, self.psi(x), higher).astype(x.dtype)

    def multigammaln(self, a: Any, d: Any) -> Any:
        """The logarithm of the multivariate gamma function of dimension `d`."""
        a, d = floating(a), as_count("d", np.asarray(value_of(d))[()])
        if np.any(a <= (d - 1) / 2):
            raise ValueError(f"multigammaln needs a > (d - 1) / 2, which is {(d - 1) / 2}.")
        terms = self.gammaln(a[..., None] - np.arange(d, dtype=a.dtype) / 2)
        return terms.sum(axis=-1) + d * (d - 1) / 4 * math.log(math.pi)


special = Special()

# Helpers for slopes that stay right in the tails and at the edges.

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
