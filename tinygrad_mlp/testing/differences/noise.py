"""Rounding inside a function that its outputs' last digit does not show."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from .direction import WINDOW, Estimate, Line


def hidden_rounding(line: Line, row: int, slope: float) -> float:
    """The noise of the outputs that never moved, if the disputed slope is claimed for them.

    A saturated softmax is such an output: its slope is real, and far below its last digit.
    """
    problem, still = line.problem, ~line.stirred
    upstream = np.zeros_like(problem.centre)
    upstream[problem.live[still]] = problem.upstream[row, problem.live[still]]
    theirs = abs(problem.gradient(upstream)[line.indices] @ line.direction)
    if theirs > 0.1 * abs(line.claims[row] - slope):
        return line.rounding(still, at_least=line.reach)[row]
    return 0.0


def stair(
    line: Line, row: int, side: int, estimate: Estimate, noise: float, steps: Sequence[float]
) -> float:
    """The height of the nearest small jump on one side, or 0.

    Cancellation, as in `(x + 1e8) - 1e8`, makes a staircase. Fine steps measure the slope of one
    tread, with no sign of error, so the height of a stair is the true noise.
    """
    miss = abs(line.claims[row] - estimate.slope)
    allowed = estimate.error(noise) + (0.1 * miss if math.isfinite(miss) else 0)

    def departure(step: float) -> float:
        return line.rise(side * step)[row] - side * step * estimate.slope

    widest = [line.step(line.level_of(line.reach) + k) for k in range(WINDOW)]
    farther = sorted(step for step in [*steps, *widest] if estimate.step < step < 2 * line.reach)
    bracket = _first_where(
        lambda step: abs(departure(step)) > allowed * step, line, [estimate.step, *farther]
    )
    if bracket is None:
        return 0.0
    near, far = bracket
    jump = abs(departure(far) - departure(near))
    # A bend leaves the tangent gradually, and past a kink the climb goes on. A stair does neither.
    sudden = jump > 0.3 * abs(departure(far))
    levels_off = abs(departure(2 * far - near) - departure(far)) <= 0.5 * jump
    small = jump < max(1e-3, 1e10 * line.last_digit(row))
    return jump if sudden and levels_off and small else 0.0


def _first_where(
    holds: Callable[[float], bool], line: Line, steps: Sequence[float]
) -> tuple[float, float] | None:
    """Two steps close together, around the first point along `steps` where a condition holds."""
    first = next((k for k in range(1, len(steps)) if holds(steps[k])), None)
    if first is None:
        return None
    near, far = steps[first - 1], steps[first]
    while far > 1.001 * near:
        middle = line.exact(math.sqrt(near) * math.sqrt(far))
        if not near < middle < far:
            break
        near, far = (near, middle) if holds(middle) else (middle, far)
    return near, far
