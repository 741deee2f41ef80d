"""Noting, during a trace, which values of the program a watcher would read."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from ...core.conversion import value_of
from ...core.mode import Observer, Options, Run, current_mode
from ...core.node import Node
from ...ops.trees import map_leaves
from .. import calls
from ..program import Value
from .state import State
from .traced import Traced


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
    """Stands in for a watcher while a function is traced."""

    def __init__(self, watcher: StepWatcher, state: State) -> None:
        self.watcher, self._state = watcher, state
        self.steps = 0
        self.values: Any = None
        """What the watcher reads of the first step, with a Value for each traced array."""
        self.loss_position: int | None = None
        """Which of the program's outputs is that step's loss, if any is."""
        self._input: Any = None
        self._loss_check: list[Value] = []

    def module(self, module: Any, run: Run, args: Sequence[Any], options: Options) -> Any:
        if module is self.watcher.model and current_mode().recording:
            self._input = _as_value(value_of(args[0])) if len(args) == 1 else None
        return run(*args, **options)

    def propagated(self, root: Node, seed: Any, grads: Any, targets: Any, met_nan: bool) -> None:
        with self._state.reach.busy:
            if (arrays := self.watcher.read(root, grads, self._input)) is None:
                return
            self.watcher.check(root, grads, _example)
            self.steps += 1
            if self.steps == 1:
                self.values = map_leaves(_as_value, arrays)
                self._expect_a_finite_loss(arrays.loss)

    def _expect_a_finite_loss(self, loss: Any) -> None:
        """The first call with another loss then leads to a trace, where `check` sees its cause."""
        if type(loss) is Traced:
            statements = self._state.recorder.statements
            length = len(statements)
            bool(np.isfinite(loss))
            self._loss_check = statements[length:]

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
        statements = self._state.recorder.statements
        statements[:] = [value for value in statements if value not in self._loss_check]


def _as_value(x: Any) -> Any:
    return x.value if type(x) is Traced else x


def _example(x: Any) -> Any:
    return x.last_example if type(x) is Traced else x
