"""What parameters and values have to be. NaN meets no constraint."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..core.conversion import value_of
from ..core.tensor import Tensor


class Constraint(NamedTuple):
    description: str
    holds: Callable[[Any], Any]
    ndim: int = 0  # How many trailing axes make up one value: 1 for a vector, 2 for a matrix.

    def check(self, x: Tensor, subject: str) -> None:
        if not np.all(self.holds(value_of(x))):
            raise ValueError(
                f"{subject} must be {self.description}, and some of it is not, or is NaN."
            )


def _is_whole(x: Any) -> Any:
    return (x >= 0) & (x == np.floor(x)) & (x < np.inf)


def _is_simplex(x: Any) -> Any:
    # The tolerance is PyTorch's, which lets through what was normalised in float32.
    return np.all(x >= 0) & np.all(np.abs(x.sum(axis=-1, dtype=np.float64) - 1) < 1e-6)


def _are_weights(x: Any) -> Any:
    return np.all((x >= 0) & (x < np.inf)) & np.all(x.sum(axis=-1) > 0)


def _is_lower_factor(x: Any) -> Any:
    return np.all(np.tril(x) == x) & np.all(np.diagonal(x, axis1=-2, axis2=-1) > 0)


def _is_positive_definite(x: Any) -> Any:
    try:
        factor = np.linalg.cholesky(x)
    except np.linalg.LinAlgError:
        return False
    spread = np.sqrt(np.diagonal(x, axis1=-2, axis2=-1))
    is_symmetric = np.abs(x - x.mT) <= 1e-4 * spread[..., None] * spread[..., None, :]
    return np.all(is_symmetric) & np.all(np.isfinite(factor))


def below(count: int) -> Constraint:
    return Constraint(f"a whole number from 0 to {count - 1}", lambda x: _is_whole(x) & (x < count))


REAL = Constraint("a number", lambda x: x == x)
REAL_VECTOR = Constraint("a vector of numbers", REAL.holds, 1)
POSITIVE = Constraint("positive (as np.exp makes it)", lambda x: x > 0)
POSITIVE_VECTOR = Constraint("a vector of positive numbers", POSITIVE.holds, 1)
NONNEGATIVE = Constraint("at least 0", lambda x: x >= 0)
UNIT_INTERVAL = Constraint("from 0 to 1", lambda x: (x >= 0) & (x <= 1))
BOOLEAN = Constraint("0 or 1", lambda x: (x == 0) | (x == 1))
COUNT = Constraint("a whole number of at least 0", _is_whole)
SIMPLEX = Constraint("a vector of numbers of at least 0 that sum to 1", _is_simplex, 1)
WEIGHTS = Constraint("a vector of finite numbers of at least 0, not all 0", _are_weights, 1)
LOG_WEIGHTS = Constraint(
    "a vector whose largest number is finite", lambda x: np.isfinite(x.max(axis=-1)), 1
)
LOWER_FACTOR = Constraint("a lower triangular matrix with a positive diagonal", _is_lower_factor, 2)
POSITIVE_DEFINITE = Constraint("a symmetric, positive definite matrix", _is_positive_definite, 2)
