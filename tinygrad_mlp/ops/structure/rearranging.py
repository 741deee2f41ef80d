"""Ops that move, repeat or pad elements without computing on them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.conversion import value_of
from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ..common import Axes, along, axes_of, implements, is_complex, operand, real_only, refuse
from ..kinds import size_of


def _rearrange(function: Callable[..., Any], a: Any, *args: Any, **kwargs: Any) -> Any:
    """Let NumPy rearrange the elements' positions, then read the elements from there."""
    a = operand(a)
    positions = np.arange(size_of(a)).reshape(a.shape)
    return np.take(a, function(positions, *map(value_of, args), **kwargs))


@implements(np.tile)
def tile(A: Any, reps: Any) -> Any:
    return _rearrange(np.tile, A, reps)


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    return _rearrange(np.repeat, a, repeats, axis)


def _roll(x: Any, shift: int, axis: int | None) -> Any:
    if axis is None:
        return _roll(x.reshape(x.size), shift, 0).reshape(x.shape)
    cut = -shift % (x.shape[axis] or 1)
    return np.concatenate([x[along(axis, slice(cut, None))], x[along(axis, slice(cut))]], axis)


rolled: Primitive = Primitive(
    _roll, lambda grad, out, x, shift, axis: rolled(grad, shift=-shift, axis=axis), reads=""
)


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Axes = None) -> Any:
    a, shift = operand(a), value_of(shift)
    pairs = [(shift, axis)]
    if type(shift) in (tuple, list) and type(axis) is tuple and 0 < len(shift) == len(axis):
        pairs = list(zip(shift, axis, strict=True))
    if a.ndim == 0 or not all(_is_integer(n) and (k is None or _is_integer(k)) for n, k in pairs):
        return _rearrange(np.roll, a, shift, axis)
    # Stencils roll at every step, and an array of positions for each would be most of their memory.
    for n, k in pairs:
        a = rolled(a, shift=int(n), axis=None if k is None else axes_of(k, a.ndim)[0])
    return a


def _is_integer(x: Any) -> bool:
    """Not one that `tg.jit` traces, which may differ from call to call."""
    return issubclass(type(x), int | np.integer)


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    return _rearrange(np.delete, arr, obj, axis)


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    arr, values = operand(arr), operand(values)
    if isinstance(values, Tensor) and values.is_recorded and arr.dtype.kind not in "fc":
        raise refuse("insert", "arr.dtype", arr.dtype.name, "Convert it with .astype(float).")
    old = np.arange(size_of(arr)).reshape(arr.shape)
    new = size_of(arr) + np.arange(size_of(values)).reshape(values.shape)
    both = np.concatenate([arr, values.astype(arr.dtype)], axis=None)
    return np.take(both, np.insert(old, value_of(obj), new, axis))


@implements(np.flip)
def flip(m: Any, axis: Axes = None) -> Any:
    axes = axes_of(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if each in axes else 1) for each in range(m.ndim))]


@implements(np.flipud)
def flipud(m: Any) -> Any:
    return m[::-1]


@implements(np.fliplr)
def fliplr(m: Any) -> Any:
    return m[:, ::-1]


@implements(np.rot90)
def rot90(m: Any, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Any:
    first, second = axes_of(tuple(axes), m.ndim)
    for _ in range(k % 4):
        m = np.swapaxes(flip(m, second), first, second)
    return m[...]


@implements(np.meshgrid)
def meshgrid(*xi: Any, sparse: bool = False, indexing: Any = "xy") -> tuple[Any, ...]:
    vectors = [operand(x) for x in xi]
    grids = np.meshgrid(*[np.arange(size_of(x)) for x in vectors], sparse=sparse, indexing=indexing)
    return tuple(np.take(x, grid) for x, grid in zip(vectors, grids, strict=True))


def _unpad(grad: Any, out: Any, x: Any, pad_width: Any, constant_values: Any) -> Any:
    starts = [before for before, _ in pad_width]
    return grad[tuple(slice(s, s + size) for s, size in zip(starts, x.shape, strict=True))]


padded = Primitive(np.pad, _unpad, reads="")


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = None) -> Any:
    if isinstance(pad_width, dict):
        raise refuse("pad", "pad_width", pad_width, "Give a pair for each axis.")
    if mode == "constant":
        widths = tuple(map(tuple, np.broadcast_to(pad_width, (array.ndim, 2)).tolist()))
        fill = 0 if constant_values is None else constant_values
        if not is_complex(array) and np.iscomplexobj(fill):
            real_only(np.asarray(fill))
        return padded(array, pad_width=widths, constant_values=fill) if widths else array.copy()
    if mode not in ("edge", "reflect", "symmetric", "wrap"):
        raise refuse("pad", "mode", mode, "Use constant, edge, reflect, symmetric or wrap.")
    if constant_values is not None:
        raise ValueError(f"pad takes constant_values with mode='constant' only, not {mode!r}.")
    return _rearrange(np.pad, array, pad_width, mode)
