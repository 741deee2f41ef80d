"""The table of calls: all that the compiler knows of each kind of statement.

Tracing rewrites NumPy's many functions as these few. Whatever it cannot rewrite is `OPAQUE`. A
reader of programs tells statements apart by `value.call`, and never by `value.function`.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..core.passes import has_nan
from .program import Mismatch, Value


def never(value: Value) -> bool:
    return False


def _always(value: Value) -> bool:
    return True


@dataclass(frozen=True, eq=False)
class Call:
    """A kind of statement. None changes its operands."""

    meaning: Callable[..., Any] | None
    """What it computes. None for a family, whose statements each have their own `function`."""
    result: Literal["fresh", "view", "unknown", "nothing"]
    """New memory, a view of the first operand, perhaps a view of any operand, or only a check."""
    can_fail: Callable[[Value], bool] = never
    """Whether a statement raises for some values of its operands. If so, it is never dead code."""
    writes: Literal["out", "over an operand", "into the first"] | None = None
    """How it can use memory that exists: as `out=`, as an `out=` that may be one of its operands,
    or by changing its first operand in place of a copy."""
    prints: str = "function"
    """The method of `numpy_backend.expressions.Writer` that gives its source."""
    lowers: str | None = None
    """The method in `native.lowering.statements` that gives its loops. With None, NumPy runs it."""
    has_effects: bool = False
    """If so, it runs as often as in eager code: it is neither dropped nor merged with a repeat."""


# Meanings that NumPy has no single function for. The back ends write them out inline.


def _reduce(ufunc: np.ufunc, array: Any, axis: tuple[int, ...], keepdims: bool) -> Any:
    return ufunc.reduce(array, axis, keepdims=keepdims)


def _convert(array: Any, dtype: Any, order: Any) -> Any:
    return np.array(array, dtype, order=order)


def _item(array: Any) -> Any:
    return array.item()


def _assign(array: Any, index: Any, ufunc: np.ufunc | None, *operands: Any) -> Any:
    result = np.array(array)
    result[index] = operands[0] if ufunc is None else ufunc(*operands)
    return result


def _accumulate(array: Any, index: Any, ufunc: np.ufunc, *operands: Any) -> Any:
    result = np.array(array)
    ufunc.at(result, index, *operands)
    return result


def sign_of_det(a: Any) -> Any:
    return np.linalg.slogdet(a).sign


def log_of_det(a: Any) -> Any:
    return np.linalg.slogdet(a).logabsdet


def _draw(generator: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(generator, method)(*args, **kwargs)


def _expect(value: Any, expected: Any) -> None:
    if value != expected:
        raise Mismatch


def _expect_shape(value: Any, shape: tuple[int, ...]) -> None:
    if value.shape != shape:
        raise Mismatch


def expect_error(kind: type, message: str, function: Any, /, *args: Any, **kwargs: Any) -> None:
    try:
        function(*args, **kwargs)
    except Exception as error:
        if type(error) is kind and str(error) == message:
            return
    raise Mismatch


# When calls fail.


def is_basic(index: tuple[Any, ...]) -> bool:
    """Whether an index has only fixed integers, slices, None and Ellipsis."""
    return all(x is None or x is ... or type(x) in (int, slice) for x in index)


def _may_overflow(value: Value) -> bool:
    """NumPy refuses a Python integer that does not fit the dtype which it meets."""
    return any(x.kind is int and not x.is_constant for x in value.operands)


def _elementwise_fails(value: Value) -> bool:
    return (value.function is np.power and value.dtype.kind == "i") or _may_overflow(value)


def _conversion_fails(value: Value) -> bool:
    is_numeric = value.args[0].dtype.kind in "biufc" and value.dtype.kind in "biufc"
    return not is_numeric or (value.args[0].is_python and value.dtype.kind in "iu")


def _python_fails(value: Value) -> bool:
    if value.function in (operator.add, operator.sub, operator.mul):
        return value.kind is not int and _may_overflow(value)
    comparisons = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
    return value.function not in (*comparisons, operator.neg, operator.pos, operator.abs)


def _index_fails(value: Value) -> bool:
    return any(type(x) is Value and not x.is_constant for x in value.args[1])


def checks_number(value: Value) -> bool:
    """Whether an assignment stores one number as an integer. NumPy checks that it fits."""
    numbers = [x for x in value.args[3:] if type(x) is Value and not (x.is_constant or x.shape)]
    return value.dtype.kind in "iu" and any(x.dtype != value.dtype for x in numbers)


def _assignment_fails(value: Value) -> bool:
    has_integer_power = value.args[2] is np.power and value.dtype.kind == "i"
    return _index_fails(value) or checks_number(value) or _may_overflow(value) or has_integer_power


# Arithmetic.

ELEMENTWISE = Call(None, "fresh", _elementwise_fails, "over an operand", "operator", "ufunc")
"""`function(*operands)`, for a ufunc with one result and no core dimensions."""
MATMUL = Call(np.matmul, "fresh", never, "out", "product", "ufunc")
"""`(a, b)`"""
PYTHON = Call(None, "fresh", _python_fails, prints="operator", lowers="python")
"""`function(*numbers)`, for one of Python's own operators, or a conversion such as `int`."""
WHERE = Call(np.where, "fresh", _may_overflow, lowers="where")
"""`(condition, a, b)`"""
CLIP = Call(np.clip, "fresh", _may_overflow, lowers="clip")
"""`(array, low, high)`, of which one bound may be None."""
REDUCE = Call(_reduce, "fresh", never, "out", "reduce", "reduce")
"""`(ufunc, array, axes, keepdims)`"""
VDOT = Call(np.vdot, "fresh", lowers="vdot")
"""`(a, b)`"""
HAS_NAN = Call(has_nan, "fresh", lowers="has_nan")
"""`(array)`"""
ALONG_AXIS = Call(None, "fresh", lowers="along_axis")
"""`function(array, axis=axis)`, for argmax, argmin, argsort, cumsum, cumprod or count_nonzero."""
EINSUM = Call(np.einsum, "fresh")
"""`(subscripts, *arrays)`, unless that gives a view or becomes matrix products."""

# Linear algebra, on stacks of small matrices.

SOLVE = Call(None, "fresh", _always, lowers="solve")
"""`function(a, b)` for `np.linalg.solve`, where `b` has columns, or `function(a)` for `inv`."""
CHOLESKY = Call(np.linalg.cholesky, "fresh", _always, lowers="cholesky")
"""`(a)`"""
DETERMINANT = Call(None, "fresh", lowers="determinant")
"""`function(a)`, for `np.linalg.det`, `sign_of_det` or `log_of_det`."""

# Copies.

CONVERT = Call(_convert, "fresh", _conversion_fails, "out", "convert", "convert")
"""`(array, dtype, order)`: a copy, which is always an ndarray."""
ITEM = Call(_item, "fresh", prints="item", lowers="item")
"""`(array)`: its only element, as a Python number."""
CONCATENATE = Call(np.concatenate, "fresh", never, "out", lowers="concatenate")
"""`(arrays, axis)`"""
GATHER = Call(operator.getitem, "fresh", _index_fails, prints="indexing", lowers="gather")
"""`(array, index)`, where the index has arrays of integers or booleans."""
ASSIGN = Call(_assign, "fresh", _assignment_fails, "into the first", "assign", "assign")
"""`(array, index, ufunc, *operands)`: a copy with `ufunc(*operands)` at the index, or with the only
operand if `ufunc` is None."""
ACCUMULATE = Call(_accumulate, "fresh", _assignment_fails, "into the first", "at", "assign")
"""`(array, index, ufunc, *operands)`: a copy after `ufunc.at`."""

# Views.

SLICE = Call(operator.getitem, "view", prints="indexing", lowers="slice")
"""`(array, index)`, where the index `is_basic`."""
PICK = Call(operator.getitem, "view", _index_fails, prints="indexing", lowers="gather")
"""`(array, index)`, where the index would be basic if its integers were not computed."""
RESHAPE = Call(np.reshape, "view", prints="reshape", lowers="reshape")
"""`(array, shape)`, in C order."""
TRANSPOSE = Call(np.transpose, "view", prints="transpose", lowers="view")
"""`(array, axes)`"""
BROADCAST = Call(np.broadcast_to, "view", lowers="view")
"""`(array, shape)`"""
DIAGONAL = Call(np.diagonal, "view", lowers="view")
"""`(array, offset, axis1, axis2)`"""
WINDOWS = Call(np.lib.stride_tricks.sliding_window_view, "view", lowers="view")
"""`(array, window_shape, axis)`"""

# Checks, which raise `Mismatch`.

EXPECT = Call(_expect, "nothing", _always, prints="expect", lowers="expect")
"""`(value, expected)`"""
EXPECT_SHAPE = Call(_expect_shape, "nothing", _always, prints="expect_shape", lowers="expect_shape")
"""`(array, shape)`"""
EXPECT_ERROR = Call(expect_error, "nothing", _always, has_effects=True)
"""`(kind, message, function, *args, **kwargs)`: the call must raise that error."""

# Loops.

LOOP = Call(None, "fresh", lambda value: value.function.can_fail, prints="loop", lowers="loop")
"""`(count, *carry, *sequences, *others)`, where `function` is a `Repetition`."""
RESULT = Call(operator.getitem, "fresh", prints="indexing", lowers="result")
"""`(loop, position)`: a part of its last carry, or after those one of its stacks."""

# The rest.

DRAW = Call(_draw, "fresh", _always, prints="draw", has_effects=True)
"""`(generator, method, *args, **kwargs)`. Or `(generator, count)`, with a `function` of its own."""
OPAQUE = Call(None, "unknown", _always, has_effects=True)
"""`function(*args, **kwargs)`, where `function` is an `opaque.Opaque`."""
UNPACK = Call(operator.getitem, "unknown", prints="indexing")
"""`(results, position)`: one of the results of an opaque call."""
