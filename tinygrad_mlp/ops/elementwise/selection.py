"""Ops that choose between their inputs, element by element."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.primitive import Primitive
from ..common import implements, is_python_number, operand, ufunc
from ..reach import reach_of_selection

_MANY = 1024  # With fewer elements, the plain call is the quicker.


def _is_large_floats(x: Any) -> bool:
    return type(x) is np.ndarray and x.size > _MANY and x.dtype.char in "fd"


def kept_where(condition: Any, x: Any) -> Any:
    """`np.where(condition, x, 0)`, whose branches take ten times as long on a scattered mask."""
    if _is_large_floats(x) and type(condition) is np.ndarray and condition.dtype == bool:
        return (x.view(f"i{x.itemsize}") * condition).view(x.dtype)  # The bits, times 1 or 0.
    return np.where(condition, x, 0)


def positive_part(x: Any) -> Any:
    """`np.maximum(x, 0)`, which unlike `clip` has no vector loop for a single number."""
    return x.clip(0, np.inf) if _is_large_floats(x) else np.maximum(x, 0)


choose = Primitive(
    np.where,
    None,
    lambda grad, out, condition, a, b: kept_where(condition, grad),
    lambda grad, out, condition, a, b: kept_where(np.logical_not(condition), grad),
    elementwise=True,
    reads="condition",
)


@implements(np.where)
def where(condition: Any, *branches: Any) -> Any:
    if len(branches) == 1:
        raise ValueError("where takes a condition and two branches, or the condition alone.")
    return choose(condition, *branches) if branches else np.nonzero(condition)


def _grad_if_chosen(grad: Any, other_chosen: Any, tied: Any) -> Any:
    """One operand's gradient in a maximum or minimum: 0 if the other is chosen, half at a tie."""
    has_no_tie = type(tied) is np.ndarray and tied.size > _MANY and not tied.any()
    share = grad if has_no_tie else np.where(tied, 0.5 * grad, grad)
    return kept_where(np.logical_not(other_chosen), share)


maximum = ufunc(
    np.maximum,
    lambda grad, out, a, b: _grad_if_chosen(grad, a < b, a == b),
    lambda grad, out, a, b: _grad_if_chosen(grad, b < a, a == b),
    reach=reach_of_selection,
    reads="a b",
)
minimum = ufunc(
    np.minimum,
    lambda grad, out, a, b: _grad_if_chosen(grad, a > b, a == b),
    lambda grad, out, a, b: _grad_if_chosen(grad, b > a, a == b),
    reach=reach_of_selection,
    reads="a b",
)


def _relu_rule(grad: Any, out: Any, x: Any) -> Any:
    if _is_large_floats(grad) and type(out) is np.ndarray and grad.strides != out.strides:
        aligned = np.empty_like(out, grad.dtype)  # NumPy is slow on operands whose layouts differ.
        aligned[...] = grad
        grad = aligned
    return grad * (out != 0)


relu = Primitive(
    positive_part,
    _relu_rule,
    name="relu",
    elementwise=True,
    reach=reach_of_selection,
    reads="out",
)


@implements(np.fmax)
def fmax(a: Any, b: Any) -> Any:
    return choose(np.isnan(a), b, choose(np.isnan(b), a, maximum(a, b)))


@implements(np.fmin)
def fmin(a: Any, b: Any) -> Any:
    return choose(np.isnan(a), b, choose(np.isnan(b), a, minimum(a, b)))


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise TypeError("clip got a bound twice. Pass a_min and a_max, or min and max.")
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if (dtype := getattr(a, "dtype", None)) is not None and dtype.kind in "iu":
        # As in NumPy, a bound beyond the dtype's range holds nothing back.
        low = None if low.__class__ is int and low <= np.iinfo(dtype).min else low
        high = None if high.__class__ is int and high >= np.iinfo(dtype).max else high
    if low is None and high is None:
        return np.copy(a)
    a = a if low is None else maximum(a, low)
    return a if high is None else minimum(a, high)


@implements(np.select)
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    choices = [x if is_python_number(x) else operand(x) for x in (*choicelist, default)]
    default = operand(default).astype(np.result_type(*choices))
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = choose(condition, choice, default)
    return default


@implements(np.nan_to_num)
def nan_to_num(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = operand(x)
    return choose(np.isfinite(x), x, np.nan_to_num(x._data, nan=nan, posinf=posinf, neginf=neginf))


@implements(np.tril)
def tril(m: Any, k: int = 0) -> Any:
    return choose(np.tril(np.ones(m.shape[-2:], bool), k), m, np.zeros((), m.dtype))


@implements(np.triu)
def triu(m: Any, k: int = 0) -> Any:
    return choose(np.triu(np.ones(m.shape[-2:], bool), k), m, np.zeros((), m.dtype))
