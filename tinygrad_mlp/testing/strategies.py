"""Hypothesis strategies for the inputs of a gradient check. Hypothesis is imported on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from .._extras import require
from ..core.arrays import Array, Shape

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

MAX_DIMS, MAX_SIDE = 3, 4


def hypothesis_module(name: str) -> Any:
    return require(name, extra="testing", purpose="Searching with strategies")


def _modules() -> tuple[Any, Any]:
    return hypothesis_module("hypothesis.strategies"), hypothesis_module("hypothesis.extra.numpy")


def tensors(
    shape: int | Shape | SearchStrategy[Shape] | None = None,
    *,
    min_value: float | None = None,
    max_value: float | None = None,
    dtype: DTypeLike = np.float64,
    distinct: bool = False,
    min_dims: int = 0,
    max_dims: int | None = None,
    min_side: int = 1,
    max_side: int | None = None,
) -> SearchStrategy[Array]:
    """Arrays of any small shape, with values from −10 to 10 that include zeros and ties."""
    st, npst = _modules()
    if shape is None:
        shape = npst.array_shapes(
            min_dims=min_dims,
            max_dims=max(min_dims, MAX_DIMS) if max_dims is None else max_dims,
            min_side=min_side,
            max_side=max(min_side, MAX_SIDE) if max_side is None else max_side,
        )
    low = -10 if min_value is None else min_value
    high = 10 if max_value is None else max_value
    grid = st.integers(int(np.ceil(low * 1000)), int(np.floor(high * 1000))).map(lambda k: k / 1000)
    found: SearchStrategy[Array] = npst.arrays(
        np.float64, shape, elements=grid, unique=distinct, fill=st.nothing()
    ).map(lambda x: x.astype(dtype))
    return found


def _arrays_of(shapes: Any, options: dict[str, Any]) -> SearchStrategy[tuple[Array, ...]]:
    st, _ = _modules()
    group: SearchStrategy[tuple[Array, ...]] = shapes.flatmap(
        lambda drawn: st.tuples(*[tensors(shape, **options) for shape in drawn.input_shapes])
    )
    return group


def broadcastable(count: int = 2, **options: Any) -> SearchStrategy[tuple[Array, ...]]:
    """Tuples of `count` arrays that broadcast together. The options are those of `tensors`."""
    _, npst = _modules()
    shapes = npst.mutually_broadcastable_shapes(num_shapes=count, max_dims=3, max_side=3)
    return _arrays_of(shapes, options)


def matmul_operands(**options: Any) -> SearchStrategy[tuple[Array, ...]]:
    """Pairs for `a @ b`: vectors, matrices and broadcast stacks of matrices."""
    _, npst = _modules()
    shapes = npst.mutually_broadcastable_shapes(
        signature=np.matmul.signature, max_dims=2, max_side=3
    )
    return _arrays_of(shapes, options)


def axes(ndim: int) -> SearchStrategy[int | tuple[int, ...] | None]:
    """Values for `axis=`: None, one axis or a tuple of them, counted from either end."""
    st, npst = _modules()
    single = st.integers(-ndim, ndim - 1) if ndim else st.nothing()
    found: SearchStrategy[Any] = st.none() | single | npst.valid_tuple_axes(ndim)
    return found


def indices(shape: Shape) -> SearchStrategy[Any]:
    """Indices into an array of `shape`: basic ones, masks, and integer arrays with repeats."""
    _, npst = _modules()
    found: SearchStrategy[Any] = npst.basic_indices(shape, allow_newaxis=True)
    if shape and all(shape):
        found |= npst.integer_array_indices(shape) | npst.arrays(bool, shape)
    return found
