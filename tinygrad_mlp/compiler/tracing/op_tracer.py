"""Following the engine's ops, and its random draws, during a trace."""

import copy
import functools
import operator
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ...core.conversion import Mapped, all_examples, value_of
from ...core.mode import Options, Run
from ...core.node import Node, clock
from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ...ops import random
from ...ops.common import rule_for
from ...ops.custom import OpaqueOps, is_adapted, is_custom
from ...ops.grads import GradObserver
from ...ops.slots import node_of, owner_of
from ...ops.stand_ins import Proxy
from ...ops.trees import leaves
from ...transforms.joint import JointOp
from ...transforms.nesting import Template
from ...transforms.subgraph import Composite
from .. import calls
from ..guarding.places import ABSENT, Place
from ..guarding.survey import Survey
from ..program import Uncompilable, Value
from .dispatch import attempt
from .inputs import Inputs
from .recorder import at_line
from .tensors import Tensors
from .track import Track, actuals, lift, record, values_of
from .unknown import note_unknown


class OpTracer(GradObserver, OpaqueOps):
    """Marks the phases of a step, names its values, and handles ops that need real arrays."""

    def __init__(self, survey: Survey, inputs: Inputs, tensors: Tensors) -> None:
        self._survey, self._recorder, self._tensors = survey, inputs.recorder, tensors
        self.opaque = {op for op, own in survey.ops.items() if not own.can_be_traced}
        self._names: WeakKeyDictionary[Node, str] = WeakKeyDictionary()
        # Nodes are numbered as they are made, so a lower number is from before this call.
        self._first_order = next(clock)

    def grad_used(self, tensor: Tensor, is_cleared: bool) -> None:
        if self._recorder.is_recording:
            self._tensors.grad_used(tensor, is_cleared)

    def forward(self, op: Primitive, run: Run, args: Sequence[Any], options: Options) -> Any:
        return self._call(op, op.forward, run, args, options)

    def rule(self, node: Node, run: Run, args: Sequence[Any], options: Options, at: int) -> Any:
        assert node.op is not None
        self._recorder.phase = "backward"
        if node in self._names and (grad := self._value(args[0])):
            grad.name = grad.name or f"grad_{self._names[node]}"
        return self._call(node.op, rule_for(node, at), run, args, options)

    def _call(self, op: Primitive, function: Any, run: Run, args: Any, options: Options) -> Any:
        """Trace the NumPy calls inside `function` or, failing that, record it as one opaque call.

        `run` calls `function` through any observers that the traced code has entered.
        """
        recorder = self._recorder
        if not recorder.is_recording or isinstance(op, Composite | JointOp):
            return run(*args, **options)
        if is_adapted(op):
            self.opaque.add(op)
        # These lead to further ops or rules, on traced arrays.
        kinds = {*map(type, (*args, *options.values()))}
        if op in self.opaque and any(issubclass(kind, Tensor) for kind in kinds):
            recorder.stop(f"it differentiates a rule of {op.name}, which needs real arrays")
        if any(issubclass(kind, Tensor | Mapped) for kind in kinds):
            return run(*args, **options)

        args = [lift(recorder, x) if type(x) is np.ndarray else x for x in args]
        length = len(recorder.statements)
        if op in self.opaque:
            recorder.reason = f"it catches an error from {op.name}, which needs real arrays"
            result = run(*actuals(args), **actuals(options))
        else:
            result = run(*args, **options)
        is_new = is_custom(op) and op not in self._survey.ops and op not in self.opaque
        if recorder.reason is None or is_new:
            return result
        recorder.reason, result = None, actuals(result)
        recorder.truncate(length)
        traced = attempt(recorder, self._as_one_call, op, function, result, args, options)
        return result if recorder.reason else traced

    def _as_one_call(
        self, op: Primitive, function: Any, result: Any, args: Any, options: Any
    ) -> Any:
        if any(type(x) is Template and x.has_objects for x in leaves((options, result))):
            raise Uncompilable(
                f"{op.name} needs real arrays, and takes or saves an object. Keep to arrays, "
                "numbers and strings, in tuples, lists and dicts"
            )
        if is_custom(op):
            if op in self._survey.ops:
                _check_apart(op, self._survey)
            self.opaque.add(op)  # Its forward function may save things for its rules.
            self._recorder.effects += 1
        return note_unknown(
            self._recorder, result, function, args, options, is_pure=not is_custom(op)
        )

    def _value(self, x: Any) -> Value | None:
        array = all_examples(value_of(x))
        is_traced = isinstance(array, Proxy) and self._recorder.is_recording
        return (
            attempt(self._recorder, lambda: array._track.value)
            if is_traced and not array._track.is_constant
            else None
        )

    def computed(self, op: Primitive, inputs: Any, options: Any, result: Tensor) -> None:
        recorder, node = self._recorder, node_of(result)
        if (value := self._value(result)) is None:
            return
        if recorder.phase == "update" and node is not None:
            recorder.phase = value.phase = "forward"  # A second pass begins, with this op.
        if recorder.phase == "forward":
            value.name = value.name or recorder.numbered(op.name)
            if node is not None:
                self._names[node] = value.name

    def propagated(self, root: Node, seed: Any, grads: Any, targets: Any, met_nan: bool) -> None:
        self._recorder.phase = "update"
        if any(node.op is not None and node.order < self._first_order for node in grads):
            what = "runs a backward pass through a graph from before the call"
            self._recorder.stop(
                at_line(what, "Compute that part inside the function, or .detach() it")
            )
        for tensor in map(owner_of, targets):
            if tensor is not None:
                self.grad_used(tensor, is_cleared=False)


def _check_apart(op: Primitive, survey: Survey) -> None:
    """The program calls the op each time, out of step with any Python around it."""
    holders = survey.ops[op].holders.values()
    places = [place for holder in holders for place in holder.places.values()]
    settings = {x.key for x in places if type(x.key) is str and not callable(x.before)}
    has_tensors = any(isinstance(holder.value, Tensor) for holder in holders)
    if has_tensors or settings & survey.all_assigned or any(x.is_assigned for x in places):
        raise Uncompilable(
            f"{op.name} needs real arrays, and stores something or reads what the function "
            "changes. Give the op all that it uses as inputs and options"
        )


class TracedStream(random.Stream):
    """The library's random stream during a trace. Each call of the program draws afresh."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__()
        self._real, self._inputs = random.stream.get(), inputs
        self._track: Track | None = None
        self.first: Any = None  # A copy of the generator, from before any draw.
        self.is_shared = False  # Whether another thread has drawn in between.

    def generator(self) -> Any:
        self.is_shared |= self._track is not None and self._real.requests != self.requests
        generator, recorder = self._real.generator(), self._inputs.recorder
        if self._track is None and recorder.is_recording:
            with random.drawing_from(self._real):
                place = Place(random.generator, operator.call, ABSENT, "rng", "{0}()")
            self._track = self._inputs.load(place, "rng")
            self.first = copy.deepcopy(generator)
        self.requests = self._real.requests
        return _TracedGenerator(self._track) if self._track and recorder.is_recording else generator

    def draw_rows(self, count: int, draws: Sequence[random.Draw]) -> Any:
        generator, recorder = self.generator(), self._inputs.recorder
        if random.are_joinable(draws) or not (self._track and recorder.is_recording):
            return random.draw_rows(generator, count, draws)
        function = functools.update_wrapper(
            functools.partial(random.draw_rows, draws=draws), random.draw_rows
        )
        result = function(self._track.actual, count)
        value = attempt(
            recorder, recorder.add, calls.DRAW, (self._track.source, count), result, function
        )
        return Track(recorder, result, value).proxy if value else result

    def replace(self, generator: Any) -> None:
        self._inputs.recorder.stop(at_line("seeds the stream", "Call tg.manual_seed outside"))
        self._real.replace(generator)


class _TracedGenerator:
    def __init__(self, track: Track) -> None:
        self._track = track

    def __getattr__(self, method: str) -> Any:
        track, recorder = self._track, self._track.recorder
        if method in ("bit_generator", "shuffle", "spawn", "bytes") or method.startswith("_"):
            recorder.stop(at_line(f"uses the generator's .{method}", "Do that outside"))
            return getattr(track.actual, method)

        def draw(*args: Any, **kwargs: Any) -> Any:
            def recording() -> Any:
                operands, options = values_of(recorder, ((method, *args), kwargs))
                value = recorder.add(calls.DRAW, (track.source, *operands), result, None, options)
                traced = Track(recorder, result, value).proxy
                if len(value.operands) > 1 and not value.is_python:  # The size may be computed.
                    record(calls.EXPECT_SHAPE, traced, traced.shape)
                return traced

            try:
                result = getattr(track.actual, method)(*actuals(args), **actuals(kwargs))
            except Exception:
                recorder.stop(
                    "it catches an error from a random draw. Test for that case with `if`"
                )
                raise
            traced = attempt(recorder, recording) if recorder.is_recording else None
            return traced if recorder.is_recording else result

        return draw

    def __deepcopy__(self, memo: Any) -> Any:
        self._track.recorder.stop(at_line("copies the random stream", "Do that outside"))
        return copy.deepcopy(self._track.actual)
