"""Judging a slope of a function that is itself inexact: a solver, or code in float32.

Such a function is rough at short steps, where the extrapolation in `verdict` would take any mistake
for noise. So this uses central differences at a ladder of long steps, and trusts the step whose
neighbours agree with it best.
"""

import math
from collections.abc import Sequence

import numpy as np

from .direction import Direction, Outcome, Verdict

# Relative to the size of the elements. The likeliest to confirm a claim come first.
_STEPS = (3e-3, 1e-3, 1e-2, 3e-4, 3e-2, 1e-4, 0.1, 1e-5, 0.3)
# A claim is wrong if it is off by this many times the error that was seen. Empirical.
_MARGIN = 4
# A slope that is known less well than this share of itself has not been measured.
_USEFUL = 0.2
# Above this size of an element, steps in proportion to it may pass over whole periods of a wave.
_LARGE = 10


def judge_coarsely(direction: Direction, rows: Sequence[int]) -> Verdict:
    claims, allowed = np.array(direction.claims), np.array(direction.allowed)
    # An element is often small or large by chance, in a function that varies on a scale of 1.
    sizes = [direction.scale, *[1.0] * (not 0.3 <= direction.scale <= _LARGE)]
    steps, sides = [], []
    for step in (direction.representable(share * size) for size in sizes for share in _STEPS):
        right, left = np.array([direction.difference(x) for x in (step, -step)]) / [[step], [-step]]
        if not np.isfinite(left + right).all():
            continue
        is_smooth = np.abs(right - left) <= 0.1 * np.abs(right) + 10 * allowed
        agrees = (np.abs((left + right) / 2 - claims) <= allowed) & (left != 0) & (right != 0)
        if np.all(agrees & is_smooth):
            row = rows[0]
            return Verdict(Outcome.CONFIRMED, row, left[row], right[row], allowed[row], step)
        steps.append(step)
        sides.append((left, right))
    if len(steps) < 3:
        return Verdict(Outcome.NO_SLOPE)
    order = np.argsort(steps)
    table = np.array(sides)[order]
    verdicts = [
        _judge_row(direction, row, np.array(steps)[order], table[:, 0, row], table[:, 1, row])
        for row in rows
    ]
    return max(verdicts, key=lambda verdict: verdict.outcome)


def _judge_row(
    direction: Direction, row: int, steps: np.ndarray, left: np.ndarray, right: np.ndarray
) -> Verdict:
    claim, allowed = direction.claims[row], direction.allowed[row]
    if not (left.any() or right.any()):  # No output has changed, even at the longest step.
        noise = direction.rounding_of(~direction.changed)[row] / steps[-1]
        is_possible = abs(claim) <= allowed + _MARGIN * noise
        outcome = Outcome.CONFIRMED if claim == 0 else Outcome.CONSISTENT
        return Verdict(outcome if is_possible else Outcome.WRONG, row, 0.0, 0.0, noise, steps[-1])

    central = (left + right) / 2
    # The distance to the next steps' slopes, on both sides. Steps that are alike do not count.
    gaps = np.abs(central[:, None] - central)
    ratios = np.abs(np.log(steps[:, None] / steps))
    is_next = (ratios > 0.5) & (ratios < math.log(11 if len(steps) < 5 else 4))
    errors = np.max(gaps, axis=1, where=is_next | (ratios <= 0.5), initial=0)
    errors[~is_next.any(axis=1)] = np.inf
    errors[0] = np.inf
    # Rounding, of the outputs and of the inputs, may leave several short steps alike and all wrong.
    moved = direction.problem.rounding * np.abs(direction.origin).max() * np.abs(central).max()
    errors += (direction.output_rounding(row) + moved) / steps
    errors[(left == 0) & (right == 0) & (direction.problem.rounding > 0) & (claim != 0)] = np.inf
    best = int(errors.argmin())
    error, slope, step = float(errors[best]), float(central[best]), float(steps[best])
    low, high = sorted([float(left[best]), float(right[best])])
    bound, size = allowed + _MARGIN * error, max(abs(slope), abs(claim), allowed)
    if not math.isfinite(error):
        return Verdict(Outcome.NO_SLOPE)
    if abs(claim - slope) <= bound:
        is_measured = error <= _USEFUL / _MARGIN * size or claim == slope == 0
        outcome = Outcome.CONFIRMED if error <= allowed or claim == slope else Outcome.CONSISTENT
        return Verdict(outcome if is_measured else Outcome.NO_SLOPE, row, slope, slope, error, step)
    is_resolved = (steps < step) & (steps > direction.problem.rounding * direction.scale)
    favours_claim = np.abs(central - claim) < np.abs(central - slope)
    if direction.scale > _LARGE and np.any(is_resolved & favours_claim):
        return Verdict(Outcome.NO_SLOPE)
    # Curvature parts the sides too, but half as far at half the step.
    shorter = max(int(np.searchsorted(steps, step / 2)) - 1, 0)
    is_kink = abs(right[shorter] - left[shorter]) > 0.6 * (high - low)
    if is_kink and low - bound <= claim <= high + bound:
        return Verdict(Outcome.KINK, row, float(left[best]), float(right[best]), error, step)
    return Verdict(Outcome.WRONG, row, slope, slope, error, step)
