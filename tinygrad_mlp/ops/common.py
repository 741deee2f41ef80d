"""Helpers for writing ops, and the table through which `np.f(tensor)` finds our `f`."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.backward import ADAPTERS
from ..core.conversion import Shape, as_numbers
from ..core.primitive import Primitive, Rule
from ..core.tensor import Tensor
from .aliases import Function
from .errors import NotDifferentiableError
from .precision import wide_dtype

Axes = int | tuple[int, ...] | None
_QUICKLY_FILLED = 4096

TABLE: dict[Callable[..., Any], Callable[..., Any]] = {}
REGISTERED: dict[Callable[..., Any], Callable[..., Any]] = {}  # By `tg.register_ufunc`.


def implements(*numpy_functions: Callable[..., Any]) -> Callable[[Function], Function]:
    """Enter a function in the table."""

    def register(function: Function) -> Function:
        TABLE.update(dict.fromkeys(numpy_functions, function))
        return function

    return register


def ufunc(function: np.ufunc, *rules: Rule, **traits: Any) -> Primitive:
    """Make a NumPy ufunc differentiable. `traits` are the keywords of `Primitive`."""
    op = TABLE[function] = Primitive(function, *rules, **traits)
    return op


def rule_for(node: Any, position: int) -> Rule:
    """What the backward pass calls for an input of a node."""
    rule: Rule = node.op.rules[0 if node.op.variadic else position]
    adapter = ADAPTERS.get(node.dtype.char)
    return functools.partial(adapter(node.op), rule) if adapter else rule


def flat(grad: Any, *saved: Any) -> Any:
    """The rule of a function that is constant wherever it has a derivative."""
    return np.zeros(grad.shape, grad.dtype)


def unknown_rule(function: np.ufunc, position: int) -> Rule:
    """The rule for an input whose derivative is not known. Leaving it out would give zero."""

    def rule(grad: Any, *saved: Any) -> Any:
        raise NotDifferentiableError(
            f"{function.__name__.lstrip('_')} has no known derivative in its argument "
            f"{position + 1} of {function.nin}. Pass that as a plain number or a detached Tensor, "
            "or supply a rule of your own with tg.register_ufunc."
        )

    return rule


def is_python_number(x: Any) -> bool:
    """Whether it adopts the dtype of an array that it meets, which NumPy's own numbers do not."""
    return x.__class__ in (float, int, bool, complex)  # Unlike `type`, it sees through a stand-in.


def operand(x: Any) -> Any:
    """A Tensor as it is, and anything else as an array."""
    return x if isinstance(x, Tensor) else as_numbers(x, complex)


def is_complex(x: Any) -> bool:
    """Of an array or a Tensor."""
    return bool(x.dtype.kind == "c")


def inexact(x: Any) -> Any:
    """An operand with a float or a complex dtype."""
    x = operand(x)
    return x if x.dtype.kind in "fc" else x.astype(np.float64)


def floating(x: Any) -> Any:
    """An operand with a float dtype, for a function that is written for real numbers alone."""
    x = operand(x)
    return x if x.dtype.kind == "f" else real_only(x).astype(np.float64)


def real_only(x: Any, remedy: str = "Take .real or np.abs, or make the other side complex.") -> Any:
    """`x`, or an error if it is complex."""
    if is_complex(x):
        raise TypeError(
            f"this takes real numbers, and would drop the imaginary part of {x.dtype}. {remedy}"
        )
    return x


def squared_size(x: Any) -> Any:
    """|x|², which unlike `abs` is smooth at 0."""
    return np.square(x.real) + np.square(x.imag) if is_complex(x) else np.square(x)


def conjugated(x: Any) -> Any:
    """`np.conj`, which would copy real numbers."""
    return np.conj(x) if is_complex(x) else x


def promoted(*operands: Any) -> list[Any]:
    """The operands, with each narrow one in the dtype of them all, so that no two of them wrap."""
    dtype = wide_dtype(np.result_type(*[x.dtype for x in operands]))
    return [as_dtype(x, dtype) if x.dtype.itemsize < 4 else x for x in operands]


def as_dtype(x: Any, dtype: Any) -> Any:
    """`x` as a `dtype=` argument asks for it. None leaves it as it is."""
    return x if dtype is None or dtype == x.dtype else x.astype(dtype)


def axes_of(axis: Axes, ndim: int) -> tuple[int, ...]:
    """`axis` as a tuple of non-negative axes."""
    if axis is None or (ndim == 0 and axis in (0, -1)):
        return tuple(range(ndim))
    return tuple(normalize_axis_tuple(axis, ndim))


def permutation(function: Any, ndim: int, /, *args: Any, **kwargs: Any) -> tuple[int, ...]:
    """The order in which a function such as `np.transpose` leaves the axes."""
    # Axis i has length i, so the shape of NumPy's result is the permutation.
    return tuple(function(np.empty(tuple(range(ndim))), *args, **kwargs).shape)


def kept_shape(shape: Shape, axis: Axes) -> Shape:
    """The shape that reducing over `axis` gives with `keepdims=True`."""
    if type(axis) is int and 0 <= axis < len(shape):
        return (*shape[:axis], 1, *shape[axis + 1 :])
    axes = axes_of(axis, len(shape))
    return tuple([1 if position in axes else size for position, size in enumerate(shape)])


def broadcast(x: Any, shape: Shape) -> Any:
    """`x` in that shape, to be read only. A small copy is quicker than `np.broadcast_to`."""
    if type(x) is not np.ndarray and not issubclass(type(x), np.generic):
        return np.broadcast_to(x, shape)
    if math.prod(shape) > _QUICKLY_FILLED:
        return np.broadcast_to(x, shape)
    result = np.empty(shape, x.dtype)
    result[...] = x
    return result


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The index that applies `index` to one non-negative axis."""
    return (*[slice(None)] * axis, index)


def refuse(function: str, argument: str, value: Any, remedy: str) -> TypeError:
    return TypeError(f"{function} does not support {argument}={value!r} for Tensors. {remedy}")
