"""What a drawing keeps of an array, and how numbers are written."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Array, Shape
from ..core.node import KEPT_SIZE, Dropped

_COLUMNS, _ROWS = 8, 16


@dataclass(frozen=True)
class Numbers:
    """A copy of a small array, and statistics of any."""

    array: Array | None
    statistics: dict[str, str]
    peak: float  # The largest magnitude; NaN if any element is.

    @staticmethod
    @np.errstate(all="ignore")
    def of(value: Any) -> Numbers | None:
        """None for an array that is missing, dropped or empty."""
        if value is None or isinstance(value, Dropped) or np.size(value) == 0:
            return None
        array = np.asarray(value)
        floats = array.astype(np.float64)
        kept = array.copy() if array.size <= KEPT_SIZE else None
        return Numbers(kept, _statistics(floats), float(np.abs(floats).max()))

    def rows(self) -> list[list[str]]:
        """The elements as a table, or the statistics if there are too many."""
        if self.array is None:
            return [list(pair) for pair in self.statistics.items()]
        size, width = self.array.size, self.array.shape[-1] if self.array.ndim else 1
        if width > _COLUMNS or size > width * _ROWS:
            width = _COLUMNS
        texts = [format_number(element) for element in self.array.ravel().tolist()]
        return [texts[start : start + width] for start in range(0, size, width)]


def _statistics(array: Array) -> dict[str, str]:
    finite = array[np.isfinite(array)]
    found = {}
    if finite.size:
        scale = np.abs(finite).max() or 1.0  # Squares of exploding gradients would overflow.
        found["mean"] = format_number((finite / scale).mean() * scale)
        found["std"] = format_number((finite / scale).std() * scale)
        found["range"] = f"{format_number(finite.min())} … {format_number(finite.max())}"
    for label, mask in (("zeros", array == 0), ("NaN", np.isnan(array)), ("±∞", np.isinf(array))):
        if count := np.count_nonzero(mask):
            found[label] = f"{count:,} of {array.size:,}"
    return found


def format_number(number: float, digits: int = 4) -> str:
    """`number` with a true minus sign, and an exponent only where it is needed."""
    if isinstance(number, int):
        text = str(number)
    elif math.isnan(number):
        text = "NaN"
    elif number and abs(number) < 1e-3:
        mantissa, exponent = f"{number:.{max(digits - 2, 1)}e}".split("e")
        text = f"{float(mantissa):g}e{int(exponent)}"
    else:
        text = f"{number + 0.0:.{digits}g}".replace("e+0", "e").replace("e+", "e")
    return text.replace("inf", "∞").replace("-", "−")


def format_shape(shape: Shape) -> str:
    return "×".join(map(str, shape)) if len(shape) > 1 else f"({shape[0]},)" if shape else "scalar"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
