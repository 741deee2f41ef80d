"""Single steps of Runge-Kutta methods, for y' = f(y, t). They work on arrays and on Tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core.conversion import value_of
from ...core.primitive import Primitive

Slope = Callable[[Any, Any], Any]
Tableau = Sequence[tuple[float, Sequence[float]]]
"""For each stage after the first: how far through the step it is, and the earlier ones' weights."""


def _weighted_sum(*terms: Any, weights: Sequence[float]) -> Any:
    first, *others = (term * weight for term, weight in zip(terms, weights, strict=True))
    return sum(others, first)


_weighted = Primitive(
    _weighted_sum,
    lambda grad, out, position, terms, weights: grad * weights[position],
    name="weighted_sum",
    variadic=True,
    elementwise=True,
    reads="",
    on_complex="conjugated",
)


def _increment(h: Any, weights: Sequence[float], slopes: Sequence[Any]) -> Any:
    used = [slope for slope, weight in zip(slopes, weights, strict=True) if weight]
    total = _weighted(*used, weights=tuple(filter(None, weights)))
    return h.astype(total.dtype) * total


def _stages(f: Slope, y: Any, t: Any, h: Any, tableau: Tableau) -> tuple[Any, list[Any]]:
    """The last point at which the slope is taken, and all the slopes."""
    point, slopes = y, [f(y, t)]
    for fraction, weights in tableau:
        point = y + _increment(h, weights, slopes)
        slopes.append(f(point, t + h * fraction))
    return point, slopes


def classical_step(f: Slope, y: Any, t: Any, h: Any) -> Any:
    _, slopes = _stages(f, y, t, h, [(1 / 2, [1 / 2]), (1 / 2, [0, 1 / 2]), (1, [0, 0, 1])])
    return y + _increment(h, [1 / 6, 1 / 3, 1 / 3, 1 / 6], slopes)


# The method of Dormand and Prince (1980), of order 5. Its last row is the step itself.
_TABLEAU: Tableau = [
    (1 / 5, [1 / 5]),
    (3 / 10, [3 / 40, 9 / 40]),
    (4 / 5, [44 / 45, -56 / 15, 32 / 9]),
    (8 / 9, [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729]),
    (1, [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656]),
    (1, [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84]),
]
_STEP, _SIXTH = _TABLEAU[-1][1], _TABLEAU[-2][1]
_ERROR = [71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40]
"""The step less that of order 4."""
_BULGE = [
    -12715105075 / 11282082432,
    0,
    87487479700 / 32700410799,
    -10690763975 / 1880347072,
    701980252875 / 199316789632,
    -1453857185 / 822651844,
    69997945 / 29380423,
]
"""What Shampine's (1986) interpolation of order 4 adds to the cubic one."""
_LAST_LESS_SIXTH = [a - b for a, b in zip(_STEP, [*_SIXTH, 0], strict=True)]


class DormandPrince:
    """One step from `y` to `end`."""

    def __init__(self, f: Slope, y: Any, t: Any, h: Any) -> None:
        self._y, self._h = y, h
        self.end, self._slopes = _stages(f, y, t, h, _TABLEAU)

    def error(self) -> Any:
        return _increment(self._h, _ERROR, self._slopes)

    def piece(self) -> Any:
        """The five coefficients with which `interpolate` gives the solution inside the step."""
        h, slopes = self._h, self._slopes
        chord = _increment(h, _STEP, slopes[:-1])
        early = _increment(h, [1], slopes[:1]) - chord
        late = chord - _increment(h, [1], slopes[-1:]) - early
        return np.stack([self._y, chord, early, late, _increment(h, _BULGE, slopes)])

    def last_differences(self) -> tuple[Any, Any]:
        """Two points are taken at the end time. How their slopes differ, and they, divided by h."""
        slopes = [*map(value_of, self._slopes)]
        return slopes[6] - slopes[5], _increment(np.float64(1), _LAST_LESS_SIXTH, slopes[:6])


def interpolate(piece: Any, part: Any) -> Any:
    """The solution at `part` of the way through a step, from 0 to 1."""
    start, chord, early, late, bulge = piece
    part = part.astype(start.dtype)
    return start + part * (chord + (1 - part) * (early + part * (late + (1 - part) * bulge)))


def straight_piece(y: Any, slope: Any) -> Any:
    """That of a line, for a step of width 1."""
    zeros = np.zeros(y.shape, y.dtype)
    return np.stack([y, slope, zeros, zeros, zeros])
