"""`recompute`: trading time for memory.

The function runs once, and its nodes stay in the graph, but without their large arrays. A tape of
its ops makes those anew when a backward pass asks. Since no Python of the user's runs again, it
cannot draw other numbers, update a statistic twice, or see a model that has changed since.
"""

from __future__ import annotations

import dataclasses
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from ..core.conversion import Array, Shape
from ..core.memory import KEPT_SIZE, shrink
from ..core.mode import Observer, Options, context_variable, current_mode
from ..core.node import Node
from ..core.primitive import Primitive
from ..core.tensor import Tensor
from ..ops.aliases import Function
from ..ops.custom import is_custom
from ..ops.modes import muted, observing, set_to
from ..ops.outputs import as_result
from ..ops.slots import node_of
from .nesting import wraps

_SMALL_CALL = 1 << 19  # Elements. A call of up to this size replays all its values, for drawings.


def recompute(f: Function) -> Function:
    """`f`, keeping only its inputs for the backward pass, which computes the rest again.

    `f` is a function, a method or a Module. Its results and gradients are as without `recompute`.

    >>> x = Tensor(np.zeros(1000), requires_grad=True)
    >>> recompute(lambda h: np.sin(np.tanh(h)))(x).sum().backward()
    >>> x.grad[:2]
    array([1., 1.])
    """
    return cast(Function, wraps(f, "recompute")(Recomputed(f)))


@dataclasses.dataclass(eq=False)
class Recomputed:
    """What `recompute` gives. Unlike a closure, it lets a Module find and copy what is inside."""

    function: Callable[..., Any]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not current_mode().recording:
            return self.function(*args, **kwargs)
        if (recorder := _recorder.get()) is not None:
            return recorder.call(self.function, args, kwargs)
        recorder = _Recorder()
        with set_to(_recorder, recorder), observing(recorder):
            return recorder.call(self.function, args, kwargs)


class _Earlier(NamedTuple):
    """The result of an earlier step of the tape."""

    number: int


class _Bits(NamedTuple):
    """A mask, at one bit for each element."""

    bits: Array
    shape: Shape
    scale: Any

    def unpack(self) -> Any:
        mask = np.unpackbits(self.bits, count=int(np.prod(self.shape))).view(bool)
        return mask.reshape(self.shape) * self.scale


@dataclasses.dataclass(slots=True)
class _Step:
    op: Primitive
    args: list[Any]
    options: Options
    sample: Array | None  # Of the result of a user's op, which might not give it again.
    last_use: int


@dataclasses.dataclass(eq=False)
class _Call:
    """The stretch of the tape that one call made. Calls nest."""

    outer: _Call | None
    start: int
    stop: int | None = None
    size: int = 0  # Of all its results.
    needed: set[int] = dataclasses.field(default_factory=set)  # By its rules, or by inner calls.

    def around(self, number: int) -> _Call:
        """The innermost call that holds both this one and a step that is not later."""
        return self if self.start <= number or self.outer is None else self.outer.around(number)


class _Tape:
    def __init__(self) -> None:
        self.steps: list[_Step] = []
        self.replayed: dict[_Call, dict[int, Array]] = {}  # For one call and those around it.

    def array(self, call: _Call, arg: Any, default: Any = None) -> Any:
        """The array that `arg` stands for in `call`, or `default` if nothing needs it."""
        if type(arg) is not _Earlier:
            return arg.unpack() if type(arg) is _Bits else arg
        call = call.around(arg.number)
        if arg.number not in call.needed and call.size > _SMALL_CALL:
            return default
        if arg.number not in (arrays := self.replayed.get(call, {})):
            self._make_room(call)
            arrays = self.replayed[call] = self._replay(call)
        return arrays[arg.number]

    def _make_room(self, call: _Call) -> None:
        """A backward pass goes through the calls in turn, so forget the one that it has left."""
        keep_replay(self)
        replayed, self.replayed, outer = self.replayed, {}, call.outer
        while outer is not None:
            if outer in replayed:
                self.replayed[outer] = replayed[outer]
            outer = outer.outer

    @np.errstate(all="ignore")  # The first run has warned of all that there is.
    @muted()
    def _replay(self, call: _Call) -> dict[int, Array]:
        arrays: dict[int, Array] = {}
        for number, step in enumerate(self.steps[call.start : call.stop], call.start):
            inner = [x.number for x in step.args if type(x) is _Earlier and x.number >= call.start]
            args = [
                arrays[x.number]
                if type(x) is _Earlier and x.number >= call.start
                else self.array(call, x)
                for x in step.args
            ]
            arrays[number] = as_result(step.op.forward(*args, **step.options), step.op.name)
            if step.sample is not None:
                _check_same(step, arrays[number])
            if call.size > _SMALL_CALL:  # Otherwise all stay, for drawings.
                for used in {number, *inner} - call.needed:
                    if self.steps[used].last_use == number:
                        del arrays[used]
        return arrays


_latest_tape = context_variable("latest_tape", cast("weakref.ref[_Tape] | None", None))


def keep_replay(tape: _Tape | None) -> None:
    """Let one tape, or none, hold the arrays that it has made again."""
    if (link := _latest_tape.get()) and (latest := link()) and latest is not tape:
        latest.replayed = {}
    _latest_tape.set(None if tape is None else weakref.ref(tape))


_recorder = context_variable("recorder", cast("_Recorder | None", None))


def is_recomputing() -> bool:
    return _recorder.get() is not None


class _Recorder(Observer):
    """Writes the tape of an outermost call."""

    def __init__(self) -> None:
        self.tape = _Tape()
        self.current: _Call | None = None
        self.results: dict[int, tuple[weakref.ref[Array], int]] = {}  # By id: the step's number.
        self.nodes: list[tuple[weakref.ref[Node], int]] = []  # Of the current call.

    def call(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Options) -> Any:
        call, outer_nodes = _Call(self.current, len(self.tape.steps)), self.nodes
        self.current, self.nodes = call, []
        try:
            result = function(*args, **kwargs)
            for link, number in self.nodes:
                if (node := link()) is not None and not node.released:
                    _Replayed.take_over(node, self.tape, call, number)
            return result
        finally:
            call.stop = len(self.tape.steps)
            self.current, self.nodes = call.outer, outer_nodes
            if call.outer is not None:
                call.outer.size += call.size

    def computed(
        self, op: Primitive, inputs: Sequence[Any], options: Options, result: Tensor
    ) -> None:
        node, call, steps = node_of(result), self.current, self.tape.steps
        # A traced array is left alone: the compiled program has no graph, and plans its own memory.
        if node is None or call is None or type(node.value) is not np.ndarray:
            return
        number, unread = len(steps), op.unread(node)
        args = [self._source(node, position) for position in range(len(inputs))]
        for position, arg in enumerate(args):
            if type(arg) is _Earlier:
                steps[arg.number].last_use = number
                if (shared := call.around(arg.number)) is not call or position not in unread:
                    shared.needed.add(arg.number)
        if -1 not in unread:
            call.needed.add(number)
        call.size += node.size
        sample = _sample(node.value) if is_custom(op) else None
        steps.append(_Step(op, args, dict(options), sample, number))
        self.results[id(node.value)] = (weakref.ref(node.value), number)
        self.nodes.append((weakref.ref(node), number))

    def _source(self, node: Node, position: int) -> Any:
        """How the tape gets an input: from a step, from its bits, or by keeping it."""
        assert node.op is not None
        x = node.args[position]
        link, number = self.results.get(id(x), (None, 0))
        if link is not None and link() is x and x is not None:
            return _Earlier(number)
        if type(x) is np.ndarray and x.size > KEPT_SIZE and x.flags.c_contiguous:
            is_mask = x.dtype == bool or node.op.roles[position : position + 1] == ("mask",)
            if is_mask and np.array_equal(x, (ones := x != 0) * (scale := x.max())):
                return _Bits(np.packbits(ones), x.shape, scale)
        return x


def _sample(array: Array) -> Array:
    """A few elements and the norm, which another result is unlikely to share."""
    elements = array.ravel().astype(np.result_type(array, np.float64))
    with np.errstate(all="ignore"):
        return np.append(elements[:: 1 + array.size // 16], np.linalg.norm(elements))


def _check_same(step: _Step, array: Array) -> None:
    assert step.sample is not None
    first, again = step.sample, _sample(array)
    # A library may add in another order each time.
    tolerance = 100 * float(np.finfo(array.dtype).eps) if array.itemsize > 2 else 0
    scale = np.abs(first[:-1][np.isfinite(first[:-1])]).max(initial=0)
    if first.shape != again.shape or not np.allclose(
        first, again, tolerance, tolerance * scale, equal_nan=True
    ):
        raise RuntimeError(
            f"{step.op.name} gave another result when tg.recompute ran it again. Give the op all "
            "that it uses, random numbers too, as inputs and options."
        )


_VALUE, _ARGS = vars(Node)["value"], vars(Node)["args"]


class _Replayed(Node):
    """A node that gets its arrays from a tape. Ordinary nodes pay nothing for this class.

    Its `value` slot holds its place on the tape, and what is left of the value.
    """

    __slots__ = ()

    @classmethod
    def take_over(cls, node: Node, tape: _Tape, call: _Call, number: int) -> None:
        node.value, node.args = (tape, call, number, shrink(node.value)), shrink(node.args)
        node.__class__ = cls

    @property
    def value(self) -> Any:
        tape, call, number, left = _VALUE.__get__(self)
        if self.released:  # `release` comes here first. It is an ordinary node again from now on.
            self.__class__ = Node  # type: ignore[assignment]
            _VALUE.__set__(self, left)
            return left
        return left if type(left) is np.ndarray else tape.array(call, _Earlier(number), left)

    @property
    def args(self) -> Sequence[Any]:  # type: ignore[override]
        tape, call, number, _ = _VALUE.__get__(self)
        return [
            left if type(left) is np.ndarray else tape.array(call, arg, left)
            for arg, left in zip(tape.steps[number].args, _ARGS.__get__(self), strict=True)
        ]


def kept_arrays(node: Node) -> list[Any]:
    """The output and inputs that a node keeps alive, without making any of them again."""
    if not isinstance(node, _Replayed):
        return [node.value, *node.args]
    tape, _, number, left = _VALUE.__get__(node)
    return [left, *_ARGS.__get__(node), *tape.steps[number].args]
