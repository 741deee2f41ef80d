"""Rounding errors inside a function that are larger than the size of its outputs suggests."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from .direction import WINDOW, Direction, Estimate

# An effect above this share of the mismatch between claim and slope may explain it. Empirical.
SIGNIFICANT_SHARE = 0.1

# A jump is put down to rounding if it is below an absolute height, or below a multiple of the
# outputs' rounding error that allows for ten digits lost to cancellation. Both are empirical.
_MAX_JUMP, _MAX_JUMP_IN_ROUNDINGS = 1e-3, 1e10
# Bisection locates a jump to 0.1% of its distance, so that a smooth bend adds little to its height.
_BRACKET_RATIO = 1.001


def hidden_rounding(direction: Direction, row: int, slope: float) -> float:
    """The rounding error of the outputs that never changed, if they may explain the mismatch.

    A saturated softmax is such an output: its slope is real, but too small to change its value.
    """
    problem, unchanged = direction.problem, ~direction.changed
    upstream = np.zeros_like(problem.baseline)
    upstream[problem.active[unchanged]] = problem.upstream[row, problem.active[unchanged]]
    their_claim = abs(problem.gradient(upstream)[direction.indices] @ direction.vector)
    if their_claim > SIGNIFICANT_SHARE * abs(direction.claims[row] - slope):
        return direction.rounding_of(unchanged, at_least=direction.local_radius)[row]
    return 0.0


def quantization_noise(
    direction: Direction,
    row: int,
    side: int,
    estimate: Estimate,
    noise: float,
    steps: Sequence[float],
) -> float:
    """The height of the nearest small jump on one side, or 0.

    Cancellation, as in `(x + 1e8) - 1e8`, makes a function piecewise constant. Fine steps stay on
    one piece and give a wrong slope with no sign of error. The jump to the next is the true noise.
    """
    mismatch = abs(direction.claims[row] - estimate.slope)
    allowed = estimate.error(noise) + (
        SIGNIFICANT_SHARE * mismatch if math.isfinite(mismatch) else 0
    )

    def residual(step: float) -> float:
        """How far the function is from the tangent with the estimated slope."""
        return direction.difference(side * step)[row] - side * step * estimate.slope

    radius = direction.local_radius
    widest = [direction.step(direction.level_of(radius) + k) for k in range(WINDOW)]
    farther = sorted(step for step in [*steps, *widest] if estimate.step < step < 2 * radius)
    bracket = _bracket_first(
        lambda step: abs(residual(step)) > allowed * step, direction, [estimate.step, *farther]
    )
    if bracket is None:
        return 0.0
    near, far = bracket
    jump = abs(residual(far) - residual(near))
    # A curve leaves its tangent gradually, and past a kink the residual keeps growing. At a jump,
    # much of the residual arises within the bracket and little just after. Empirical shares.
    sudden = jump > 0.3 * abs(residual(far))
    levels_off = abs(residual(2 * far - near) - residual(far)) <= 0.5 * jump
    small = jump < max(_MAX_JUMP, _MAX_JUMP_IN_ROUNDINGS * direction.output_rounding(row))
    return jump if sudden and levels_off and small else 0.0


def _bracket_first(
    holds: Callable[[float], bool], direction: Direction, steps: Sequence[float]
) -> tuple[float, float] | None:
    """Two steps close together, around the first point along `steps` where a condition holds."""
    first = next((k for k in range(1, len(steps)) if holds(steps[k])), None)
    if first is None:
        return None
    near, far = steps[first - 1], steps[first]
    while far > _BRACKET_RATIO * near:
        middle = direction.representable(math.sqrt(near) * math.sqrt(far))
        if not near < middle < far:
            break
        near, far = (near, middle) if holds(middle) else (middle, far)
    return near, far
