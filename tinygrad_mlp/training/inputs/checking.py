"""Users' data as arrays, or an error that points at the row and column at fault."""

from typing import Any

import numpy as np

from ...core.conversion import Array, as_numbers, value_of

_BLOCK_SIZE = 1 << 16  # Elements to check at a time, as the data may be larger than memory.


def finite_array(given: Any, name: str) -> Array:
    values = value_of(given)
    is_plain = type(values) is np.ndarray  # Then `np.ma` need not be imported, which takes time.
    if not is_plain and isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        values = np.where(values.mask, np.nan, values.data)  # So that the error gives the place.
    try:
        array = as_numbers(values, complex)
    except (TypeError, ValueError) as error:
        raise _why_not_numbers(given, name) or error from None
    if array.ndim == 0 or len(array) == 0:
        raise ValueError(f"{name} has no rows: its shape is {array.shape}.")
    index, count = non_finite(array)
    if count:
        raise ValueError(
            f"{name} has {'NaN' if np.isnan(array[index]) else array[index]} at "
            f"{_place(given, index)}, and {count} non-finite value(s) in all. Fill them in, or "
            "drop their rows."
        )
    return array


def non_finite(array: Array) -> tuple[tuple[int, ...], int]:
    """Where the first NaN or infinity is, and how many there are."""
    first: tuple[int, ...] = ()
    count, step = 0, max(_BLOCK_SIZE * len(array) // max(array.size, 1), 1)
    for start in range(0, len(array) if array.dtype.kind in "fc" else 0, step):
        is_finite = np.isfinite(array[start : start + step])
        if not is_finite.all():
            row, *rest = np.unravel_index(is_finite.argmin(), is_finite.shape)
            first = first or tuple(map(int, (start + row, *rest)))
            count += is_finite.size - int(np.count_nonzero(is_finite))
    return first, count


def _why_not_numbers(given: Any, name: str) -> Exception | None:
    if hasattr(given, "nnz"):  # It is sparse, as the error says already.
        return None
    if isinstance(given, list | tuple):
        shapes = [np.array(row, dtype=object).shape for row in given]
        for row, shape in enumerate(shapes):
            if shape != shapes[0]:
                return ValueError(
                    f"row {row} of {name} has shape {shape}, but row 0 has shape {shapes[0]}. "
                    "Make all rows the same length."
                )
    cells = np.array(given, dtype=object)
    if cells.ndim == 0:
        return TypeError(
            f"{name} must be an array, a list or a pandas object, not a {type(given).__name__}."
        )
    for index, cell in np.ndenumerate(cells):
        if not isinstance(cell, int | float | complex | np.integer | np.inexact | np.bool_):
            return ValueError(
                f"{name} has {cell!r} at {_place(given, index)}, which is not a number. Encode "
                "text and dates as numbers, and fill in missing values."
            )
    return None


def _place(given: Any, index: tuple[Any, ...]) -> str:
    """Where an element is: by position, and by pandas' labels where they differ from it."""
    row, *rest = map(int, index)
    labels = [list(axis) for axis in getattr(given, "axes", [])]

    def along(word: str, axis: int, position: int) -> str:
        label = labels[axis][position] if labels else position
        return f"{word} {position}" if label == position else f"{word} {position} ({label!r})"

    parts = [along("row", 0, row)]
    if rest:
        parts.append(along("column", 1, rest[0]) if len(rest) == 1 else f"position {tuple(rest)}")
    return ", ".join(parts)
