"""Whether a fit is poor, and which columns have a scale that keeps a network from learning."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics import r2_score
from sklearn.preprocessing import maxabs_scale
from sklearn.utils.extmath import row_norms

from ..core.conversion import Array
from .network import MOST_DENSE, dense
from .training import Table

_LARGEST_SIZE = 30  # A root mean square. The initial weights and the rates are made for about 1.
_SMALLEST_RANGE = 0.01
_ROUNDING = 1e-12  # A range below this share of the largest size is that of a constant column.
_MOST_NAMED = 3
_LEAST_R2 = -1  # Even the median, which some losses aim at, scores this much.
_MARGIN = 0.2  # In R².
_FEWEST_ROWS, _MOST_ROWS = 10, 2000


def _r2(table: Table, predicted: Array) -> float:
    options = {"sample_weight": table.weights, "multioutput": "variance_weighted"}
    return float(r2_score(table.target, predicted, **options))


def is_far_below_a_constant(table: Table, predicted: Array) -> bool:
    return len(predicted) > 1 and _r2(table, predicted) < _LEAST_R2


def is_far_below_trees(table: Table, predicted: Array) -> bool:
    """Trees ignore a column's scale, so they tell a failed fit from a good one of noisy targets.

    They learn from some of the rows, and meet the network on others.
    """
    rows = np.arange(len(predicted)) if table.weights is None else np.flatnonzero(table.weights)
    count = min(len(rows), _MOST_ROWS, MOST_DENSE // table.x.shape[1])
    if count < _FEWEST_ROWS or _r2(table, predicted) > 1 - _MARGIN:
        return False
    rows = np.random.default_rng(0).choice(rows, count, replace=False)
    sample = table.take(rows)
    sample = sample._replace(x=maxabs_scale(dense(sample.x)))  # Trees work in float32.
    seen, unseen = sample.take(slice(count // 2)), sample.take(slice(count // 2, None))
    trees = ExtraTreesRegressor(10, min_samples_leaf=3, random_state=0)
    trees.fit(seen.x, seen.target.squeeze(), seen.weights)
    ours, theirs = predicted[rows[count // 2 :]], trees.predict(unseen.x)
    return _r2(unseen, ours) < _r2(unseen, theirs) - _MARGIN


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
