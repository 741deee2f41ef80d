"""What a drawing keeps of an array, and how numbers are written."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..support.aliases import Array
from ..support.memory import KEPT_SIZE, Dropped

# A longer vector, or a matrix with a longer side, is wrapped into a square to fit on a node.
_LONGEST_VECTOR, _LONGEST_SIDE = 6, 16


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
        return Numbers(kept, _statistics(floats, array.dtype), float(np.abs(floats).max()))

    def summary(self) -> list[list[str]]:
        return [list(pair) for pair in self.statistics.items()]

    def single(self) -> str | None:
        """The only element, if there is just one."""
        return self.rows()[0][0] if self.array is not None and self.array.size == 1 else None

    def rows(self) -> list[list[str]]:
        """The elements as a table, or the statistics if there are too many."""
        if self.array is None:
            return self.summary()
        size, width = self.array.size, self.array.shape[-1] if self.array.ndim else 1
        rows = size // width
        if max(width, rows) > _LONGEST_SIDE or (rows == 1 and width > _LONGEST_VECTOR):
            width = math.ceil(math.sqrt(size))  # Wrapped, to be read row by row.
        texts = _aligned(self.array.ravel().tolist(), self.peak)
        return [texts[start : start + width] for start in range(0, size, width)]


def _aligned(elements: list[float], peak: float) -> list[str]:
    """Equally many decimals for all, so that columns line up. Only a zero is written as zero."""
    if len(elements) == 1 or not 0.01 <= peak < 1e4 or isinstance(elements[0], int):
        return [format_number(x, 4 if len(elements) == 1 else 3) for x in elements]
    most = 4 if peak < 0.1 else 3 - max(math.floor(math.log10(peak)), 0)
    exact = (n for n in range(most) if all(abs(x - round(x, n)) < 1e-7 * peak for x in elements))
    decimals = next(exact, most)
    return [
        f"{x:.{decimals}f}".replace("-", "−") if round(x, decimals) else format_number(x, 1)
        for x in elements
    ]


def _statistics(array: Array, dtype: np.dtype[Any]) -> dict[str, str]:
    finite = array[np.isfinite(array)]
    found = {}
    if finite.size:
        scale = np.abs(finite).max() or 1.0  # Squares of exploding gradients would overflow.
        mean = (finite / scale).mean()
        cancels = finite.min() < 0 < finite.max()
        # A mean that is only the rounding error of terms that cancel would mislead.
        is_rounding = dtype.kind == "f" and cancels and abs(mean) < np.finfo(dtype).eps
        found["mean"] = "≈ 0" if is_rounding else format_number(mean * scale, 3)
        found["std"] = format_number((finite / scale).std() * scale, 3)
        found["min"], found["max"] = format_number(finite.min(), 3), format_number(finite.max(), 3)
    for label, mask in (("zeros", array == 0), ("NaNs", np.isnan(array)), ("±∞", np.isinf(array))):
        if count := np.count_nonzero(mask):
            found[label] = f"{count:,}"
    return found


def format_number(number: float, digits: int = 4) -> str:
    """`number` with a true minus sign, and an exponent only where it is needed."""
    if isinstance(number, int):
        text = str(number)
    elif math.isnan(number):
        text = "NaN"
    elif number and abs(number) < 1e-3:
        mantissa, exponent = f"{number:.{digits - 1}e}".split("e")
        text = f"{float(mantissa):.3g}e{int(exponent)}"
    else:
        text = f"{number + 0.0:.{digits}g}".replace("e+0", "e").replace("e+", "e")
    return text.replace("inf", "∞").replace("-", "−")


def subscript(number: int) -> str:
    return str(number).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))


def superscript(digits: str) -> str:
    return digits.translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
