"""New Tensors. A shape is written `zeros(2, 3)` or `zeros((2, 3))`.

`dtype`, `requires_grad` and `name` mean what they mean to `Tensor`. `size` is PyTorch's name for
the shape, and the only `device` is the CPU.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core.tensor import Tensor
from . import random
from .common import operand
from .device import Device, check_device
from .kinds import as_kind, kind_of
from .methods.spellings import NOT_GIVEN, Sizes
from .random import Generator

__all__ = ["arange", "as_tensor", "empty", "empty_like", "eye", "from_numpy", "full", "full_like"]
__all__ += ["get_default_dtype", "linspace", "ones", "ones_like", "rand", "rand_like", "randint"]
__all__ += ["randn", "randn_like", "randperm", "set_default_dtype", "tensor", "zeros", "zeros_like"]


def get_default_dtype() -> np.dtype[Any]:
    """The dtype of new parameters, and of Tensors made from Python's floats: at first float64."""
    return Tensor._default_dtype


def set_default_dtype(d: DTypeLike) -> None:
    """Set that dtype for the whole process. Existing Tensors, and arrays, keep their own."""
    Tensor._default_dtype = as_default_dtype(d)


def as_default_dtype(d: DTypeLike) -> np.dtype[Any]:
    if d is None or np.dtype(d) not in (np.float16, np.float32, np.float64):
        raise TypeError(f"the default dtype is float16, float32 or float64, not {d!r}.")
    return np.dtype(d)


def as_shape(sizes: tuple[Any, ...], by_keyword: Any = None) -> tuple[int, ...]:
    if by_keyword is not None and sizes:
        raise TypeError("the shape is given twice, by position and by keyword.")
    sizes = sizes if by_keyword is None else (by_keyword,)
    return tuple(sizes[0]) if len(sizes) == 1 and np.iterable(sizes[0]) else sizes


def _new(
    values: Any, dtype: DTypeLike | None, requires_grad: bool, name: str | None, device: Device
) -> Tensor:
    check_device(device)
    if dtype is None and np.result_type(values) in (np.float64, np.complex128):
        dtype = np.result_type(get_default_dtype(), 1j if np.iscomplexobj(values) else 1)
    return Tensor(values, requires_grad, dtype=dtype, name=name)


def _like(
    make: Callable[..., Tensor], other: Any, dtype: Any, requires_grad: bool, **options: Any
) -> Tensor:
    """What a constructor makes in the shape, the kind and by default the dtype of `other`."""
    own, kind = operand(other).dtype, kind_of([other])
    needs_floats = requires_grad or make in (rand, randn)
    if dtype is None:
        dtype = kind._default_dtype if needs_floats and own.kind not in "fc" else own
    made = as_kind(make(np.shape(other), dtype=dtype, **options), kind)
    made.name = options["name"]
    return made.requires_grad_(requires_grad)


def tensor(
    data: ArrayLike,
    *,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
    device: Device = None,
) -> Tensor:
    """A copy of `data`: PyTorch's spelling of `Tensor(data)`."""
    check_device(device)
    return Tensor(data, requires_grad, dtype=dtype, name=name)


def as_tensor(data: ArrayLike, dtype: DTypeLike | None = None, device: Device = None) -> Tensor:
    """A Tensor as it is, or converted within the graph. Other data is copied."""
    if isinstance(data, Tensor):
        return data.to(dtype=dtype, device=device)
    return tensor(data, dtype=dtype, device=device)


def from_numpy(ndarray: ArrayLike) -> Tensor:
    """A copy of an array. Unlike PyTorch's, it does not follow later changes to the array."""
    return Tensor(ndarray)


def zeros(
    *shape: Sizes,
    size: Sizes | None = None,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
    device: Device = None,
) -> Tensor:
    """Zeros."""
    return _new(np.zeros(as_shape(shape, size)), dtype, requires_grad, name, device)


def ones(
    *shape: Sizes,
    size: Sizes | None = None,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
    device: Device = None,
) -> Tensor:
    """Ones."""
    return _new(np.ones(as_shape(shape, size)), dtype, requires_grad, name, device)


def full(
    shape: Sizes | None = None,
    fill_value: float = NOT_GIVEN,
    *,
    size: Sizes | None = None,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
    device: Device = None,
) -> Tensor:
    """One value throughout."""
    if fill_value is NOT_GIVEN or (shape is None) == (size is None):
        raise TypeError("full takes a shape and a value, as in full((2, 3), 0.5).")
    values = np.full(as_shape((size if shape is None else shape,)), fill_value)
    return _new(values, dtype, requires_grad, name, device)


def eye(
    rows: int,
    columns: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
    device: Device = None,
) -> Tensor:
    """Ones on the diagonal and zeros elsewhere."""
    return _new(np.eye(rows, columns), dtype, requires_grad, name, device)


def arange(
    start: float = 0,
    stop: float | None = None,
    step: float | None = None,
    dtype: DTypeLike | None = None,
    *,
    end: float | None = None,
    requires_grad: bool = False,
    name: str | None = None,
    device: Device = None,
) -> Tensor:
    """`arange(stop)`, `arange(start, stop)` or `arange(start, stop, step)`, without `stop`.

    `end` is PyTorch's name for `stop`.
    """
    bounds: list[Any] = [start, end if stop is None else stop, step]
    bounds = [x.item() if isinstance(x, Tensor) else x for x in bounds]
    return _new(np.arange(*bounds), dtype, requires_grad, name, device)


def linspace(
    start: float,
    stop: float | None = None,
    steps: int = 50,
    *,
    end: float | None = None,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
    device: Device = None,
) -> Tensor:
    """Evenly spaced numbers, both ends included. `end` is PyTorch's name for `stop`."""
    if (stop := end if stop is None else stop) is None:
        raise TypeError("linspace needs a start and an end.")
    return _new(np.linspace(start, stop, steps), dtype, requires_grad, name, device)


def rand(
    *shape: Sizes,
    size: Sizes | None = None,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
    device: Device = None,
    generator: Generator | None = None,
) -> Tensor:
    """Uniform samples from [0, 1), for each part of a complex number."""
    dtype = np.dtype(get_default_dtype() if dtype is None else dtype)
    # Drawn in the final precision, since rounding afterwards could give 1.
    precision = np.float32 if dtype in (np.float32, np.complex64) else np.float64
    draw = functools.partial(random.generator(generator).random, as_shape(shape, size), precision)
    values = draw() + 1j * draw() if dtype.kind == "c" else draw()
    return _new(values, dtype, requires_grad, name, device)


def randn(
    *shape: Sizes,
    size: Sizes | None = None,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
    device: Device = None,
    generator: Generator | None = None,
) -> Tensor:
    """Samples from the standard normal distribution. Each part of a complex one has variance ½."""
    values = random.standard_normal(as_shape(shape, size), dtype, generator)
    return _new(values, dtype, requires_grad, name, device)


def randint(
    low: int = 0,
    high: int | Sequence[int] | None = None,
    size: int | Sequence[int] | None = None,
    *,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
    device: Device = None,
    generator: Generator | None = None,
) -> Tensor:
    """`randint(high, size)` or `randint(low, high, size)`: uniform integers below `high`."""
    if size is None and np.iterable(high):
        high, size = None, high
    values = random.generator(generator).integers(low, high, size)
    return _new(values, dtype, requires_grad, name, device)


def randperm(
    n: int,
    *,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
    device: Device = None,
    generator: Generator | None = None,
) -> Tensor:
    """The integers below `n`, shuffled."""
    return _new(random.generator(generator).permutation(n), dtype, requires_grad, name, device)


def zeros_like(
    other: ArrayLike,
    *,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
    device: Device = None,
) -> Tensor:
    """Zeros with the shape and dtype of `other`."""
    return _like(zeros, other, dtype, requires_grad, name=name, device=device)


empty, empty_like = zeros, zeros_like  # So that no result depends on old memory.


def ones_like(
    other: ArrayLike,
    *,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
    device: Device = None,
) -> Tensor:
    """Ones with the shape and dtype of `other`."""
    return _like(ones, other, dtype, requires_grad, name=name, device=device)


def full_like(
    other: ArrayLike,
    fill_value: float,
    *,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
    device: Device = None,
) -> Tensor:
    """One value, with the shape and dtype of `other`."""
    return _like(full, other, dtype, requires_grad, name=name, device=device, fill_value=fill_value)


def rand_like(
    other: ArrayLike,
    *,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
    device: Device = None,
    generator: Generator | None = None,
) -> Tensor:
    """`rand` with the shape and float dtype of `other`."""
    return _like(rand, other, dtype, requires_grad, name=name, device=device, generator=generator)


def randn_like(
    other: ArrayLike,
    *,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
    device: Device = None,
    generator: Generator | None = None,
) -> Tensor:
    """`randn` with the shape and float dtype of `other`."""
    return _like(randn, other, dtype, requires_grad, name=name, device=device, generator=generator)
