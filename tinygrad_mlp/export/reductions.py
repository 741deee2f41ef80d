"""Reductions, sorting and products."""

import collections
import functools
import math
from typing import Any

import numpy as np

from ..ops.common import axes_of
from .array import example_of, lift, node, reuse, rule
from .graph import BOOL, INT, refusal
from .sizes import Size, broadcast_shapes, common, least

reuse(np.var, np.std, np.linalg.norm, np.trace, np.sort, np.vdot, np.outer, np.tensordot)


def working(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """What to compute in: few operators take narrow integers, booleans or float16."""
    return INT if dtype.kind in "biu" else np.promote_types(dtype, np.float32)


def _resized(shape: Any, axis: int, side: Any) -> list[Any]:
    return [*shape[:axis], side, *shape[axis + 1 :]]


def _never_empty(a: Any, axis: int, neutral: int) -> Any:
    """With one more element on an axis that may have none, which runtimes get wrong."""
    if least(a.shape[axis]) > 0:
        return a
    extra = np.broadcast_to(lift(neutral, a.dtype), _resized(a.shape, axis, 1))
    return np.concatenate([a, extra], axis)


def _cut_to(a: Any, shape: Any) -> Any:
    """Without what came of the elements that `_never_empty` added."""
    return a[tuple(slice(None if least(side) > 0 else side) for side in shape)]


def _reduced(kind: str, a: Any, axes: Any) -> Any:
    shape = [1 if axis in axes else side for axis, side in enumerate(a.shape)]
    return node(f"Reduce{kind}", a, list(axes), shape=shape) if axes else a


def _reduce_integers(ufunc: np.ufunc, a: Any, axis: int) -> Any:
    """The runtime's Reduce operators round integers to float64."""
    if ufunc is np.add:
        return np.take(np.cumsum(a, axis), [-1], axis)
    if ufunc is not np.multiply:
        choose = np.argmax if ufunc is np.maximum else np.argmin
        return np.take_along_axis(a, choose(a, axis, keepdims=True), axis)
    if type(a.shape[axis]) is Size:
        raise refusal("a product of integers along the batch", "Convert them to floats first.")
    return functools.reduce(np.multiply, np.split(a, a.shape[axis], axis))


_REDUCTIONS: dict[Any, tuple[str, int | None]] = {  # ONNX's word, and the result for nothing.
    np.add: ("Sum", 0),
    np.multiply: ("Prod", 1),
    np.maximum: ("Max", None),
    np.minimum: ("Min", None),
    np.logical_or: ("Max", 0),
    np.logical_and: ("Min", 1),
}


@rule(np.ufunc.reduce)
def _reduce(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = 0,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
) -> Any:
    if ufunc not in _REDUCTIONS:
        return NotImplemented
    (kind, neutral), axes = _REDUCTIONS[ufunc], axes_of(axis, a.ndim)
    dtype = ufunc.reduce(np.zeros(1, a.dtype), dtype=dtype).dtype
    a = lift(a, dtype)
    if dtype == BOOL or dtype.kind == "f":
        a = lift(a, np.float32 if dtype == BOOL else working(dtype))
    if (neutral := initial if neutral is None else neutral) is not None:
        a = functools.reduce(lambda x, axis: _never_empty(x, axis, neutral), axes, a)
    if a.dtype.kind != "f":
        result = functools.reduce(functools.partial(_reduce_integers, ufunc), axes, a)
    else:
        result = _reduced(kind, a, axes)
        if kind in ("Max", "Min") and dtype != BOOL:  # The runtime passes over NaN and infinity.
            result = _with_non_finite(result, a, axes, np.inf if kind == "Max" else -np.inf)
    if initial is not None:
        result = ufunc(result, lift(initial, dtype))
    return result if keepdims else np.squeeze(result, axes)


def _with_non_finite(extreme: Any, a: Any, axes: Any, beyond: float) -> Any:
    result = np.where(np.any(a != -beyond, axes, keepdims=True), extreme, -beyond)
    return np.where(np.any(np.isnan(a), axes, keepdims=True), np.nan, result)


def _reduction(ufunc: np.ufunc, a: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
    return ufunc.reduce(a, axis, *args, **options)


for _ufunc, *_functions in (
    (np.add, np.sum),
    (np.multiply, np.prod),
    (np.maximum, np.max, np.amax),
    (np.minimum, np.min, np.amin),
    (np.logical_or, np.any),
    (np.logical_and, np.all),
):
    rule(*_functions)(functools.partial(_reduction, _ufunc))


def _count(a: Any, axis: Any) -> Any:
    return math.prod(a.shape[each] for each in axes_of(axis, a.ndim))


@rule(np.mean)
def _mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    dtype = dtype or (working(a.dtype) if a.dtype.kind == "f" else np.float64)
    return np.sum(a, axis, dtype, keepdims=keepdims) / _count(a, axis)


@rule(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(a != 0, axis, keepdims=keepdims)


# Along one axis.


def _one_axis(a: Any, axis: int | None) -> tuple[Any, int]:
    return (a.reshape(-1), 0) if axis is None or not a.ndim else (a, axis % a.ndim)


@rule(np.cumsum)
def _cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    dtype = np.cumsum(np.zeros(1, a.dtype), dtype=dtype).dtype
    a, axis = _one_axis(lift(lift(a, dtype), working(dtype)), axis)
    return node("CumSum", a, axis)


def _first_positions(a: Any, count: Any, axis: int, largest: bool = False) -> Any:
    """Where the `count` least or largest elements are, in order. Ties keep theirs."""
    keys = lift(a, working(a.dtype))
    if a.dtype == np.uint64:  # As int64, those from 2**63 on would come first.
        keys = keys + np.iinfo(INT).min
    for other in range(a.ndim):
        keys = keys if other == axis else _never_empty(keys, other, 0)
    options = {"dtype": INT, "axis": axis, "largest": int(largest)}
    found = node("TopK", keys, [count], shape=_resized(keys.shape, axis, count), **options)
    return _cut_to(found, _resized(a.shape, axis, count))


def _arg_extreme(kind: str, a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    shape = [1 if each in axes_of(axis, a.ndim) else side for each, side in enumerate(a.shape)]
    a, axis = _one_axis(a, axis)
    if a.dtype.kind != "f":
        found = _first_positions(a, 1, axis, largest=kind == "ArgMax")
    else:
        options = {"shape": _resized(a.shape, axis, 1), "dtype": INT, "axis": axis}
        is_nan = np.isnan(a)
        first_nan = node("ArgMax", lift(is_nan, np.float32), **options)
        found = node(kind, lift(a, working(a.dtype)), **options)
        found = np.where(np.any(is_nan, axis, keepdims=True), first_nan, found)
    return found.reshape(shape) if keepdims else np.squeeze(found, axis)


rule(np.argmax)(functools.partial(_arg_extreme, "ArgMax"))
rule(np.argmin)(functools.partial(_arg_extreme, "ArgMin"))


@rule(np.argsort)
def _argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    a, axis = _one_axis(a, axis)
    count = a.shape[axis]
    if a.dtype.kind != "f":
        return _first_positions(a, count, axis)
    order = _first_positions(np.where(np.isnan(a), np.inf, a), count, axis)
    nan_last = _first_positions(np.take_along_axis(np.isnan(a), order, axis), count, axis)
    return np.take_along_axis(order, nan_last, axis)


# Products.


def matmul(a: Any, b: Any) -> Any:
    """Always at equal ranks: ONNX Runtime's optimiser errs or crashes on others, if transposed."""
    if b.ndim == 1:
        return matmul(a, b[:, None])[..., 0]
    if a.ndim == 1:
        return matmul(a[None], b)[..., 0, :]
    a, b = (np.expand_dims(x, tuple(range(max(a.ndim, b.ndim) - x.ndim))) for x in (a, b))
    inner = common([a.shape[-1], b.shape[-2]])
    stacked, sides = broadcast_shapes(a.shape[:-2], b.shape[:-2]), (a.shape[-2], b.shape[-1])
    a, b = a.reshape(*a.shape[:-1], inner), b.reshape(*b.shape[:-2], inner, sides[1])
    for axis in (a.ndim - 2, a.ndim - 1):
        a, b = (_never_empty(lift(x, working(x.dtype)), axis, 0) for x in (a, b))
    product = node("MatMul", a, b, shape=(*stacked, a.shape[-2], b.shape[-1]))
    return _cut_to(product, (*stacked, *sides))


@rule(np.dot)
def _dot(a: Any, b: Any) -> Any:
    a, b = lift(a), lift(b)
    if not (a.ndim and b.ndim):
        return np.multiply(*[lift(x, np.result_type(a.dtype, b.dtype)) for x in (a, b)])
    return a @ b if b.ndim <= 2 else np.tensordot(a, b, (-1, -2))


def _labels(term: str, ndim: int) -> list[Any]:
    """A letter for each axis, or for those of an ellipsis their place from its end."""
    before, dots, after = term.partition("...")
    return [*before, *range(len(before + after) - ndim if dots else 0, 0), *after]


def _arranged(a: Any, labels: list[Any], order: list[Any]) -> Any:
    """With one axis for each label of `order`, of length 1 if it has no such label."""
    a = a.transpose([labels.index(each) for each in order if each in labels])
    return np.expand_dims(a, [at for at, each in enumerate(order) if each not in labels])


def _contracted(a: Any, b: Any, summed: list[int]) -> Any:
    """`(a * b).sum(summed, keepdims=True)` as one product of stacked matrices."""
    shape = broadcast_shapes(a.shape, b.shape)
    kept = [axis for axis in range(a.ndim) if axis not in summed]
    rows = [axis for axis in kept if type(b.shape[axis]) is int and b.shape[axis] == 1]
    columns = [axis for axis in kept if type(a.shape[axis]) is int and a.shape[axis] == 1]
    columns = [axis for axis in columns if axis not in rows]
    stacked = [axis for axis in kept if axis not in rows + columns]

    def matrices(x: Any, first: list[int], second: list[int], lacking: list[int]) -> Any:
        x = np.broadcast_to(x, [1 if at in lacking else side for at, side in enumerate(shape)])
        sides = [math.prod(shape[axis] for axis in group) for group in (stacked, first, second)]
        return x.transpose(stacked + first + second + lacking).reshape(sides)

    product = matrices(a, rows, summed, columns) @ matrices(b, summed, columns, rows)
    order = stacked + rows + columns
    product = product.reshape([shape[axis] for axis in order] + [1] * len(summed))
    return product.transpose(np.argsort(order + summed).tolist())


@rule(np.einsum)
def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    """From the left, by matrix products: the runtime's Einsum lacks much of NumPy's."""
    if not isinstance(subscripts, str):
        return NotImplemented
    dtype = np.result_type(*[np.asarray(x) for x in example_of(operands)])
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    arrays = [lift(x, dtype) for x in operands]
    terms = [_labels(term, x.ndim) for term, x in zip(given.split(","), arrays, strict=True)]
    counts = collections.Counter(label for term in terms for label in term)
    spread = sum(type(label) is int for label in counts)
    if not arrow:
        wanted = "..." + "".join(sorted(x for x in counts if type(x) is str and counts[x] == 1))
    result = _labels(wanted, len(wanted.replace(".", "")) + spread)
    order = [*result, *[label for label in counts if label not in result]]

    total: Any = None
    for at, (x, term) in enumerate(zip(arrays, terms, strict=True)):
        while repeated := [label for label in term if term.count(label) > 1]:
            axes = [axis for axis, label in enumerate(term) if label == repeated[0]][:2]
            x = np.diagonal(x, 0, *axes)
            term = [label for axis, label in enumerate(term) if axis not in axes] + repeated[:1]
        x, later = _arranged(x, term, order), {*result}.union(*terms[at + 1 :])
        done = [axis for axis, label in enumerate(order) if label not in later]
        if total is None:
            total = np.sum(x, tuple(done), dtype, keepdims=True)
        else:
            total = _contracted(total, x, done)
    return np.squeeze(total, tuple(range(len(result), len(order))))
