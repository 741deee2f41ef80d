"""A loop over flat lists of arrays, Tensors and numbers, taken one step at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.conversion import value_of
from ...core.mode import Observer
from ...core.tensor import Tensor, wrap
from ...ops.kinds import made_from
from ...ops.modes import listening
from ...ops.slots import is_computed, node_of
from ...ops.stand_ins import actual
from ...ops.structure.indexing import read
from ...ops.views import array_to_keep

Leaves = list[Any]


@dataclass(frozen=True)
class Loop:
    """`step(carry, x)` gives the next carry and a row of each result, for each row of some `xs`."""

    step: Callable[[Leaves, Leaves], tuple[Leaves, Leaves]]
    length: int
    name: str  # Of the public function, for messages.
    code: Any = None  # The user's functions and objects that `step` calls on.
    reverse: bool = False
    count: Any = None
    """If given, only so many rows are used. It may differ from call to call of a program."""
    is_while: bool = False
    """If so, it also ends once the first of the carry is false. It has no derivative as a whole."""

    @property
    def rows(self) -> range:
        rows = range(self.length if self.count is None else int(actual(self.count)))
        return rows[::-1] if self.reverse else rows

    @property
    def is_open_ended(self) -> bool:
        """Such a loop is a solver's, which promises no number of calls."""
        return self.is_while or self.count is not None


class LoopTracer(Observer):
    """How `tg.jit` takes a loop over."""

    @property
    def is_recording(self) -> bool:
        raise NotImplementedError

    def run(self, loop: Loop, carry: Leaves, xs: Leaves) -> tuple[Leaves, Leaves]:
        raise NotImplementedError

    def call_once(self, name: str, code: Any, call: Callable[[], Any]) -> Any:
        """Make a call, and stop recording if it has effects, for which trials would count."""
        raise NotImplementedError


def loop_tracer() -> LoopTracer | None:
    """The one that is recording a program, if any is."""
    return next((tracer for tracer in listening(LoopTracer) if tracer.is_recording), None)


def run_loop(loop: Loop, carry: Leaves, xs: Leaves) -> tuple[Leaves, Leaves]:
    """The last carry, and the stacked results."""
    tracer = loop_tracer()
    return tracer.run(loop, carry, xs) if tracer else Steps(loop, carry, xs).finish()


class Steps:
    """A loop under way."""

    def __init__(self, loop: Loop, carry: Leaves, xs: Leaves) -> None:
        self.loop, self.carry, self.xs = loop, carry, xs
        self.ys: list[Leaves] = []  # Of each step so far.

    def row(self, number: int) -> Leaves:
        return [read(x, index=(number,)) if isinstance(x, Tensor) else x[number] for x in self.xs]

    def take(self, carry: Leaves, x: Leaves) -> None:
        self.carry, y = self.loop.step([*map(own, carry)], [*map(own, x)])
        self.ys.append([*map(own, y)])

    def finish(self) -> tuple[Leaves, Leaves]:
        """Take the steps that are left, and give the last carry and the stacked results."""
        for number in self.loop.rows[len(self.ys) :]:
            if self.loop.is_while and not self.carry[0]:
                break
            self.take(self.carry, self.row(number))
        return [*map(own, self.carry)], self.stacked()

    def stacked(self) -> Leaves:
        rows = self.ys[::-1] if self.loop.reverse else self.ys
        if self.loop.count is not None:
            rows = rows + [[*map(np.zeros_like, rows[0])]] * (self.loop.length - len(rows))
        return [np.stack(column) for column in zip(*rows, strict=True)]


def own(x: Any) -> Any:
    """A copy in C order, so that a step which updates it in place changes nothing else."""
    if not isinstance(x, Tensor):
        return x.copy() if isinstance(x, np.ndarray) else x
    is_leaf = x.is_recorded and not is_computed(x)  # Which cannot be updated in place.
    if is_leaf or not value_of(x).flags.c_contiguous:
        return x.clone()
    copy = wrap(array_to_keep(x), node_of(x), x._tensor_class)
    return copy if copy.requires_grad else made_from([x], copy)
