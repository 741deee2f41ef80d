"""float16 is a format for storage: work on it is done in float32, and the result rounded once.

Its numbers end at 65504, so squares overflow from 256 on, and a sum of ones stalls at 2048.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from numpy import float16, float32

from ..aliases import Function

if TYPE_CHECKING:
    from ...core.node import Node

Result = TypeVar("Result")
_PACKAGE = __name__.partition(".")[0]
# Their rules read only shapes, and converting a whole array for each row would take quadratic time.
_INDEXING = ("index", "assign")


def is_half(x: Any) -> bool:
    """Whether `x` is an array or a Tensor of float16."""
    return getattr(getattr(x, "dtype", None), "type", None) is float16


def wide(x: Any) -> Any:
    """float16 as float32, and anything else as it is."""
    return x.astype(float32) if is_half(x) else x


def wide_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype that `wide` gives."""
    return np.dtype(float32) if dtype.type is float16 else dtype


def in_float32(function: Callable[..., Result], *args: Any, **options: Any) -> Result:
    """Call `function` with float32 for the float16 among `args`, and give its result as float16."""
    result: Any = function(*map(wide, args), **options)
    return cast(Result, result.astype(float16))


def widened(function: Function) -> Function:
    """`in_float32` as a decorator, for a function whose operands promote as in NumPy.

    Hot paths test `is_half` themselves, which saves them a call.
    """

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        given = (*args, *options.values())
        if not any(map(is_half, given)):
            return function(*args, **options)
        result = function(*map(wide, args), **{key: wide(x) for key, x in options.items()})
        # float32 or 16-bit integers beside float16 would have given float32 anyway.
        dtypes = [x.dtype for x in given if getattr(x, "dtype", None) is not None]
        is_promoted = any(np.promote_types(dtype, float16) == float32 for dtype in dtypes)
        return result if is_promoted or result.dtype != float32 else result.astype(float16)

    return cast(Function, call)


def wide_rule(node: Node, rule: Callable[..., Any]) -> Callable[..., Any]:
    """The rule of a float16 node, such that gradients stay float32 for the whole backward pass."""
    op: Any = node.op

    def call(grad: Any, out: Any, /, *inputs: Any, **options: Any) -> Any:
        if (getattr(rule, "__module__", None) or "").partition(".")[0] != _PACKAGE:
            # A user's rule may be written for float16 alone.
            return wide(rule(grad.astype(float16), out, *inputs, **options))
        if not op.variadic and op.name not in _INDEXING:
            # A Python number counts as it did in the forward pass, so that ties stay ties.
            inputs = tuple(wide(x * float16(1) if isinstance(x, float) else x) for x in inputs)
            out = op(*inputs, **options)  # The saved one is too coarse for 1 − tanh², say.
        return rule(wide(grad), out, *inputs, **options)

    return call
