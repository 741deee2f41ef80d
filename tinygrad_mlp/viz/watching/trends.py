"""What the rules ask of a run: series by layer, and what the loss did."""

import math

import numpy as np

from ...core.conversion import Array
from ...ops.kinds import size_of
from ..numbers import format_number
from .findings import Finding
from .samples import Record, Track

LAST = 4  # So many samples stand for the end of the run.


class Trends:
    """The run up to its first value that was not finite."""

    def __init__(self, record: Record) -> None:
        end = record.not_finite.step if record.not_finite else math.inf
        self.steps = [step for step in record.sampled if step < end]
        self.tracks = record.tracks
        trained = [x for x in self.tracks if np.isfinite(self.of(x, "gradient_rms")).any()]
        self.matrices = [x for x in trained if x.layer.weight.ndim > 1] or trained
        self.updates = column_medians(self.of_all("update_ratio"))
        self.losses = {
            step: loss for step, loss in record.losses.items() if step < end and math.isfinite(loss)
        }
        losses = list(self.losses.values()) or [math.nan]
        # One batch's loss is noisy, so take all those from before the weights had changed much.
        early = 1 + int(np.count_nonzero(np.nancumsum(self.updates[:20]) < 0.3))
        self.start = float(np.mean(losses[: min(early, 1 + len(losses) // 3)]))
        self.end = float(np.median(losses[-min(LAST, 1 + len(losses) // 4) :]))
        self.is_solved = self.fell_to(0.05) or 0 <= self.end < 0.02

    def of(self, track: Track, name: str) -> Array:
        return track.series(name)[: len(self.steps)]

    def of_all(self, name: str) -> Array:
        """A row for each of `matrices`. For "gradient_norm", the length of the gradient."""
        if name == "gradient_norm":
            sizes = np.reshape([size_of(x.layer.weight) for x in self.matrices], (-1, 1))
            return np.asarray(self.of_all("gradient_rms") * np.sqrt(sizes))
        rows = [self.of(track, name) for track in self.matrices]
        return np.reshape(rows, (len(rows), len(self.steps)))

    @property
    def has_large_inputs(self) -> bool:
        return any(self.of_all("activation_rms")[:1, 0] > 10)

    def fell_to(self, share: float) -> bool:
        return self.start - self.end >= (1 - share) * abs(self.start)

    def since(self, holds: Array) -> int:
        """The step from which it has held on most samples, up to the last."""
        lead = np.cumsum(np.where(holds, 1, -1)[::-1])[::-1]
        return self.steps[int(lead.argmax())]

    def finding(self, kind: str, track: Track, step: int, evidence: str, remedy: str) -> Finding:
        return Finding(kind, track.layer.name, step, evidence, remedy)

    @property
    def loss_text(self) -> str:
        last = [math.nan, *self.losses.values()][-1]  # If it explodes, a median lags far behind.
        end = last if last > 10 * self.end > 0 else self.end
        peak = max(self.losses.values(), default=end)
        by_way = f", by way of {written(peak)}" if peak > 3 * max(self.start, end) > 0 else ""
        return f"the loss went from about {written(self.start)} to {written(end)}{by_way}"


def column_medians(rows: Array) -> Array:
    """Of each column's known values."""
    return np.array([known_median(column) for column in rows.T])


def known_median(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if known.size else math.nan


def written(value: float) -> str:
    return f"{value:,.0f}" if 100 <= value < 1e6 else format_number(float(value), 3 - (value < 0.1))
