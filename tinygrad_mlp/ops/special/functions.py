"""`scipy.special` for Tensors, imported on first use."""

import functools
import inspect
import math
from typing import Any

import numpy as np

from ...core.conversion import value_of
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
