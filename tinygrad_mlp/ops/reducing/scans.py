"""Ops that run along an axis: running totals, differences and sorting."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...core.conversion import value_of
from ...core.primitive import Primitive
from ..common import along, implements, operand
from ..precision import widened


def products_before(x: Any) -> Any:
    """For each element, the product of those before it on the last axis."""
    ones = np.ones((*x.shape[:-1], 1), x.dtype)
    return np.cumprod(np.concatenate([ones, x], axis=-1), axis=-1)[..., :-1]


def _cumprod_rule(grad: Any, out: Any, x: Any, axis: int) -> Any:
    # To be right at zeros this never divides. It solves total[i] = grad[i] + x[i+1] * total[i+1]
    # in log n rounds, each of which doubles the number of terms that a total covers.
    x, total = np.moveaxis(x, axis, -1), np.moveaxis(grad, axis, -1)
    factor, reach = x[..., 1:], 1
    while reach < x.shape[-1]:
        head = total[..., :-reach] + factor * total[..., reach:]
        total = np.concatenate([head, total[..., -reach:]], axis=-1)
        factor = factor[..., :-reach] * factor[..., reach:]
        reach *= 2
    return np.moveaxis(products_before(x) * total, -1, axis)


running_sum = Primitive(
    widened(np.cumsum),
    lambda grad, out, x, axis: np.flip(np.cumsum(np.flip(grad, axis), axis), axis),
    reads="",
)
running_product = Primitive(widened(np.cumprod), _cumprod_rule, reads="x")


def _scan(op: Primitive, a: Any, axis: int | None, dtype: Any) -> Any:
    if axis is None or a.ndim == 0:
        a, axis = np.ravel(a), axis or 0
    result = op(a if dtype is None else a.astype(dtype), axis=axis)
    return result if dtype is None else result.astype(dtype, copy=False)


@implements(np.cumsum)
def cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    return _scan(running_sum, a, axis, dtype)


@implements(np.cumprod)
def cumprod(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    return _scan(running_product, a, axis, dtype)


@implements(np.diff)
@widened
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError(f"diff needs an order of 0 or more, not {n}.")
    a = operand(a)
    axis = normalize_axis_index(axis, a.ndim)
    if n > 0 and (prepend is not None or append is not None):
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [operand(part) for part in (prepend, a, append) if part is not None]
        a = np.concatenate([p if p.ndim else np.broadcast_to(p, edge) for p in parts], axis)
    difference = np.not_equal if a.dtype == bool else np.subtract
    for _ in range(n):
        a = difference(a[along(axis, slice(1, None))], a[along(axis, slice(-1))])
    return a


@implements(np.sort)
def sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    order = np.argsort(value_of(a), axis, kind, stable=stable)
    return np.take_along_axis(a, order, axis)


@implements(np.partition)
def partition(a: Any, kth: Any, axis: int | None = -1) -> Any:
    return np.take_along_axis(a, np.argpartition(value_of(a), kth, axis), axis)
