"""Pooling to a given size, one axis at a time. The windows may overlap, and differ in length."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ....core.tensor import Tensor
from ....support.inputs.conversion import value_of
from ....support.rules.precision import wide
from ..._arguments import as_float
from ...module import Module
from .windows import check_layout, gathered, per_axis

OutputSize = int | Sequence[int | None] | None
"""One size for all axes, or one for each. None keeps an axis as it is."""


def _windows(x: Any, axis: int, count: int) -> tuple[Any, Any]:
    """`x` with `axis` split into (window, place), and each window's true length.

    A short window repeats its last element.
    """
    length, steps = x.shape[axis], np.arange(count)
    starts, stops = steps * length // count, -(-(steps + 1) * length // count)
    longest = int((stops - starts).max())
    if length % count:
        places = np.minimum(starts[:, None] + np.arange(longest), stops[:, None] - 1)
        x = gathered(x, places.ravel(), axis)
    return x.reshape((*x.shape[:axis], count, longest, *x.shape[axis + 1 :])), stops - starts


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


def adaptive_avg_pool1d(input: Any, output_size: OutputSize) -> Tensor:
    """The means of `output_size` windows that cover signals (N, C, L) or (C, L)."""
    return _pooled("adaptive_avg_pool1d", window_means, input, output_size, 1)


def adaptive_avg_pool2d(input: Any, output_size: OutputSize) -> Tensor:
    """The means of `output_size` windows that cover images (N, C, H, W) or (C, H, W)."""
    return _pooled("adaptive_avg_pool2d", window_means, input, output_size, 2)


def adaptive_max_pool1d(input: Any, output_size: OutputSize) -> Tensor:
    """The maxima of `output_size` windows that cover signals (N, C, L) or (C, L)."""
    return _pooled("adaptive_max_pool1d", _window_maxima, input, output_size, 1)


def adaptive_max_pool2d(input: Any, output_size: OutputSize) -> Tensor:
    """The maxima of `output_size` windows that cover images (N, C, H, W) or (C, H, W)."""
    return _pooled("adaptive_max_pool2d", _window_maxima, input, output_size, 2)


class _AdaptivePool(Module):
    _settings = ("output_size",)

    def __init__(self, output_size: OutputSize) -> None:
        self.output_size = output_size


class AdaptiveAvgPool1d(_AdaptivePool):
    """`F.adaptive_avg_pool1d` as a module."""

    def forward(self, input: Any) -> Tensor:
        return adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptivePool):
    """`F.adaptive_avg_pool2d` as a module."""

    def forward(self, input: Any) -> Tensor:
        return adaptive_avg_pool2d(input, self.output_size)


class AdaptiveMaxPool1d(_AdaptivePool):
    """`F.adaptive_max_pool1d` as a module."""

    def forward(self, input: Any) -> Tensor:
        return adaptive_max_pool1d(input, self.output_size)


class AdaptiveMaxPool2d(_AdaptivePool):
    """`F.adaptive_max_pool2d` as a module."""

    def forward(self, input: Any) -> Tensor:
        return adaptive_max_pool2d(input, self.output_size)
