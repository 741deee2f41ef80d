"""Finding a step that stands for all the steps of a loop.

The first steps are ordinary ones, so the Python loop can go on from them if there is none.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.node import Node, clock
from ...core.passes import hooks_of
from ...ops.random import drawing_from
from ...ops.slots import node_of
from ...transforms.loops.stepping import Leaves, Loop, LoopTracer, Steps, own
from ...transforms.recomputation import is_recomputing
from ...transforms.subgraph import Subgraph
from ..numpy_backend.source import Executable
from ..program import Program
from ..tracing.recorder import Recorder, at_line
from .body import Body, CannotRoll
from .closure import Closure
from .forms import Form
from .gradient import RolledLoop, Use
from .noise import Noting, with_noise

Results = tuple[Leaves, Leaves]
"""The last carry, and the stacked ys."""

MOST_UNROLLED = 5_000
"""In statements. A longer loop that cannot be rolled leaves the whole call uncompiled."""


class Roller(LoopTracer):
    def __init__(self, recorder: Recorder, back_end: Callable[[Program], Executable]) -> None:
        self._recorder, self._back_end = recorder, back_end
        self.recomputed_ops = 0  # Those inside `tg.recompute`, whose results are not to be kept.

    def computed(self, op: Any, inputs: Any, options: Any, result: Any) -> None:
        self.recomputed_ops += is_recomputing()

    @property
    def is_recording(self) -> bool:
        return self._recorder.is_recording

    def run(self, loop: Loop, carry: Leaves, xs: Leaves) -> Results:
        steps, recorder = Steps(loop, carry, xs), self._recorder
        if loop.length < 2 and not loop.is_open_ended:
            return steps.finish()
        length = len(recorder.statements)
        try:
            return _Attempt(self, steps, Body(recorder, self._back_end)).roll()
        except CannotRoll as error:
            per_step = (len(recorder.statements) - length) / max(len(steps.ys), 1)
            if loop.is_open_ended or per_step * loop.length > MOST_UNROLLED:
                recorder.stop(_reason(loop.name, error))
        were_trials = loop.is_open_ended and not (loop.is_while and len(steps.ys) == 1 and carry[0])
        return (Steps(loop, carry, xs) if were_trials else steps).finish()

    def call_once(self, name: str, code: Any, call: Callable[[], Any]) -> Any:
        try:
            closure = Closure(code)
        except CannotRoll as error:
            self._recorder.stop(_reason(name, error))
            return call()
        with drawing_from(noting := Noting()):
            result = call()
        try:
            closure.check_unchanged()
            if noting.has_drawn:
                raise CannotRoll("draws random numbers", "Draw them beforehand")
        except CannotRoll as error:
            self._recorder.stop(_reason(name, error))
        return result


def _reason(name: str, error: CannotRoll) -> str:
    what, remedy = error.args
    return at_line(f"calls tg.{name} with a function that {what}", remedy)


@dataclasses.dataclass
class _Step:
    """One of the first steps, and its place in the graph."""

    inputs: Leaves  # The carry and the rows.
    outputs: Leaves  # The next carry and the ys.
    closure: list[Node]  # The other recorded values that it uses.
    uses: list[set[Use]]  # For each output, the recorded inputs that it depends on.


class _Attempt:
    def __init__(self, roller: Roller, steps: Steps, body: Body) -> None:
        self._roller, self._steps, self._body = roller, steps, body
        self._closure = Closure(steps.loop.code)
        self._first = [*map(own, steps.carry)]  # A copy, which the backward pass reads later.
        self._taken: list[_Step] = []
        self._recomputed_ops = roller.recomputed_ops

    def roll(self) -> Results:
        """Take steps until one leaves the carry in the form in which it found it, and repeat that.

        At first the carry may be a Python number, a constant, or the same for all of a `vmap`.
        """
        steps = self._steps
        rows, is_open_ended = steps.loop.rows, steps.loop.is_open_ended
        for number in range(len(steps.carry) + 3):
            if number == len(rows) and not is_open_ended:
                return steps.finish()
            before, noting = [*map(Form.of, steps.carry)], Noting()
            with drawing_from(noting):
                self._take(rows[0 if is_open_ended else number])
            if noting.has_drawn:
                if number or is_open_ended or not noting.can_repeat:
                    raise CannotRoll(
                        "draws random numbers in a way that may differ from step to step",
                        "Draw them beforehand",
                    )
                steps.loop, noise = with_noise(steps.loop, noting)
                steps.xs = [*steps.xs, noise]
            elif [*map(Form.of, steps.carry)] == before:
                if self._stands_for_all():
                    return self._repeat()
                if not is_open_ended:
                    return self._roll_the_rest()
        raise CannotRoll(
            "keeps changing the dtypes in the carry, or which parts of it need a gradient",
            "Keep each part in its place",
        )

    def _take(self, row: int) -> None:
        steps, carries = self._steps, len(self._first)
        given = [*steps.carry, *steps.row(row)]
        forms = [*map(Form.of, given)]
        # Each gets a node of its own, since the step may also close over the very same Tensor.
        nodes = [node_of(x.clone()) if Form.of(x).is_recorded else None for x in given]
        with self._body.step([*map(Form.bare, forms, given)]) as arrays:
            inputs, since = [*map(Form.dressed, forms, arrays, nodes)], next(clock)
            steps.take(inputs[:carries], inputs[carries:])
        self._closure.check_unchanged()
        outputs = [*steps.carry, *steps.ys[-1]]
        graph = Subgraph([x if Form.of(x).is_recorded else None for x in outputs], since)
        if any(hooks_of(x) or (x.op and x.owner) for x in (*graph.nodes, *filter(None, nodes))):
            raise CannotRoll("adds a hook to a Tensor, or retains its gradient", "Do that outside")
        uses = [
            {nodes.index(x) if x in nodes else x for x in each} for each in graph.dependencies()
        ]
        closure = [node for node in graph.sources if node not in nodes]
        self._taken.append(_Step(inputs, outputs, closure, uses))

    def _forms_of_ys(self) -> list[tuple[Form, ...]]:
        """For each y, its form at each step so far."""
        return [*zip(*[map(Form.of, y) for y in self._steps.ys], strict=True)]

    def _stands_for_all(self) -> bool:
        """Whether the latest step would have given the earlier steps' results, dtypes included."""
        are_alike = [
            np.result_type(*[x.dtype for x in y]) == y[-1].dtype for y in self._forms_of_ys()
        ]
        latest, first = (map(Form.of, carry) for carry in (self._steps.carry, self._first))
        return all(are_alike) and all(map(Form.can_hold, latest, first))

    def _roll_the_rest(self) -> Results:
        """Keep the steps so far, in which the carry had other dtypes."""
        steps = self._steps
        loop, done = steps.loop, len(steps.ys)
        if done == loop.length:
            return steps.finish()
        rest = slice(-done) if loop.reverse else slice(done, None)
        shorter = dataclasses.replace(loop, length=loop.length - done)
        carry, ys = self._roller.run(shorter, steps.carry, [x[rest] for x in steps.xs])
        pairs = zip(steps.stacked(), ys, strict=True)
        return carry, [np.concatenate(pair[::-1] if loop.reverse else pair) for pair in pairs]

    def _repeat(self) -> Results:
        """Run the latest step as the whole loop, and give the results their place in the graph."""
        loop, first, taken = self._steps.loop, self._first, self._taken
        xs = [*map(own, self._steps.xs)]
        carries, forms = len(first), [*map(Form.of, taken[-1].outputs)]
        is_recorded = [form.is_recorded for form in forms[:carries]]
        is_recorded += [any(x.is_recorded for x in y) for y in self._forms_of_ys()]
        if any(is_recorded) and loop.is_while:
            raise CannotRoll(
                "uses a Tensor that needs a gradient at some steps only",
                "Use np.where in place of `if`",
            )
        # The backward loop starts each step from its carry. What it never reads is dropped later.
        kept = taken[-1].inputs[:carries] if any(is_recorded) else []
        all_forms = [*forms, *forms[: len(kept)]]
        self._body.close(map(Form.bare, all_forms, [*taken[-1].outputs, *kept]))
        sequences = [Form.of(x).bare_rows(x) for x in xs]
        may_save = self._roller.recomputed_ops == self._recomputed_ops
        arrays = self._body.repeat(loop, [*map(Form.bare, forms, first)], sequences, may_save)
        results = [
            *map(Form.dressed, forms[:carries], arrays),
            *map(Form.dressed_rows, all_forms[carries:], arrays[carries:]),
        ]
        results, stacks = results[: len(forms)], results[len(forms) :]
        if any(is_recorded):
            sources = [*{node: None for step in taken for node in step.closure}]
            uses = [set[Use]().union(*each) for each in zip(*[x.uses for x in taken], strict=True)]
            saved = self._closure, stacks, taken[-1].inputs, uses
            results = RolledLoop(loop, first, xs, sources, *saved).record(results, is_recorded)
        return results[:carries], results[carries:]
