"""One dry run of a function on traced values, which gives its program."""

import gc
import inspect
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from ...core.mode import current_mode, use_mode
from ...core.tensor import Tensor
from ...nn import Module
from ...ops import random
from ...ops.common import REGISTERED
from ...ops.modes import observing
from ...transforms.batching.array import errors_raised
from ..guarding.profiler import Profiler
from ..guarding.undo import Undo
from ..program import JitError, Program, Uncompilable, Value
from .boundary.arguments import Arguments
from .boundary.array_arguments import ArrayArguments, PandasAs
from .boundary.naming import name_inputs
from .boundary.results import Results
from .disguise import check_not_asked, hide_when_asked
from .op_tracer import OpTracer
from .randomness import TracedStream
from .recorder import DEBUGGERS, Recorder, refusal
from .state import State
from .taps import StepWatcher, Tap
from .traced import Traced
from .watching import active, reporting_to, watch_tensors

_one_at_a_time = threading.RLock()  # A trace patches classes, which all threads share.


@dataclass
class Trace:
    program: Program
    state: State
    results: Results
    complaint: str | None
    """Why the program is right for this call only, if it is. It reads on from "because"."""
    taps: list[Tap]
    """One for each watcher whose model the function trains."""


def trace(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    floats_vary: bool,
    rollback: Undo,
    pandas_as: PandasAs = "stand-in",
) -> Trace:
    """Run `function` without changing any Tensor or attribute.

    Changes to variables and containers stay until `rollback` is run. Float arguments are inputs if
    `floats_vary`.
    """
    cleanup, closing = Undo(), Undo()
    state = State(Recorder(), cleanup, rollback)
    recorder = state.recorder
    taps = [Tap(cast(StepWatcher, watcher), state) for watcher in current_mode().watchers]
    closing.add(state.tensors.close)
    closing.add(setattr, recorder, "is_open", False)

    def run() -> Results:
        with _one_at_a_time:
            results = cleanup.after(
                lambda: _run(function, args, kwargs, state, floats_vary, pandas_as, cleanup, taps)
            )
        if recorder.refusal is not None:
            raise recorder.refusal
        check_not_asked(state)
        # A debugger that has stopped in the function keeps its variables, and that does no harm.
        may_have_stored = state.reach.has_changes or state.reach.obstacles or state.calls_users_code
        if may_have_stored or DEBUGGERS.isdisjoint(sys.modules):
            _refuse_escapes(state)
        return results

    try:
        results = closing.after(run)
        complaint = state.reach.finish()
        if complaint and state.calls_users_code:  # That code would see the changes too soon.
            raise Uncompilable(complaint)
    except Exception as error:
        # The function may have caught the refusal, and then failed for want of a result.
        cause = recorder.refusal if isinstance(recorder.refusal, Uncompilable) else error
        if isinstance(cause, Uncompilable):
            cause.may_be_setup = state.reach.has_changes
            # A second run would find an iterator used up.
            cause = cause if state.reach.is_reversible else JitError(str(cause))
        if isinstance(cause, JitError):
            cause.is_undone = state.reach.is_reversible
        if cause is error:
            raise
        raise cause from None

    outputs = results.outputs
    taps = [tap for tap in taps if tap.steps]
    for tap in taps:
        tap.finish(outputs.values)
    modules = [x for x in state.reach.objects.values() if isinstance(x, Module)]
    name_inputs(modules, state.inputs, outputs)
    name = getattr(function, "__name__", type(function).__name__)
    program = Program(name, recorder.inputs, recorder.statements, outputs.values, outputs.replaces)
    return Trace(program, state, results, complaint, taps)


def _run(
    function: Any,
    args: Any,
    kwargs: Any,
    state: State,
    floats_vary: bool,
    pandas_as: PandasAs,
    cleanup: Undo,
    taps: list[Tap],
) -> Results:
    mode, reach = current_mode(), state.reach
    # Ctrl-C can come between a block's start and its `with`, so do not count on their ends.
    cleanup.add(use_mode(**mode._asdict()).__enter__)
    cleanup.add(random.stream.set, random.stream.get())
    cleanup.add(active.set, None)
    watch_tensors(cleanup)
    hide_when_asked(state, cleanup)

    state.guards.add(f"mode == {state.guards.bind(mode)}")
    kinds: set[type[Tensor]] = {Tensor, *(each._tensor_class for each in Tensor.__subclasses__())}
    dtypes = {kind: kind._default_dtype for kind in kinds}
    for kind, dtype in dtypes.items():
        state.guards.add(f"{state.guards.bind(kind)}._default_dtype is {state.guards.bind(dtype)}")
    reach.follow(function, function.__name__ if inspect.isfunction(function) else "self")
    for ufunc, op in REGISTERED.items():  # NumPy finds these by a table, to which no guard leads.
        reach.follow(op, ufunc.__name__)
    arguments = Arguments(state, ArrayArguments(state.tensors, floats_vary, pandas_as))
    stream = TracedStream(state.inputs)
    traced_args, traced_kwargs = arguments.load(function, args, kwargs)
    profiler = Profiler(reach, lambda: state.recorder.checked_errors + errors_raised.get())
    reach.attributes.start()
    with (
        reporting_to(state),
        observing(OpTracer(state, stream.examples)),
        random.drawing_from(stream),
        use_mode(watchers=tuple(taps)),
    ):
        result = profiler.run(lambda: function(*traced_args, **traced_kwargs), cleanup)
    stream.close()
    for kind, dtype in dtypes.items():
        if kind._default_dtype is not dtype:
            kind._default_dtype = dtype
            raise Uncompilable("it sets the default dtype. Do that outside")
    with reach.busy:
        return Results(state, arguments, result)


def _refuse_escapes(state: State) -> None:
    """Raise if a traced value outlives the call: the program could not store it again."""

    def escaped() -> list[Value]:
        own = [x for x in list(Traced.instances.values()) if x.recorder is state.recorder]
        return [x._value for x in own if not x._value.is_constant]

    # They may be kept alive only by a reference cycle, or for a moment by a thread that samples
    # this one's frames, as a Dask worker's profiler does.
    for pause in (0, 0.02, 0.2) if threading.active_count() > 1 else (0,):
        if escaped():
            time.sleep(pause)
            gc.collect()
    if values := escaped():
        modules = [x for x in state.reach.objects.values() if isinstance(x, Module)]
        if state.has_run_hooks or any(module._call_hooks for module in modules):
            raise Uncompilable(
                f"it has hooks, and keeps a value that was computed at {values[-1].line}. Remove "
                "the hooks that keep values, or have them set an attribute of their module"
            )
        raise refusal(
            "storing a traced value outside the function. The value was computed",
            "Return it in a tuple, list or dict, or set it as an attribute of a module.",
            values[-1].line or "the call: it is an argument",
        )
