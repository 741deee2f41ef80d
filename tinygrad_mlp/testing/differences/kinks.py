"""What counts as a subgradient: a slope within the range of those at points close by.

The two one-sided slopes are not enough. At `median([0, 0, 0])` both are 0 for every element, yet
each element is the median somewhere nearby. Nor are single elements enough: for `max([4, 4])`, a
gradient of `[1, 1]` fails only when the tied elements move together.
"""

from collections.abc import Iterator

import numpy as np

from ...core.conversion import Array
from ..setup.problem import Problem
from .direction import Direction, Outcome, Verdict
from .verdict import RELATIVE_TOLERANCE, judge

# Limits on the work: nearby points to sample for one claim, and sets of tied elements to move.
_MAX_SAMPLES = 200
_MAX_TIES = 8

# How far "close by" is, relative to the step that gave the verdict: well inside it. Empirical.
_RADIUS_PER_STEP = 1e-3
# Its limits, relative to each element: thousands of ulps, so that a difference has some digits,
# yet so little that a smooth slope changes by less than `RELATIVE_TOLERANCE` at ordinary curvature.
_MIN_RADIUS, _MAX_RADIUS = 1e-12, 1e-7


def _radius(direction: Direction, verdict: Verdict) -> float:
    """How far from the point to look, relative to the scale of each element."""
    if direction.problem.rtol:  # Its long steps reach kinks that far away.
        return 2 * min(verdict.step / direction.scale, 0.01)
    radius = _RADIUS_PER_STEP * verdict.step / direction.scale
    return float(np.clip(radius, _MIN_RADIUS, _MAX_RADIUS))


def in_range(claim: float, low: float, high: float) -> bool:
    return low - RELATIVE_TOLERANCE * abs(low) <= claim <= high + RELATIVE_TOLERANCE * abs(high)


def is_wrong_nearby(direction: Direction, verdict: Verdict) -> bool:
    """Whether the claim is also wrong at a random point close by, which is off any kink."""
    problem = direction.problem
    # Every element moves by a different share of the radius, none near zero, which breaks ties.
    sizes = problem.rng.uniform(0.3, 1, problem.point.size) * problem.scales
    nearby = problem.moved(_radius(direction, verdict) * sizes)
    if nearby is None:
        return False
    return judge(Direction(nearby, direction.indices, direction.vector)).outcome is Outcome.WRONG


def nearby_slopes(direction: Direction, verdict: Verdict) -> tuple[float, float]:
    """The range of slopes around the point, sampled until it includes the claim.

    The extremes are tracked for each output and then summed. With many kinks at once, no single
    sample would be on the steep side of them all.
    """
    problem, claim = direction.problem, direction.claims[verdict.row]
    upstream = problem.upstream[verdict.row, problem.active]
    radius = _radius(direction, verdict)
    # A small part of the radius (empirical), so that a difference seldom crosses the kink.
    step = direction.representable(radius * direction.scale / 30)
    low, high = sorted([verdict.left, verdict.right])
    lowest = highest = np.full(upstream.shape, np.nan)
    for sample in range(_MAX_SAMPLES):
        if in_range(claim, low, high):
            break
        # The first two samples lie along the direction, one on each side. The rest are random.
        point = direction.shifted((-1) ** sample * radius * direction.scale if sample < 2 else 0)
        if sample >= 2:
            point += radius * problem.scales * problem.rng.uniform(-1, 1, point.size)
        before = problem.changes(point)
        point[direction.indices] += step * direction.vector
        slopes = upstream * (problem.changes(point) - before)[problem.active] / step
        lowest, highest = np.fmin(lowest, slopes), np.fmax(highest, slopes)
        low, high = float(np.fmin(low, lowest.sum())), float(np.fmax(high, highest.sum()))
    return low, high


def joint_directions(problem: Problem, kinked: Array) -> Iterator[Direction]:
    """Directions that move several `kinked` elements: all alike, along the gradient, and ties."""
    if kinked.size < 2:
        return
    yield Direction(problem, kinked, np.ones(kinked.size))
    claimed = problem.claimed[0, kinked]
    if claimed.any() and np.isfinite(claimed).all():
        # A subgradient of a norm at zero must lie in the unit ball, which this direction tests.
        yield Direction(problem, kinked, claimed)
    values = problem.point[kinked]
    sizes, counts = np.unique(np.abs(values), return_counts=True)
    # Sets of equal absolute value, except one that would repeat the first direction above.
    for size in sizes[(counts > 1) & ((counts < kinked.size) | (values < 0).any())][:_MAX_TIES]:
        tied = np.abs(values) == size
        yield Direction(problem, kinked[tied], np.where(values[tied] < 0, -1.0, 1.0))
