"""float16 is a format for storage: work on it is done in float32, and the result rounded once.

Its numbers end at 65504, so squares overflow from 256 on, and a sum of ones stalls at 2048.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np
from numpy import float16, float32

from ..core.backward import ADAPTERS
from ..core.conversion import Array, wide
from ..core.primitive import Primitive, Rule
from .aliases import Function

Result = TypeVar("Result")


def is_half(x: Any) -> bool:
    """Whether `x` is an array or a Tensor of float16."""
    return getattr(getattr(x, "dtype", None), "type", None) is float16


def wide_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype that `wide` gives."""
    return np.dtype(float32) if dtype.type is float16 else dtype


def in_float32(function: Callable[..., Result], *args: Any, **options: Any) -> Result:
    """Call `function` with float32 for the float16 among `args`, and give its result as float16."""
    result: Any = function(*map(wide, args), **options)
    return cast(Result, result.astype(float16))


def _rule_in_float32(
    op: Primitive, rule: Rule, grad: Any, out: Any, /, *args: Any, **options: Any
) -> Any:
    """Call the rule of a float16 node. Gradients stay float32 until the pass ends."""
    if not op.variadic and (op.reads is None or any(op.reads)):
        # A Python number counts as it did in the forward pass, so that ties stay ties.
        args = tuple(wide(x * float16(1) if isinstance(x, float) else x) for x in args)
        out = op(*args, **options)  # The saved one is too coarse for 1 − tanh², say.
    return rule(wide(grad), out, *args, **options)


ADAPTERS["e"] = lambda op: getattr(op, "in_float16", functools.partial(_rule_in_float32, op))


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


def bfloat16_from_bytes(data: bytes, shape: Sequence[int]) -> Array:
    """NumPy has no bfloat16, but one is exactly the upper half of a float32."""
    bits = np.frombuffer(data, "<u2").astype(np.uint32) << 16
    return bits.view(np.float32).reshape(shape)


def without_bfloat16(value: Any) -> Any:
    """`value`, in float32 if it is a PyTorch tensor of bfloat16."""
    return value.float() if str(getattr(value, "dtype", "")) == "torch.bfloat16" else value
