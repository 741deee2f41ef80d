"""A traced program: a list of NumPy calls and loops, none of which changes its operands."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..ops.trees import leaves, map_leaves

if TYPE_CHECKING:
    from .calls import Call


class JitError(RuntimeError):
    """A compiled function is asked for what it does not have: a graph, or a program."""


class Uncompilable(Exception):
    """No program can equal this call. The message says why, and reads on from "because"."""

    def __init__(self, reason: str | None, may_pass: bool = False) -> None:
        super().__init__(reason)
        self.may_pass = may_pass  # Whether the call may only have been setting something up.


class Mismatch(Exception):
    """A condition came out differently than when the program was traced. Nothing has changed."""


FROM_OUTSIDE = (MemoryError, TimeoutError)
"""Errors that can stop a program at any point, the second from an alarm. They are no `Mismatch`."""


@dataclass(eq=False, repr=False)
class Value:
    """An input, a constant, or a statement: the result of `function(*args, **kwargs)`."""

    kind: type  # Its Python type, such as ndarray, np.float32 or float.
    shape: tuple[int, ...] = ()
    dtype: Any = None
    strides: tuple[int, ...] = ()  # As eager code has them.
    call: Call | None = None  # For a statement: its entry in the table of calls.
    function: Any = None
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    is_constant: bool = False
    constant: Any = None
    is_blank: bool = False  # A constant from `empty_like`, whose contents do not matter.
    is_optional: bool = False  # Of a step that a loop repeats. It runs only if its result is used.
    name: str | None = None
    phase: str = "forward"  # The part of a training step, for headings in the generated source.

    @classmethod
    def like(cls, example: Any, **fields: Any) -> Value:
        if isinstance(example, np.ndarray | np.generic):
            return cls(type(example), example.shape, example.dtype, example.strides, **fields)
        dtype = np.result_type(type(example)) if type(example) in PYTHON_NUMBERS else None
        return cls(type(example), dtype=dtype, **fields)

    @classmethod
    def in_c_order(cls, shape: tuple[int, ...], dtype: Any) -> Value:
        strides = [dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        return cls(np.ndarray, shape, dtype, tuple(strides))

    def as_input(self) -> Value:
        """One like it, for another program."""
        return Value(self.kind, self.shape, self.dtype, self.strides, name=self.name)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * int(self.dtype.itemsize) if self.kind is np.ndarray else 0

    @property
    def is_python(self) -> bool:
        """Whether it is a Python number, which adopts the dtype of the array that it meets."""
        return self.kind in PYTHON_NUMBERS

    @property
    def layout(self) -> tuple[int, ...]:
        """The axes from slowest to fastest in memory. Axes of length 1 stay where they are."""
        long = [axis for axis, size in enumerate(self.shape) if size > 1]
        if len(long) < 2:
            return tuple(range(len(self.shape)))
        ordered = iter(sorted(long, key=lambda axis: -abs(self.strides[axis]) or -math.inf))
        return tuple(next(ordered) if axis in long else axis for axis in range(len(self.shape)))

    @property
    def steps(self) -> tuple[int, ...]:
        """The strides that matter, which are those of the axes longer than 1."""
        pairs = zip(self.strides, self.shape, strict=True)
        return () if 0 in self.shape else tuple([stride for stride, size in pairs if size > 1])

    def like_a_copy(self) -> Value:
        """An array without gaps that has this one's shape, dtype and layout."""
        strides, step = [0] * len(self.shape), self.dtype.itemsize
        for axis in reversed(self.layout):
            strides[axis], step = step, step * self.shape[axis]
        return Value(np.ndarray, self.shape, self.dtype, tuple(strides))

    @property
    def is_view(self) -> bool:
        return self.call is not None and self.call.result == "view"

    @property
    def is_fresh(self) -> bool:
        return self.call is not None and self.call.result == "fresh"

    @property
    def can_fail(self) -> bool:
        """Whether the statement raises for some values of its operands."""
        return self.call is not None and not self.is_optional and self.call.can_fail(self)

    @functools.cached_property
    def fill(self) -> Any:
        """The real number that all of a constant's elements are, bit for bit, or else None."""
        data = np.asarray(self.constant)
        if data.dtype.kind not in "biuf" or data.itemsize > 8 or not data.size:
            return None
        bits = data.view(f"u{data.itemsize}")
        is_uniform = bits.size == 1 or (bits.flat[0] == bits.flat[-1] == bits.min() == bits.max())
        return data.flat[0] if is_uniform else None

    @property
    def operands(self) -> list[Value]:
        found = []
        for x in (*self.args, self.kwargs) if self.kwargs else self.args:
            if type(x) is Value:
                found.append(x)
            elif isinstance(x, _NESTED):
                found += [leaf for leaf in leaves(x) if type(leaf) is Value]
        return found

    def substitute(self, replace: Callable[[Value], Any]) -> tuple[Any, Any]:
        """`args` and `kwargs`, with `replace(operand)` in place of each operand."""
        args = tuple([_substituted(replace, x) for x in self.args])
        return args, _substituted(replace, self.kwargs) if self.kwargs else {}


PYTHON_NUMBERS = (bool, int, float, complex)
_NESTED = (list, tuple, dict)


def _substituted(replace: Callable[[Value], Any], x: Any) -> Any:
    if isinstance(x, _NESTED):
        return map_leaves(lambda leaf: replace(leaf) if type(leaf) is Value else leaf, x)
    return replace(x) if type(x) is Value else x


def constant(value: Any) -> Value:
    return Value.like(value, is_constant=True, constant=value)


@dataclass
class Program:
    name: str
    inputs: list[Value]
    statements: list[Value]
    outputs: list[Value]
    replaces: dict[int, Value]
    """By position of an output: the input whose place it takes, and whose memory it may reuse."""


def copied(program: Program) -> Program:
    """With statements of its own, since simplifying rewrites them."""
    copies: dict[Value, Value] = {}
    for value in program.statements:
        args, kwargs = value.substitute(lambda x: copies.get(x, x))
        copies[value] = replace(value, args=args, kwargs=kwargs)
    outputs = [copies.get(x, x) for x in program.outputs]
    return replace(program, statements=[*copies.values()], outputs=outputs)


@dataclass(frozen=True, eq=False)
class Repetition:
    """What a loop statement does with its operands: a count, a carry, sequences and other values.

    `body` takes the carry, a row of each sequence, and the other values. It gives the next carry,
    and a row of each of the other results. Rows past the count are 0, and those past the end of a
    `while` loop hold anything.
    """

    body: Program
    carries: int
    sequences: int
    length: int  # The rows of each sequence. The loop takes the first `count`.
    reverse: bool
    is_while: bool  # If so, it also ends once the first of the carry is false.
    may_save: bool  # Whether it may keep more than its carry for a backward loop.

    @functools.cached_property
    def can_fail(self) -> bool:
        return any(value.can_fail for value in self.body.statements)


def first_safe_position(statements: list[Value]) -> int:
    """The position from which no statement can fail.

    A call that fails must leave all state as it was, so updates in place have to wait until here.
    """
    return 1 + max((i for i, value in enumerate(statements) if value.can_fail), default=-1)
