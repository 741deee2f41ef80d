"""Noting, during a trace, which values of the program a watcher would read."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from ...core.conversion import value_of
from ...core.mode import Observer, Options, Run, current_mode
from ...core.node import Node
from ...ops.stand_ins import Proxy, actual
from ...ops.trees import map_leaves
from .. import calls
from ..program import Value
from .dispatch import attempt
from .recorder import Recorder
from .track import actuals


class StepWatcher(Protocol):
    """What a compiled step needs of a watcher, since it has no modules or passes to report."""

    model: Any
    countdown: int
    """While it is positive, steps need only be counted."""

    def read(self, root: Node, grads: dict[Node, Any], model_input: Any) -> Any:
        """The arrays of a pass that a sample is made of, in any nesting. None if it is no step.

        The nesting has the root's value as `.loss`. It computes nothing, so a trace can run it.
        """

    def wants_sample(self) -> bool:
        """Ask before a step, if `countdown` has run out. It may start `countdown` again."""

    def sample(self, arrays: Any) -> None:
        """Take what `read` gives for the coming step, before its update."""

    def count(self, steps: int, total_loss: Any) -> None:
        """Steps have been taken. `total_loss` is None if it is not known."""

    def check(self, root: Node, grads: dict[Node, Any], real: Callable[[Any], Any]) -> None:
        """Look for a NaN or an infinity in the coming step. `real` gives a traced array's data."""


class Tap(Observer):
    """Stands between a traced step and a watcher."""

    def __init__(self, watcher: StepWatcher, recorder: Recorder) -> None:
        self.watcher, self._recorder = watcher, recorder
        self.steps = 0
        self.values: Any = None
        """What the watcher reads of the first step, with a Value for each traced array."""
        self.loss_position: int | None = None
        """Which of the program's outputs is that step's loss, if any is."""
        self._input: Any = None
        self._loss_check: list[Value] = []

    def module(self, module: Any, run: Run, args: Sequence[Any], options: Options) -> Any:
        if module is self.watcher.model and current_mode().recording:
            self._input = value_of(args[0]) if len(args) == 1 else None
        return run(*args, **options)

    def propagated(self, root: Node, seed: Any, grads: Any, targets: Any, met_nan: bool) -> None:
        watcher, recorder = self.watcher, self._recorder
        if (arrays := watcher.read(root, grads, self._input)) is None:
            return
        self.steps += 1
        if self.steps == 1 and recorder.is_recording:
            attempt(recorder, self._note, arrays)
        with recorder.paused():
            watcher.check(root, grads, actual)
            if watcher.countdown <= 0 and watcher.wants_sample():
                watcher.sample(actuals(arrays))
            watcher.count(1, actual(arrays.loss))

    def _note(self, arrays: Any) -> None:
        self.values = map_leaves(lambda x: x._track.value if isinstance(x, Proxy) else x, arrays)
        # The first call with a loss that is not finite then leads to a trace, and to `check`.
        if isinstance(arrays.loss, Proxy):
            length = len(self._recorder.statements)
            bool(np.isfinite(arrays.loss))
            self._loss_check = [*self._recorder.statements][length:]

    def finish(self, outputs: list[Value]) -> None:
        """A loss that is no output may not be computed at all, so its check would cost time."""
        loss = self.values and self.values.loss
        copies = (calls.ITEM, calls.CONVERT, calls.RESHAPE)
        for position, value in enumerate(outputs):
            while value is not loss and value.call in copies:
                value = value.args[0]
            if value is loss:
                self.loss_position = position
                return
        for value in self._loss_check:
            del self._recorder.statements[value]
