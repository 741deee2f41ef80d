"""A compiled training step that can also take many batches in one call."""

import sys
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from ..core.conversion import Array
from ..core.mode import current_mode
from ..core.tensor import Tensor, wrap
from .cache import Compiled, Variant
from .entry import MISS
from .guarding.call import CallSurvey
from .program import Uncompilable
from .recurrence import Recurrence, recurrence_of
from .tracing.taps import StepWatcher
from .tracing.trace import Trace

_FREE_TRACES = 8


class BatchStep(Compiled[..., Any]):
    """`step` takes a batch as Tensors of one `kind`. For `repeat`, it has to give a float.

    If `is_optional`, a step runs as it is, with no warning, unless compiling would lose nothing.
    One that needs a new trace more often than once in `steps_per_trace` ends up as it is too.
    Compiling would lose prints, logs, warnings, a stored Tensor's graph and a debugger's stops.
    """

    def __init__(
        self,
        step: Callable[..., Any],
        kind: type[Tensor],
        backend: str,
        is_optional: bool,
        steps_per_trace: float,
    ) -> None:
        super().__init__(step, backend)
        self._is_optional, self._is_given_up = is_optional, False
        self._tensor_class = kind
        self._data: Sequence[Array] = ()  # What the loops fetch their rows from.
        self._recurrences: WeakKeyDictionary[Variant, Recurrence | None] = WeakKeyDictionary()
        self._loops: WeakKeyDictionary[Variant, tuple[Any, Any]] = WeakKeyDictionary()
        self._watchers: WeakKeyDictionary[Variant, list[StepWatcher]] = WeakKeyDictionary()
        self._steady: Variant | None = None
        self._steps_per_trace, self._credit = steps_per_trace, _FREE_TRACES * steps_per_trace

    def __call__(self, *batch: Tensor) -> Any:
        self._credit += 1
        return super().__call__(*batch)

    def repeat(
        self, data: Sequence[Array], batches: Array, total: float, *, follows_call: bool
    ) -> tuple[int, float]:
        """Take steps on `batches`, each a row of row numbers in `data`, all in machine code.

        It stops after a moment, or before a step that needs Python, which may be the first. Returns
        how many it took, and `total` with each one's result added once for each row.

        `follows_call` says that nothing has run since a plain call on a batch of this size.
        """
        if data is not self._data:
            self._data, self._steady = data, None
            self._loops.clear()
        # The guards are checked only before the first step. That is enough for a steady program:
        # one whose guards have held straight after it ran, so what it stores does not break them.
        has_just_run = follows_call and self._variants and not self._misses
        variant, mode = self._variants[0] if has_just_run else self._steady, current_mode()
        if variant is None or not len(batches) or mode.inside_transform or mode.observers:
            return 0, total
        watchers = self._watchers[variant]
        for watcher in watchers:
            is_due = watcher.countdown <= 0 and watcher.wants_sample()
            batches = batches[: 0 if is_due else max(watcher.countdown, 0)]
        if not len(batches):
            return 0, total
        if variant not in self._loops:
            build, recurrence = variant.executable.batch_loop, self._recurrences[variant]
            # The entry checks these arguments, and the loop then gathers each batch into them.
            args = tuple(wrap(array[batches[0]], None, self._tensor_class) for array in self._data)
            self._loops[variant] = build and recurrence and build(recurrence, self._data), args
        loop, args = self._loops[variant]
        if loop is None:
            return 0, total
        before = total
        done, total = loop.run(lambda steps: variant.entry(args, {}, mode, steps), batches, total)
        for watcher in watchers if done else ():
            watcher.count(done, (total - before) / batches.shape[1])
        self._steady, self._credit = variant if done else None, self._credit + done
        return done, total

    def _keep(self, variant: Variant, traced: Trace) -> None:
        self._recurrences[variant] = recurrence_of(traced) if self._data else None
        self._watchers[variant] = [tap.watcher for tap in traced.taps]
        super()._keep(variant, traced)

    def _miss(self, args: tuple[Any, ...], kwargs: dict[str, Any], mode: Any) -> Any:
        if self._is_given_up:
            return MISS
        if self._credit >= self._steps_per_trace:
            return super()._miss(args, kwargs, mode)
        self._warn(self._what_differs(args, kwargs, mode, "too often"))
        self._is_given_up, self._steady = True, None
        self._variants.clear()
        return MISS

    def _obstacle(self, survey: CallSurvey) -> str | None:
        reason = super()._obstacle(survey)
        if self._is_optional and (survey.printing or _has_debugger()):
            reason = reason or "it prints, or may have a breakpoint"
        self._credit -= self._steps_per_trace * (reason is None)
        return reason

    def _fault(self, trace: Trace) -> Uncompilable | None:
        if self._is_optional and trace.results.stores_a_graph:
            return Uncompilable("it stores a Tensor that can still be differentiated")
        return super()._fault(trace)

    def _advise(self, message: str) -> None:
        if not self._is_optional:
            super()._advise(message)


def _has_debugger() -> bool:
    """Or a coverage tool, which wants to see the lines run too."""
    monitoring = getattr(sys, "monitoring", None)  # From Python 3.12 on.
    return bool(sys.gettrace() or (monitoring and monitoring.get_tool(monitoring.DEBUGGER_ID)))
