"""A search along a line for a point that meets the strong Wolfe conditions.

They ask that the loss falls by a fair share of what its first slope promised, and that the slope
flattens. The method is algorithms 3.5 and 3.6 of Nocedal and Wright's Numerical Optimization:
go further until an interval must hold such a point, and then narrow it. The constants and the
safeguards are chosen so that it tries the points that PyTorch tries.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from ..core.conversion import Array

_FALL, _FLATTENING = 1e-4, 0.9
_MARGIN = 0.1  # The share of an interval, at either end, where a trial narrows it too little.
_LEAST_MOVE = 1e-9


class Point(NamedTuple):
    distance: float  # In multiples of the direction.
    loss: float
    slope: float
    grad: Array


def strong_wolfe(
    evaluate: Callable[[float], Point], start: Point, guess: float, retries: int, scale: float
) -> Point:
    """The point found or, if `retries` after the `guess` do not find one, the best end.

    `scale` is the direction's largest element.
    """

    def visit(distance: float) -> Point:
        point = evaluate(distance)
        is_finite = math.isfinite(point.loss) and math.isfinite(point.slope)
        return point if is_finite else point._replace(loss=math.inf)  # So the search turns back.

    def has_fallen(point: Point) -> bool:
        return point.loss <= start.loss + _FALL * point.distance * start.slope

    def is_flat(point: Point) -> bool:
        return abs(point.slope) <= -_FLATTENING * start.slope

    near, far = start, visit(guess)
    for used in range(retries):
        if not has_fallen(far) or (used > 1 and far.loss >= near.loss):
            break
        if is_flat(far):
            return far
        if far.slope >= 0:
            break
        least = far.distance + (far.distance - near.distance) / 100
        near, far = far, visit(_cubic_minimum(near, far, least, 10 * far.distance))
    else:
        return _by_loss(start, far)[0]

    best, other = _by_loss(near, far)
    was_near_an_end = False
    for _ in range(retries - used):
        left, right = sorted((best.distance, other.distance))
        if (right - left) * scale < _LEAST_MOVE:
            break
        distance, margin = _cubic_minimum(best, other, left, right), _MARGIN * (right - left)
        is_near_an_end = min(distance - left, right - distance) < margin
        if is_near_an_end and (was_near_an_end or distance in (left, right)):
            distance, is_near_an_end = min(max(distance, left + margin), right - margin), False
        trial, was_near_an_end = visit(distance), is_near_an_end
        if not has_fallen(trial) or trial.loss >= best.loss:
            best, other = _by_loss(best, trial)
        elif is_flat(trial):
            return trial
        else:  # Keep the end that the trial slopes down to.
            is_turned = trial.slope * (other.distance - best.distance) >= 0
            best, other = trial, best if is_turned else other
    return best


def _by_loss(first: Point, second: Point) -> tuple[Point, Point]:
    return (second, first) if second.loss < first.loss else (first, second)


def _cubic_minimum(a: Point, b: Point, left: float, right: float) -> float:
    """Where the cubic with both losses and slopes has its minimum, kept from `left` to `right`."""
    width = b.distance - a.distance
    try:
        bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width
        root = math.copysign(math.sqrt(bend * bend - a.slope * b.slope), width)
        distance = b.distance - width * (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):  # It has none.
        distance = math.nan
    return (left + right) / 2 if math.isnan(distance) else min(max(distance, left), right)
