"""What a check has covered and left out, and its verdict on each input."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ..adapters.precision import SINGLE
from ..differences.comparison import Comparison
from ..differences.direction import Outcome
from ..differences.verdict import DETECTABLE_ERROR
from .errors import GradientError

_WORDS = {
    Outcome.CONFIRMED: "confirmed",
    Outcome.CONSISTENT: "right as far as rounding shows",
    Outcome.KINK: "valid at a kink",
    Outcome.NO_SLOPE: "without a slope to measure",
    0: "covered only together with others",
}


@dataclass
class Report:
    """What `gradcheck` and `check_op` return. It is true if nothing is wrong."""

    function: str
    order: int
    promises: tuple[str, ...] = ()
    """What `check_op` has checked. Its verdicts are on these, in place of the inputs."""
    errors: dict[str, GradientError] = field(default_factory=dict)
    """With `raises=False`: the error for each input, parameter or promise that is wrong."""
    points: int = 0
    """At how many sets of inputs the derivatives were compared."""
    discarded: int = 0
    """How many more a search drew, at which nothing could be checked."""
    rtol: float | None = None
    """The tolerance, if it was given or if the code runs in float32."""
    checked: dict[str, Counter[str]] = field(default_factory=dict)
    """By input or parameter: how many of its elements had each outcome, over all points."""
    ranges: dict[str, tuple[float, float, float]] = field(default_factory=dict)
    """Likewise: the least and the greatest value with a slope, and the least size above 0."""
    dtypes: set[str] = field(default_factory=set)
    """The floats in which the gradient was computed."""
    skipped: dict[str, str] = field(default_factory=dict)
    """By input or parameter: why it was left out."""
    notes: list[str] = field(default_factory=list)

    @property
    def wrong(self) -> tuple[str, ...]:
        return tuple(self.errors)

    @property
    def verdicts(self) -> dict[str, str]:
        """By input and parameter, or by promise: "right", "wrong" or "skipped"."""
        if self.promises:
            found = {x: "skipped" if x in self.skipped else "right" for x in self.promises}
        else:
            found = dict.fromkeys(sorted([*self.checked, *self.skipped, *self.errors]), "skipped")
            unmeasured = {_WORDS[Outcome.NO_SLOPE]}
            found |= {x: "right" for x, counts in self.checked.items() if {*counts} != unmeasured}
        return found | dict.fromkeys(self.errors, "wrong")

    def __bool__(self) -> bool:
        return not self.errors

    def __repr__(self) -> str:
        if self.errors:
            lines = [f"{self.function}: the check has failed."]
            for name, verdict in self.verdicts.items():
                reason = str(self.errors.get(name, "")).splitlines()[:2]
                lines.append("\n    ".join([f"  {name}: {verdict}", *map(str.strip, reason)]))
            return "\n".join(lines).replace("\n    To reproduce:", "")
        what = "gradient is" if self.order == 1 else f"derivatives up to order {self.order} are"
        points = f"{self.points:,} point{'s' * (self.points != 1)}"
        tolerance = f"rtol={self.rtol:g}" if self.rtol else f"{DETECTABLE_ERROR:g} or better"
        lines = [f"{self.function}: the {what} right at {points}, to {tolerance}."]
        for name, counts in self.checked.items():
            outcomes = [f"{counts[word]:,} {word}" for word in _WORDS.values() if counts[word]]
            lines.append(f"  {name}: {', '.join(outcomes) or 'empty'}")
            if name in self.ranges:
                low, high, least = self.ranges[name]
                lines[-1] += f"; from {low:.3g} to {high:.3g}"
                lines[-1] += f", sizes down to {least:.2g}" * (low <= 0 <= high and least < 0.01)
        lines += [f"  {name}: skipped, since {reason}" for name, reason in self.skipped.items()]
        lines.append(f"Checked in {', '.join(sorted(self.dtypes))}.")
        kept = [name for name in self.promises if name not in self.skipped]
        lines += [f"Promises kept: {', '.join(kept)}."] * bool(self.promises)
        discarded = f"At {self.discarded:,} more, nothing could be checked."
        return "\n".join([*lines, *self.notes, *[discarded] * bool(self.discarded)])

    def add_point(self, comparison: Comparison) -> None:
        """Count the outcomes of a point's first derivatives."""
        problem = comparison.problem
        self.points += 1
        self.rtol = max(self.rtol or 0, problem.rtol) or None
        outcomes = np.where(np.isfinite(problem.point), comparison.outcomes, Outcome.NO_SLOPE)
        for at, part in enumerate(problem.inputs.split(outcomes)):
            if problem.inputs.is_complex[at]:  # An element has the worse outcome of its two parts.
                part = np.where(part.all(axis=-1), part.max(axis=-1), 0)
            words = [_WORDS[outcome] for outcome in part.ravel().tolist()]
            self.checked.setdefault(problem.names[at], Counter()).update(words)
        has_slope = outcomes != Outcome.NO_SLOPE
        if problem.active.size < problem.baseline.size:
            self.note("Outputs that were NaN or infinite were left out.")
            has_slope &= problem.claimed.any(axis=0)  # The other elements may reach only those.
        arrays = problem.inputs.split(np.where(has_slope, problem.point, np.nan))
        for name, array, is_complex in zip(
            problem.names, arrays, problem.inputs.is_complex, strict=True
        ):
            self.dtypes.add("complex128" if is_complex else "float64")
            if (x := array[~np.isnan(array)]).size:
                low, high, least = self.ranges.get(name, (np.inf, -np.inf, np.inf))
                least = np.abs(x[x != 0]).min(initial=least)
                self.ranges[name] = (
                    float(x.min(initial=low)),
                    float(x.max(initial=high)),
                    float(least),
                )
        for op in problem.adapter_nodes.values():
            if op.adapter.precision.has_own_parameters:
                reason = "they are PyTorch's own. To check them, give from_torch their Module"
                self.skipped[f"the parameters inside {op.name}"] = reason
        if problem.rounding:
            floats = "float32" if problem.rounding == SINGLE else "16 bits"
            self.note(f"The adapted code computes in {floats}.")

    def note(self, line: str) -> None:
        self.notes += [line] * (line not in self.notes)
