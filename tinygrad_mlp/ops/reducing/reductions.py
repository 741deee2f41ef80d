"""Sums, products, extremes and variances over axes."""

import math
from typing import Any

import numpy as np

from ...core.conversion import Shape
from ...core.primitive import Primitive
from ..common import (
    Axes,
    as_dtype,
    axes_of,
    broadcast,
    implements,
    inexact,
    kept_shape,
    squared_size,
)
from ..precision import in_float32, is_half, widened
from ..reach import reach_of_selection
from .scans import products_before
from .summing import sums


def _count(shape: tuple[int, ...], axis: Axes) -> int:
    return math.prod(shape[each] for each in axes_of(axis, len(shape)))


def _spread(grad: Any, shape: Shape, axis: Axes, keepdims: bool) -> Any:
    """Give each element the gradient of the result that it went into."""
    if not keepdims and axis is not None:
        grad = grad.reshape(kept_shape(shape, axis))
    return broadcast(grad, shape)


def _share_among_extremes(grad: Any, out: Any, x: Any, axis: Axes, keepdims: bool) -> Any:
    kept = kept_shape(x.shape, axis)
    extreme = (x == out.reshape(kept)).astype(x.dtype)
    return extreme * (grad.reshape(kept) / extreme.sum(axis=axis, keepdims=True))


def as_last_axis(x: Any, axis: Axes) -> Any:
    """`x` with the given axes merged into one, at the end."""
    axes = axes_of(axis, x.ndim)
    moved = np.moveaxis(x, axes, range(-len(axes), 0))
    return moved.reshape((*moved.shape[: x.ndim - len(axes)], _count(x.shape, axis)))


def _times_the_others(grad: Any, out: Any, x: Any, axis: Axes, keepdims: bool) -> Any:
    # Each element's derivative is the product of the others. out / x would fail at zeros, so
    # multiply the product of the elements before it by that of those after it.
    axes, rows = axes_of(axis, x.ndim), as_last_axis(x, axis)
    others = products_before(rows) * products_before(rows[..., ::-1])[..., ::-1]
    others = others.reshape((*rows.shape[:-1], *[x.shape[each] for each in axes]))
    others = np.moveaxis(others, range(-len(axes), 0), axes)
    return grad.reshape(kept_shape(x.shape, axis)) * others


def _mean(x: Any, axis: Axes, keepdims: bool) -> Any:
    if type(x) is not np.ndarray or x.dtype.char not in "fd" or not (x.size and x.ndim):
        return np.mean(x, axis=axis, keepdims=keepdims)
    total = sums(x, axis, keepdims)
    return total / (x.size // total.size)


summed = Primitive(
    sums,
    lambda grad, out, x, axis, keepdims: _spread(grad, x.shape, axis, keepdims),
    name="sum",
    reads="",
)
averaged = Primitive(
    _mean,
    lambda grad, out, x, axis, keepdims: _spread(
        grad / _count(x.shape, axis), x.shape, axis, keepdims
    ),
    reads="",
)
multiplied = Primitive(widened(np.multiply.reduce), _times_the_others, name="prod", reads="x")
largest = Primitive(np.maximum.reduce, _share_among_extremes, name="max", reach=reach_of_selection)
smallest = Primitive(np.minimum.reduce, _share_among_extremes, name="min", reach=reach_of_selection)


@implements(np.sum)
def sum_(a: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    if dtype is None and not is_half(a):
        return summed(a, axis=axis, keepdims=keepdims)
    if is_half(a := as_dtype(a, dtype)):
        return in_float32(summed, a, axis=axis, keepdims=keepdims)
    return as_dtype(summed(a, axis=axis, keepdims=keepdims), dtype)


@implements(np.mean)
def mean(a: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return as_dtype(averaged(as_dtype(a, dtype), axis=axis, keepdims=keepdims), dtype)


@implements(np.prod)
def prod(a: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return as_dtype(multiplied(as_dtype(a, dtype), axis=axis, keepdims=keepdims), dtype)


@implements(np.max, np.amax)
def max_(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    return largest(a, axis=axis, keepdims=keepdims)


@implements(np.min, np.amin)
def min_(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    return smallest(a, axis=axis, keepdims=keepdims)


def ddof_or_correction(ddof: float, correction: float | None) -> float:
    if correction is not None and ddof != 0:
        raise ValueError("ddof and correction mean the same. Pass only one of them.")
    return float(ddof if correction is None else correction)


@implements(np.var)
def var(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float | None = None,
) -> Any:
    a = inexact(as_dtype(a, dtype))
    if is_half(a):
        return in_float32(var, a, axis, ddof=ddof, keepdims=keepdims, correction=correction)
    count, ddof = _count(a.shape, axis), ddof_or_correction(ddof, correction)
    freedom = count - ddof if count >= ddof else 0
    return sum_(squared_size(a - mean(a, axis, keepdims=True)), axis, keepdims=keepdims) / freedom


def _root(total: Any, degree: float) -> Any:
    safe = np.where(total == 0, 1, total)
    at_zero = 0 if degree > 0 else np.inf
    return np.where(total == 0, at_zero, np.sqrt(safe) if degree == 2 else safe ** (1 / degree))


def _root_rule(grad: Any, out: Any, total: Any, degree: float) -> Any:
    zero = total == 0
    if degree == 2:
        return np.where(zero, 0, grad / (2 * np.where(zero, 1, out)))
    return np.where(zero, 0, grad * (np.where(zero, 1, total) ** (1 / degree - 1) / degree))


# The root of a sum of powers, with gradient 0 at 0. There are two, so that warnings name the op.
norm_root, std_root = (
    Primitive(_root, _root_rule, name=name, elementwise=True, at_zero="cone")
    for name in ("norm", "std")
)


@implements(np.std)
def std(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float | None = None,
) -> Any:
    a = as_dtype(a, dtype)
    if is_half(a):
        return in_float32(std, a, axis, ddof=ddof, keepdims=keepdims, correction=correction)
    variance = var(a, axis, dtype, ddof=ddof, keepdims=keepdims, correction=correction)
    is_single = type(count := _count(a.shape, axis)) is int and count == 1  # Then it is always 0.
    return variance if is_single else std_root(variance, degree=2)
