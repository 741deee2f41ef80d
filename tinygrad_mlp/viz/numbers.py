"""What a drawing keeps of an array, and how numbers are written."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.conversion import Array, Shape
from ..core.memory import KEPT_SIZE, Dropped

_CORNER = (4, 5)  # The rows and columns that are kept of a large array.
_OF_SIZES = {name: f"{name} |z|" for name in ("mean", "std", "min", "max")}


@dataclass(frozen=True)
class Numbers:
    """A copy of a small array or the corner of a large one, and statistics of either."""

    shape: Shape
    corner: Array
    peak: float  # The largest magnitude; NaN if any element is.
    digits: int | None = None  # Significant ones, if the user has chosen how many.
    _statistics: dict[str, str] | None = None  # Kept if the corner is not the whole array.

    @staticmethod
    @np.errstate(all="ignore")
    def of(value: Any, digits: int | None = None) -> Numbers | None:
        """None for an array that is missing, dropped or empty."""
        if value is None or isinstance(value, Dropped) or np.size(value) == 0:
            return None
        array = np.asarray(value)
        floats = _floats(array)
        peak = float(np.abs(floats).max())
        if array.size <= KEPT_SIZE:
            return Numbers(array.shape, array.copy(), peak, digits)
        kept = (*[1] * array.ndim, *_CORNER)[-array.ndim :]
        corner = array[tuple(map(slice, kept))]
        statistics = _statistics(floats, array.dtype, digits or 3)
        return Numbers(array.shape, corner.copy(), peak, digits, statistics)

    @functools.cached_property
    def statistics(self) -> dict[str, str]:
        """Those of a small array are seldom shown, so they wait until they are asked for."""
        floats = _floats(self.corner)
        return self._statistics or _statistics(floats, self.corner.dtype, self.digits or 3)

    @property
    def is_whole(self) -> bool:
        return self.corner.shape == self.shape

    def single(self, digits: int | None = None) -> str | None:
        """The only element, if there is just one."""
        digits = digits or self.digits or 4
        return format_number(self.corner.item(), digits) if math.prod(self.shape) == 1 else None

    def matrices(self) -> dict[tuple[int, ...], list[list[str]]]:
        """The elements in their true shape: rows of the last two axes, by index of the others."""
        if not self.shape:  # Large graphs are mostly scalars, which need no aligning.
            return {(): [[self.single() or ""]]}
        elements = self.corner.ravel().tolist()
        if self.digits:
            written = [format_number(x, self.digits) for x in elements]
        else:
            written = _aligned(elements, float(np.abs(_floats(self.corner)).max()))
        texts = np.atleast_2d(np.reshape(written, self.corner.shape))
        found = {index: texts[index].tolist() for index in np.ndindex(texts.shape[:-2])}
        height, width = (1, 1, *self.shape)[-2:]
        for rows in found.values():
            for row in rows if width > len(rows[0]) else ():
                row.append("⋯")
            if height > len(rows):
                rows.append(["⋱" if text == "⋯" else "⋮" for text in rows[0]])
        return found


def _floats(array: Array) -> Array:
    """In float64. Complex numbers have no order, so their magnitudes stand for them."""
    return np.asarray(np.abs(array) if array.dtype.kind == "c" else array, np.float64)


def _aligned(elements: list[float], peak: float) -> list[str]:
    """Equally many decimals, so that columns line up, but more where they would be 0.5% off."""
    if len(elements) == 1 or not 0.01 <= peak < 1e4 or isinstance(elements[0], int | complex):
        return [format_number(x, 4 if len(elements) == 1 else 3) for x in elements]
    most = 4 if peak < 0.1 else 3 - max(math.floor(math.log10(peak)), 0)
    exact = (n for n in range(most) if all(abs(x - round(x, n)) < 1e-7 * peak for x in elements))
    decimals = next(exact, most)
    return [
        f"{x:.{decimals}f}".replace("-", "−")
        if abs(round(x, decimals) - x) < 0.005 * abs(x)
        else format_number(x, 3)
        for x in elements
    ]


@np.errstate(all="ignore")
def _statistics(array: Array, dtype: np.dtype[Any], digits: int) -> dict[str, str]:
    finite = array[np.isfinite(array)]
    found = {}
    if finite.size:
        scale = np.abs(finite).max() or 1.0  # Squares of exploding gradients would overflow.
        mean = (finite / scale).mean()
        cancels = finite.min() < 0 < finite.max()
        # A mean that is only the rounding error of terms that cancel would mislead.
        is_rounding = dtype.kind == "f" and cancels and abs(mean) < np.finfo(dtype).eps
        found["mean"] = "≈ 0" if is_rounding else format_number(mean * scale, digits)
        found["std"] = format_number((finite / scale).std() * scale, digits)
        found["min"] = format_number(finite.min(), digits)
        found["max"] = format_number(finite.max(), digits)
    for label, mask in (("zeros", array == 0), ("NaNs", np.isnan(array)), ("±∞", np.isinf(array))):
        if count := np.count_nonzero(mask):
            found[label] = f"{count:,}"
    if dtype.kind == "c":
        return {_OF_SIZES.get(name, name): text for name, text in found.items()}
    return found


@np.errstate(over="ignore", under="ignore")
def root_mean_square(array: Array) -> float:
    flat = (np.abs(array) if array.dtype.kind == "c" else array).ravel("K")
    squares = float(flat.dot(flat)) if flat.itemsize > 2 else math.inf
    if not 1e-30 < squares < math.inf:  # hypot is slower, but neither overflows nor underflows.
        return float(np.hypot.reduce(flat, dtype=float, initial=0)) / math.sqrt(max(flat.size, 1))
    return math.sqrt(squares / flat.size)


def format_number(number: complex, digits: int = 4) -> str:
    """`number` with a true minus sign, and an exponent only where it is needed."""
    if isinstance(number, complex):  # With both parts always, so that it gets brackets as a sum.
        real, imaginary = (format_number(part, digits) for part in (number.real, abs(number.imag)))
        return f"{real}{'−' if number.imag < 0 else '+'}{imaginary}i"
    if isinstance(number, int):
        text = str(number)
    elif math.isnan(number):
        text = "NaN"
    elif number and abs(number) < 1e-3:
        mantissa, exponent = f"{number:.{digits - 1}e}".split("e")
        text = f"{float(mantissa):.{digits}g}e{int(exponent)}"
    else:
        text = f"{number + 0.0:.{digits}g}"
        if "e" in text and abs(float(text)) < 1000:  # 120 to two digits is not 1.2e2.
            text = f"{float(text):g}"
        text = text.replace("e+0", "e").replace("e+", "e")
    return text.replace("inf", "∞").replace("-", "−")


def subscript(number: int) -> str:
    return str(number).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))


def superscript(digits: str) -> str:
    return digits.translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str]) -> str:
    shown = [*names[:3], f"{len(names) - 3:,} more"] if len(names) > 4 else [*names]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
