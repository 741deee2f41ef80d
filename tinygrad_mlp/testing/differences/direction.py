"""Finite differences along one direction, at steps of every size, each with its own error."""

import enum
import itertools
import math
from typing import NamedTuple

import numpy as np

from ...core.conversion import Array
from ..setup.problem import Problem

# Each step is about this many times the next, so two levels span a decade.
STEP_RATIO = 3.3
# Consecutive steps in one estimate: two overlapping sets of four, whose results are compared.
WINDOW = 5
# An error bound is this many times the error that was observed. Empirical.
SAFETY_FACTOR = 8

# The fractional parts of its multiples spread evenly over [0, 1) and do not cycle.
_INVERSE_GOLDEN_RATIO = 0.6180339887
# `math.exp` overflows above 709.
_MAX_EXPONENT = 700
# Added to an output's size, so that its size times machine epsilon does not underflow to zero.
_MIN_OUTPUT_SIZE = 1e-305


class Estimate(NamedTuple):
    """A one-sided slope, extrapolated to step zero from `WINDOW` steps."""

    slope: float
    truncation: float  # Its distance from the extrapolations that use fewer or coarser steps.
    rounding: float  # The error in the slope that rounding of the outputs causes.
    max_secant: float  # The largest of the plain difference quotients, in absolute value.
    step: float  # The smallest of the steps.

    def error(self, noise: float = 0.0) -> float:
        """A bound on the slope's error, given the size of the noise in the function's values."""
        bound = SAFETY_FACTOR * (self.truncation + self.rounding + noise / self.step)
        return bound if math.isfinite(bound + self.slope) else math.inf


class Direction:
    """A problem restricted to one direction: the elements `indices` move along `vector`.

    That leaves one scalar function of the distance for each upstream gradient: the weighted sum of
    the outputs. Lists of floats here have one entry for each of these rows.
    """

    def __init__(self, problem: Problem, indices: Array, vector: Array) -> None:
        self.problem, self.indices = problem, indices
        self.vector = vector / np.abs(vector).max()
        self.origin = problem.point[indices]
        self.scale = float(problem.scales[indices].max())
        self.local_radius = max(self.scale, 1.0)  # Longer steps say little about the point itself.
        # The claimed slope is a dot product, with one term for each element.
        terms = problem.claimed[:, indices] * self.vector
        self.claims: list[float] = terms.sum(axis=1).tolist()
        self.sum_abs_terms: list[float] = np.abs(terms).sum(axis=1).tolist()
        self.min_abs_term: list[float] = np.abs(terms).min(axis=1).tolist()
        self.claim_error: list[float] = (
            problem.claim_error[:, indices] @ np.abs(self.vector)
        ).tolist()
        # Errors of random signs add up in quadrature, and a common factor adds up as the claim.
        separate = np.hypot.reduce(problem.allowed[:, indices] * self.vector, axis=1, initial=0)
        common = problem.rtol * np.nan_to_num(np.abs(self.claims), posinf=0)
        self.allowed: list[float] = np.maximum(separate, common).tolist()
        self._upstream = problem.upstream[:, problem.active]
        self._differences: dict[float, list[float]] = {}
        self._roundings: dict[float, list[float]] = {}
        self._steps: dict[int, float] = {}
        self._magnitude = abs(float(self.origin[0])) if len(indices) == 1 else 0.0
        self.changed = np.zeros(problem.active.size, bool)  # Outputs that a local step has changed.

    def rescale(self, factor: float) -> None:
        """Multiply the scale, and so all steps, by `factor`. For zeros, whose scale is a guess."""
        self.problem.scales[self.indices] *= factor
        self.scale *= factor
        self._steps.clear()

    def shifted(self, distance: float) -> Array:
        point = self.problem.point.copy()
        point[self.indices] = self.origin + distance * self.vector
        return point

    def difference(self, distance: float) -> list[float]:
        """`f(x + distance * vector) - f(x)`, for each weighted sum `f` of the outputs."""
        if distance not in self._differences:
            problem = self.problem
            # Subtracting before summing keeps the unchanged outputs from adding any noise.
            changes = problem.changes(self.shifted(distance))[problem.active]
            sizes = np.abs(changes)
            if abs(distance) <= self.local_radius:
                self.changed |= sizes > 0
            self._differences[distance] = (self._upstream @ changes).tolist()
            self._roundings[distance] = self._weighted_noise(
                np.where(
                    sizes > 0,
                    sizes + np.abs(problem.baseline[problem.active]) + _MIN_OUTPUT_SIZE,
                    0,
                )
            )
        return self._differences[distance]

    def _weighted_noise(self, sizes: Array) -> list[float]:
        """The rounding errors of outputs of these sizes, weighted and added in quadrature."""
        terms = self._upstream * (sizes * self.problem.epsilon[self.problem.active])
        return np.hypot.reduce(terms, axis=1, initial=0).tolist()  # type: ignore[no-any-return]

    def rounding_of(self, outputs: Array, at_least: float = 0.0) -> list[float]:
        """The rounding error in each weighted sum that comes from the outputs in a mask."""
        sizes = np.maximum(np.abs(self.problem.baseline[self.problem.active]), at_least)
        return self._weighted_noise(np.where(outputs, sizes, 0))

    def output_rounding(self, row: int) -> float:
        """The rounding error that comes from the outputs which change along this direction."""
        return self.rounding_of(self.changed)[row]

    def representable(self, distance: float) -> float:
        """The nearest distance by which a single element can move without a rounding error."""
        return (self._magnitude + distance) - self._magnitude

    def step(self, level: int) -> float:
        """About `scale / STEP_RATIO**level`."""
        if level not in self._steps:
            # Up to 20% longer, so that the steps cannot all be multiples of a function's period.
            jitter = 1 + 0.2 * (level * _INVERSE_GOLDEN_RATIO % 1)
            exponent = math.log(self.scale) - level * math.log(STEP_RATIO)
            self._steps[level] = self.representable(jitter * math.exp(min(exponent, _MAX_EXPONENT)))
        return self._steps[level]

    def level_of(self, step: float) -> int:
        return round((math.log(self.scale) - math.log(step)) / math.log(STEP_RATIO))

    def finest_level(self) -> int:
        """The last level whose window still moves the point by a few ulps."""
        ulps = np.spacing(np.abs(self.origin)) / np.abs(self.vector)
        ulp = float(ulps.max(where=self.vector != 0, initial=0))
        # The lower limit is for zeros, whose ulp is tiny. The upper one is for an element with a
        # tiny share of the vector, which needs a long step to move at all. Both are empirical.
        return self.level_of(min(max(6 * ulp, 1e-18 * self.scale), 1e-12 * self.scale)) - WINDOW + 1

    def estimate(self, level: int, side: int, row: int) -> Estimate:
        """The slope on the left (`side` −1) or right (+1), by Richardson extrapolation."""
        steps = [self.step(level + k) for k in range(WINDOW)]
        table = [self.difference(side * step)[row] / (side * step) for step in steps]
        max_secant = max(map(abs, table))
        for width in range(1, WINDOW - 1):  # Neville's scheme, until two extrapolations remain.
            lower_order = table[-1]
            table = [
                fine + (fine - coarse) / (steps[k] / steps[k + width] - 1)
                for k, (coarse, fine) in enumerate(itertools.pairwise(table))
            ]
        coarser, slope = table
        truncation = abs(slope - coarser) + abs(slope - lower_order)
        rounding = self._roundings[side * steps[-1]][row] / steps[-1]
        return Estimate(slope, truncation, rounding, max_secant, steps[-1])


class Outcome(enum.IntEnum):
    """The result for one direction, from best to worst."""

    CONFIRMED = enum.auto()  # Right, closely enough to have shown `DETECTABLE_ERROR`.
    CONSISTENT = enum.auto()  # Within the error bound, but rounding hides the finer digits.
    KINK = enum.auto()  # The two sides have different slopes, and the claim lies between them.
    NO_SLOPE = enum.auto()  # There is nothing to measure: a jump, or an edge of the domain.
    WRONG = enum.auto()


class Verdict(NamedTuple):
    """An outcome, with the one-sided slopes, error bound and step that it rests on."""

    outcome: Outcome
    row: int = 0  # Which upstream gradient the numbers are for.
    left: float = math.nan
    right: float = math.nan
    error: float = math.nan
    step: float = math.nan
