"""One real call of a function, which also gives its program."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from ...core.mode import current_mode, use_mode
from ...core.tensor import Tensor
from ...ops import random
from ...ops.modes import observing
from ...optim.interrupts import deferred_interrupt
from ..guarding.call import CallSurvey
from ..guarding.guards import Guards
from ..guarding.places import dict_of, keys_of
from ..numpy_backend.source import Executable
from ..program import Program, Uncompilable
from ..rolling.tracer import Roller
from . import stand_ins  # noqa: F401  It defines the classes that `Track.proxy` makes.
from .changes import changed_places, moving_settings, writes_to
from .inputs import Inputs
from .naming import name_values
from .op_tracer import OpTracer, TracedStream
from .recorder import Recorder
from .restore import Restorer
from .results import Results
from .taps import StepWatcher, Tap
from .tensors import Tensors

_claims: dict[int, Recorder] = {}
"""By id, the Tensors and containers that have stand-ins in them now. Nobody waits for one."""


class Trace:
    """After `run`, it has either a `program` or a `failure`."""

    program: Program
    results: Results
    moving: dict[str, Any]
    """The settings that the call has read and replaced, with their old values."""

    def __init__(self, survey: CallSurvey, back_end: Callable[[Program], Executable]) -> None:
        self.survey, self.recorder = survey, Recorder()
        self.guards = Guards(survey.holders)
        self.inputs = Inputs(self.recorder, survey.holders)
        self.tensors = Tensors(self.inputs, survey.holders)
        self.taps = [Tap(cast(StepWatcher, x), self.recorder) for x in current_mode().watchers]
        self.failure: Uncompilable | None = None
        self._ops = OpTracer(survey, self.inputs, self.tensors)
        self._loops = Roller(self.recorder, back_end)
        self._mode, self._stream = current_mode(), TracedStream(self.inputs)

    def run(self) -> Any:
        """Call the function. Its result keeps its stand-ins until `finish`."""
        survey, error = self.survey, None
        owners = [*self.tensors.all, *(x.owner for x in survey.places() if x.varies)]
        owners = [x for x in owners if not isinstance(x, tuple)]
        with deferred_interrupt() as interrupts:
            try:
                if all(_claims.setdefault(id(x), self.recorder) is self.recorder for x in owners):
                    args = self.inputs.install(survey.args)
                    self.tensors.install()
                else:
                    args, self.recorder.is_shared = survey.args, True
                    self.recorder.stop("another thread is tracing the same Tensors")
                result = self._call(interrupts.let_through(), args)
                self._end(result)
            except BaseException as raised:
                error = raised
                raise
            finally:
                self._restore(error)
                for key in [id(x) for x in owners if _claims.get(id(x)) is self.recorder]:
                    _claims.pop(key, None)
        return result

    def _call(self, allowing_interrupts: Any, args: Any) -> Any:
        recording = self._mode.recording
        try:
            with observing(self._ops), observing(self._loops), use_mode(watchers=tuple(self.taps)):
                try:
                    with random.drawing_from(self._stream), allowing_interrupts:
                        return self.survey.function(*args, **self.survey.kwargs)
                finally:
                    recording = current_mode().recording
        finally:
            if recording != self._mode.recording:  # The blocks above have undone that.
                use_mode(recording=recording).__enter__()
                self.recorder.stop("it leaves gradients switched on or off. Use a `with` block")

    def _end(self, result: Any) -> None:
        recorder = self.recorder
        try:
            if recorder.reason is not None:
                raise Uncompilable(recorder.reason, may_pass=recorder.is_shared or self._is_setup())
            self._write_program(result)
        except Uncompilable as failure:
            self.failure = failure.with_traceback(None)

    def _is_setup(self) -> bool:
        """Whether the call has changed things, so that the next may go another way."""
        return bool(changed_places(self.survey, self.inputs))

    def _write_program(self, result: Any) -> None:
        survey, inputs, guards = self.survey, self.inputs, self.guards
        writes = writes_to(changed_places(survey, inputs), survey, inputs)
        self.moving = moving_settings(writes)
        guards.add(f"mode == {guards.bind(self._mode)}")
        kinds: list[type[Tensor]] = [Tensor, *Tensor.__subclasses__()]
        for kind in {each._tensor_class for each in kinds}:
            guards.add(f"{guards.bind(kind)}._default_dtype is {guards.bind(kind._default_dtype)}")
        guards.require_all(survey.args, survey.kwargs)
        writes = [*self.tensors.writes(guards), *writes]
        if self.recorder.is_shared and (writes or inputs.updated):
            raise Uncompilable("another thread uses what it updates", may_pass=True)
        inputs.describe(guards)
        self.results = Results(survey.holders, guards, inputs, self.tensors, writes, result)
        outputs = self.results.outputs
        self.taps = [tap for tap in self.taps if tap.steps]
        for tap in self.taps:
            tap.finish(outputs.values)
        name_values(survey.holders, self.tensors, inputs, outputs)
        name = getattr(survey.function, "__name__", type(survey.function).__name__)
        statements = [*self.recorder.statements]
        self.program = Program(name, [*inputs.tracks], statements, outputs.values, outputs.replaces)

    def _restore(self, error: BaseException | None) -> None:
        self.recorder.is_open = False
        self._restorer = restorer = Restorer(
            self.recorder, self.survey.holders, self.inputs.originals
        )
        inside: list[Any] = [*self.tensors.all, *self.tensors.relatives.values()]
        for place in [*self.inputs.installed, *changed_places(self.survey, self.inputs)]:
            if isinstance(place.owner, tuple) and place.put:
                continue
            if place.has_parts or isinstance(place.owner, list | dict):
                inside.append(dict_of(place.owner) if place.get is keys_of else place.owner)
            elif (new := restorer.restore(now := place.now())) is not now and place.put:
                place.put(place.owner, place.key, new)
            elif new is not now:
                setattr(place.owner, place.key, new)
        restorer.restore(error, {id(x): x for x in inside}.values())

    def adopt(self, executable: Executable) -> bool:
        """Give the call the numbers of the compiled program. False if that takes another branch.

        Machine code rounds a little differently from NumPy. A run that is resumed or watched is
        traced at other steps, and must still end with the same digits.
        """
        if self.recorder.effects or self.recorder.is_shared or self._stream.is_shared:
            return True
        given = []
        for value in self.program.inputs:
            first = self.recorder.first_contents.get(value, self.inputs.tracks[value].actual)
            given.append(first.copy("K") if value in executable.overwritten else first)
        if self._stream.first is not None:
            given = [
                self._stream.first if type(x) is type(self._stream.first) else x for x in given
            ]
        try:
            with np.errstate(all="ignore"):
                results = executable.function(*given)
        except Exception:
            return False
        self.results.outputs.take(results)
        return True

    def finish(self, result: Any, is_compiled: bool) -> Any:
        """The function's result, without stand-ins."""
        if is_compiled:
            self.results.outputs.cut_graphs()
        return self._restorer.restore(result)
