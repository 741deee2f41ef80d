"""Joining arrays, and splitting them."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...core.conversion import value_of
from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ..common import along, implements, operand, refuse
from ..kinds import as_tensor, size_of
from ..trees import leaves

concatenated = Primitive(
    lambda *arrays, axis, edges: np.concatenate(arrays, axis),
    lambda grad, out, position, arrays, axis, edges: grad[
        along(axis, slice(edges[position], edges[position + 1]))
    ],
    name="concatenate",
    variadic=True,
    reads="",
)
stacked = Primitive(
    lambda *arrays, axis: np.stack(arrays, axis),
    lambda grad, out, position, arrays, axis: grad[along(axis, position)],
    name="stack",
    variadic=True,
    reads="",
)


def _holds_tensors(a: Any) -> bool:
    return type(a) in (list, tuple) and any(isinstance(leaf, Tensor) for leaf in leaves(a))


def _operands(arrays: Iterable[Any], dtype: Any = None) -> list[Any]:
    """The arrays to join. One of them may be a list of Tensors, as in `[[x[0]], x]`."""
    parts = [stack(a) if _holds_tensors(a) else operand(a) for a in arrays]
    return parts if dtype is None else [part.astype(dtype) for part in parts]


@implements(np.concatenate)
def concatenate(arrays: Iterable[Any], axis: int | None = 0, *, dtype: Any = None) -> Any:
    parts = _operands(arrays, dtype)
    if axis is None:
        parts, axis = [np.ravel(part) for part in parts], 0
    if any(part.ndim != parts[0].ndim or part.ndim == 0 for part in parts):
        raise ValueError(
            f"concatenate needs arrays with the same number of axes, at least one, but got shapes "
            f"{sorted({part.shape for part in parts})}. To join along a new axis, use np.stack."
        )
    axis = normalize_axis_index(axis, parts[0].ndim)
    edges = (0, *itertools.accumulate(part.shape[axis] for part in parts))
    return concatenated(*parts, axis=axis, edges=edges)


@implements(np.stack)
def stack(arrays: Iterable[Any], axis: int = 0, *, dtype: Any = None) -> Any:
    parts = _operands(arrays, dtype)
    return stacked(*parts, axis=normalize_axis_index(axis, parts[0].ndim + 1))


@implements(np.vstack)
def vstack(tup: Iterable[Any], *, dtype: Any = None, casting: str = "same_kind") -> Any:
    if casting != "same_kind":  # `np.row_stack` passes the default on.
        raise refuse("vstack", "casting", casting, "Convert the parts with .astype.")
    return concatenate([np.atleast_2d(a) for a in _operands(tup)], 0, dtype=dtype)


@implements(np.hstack)
def hstack(tup: Iterable[Any], *, dtype: Any = None) -> Any:
    parts = [np.atleast_1d(a) for a in _operands(tup)]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype)


@implements(np.dstack)
def dstack(tup: Iterable[Any]) -> Any:
    return concatenate([np.atleast_3d(a) for a in _operands(tup)], 2)


@implements(np.column_stack)
def column_stack(tup: Iterable[Any]) -> Any:
    return concatenate([a if a.ndim > 1 else a.reshape(size_of(a), 1) for a in _operands(tup)], 1)


@implements(np.array)
def array(object: Any, dtype: Any = None) -> Any:
    """`np.array(..., like=tensor)`: without `like`, NumPy does not look for Tensors."""
    return as_tensor(_operands([object], dtype)[0]).copy()


@implements(np.block)
def block(arrays: Any) -> Any:
    def depth(item: Any) -> int:
        if type(item) is not list:
            return 0
        depths = set(map(depth, item))
        if len(depths) != 1:
            raise ValueError("block needs lists that are not empty, nested to one depth.")
        return 1 + depths.pop()

    def join(item: Any, levels: int) -> Any:
        if levels == 0:
            return operand(item).reshape((1,) * (ndim - np.ndim(item)) + np.shape(item))
        return concatenate([join(each, levels - 1) for each in item], -levels)

    ndim = max(depth(arrays), *map(np.ndim, leaves(arrays)))
    return join(arrays, depth(arrays)).copy()


@implements(np.append)
def append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return concatenate([arr, values], axis)


def _split(function: Any, ary: Any, sections: Any, axis: int) -> list[Any]:
    axis = normalize_axis_index(axis, ary.ndim)
    runs = function(np.arange(ary.shape[axis]), value_of(sections))
    if np.ndim(sections) == 0:  # From lengths alone, which an exported file can follow.
        cuts = itertools.accumulate(map(len, runs), initial=0)
        return [ary[along(axis, slice(*bounds))] for bounds in itertools.pairwise(cuts)]
    return [ary[along(axis, slice(run[0], run[-1] + 1) if len(run) else slice(0))] for run in runs]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    return _split(np.split, ary, indices_or_sections, axis)


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    return _split(np.array_split, ary, indices_or_sections, axis)


@implements(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    return split(ary, indices_or_sections, 1 if ary.ndim > 1 else 0)


@implements(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    if ary.ndim < 2:
        raise ValueError(f"vsplit needs two or more axes, not shape {ary.shape}. Use np.split.")
    return split(ary, indices_or_sections, 0)


@implements(np.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    return split(ary, indices_or_sections, 2)


@implements(np.unstack)
def unstack(x: Any, *, axis: int = 0) -> tuple[Any, ...]:
    return tuple(np.moveaxis(x, axis, 0))
