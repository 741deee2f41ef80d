"""Ops that change an array's shape or the order of its axes."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ...core.primitive import Primitive
from ..common import Axes, implements, operand, permutation, refuse
from ..kinds import size_of
from ..views import is_contiguous, view


def _inverse(axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


reshaped = Primitive(
    lambda x, shape: x.reshape(shape),
    lambda grad, out, x, shape: grad.reshape(x.shape),
    name="reshape",
    reads="",
)
transposed = Primitive(
    lambda x, axes: x.transpose(axes),
    lambda grad, out, x, axes: grad.transpose(_inverse(axes)),
    name="transpose",
    reads="",
)
# The backward pass sums a broadcast gradient back to shape, which is all that this op needs.
broadcast = Primitive(np.broadcast_to, lambda grad, out, x, shape: grad, reads="")


def _store_reshaped(base: Any, new: Any, shape: Any) -> Any:
    return reshaped(new, shape=base.shape)


def _store_transposed(base: Any, new: Any, axes: tuple[int, ...]) -> Any:
    return transposed(new, axes=_inverse(axes))


@implements(np.reshape)
def reshape(a: Any, shape: Any, order: str = "C") -> Any:
    if order == "F":
        return reshape(a.T, tuple(shape)[::-1] if np.iterable(shape) else shape).T
    if order != "C":
        raise refuse("reshape", "order", order, "Use 'C' or 'F': a Tensor's layout is not fixed.")
    return view(reshaped, _store_reshaped, a, shape=tuple(shape) if type(shape) is list else shape)


@implements(np.ravel)
def ravel(a: Any, order: str = "C") -> Any:
    result = reshape(a, size_of(a), order)
    # Unlike reshape, NumPy's ravel gives a view of contiguous arrays only.
    has_gaps = not is_contiguous(a, "F" if order == "F" else "C")
    return result.copy() if has_gaps and result._links is not None else result


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> Any:
    axes = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    return view(transposed, _store_transposed, a, axes=tuple(axes))


@implements(np.swapaxes)
def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    axes = list(range(a.ndim))
    first, second = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    axes[first], axes[second] = second, first
    return view(transposed, _store_transposed, a, axes=tuple(axes))


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Any) -> Any:
    return swapaxes(x, -1, -2)


def _dummy_array(shape: tuple[int, ...]) -> Any:
    """An array that takes no memory, on which NumPy checks arguments and works out shapes."""
    return np.broadcast_to(False, shape)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    return transpose(a, permutation(np.moveaxis, a.ndim, source, destination))


@implements(np.rollaxis)
def rollaxis(a: Any, axis: int, start: int = 0) -> Any:
    return transpose(a, permutation(np.rollaxis, a.ndim, axis, start))


@implements(np.squeeze)
def squeeze(a: Any, axis: Axes = None) -> Any:
    return reshape(a, _dummy_array(a.shape).squeeze(axis).shape)


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Any:
    return reshape(a, np.expand_dims(_dummy_array(a.shape), axis).shape)


def _at_least(function: Any) -> None:
    @implements(function)
    def at_least(*arys: Any) -> Any:
        results = [reshape(a, function(_dummy_array(a.shape)).shape) for a in map(operand, arys)]
        return results[0] if len(results) == 1 else tuple(results)


_at_least(np.atleast_1d)
_at_least(np.atleast_2d)
_at_least(np.atleast_3d)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Any:
    return view(broadcast, None, array, shape=np.broadcast_shapes(shape))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> Any:
    shape = np.broadcast_shapes(*map(np.shape, args))
    return tuple(a if a.shape == shape else broadcast_to(a, shape) for a in map(operand, args))
