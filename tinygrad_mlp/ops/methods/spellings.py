"""PyTorch's spellings of NumPy's arguments.

A spelling is accepted where NumPy would reject the call, and keeps NumPy's meaning where both
accept it.
"""

from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from ..device import check_device

Dims: TypeAlias = int | Sequence[int] | None
Sizes: TypeAlias = SupportsIndex | Sequence[SupportsIndex]


class _NotGiven:
    def __repr__(self) -> str:
        return "<not given>"


NOT_GIVEN: Any = _NotGiven()
"""The default of an argument for which None means something: `dim=None` is all axes."""


def axis_or_dim(axis: Any, dim: Any, default: Any = None) -> Any:
    """The axis under whichever name it was given. `default` is that of `axis`."""
    if dim is NOT_GIVEN:
        return tuple(axis) if type(axis) is list else axis
    if axis != default:
        raise TypeError("dim means axis. Pass only one of them.")
    return tuple(dim) if type(dim) is list else dim


def required_axis(method: str, axis: Any, dim: Any) -> Any:
    """`axis_or_dim`, for a method that has no default axis."""
    if axis is NOT_GIVEN and dim is NOT_GIVEN:
        raise TypeError(f"{method} needs an axis, as in .{method}(dim=-1).")
    return axis_or_dim(axis, dim, NOT_GIVEN)


def packed(sizes: tuple[Any, ...]) -> Any:
    """The arguments of `f(2, 3)` and of `f((2, 3))`, as the same thing."""
    return sizes[0] if len(sizes) == 1 else sizes


def dtype_for(*targets: Any) -> np.dtype[Any] | None:
    """The dtype that PyTorch's `.to(device, dtype)` asks for, or None if it names only the CPU."""
    dtype = None
    for target in targets:
        if isinstance(target, str) and target.startswith(("cpu", "cuda", "mps", "xpu", "meta")):
            check_device(target)
        elif target is not NOT_GIVEN:
            dtype = np.dtype(target)
    return dtype
