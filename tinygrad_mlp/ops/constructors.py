"""New Tensors. A shape is written `zeros(2, 3)` or `zeros((2, 3))`.

Each function takes Tensor's keywords: `dtype`, `requires_grad` and `name`.
"""

from typing import Any

import numpy as np

from ..core.tensor import Tensor
from .common import operand
from .random import generator


def _shape(sizes: tuple[Any, ...]) -> tuple[int, ...]:
    return tuple(sizes[0]) if len(sizes) == 1 and np.iterable(sizes[0]) else sizes


def _like(other: Any, options: dict[str, Any], floats: bool = False) -> dict[str, Any]:
    dtype = operand(other).dtype
    needs_floats = floats or options.get("requires_grad", False)
    return {"dtype": None if needs_floats and dtype.kind != "f" else dtype, **options}


def tensor(data: Any, **options: Any) -> Tensor:
    """A copy of `data`: PyTorch's spelling of `Tensor(data)`."""
    return Tensor(data, **options)


def zeros(*shape: Any, **options: Any) -> Tensor:
    """Zeros."""
    return Tensor(np.zeros(_shape(shape)), **options)


def ones(*shape: Any, **options: Any) -> Tensor:
    """Ones."""
    return Tensor(np.ones(_shape(shape)), **options)


def full(shape: Any, fill_value: float, **options: Any) -> Tensor:
    """One value throughout."""
    return Tensor(np.full(shape, fill_value), **options)


def eye(rows: int, columns: int | None = None, **options: Any) -> Tensor:
    """Ones on the diagonal and zeros elsewhere."""
    return Tensor(np.eye(rows, columns), **options)


def arange(*bounds: Any, **options: Any) -> Tensor:
    """`arange(stop)`, `arange(start, stop)` or `arange(start, stop, step)`, without `stop`."""
    return Tensor(np.arange(*bounds), **options)


def linspace(start: float, stop: float, steps: int = 50, **options: Any) -> Tensor:
    """Evenly spaced numbers, both ends included."""
    return Tensor(np.linspace(start, stop, steps), **options)


def rand(*shape: Any, **options: Any) -> Tensor:
    """Uniform samples from [0, 1)."""
    # Drawn in the final precision, since rounding afterwards could give 1.
    single = options.get("dtype") is not None and np.dtype(options["dtype"]) == np.float32
    return Tensor(
        generator().random(_shape(shape), np.float32 if single else np.float64), **options
    )


def randn(*shape: Any, **options: Any) -> Tensor:
    """Samples from the standard normal distribution."""
    return Tensor(generator().standard_normal(_shape(shape)), **options)


def randint(low: int, high: Any = None, size: Any = None, **options: Any) -> Tensor:
    """`randint(high, size)` or `randint(low, high, size)`: uniform integers below `high`."""
    if size is None and np.iterable(high):
        high, size = None, high
    return Tensor(generator().integers(low, high, size), **options)


def randperm(n: int, **options: Any) -> Tensor:
    """The integers below `n`, shuffled."""
    return Tensor(generator().permutation(n), **options)


def zeros_like(other: Any, **options: Any) -> Tensor:
    """Zeros with the shape and dtype of `other`."""
    return zeros(np.shape(other), **_like(other, options))


def ones_like(other: Any, **options: Any) -> Tensor:
    """Ones with the shape and dtype of `other`."""
    return ones(np.shape(other), **_like(other, options))


def full_like(other: Any, fill_value: float, **options: Any) -> Tensor:
    """One value, with the shape and dtype of `other`."""
    return full(np.shape(other), fill_value, **_like(other, options))


def rand_like(other: Any, **options: Any) -> Tensor:
    """`rand` with the shape and float dtype of `other`."""
    return rand(np.shape(other), **_like(other, options, floats=True))


def randn_like(other: Any, **options: Any) -> Tensor:
    """`randn` with the shape and float dtype of `other`."""
    return randn(np.shape(other), **_like(other, options, floats=True))
