"""Following the engine's ops during a trace."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core.conversion import Mapped, all_examples, value_of
from ...core.mode import Options, Run, use_mode
from ...core.node import Node, clock
from ...core.passes import hooks_in_use
from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ...ops.custom import Isolated, is_adapted
from ...ops.hooks import HookObserver, of_holder
from ...ops.random import Stream, drawing_from
from ...ops.slots import node_of, owner_of
from ...ops.trees import leaves
from ..guarding.libraries import is_predictable
from ..program import JitError
from .recorder import refusal, uncompilable
from .state import State
from .traced import Traced, lift, record_unknown
from .watching import reporting_to


class OpTracer(HookObserver):
    """Marks the phases of a step, names its values, and handles ops that cannot be traced."""

    def __init__(self, state: State, examples: Stream) -> None:
        self.state, self.examples = state, examples
        self.recorder = state.recorder
        self._opaque: set[Primitive] = set()  # The custom ops that the program calls as they are.
        # Nodes are numbered as they are made, so a lower number is from before this call.
        self.first_order = next(clock)

    def forward(self, op: Primitive, run: Run, args: Sequence[Any], options: Options) -> Any:
        return self._trace_or_record(op, op.forward, run, args, options)

    def rule(self, node: Node, run: Run, args: Sequence[Any], options: Options, at: int) -> Any:
        assert node.op is not None
        self.recorder.phase = "backward"
        grad, out = map(value_of, args[:2])
        if type(grad) is Traced and type(out) is Traced and out.value.name:
            grad.value.name = grad.value.name or f"grad_{out.value.name}"
        rule = node.op.rules[0 if node.op.variadic else at]
        return self._trace_or_record(node.op, rule, run, args, options)

    def _trace_or_record(
        self, op: Primitive, function: Any, run: Run, args: Sequence[Any], options: Options
    ) -> Any:
        """Trace the NumPy calls inside `function` or, failing that, record it as one opaque call.

        `run` calls `function` through any observers that the traced code has entered.
        """
        recorder, reach = self.recorder, self.state.reach
        # Either of these leads to further ops or rules, on traced arrays.
        if any(isinstance(x, Tensor | Mapped) for x in leaves([args, options])):
            return run(*args, **options)

        args = [lift(recorder, x) if type(x) is np.ndarray else x for x in args]
        if is_adapted(op):  # The program calls it each time, so what it reads needs no guards.
            with reach.busy, reporting_to(None), use_mode(observers=()):
                return record_unknown(function, args, options)
        length, refused_before = len(recorder.statements), recorder.refusal
        mark, reads = reach.mark(), reach.attributes.reads_of_written
        # A custom op's forward function may save things for its rules, so those run after it.
        if op not in self._opaque or not any(type(x) is Traced for x in leaves(list(args))):
            try:
                result = run(*args, **options)
                if recorder.refusal is refused_before:
                    return result
            except (JitError, TypeError, AttributeError, ValueError):
                if not any(type(x) is Traced for x in leaves([args, options])):
                    raise
        # It needs real arrays, so undo the attempt. An error that tracing did not cause is raised
        # again by the call below.
        del recorder.statements[length:]
        recorder.refusal = refused_before
        with reporting_to(None), use_mode(observers=()), drawing_from(self.examples):
            result = record_unknown(function, args, options)
        is_custom = isinstance(function, Isolated) or not is_predictable(function)
        if is_custom and len(recorder.statements) > length:
            self._left_to_the_program(op, mark, reach.attributes.reads_of_written > reads)
        return result

    def _left_to_the_program(self, op: Primitive, mark: list[int], reads_a_write: bool) -> None:
        """The program calls a custom op each time, out of step with any Python around it."""
        reach = self.state.reach
        self._opaque.add(op)
        with reach.busy:
            if reads_a_write or reach.has_changes or reach.has_written_since(mark):
                raise uncompilable(
                    f"it changes a variable or attribute before or inside {op.name}, an op that "
                    "needs real arrays. Give the op all that it uses as inputs and options"
                )
            if id(op) in reach.objects:  # It reads its settings at each call, so needs no guards.
                reach.forget_since(mark)

    def computed(self, op: Primitive, inputs: Any, options: Any, result: Tensor) -> None:
        value = all_examples(value_of(result)).value
        if self.recorder.phase == "update" and node_of(result) is not None:
            self.recorder.phase = "forward"  # A second pass begins, which this op belongs to.
            value.phase = "forward"
        if self.recorder.phase == "forward":
            value.name = value.name or self.recorder.numbered(op.name)

    def propagated(
        self, root: Node, seed: Any, grads: dict[Node, Any], targets: Any, met_nan: bool
    ) -> None:
        self.recorder.phase = "update"
        if any(node.op is not None and node.order < self.first_order for node in grads):
            raise refusal(
                "a backward pass through a graph from before the call",
                "Compute that part inside the function, or .detach() it.",
            )
        self._guard_hooks([node for node in grads if node.op is None])

    def hooked(self, hook: Callable[..., Any], leaf: Tensor | None, is_called: bool) -> None:
        self.state.has_run_hooks |= is_called
        if leaf is None or id(leaf) in self.state.tensors.created:
            return
        if not is_called:
            raise uncompilable("it adds or removes a hook of a parameter. Do that outside")
        with self.state.reach.busy:
            self.state.reach.follow(hook, "hook")

    def _guard_hooks(self, nodes: list[Node]) -> None:
        """The leaves must keep the hooks that they have, which is quick to see if none exist."""
        created = self.state.tensors.created
        owners = [x for x in map(owner_of, nodes) if x is not None and id(x) not in created]
        expected, guards = list(map(of_holder, owners)), self.state.guards
        shortcut = "" if any(expected) else f"not {guards.bind(hooks_in_use)} or "
        found = f"[*map({guards.bind(of_holder)}, {guards.bind(owners)})]"
        guards.add(f"{shortcut}{found} == {guards.bind(expected)}", "the hooks of a parameter")
