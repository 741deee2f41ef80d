"""Pooling, by one strided slice of the whole batch for each position in the kernel."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import numpy as np

from ....core.conversion import wide
from ....core.primitive import Primitive
from ....core.tensor import Tensor
from ....ops.arguments import as_count
from ....ops.reach import reach_of_selection
from ..._arguments import as_float, in_dtype
from ...module import Module
from .windows import (
    Size,
    Slide,
    Window,
    as_batch,
    check_layout,
    fitted_window,
    like_input,
    maxima_with_indices,
    needs_nan_gradient,
    per_axis,
)


def _padded_zeros(like: Any, window: Window) -> Any:
    """Zeros for padded images, in the memory layout of `like`."""
    return np.zeros_like(like, shape=(*like.shape[:2], window.rows.padded, window.columns.padded))


def _slices(images: Any, window: Window, padding: float = 0) -> list[Any]:
    """For each position in the kernel, its element of every window."""
    if window.is_padded:
        padded = _padded_zeros(images, window)
        padded[...] = padding
        padded[..., window.rows.inside, window.columns.inside] = images
        images = padded
    return [images[..., rows, columns] for rows, columns in window.taps()]


def _put_back(slices: Iterable[Any], like: Any, window: Window) -> Any:
    """The transpose of `_slices`: add each slice to the pixels that it was taken from."""
    total = _padded_zeros(like, window)
    overlapping = any(slide.stride < slide.extent for slide in window)
    for (rows, columns), values in zip(window.taps(), slices, strict=True):
        if overlapping:
            total[..., rows, columns] += values
        else:
            total[..., rows, columns] = values
    return total[..., window.rows.inside, window.columns.inside] if window.is_padded else total


def _reduce_slices(ufunc: np.ufunc, slices: list[Any]) -> Any:
    total = slices[0].copy() if len(slices) == 1 else ufunc(slices[0], slices[1])
    for values in slices[2:]:
        ufunc(total, values, out=total)
    return total


def _winners(images: Any, maxima: Any, window: Window) -> Iterator[Any]:
    """For each position in the kernel, a mask of the windows whose first maximum is there."""
    undecided = None
    for values in _slices(images, window, np.nan):  # Padding must not win, even against −inf.
        won = values == maxima
        if undecided is None:
            undecided = ~won
        else:
            won &= undecided
            undecided ^= won
        yield won


def _to_winners_forward(values: Any, images: Any, maxima: Any, window: Window) -> Any:
    """Send each window's value to its winner, the pixel that holds its first maximum."""
    aligned = np.empty_like(maxima)  # NumPy is slow on operands whose layouts differ.
    aligned[...] = values
    return _put_back((aligned * won for won in _winners(images, maxima, window)), images, window)


def _from_winners_forward(values: Any, images: Any, maxima: Any, window: Window) -> Any:
    """Read, for each window, the element of `values` at its winner."""
    pairs = zip(_slices(values, window), _winners(images, maxima, window), strict=True)
    return _reduce_slices(np.add, [part * won for part, won in pairs])


_max_pool = Primitive(
    lambda images, window: _reduce_slices(np.maximum, _slices(images, window, -np.inf)),
    lambda grad, out, images, window: _to_winners(grad, images, out, window=window),
    name="max_pool2d",
    reach=reach_of_selection,
)
# These two are linear in `values` and each other's transpose, so each is the other's rule.
# `pooled` is the pooling's input and output, which only say where the winners are.
_to_winners: Primitive = Primitive(
    _to_winners_forward,
    lambda grad, out, values, *pooled, window: _from_winners(grad, *pooled, window=window),
    None,
    None,
    name="to_winners",
    reach=reach_of_selection,
    reads="pooled window",
)
_from_winners: Primitive = Primitive(
    _from_winners_forward,
    lambda grad, out, values, *pooled, window: _to_winners(grad, *pooled, window=window),
    None,
    None,
    name="from_winners",
    reach=reach_of_selection,
    reads="pooled window",
)

# These two are also linear, and each other's transpose.
_average: Primitive = Primitive(
    lambda images, window, divisor: _reduce_slices(np.add, _slices(images, window)) / divisor,
    lambda grad, out, images, **options: _spread(grad, **options),
    name="avg_pool2d",
    reads="",
)
_spread: Primitive = Primitive(
    lambda x, window, divisor: _put_back([x / divisor] * len(window.taps()), x, window),
    lambda grad, out, x, **options: _average(grad, **options),
    name="spread",
    reads="",
)


def _slide(length: int, kernel: int, stride: int, dilation: int, padding: int, ceil: bool) -> Slide:
    if padding > kernel // 2:
        raise ValueError(f"padding must be at most half of kernel_size {kernel}, not {padding}.")
    slide = Slide(length, kernel, stride, dilation, padding, padding)
    # One more window may hang over the end, provided that it starts within the image.
    if ceil and slide.steps * stride < padding + length:
        return slide._replace(after=padding + (slide.extent - slide.padded) % stride)
    return slide


def _window(
    caller: str,
    x: Tensor,
    axes: int,
    kernel: Size,
    stride: Size | None,
    padding: Size,
    dilation: Size,
    ceil: bool,
) -> Window:
    check_layout(caller, x, axes)
    kernel = per_axis("kernel_size", kernel, axes)
    stride = kernel if stride is None else per_axis("stride", stride, axes)
    gaps = per_axis("dilation", dilation, axes), per_axis("padding", padding, axes, 0)
    slides = map(_slide, x.shape[-axes:], kernel, stride, *gaps, [ceil] * axes)
    return fitted_window(caller, x, list(slides))


def _maxima(x: Tensor, axes: int, window: Window, return_indices: bool) -> Tensor | Any:
    if not return_indices:
        out = _max_pool(as_batch(x, axes), window=window)
        if not needs_nan_gradient(out):
            return like_input(out, x, axes)
    located = maxima_with_indices(x, [slide.places() for slide in window[-axes:]])
    return located if return_indices else located[0]


def max_pool1d(
    input: Any,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | Any:
    """`max_pool2d` for signals (N, C, L) or (C, L)."""
    x = as_float(input)
    window = _window("max_pool1d", x, 1, kernel_size, stride, padding, dilation, ceil_mode)
    return _maxima(x, 1, window, return_indices)


def max_pool2d(
    input: Any,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | Any:
    """The maximum of each window of images (N, C, H, W) or (C, H, W).

    As in PyTorch, and unlike `np.max`, a tie's whole gradient goes to the first in reading order.
    `return_indices` adds a second result: the index of each maximum in its flattened image.
    """
    x = as_float(input)
    window = _window("max_pool2d", x, 2, kernel_size, stride, padding, dilation, ceil_mode)
    return _maxima(x, 2, window, return_indices)


def _window_sizes(slide: Slide, include_padding: bool) -> Any:
    """How many elements of each window count. What `ceil_mode` adds at the end never does."""
    margin = slide.before if include_padding else 0
    starts = np.arange(slide.steps) * slide.stride - slide.before
    return np.minimum(starts + slide.kernel, slide.length + margin) - np.maximum(starts, -margin)


def _means(
    x: Tensor, axes: int, window: Window, include_padding: bool, divisor_override: int | None = None
) -> Tensor:
    images = wide(as_batch(x, axes))
    divisor: Any = window.rows.kernel * window.columns.kernel
    if divisor_override is not None:
        divisor = as_count("divisor_override", divisor_override)
    elif window.is_padded:
        sizes = [_window_sizes(slide, include_padding) for slide in window]
        divisor = np.outer(*sizes).astype(images.dtype)
    out = _average(images, window=window, divisor=divisor)
    return like_input(in_dtype(out, x.dtype), x, axes)


def avg_pool1d(
    input: Any,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of signals (N, C, L) or (C, L)."""
    x = as_float(input)
    window = _window("avg_pool1d", x, 1, kernel_size, stride, padding, 1, ceil_mode)
    return _means(x, 1, window, count_include_pad)


def avg_pool2d(
    input: Any,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of images (N, C, H, W) or (C, H, W)."""
    x = as_float(input)
    window = _window("avg_pool2d", x, 2, kernel_size, stride, padding, 1, ceil_mode)
    return _means(x, 2, window, count_include_pad, divisor_override)


class _Pool(Module):
    _axes: ClassVar[int]

    def __init__(self, kernel: Size, stride: Size | None, padding: Size, ceil_mode: bool) -> None:
        self.kernel_size, self.stride = kernel, kernel if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode
        # Refuse nonsense here, not at the first call.
        per_axis("kernel_size", kernel, self._axes)
        per_axis("stride", self.stride, self._axes)
        per_axis("padding", padding, self._axes, 0)


class _MaxPool(_Pool):
    _settings = ("kernel_size", "stride", "padding", "dilation", "ceil_mode")

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.dilation, self.return_indices = dilation, return_indices

    def forward(self, input: Any) -> Tensor | Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        return (max_pool1d if self._axes == 1 else max_pool2d)(input, *window, self.return_indices)


class MaxPool1d(_MaxPool):
    """The maximum of each window of a signal. By default the windows do not overlap."""

    _axes = 1


class MaxPool2d(_MaxPool):
    """The maximum of each window of an image. By default the windows do not overlap."""

    _axes = 2


class AvgPool1d(_Pool):
    """The mean of each window of a signal. By default the windows do not overlap."""

    _axes = 1
    _settings = ("kernel_size", "stride", "padding")

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad = count_include_pad

    def forward(self, input: Any) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return avg_pool1d(input, *window, self.count_include_pad)


class AvgPool2d(_Pool):
    """The mean of each window of an image. By default the windows do not overlap."""

    _axes = 2
    _settings = ("kernel_size", "stride", "padding")

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, input: Any) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return avg_pool2d(input, *window, self.count_include_pad, self.divisor_override)
