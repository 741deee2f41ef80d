"""NumPy's functions in terms of its more basic ones, for the stand-ins of `vmap`, `jit` and export.

Each of those has rules of its own for a few calls, such as `reshape`, `transpose`, `concatenate`
and indexing, and gets the rest from this table. A function here returns NotImplemented for
arguments that it does not cover.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..core.conversion import StandIn
from .common import along, axes_of, permutation
from .structure import rearranging

DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    np.flip: rearranging.flip,
    np.flipud: rearranging.flipud,
    np.fliplr: rearranging.fliplr,
    np.astype: lambda x, dtype, *, copy=True: x.astype(dtype, copy=copy),
    np.copy: lambda a, order="K": _array(a).copy(order),
}

_signature = functools.cache(inspect.signature)


def apply_if_covered(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, or NotImplemented if it lacks one of those parameters."""
    try:
        _signature(function).bind(*args, **kwargs)
    except TypeError:
        return NotImplemented
    return function(*args, **kwargs)


def family_in(table: dict[Any, Any], *functions: Any) -> Callable[[Any], Any]:
    """Enter one function for several of NumPy's. It is given NumPy's, and then the arguments."""

    def register(rewrite: Any) -> Any:
        table.update({each: functools.partial(rewrite, each) for each in functions})
        return rewrite

    return register


_decomposes = functools.partial(family_in, DECOMPOSITIONS)


def _array(x: Any) -> Any:
    if isinstance(x, list | tuple) and any(isinstance(each, StandIn | list | tuple) for each in x):
        return np.stack([_array(each) for each in x])
    return x.as_array() if isinstance(x, StandIn) else np.asarray(x)


# Views.


@_decomposes(np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose)
def _as_transpose(function: Any, a: Any, /, *args: Any, **kwargs: Any) -> Any:
    return np.transpose(a, permutation(function, a.ndim, *args, **kwargs))


@_decomposes(np.expand_dims)
def _expand_dims(function: Any, a: Any, axis: Any) -> Any:
    # NumPy shows where the new axes go, on an array that has none of length 1.
    a = _array(a)
    sides, places = iter(a.shape), function(np.empty((0,) * a.ndim), axis).shape
    return a if len(places) == a.ndim else a.reshape([1 if x else next(sides) for x in places])


@_decomposes(np.atleast_1d, np.atleast_2d, np.atleast_3d)
def _at_least(function: Any, a: Any, /) -> Any:
    return _expand_dims(lambda x, _: function(x), a, None)


@_decomposes(np.squeeze)
def _squeeze(function: Any, a: Any, axis: Any = None) -> Any:
    axes = [at for at in axes_of(axis, a.ndim) if axis is not None or a.shape[at] == 1]
    return a.reshape([side for at, side in enumerate(a.shape) if at not in axes]) if axes else a


@_decomposes(np.split, np.array_split)
def _split(function: Any, ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    cuts, axis = indices_or_sections, normalize_axis_index(axis, ary.ndim)
    if not isinstance(cuts, list | tuple) and not np.ndim(cuts):
        each, extra = divmod(ary.shape[axis], cuts)
        if type(extra) is not int or (extra and function is np.split):
            return NotImplemented
        cuts = [at * each + min(at, extra) for at in range(1, cuts)]
    bounds = zip([None, *cuts], [*cuts, None], strict=True)
    return [ary[along(axis, slice(start, stop))] for start, stop in bounds]


@_decomposes(np.hsplit, np.vsplit, np.dsplit)
def _split_along(function: Any, ary: Any, indices_or_sections: Any) -> Any:
    axis = {np.vsplit: 0, np.hsplit: min(1, ary.ndim - 1), np.dsplit: 2}[function]
    is_valid = ary.ndim >= {np.hsplit: 1, np.vsplit: 2, np.dsplit: 3}[function]
    return np.split(ary, indices_or_sections, axis) if is_valid else NotImplemented


# Copies.


@_decomposes(np.stack)
def _stack(function: Any, arrays: Any, axis: int = 0) -> Any:
    return np.concatenate([np.expand_dims(_array(x), axis) for x in arrays], axis)


@_decomposes(np.hstack, np.vstack, np.dstack, np.column_stack)
def _join(function: Any, tup: Any) -> Any:
    widen = {np.vstack: np.atleast_2d, np.dstack: np.atleast_3d}.get(function, np.atleast_1d)
    parts = [widen(_array(x)) for x in tup]
    if function is np.column_stack:
        parts = [x[:, None] if x.ndim == 1 else x for x in parts]
    return np.concatenate(
        parts, {np.vstack: 0, np.dstack: 2}.get(function, min(parts[0].ndim - 1, 1))
    )


@_decomposes(np.roll)
def _roll(function: Any, a: Any, shift: Any, axis: Any = None) -> Any:
    is_one_axis = type(axis) is int or (axis is None and np.ndim(a) == 1)
    if type(shift) is not int or not is_one_axis or not np.size(a):
        return NotImplemented
    return rearranging.rolled.forward(a, shift, normalize_axis_index(axis or 0, a.ndim))


@_decomposes(np.take)
def _take(function: Any, a: Any, indices: Any, axis: Any = None) -> Any:
    indices = _array(indices)
    is_covered = isinstance(a, StandIn) and axis is not None and np.ndim(a)  # type: ignore[arg-type]
    if not is_covered or indices.dtype.kind not in "iu":  # Booleans would mean 0 and 1.
        return NotImplemented
    return a[along(normalize_axis_index(axis, a.ndim), indices)].copy()


@_decomposes(np.full_like)
def _full_like(function: Any, a: Any, fill_value: Any, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(a, StandIn):
        return NotImplemented
    result = np.empty_like(a, *args, **kwargs)
    np.copyto(result, fill_value, "unsafe")
    return result


@_decomposes(np.dot)
def _dot(function: Any, a: Any, b: Any) -> Any:
    return np.matmul(a, b) if {np.ndim(a), np.ndim(b)} <= {1, 2} else NotImplemented


def _lower(m: Any, k: int) -> Any:
    """As in NumPy, a vector stands for each row of a square."""
    return np.arange(m.shape[-min(m.ndim, 2)])[:, None] + k >= np.arange(m.shape[-1])


DECOMPOSITIONS[np.tril] = lambda m, k=0: np.where(_lower(m, k), m, False)
DECOMPOSITIONS[np.triu] = lambda m, k=0: np.where(_lower(m, k - 1), False, m)


@_decomposes(np.diag)
def _diag(_: Any, v: Any, k: int = 0) -> Any:
    if v.ndim == 2:
        return np.diagonal(v, k)
    return (
        np.where(np.eye(len(v), dtype=bool), v, False) if v.ndim == 1 and not k else NotImplemented
    )


DECOMPOSITIONS[np.angle] = lambda z: (
    np.arctan2(z.imag, z.real) if z.dtype.kind == "c" else NotImplemented
)
