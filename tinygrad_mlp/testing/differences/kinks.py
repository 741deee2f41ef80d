"""What counts as a subgradient: a slope within the range of those at points close by.

The two one-sided slopes are not enough. At `median([0, 0, 0])` both are 0 for every element, yet
each element is the median somewhere nearby. Nor are single elements enough: for `max([4, 4])`, a
gradient of `[1, 1]` fails only when the tied elements move together.
"""

from collections.abc import Iterator

import numpy as np

from ...support.aliases import Array
from ..setup.problem import Problem
from .direction import Line
from .verdict import PRECISION, Outcome, Verdict, judge

_SAMPLES = 200
_TIES = 8


def _radius(line: Line, verdict: Verdict) -> float:
    """How far to look, relative to each element: well inside the steps that gave the verdict."""
    return float(np.clip(1e-3 * verdict.step / line.scale, 1e-12, 1e-7))


def persists(line: Line, verdict: Verdict) -> bool:
    """Whether a line is wrong at a random point close by too, where there can be no kink."""
    problem = line.problem
    sizes = problem.rng.uniform(0.3, 1, problem.point.size) * problem.scales
    beside = problem.moved(_radius(line, verdict) * sizes)
    if beside is None:
        return False
    return judge(Line(beside, line.indices, line.direction)).outcome is Outcome.WRONG


def nearby_slopes(line: Line, verdict: Verdict) -> tuple[float, float]:
    """The range of slopes around the point, explored until it is seen to hold the claim.

    Each output may find its extreme at a different point: with many kinks at once, no sample
    would have them all on one side.
    """
    problem, claim = line.problem, line.claims[verdict.row]
    upstream = problem.upstream[verdict.row, problem.live]
    radius = _radius(line, verdict)
    step = line.exact(radius * line.scale / 30)
    low, high = sorted([verdict.left, verdict.right])
    least = most = np.full(upstream.shape, np.nan)
    for sample in range(_SAMPLES):
        if low - PRECISION * abs(low) <= claim <= high + PRECISION * abs(high):
            break
        point = line.shifted((-1) ** sample * radius * line.scale if sample < 2 else 0)
        if sample >= 2:
            point += radius * problem.scales * problem.rng.uniform(-1, 1, point.size)
        before = problem.changes(point)
        point[line.indices] += step * line.direction
        slopes = upstream * (problem.changes(point) - before)[problem.live] / step
        least, most = np.fmin(least, slopes), np.fmax(most, slopes)
        low, high = float(np.fmin(low, least.sum())), float(np.fmax(high, most.sum()))
    return low, high


def joint_lines(problem: Problem, kinked: Array) -> Iterator[Line]:
    """Lines that move several of the `kinked` elements at once."""
    if kinked.size < 2:
        return
    yield Line(problem, kinked, np.ones(kinked.size))
    claimed = problem.claimed[0, kinked]
    if claimed.any() and np.isfinite(claimed).all():
        yield Line(problem, kinked, claimed)  # Too long a subgradient of a norm shows here.
    values = problem.point[kinked]
    sizes, counts = np.unique(np.abs(values), return_counts=True)
    for size in sizes[(counts > 1) & ((counts < kinked.size) | (values < 0).any())][:_TIES]:
        tied = np.abs(values) == size
        yield Line(problem, kinked[tied], np.where(values[tied] < 0, -1.0, 1.0))
