"""What keeps the regressor from fitting noise when it has scaled its targets down.

Adam moves a weight by about its rate at each step, so scikit-learn fits large targets slowly, and
their noise hardly at all. On standardised targets that restraint is gone. A smaller start and a
penalty take its place. Both vanish for targets that were standard already, and for a table of few
columns, which has little room to overfit.

The constants were chosen on generated tables, other than those of `benchmarks/estimators.py`.
"""

from typing import Any

import numpy as np
from sklearn.utils.extmath import row_norms

from ..core.conversion import Array

_LEAST_GAIN, _COLUMNS_AT_FULL_GAIN = 0.1, 10
_STRENGTH, _HARMLESS_VARIANCE = 0.35, 3
_DEFAULT_REACH = 200 * 0.001  # Of max_iter × learning_rate_init.


def initial_gain(target_spread: float, columns: int) -> float:
    """For the initial outputs, which are noise too. scikit-learn's are small beside its targets."""
    return min(max(1 / target_spread, _COLUMNS_AT_FULL_GAIN / columns, _LEAST_GAIN), 1.0)


def noise_penalty(x: Any, weights: Array | None, target_size: float, reach: float) -> float:
    """The penalty on `Σ w²` for each unit of loss, so it fades as a clean table is learned.

    `reach` is `max_iter × learning_rate_init`. Who raises that asks for a closer fit.
    """
    weights = np.ones(x.shape[0]) if weights is None else weights
    shares, rows = weights / weights.sum(), max(weights.sum(), np.count_nonzero(weights))
    means = x.T @ shares.astype(x.dtype)  # In any other dtype, the table would be copied.
    variance = shares @ row_norms(x, squared=True) - np.square(means, dtype=np.float64).sum()
    variance = np.fmin(variance, x.shape[1])  # One unscaled column must not silence the others.
    # Noise pulls on the weights in proportion to √(the columns' total variance / rows).
    pull = np.sqrt(max(variance - _HARMLESS_VARIANCE, 0) / rows)
    return float(_STRENGTH * pull * (1 - 1 / max(target_size, 1)) * min(_DEFAULT_REACH / reach, 1))
