"""Conversions and checks that the layers share."""

from typing import Any

import numpy as np

from ..core.conversion import as_numbers, value_of, wide
from ..core.tensor import Tensor, wrap
from ..ops.common import real_only
from ..ops.kinds import as_tensor


def follows_pytorch(x: Any) -> bool:
    """Whether it is PyTorch's kind of Tensor, for the few results in which the kinds differ."""
    return getattr(x, "_tensor_class", Tensor) is not Tensor


_FOR_COMPLEX = (
    "Apply an activation to .real and .imag or to np.abs, and for a loss write "
    "(abs(output - target) ** 2).mean()."
)


def as_float(x: Any) -> Tensor:
    """A Tensor of floats. Integers and booleans become float64."""
    tensor = x if isinstance(x, Tensor) else as_tensor(x)
    if tensor._data.dtype.kind == "f":
        return tensor
    real_only(tensor, _FOR_COMPLEX)
    if follows_pytorch(tensor):  # PyTorch refuses them too, or else computes in integers.
        raise NotImplementedError(f"this takes floats, not {tensor.dtype}. Pass input.float().")
    return wrap(tensor._data.astype(tensor._default_dtype))


def as_inexact(x: Any) -> Tensor:
    """`as_float`, for a function that takes complex numbers too."""
    tensor = x if isinstance(x, Tensor) else as_tensor(x)
    return tensor if tensor._data.dtype.kind in "fc" else as_float(tensor)


def as_float_for(x: Any, other: Any) -> Tensor:
    """`as_float`, for the input whose dtype `other` takes. PyTorch's kind takes the wider one."""
    tensor = as_float(x)
    if isinstance(other, Tensor) and follows_pytorch(tensor) and other.dtype.kind == "f":
        return in_dtype(tensor, np.promote_types(tensor.dtype, other.dtype))
    return tensor


def in_dtype(x: Any, dtype: np.dtype[Any]) -> Tensor:
    """A Tensor of the given dtype."""
    tensor = x if isinstance(x, Tensor) else as_tensor(x)
    return tensor if tensor._data.dtype == dtype else tensor.astype(dtype)


def as_parameter(caller: str, name: str, x: Any, like: Tensor, shape: tuple[int, ...]) -> Any:
    """An optional weight or bias, checked to have `shape`, in the dtype of `like`."""
    if x is None:
        return None
    if not isinstance(x, Tensor) or x._data.dtype != like._data.dtype:
        x = in_dtype(x, like._data.dtype)
    if x._data.shape != shape:
        raise ValueError(f"{caller} needs a {name} of shape {shape}, but got {x.shape}.")
    return x


def as_integers(caller: str, name: str, x: Any) -> Any:
    """An array of indices, from integers, booleans or floats that are whole numbers."""
    array = wide(as_numbers(value_of(x)))
    if array.dtype.kind == "f" and not ((array == np.floor(array)) & (abs(array) < 2**62)).all():
        raise ValueError(f"{caller} needs whole numbers as {name}, but got fractions or NaN.")
    return array if array.dtype == np.intp else array.astype(np.intp)


def fraction(name: str, value: float) -> float:
    """A number from 0 to 1, as a Python float, which keeps float32 arrays float32."""
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value}.")
    return float(value)


def check_choice(name: str, value: str, choices: tuple[str, ...]) -> str:
    """`value`, which must be one of `choices`."""
    if value not in choices:
        listed = ", ".join(map(repr, choices[:-1]))
        raise ValueError(f"{name} must be {listed} or {choices[-1]!r}, not {value!r}.")
    return value


def check_broadcast(name: str, x: Tensor, shape: tuple[int, ...]) -> None:
    """Refuse a weight or mask that does not stretch to `shape`, or would enlarge it."""
    trailing = zip(x.shape[::-1], shape[::-1], strict=False)
    if x.ndim > len(shape) or any(size not in (full, 1) for size, full in trailing):
        raise ValueError(f"{name} of shape {x.shape} must broadcast to {shape}.")
