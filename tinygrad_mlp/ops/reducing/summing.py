"""Sums and maxima for use inside ops such as softmax, where NumPy's own reductions are slow.

NumPy has a fixed cost for each row that it reduces, which on short rows is far more than the
arithmetic. A product with a vector of ones avoids it. The limits on sizes are empirical choices.
"""

import functools
import math
from typing import Any

import numpy as np

from ...core.conversion import Array
from ..aliases import Threshold
from ..common import Axes

_MANY_ROWS = Threshold(128)  # With fewer, NumPy's own reduction is used.
_LONGEST_DOT = Threshold(4096)  # Beyond it, NumPy's pairwise sum is as quick, and more accurate.


@functools.lru_cache(maxsize=64)
def _ones(length: int, dtype: np.dtype[Any]) -> Array:
    return np.ones(length, dtype)


def column_sums(matrix: Any) -> Any:
    """`matrix.sum(axis=0)` of floats."""
    if len(matrix) <= _LONGEST_DOT:
        return matrix.T.dot(_ones(len(matrix), matrix.dtype))
    return matrix.sum(axis=0)


def _is_short_rows(x: Any, axis: Axes) -> bool:
    shape = x.shape
    is_many = len(shape) > 1 and math.prod(shape[:-1]) >= _MANY_ROWS
    return is_many and 0 < shape[-1] <= _LONGEST_DOT and axis in (-1, len(shape) - 1, (-1,))


def sums(x: Any, axis: Axes) -> Any:
    """`x.sum(axis, keepdims=True)` of floats."""
    if not _is_short_rows(x, axis):
        return x.sum(axis=axis, keepdims=True) if axis != () else x
    *leading, length = x.shape
    return (x.reshape(-1, length) @ _ones(length, x.dtype)).reshape(*leading, 1)


def maxima(x: Any, axis: Axes) -> Any:
    """`x.max(axis, keepdims=True)`."""
    if not _is_short_rows(x, axis) or x.shape[-1] > 128:
        return x.max(axis=axis, keepdims=True)
    *leading, length = x.shape
    # On a transposed copy, NumPy makes a few long passes in place of many short ones.
    return x.reshape(-1, length).T.copy().max(axis=0).reshape(*leading, 1)
