"""New Tensors. A shape is written `zeros(2, 3)` or `zeros((2, 3))`.

`dtype`, `requires_grad` and `name` mean what they mean to `Tensor`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core.tensor import Tensor
from .common import operand
from .methods.spellings import NOT_GIVEN, Sizes
from .random import generator


def _shape(sizes: tuple[Any, ...]) -> tuple[int, ...]:
    return tuple(sizes[0]) if len(sizes) == 1 and np.iterable(sizes[0]) else sizes


def _dtype_like(other: ArrayLike, dtype: DTypeLike | None, needs_floats: bool) -> DTypeLike | None:
    own: np.dtype[Any] = operand(other).dtype
    if dtype is not NOT_GIVEN:
        return dtype
    return None if needs_floats and own.kind != "f" else own


def tensor(
    data: ArrayLike,
    *,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """A copy of `data`: PyTorch's spelling of `Tensor(data)`."""
    return Tensor(data, requires_grad, dtype=dtype, name=name)


def zeros(
    *shape: Sizes,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """Zeros."""
    return Tensor(np.zeros(_shape(shape)), requires_grad, dtype=dtype, name=name)


def ones(
    *shape: Sizes,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """Ones."""
    return Tensor(np.ones(_shape(shape)), requires_grad, dtype=dtype, name=name)


def full(
    shape: Sizes,
    fill_value: float,
    *,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """One value throughout."""
    return Tensor(np.full(shape, fill_value), requires_grad, dtype=dtype, name=name)


def eye(
    rows: int,
    columns: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """Ones on the diagonal and zeros elsewhere."""
    return Tensor(np.eye(rows, columns), requires_grad, dtype=dtype, name=name)


def arange(
    start: float,
    stop: float | None = None,
    /,
    step: float | None = None,
    dtype: DTypeLike | None = None,
    *,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """`arange(stop)`, `arange(start, stop)` or `arange(start, stop, step)`, without `stop`."""
    return Tensor(np.arange(start, stop, step), requires_grad, dtype=dtype, name=name)


def linspace(
    start: float,
    stop: float,
    steps: int = 50,
    *,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """Evenly spaced numbers, both ends included."""
    return Tensor(np.linspace(start, stop, steps), requires_grad, dtype=dtype, name=name)


def rand(
    *shape: Sizes,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """Uniform samples from [0, 1)."""
    # Drawn in the final precision, since rounding afterwards could give 1.
    is_single = dtype is not None and np.dtype(dtype) == np.float32
    values = generator().random(_shape(shape), np.float32 if is_single else np.float64)
    return Tensor(values, requires_grad, dtype=dtype, name=name)


def randn(
    *shape: Sizes,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """Samples from the standard normal distribution."""
    return Tensor(generator().standard_normal(_shape(shape)), requires_grad, dtype=dtype, name=name)


def randint(
    low: int,
    high: int | Sequence[int] | None = None,
    size: int | Sequence[int] | None = None,
    *,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """`randint(high, size)` or `randint(low, high, size)`: uniform integers below `high`."""
    if size is None and np.iterable(high):
        high, size = None, high
    return Tensor(generator().integers(low, high, size), requires_grad, dtype=dtype, name=name)


def randperm(
    n: int, *, dtype: DTypeLike | None = None, requires_grad: bool = False, name: str | None = None
) -> Tensor:
    """The integers below `n`, shuffled."""
    return Tensor(generator().permutation(n), requires_grad, dtype=dtype, name=name)


def zeros_like(
    other: ArrayLike,
    *,
    dtype: DTypeLike | None = NOT_GIVEN,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """Zeros with the shape and dtype of `other`."""
    dtype = _dtype_like(other, dtype, needs_floats=requires_grad)
    return zeros(np.shape(other), dtype=dtype, requires_grad=requires_grad, name=name)


def ones_like(
    other: ArrayLike,
    *,
    dtype: DTypeLike | None = NOT_GIVEN,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """Ones with the shape and dtype of `other`."""
    dtype = _dtype_like(other, dtype, needs_floats=requires_grad)
    return ones(np.shape(other), dtype=dtype, requires_grad=requires_grad, name=name)


def full_like(
    other: ArrayLike,
    fill_value: float,
    *,
    dtype: DTypeLike | None = NOT_GIVEN,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """One value, with the shape and dtype of `other`."""
    dtype = _dtype_like(other, dtype, needs_floats=requires_grad)
    return full(np.shape(other), fill_value, dtype=dtype, requires_grad=requires_grad, name=name)


def rand_like(
    other: ArrayLike,
    *,
    dtype: DTypeLike | None = NOT_GIVEN,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """`rand` with the shape and float dtype of `other`."""
    dtype = _dtype_like(other, dtype, needs_floats=True)
    return rand(np.shape(other), dtype=dtype, requires_grad=requires_grad, name=name)


def randn_like(
    other: ArrayLike,
    *,
    dtype: DTypeLike | None = NOT_GIVEN,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """`randn` with the shape and float dtype of `other`."""
    dtype = _dtype_like(other, dtype, needs_floats=True)
    return randn(np.shape(other), dtype=dtype, requires_grad=requires_grad, name=name)
