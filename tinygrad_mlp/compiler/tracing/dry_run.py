"""One dry run of a function on traced values, which gives its program."""

import gc
import inspect
import operator
import random as python_random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.mode import current_mode, observing, use_mode
from ...core.node import Node
from ...core.primitive import Primitive
from ...core.tensor import Tensor, wrap
from ...ops.random import preserved_random_state
from ...ops.slots import DATA, GRAD, NODE, node_of
from ...support.inputs.conversion import as_numbers, value_of
from ...support.inputs.labels import check_indexing, check_rows, could_be_a_label, is_labelled
from ...support.observers import Observer, Options, Run
from ...support.trees import leaves, maker
from ..program import JitError, Program, Value
from . import canonical  # noqa: F401
from .guards import is_data
from .naming import name_inputs
from .recorder import Recorder, refusal
from .results import Results
from .state import State
from .traced import Traced, lift, record_unknown
from .watching import SLOTS, Watcher, reporting_to


@dataclass
class Trace:
    program: Program
    state: State
    results: Results


class _Tracer(Observer):
    """Marks the phases of a step, names its values, and handles ops that cannot be traced."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.recorder = state.recorder
        # Nodes are numbered as they are made, so a lower number is from before this call.
        self.first_order = Node(None, np.empty(0), (), (), {}).order

    def forward(self, op: Primitive, run: Run, args: Sequence[Any], options: Options) -> Any:
        return self._trace_or_record(op, op.forward, run, args, options)

    def rule(self, node: Node, position: int, run: Run, args: Sequence[Any]) -> Any:
        assert node.op is not None
        self.recorder.phase = "backward"
        grad, out = map(value_of, args[:2])
        if type(grad) is Traced and type(out) is Traced and out.value.name:
            grad.value.name = grad.value.name or f"grad_{out.value.name}"
        rule = node.op.rules[0 if node.op.variadic else position]
        return self._trace_or_record(node.op, rule, run, args, node.options)

    def _trace_or_record(
        self, op: Primitive, function: Any, run: Run, args: Sequence[Any], options: Options
    ) -> Any:
        """Trace the NumPy calls inside `function` or, failing that, record it as one opaque call.

        `run` calls `function` through any observers that the traced code has entered.
        """
        recorder = self.recorder
        with reporting_to(None):
            self.state.guards.follow(op)
        if any(isinstance(x, Tensor) for x in leaves(list(args))):
            return run(*args, **options)

        args = [lift(recorder, x) if type(x) is np.ndarray else x for x in args]
        length, refused_before = len(recorder.statements), recorder.refusal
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
        with reporting_to(None), use_mode(observer=None):
            return record_unknown(function, args, options)

    def computed(self, op: Primitive, inputs: Any, options: Any, result: Tensor) -> None:
        value = result.data.value  # type: ignore[attr-defined]
        if self.recorder.phase == "update" and node_of(result) is not None:
            self.recorder.phase = "forward"  # A second pass begins, which this op belongs to.
            value.phase = "forward"
        if self.recorder.phase == "forward":
            value.name = value.name or self.recorder.numbered(op.name)

    def propagated(self, root: Node, seed: Any, grads: dict[Node, Any], targets: Any) -> None:
        self.recorder.phase = "update"
        if any(node.op is not None and node.order < self.first_order for node in grads):
            raise refusal(
                "a backward pass through a graph from before the call",
                "Compute that part inside the function, or .detach() it.",
            )


def trace(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], floats_vary: bool
) -> Trace:
    """Run `function` without changing any state. Float arguments are inputs if `floats_vary`."""
    recorder = Recorder()
    try:
        with preserved_random_state(), Watcher() as watcher:
            state = State(recorder, watcher)
            state.guards.add(f"mode == {state.guards.bind(current_mode())}")
            state.guards.follow(function)
            results = _run(function, args, kwargs, state, floats_vary)
        if recorder.refusal is not None:
            raise recorder.refusal
        _refuse_escapes(recorder)
    finally:
        recorder.is_open = False
        # Tensors that outlive the trace get real arrays in place of traced ones.
        for tensor in list(state.created.values()):
            for slot in (SLOTS[DATA], SLOTS[GRAD]):
                if type(held := slot.__get__(tensor)) is Traced:
                    slot.__set__(tensor, np.array(held.example))

    name_inputs(state, results)
    name = getattr(function, "__name__", type(function).__name__)
    program = Program(name, recorder.inputs, recorder.statements, results.outputs, results.replaces)
    return Trace(program, state, results)


def _run(function: Any, args: Any, kwargs: Any, state: State, floats_vary: bool) -> Results:
    random_state = _global_random_state()
    arguments = _Arguments(state, floats_vary)
    try:
        traced_args, traced_kwargs = arguments.load(function, args, kwargs)
        with reporting_to(state), observing(_Tracer(state)):
            result = function(*traced_args, **traced_kwargs)
    finally:
        writes = state.restore()
    arguments.check_unchanged()
    arguments.check_indexed()
    if not all(map(np.array_equal, random_state, _global_random_state())):
        state.guards.unrepeatable = (
            "it draws from np.random or random, not from tg.rand or tg.randn"
        )
    return Results(state, writes, result)


def _global_random_state() -> list[Any]:
    legacy: Any = np.random.get_state()  # noqa: NPY002
    return [*legacy[1:], python_random.getstate()[1]]


class _Arguments:
    """Arrays among the arguments become inputs, and all else is guarded."""

    def __init__(self, state: State, floats_vary: bool) -> None:
        self.state, self.floats_vary = state, floats_vary
        self.copies: list[tuple[str, Tensor, Tensor, Value]] = []
        self.converted: dict[Value, tuple[str, Any]] = {}  # Such as pandas objects.

    def load(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            parameters = inspect.signature(function).parameters.values()
        except ValueError:  # A function written in C.
            parameters = {}.values()
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        names += ["x"] * len(args)
        self.state.guards.add(f"len(args) == {len(args)}")
        if sum(map(is_labelled, leaves([args, kwargs]))) > 1:  # Labels may differ at each call.
            _check_labels(args, kwargs)
            self.state.guards.add(f"not {self.state.guards.bind(_check_labels)}(args, kwargs)")
        loaded = [self._load(f"args[{i}]", arg, names[i]) for i, arg in enumerate(args)]
        if not kwargs:
            self.state.guards.add("not kwargs")
        return loaded, kwargs and self._load("kwargs", kwargs, "")

    def _load(self, path: str, value: Any, name: str) -> Any:
        state, guards = self.state, self.state.guards
        if isinstance(value, list | tuple | dict):
            guards.require_nesting(path, value)
            if isinstance(value, dict):
                loaded = value.copy()
                for key, item in value.items():
                    loaded[key] = self._load(f"{path}[{guards.bind(key)}]", item, f"{name}_{key}")
                return loaded
            items = [self._load(f"{path}[{i}]", x, f"{name}_{i}") for i, x in enumerate(value)]
            return maker(value)(items)
        if type(value) is Tensor and node_of(value) is None:
            guards.add(f"type({path}) is {guards.bind(Tensor)} and {path}.{NODE} is None")
            data = self._input(f"{path}.{DATA}", value.data, name)
            with reporting_to(state):
                copy = wrap(data)  # type: ignore[arg-type]
            self.copies.append((path, value, copy, data.value))
            return copy
        if type(value) is np.ndarray or isinstance(value, np.floating):
            return self._input(path, value, name)
        if type(value) is float and self.floats_vary:
            return self._input(path, value, name)
        if is_data(value) and not isinstance(value, np.generic):
            guards.add(f"type({path}) is {guards.bind(type(value))}")
            traced = self._input(f"{guards.bind(as_numbers)}({path})", as_numbers(value), name)
            self.converted[traced.value] = (path, value)
            return traced
        guards.variables.setdefault(id(value), name)
        guards.require(path, value)
        return value

    def _input(self, path: str, example: Any, name: str) -> Traced:
        traced = self.state.load(path, example, name)
        traced.read_only = f"the argument {name}"
        return traced

    def check_indexed(self) -> None:
        """Tell of `x[0]` on a pandas argument, now and whenever a later call has such labels."""
        reads = [x.args for x in self.state.recorder.statements if x.function is operator.getitem]
        for source, (path, value) in self.converted.items():
            if any(
                array is source and index and could_be_a_label(index[0]) for array, index in reads
            ):
                check_indexing(value)
                self.state.guards.add(f"not {self.state.guards.bind(check_indexing)}({path})")

    def check_unchanged(self) -> None:
        state = self.state
        touched = frozenset(id(tensor) for tensor, _ in state.roles.values())
        for path, original, copy, value in self.copies:
            if copy.data.value is not value or node_of(copy) is not None:  # type: ignore[attr-defined]
                raise JitError(
                    f"tg.jit cannot compile a change to the argument {value.name}. Change its "
                    ".clone(), or pass a Tensor that has requires_grad=True."
                )
            # The function got a copy, which would miss an update of the original.
            state.guards.add(f"id({path}) not in {state.guards.bind(touched)}")
            if id(original) in touched:
                state.guards.unrepeatable = f"its argument {value.name} is also part of its state"


def _check_labels(args: Any, kwargs: Any) -> None:
    check_rows(leaves([args, kwargs]), "two arguments")


def _refuse_escapes(recorder: Recorder) -> None:
    """Raise if a traced value outlives the call: the program could not store it again."""

    def escaped() -> list[Value]:
        own = [x for x in list(Traced.instances.values()) if x.recorder is recorder]
        return [x._value for x in own if not x._value.is_constant]

    # Only a reference cycle may be keeping them alive, so collect garbage and look again.
    if escaped() and (gc.collect() >= 0) and (values := escaped()):
        raise refusal(
            "storing a traced value outside the function. The value was computed",
            "Return it in a tuple, list or dict, or set it as an attribute of a module.",
            values[-1].line or "the call: it is an argument",
        )
