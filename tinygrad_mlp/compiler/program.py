"""A traced program: a straight line of NumPy calls, none of which changes its arguments."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..support.rules.singular import has_nan as has_nan
from ..support.trees import leaves, map_leaves


class JitError(RuntimeError):
    """A function does something that a compiled program could not repeat."""


class Mismatch(Exception):
    """A condition came out differently than when the program was traced. Nothing has changed."""


@dataclass(eq=False, repr=False)
class Value:
    """An input, a constant, or the result of `function(*args, **kwargs)`."""

    kind: type  # Its Python type, such as ndarray, np.float32 or float.
    shape: tuple[int, ...] = ()
    dtype: Any = None
    strides: tuple[int, ...] = ()
    function: Callable[..., Any] | None = None
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    is_constant: bool = False
    constant: Any = None
    is_blank: bool = False  # A constant from `empty_like`, whose contents do not matter.
    name: str | None = None
    phase: str = "forward"  # The part of a training step, for headings in the generated source.
    line: str = ""  # The user's line that computed it, for error messages.

    @classmethod
    def like(cls, example: Any, **fields: Any) -> Value:
        if isinstance(example, np.ndarray | np.generic):
            return cls(type(example), example.shape, example.dtype, example.strides, **fields)
        dtype = np.result_type(type(example)) if type(example) in PYTHON_NUMBERS else None
        return cls(type(example), dtype=dtype, **fields)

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
        ordered = iter(sorted(long, key=lambda axis: -abs(self.strides[axis]) or -math.inf))
        return tuple(next(ordered) if axis in long else axis for axis in range(len(self.shape)))

    @property
    def operands(self) -> list[Value]:
        return [x for x in leaves((self.args, self.kwargs)) if isinstance(x, Value)]

    def substitute(self, replace: Callable[[Value], Any]) -> tuple[Any, Any]:
        """`args` and `kwargs`, with `replace(operand)` in place of each operand."""
        tree = map_leaves(lambda x: replace(x) if type(x) is Value else x, (self.args, self.kwargs))
        return tree[0], tree[1]


PYTHON_NUMBERS = (bool, int, float)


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


# What programs call besides NumPy's own functions. These definitions say what each one means;
# the back ends write them out inline.


def expect(value: Any, expected: Any) -> None:
    if value != expected:
        raise Mismatch


def expect_shape(value: Any, shape: tuple[int, ...], dtype: Any) -> None:
    if value.shape != shape or value.dtype != dtype:
        raise Mismatch


def draw(generator: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(generator, method)(*args, **kwargs)


def reduce(ufunc: np.ufunc, array: Any, axis: tuple[int, ...], keepdims: bool) -> Any:
    return ufunc.reduce(array, axis, keepdims=keepdims)


def convert(array: Any, dtype: Any, order: Any) -> Any:
    """A copy, always an ndarray."""
    return np.array(array, dtype, order=order)


def item(array: Any) -> Any:
    return array.item()


def assign(array: Any, index: Any, ufunc: np.ufunc | None, *operands: Any) -> Any:
    """A copy of `array` with `ufunc(*operands)`, or the only operand, at `index`."""
    result = np.array(array)
    result[index] = operands[0] if ufunc is None else ufunc(*operands)
    return result


def accumulate(array: Any, index: Any, ufunc: np.ufunc, *operands: Any) -> Any:
    """A copy of `array` after `ufunc.at`."""
    result = np.array(array)
    ufunc.at(result, index, *operands)
    return result


CHECKS = (expect, expect_shape)
VIEWS = (
    np.reshape,
    np.transpose,
    np.broadcast_to,
    operator.getitem,
    np.lib.stride_tricks.sliding_window_view,
)


def is_basic(index: Any) -> bool:
    """Whether an index is made of integers, slices, None and Ellipsis, and so gives a view."""
    return all(x is None or x is ... or type(x) in (int, slice) for x in leaves(index))


def is_view(value: Value) -> bool:
    """Whether a statement's result is a view of its first argument."""
    if value.function is operator.getitem:
        return value.args[0].dtype is not None and is_basic(value.args[1])
    return value.function in VIEWS


def is_fresh(value: Value) -> bool:
    """Whether a statement's result is sure to be newly allocated, and so shares no memory."""
    function = value.function
    if function is operator.getitem:
        return value.args[0].dtype is not None and any(x.shape for x in value.operands[1:])
    allocating = (reduce, convert, assign, accumulate, draw, has_nan, np.where, np.concatenate)
    return isinstance(function, np.ufunc) or function in allocating


def cannot_fail(value: Value) -> bool:
    """Whether a statement succeeds for all values of its operands."""
    function = value.function
    if value.is_python:  # Python's own arithmetic raises on division by zero.
        return False
    if function is assign:
        return is_basic(value.args[1]) and value.dtype.kind == "f"
    if function is np.power:
        return bool(value.dtype.kind == "f")
    plain = (reduce, convert, has_nan, np.where, np.concatenate, np.clip)
    return isinstance(function, np.ufunc) or function in plain or is_view(value)


def first_safe_position(statements: list[Value]) -> int:
    """The position from which no statement can fail.

    A call that fails must leave all state as it was, so updates in place have to wait until here.
    """
    return 1 + max((i for i, value in enumerate(statements) if not cannot_fail(value)), default=-1)
