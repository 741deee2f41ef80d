"""Choosing the directions to check: groups of elements first, split up if not confirmed."""

import heapq
import itertools
import math
from typing import NamedTuple

import numpy as np

from ...core.conversion import Array
from ..setup.packing import Place
from ..setup.problem import Problem
from .direction import Direction, Outcome, Verdict
from .kinks import in_range, is_wrong_nearby, joint_directions, nearby_slopes
from .noise import SIGNIFICANT_SHARE
from .verdict import DETECTABLE_ERROR, central_difference_agrees, judge

# Limits on the work. In a problem of up to this many elements, an unconfirmed group is split into
# single elements. In a larger one it is halved, again and again.
_SMALL_PROBLEM = 256
# How many such halves are checked. Halves of a wrong group may use as many again.
_SPLIT_BUDGET = 150

# A range of slopes counts as a kink only if it is wider than this share of the claim's distance
# from it (empirical), and also wider than `DETECTABLE_ERROR` of the slopes themselves.
_MIN_KINK_WIDTH = 1e-3
# The function is flat if it changes by at most this many times its rounding error. Empirical.
_FLAT_MARGIN = 100
# Where the claim is sampled, as fractions of a step. They are arbitrary, and uneven so that they
# do not all meet an oscillation in the same phase.
_PROBE_FRACTIONS = (0.17, 0.41, 1)

# A group spans at most this many decades in its elements' scales, and in their effects on the
# output, so that a large element does not hide a small one. Empirical.
_SCALE_DECADES, _EFFECT_DECADES = 6, 3
# With `rtol`, the relative error in one element of a large problem that is still caught.
_COARSE_TOLERANCE = 0.03


class Fault(NamedTuple):
    """A direction along which the claimed slope is outside what the function allows."""

    direction: Direction
    verdict: Verdict
    low: float  # The range of valid slopes, which is wide only at a kink.
    high: float
    isolated: bool  # At points close by, the claim is right.

    @property
    def claim(self) -> float:
        return self.direction.claims[self.verdict.row]

    @property
    def place(self) -> Place:
        """The first element that the direction moves."""
        return self.direction.problem.inputs.locate(int(self.direction.indices[0]))

    @property
    def nearest_valid(self) -> float:
        return self.low if math.isnan(self.claim) else min(max(self.claim, self.low), self.high)

    @property
    def excess(self) -> float:
        return self.claim - self.nearest_valid

    @property
    def at_kink(self) -> bool:
        width = self.high - self.low
        size = max(-self.low, self.high)
        return width > _MIN_KINK_WIDTH * abs(self.excess) and width > DETECTABLE_ERROR * size


class Comparison:
    """Compares a problem's claimed gradient with finite differences, up to the first fault."""

    def __init__(
        self, problem: Problem, only: int | None = None, along: Direction | None = None
    ) -> None:
        """With `only`, for that one of the problem's arrays. With `along`, in that direction."""
        self.problem, self._only = problem, only
        self.fault: Fault | None = None
        self.outcomes = np.zeros(problem.point.size, int)  # By element; 0 where it was not tried.
        self.complete = True  # False if the budget ran out with elements still unconfirmed.
        self.unresolved = False  # Floating point is too coarse to measure some claimed slope.
        if along is not None:
            self._decide(Direction(problem, along.indices, along.vector))
        elif problem.active.size:
            measured, of_whole = self._move_whole_arrays() if problem.rtol else ([], None)
            self._search()
            self.fault = self.fault or of_whole  # One element makes a plainer case.
            for group in measured:
                lost = group[self.outcomes[group] == Outcome.NO_SLOPE]
                self.outcomes[lost] = Outcome.CONSISTENT
        if self.fault is None:
            kinked = np.flatnonzero(self.outcomes == Outcome.KINK)
            for direction in joint_directions(problem, kinked):
                if self._decide(direction) is Outcome.WRONG:
                    break

    def found(self, *outcomes: Outcome) -> bool:
        return any((self.outcomes == outcome).any() for outcome in outcomes)

    def _search(self) -> None:
        problem, serial = self.problem, itertools.count()
        small, budget = problem.point.size <= _SMALL_PROBLEM, _SPLIT_BUDGET
        # Parts of the groups with the worst outcome come first, and among those the most often
        # split. `heapq` pops the least, so both keys are negated.
        queue = [(0, 0, next(serial), group) for group in _groups(problem, self._only)]
        while queue and self.fault is None:
            priority, depth, _, group = heapq.heappop(queue)
            if depth and not small:
                budget -= 1
                if budget < (0 if priority > -Outcome.WRONG else -_SPLIT_BUDGET):
                    self.complete = False
                    continue
            outcome, split = self._examine(group, small)
            self.outcomes[group] = outcome
            if split:
                for part in np.array_split(group, group.size if small else 2):
                    heapq.heappush(queue, (-outcome, depth - 1, next(serial), part))

    def _move_whole_arrays(self) -> tuple[list[Array], Fault | None]:
        """Each element's effect may be lost in the noise, and that of all together is not.

        Returns the arrays whose slope could be measured so, and any fault.
        """
        problem, measured = self.problem, []
        for array in range(len(problem.names)) if self._only is None else [self._only]:
            group = np.arange(*problem.inputs.edges[array : array + 2])
            group = group[np.isfinite(problem.point[group])]
            claimed = np.nan_to_num(problem.claimed[0, group])
            random = problem.rng.choice([-1.0, 1.0], (2, group.size))
            uphill = np.where(claimed != 0, np.sign(claimed), random[0])
            for signs in (uphill, random[1]) if group.size > 1 else ():
                direction = Direction(problem, group, signs * problem.scales[group])
                verdict = judge(direction)
                if verdict.outcome is Outcome.WRONG and is_wrong_nearby(direction, verdict):
                    return [], Fault(direction, verdict, verdict.left, verdict.left, False)
                measured += [group] * (verdict.outcome <= Outcome.CONSISTENT)
        return measured, None

    def _examine(self, group: Array, small: bool) -> tuple[Outcome, bool]:
        """The outcome for a group of elements, and whether to split it and check the parts."""
        problem = self.problem
        if group.size == 1:
            direction = Direction(problem, group, np.ones(1))
            if central_difference_agrees(direction):
                return Outcome.CONFIRMED, False
            return self._decide(direction), False
        # Random signs and sizes, so that errors do not cancel; none so small as to hide an error.
        weights = problem.rng.uniform(0.5, 1, group.size)
        weights[problem.rng.random(group.size) < 0.5] *= -1
        direction = Direction(problem, group, weights * problem.scales[group])
        if central_difference_agrees(direction):
            return Outcome.CONFIRMED, False
        if small and group.size < 3:  # So few elements may as well be checked one by one.
            return Outcome.CONSISTENT, True
        verdict = judge(direction, final=False)
        if problem.rtol:  # Parts are only harder to measure.
            return verdict.outcome, verdict.outcome is Outcome.WRONG
        if verdict.outcome is Outcome.CONSISTENT:
            # Splitting is of no use if the error dwarfs the whole slope (an empirical 10 times).
            slope = direction.sum_abs_terms[verdict.row]
            return Outcome.CONSISTENT, small and verdict.error < 10 * slope
        return verdict.outcome, verdict.outcome is not Outcome.CONFIRMED

    def _decide(self, direction: Direction) -> Outcome:
        """The final outcome. A wrong claim becomes `self.fault`, unless something excuses it."""
        problem, claim = direction.problem, direction.claims[0]
        if (
            not all(map(math.isfinite, direction.claims))
            and not np.isfinite(problem.baseline).all()
        ):
            return Outcome.NO_SLOPE  # The gradient may belong to a NaN or infinite output.
        verdict = judge(direction)
        if verdict.outcome is Outcome.NO_SLOPE and math.isfinite(claim) and claim != 0:
            self.unresolved = True
        if verdict.outcome is not Outcome.WRONG:
            return verdict.outcome
        low, high = sorted([verdict.left, verdict.right])
        claim = direction.claims[verdict.row]
        isolated = not is_wrong_nearby(direction, verdict)
        if problem.rtol and isolated and math.isfinite(claim):
            return Outcome.KINK  # Long steps cannot tell kinks close by from one at the point.
        if not problem.rtol and _is_below_resolution(direction, verdict, isolated):
            self.unresolved = True
            return Outcome.CONSISTENT
        if isolated and math.isfinite(claim):
            low, high = nearby_slopes(direction, verdict)
            if in_range(claim, low, high):
                return Outcome.KINK
        fault = Fault(direction, verdict, low, high, isolated)
        if (
            isolated
            and math.isfinite(claim)
            and not fault.at_kink
            and _is_flat(direction, verdict.row)
        ):
            # The slope may belong to a feature that is narrower than one ulp of the input.
            self.unresolved = True
            return Outcome.CONSISTENT
        self.fault = fault
        return Outcome.WRONG


def _is_below_resolution(direction: Direction, verdict: Verdict, isolated: bool) -> bool:
    """Whether the claim itself varies within the shortest step that could show it to be wrong.

    A ripple or bump smaller than one ulp of the output has a real slope that no difference can see.
    """
    problem, claim = direction.problem, direction.claims[verdict.row]
    mismatch = abs(claim - verdict.left)
    if not 0 < mismatch < math.inf:
        return False

    def claim_changes(distance: float) -> Array:
        """How the claim changes at this distance on each side, as a share of the mismatch."""
        sides = [problem.moved(direction.shifted(d) - problem.point) for d in (distance, -distance)]
        claims = [s.claimed[verdict.row, direction.indices] @ direction.vector for s in sides if s]
        return np.array([(each - claim) / mismatch for each in claims] if all(sides) else [np.nan])

    few_ulps = 1e-15 * direction.local_radius
    if isolated and not np.abs(claim_changes(few_ulps)).max() < SIGNIFICANT_SHARE:
        return False  # The claim jumps at this very point, as at a kink.
    # Error grows as 1 / step, so take the step at which it would be a 30th of the mismatch (an
    # empirical margin), but no less than some tens of ulps of the input.
    min_step = 1e-14 * float(np.abs(direction.origin).max())
    step = max(verdict.step * min(1, 30 * verdict.error / mismatch), min_step)
    return any(
        SIGNIFICANT_SHARE < abs(claim_changes(part * step).mean()) < math.inf
        for part in _PROBE_FRACTIONS
    )


def _is_flat(direction: Direction, row: int) -> bool:
    """Whether the outputs are not all zero, and change by no more than rounding."""
    # Level 2 is a long step: about a tenth of the scale.
    differences = [direction.difference(side * direction.step(2))[row] for side in (-1, 1)]
    if not direction.problem.baseline.any():
        return False
    return max(map(abs, differences)) <= _FLAT_MARGIN * direction.output_rounding(row)


def _groups(problem: Problem, only: int | None) -> list[Array]:
    """The finite elements of each array, in groups of similar scale and effect on the output."""
    movable = np.flatnonzero(np.isfinite(problem.point))
    if only is not None:
        start, stop = problem.inputs.edges[only : only + 2]
        movable = movable[(start <= movable) & (movable < stop)]
    if not movable.size:
        return []
    scales = problem.scales[movable]
    log_effects = np.log10(np.abs(problem.claimed[:, movable]).max(axis=0)) + np.log10(scales)
    # The offsets 0.7 and 0.4 keep ordinary values, those around 1, within one bin.
    keys = np.stack(
        [
            np.floor(np.log10(scales) / _SCALE_DECADES + 0.7),
            np.where(np.isnan(log_effects), np.inf, np.floor(log_effects / _EFFECT_DECADES + 0.4)),
            problem.point[movable] == 0,  # Kinks are mostly at zero.
            np.searchsorted(problem.inputs.edges, movable, side="right"),
        ]
    )
    order = np.lexsort(keys)
    keys = keys[:, order]
    groups = np.split(movable[order], np.flatnonzero((keys[:, 1:] != keys[:, :-1]).any(axis=0)) + 1)
    if not problem.rtol:
        return groups
    # The tolerances of a group's elements add up in quadrature, and must not hide one's fault.
    most = max(int((_COARSE_TOLERANCE / problem.rtol) ** 2), 1)
    most = 1 if problem.point.size <= _SMALL_PROBLEM else most
    return [part for group in groups for part in np.array_split(group, -(-group.size // most))]
