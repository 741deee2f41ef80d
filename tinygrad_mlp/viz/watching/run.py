"""`watch`, and the run that it records."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ... import nn
from ...core.conversion import Array
from ...core.errors import warn
from ...core.mode import current_mode, use_mode
from ..numbers import counted, listed
from ..page.document import inline
from ..page.history import history_page
from ..rendering import save_file
from .figure import animation, figure
from .findings import Finding
from .plane import Plane, Replay
from .recorder import Recorder
from .rules import findings_of
from .samples import Record

_SUFFIXES = (".html", ".png", ".svg", ".pdf", ".gif")
_COLUMNS = ("activation_rms", "dead", "saturated", "weight_rms", "gradient_rms", "update_ratio")


class Run:
    """What `watch` has recorded. It prints as its findings, and a notebook shows its page."""

    def __init__(self, recorder: Recorder) -> None:
        self._source: Recorder | Record = recorder
        self._plane = recorder.plane

    @property
    def steps(self) -> int:
        """How many backward passes have reached the model's parameters."""
        return self._record().steps

    @property
    def findings(self) -> list[Finding]:
        """What is wrong with the training, gravest first. Each prints as a sentence."""
        return findings_of(self._record())

    def table(self) -> dict[str, Array]:
        """Columns for `pandas.DataFrame`, with a row for each sampled step and each layer."""
        record = self._record()
        names, steps = [track.layer.name for track in record.tracks], record.sampled
        losses = [record.losses.get(step, np.nan) for step in steps]
        columns = {
            "step": np.repeat(np.array(steps, int), len(names)),
            "layer": np.tile(names, len(steps)),
            "loss": np.repeat(losses, len(names)),
        }
        for name in _COLUMNS:
            columns[name] = np.stack([track.series(name) for track in record.tracks], 1).ravel()
        return columns

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write what the suffix names: the .html page, a .png, .svg or .pdf figure, or a .gif."""
        return save_file(path, _SUFFIXES, self._content)

    def _content(self, suffix: str) -> bytes:
        record = self._record()
        if not record.sampled:
            raise ValueError("no step has been recorded. Train the model inside the with block.")
        if suffix == ".gif":
            return animation(record, self._replay())
        parts = record, findings_of(record), self._replay()
        return history_page(*parts).encode() if suffix == ".html" else figure(*parts, suffix[1:])

    def _record(self) -> Record:
        return self._source if isinstance(self._source, Record) else self._source.record()

    def _replay(self) -> Replay | None:
        try:
            replay = Replay(self._plane) if self._plane.states else None
        except Exception as error:  # The rest of the record is still worth seeing.
            warn(
                "the decision boundary is left out, because the model does not run on a batch of "
                f"points of shape (n, 2): {type(error).__name__}: {error}"
            )
            return None
        if replay is not None and replay.unmatched:
            warn(
                f"the points labelled {listed([*map(repr, replay.unmatched)])} are grey, since "
                "the training did not show which output stands for them. List the labels in the "
                "order of the outputs: viz.watch(model, x, y, classes=[...])."
            )
        return replay

    def _repr_html_(self) -> str | None:
        if not self._record().sampled:
            return None
        return inline(self._content(".html").decode(), "Training", 720)

    def __repr__(self) -> str:
        record, findings = self._record(), self.findings
        verdict = counted(len(findings), "finding") if findings else "no findings"
        lines = [f"{record.summary()}: {verdict if record.steps else 'nothing was recorded'}."]
        return "\n".join(lines + [f"- {finding}" for finding in findings])


@contextlib.contextmanager
def watch(
    model: nn.Module,
    x: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    classes: Iterable[Any] | None = None,
) -> Iterator[Run]:
    """Record how `model` trains inside a `with` block, by `tg.fit` or any loop, compiled or not.

    It changes no weight and no random number. For a model of points in the plane, the pictures
    also replay its decision boundary, under points from its batches, or under `x` and `y`.
    `classes` lists the labels of `y` in the order of the model's outputs. Without it, a name goes
    with the target that the loss got for the same points.

    >>> model = nn.Linear(3, 1)
    >>> with watch(model) as run:
    ...     model(np.ones(3)).sum().backward()
    >>> run.steps
    1
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"watch takes an nn.Module, not {type(model).__name__}.")
    if not model.named_parameters():
        raise ValueError(f"{type(model).__name__} has no parameters, so there is nothing to watch.")
    if (x is None) != (y is None):
        raise ValueError("give both the points x and their labels y, or neither.")
    if classes is not None and y is None:
        raise ValueError("classes orders the labels in y, so give x and y too.")
    recorder = Recorder(model, Plane(model, x, y, classes))
    run: Any = Run(recorder)
    try:
        with use_mode(watchers=(*current_mode().watchers, recorder)):
            yield run
    finally:
        run._source = recorder.finish()  # noqa: SLF001
    if not run.steps:
        warn(
            "watch saw no backward pass that reached this model's parameters. Train the model "
            "itself inside the block, in the same thread, and look for a .detach() or no_grad "
            "between it and the loss."
        )
