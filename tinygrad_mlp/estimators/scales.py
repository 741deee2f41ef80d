"""Finding the columns whose scale keeps a network from learning."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils.extmath import row_norms

from .network import dense

_LARGEST_SIZE = 30  # A root mean square. The initial weights and the rates are made for about 1.
_SMALLEST_RANGE = 0.01
_ROUNDING = 1e-12  # A range below this share of the largest size is that of a constant column.
_MOST_NAMED = 3


def scaling_advice(x: Any, names: Any = None) -> str:
    """Sentences about the unscaled columns of `x`, or "" if it has none."""
    with np.errstate(over="ignore"):
        sizes = row_norms(x.T) / np.sqrt(x.shape[0])
    lows, highs = (np.ravel(dense(each)).astype(float) for each in (x.min(axis=0), x.max(axis=0)))
    is_narrow = (highs - lows < _SMALLEST_RANGE) & (highs - lows > _ROUNDING * sizes.max())
    columns = sorted(np.flatnonzero((sizes > _LARGEST_SIZE) | is_narrow), key=lambda i: -sizes[i])
    if not columns:
        return ""
    found = [
        f"column {i if names is None else repr(names[i])} runs from {lows[i]:.6g} to {highs[i]:.6g}"
        for i in columns[:_MOST_NAMED]
    ]
    if len(columns) > _MOST_NAMED:
        found.append(f"and {len(columns) - _MOST_NAMED} more are out of scale")
    scaler = "MaxAbsScaler" if scipy.sparse.issparse(x) else "StandardScaler"
    return (
        f"The features are not scaled: {', '.join(found)}. Scale them, as "
        f"make_pipeline({scaler}(), estimator) does."
    )
