"""What each of NumPy's basic calls does with a batch, in terms of the same call with one more axis.

Ops are written with these few. Each rule gets the level, and then NumPy's own arguments.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from ...ops.common import permutation
from ...ops.trees import map_leaves
from . import indexing, products
from .array import RULES, Batched, Level, aligned, batch_of, is_at

Rule = Callable[..., Any]

RULES.update(
    {
        operator.getitem: indexing.read,
        operator.setitem: indexing.write,
        "at": indexing.accumulate,
        np.matmul: products.matmul,
        np.vdot: products.vdot,
        np.einsum: products.einsum,
    }
)


def _rule_for(*functions: Any) -> Callable[[Rule], Rule]:
    """The rule is also given the function, as its first argument."""

    def register(rule: Rule) -> Rule:
        RULES.update({function: functools.partial(rule, function) for function in functions})
        return rule

    return register


def _wrapped(result: Any, level: Level) -> Any:
    return map_leaves(lambda x: Batched(x, level), result)


def _dummy(x: Any) -> Any:
    """An array of one example's shape and dtype that takes no memory, to put questions to NumPy."""
    if not isinstance(x, Batched):
        return x
    return np.ndarray(x.shape, x.dtype, bytes(x.itemsize), 0, (0,) * x.ndim)


def _shifted(axis: Any, ndim: int) -> Any:
    if isinstance(axis, tuple | list):
        return tuple(each + 1 for each in normalize_axis_tuple(axis, ndim))
    return normalize_axis_index(axis, ndim) + 1


def _are_scalars(*options: Any) -> bool:
    """Whether these mean the same for a batch as for one example, as an array would not."""
    return not any(isinstance(x, Batched) or np.ndim(x) for x in options)


# Questions, and new arrays.


@_rule_for(np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj)
def _ask(function: Any, level: Level, *args: Any, **kwargs: Any) -> Any:
    return function(*map(_dummy, args), **kwargs)


@_rule_for(np.may_share_memory, np.shares_memory)
def _share(function: Any, level: Level, a: Any, b: Any) -> Any:
    other = b.batch if is_at(level, b) else b
    if not is_at(level, a):
        return function(a, other)
    return function(a.batch, other) or (
        a.picked_from is not None and function(a.picked_from, other)
    )


@_rule_for(np.array2string)
def _show(function: Any, level: Level, a: Any, **options: Any) -> str:
    return repr(a)


@_rule_for(np.zeros_like, np.ones_like, np.empty_like)
def _new_like(
    function: Any, level: Level, a: Any, dtype: Any = None, order: str = "K", shape: Any = None
) -> Any:
    shape = a.shape if shape is None else np.broadcast_shapes(shape)
    order = "K" if order == "K" and shape == a.shape and a.batch.strides[0] else "C"
    return Batched(function(a.batch, dtype, order, shape=(level.size, *shape)), level)


@_rule_for(np.copyto)
def _copyto(function: Any, level: Level, dst: Any, src: Any, *args: Any, **kwargs: Any) -> Any:
    if not is_at(level, dst):
        raise level.needs_loop("writes a mapped value into a plain array. Make that a Tensor")
    where = {"where": aligned(level, kwargs.pop("where"), dst.ndim)} if "where" in kwargs else {}
    return function(dst.batch, aligned(level, src, dst.ndim), *args, **kwargs, **where)


# Element by element.


def _ufunc(level: Level, ufunc: np.ufunc, *inputs: Any, **options: Any) -> Any:
    if ufunc.signature is not None:
        return NotImplemented
    if not options:
        outer = products.outer(level, *inputs) if ufunc is np.multiply else None
        return _elementwise(ufunc, level, *inputs) if outer is None else outer
    outs, where = options.pop("out", ()), options.get("where", True)
    if not all(is_at(level, out) for out in outs):
        raise level.needs_loop("writes a mapped value into a plain array. Make that a Tensor")
    rank = max(map(np.ndim, (*inputs, *outs, where)))
    if outs:
        options["out"] = tuple(out.batch for out in outs)
    if "where" in options:
        options["where"] = aligned(level, where, rank)
    result = ufunc(*[aligned(level, x, rank) for x in inputs], **options)
    return _wrapped(result, level) if not outs else outs[0] if len(outs) == 1 else outs


RULES["__call__"] = _ufunc


@_rule_for(np.where, np.clip, np.isclose, np.nan_to_num, np.round, np.isposinf, np.isneginf)
def _elementwise(function: Any, level: Level, *args: Any, **options: Any) -> Any:
    if (function is np.where and len(args) == 1) or not _are_scalars(*options.values()):
        return NotImplemented
    rank = max(x.ndim if hasattr(x, "ndim") else np.ndim(x) for x in args)
    result = function(*[aligned(level, x, rank) for x in args], **options)
    return _wrapped(result, level) if type(result) is tuple else Batched(result, level)


@_rule_for(np.real, np.imag)
def _part(function: Any, level: Level, val: Any) -> Any:
    return Batched(function(val.batch), level)


# Along axes.


@_rule_for(np.sum, np.prod, np.mean, np.std, np.var, np.max, np.min, np.amax, np.amin)
@_rule_for(np.any, np.all, np.count_nonzero)
def _reduction(function: Any, level: Level, a: Any, axis: Any = None, **options: Any) -> Any:
    is_known = options.keys() <= {"keepdims", "dtype", "initial", "ddof"}
    if not (is_at(level, a) and is_known and _are_scalars(*options.values())):
        return NotImplemented
    is_whole = axis is None or (not a.ndim and axis in (0, -1))
    axes = _shifted(tuple(range(a.ndim)) if is_whole else axis, a.ndim)
    return Batched(function(a.batch, axes, **options), level)


@_rule_for(np.argmax, np.argmin, np.cumsum, np.cumprod, np.sort, np.argsort)
def _along_axis(function: Any, level: Level, a: Any, axis: Any = ..., **options: Any) -> Any:
    axis = (-1 if function in (np.sort, np.argsort) else None) if axis is ... else axis
    if "out" in options or (axis is None and options.get("keepdims")):
        return NotImplemented
    a, axis = (np.ravel(a), 0) if axis is None else (a, axis)
    return Batched(function(a.batch, axis=_shifted(axis, a.ndim), **options), level)


RULES["reduce"] = lambda level, ufunc, a, axis=0, **options: _reduction(
    ufunc.reduce, level, a, axis, **options
)
RULES["accumulate"] = lambda level, ufunc, a, axis=0, **options: _along_axis(
    ufunc.accumulate, level, a, axis, **options
)


@_rule_for(np.concatenate, np.stack)
def _join(function: Any, level: Level, arrays: Any, axis: Any = 0, **options: Any) -> Any:
    if axis is None or "out" in options:
        return NotImplemented
    batches = [batch_of(level, x) for x in arrays]
    axis = _shifted(axis, batches[0].ndim - (function is np.concatenate))
    return Batched(function(batches, axis, **options), level)


@_rule_for(np.take_along_axis)
def _take_along_axis(function: Any, level: Level, arr: Any, indices: Any, axis: Any = -1) -> Any:
    if axis is None:
        return NotImplemented
    batches = batch_of(level, arr), batch_of(level, indices)
    return Batched(function(*batches, _shifted(axis, arr.ndim)), level)


@_rule_for(np.pad)
def _pad(
    function: Any, level: Level, array: Any, pad_width: Any, mode: Any = "constant", **options: Any
) -> Any:
    if callable(mode) or not _are_scalars(*options.values()) or not array.ndim:
        return NotImplemented
    widths = [(0, 0), *np.broadcast_to(pad_width, (array.ndim, 2)).tolist()]
    return Batched(function(array.batch, widths, mode, **options), level)


# Views.


@_rule_for(np.reshape, np.ravel)
def _reshape(function: Any, level: Level, a: Any, *args: Any, **options: Any) -> Any:
    orders = [x for x in (*args, *options.values()) if isinstance(x, str)]
    if orders not in ([], ["C"]) or not is_at(level, a) or any(is_at(level, x) for x in args):
        return NotImplemented
    shape = function(_dummy(a), *args, **options).shape if function is not np.ravel else (a.size,)
    return Batched(a.batch.reshape((level.size, *shape)), level)


@_rule_for(np.transpose)
def _transpose(function: Any, level: Level, a: Any, *args: Any, **options: Any) -> Any:
    axes = permutation(function, a.ndim, *args, **options)
    return Batched(a.batch.transpose((0, *[axis + 1 for axis in axes])), level)


@_rule_for(np.broadcast_to)
def _broadcast_to(function: Any, level: Level, array: Any, shape: Any) -> Any:
    shape = function(_dummy(array), shape).shape
    return Batched(function(aligned(level, array, len(shape)), (level.size, *shape)), level)


@_rule_for(np.diagonal)
def _diagonal(
    function: Any, level: Level, a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1
) -> Any:
    return Batched(function(a.batch, offset, *_shifted((axis1, axis2), a.ndim)), level)


@_rule_for(sliding_window_view)
def _windows(function: Any, level: Level, x: Any, window_shape: Any, axis: Any = None) -> Any:
    axes = np.ravel(range(x.ndim) if axis is None else axis) % x.ndim + 1
    return Batched(function(x.batch, window_shape, tuple(axes.tolist())), level)


# Stacks of matrices, to which the batch is one more axis.


@_rule_for(np.linalg.inv, np.linalg.det, np.linalg.slogdet, np.linalg.cholesky, np.linalg.qr)
@_rule_for(np.linalg.eigh, np.linalg.eigvalsh, np.linalg.svd, np.linalg.pinv)
def _on_matrices(function: Any, level: Level, a: Any, *args: Any, **options: Any) -> Any:
    if not is_at(level, a) or a.ndim < 2 or not _are_scalars(*args, *options.values()):
        return NotImplemented
    return _wrapped(function(a.batch, *args, **options), level)


@_rule_for(np.linalg.solve)
def _solve(function: Any, level: Level, a: Any, b: Any) -> Any:
    if np.ndim(b) == 1:
        return function(a, b[:, None])[..., 0]
    if not is_at(level, a) and a.ndim == b.ndim == 2:  # One factorisation serves all examples.
        columns = np.moveaxis(b.batch, 0, 1).reshape(b.shape[0], level.size * b.shape[1])
        solved = function(a, columns).reshape(b.shape[0], level.size, b.shape[1])
        return Batched(np.moveaxis(solved, 1, 0), level)
    rank = max(np.ndim(a), np.ndim(b))
    return Batched(function(aligned(level, a, rank), aligned(level, b, rank)), level)


@_rule_for(np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.irfft)
def _fourier(
    function: Any, level: Level, a: Any, n: Any = None, axis: int = -1, norm: Any = None
) -> Any:
    return Batched(function(a.batch, n, *_shifted((axis,), a.ndim), norm), level)
