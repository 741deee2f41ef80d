"""From the statements of one step to a loop in the program."""

import contextlib
import dataclasses
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ...ops.common import is_python_number
from ...ops.stand_ins import actual
from ...transforms.loops.stepping import Leaves, Loop
from .. import calls
from ..numpy_backend.source import Executable
from ..program import FROM_OUTSIDE, Program, Repetition, Uncompilable, Value, constant
from ..simplify import simplify_loop
from ..tracing.recorder import Recorder
from ..tracing.track import Track, values_of


class CannotRoll(Exception):
    """No one step stands for all. It has what the step does, and the remedy."""


class Body:
    """It takes and gives bare arrays and numbers."""

    def __init__(self, recorder: Recorder, back_end: Callable[[Program], Executable]) -> None:
        self._recorder, self._back_end = recorder, back_end
        self._start = len(recorder.statements)
        # Of the latest step.
        self._inputs: list[Value] = []
        self._statements: list[Value] = []
        self._reads: dict[Value, Any] = {}

    @contextlib.contextmanager
    def step(self, inputs: Leaves) -> Iterator[Leaves]:
        """Trace a step, on copies of its carry and rows that the program can tell from all else."""
        recorder = self._recorder
        with self._recording():
            tracks = [self._copy(x) for x in inputs]
        self._inputs = [track.value for track in tracks]
        self._statements, self._reads, effects = [], {}, recorder.effects
        with self._adding():
            yield [track.proxy for track in tracks]
        if recorder.effects != effects:
            raise CannotRoll("calls a custom op that needs real arrays", "Write it with NumPy")

    @contextlib.contextmanager
    def _adding(self) -> Iterator[None]:
        """What is recorded inside this block belongs to the step."""
        start = len(self._recorder.statements)
        with self._recorder.noting_reads() as reads:
            yield
        self._statements += itertools.islice(self._recorder.statements, start, None)
        self._reads |= reads

    @contextlib.contextmanager
    def _recording(self) -> Iterator[None]:
        """The recorder keeps the first reason for which it has stopped, so this one never shows."""
        try:
            if self._recorder.is_recording:
                yield
                return
        except Uncompilable as error:
            self._recorder.stop(str(error))
        raise CannotRoll("cannot be recorded", "")

    def _copy(self, x: Any) -> Track:
        recorder, real = self._recorder, actual(x)
        given = values_of(recorder, x)
        if is_python_number(real):
            value = recorder.add(calls.PYTHON, (given,), real, operator.pos)
        elif isinstance(real, np.generic):
            value = recorder.add(calls.SLICE, (given, ()), real)
        else:
            real = np.array(real, order="C")
            value = recorder.add(calls.CONVERT, (given, real.dtype, "C"), real)
        return Track(recorder, real, value)

    def close(self, outputs: Iterable[Any]) -> None:
        """Make the latest step the body. Working out its `outputs` may add statements to it."""
        with self._recording(), self._adding():
            self._outputs = [*outputs]
            values = [_as_value(self._recorder, x) for x in self._outputs]
        self._program, self._closed = self._copied(values)

    def repeat(self, loop: Loop, carry: Leaves, xs: Leaves, may_save: bool) -> Leaves:
        """Run the body for each row, in place of the steps so far. Gives the loop's results."""
        recorder, count = self._recorder, loop.length if loop.count is None else loop.count
        with self._recording(), recorder.noting_reads() as reads:
            arrays = [_as_value(recorder, x) for x in (*carry, *xs)]
            operands = (values_of(recorder, count), *arrays, *self._closed)
        layout = len(carry), len(xs), loop.length, loop.reverse, loop.is_while
        repetition = simplify_loop(Repetition(self._program, *layout, may_save))
        likes = [
            _result_like(actual(x), loop, at < len(carry)) for at, x in enumerate(self._outputs)
        ]
        results = self._run(repetition, operands, self._reads | reads, likes)
        with self._recording():
            for value in itertools.islice(recorder.statements, self._start, None):
                value.is_optional = value.call is not calls.DRAW
            whole = recorder.add(calls.LOOP, operands, results, repetition)
            values = [recorder.add(calls.RESULT, (whole, at), x) for at, x in enumerate(results)]
        return [Track(recorder, *pair).proxy for pair in zip(results, values, strict=True)]

    def _copied(self, outputs: list[Value]) -> tuple[Program, list[Value]]:
        """The step as a program. And the values from outside, which are its last inputs."""
        copies = {x: x.as_input() for x in self._inputs}
        inputs, statements, closed = [*copies.values()], [], []

        def inside(x: Value) -> Value:
            if x not in copies and not x.is_constant:
                closed.append(x)
                inputs.append(copies.setdefault(x, x.as_input()))
            return copies.get(x, x)

        for value in self._statements:
            args, kwargs = value.substitute(inside)
            statements.append(dataclasses.replace(value, args=args, kwargs=kwargs))
            copies[value] = statements[-1]
        return Program("step", inputs, statements, [*map(inside, outputs)], {}), closed

    def _run(
        self, repetition: Repetition, operands: Any, reals: dict[Value, Any], likes: list[Value]
    ) -> tuple[Any, ...]:
        """The real results, from a program that is only the loop. Its code serves again later."""
        inputs = {
            x: Value.like(reals[x]) for x in operands if type(x) is Value and not x.is_constant
        }
        args = tuple([inputs.get(x, x) if type(x) is Value else x for x in operands])
        whole = Value(tuple, call=calls.LOOP, function=repetition, args=args)
        for at, like in enumerate(likes):
            like.call, like.function, like.args = calls.RESULT, operator.getitem, (whole, at)
        executable = self._back_end(Program("loop", [*inputs.values()], [whole, *likes], likes, {}))
        given = [reals[x] for x in inputs]
        try:
            with np.errstate(all="ignore"):
                results = executable.function(*given)
        except FROM_OUTSIDE:
            raise
        except Exception:  # The Python loop raises it again, if it was an error and not a branch.
            raise CannotRoll(
                "has a branch, a slice or an index of a plain array that differs between steps",
                "Use np.where for a branch, x[i + np.arange(n)] for a slice, and a Tensor to index",
            ) from None
        return tuple(map(_of_kind, results, likes))


def _as_value(recorder: Recorder, x: Any) -> Value:
    value = values_of(recorder, x)
    return value if type(value) is Value else constant(value)


def _result_like(output: Any, loop: Loop, is_carry: bool) -> Value:
    value = Value.like(output)
    if is_carry and value.kind is not np.ndarray:
        return value
    return Value.in_c_order((loop.length,) * (not is_carry) + value.shape, value.dtype)


def _of_kind(result: Any, like: Value) -> Any:
    """A back end may give a scalar for an array without axes, or the reverse."""
    if like.is_python:
        return result
    return np.asarray(result) if like.kind is np.ndarray else result[()]
