"""What a check that has passed did cover, and what it left out."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ..adapters.precision import SINGLE
from ..differences.comparison import Comparison
from ..differences.direction import Outcome
from ..differences.verdict import DETECTABLE_ERROR

_WORDS = {
    Outcome.CONFIRMED: "confirmed",
    Outcome.CONSISTENT: "right as far as rounding shows",
    Outcome.KINK: "valid at a kink",
    Outcome.NO_SLOPE: "without a slope to measure",
    0: "covered only together with others",
}


@dataclass
class Report:
    """What `gradcheck` returns. It is always true, since a check that fails raises."""

    function: str
    order: int
    points: int = 0
    """At how many sets of inputs the derivatives were compared."""
    discarded: int = 0
    """How many more a search drew, at which nothing could be checked."""
    rtol: float | None = None
    """The tolerance, if it was given or if the code runs in float32."""
    checked: dict[str, Counter[str]] = field(default_factory=dict)
    """By input or parameter: how many of its elements had each outcome, over all points."""
    skipped: dict[str, str] = field(default_factory=dict)
    """By input or parameter: why it was left out."""
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        what = "gradient is" if self.order == 1 else f"derivatives up to order {self.order} are"
        points = f"{self.points:,} point{'s' * (self.points != 1)}"
        tolerance = f"rtol={self.rtol:g}" if self.rtol else f"{DETECTABLE_ERROR:g} or better"
        lines = [f"{self.function}: the {what} right at {points}, to {tolerance}."]
        for name, counts in self.checked.items():
            outcomes = [f"{counts[word]:,} {word}" for word in _WORDS.values() if counts[word]]
            lines.append(f"  {name}: {', '.join(outcomes) or 'empty'}")
        lines += [f"  {name}: skipped, since {reason}" for name, reason in self.skipped.items()]
        discarded = f"At {self.discarded:,} more, nothing could be checked."
        return "\n".join([*lines, *self.notes, *[discarded] * bool(self.discarded)])

    def add_point(self, comparison: Comparison) -> None:
        """Count the outcomes of a point's first derivatives."""
        problem, notes = comparison.problem, [*self.notes]
        self.points += 1
        self.rtol = max(self.rtol or 0, problem.rtol) or None
        outcomes = np.where(np.isfinite(problem.point), comparison.outcomes, Outcome.NO_SLOPE)
        for at, part in enumerate(problem.inputs.split(outcomes)):
            if problem.inputs.is_complex[at]:  # An element has the worse outcome of its two parts.
                part = np.where(part.all(axis=-1), part.max(axis=-1), 0)
            words = [_WORDS[outcome] for outcome in part.ravel().tolist()]
            self.checked.setdefault(problem.names[at], Counter()).update(words)
        for op in problem.adapter_nodes.values():
            if op.adapter.precision.has_own_parameters:
                reason = "they are PyTorch's own. To check them, give from_torch their Module"
                self.skipped[f"the parameters inside {op.name}"] = reason
        if problem.rounding:
            floats = "float32" if problem.rounding == SINGLE else "16 bits"
            notes.append(f"The adapted code computes in {floats}.")
        if problem.active.size < problem.baseline.size:
            notes.append("Outputs that were NaN or infinite were left out.")
        self.notes = list(dict.fromkeys(notes))
