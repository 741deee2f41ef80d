"""The page of a watched run, as data for its script."""

import base64
import dataclasses
import io
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...core.conversion import Array
from ...extras import require
from ..palette import NEGATIVE, POSITIVE
from ..watching.findings import Finding
from ..watching.plane import MOST_NEURONS, NEURON_SIZE, Frame, Replay, signed_colours
from ..watching.samples import EVEN_STEPS, Distribution, Record, Track, spread, ticks
from .document import page
from .terms import Json

_MOST_BYTES = 4_000_000  # A notebook's escaping adds to it, and the whole must stay under 5 MB.
_MOST_PLANE_FRAMES = 100
_GUIDE = (
    "Below, a line is the median, and its bands hold 50% and 96% of the values. The histogram is "
    "of the present step. Time axes give more room to the early steps."
)


def history_page(record: Record, findings: list[Finding], replay: Replay | None) -> str:
    """If it comes out too large, it is made again with half the samples."""
    frames = [*map(replay.frame, spread(replay.steps, _MOST_PLANE_FRAMES))] if replay else []
    title = record.summary()
    count = len(record.sampled)
    while True:
        picks = spread(range(len(record.sampled)), count)
        sampled = [record.sampled[index] for index in picks]
        colours = record.layer_colours()
        data = {
            "title": title,
            "guide": _GUIDE,
            "brokeAt": record.not_finite and record.not_finite.step,
            "findings": [{**dataclasses.asdict(x), "headline": x.headline} for x in findings],
            "steps": record.last_step,
            "evenSteps": EVEN_STEPS,
            "ticks": ticks(record.last_step),
            "sampled": sampled,
            "frames": sorted({*sampled, record.last_step}),
            "loss": {
                "steps": list(record.losses),
                "values": _rounded(record.losses.values()),
                "isLog": record.loss_spans_decades(),
            },
            "layers": [_layer(x, picks, colours.get(x.layer.name)) for x in record.tracks],
            "plane": replay and _plane(replay, spread(frames, count)),
        }
        text = page("history", title, data)
        if len(text.encode()) <= _MOST_BYTES or count <= 2:
            return text
        count = max(count // 2, 2)


def _rounded(values: Iterable[float]) -> list[float | None]:
    """JSON has no NaN."""
    rounded = (float(f"{value:.3g}") for value in values)
    return [value if math.isfinite(value) else None for value in rounded]


def _layer(track: Track, picks: Sequence[int], colour: str | None) -> Json:
    def series(name: str) -> list[float | None]:
        return _rounded(track.series(name)[picks])

    def over_time(name: str) -> Json:
        samples = [_distribution(getattr(track.readings[index], f"{name}s")) for index in picks]
        return {"samples": samples, "rms": series(f"{name}_rms")}

    facts = [track.layer.type_name, str(track.layer.weight.shape), track.activation]
    return {
        "name": track.layer.name,
        "facts": ", ".join(filter(None, facts)),
        "colour": colour,
        **{f"{name}s": over_time(name) for name in ("activation", "weight", "gradient")},
        "update": series("update_ratio"),
        "idle": {"name": idle, "shares": series(idle)} if (idle := track.idle_state) else None,
    }


def _distribution(found: Distribution | None) -> list[Any] | None:
    """Its quantiles, its range, and each bar's height as a digit in base 36."""
    if found is None:
        return None
    heights = np.ceil(35 * (found.counts / found.counts.max())).astype(int).tolist()
    bars = "".join("0123456789abcdefghijklmnopqrstuvwxyz"[height] for height in heights)
    return [_rounded(found.quantiles.clip(-1e308, 1e308)), *_rounded([found.low, found.high]), bars]


def _plane(replay: Replay, frames: list[Frame]) -> Json:
    shares = np.round((replay.points - replay.lows) / (replay.highs - replay.lows), 3).tolist()
    colours, largest = replay.point_colours(), frames[-1].largest_weight()
    return {
        "points": [[x, round(1 - y, 3), c] for (x, y), c in zip(shares, colours, strict=True)],
        "limits": [_rounded(replay.lows), _rounded(replay.highs)],
        "axes": replay.axis_names,
        "key": replay.key(),
        "signs": [NEGATIVE, POSITIVE],
        "neuronSize": NEURON_SIZE,
        "columns": [
            {"title": column.title, "count": column.count, "shown": len(column.maps)}
            for column in frames[-1].columns
        ],
        "frames": [
            {
                "step": frame.step,
                "picture": _png(frame.picture),
                "neurons": _png(_sheet(frame)),
                "weights": [
                    None if x.weights is None else (99 * x.strengths(largest)).astype(int).tolist()
                    for x in frame.columns
                ],
            }
            for frame in frames
        ],
    }


def _sheet(frame: Frame) -> Array:
    """All the neurons' maps in one picture, with a column for each layer."""
    sheet = np.zeros((MOST_NEURONS, NEURON_SIZE, len(frame.columns), NEURON_SIZE))
    for number, column in enumerate(frame.columns):
        sheet[: len(column.maps), :, number] = column.maps
    return signed_colours(sheet.reshape(MOST_NEURONS * NEURON_SIZE, -1))


def _png(pixels: Array) -> str:
    image = require("PIL.Image", extra="viz", purpose="Replaying a decision boundary")
    file = io.BytesIO()
    image.fromarray(pixels).quantize().save(file, "png")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
