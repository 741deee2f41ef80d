"""A watched run as a static figure, and as an animation."""

from __future__ import annotations

import io
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from ...extras import require
from ..palette import BLUE, FAINT, GREEN, INK, LINE, MUTED, NEGATIVE, ORIGIN, POSITIVE
from ..plots import add_legend, styled
from ..rendering import as_gif
from .findings import Finding
from .plane import Frame, Replay, signed_colours
from .samples import EVEN_STEPS, Record, position, spread, ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GIF_FRAMES, _MOST_RIDGES = 48, 8


def figure(record: Record, findings: list[Finding], replay: Replay | None, format: str) -> bytes:
    lines = [
        line for x in findings for line in textwrap.wrap(f"• {x}", 150, subsequent_indent="   ")
    ]
    heights = [0.5 + 0.19 * max(len(lines), 1), *[3.3] * (3 if replay else 2)]
    sheet = _sheet((12, sum(heights)))
    grid = sheet.add_gridspec(len(heights), 3, height_ratios=heights)
    words = sheet.add_subfigure(grid[0, :])
    title = record.summary()
    words.text(
        0.012, 1 - 0.1 / heights[0], title, size=14, weight="bold", va="top", parse_math=False
    )
    text, colour = "\n".join(lines or ["No findings."]), ORIGIN if lines else GREEN
    words.text(0.012, 1 - 0.42 / heights[0], text, color=colour, va="top", parse_math=False)

    axes = [styled(sheet.add_subplot(grid[1 + at // 3, at % 3])) for at in range(6)]
    _loss(axes[0], record)
    _by_layer(axes[1], record, "RMS gradient", "gradient_rms")
    _by_layer(axes[2], record, "update ÷ weights", "update_ratio")
    _by_layer(axes[3], record, "RMS activation", "activation_rms")
    _idle_units(axes[4], record)
    _ridges(axes[5], record, record.last_step)
    if replay is not None:
        frame = replay.frame(replay.steps[-1])
        _boundary(styled(sheet.add_subplot(grid[3, 0])), replay, frame)
        _network(sheet.add_subplot(grid[3, 1:]), frame, frame.largest_weight(), 2.6)
    file = io.BytesIO()
    sheet.savefig(file, format=format, dpi=110)
    return file.getvalue()


def animation(record: Record, replay: Replay | None) -> bytes:
    """The loss beside the decision boundary and the neurons, or else beside the layers' outputs."""
    sheet = _sheet((11, 4))
    axes = sheet.subplots(1, 3, width_ratios=[1, 1.55, 1] if replay else None)
    if replay is not None:
        steps, last = spread(replay.steps, _GIF_FRAMES), replay.frame(replay.steps[-1])
        _boundary(styled(axes[0]), replay, last)
    else:
        steps = spread(sorted({*record.sampled, record.last_step}), _GIF_FRAMES)
        _by_layer(styled(axes[1]), record, "RMS gradient", "gradient_rms")
    _loss(styled(axes[2]), record)
    cursors = [ax.axvline(1, color=INK, linewidth=1) for ax in axes[2 if replay else 1 :]]

    image, pictures = require("PIL.Image", extra="viz", purpose="Writing a GIF"), []
    for step in reversed(steps):  # The last one has the longest labels, so it fixes the layout.
        if replay is not None:
            frame = replay.frame(step)
            axes[0].images[0].set_data(frame.picture)
            axes[1].clear()
            _network(axes[1], frame, last.largest_weight(), 1.5)
        else:
            axes[0].clear()
            _ridges(styled(axes[0]), record, step)
        for cursor in cursors:
            cursor.set_xdata([step, step])
        axes[2].set_xlabel(f"step {step:,}")
        sheet.canvas.draw()
        sheet.set_layout_engine("none")
        pictures.append(image.fromarray(np.array(sheet.canvas.buffer_rgba())).convert("RGB"))
    return as_gif(pictures[::-1], [120] * (len(pictures) - 1) + [2500])


def _sheet(size: tuple[float, float]) -> Any:
    """A figure that pyplot does not know of, so that no notebook shows it a second time."""
    agg = require("matplotlib.backends.backend_agg", extra="viz", purpose="Drawing a run")
    from matplotlib.figure import Figure

    return agg.FigureCanvasAgg(Figure(size, dpi=80, layout="constrained")).figure


def _over_time(ax: Axes, record: Record, title: str) -> None:
    ax.set_xscale("function", functions=(position, lambda x: EVEN_STEPS * np.expm1(x)))
    ax.set_xticks(*zip(*ticks(record.last_step), strict=True))
    ax.set(xlim=(0, record.last_step), xlabel="step")
    ax.set_title(title, size=11)
    ax.grid(color=FAINT)
    ax.tick_params(which="minor", labelsize=7)


def _drawable(values: Any, *, log: bool) -> Any:
    """Matplotlib's axes overflow near the ends of the range of floats."""
    values = np.array(values, float)
    is_fit = (np.abs(values) < 1e100) & ((values > 1e-100) | (not log))
    return np.where(is_fit, values, np.nan)


def _loss(ax: Axes, record: Record) -> None:
    log = record.loss_spans_decades()
    losses = _drawable([*record.losses.values()], log=log)
    ax.plot([*record.losses], losses, color=BLUE, marker="." * (len(losses) < 20))
    ax.set_yscale("log" if log and np.isfinite(losses).any() else "linear")
    _over_time(ax, record, "loss")


def _by_layer(ax: Axes, record: Record, title: str, series: str) -> None:
    colours = record.layer_colours()
    named = spread(list(colours), 4)
    for track in record.tracks:
        name, values = track.layer.name, _drawable(track.series(series), log=True)
        if name in colours and np.isfinite(values).any():
            ax.plot(
                record.sampled, values, color=colours[name], label=_label(name) * (name in named)
            )
    _over_time(ax, record, title)
    _finish(ax, "0 in every layer")
    ax.set_yscale("log" if ax.lines else "linear")


def _idle_units(ax: Axes, record: Record) -> None:
    tracks = [track for track in record.tracks if track.idle_state]
    worst = sorted(tracks, key=lambda x: -np.nan_to_num(x.series(x.idle_state)[-1]))[:4]
    for track in tracks:
        name, shares = track.layer.name, 100 * track.series(track.idle_state)
        label = f"{_label(name)}, {track.idle_state}" * (track in worst)
        ax.plot(record.sampled, shares, color=record.layer_colours().get(name, LINE), label=label)
    ax.set_ylim(-3, 103)
    _over_time(ax, record, "dead or saturated units, %")
    _finish(ax, "no ReLU, tanh or sigmoid")


def _label(layer: str) -> str:
    """Short enough to leave the curves in view."""
    if len(layer) <= 12:
        return f"layer {layer}"
    return f" …{layer[-15:]}" if len(layer) > 16 else f" {layer}"


def _finish(ax: Axes, if_empty: str) -> None:
    if ax.get_legend_handles_labels()[0]:
        add_legend(ax)
    elif not ax.lines:
        ax.text(0.5, 0.5, if_empty, color=MUTED, ha="center", transform=ax.transAxes)


def _ridges(ax: Axes, record: Record, step: int) -> None:
    """A histogram of each layer's outputs. Each has its own range, which stands beside it."""
    colours = record.layer_colours()
    tracks = [x for x in record.tracks if x.units and (x.activation or x.layer.name in colours)]
    tracks = spread(tracks, _MOST_RIDGES)
    sample = max(int(np.searchsorted(record.sampled, step, "right")) - 1, 0)
    for row, track in enumerate(tracks):
        if (found := track.readings[sample].activations) is not None:
            heights = 0.8 * found.counts / found.counts.max() - row
            edges, colour = np.linspace(0, 1, len(heights) + 1), colours.get(track.layer.name, LINE)
            ax.stairs(heights, edges, baseline=-row, fill=True, color=colour)
            for x, side, end in ((-0.02, "right", found.low), (1.02, "left", found.high)):
                ax.text(x, -row, f"{end:.2g}".replace("-", "−"), ha=side, size=8, color=MUTED)
    ax.set(xlim=(-0.22, 1.22), ylim=(0.9 - max(len(tracks), 1), 1), xticks=[])
    names = [", ".join(filter(None, [_label(x.layer.name), x.activation])) for x in tracks]
    ax.set_yticks(0.3 - np.arange(len(tracks)), names, parse_math=False)
    ax.set_title("activations, each in its own range", size=11)
    ax.spines[["left", "bottom"]].set_visible(False)


def _boundary(ax: Axes, replay: Replay, frame: Frame) -> None:
    (left, bottom), (right, top) = replay.lows, replay.highs
    extent = left, right, bottom, top
    ax.imshow(frame.picture, extent=extent, aspect="auto", interpolation="bilinear")
    size = float(np.clip(300 / len(replay.points) ** 0.5, 10, 80))
    x, y = replay.points.T
    ax.scatter(x, y, s=size, c=replay.point_colours(), edgecolors=INK, linewidths=0.3)
    ax.set_xlabel(replay.axis_names[0], parse_math=False)
    ax.set_ylabel(replay.axis_names[1], parse_math=False)
    ax.set_title("the model's output", size=11)
    for colour, meaning in replay.key()[:_MOST_RIDGES]:
        ax.plot([], [], "o", color=colour, label=f" {meaning}")
    add_legend(
        ax,
        loc="upper center",
        bbox_to_anchor=(0.5, -0.17),
        ncols=4,
        frameon=False,
        handlelength=0.5,
        columnspacing=1,
    )


def _network(ax: Axes, frame: Frame, largest_weight: float, aspect: float) -> None:
    columns = frame.columns
    rows = max(len(column.maps) for column in columns)
    gap = max(2.4, aspect * (rows + 1.3) / len(columns))
    font: Any = {"size": 8 if len(columns) < 6 else 6, "parse_math": False}

    def middle(column: int, row: int) -> tuple[float, float]:
        return gap * column, (len(columns[column].maps) - 1) / 2 - row

    for at, column in enumerate(columns):
        title = f"{column.title}\n{column.count}"
        ax.text(gap * at, rows / 2 + 0.05, title, ha="center", va="bottom", **font)
        for row, values in enumerate(column.maps):
            x, y = middle(at, row)
            box = (x - 0.43, x + 0.43, y - 0.43, y + 0.43)
            ax.imshow(signed_colours(values), extent=box, interpolation="bilinear", zorder=3)
            outline = np.take(box, [0, 1, 1, 0, 0]), np.take(box, [2, 2, 3, 3, 2])
            ax.plot(*outline, color=MUTED, linewidth=0.6, zorder=4)
        if column.weights is None:
            continue
        for (to, source), weight in np.ndenumerate(column.strengths(largest_weight)):
            (x0, y0), (x1, y1), t = middle(at - 1, source), middle(at, to), np.linspace(0, 1, 16)
            curve = x0 + 0.43 + t * (x1 - x0 - 0.86), y0 + (y1 - y0) * t * t * (3 - 2 * t)
            colour, size = POSITIVE if weight > 0 else NEGATIVE, abs(weight)
            ax.plot(*curve, color=colour, linewidth=0.3 + 3 * size, alpha=0.25 + 0.7 * size)
    ax.set(xlim=(-gap / 3, gap * (len(columns) - 2 / 3)), ylim=(-rows / 2, rows / 2 + 1.3))
    ax.set_axis_off()
