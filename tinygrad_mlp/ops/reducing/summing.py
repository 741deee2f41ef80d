"""Sums and maxima of floats, where NumPy's own reductions are slow.

NumPy has a fixed cost for each row that it reduces, which on short rows is far more than the
arithmetic. `einsum` has far less, and unlike BLAS it rounds all rows alike, so that ties stay ties.
The limits on sizes are empirical choices.

Only real arrays go that way: whoever reads a stand-in's calls is better served by a plain sum.
"""

import functools
import math
from typing import Any

import numpy as np

from ...core.conversion import Array, Shape
from ..aliases import Threshold
from ..common import Axes, axes_of, kept_shape

_MANY_ROWS = 96  # With fewer, NumPy's own reduction is used.
_LONGEST_DOT = Threshold(4096)  # Beyond it, NumPy's pairwise sum is as quick, and more accurate.
_SHORT_ROW = 64  # For a sum across rows, or for their maxima.
_LONGEST_ROW = 256  # For a sum along them.
_add_up: Any = np.add.reduce


@functools.lru_cache(maxsize=64)
def _ones(length: int, dtype: np.dtype[Any]) -> Array:
    return np.ones(length, dtype)


def column_sums(matrix: Any) -> Any:
    """`matrix.sum(axis=0)`, as a product with ones."""
    if len(matrix) <= _LONGEST_DOT:
        return matrix.T.dot(_ones(len(matrix), matrix.dtype))
    return matrix.sum(axis=0)


@functools.lru_cache(maxsize=1024)
def short_rows(shape: Shape, axis: Axes) -> tuple[Shape, Shape] | None:
    """If NumPy would be slow: the sizes before, of and after the axes, and the result's shape."""
    axes = sorted(axes_of(axis, len(shape)))
    if len(axes) in (0, len(shape)) or axes[-1] - axes[0] >= len(axes):  # They must be neighbours.
        return None
    parts = shape[: axes[0]], shape[axes[0] : axes[-1] + 1], shape[axes[-1] + 1 :]
    before, length, after = map(math.prod, parts)
    if after == 1:
        is_slow = before >= _MANY_ROWS and 1 < length <= _LONGEST_ROW
    else:
        is_slow = before * length >= _MANY_ROWS and after <= _SHORT_ROW
    return ((before, length, after), kept_shape(shape, axis)) if is_slow else None


def _shapes_for(x: Any, axis: Axes) -> tuple[Shape, Shape] | None:
    if type(x) is not np.ndarray or x.size < 2 * _MANY_ROWS or x.dtype.char not in "fd":
        return None
    is_plain = x.flags.c_contiguous and type(axis) in (int, tuple)
    return short_rows(x.shape, axis) if is_plain else None


def sums(x: Any, axis: Axes, keepdims: bool = True, out: Any = None) -> Any:
    """`np.add.reduce`."""
    if shapes := _shapes_for(x, axis):
        total = np.einsum("ijk->ik", x.reshape(shapes[0])).reshape(shapes[1])
        if np.isfinite(total).all():  # Otherwise NumPy's own may have to warn, or to raise.
            total = total if keepdims else total.squeeze(axis)
            return total if out is None else np.positive(total, out=out)
    options = {} if out is None else {"out": out}
    return _add_up(x, axis, keepdims=keepdims, **options)


def maxima(x: Any, axis: Axes) -> Any:
    """`x.max(axis, keepdims=True)`."""
    shapes = _shapes_for(x, axis)
    if shapes is None or shapes[0][2] > 1 or shapes[0][1] > _SHORT_ROW:
        return np.maximum.reduce(x, axis, keepdims=True)
    # On a transposed copy, NumPy makes a few long passes in place of many short ones.
    return x.reshape(shapes[0][:2]).T.copy().max(axis=0).reshape(shapes[1])
