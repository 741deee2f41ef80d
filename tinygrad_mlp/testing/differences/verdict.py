"""Whether the slope that backpropagation claims along a line is the function's own.

The claim is accepted as soon as steps of some size confirm it to six digits. It is rejected only
after all sizes have been tried, and the function's noise has been measured.
"""

import enum
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .direction import RATIO, WINDOW, Estimate, Line
from .noise import hidden_rounding, stair

PRECISION = 1e-6
"""A relative difference below this is never a fault."""

_LOUD = 1e-7  # A change this large over a few units in the last place is more than rounding.


class Outcome(enum.IntEnum):
    SHARP = enum.auto()  # Confirmed, closely enough to have shown a relative error of 1e-4.
    BLUNT = enum.auto()  # Consistent, but rounding hides the finer digits.
    KINK = enum.auto()  # The two sides have different slopes, and the claim lies between them.
    ROUGH = enum.auto()  # There is no slope to measure: a jump, or an edge of the domain.
    WRONG = enum.auto()


class Verdict(NamedTuple):
    outcome: Outcome
    row: int = 0  # Which upstream gradient the numbers are for.
    left: float = math.nan
    right: float = math.nan
    error: float = math.nan
    step: float = math.nan


def glance(line: Line) -> bool:
    """Whether one central difference confirms the claim, as it does at most points."""
    step = line.exact(1e-5 * line.scale)
    if not any(line.total):  # Nothing should move, even at a step that no offset can absorb.
        offset = float(np.abs(line.problem.centre[line.problem.live]).max())
        step = min(max(1e-5 * line.reach, 1e-12 * offset), 0.1 * line.reach)
    for row, (ahead, behind) in enumerate(zip(line.rise(step), line.rise(-step), strict=True)):
        agrees = abs((ahead - behind) / (2 * step) - line.claims[row]) <= _slack(line, row)
        if not (agrees and abs(ahead + behind) / step <= 1e-3 * line.total[row] < math.inf):
            return False
    return True


def judge(line: Line, *, final: bool = True) -> Verdict:
    """The verdict on a line. One that is not `final` only has to guide a search."""
    finest = line.finest_level()
    first = min(line.level_of(2e-2 * line.scale), finest)
    coarse = line.step(first + 1)
    while _is_rough(line, coarse, line.step(finest + WINDOW - 1)):
        if line.origin.any() or line.scale < 1e-250 or _is_rough(line, coarse, 1e-300):
            return Verdict(Outcome.ROUGH)
        line.zoom(1e-12)  # Not a jump after all, only very steep.
    verdicts = [_judge_row(line, row, first, finest, final) for row in range(len(line.claims))]
    return max(verdicts, key=lambda verdict: verdict.outcome)


def _slack(line: Line, row: int) -> float:
    """The difference to overlook: so little that it cannot hide a fault in any one element."""
    slack = min(10 * line.least[row], line.total[row]) * PRECISION
    return line.doubt[row] + (slack if math.isfinite(slack) else 0.0)


def _is_rough(line: Line, coarse: float, fine: float) -> bool:
    """Whether the finest step leaves the domain, or moves the output as a coarse one does."""
    for side in (-1, 1):
        near = abs(line.rise(side * fine)[0])
        if not math.isfinite(near):
            return True
        far = abs(line.rise(side * coarse)[0])
        if near > max(1e-14, 0.05 * far, 30 * line.last_digit(0)):
            # Noise is erratic, so a change that stays the same farther out is a jump, if small.
            farther = abs(line.rise(side * 1.7 * coarse)[0])
            if near > _LOUD or abs(farther - far) < 0.01 * far:
                return True
    return False


class _Level(NamedTuple):
    """The slopes on both sides at one size of step."""

    left: Estimate
    right: Estimate

    def verdict(self, line: Line, row: int, noise: float = 0.0) -> Verdict:
        left, right = self.left.slope, self.right.slope
        left_error, right_error = self.left.error(noise), self.right.error(noise)
        step = min(self.left.step, self.right.step)
        claim, slack = line.claims[row], _slack(line, row)
        if abs(left - right) > left_error + right_error + slack:
            low = min(left - left_error, right - right_error)
            high = max(left + left_error, right + right_error)
            outcome = Outcome.KINK if low - slack <= claim <= high + slack else Outcome.WRONG
            return Verdict(outcome, row, left, right, max(left_error, right_error), step)
        # The sides agree, so either may be the slope: a kink can hide inside the wider error.
        if any(
            abs(claim - slope) <= error + slack
            for slope, error in [(left, left_error), (right, right_error)]
        ):
            error = max(left_error, right_error)
            sharp = error <= 2e-5 * line.least[row] or line.total[row] == 0
            return Verdict(Outcome.SHARP if sharp else Outcome.BLUNT, row, left, right, error, step)
        slope = left if left_error < right_error else right
        return Verdict(Outcome.WRONG, row, slope, slope, max(left_error, right_error), step)

    @property
    def secant(self) -> float:
        return max(self.left.secant, self.right.secant)


def _judge_row(line: Line, row: int, first: int, finest: int, final: bool) -> Verdict:
    levels: dict[int, _Level] = {}

    def visit(number: int) -> Verdict:
        level = _Level(line.estimate(number, -1, row), line.estimate(number, 1, row))
        levels[number] = level
        return level.verdict(line, row)

    def is_precise(number: int, verdict: Verdict) -> bool:
        secant = levels[number].secant
        if secant == 0:  # No output moved, which proves nothing if the step was tiny.
            return verdict.step > 1e-5 * line.reach
        return verdict.error <= PRECISION * secant < math.inf

    # Finer and finer steps, for as long as they help.
    before = math.inf
    for number in range(first, finest + 1):
        verdict = visit(number)
        precise = is_precise(number, verdict)
        if verdict.outcome is Outcome.WRONG:
            miss = abs(line.claims[row] - verdict.left)
            if precise and not final and not miss < 100 * verdict.error:
                return verdict
        elif precise and verdict.outcome is not Outcome.BLUNT:
            return verdict
        elif verdict.error >= before and (precise or _is_rounding(levels[number])):
            if precise and not final:
                return verdict
            break  # Finer steps would only be noisier.
        before = verdict.error

    # Then coarser ones, which rounding disturbs less.
    for number in _other_levels(line, row, first):
        if number not in levels:
            verdict = visit(number)
            if verdict.outcome is Outcome.SHARP and line.total[row] and is_precise(number, verdict):
                return verdict
    verdict = _weigh(line, row, [levels[number] for number in sorted(levels, reverse=True)])
    if verdict.outcome is Outcome.WRONG and finest not in levels:  # Reject only on all evidence.
        for number in range(first, finest + 1):
            visit(number)
        verdict = _weigh(line, row, [levels[number] for number in sorted(levels, reverse=True)])
    return verdict


def _is_rounding(level: _Level) -> bool:
    return all(side.spread <= 30 * side.rounding for side in level)


def _other_levels(line: Line, row: int, first: int) -> Iterable[int]:
    """Steps that suit the function where the point's own size is a poor guide."""
    yield from range(first - 1, -1, -1)
    if line.scale < 1:
        unit = line.level_of(1)
        yield from range(unit + 5, unit - 1, -1)
    size = line.rounding(line.stirred | ~line.stirred.any())[row] / np.finfo(float).eps
    slope = line.total[row] if 0 < line.total[row] < math.inf else 1
    natural = min((size or 1) / slope, 1e300)  # Over which the output would change by its own size.
    if natural > 1e-280 and (natural > line.scale or not line.origin.any()):
        start = line.level_of(1e-2 * natural)
        yield from range(start, start + 2)


def _weigh(line: Line, row: int, levels: Sequence[_Level]) -> Verdict:
    """The verdict from all the levels, finest first, when none of them settled it alone."""
    claim = line.claims[row]
    seen = [side.spread * side.step for level in levels[:6] for side in level]
    measured = max((noise for noise in seen if math.isfinite(noise)), default=0.0)
    if len(levels) < 20:  # These levels were too coarse for their spread to be noise alone.
        measured = min(measured, max(side.spread * side.step for side in levels[0]))
    noise = max(measured, line.last_digit(row), line.problem.noise[row])

    def conclude() -> tuple[_Level, Verdict]:
        sides = zip(*levels, strict=True)
        best = _Level(*[_most_exact(estimates, noise, line.reach) for estimates in sides])
        return best, best.verdict(line, row, noise)

    best, verdict = conclude()
    if verdict.outcome is Outcome.WRONG and (hidden := hidden_rounding(line, row, verdict.left)):
        noise = max(noise, hidden)
        best, verdict = conclude()
    for _ in range(3):
        if verdict.outcome is not Outcome.WRONG and levels[0].secant > 0:
            break
        steps = [level.left.step for level in levels]
        height = max(
            stair(line, row, -1, best.left, noise, steps),
            stair(line, row, 1, best.right, noise, steps),
        )
        if height <= noise:
            break
        noise = height
        best, verdict = conclude()

    converged = verdict.error <= 1e-2 * best.secant
    if not math.isfinite(verdict.error) or (
        not converged and measured > max(_LOUD, 1e3 * line.last_digit(row))
    ):
        return Verdict(Outcome.ROUGH)
    if verdict.outcome is not Outcome.WRONG:
        return verdict
    if not math.isfinite(claim):
        return verdict if converged or verdict.error < 1e-4 else Verdict(Outcome.ROUGH)
    unclear = not converged and abs(claim - verdict.left) < 100 * verdict.error
    if unclear or any(_supports(line, row, level, verdict) for level in levels):
        return verdict._replace(outcome=Outcome.BLUNT)
    return verdict


def _most_exact(estimates: Sequence[Estimate], noise: float, reach: float) -> Estimate:
    """The estimate with the least error, among those that all finer ones agree with.

    Coarse steps can converge on a false slope, by stepping over a kink or an oscillation.
    """
    best, low, high = estimates[0], -math.inf, math.inf
    for estimate in estimates:
        error = estimate.error(noise)
        if estimate.step > reach / RATIO ** (WINDOW - 2) and not error < 1e-2 * estimate.secant:
            break
        low, high = max(low, estimate.slope - error), min(high, estimate.slope + error)
        if low > high or error > 30 * best.error(noise):
            break
        if error < best.error(noise):
            best = estimate
    return best


def _supports(line: Line, row: int, level: _Level, against: Verdict) -> bool:
    """Whether a level has the claimed slope and not the disputed one, up to mere rounding."""
    claim = line.claims[row]
    quiet = max(1e-12, 1e4 * line.last_digit(row))
    return all(
        side.spread * side.step < quiet
        and abs(side.slope - claim)
        <= side.error()
        < min(abs(claim), abs(side.slope - against.left))
        for side in level
    )
