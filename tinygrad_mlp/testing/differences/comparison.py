"""Choosing the lines to check: random directions first, narrowed to elements where in doubt."""

import heapq
import itertools
import math
from typing import NamedTuple

import numpy as np

from ...support.aliases import Array
from ..setup.problem import Problem
from .direction import Line
from .kinks import joint_lines, nearby_slopes, persists
from .verdict import PRECISION, Outcome, Verdict, glance, judge

_SMALL = 256  # Up to this many elements, each one in doubt is checked alone.
_BUDGET = 150  # Lines to spend on narrowing a larger problem down, unless they are wrong.


class Fault(NamedTuple):
    """A line along which the claimed slope is outside what the function allows."""

    line: Line
    verdict: Verdict
    low: float
    high: float
    isolated: bool  # At points close by, the claim is right.

    @property
    def claim(self) -> float:
        return self.line.claims[self.verdict.row]

    @property
    def excess(self) -> float:
        return self.claim - min(max(self.claim, self.low), self.high)

    @property
    def at_kink(self) -> bool:
        width = self.high - self.low
        return width > 1e-3 * abs(self.excess) and width > 1e-4 * max(-self.low, self.high)


class Comparison:
    """A problem's claimed gradient beside its finite differences, up to the first fault."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.fault: Fault | None = None
        self.outcomes = np.zeros(problem.point.size, int)  # By element; 0 where it was not tried.
        self.complete = True  # False if the budget ran out with elements still in doubt.
        self.unresolved = False  # Some claimed slope is beyond floating point to measure.
        if problem.live.size:
            self._search()
        if self.fault is None:
            for line in joint_lines(problem, np.flatnonzero(self.outcomes == Outcome.KINK)):
                if self._settle(line) is Outcome.WRONG:
                    break

    def found(self, *outcomes: Outcome) -> bool:
        return any((self.outcomes == outcome).any() for outcome in outcomes)

    def _search(self) -> None:
        problem, serial = self.problem, itertools.count()
        small, budget = problem.point.size <= _SMALL, _BUDGET
        queue = [(0, 0, next(serial), group) for group in _groups(problem)]
        while queue and self.fault is None:
            urgency, depth, _, group = heapq.heappop(queue)
            if depth and not small:
                budget -= 1
                if budget < (0 if urgency > -Outcome.WRONG else -_BUDGET):
                    self.complete = False
                    continue
            outcome, doubtful = self._examine(group, small)
            self.outcomes[group] = outcome
            if doubtful:
                for part in np.array_split(group, group.size if small else 2):
                    heapq.heappush(queue, (-outcome, depth - 1, next(serial), part))

    def _examine(self, group: Array, small: bool) -> tuple[Outcome, bool]:
        """The outcome for a group of elements, and whether its parts should be tried apart."""
        problem = self.problem
        if group.size == 1:
            line = Line(problem, group, np.ones(1))
            return Outcome.SHARP if glance(line) else self._settle(line), False
        weights = problem.rng.uniform(0.5, 1, group.size)
        weights[problem.rng.random(group.size) < 0.5] *= -1
        line = Line(problem, group, weights * problem.scales[group])
        if glance(line):
            return Outcome.SHARP, False
        if small and group.size < 3:
            return Outcome.BLUNT, True
        verdict = judge(line, final=False)
        if verdict.outcome is Outcome.BLUNT:
            return Outcome.BLUNT, small and verdict.error < 10 * line.total[verdict.row]
        return verdict.outcome, verdict.outcome is not Outcome.SHARP

    def _settle(self, line: Line) -> Outcome:
        problem, claim = line.problem, line.claims[0]
        if not all(map(math.isfinite, line.claims)) and not np.isfinite(problem.centre).all():
            return Outcome.ROUGH  # The gradient may belong to an output that has no value.
        verdict = judge(line)
        if verdict.outcome is Outcome.ROUGH and math.isfinite(claim) and claim != 0:
            self.unresolved = True
        if verdict.outcome is not Outcome.WRONG:
            return verdict.outcome
        low, high = sorted([verdict.left, verdict.right])
        claim = line.claims[verdict.row]
        isolated = not persists(line, verdict)
        if _too_fine_to_refute(line, verdict, isolated):
            self.unresolved = True
            return Outcome.BLUNT
        if isolated and math.isfinite(claim):
            low, high = nearby_slopes(line, verdict)
            if low - PRECISION * abs(low) <= claim <= high + PRECISION * abs(high):
                return Outcome.KINK
        fault = Fault(line, verdict, low, high, isolated)
        if isolated and math.isfinite(claim) and not fault.at_kink and _is_level(line, verdict.row):
            self.unresolved = True  # A feature narrower than the input's last digit, too.
            return Outcome.BLUNT
        self.fault = fault
        return Outcome.WRONG


def _too_fine_to_refute(line: Line, verdict: Verdict, isolated: bool) -> bool:
    """Whether the claim itself swings within the least step that could show it to be wrong.

    A ripple or bump below the output's last digit has a real slope that no difference can see.
    """
    problem, claim = line.problem, line.claims[verdict.row]
    miss = abs(claim - verdict.left)
    if not 0 < miss < math.inf:
        return False

    def swings(distance: float) -> Array:
        sides = [problem.moved(line.shifted(d) - problem.point) for d in (distance, -distance)]
        claims = [s.claimed[verdict.row, line.indices] @ line.direction for s in sides if s]
        return np.array([(each - claim) / miss for each in claims] if all(sides) else [np.nan])

    if isolated and not np.abs(swings(1e-15 * line.reach)).max() < 0.1:
        return False  # The claim is special to this very point, as at a kink.
    least = 1e-14 * float(np.abs(line.origin).max())
    step = max(verdict.step * min(1, 30 * verdict.error / miss), least)
    return any(0.1 < abs(swings(part * step).mean()) < math.inf for part in (0.17, 0.41, 1))


def _is_level(line: Line, row: int) -> bool:
    """Whether the outputs, which are not all zero, move by no more than their last digits."""
    rises = [line.rise(side * line.step(2))[row] for side in (-1, 1)]
    return bool(line.problem.centre.any()) and max(map(abs, rises)) <= 100 * line.last_digit(row)


def _groups(problem: Problem) -> list[Array]:
    """The elements of each array, sorted so that none is grouped with far weightier ones."""
    movable = np.flatnonzero(np.isfinite(problem.point))
    if not movable.size:
        return []
    scales = problem.scales[movable]
    weights = np.log10(np.abs(problem.claimed[:, movable]).max(axis=0)) + np.log10(scales)
    keys = np.stack(
        [
            np.floor(np.log10(scales) / 6 + 0.7),
            np.where(np.isnan(weights), np.inf, np.floor(weights / 3 + 0.4)),
            problem.point[movable] == 0,  # Kinks are mostly at zero.
            np.searchsorted(problem.edges, movable, side="right"),
        ]
    )
    order = np.lexsort(keys)
    keys = keys[:, order]
    return np.split(movable[order], np.flatnonzero((keys[:, 1:] != keys[:, :-1]).any(axis=0)) + 1)
