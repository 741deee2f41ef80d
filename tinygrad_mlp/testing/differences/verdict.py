"""Whether the slope that backpropagation claims along a direction matches finite differences.

The claim is accepted as soon as steps of some size confirm it to six digits. It is rejected only
after all sizes have been tried, and the function's noise has been measured.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .coarse import judge_coarsely
from .direction import STEP_RATIO, WINDOW, Direction, Estimate, Outcome, Verdict
from .noise import hidden_rounding, quantization_noise

# The checker promises to catch a relative error of this size, if float64 can show it.
DETECTABLE_ERROR = 1e-4
# A relative difference below this is never a fault. It is a hundredth of `DETECTABLE_ERROR`.
RELATIVE_TOLERANCE = 1e-6
# The largest relative error bound that still confirms a claim: a fifth of `DETECTABLE_ERROR`.
_CONFIRMING_ERROR = 2e-5
# An extrapolation has converged if its error is below this share of its largest secant. Empirical.
_CONVERGED_ERROR = 1e-2
# A claim is clearly wrong if it is off by this many error bounds. Empirical.
_CLEAR_MISMATCH = 100

# Relative to the input's scale: about the cube root of machine epsilon, where the truncation and
# rounding errors of a central difference balance.
_CENTRAL_STEP = 1e-5
# Left and right quotients that differ by more than this share of the slope may straddle a kink.
# Empirical: a hundred times what a curvature of order one causes at `_CENTRAL_STEP`.
_MAX_ASYMMETRY = 1e-3
# The longest step of the first extrapolation, relative to the input's scale. The shortest is then
# about 2e-4, long enough to keep rounding small. Empirical.
_FIRST_STEP = 2e-2

# A change in the output of up to this many times its rounding error may be rounding. Empirical.
_ROUNDING_MARGIN = 30
# An absolute change in the output above this, over a few ulps of the input, is taken for a jump
# and not for noise. Empirical.
_MAX_NOISE = 1e-7
# Noise is read off this many of the finest levels, where real truncation error is least. That
# takes a series of levels long enough to reach tiny steps. Both counts are empirical.
_NOISE_LEVELS, _LONG_SERIES = 6, 20
# How often the noise may be raised to the height of a newly found rounding jump. Empirical.
_QUANTIZATION_ROUNDS = 3


def central_difference_agrees(direction: Direction) -> bool:
    """The fast path: whether one central difference confirms the claim, as at most points."""
    if direction.problem.rtol:
        return False
    step = direction.representable(_CENTRAL_STEP * direction.scale)
    if not any(direction.sum_abs_terms):
        # A claim of zero needs a step whose effect a large output cannot round away: thousands of
        # that output's ulps, as long as the step stays local.
        offset = float(np.abs(direction.problem.baseline[direction.problem.active]).max())
        radius = direction.local_radius
        step = min(max(_CENTRAL_STEP * radius, 1e-12 * offset), 0.1 * radius)
    differences = zip(direction.difference(step), direction.difference(-step), strict=True)
    for row, (forward, backward) in enumerate(differences):
        slope = (forward - backward) / (2 * step)
        agrees = abs(slope - direction.claims[row]) <= _tolerance(direction, row)
        asymmetry = abs(forward + backward) / step
        if not (agrees and asymmetry <= _MAX_ASYMMETRY * direction.sum_abs_terms[row] < math.inf):
            return False
    return True


def judge(direction: Direction, *, final: bool = True, rows: Sequence[int] = (0, 1)) -> Verdict:
    """The worst verdict of the rows. Unless `final`, it only guides a search and may stop early."""
    if direction.problem.rtol:
        return judge_coarsely(direction, rows)
    finest = direction.finest_level()
    first = min(direction.level_of(_FIRST_STEP * direction.scale), finest)
    coarse = direction.step(first + 1)
    while _is_discontinuous(direction, coarse, direction.step(finest + WINDOW - 1)):
        # At zero, far smaller steps are possible, and may show the jump to be a steep slope. The
        # limits keep the steps above 1e-308, where float64 starts to lose digits.
        if (
            direction.origin.any()
            or direction.scale < 1e-250
            or _is_discontinuous(direction, coarse, 1e-300)
        ):
            return Verdict(Outcome.NO_SLOPE)
        direction.rescale(1e-12)  # Fewer decades than the levels span, so none is skipped.
    verdicts = [_judge_row(direction, row, first, finest, final) for row in rows]
    return max(verdicts, key=lambda verdict: verdict.outcome)


def _tolerance(direction: Direction, row: int) -> float:
    """The absolute difference between the claim and a measured slope that is overlooked."""
    # At most 1e-5 of the smallest term, so that it cannot hide `DETECTABLE_ERROR` in any element.
    size = min(10 * direction.min_abs_term[row], direction.sum_abs_terms[row])
    tolerance = size * RELATIVE_TOLERANCE
    return direction.claim_error[row] + (tolerance if math.isfinite(tolerance) else 0.0)


def _is_discontinuous(direction: Direction, coarse: float, fine: float) -> bool:
    """Whether the `fine` step leaves the domain, or crosses a jump in the output."""
    for side in (-1, 1):
        near = abs(direction.difference(side * fine)[0])
        if not math.isfinite(near):
            return True
        far = abs(direction.difference(side * coarse)[0])
        # Suspect a jump if a tiny step changes the output by 5% of what a coarse one does, and by
        # more than rounding in the output or in values of order one would. Empirical.
        if near > max(1e-14, 0.05 * far, _ROUNDING_MARGIN * direction.output_rounding(0)):
            # A small change may be noise. It is a jump if a longer step gives the same to within
            # 1%, since noise would vary. The factor 1.7 is arbitrary.
            farther = abs(direction.difference(side * 1.7 * coarse)[0])
            if near > _MAX_NOISE or abs(farther - far) < 0.01 * far:
                return True
    return False


class _Level(NamedTuple):
    """The slopes on both sides at one size of step."""

    left: Estimate
    right: Estimate

    def verdict(self, direction: Direction, row: int, noise: float = 0.0) -> Verdict:
        left, right = self.left.slope, self.right.slope
        left_error, right_error = self.left.error(noise), self.right.error(noise)
        step = min(self.left.step, self.right.step)
        claim, tolerance = direction.claims[row], _tolerance(direction, row)
        if abs(left - right) > left_error + right_error + tolerance:
            low = min(left - left_error, right - right_error)
            high = max(left + left_error, right + right_error)
            between = low - tolerance <= claim <= high + tolerance
            outcome = Outcome.KINK if between else Outcome.WRONG
            return Verdict(outcome, row, left, right, max(left_error, right_error), step)
        # The sides agree within their errors. Matching one is enough, since there may still be a
        # kink that is smaller than the larger error.
        if any(
            abs(claim - slope) <= error + tolerance
            for slope, error in [(left, left_error), (right, right_error)]
        ):
            error = max(left_error, right_error)
            confirmed = (
                error <= _CONFIRMING_ERROR * direction.min_abs_term[row]
                or direction.sum_abs_terms[row] == 0
            )
            outcome = Outcome.CONFIRMED if confirmed else Outcome.CONSISTENT
            return Verdict(outcome, row, left, right, error, step)
        slope = left if left_error < right_error else right
        return Verdict(Outcome.WRONG, row, slope, slope, max(left_error, right_error), step)

    @property
    def max_secant(self) -> float:
        return max(self.left.max_secant, self.right.max_secant)


def _judge_row(direction: Direction, row: int, first: int, finest: int, final: bool) -> Verdict:
    """Try levels until one is decisive, and failing that combine them all."""
    levels: dict[int, _Level] = {}

    def measure(number: int) -> Verdict:
        level = _Level(direction.estimate(number, -1, row), direction.estimate(number, 1, row))
        levels[number] = level
        return level.verdict(direction, row)

    def is_precise(number: int, verdict: Verdict) -> bool:
        max_secant = levels[number].max_secant
        if max_secant == 0:  # No output changed, which proves nothing if the step was tiny.
            return verdict.step > _CENTRAL_STEP * direction.local_radius
        return verdict.error <= RELATIVE_TOLERANCE * max_secant < math.inf

    # Finer and finer steps, for as long as they help.
    last_error = math.inf
    for number in range(first, finest + 1):
        verdict = measure(number)
        precise = is_precise(number, verdict)
        if verdict.outcome is Outcome.WRONG:
            mismatch = abs(direction.claims[row] - verdict.left)
            # "Not below" is also true for a claim of NaN.
            if precise and not final and not mismatch < _CLEAR_MISMATCH * verdict.error:
                return verdict
        elif precise and verdict.outcome is not Outcome.CONSISTENT:
            return verdict
        elif verdict.error >= last_error and (precise or _rounding_dominates(levels[number])):
            if precise and not final:
                return verdict
            break  # Finer steps would only be noisier.
        last_error = verdict.error

    # Then coarser ones, which rounding disturbs less.
    for number in _fallback_levels(direction, row, first):
        if number not in levels:
            verdict = measure(number)
            if (
                verdict.outcome is Outcome.CONFIRMED
                and direction.sum_abs_terms[row]
                and is_precise(number, verdict)
            ):
                return verdict
    verdict = _combine_levels(direction, row, [levels[n] for n in sorted(levels, reverse=True)])
    if verdict.outcome is Outcome.WRONG and finest not in levels:  # Try every level first.
        for number in range(first, finest + 1):
            measure(number)
        verdict = _combine_levels(direction, row, [levels[n] for n in sorted(levels, reverse=True)])
    # The verdict may rest on very long steps, which pass over what the levels between would show.
    for number in range(min(levels), first):
        if verdict.outcome is Outcome.WRONG and number not in levels:
            measure(number)
            if _supports_claim(direction, row, levels[number], verdict):
                return verdict._replace(outcome=Outcome.CONSISTENT)
    return verdict


def _rounding_dominates(level: _Level) -> bool:
    return all(side.truncation <= _ROUNDING_MARGIN * side.rounding for side in level)


def _fallback_levels(direction: Direction, row: int, first: int) -> Iterable[int]:
    """Levels for functions that do not vary on the scale of their input, such as `exp(1e-30)`."""
    yield from range(first - 1, -1, -1)  # Up to the input's own size.
    if direction.scale < 1:  # From about 0.003 up to 1.
        unit = direction.level_of(1)
        yield from range(unit + 5, unit - 1, -1)
    # Last, 1% of the distance over which the output would change by its own size. That size is of
    # the outputs that changed or, if none did, of all. The limits prevent overflow and underflow.
    outputs = direction.changed | ~direction.changed.any()
    size = direction.rounding_of(outputs)[row] / np.finfo(float).eps
    slope = direction.sum_abs_terms[row] if 0 < direction.sum_abs_terms[row] < math.inf else 1
    length_scale = min((size or 1) / slope, 1e300)
    if length_scale > 1e-280 and (length_scale > direction.scale or not direction.origin.any()):
        start = direction.level_of(1e-2 * length_scale)
        yield from range(start, start + 2)


def _combine_levels(direction: Direction, row: int, levels: Sequence[_Level]) -> Verdict:
    """The verdict from all the levels, finest first, allowing for the function's noise."""
    claim = direction.claims[row]
    # An error in a slope, times the step, is an error in the function's value.
    samples = [side.truncation * side.step for level in levels[:_NOISE_LEVELS] for side in level]
    measured = max((noise for noise in samples if math.isfinite(noise)), default=0.0)
    if len(levels) < _LONG_SERIES:  # The samples may hold real truncation error: trust the finest.
        measured = min(measured, max(side.truncation * side.step for side in levels[0]))
    noise = max(measured, direction.output_rounding(row), direction.problem.noise[row])

    def conclude() -> tuple[_Level, Verdict]:
        sides = zip(*levels, strict=True)
        best = _Level(*[_best_estimate(side, noise, direction.local_radius) for side in sides])
        return best, best.verdict(direction, row, noise)

    # Before rejecting the claim, or trusting a flat function, look for noise that was missed.
    best, verdict = conclude()
    if verdict.outcome is Outcome.WRONG and (
        hidden := hidden_rounding(direction, row, verdict.left)
    ):
        noise = max(noise, hidden)
        best, verdict = conclude()
    for _ in range(_QUANTIZATION_ROUNDS):
        if verdict.outcome is not Outcome.WRONG and levels[0].max_secant > 0:
            break
        steps = [level.left.step for level in levels]
        height = max(
            quantization_noise(direction, row, -1, best.left, noise, steps),
            quantization_noise(direction, row, 1, best.right, noise, steps),
        )
        if height <= noise:
            break
        noise = height
        best, verdict = conclude()

    converged = verdict.error <= _CONVERGED_ERROR * best.max_secant
    # No convergence, and far more scatter than rounding explains (an empirical 1000 times).
    if not math.isfinite(verdict.error) or (
        not converged and measured > max(_MAX_NOISE, 1e3 * direction.output_rounding(row))
    ):
        return Verdict(Outcome.NO_SLOPE)
    if verdict.outcome is not Outcome.WRONG:
        return verdict
    if not math.isfinite(claim):
        # Wrong only if the slope is known to be finite. A slope of zero need not converge in
        # relative terms, so a small absolute error (empirical) counts too.
        weights = np.abs(direction.problem.upstream[row, direction.problem.active])
        # It shrinks with the weight of the outputs, which would make an infinite slope look small.
        small = 1e-4 * min(weights[direction.changed].max(initial=0) or 1, 1)
        return verdict if converged or verdict.error < small else Verdict(Outcome.NO_SLOPE)
    unclear = not converged and abs(claim - verdict.left) < _CLEAR_MISMATCH * verdict.error
    if unclear or any(_supports_claim(direction, row, level, verdict) for level in levels):
        return verdict._replace(outcome=Outcome.CONSISTENT)
    return verdict


def _best_estimate(estimates: Sequence[Estimate], noise: float, local_radius: float) -> Estimate:
    """The estimate with the least error, among those that all finer ones agree with.

    Coarse steps can converge on a false slope, by stepping over a kink or an oscillation.
    """
    best, low, high = estimates[0], -math.inf, math.inf
    for estimate in estimates:
        error = estimate.error(noise)
        # A window whose longest step is past the local radius counts only if it has converged.
        too_long = estimate.step > local_radius / STEP_RATIO ** (WINDOW - 2)
        if too_long and not error < _CONVERGED_ERROR * estimate.max_secant:
            break
        low, high = max(low, estimate.slope - error), min(high, estimate.slope + error)
        # Stop when the error bars no longer overlap, or the error is well past its minimum (by
        # an empirical factor).
        if low > high or error > 30 * best.error(noise):
            break
        if error < best.error(noise):
            best = estimate
    return best


def _supports_claim(direction: Direction, row: int, level: _Level, against: Verdict) -> bool:
    """Whether a level matches the claim, and rules out both zero and the slope of `against`."""
    claim = direction.claims[row]
    # Only a level whose scatter could be rounding counts. Both margins are empirical.
    max_scatter = max(1e-12, 1e4 * direction.output_rounding(row))
    return all(
        side.truncation * side.step < max_scatter
        and abs(side.slope - claim)
        <= side.error()
        < min(abs(claim), abs(side.slope - against.left))
        for side in level
    )
