"""Sums of products: matmul and its relatives."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...core.primitive import Primitive
from ..common import as_dtype, conjugated, implements, operand, promoted
from ..precision import widened
from ..reach import reach_of_product


def as_rows(x: Any) -> Any:
    """All axes but the last as one, so that a whole batch is one call to BLAS."""
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _matmul(a: Any, b: Any) -> Any:
    if np.ndim(a) > 2 and np.ndim(b) == 2:
        return (as_rows(a) @ b).reshape(*a.shape[:-1], b.shape[1])
    return np.matmul(a, b)


def _matmul_left(grad: Any, out: Any, a: Any, b: Any) -> Any:
    if b.ndim == 1:
        return grad[..., None] * b
    if a.ndim == 1:
        return as_rows((b @ grad[..., None])[..., 0]).sum(axis=0)
    return _matmul(grad, b.swapaxes(-1, -2))


def _matmul_right(grad: Any, out: Any, a: Any, b: Any) -> Any:
    if b.ndim == 1:
        return grad.reshape(grad.size) @ as_rows(a)
    if a.ndim == 1:
        return a[:, None] * grad[..., None, :]
    if b.ndim == 2:
        return as_rows(a).T @ as_rows(grad)
    return a.swapaxes(-1, -2) @ grad


matmul = Primitive(_matmul, _matmul_left, _matmul_right, reads=("b", "a"), reach=reach_of_product)
implements(np.matmul, np.linalg.matmul)(matmul)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = operand(a), operand(b)
    left, right = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    left, right = normalize_axis_tuple(left, a.ndim), normalize_axis_tuple(right, b.ndim)
    shared = [a.shape[axis] for axis in left]
    if shared != [b.shape[axis] for axis in right]:
        raise ValueError(
            f"cannot multiply axes {left} of shape {a.shape} with axes {right} of shape {b.shape}: "
            "their lengths must match."
        )
    a = np.moveaxis(a, left, range(-len(left), 0))
    b = np.moveaxis(b, right, range(len(right)))
    rows, columns, inner = a.shape[: a.ndim - len(left)], b.shape[len(right) :], math.prod(shared)
    product = a.reshape(math.prod(rows), inner) @ b.reshape(inner, math.prod(columns))
    return product.reshape(rows + columns)


@implements(np.dot)
def dot(a: Any, b: Any) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.multiply(operand(a), operand(b))  # As in NumPy, a number counts as an array.
    return matmul(a, b) if np.ndim(b) <= 2 else tensordot(a, b, (-1, -2))


@implements(np.inner)
def inner(a: Any, b: Any) -> Any:
    return dot(a, b) if np.ndim(a) == 0 or np.ndim(b) == 0 else tensordot(a, b, (-1, -1))


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Any:
    return matmul(conjugated(np.ravel(a)), np.ravel(b))


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(a: Any, b: Any, *, axis: int = -1) -> Any:
    a, b = np.moveaxis(operand(a), axis, -1), np.moveaxis(operand(b), axis, -1)
    return matmul(conjugated(a)[..., None, :], b[..., None])[..., 0, 0]


@implements(np.outer)
def outer(a: Any, b: Any) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    a, b = operand(a), operand(b)
    ndim = max(a.ndim, b.ndim)
    left, right = (1,) * (ndim - a.ndim) + a.shape, (1,) * (ndim - b.ndim) + b.shape
    a = a.reshape([size for each in left for size in (each, 1)])
    b = b.reshape([size for each in right for size in (1, each)])
    return (a * b).reshape([m * n for m, n in zip(left, right, strict=True)])


@implements(np.linalg.cross)
@widened
def cross(a: Any, b: Any, *, axis: int = -1) -> Any:
    a, b = np.moveaxis(operand(a), axis, -1), np.moveaxis(operand(b), axis, -1)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError(f"cross takes vectors of length 3, not {a.shape[-1]} and {b.shape[-1]}.")
    ahead, behind = [1, 2, 0], [2, 0, 1]
    return np.moveaxis(a[..., ahead] * b[..., behind] - a[..., behind] * b[..., ahead], -1, axis)


@implements(np.cross)
def cross_along(a: Any, b: Any, *, axis: int | None = None) -> Any:
    return cross(a, b, axis=-1 if axis is None else axis)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Any]) -> Any:
    factors = [operand(x) for x in arrays]
    dtype = np.result_type(*[x.dtype for x in factors])
    return as_dtype(functools.reduce(matmul, promoted(*factors)), dtype)


@implements(np.polyval)
@widened
def polyval(p: Any, x: Any) -> Any:
    x = operand(x)
    return functools.reduce(lambda total, term: total * x + term, operand(p), np.zeros_like(x))


convolved = Primitive(
    np.convolve,
    lambda grad, out, a, v: np.convolve(grad, v[::-1], "valid"),
    lambda grad, out, a, v: np.convolve(grad, a[::-1], "valid"),
    reads=("v", "a"),
)


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    a, v = np.atleast_1d(operand(a), operand(v))
    shorter, longer = sorted((len(a), len(v)))
    cuts = {"full": 0, "same": shorter - 1, "valid": 2 * (shorter - 1)}
    if mode not in cuts:
        raise ValueError(f"mode is 'full', 'same' or 'valid', not {mode!r}.")
    return convolved(a, v)[cuts[mode] // 2 :][: longer + shorter - 1 - cuts[mode]]


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = operand(a), conjugated(operand(v))
    return convolve(a, v[::-1], mode) if len(a) >= len(v) else convolve(v, a[::-1], mode)[::-1]
