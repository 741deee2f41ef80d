"""Pooling to a given size, one axis at a time. The windows may overlap, and differ in length."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ....core.conversion import value_of, wide
from ....core.tensor import Tensor
from ..._arguments import as_float
from ...module import Module
from .windows import check_layout, gathered, maxima_with_indices, needs_nan_gradient, per_axis

OutputSize = int | Sequence[int | None] | None
"""One size for all axes, or one for each. None keeps an axis as it is."""


def _places(length: int, count: int) -> Any:
    """A row of positions for each window. A short window repeats its last one."""
    steps = np.arange(count)[:, None]
    starts, stops = steps * length // count, -(-(steps + 1) * length // count)
    return np.minimum(starts + np.arange((stops - starts).max()), stops - 1)


def _windows(x: Any, axis: int, count: int) -> tuple[Any, Any]:
    """`x` with `axis` split into (window, place), and each window's true length."""
    places = _places(x.shape[axis], count)
    if x.shape[axis] % count:
        x = gathered(x, places.ravel(), axis)
    windows = x.reshape((*x.shape[:axis], *places.shape, *x.shape[axis + 1 :]))
    return windows, places[:, -1] - places[:, 0] + 1


def window_means(x: Any, axis: int, count: int) -> Any:
    windows, lengths = _windows(x, axis, count)
    trailing = (1,) * (x.ndim - axis - 1)
    is_own = np.arange(lengths.max()) < lengths[:, None]
    if not is_own.all():
        windows = np.where(is_own.reshape(is_own.shape + trailing), windows, 0)
    return windows.sum(axis=axis + 1) / lengths.astype(x.dtype).reshape((count, *trailing))


def _window_maxima(x: Any, axis: int, count: int) -> Any:
    windows, _ = _windows(x, axis, count)
    first = value_of(windows).argmax(axis=axis + 1, keepdims=True)  # `max` would share out a tie.
    return np.take_along_axis(windows, first, axis + 1).squeeze(axis + 1)


def _pooled(
    caller: str, reduce: Callable[[Any, int, int], Any], input: Any, size: OutputSize, axes: int
) -> Tensor:
    x = as_float(input)
    check_layout(caller, x, axes)
    lengths = x.shape[-axes:]
    if 0 in lengths:
        raise ValueError(f"{caller} has nothing to pool in an input of shape {x.shape}.")
    sizes: Any = size if isinstance(size, Sequence) else [size] * axes
    if len(sizes) == axes:
        sizes = [old if new is None else new for old, new in zip(lengths, sizes, strict=True)]
    out = wide(x)
    # Columns before rows, so that the first maximum is the first in reading order.
    for back, count in enumerate(reversed(per_axis("output_size", sizes, axes)), 1):
        out = reduce(out, x.ndim - back, count)
    return out.astype(x.dtype, copy=False)  # type: ignore[no-any-return]


def _maxima(axes: int, input: Any, size: OutputSize, return_indices: bool) -> Tensor | Any:
    x = as_float(input)
    out = _pooled(f"adaptive_max_pool{axes}d", _window_maxima, x, size, axes)
    if not return_indices and not needs_nan_gradient(out):
        return out
    located = maxima_with_indices(x, list(map(_places, x.shape[-axes:], out.shape[-axes:])))
    return located if return_indices else located[0]


def adaptive_avg_pool1d(input: Any, output_size: OutputSize) -> Tensor:
    """The means of `output_size` windows that cover signals (N, C, L) or (C, L)."""
    return _pooled("adaptive_avg_pool1d", window_means, input, output_size, 1)


def adaptive_avg_pool2d(input: Any, output_size: OutputSize) -> Tensor:
    """The means of `output_size` windows that cover images (N, C, H, W) or (C, H, W)."""
    return _pooled("adaptive_avg_pool2d", window_means, input, output_size, 2)


def adaptive_max_pool1d(
    input: Any, output_size: OutputSize, return_indices: bool = False
) -> Tensor | Any:
    """The maxima of `output_size` windows that cover signals (N, C, L) or (C, L)."""
    return _maxima(1, input, output_size, return_indices)


def adaptive_max_pool2d(
    input: Any, output_size: OutputSize, return_indices: bool = False
) -> Tensor | Any:
    """The maxima of `output_size` windows that cover images (N, C, H, W) or (C, H, W)."""
    return _maxima(2, input, output_size, return_indices)


class _AdaptivePool(Module):
    _settings = ("output_size",)

    def __init__(self, output_size: OutputSize) -> None:
        self.output_size = output_size


class _AdaptiveMaxPool(_AdaptivePool):
    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        self.output_size, self.return_indices = output_size, return_indices


class AdaptiveAvgPool1d(_AdaptivePool):
    """`F.adaptive_avg_pool1d` as a module."""

    def forward(self, input: Any) -> Tensor:
        return adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptivePool):
    """`F.adaptive_avg_pool2d` as a module."""

    def forward(self, input: Any) -> Tensor:
        return adaptive_avg_pool2d(input, self.output_size)


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """`F.adaptive_max_pool1d` as a module."""

    def forward(self, input: Any) -> Tensor | Any:
        return adaptive_max_pool1d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """`F.adaptive_max_pool2d` as a module."""

    def forward(self, input: Any) -> Tensor | Any:
        return adaptive_max_pool2d(input, self.output_size, self.return_indices)
