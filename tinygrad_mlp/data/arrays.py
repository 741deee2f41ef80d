"""Batches and splits of plain arrays."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..core.conversion import Array
from ..ops.arguments import as_count
from ..ops.common import operand
from ..ops.labels import check_labels
from ..ops.random import generator


def batches(
    *arrays: Any, batch_size: int = 32, shuffle: bool = True, drop_last: bool = False
) -> Iterator[tuple[Any, ...]]:
    """One epoch: tuples of matching rows from each array, with every row once.

    The last batch may be smaller; `drop_last` leaves it out. Tensors give Tensors, and anything
    else gives arrays.

    >>> for x, y in batches([[0], [1], [2]], [5, 6, 7], batch_size=2, shuffle=False):
    ...     print(x.shape, y)
    (2, 1) [5 6]
    (1, 1) [7]
    """
    batch_size = as_count("batch_size", batch_size)
    arrays, count = aligned(arrays)
    order = epoch_order(count, batch_size, shuffle, drop_last)
    starts = range(0, len(order), batch_size)
    return (_rows(arrays, order[start : start + batch_size]) for start in starts)


def epoch_order(count: int, batch_size: int, shuffle: bool, drop_last: bool) -> Array:
    """The rows of all of an epoch's batches, end to end."""
    if drop_last and count < batch_size:
        raise ValueError(f"{count} rows make no full batch of {batch_size}. Lower batch_size.")
    order = generator().permutation(count) if shuffle else np.arange(count)
    return order[: count - count % batch_size] if drop_last else order


def split(*arrays: Any, held_out: float = 0.25) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Shuffle matching rows and split them: `(x, y), (x_test, y_test) = split(x, y)`."""
    arrays, count = aligned(arrays)
    if not 0 < held_out < 1 or not 0 < (size := round(count * held_out)) < count:
        raise ValueError(
            f"holding out a share of {held_out} of {count} rows leaves one part empty. Give a "
            "share between 0 and 1, or more rows."
        )
    order = generator().permutation(count)
    return _rows(arrays, order[size:]), _rows(arrays, order[:size])


def aligned(given: Sequence[Any]) -> tuple[tuple[Any, ...], int]:
    """Tensors as they are and anything else as an array, and how many rows each has."""
    arrays = tuple(map(operand, given))
    if not arrays or any(array.ndim == 0 for array in arrays):
        raise TypeError("give one or more arrays of rows, and any option by its keyword.")
    check_labels(given, "two of the arrays")
    lengths = [len(array) for array in arrays]
    if len(set(lengths)) > 1:
        raise ValueError(f"the arrays must have equally many rows, but they have {lengths}.")
    return arrays, lengths[0]


def _rows(arrays: Sequence[Any], rows: Array) -> tuple[Any, ...]:
    return tuple([array[rows] for array in arrays])
