"""What is kept of a run: a few numbers for each layer, at steps that grow further apart."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from ...core.conversion import Array
from ...ops.pairs import as_pairs
from ..numbers import counted, format_number
from ..palette import ramp
from .findings import Finding
from .layers import Layer

Item = TypeVar("Item")

EVEN_STEPS = 20
"""The gap between two samples is 1 + step // EVEN_STEPS."""

QUANTILES = (0.02, 0.25, 0.5, 0.75, 0.98)
BINS = 24
_MOST_VALUES = 1024  # A larger array is described by this many of its elements.
_IDLE_STATES = {"relu": "dead", "tanh": "saturated", "sigmoid": "saturated"}
_EDGES = np.linspace(0, 1, BINS + 1)[1:-1]


class Distribution(NamedTuple):
    """Of an array's finite elements. The two parts of a complex one count as two."""

    quantiles: Array
    low: float
    high: float
    counts: Array  # In equal bins from `low` to `high`.

    @staticmethod
    def of(array: Array, *, of_magnitudes: bool = False) -> Distribution | None:
        """With `of_magnitudes`, it is of log₁₀ |element|, without the zeros."""
        values = array.ravel() if array.size <= _MOST_VALUES else array.flat[_picks(array.size)]
        values = as_pairs(values).ravel().astype(np.float64)
        if of_magnitudes:
            values = np.log10(np.abs(values))
        values.sort()
        if values.size and not math.isfinite(values[0] + values[-1]):
            values = values[np.isfinite(values)]
        if not values.size:
            return None
        low, high = float(values[0]), float(values[-1])
        edges = low * (1 - _EDGES) + high * _EDGES
        ends = values.searchsorted(edges) if low < high else values.size * (_EDGES > 0.5)
        counts = np.append(ends, values.size)
        counts[1:] -= ends
        ranks = [round(share * (values.size - 1)) for share in QUANTILES]
        return Distribution(values[ranks], low, high, counts.astype(np.int16))


@functools.lru_cache(maxsize=64)
def _picks(size: int) -> Array:
    """Steps of the golden ratio fall in line with no row or column, and need no random numbers."""
    return np.asarray(np.arange(_MOST_VALUES) * (math.sqrt(5) - 1) / 2 % 1 * size, np.intp)


@dataclass
class Reading:
    """One layer at one step. What is not known is None or NaN."""

    weights: Distribution | None
    weight_rms: float
    distance: float  # Of the weight from where it began, over its size.
    gradients: Distribution | None = None
    gradient_rms: float = math.nan
    activations: Distribution | None = None
    activation_rms: float = math.nan
    dead: float = math.nan  # These two are shares of the units.
    saturated: float = math.nan
    update_ratio: float = math.nan  # The size of the next update, over that of the weight.


@dataclass(eq=False)
class Track:
    """One layer over the run, with a reading for each sample."""

    layer: Layer
    readings: list[Reading] = field(default_factory=list)
    activation: str | None = None
    units: int = 0
    rows: int = 0  # For how many rows of data the units have been seen.
    is_last: bool = False
    has_equal_units: bool = False  # Whether all rows, or all columns, of its weight are the same.

    @property
    def idle_state(self) -> str:
        """Which of a reading's two shares applies to its activation function, or ""."""
        return _IDLE_STATES.get(self.activation or "", "")

    def series(self, name: str) -> Array:
        return np.array([getattr(reading, name) for reading in self.readings], float)


@dataclass
class Record:
    """Steps count from 1, and a sample is taken before its step's update."""

    title: str
    tracks: list[Track]  # In the order in which the model uses them.
    steps: int = 0
    sampled: list[int] = field(default_factory=list)
    losses: dict[int, float] = field(default_factory=dict)
    """By sampled step: the mean loss from that step until the next sample."""
    unmoved: dict[str, float | None] = field(default_factory=dict)
    """The trainable parameters that are as they began, each with its largest gradient, if any."""
    trainable: int = 0
    clears: bool | None = None  # Whether `.grad` was ever found empty after the first step.
    not_finite: Finding | None = None  # The first NaN or infinity.

    @property
    def last_step(self) -> int:
        """It is one more than `steps` if the run ended in an error, inside a sampled step."""
        return max(self.steps, *self.sampled[-1:], 1)

    def summary(self) -> str:
        losses = [format_number(loss, 3) for loss in self.losses.values()]
        course = f", loss {losses[0]} → {losses[-1]}" if losses else ""
        return f"{self.title}, {counted(self.steps, 'step')}{course}"

    def loss_spans_decades(self) -> bool:
        losses = [loss for loss in self.losses.values() if math.isfinite(loss)]
        return bool(losses) and max(losses) / 30 > min(losses) > 0

    def layer_colours(self) -> dict[str, str]:
        """For the layers that charts compare: from light at the input to dark at the output."""
        tracks = [x for x in self.tracks if x.layer.weight.ndim > 1] or self.tracks
        shares = np.linspace(0, 1, len(tracks)) if len(tracks) > 1 else [0.5]
        return {x.layer.name: ramp(share) for x, share in zip(tracks, shares, strict=True)}


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """At most so many of them, evenly spaced, with the first and the last."""
    places = np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)
    return [items[place] for place in places]


def position(step: Array | float) -> Array:
    """Where a step goes on a time axis, along which samples are then evenly spaced."""
    return np.log1p(np.divide(step, EVEN_STEPS))


def ticks(steps: int) -> list[tuple[int, str]]:
    """Round steps for such an axis, each with its label."""
    firsts = (1, 2, 5) if steps < 300 else (1, 3) if steps < 3000 else (1,)
    found, room = [0], position(steps) / 7
    for step in [first * 10**power for power in range(12) for first in firsts]:
        if step <= steps and position(step) - position(found[-1]) >= room:
            found.append(step)
    return [(step, re.sub("000k$", "M", re.sub("000$", "k", str(step)))) for step in found]
