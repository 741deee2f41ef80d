"""Finite differences along one direction, at steps of every size, each with its own error."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ...support.aliases import Array
from ..setup.problem import Problem

RATIO = 3.3  # Between neighbouring steps.
WINDOW = 5  # Steps that go into one estimate.
SAFETY = 8  # An error bound is this many times the error that was seen.


class Estimate(NamedTuple):
    """A one-sided slope, extrapolated to step zero from `WINDOW` steps."""

    slope: float
    spread: float  # How far it is from the extrapolations that use fewer or coarser steps.
    rounding: float  # The outputs' last digit, in the same unit.
    secant: float  # The steepest of the plain difference quotients.
    step: float  # The smallest of the steps.

    def error(self, noise: float = 0.0) -> float:
        """A bound on the slope's error, given the size of the noise in the function's values."""
        bound = SAFETY * (self.spread + self.rounding + noise / self.step)
        return bound if math.isfinite(bound + self.slope) else math.inf


class Line:
    """A problem's weighted outputs, as the elements `indices` move along `direction`."""

    def __init__(self, problem: Problem, indices: Array, direction: Array) -> None:
        self.problem, self.indices = problem, indices
        self.direction = direction / np.abs(direction).max()
        self.origin = problem.point[indices]
        self.scale = float(problem.scales[indices].max())
        self.reach = max(self.scale, 1.0)  # Steps beyond this say little about the point itself.
        shares = problem.claimed[:, indices] * self.direction
        self.claims: list[float] = shares.sum(axis=1).tolist()
        self.total: list[float] = np.abs(shares).sum(axis=1).tolist()
        self.least: list[float] = np.abs(shares).min(axis=1).tolist()
        self.doubt: list[float] = (problem.doubt[:, indices] @ np.abs(self.direction)).tolist()
        self._upstream = problem.upstream[:, problem.live]
        self._rises: dict[float, list[float]] = {}
        self._roundings: dict[float, list[float]] = {}
        self._steps: dict[int, float] = {}
        self._anchor = abs(float(self.origin[0])) if len(indices) == 1 else 0.0
        self.stirred = np.zeros(problem.live.size, bool)  # The outputs that have been seen to move.

    def zoom(self, factor: float) -> None:
        """Take the elements, which are zeros and so have no size of their own, to be smaller."""
        self.problem.scales[self.indices] *= factor
        self.scale *= factor
        self._steps.clear()

    def shifted(self, distance: float) -> Array:
        point = self.problem.point.copy()
        point[self.indices] = self.origin + distance * self.direction
        return point

    def rise(self, distance: float) -> list[float]:
        """The change in each weighted sum of the outputs."""
        if distance not in self._rises:
            problem = self.problem
            # Subtracting before summing keeps the outputs that stay put from adding any noise.
            changes = problem.changes(self.shifted(distance))[problem.live]
            sizes = np.abs(changes)
            if abs(distance) <= self.reach:
                self.stirred |= sizes > 0
            self._rises[distance] = (self._upstream @ changes).tolist()
            self._roundings[distance] = self._weighted_noise(
                np.where(sizes > 0, sizes + np.abs(problem.centre[problem.live]) + 1e-305, 0)
            )
        return self._rises[distance]

    def _weighted_noise(self, sizes: Array) -> list[float]:
        terms = self._upstream * (sizes * self.problem.epsilon[self.problem.live])
        return np.hypot.reduce(terms, axis=1, initial=0).tolist()  # type: ignore[no-any-return]

    def rounding(self, outputs: Array, at_least: float = 0.0) -> list[float]:
        """The noise in each weighted sum that comes from the last digit of some outputs."""
        sizes = np.maximum(np.abs(self.problem.centre[self.problem.live]), at_least)
        return self._weighted_noise(np.where(outputs, sizes, 0))

    def last_digit(self, row: int) -> float:
        """`rounding`, for the outputs that this line moves."""
        return self.rounding(self.stirred)[row]

    def exact(self, distance: float) -> float:
        """The nearest distance that floating point can move by."""
        return (self._anchor + distance) - self._anchor

    def step(self, level: int) -> float:
        """Steps shrink as the level grows, unevenly so that none keeps time with an oscillation."""
        if level not in self._steps:
            uneven = 1 + 0.2 * (level * 0.6180339887 % 1)
            exponent = math.log(self.scale) - level * math.log(RATIO)
            self._steps[level] = self.exact(uneven * math.exp(min(exponent, 700)))
        return self._steps[level]

    def level_of(self, step: float) -> int:
        return round((math.log(self.scale) - math.log(step)) / math.log(RATIO))

    def finest_level(self) -> int:
        """The last level whose window still moves the point by a few units in the last place."""
        units = np.spacing(np.abs(self.origin)) / np.abs(self.direction)
        unit = float(units.max(where=self.direction != 0, initial=0))
        return (
            self.level_of(min(max(6 * unit, 1e-18 * self.scale), 1e-12 * self.scale)) - WINDOW + 1
        )

    def estimate(self, level: int, side: int, row: int) -> Estimate:
        """The slope on the left (`side` −1) or right (+1), for one upstream gradient."""
        steps = [self.step(level + k) for k in range(WINDOW)]
        table = [self.rise(side * step)[row] / (side * step) for step in steps]
        secant = max(map(abs, table))
        for width in range(1, WINDOW - 1):  # Neville's scheme, until two extrapolations remain.
            simpler = table[-1]
            table = [
                fine + (fine - coarse) / (steps[k] / steps[k + width] - 1)
                for k, (coarse, fine) in enumerate(itertools.pairwise(table))
            ]
        coarser, slope = table
        spread = abs(slope - coarser) + abs(slope - simpler)
        rounding = self._roundings[side * steps[-1]][row] / steps[-1]
        return Estimate(slope, spread, rounding, secant, steps[-1])
