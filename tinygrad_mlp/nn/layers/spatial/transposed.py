"""Transposed convolution: the gradient of a convolution with respect to its input, as a layer."""

import math
from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from ....core.conversion import wide
from ....core.tensor import Tensor
from ....ops.kinds import as_tensor
from .convolution import Convolution, operands
from .padding import pad
from .patches import to_images
from .windows import Size, Slide, as_batch, check_layout, fitted_window, like_input, per_axis


def _slide(
    steps: int, kernel: int, stride: int, dilation: int, padding: int, extra: int = 0
) -> Slide:
    """The slide of the convolution whose result has `steps` elements."""
    if extra >= max(stride, dilation):
        raise ValueError(f"output_padding={extra} must be less than the stride or the dilation.")
    length = (steps - 1) * stride + dilation * (kernel - 1) + 1 - 2 * padding + extra
    if min(steps, length) < 1:
        raise ValueError(f"an axis of length {steps} with padding={padding} leaves no output.")
    return Slide(length, kernel, stride, dilation, padding, padding)


def _transposed(
    axes: int,
    input: Any,
    weight: Any,
    bias: Any,
    stride: Size,
    padding: Size,
    output_padding: Size,
    groups: int,
    dilation: Size,
) -> Tensor:
    caller = f"conv_transpose{axes}d"
    x, weight, bias = operands(caller, axes, input, weight, bias, groups, is_transposed=True)
    images = as_batch(x, axes)
    stride, dilation = per_axis("stride", stride, axes), per_axis("dilation", dilation, axes)
    padding = per_axis("padding", padding, axes, 0)
    sizes = stride, dilation, padding, per_axis("output_padding", output_padding, axes, 0)
    window = fitted_window(caller, x, list(map(_slide, x.shape[-axes:], weight.shape[2:], *sizes)))
    rows, columns = window.rows.steps, window.columns.steps
    if (rows, columns) != images.shape[2:]:  # An output padding of a whole stride adds windows.
        images = pad(images, (0, columns - images.shape[3], 0, rows - images.shape[2]))
    out = to_images(wide(images), wide(weight), window=window, groups=int(groups))
    if bias is not None:
        out = out + bias.reshape(-1, 1, 1)
    return like_input(out.astype(x.dtype, copy=False), x, axes)


def conv_transpose1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    """`conv_transpose2d` for signals (N, C, L) or (C, L), and a weight (C, out / groups, k)."""
    return _transposed(1, input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    """Spread each pixel of (N, C, H, W) or (C, H, W) by a weight (C, out / groups, kH, kW).

    H becomes (H − 1) · stride − 2 · padding + dilation · (kH − 1) + output_padding + 1.
    """
    return _transposed(2, input, weight, bias, stride, padding, output_padding, groups, dilation)


class _Transposed(Convolution):
    _settings = (*Convolution._settings, "output_padding")  # noqa: SLF001
    padding: tuple[int, ...]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Size = 1,
        padding_mode: str = "zeros",
        device: object = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if padding_mode != "zeros":
            raise ValueError(f"padding_mode must be 'zeros' here, not {padding_mode!r}.")
        self.output_padding = per_axis("output_padding", output_padding, self._axes, 0)
        sizes = kernel_size, stride, per_axis("padding", padding, self._axes, 0), dilation
        super().__init__(
            in_channels, out_channels, *sizes, groups, bias, device=device, dtype=dtype
        )

    def _weight_shape(self) -> tuple[int, ...]:
        return (self.in_channels, self.out_channels // self.groups, *self.kernel_size)

    def _fan_in(self) -> int:
        return max(super()._fan_in() // math.prod(self.stride), 1)  # Fewer inputs per pixel.

    def _padding_for(self, x: Tensor, output_size: Sequence[int]) -> list[int]:
        check_layout(type(self).__name__, x, self._axes)
        sizes = self.kernel_size, self.stride, self.dilation, self.padding
        least = [slide.length for slide in map(_slide, x.shape[-self._axes :], *sizes)]
        most = [size + stride - 1 for size, stride in zip(least, self.stride, strict=True)]
        wanted = output_size[-self._axes :] if len(output_size) == x.ndim else output_size
        bounds = zip(least, wanted, most, strict=True)
        if len(wanted) != self._axes or not all(low <= size <= high for low, size, high in bounds):
            raise ValueError(f"output_size must be from {least} to {most}, not {output_size}.")
        return [size - smallest for size, smallest in zip(wanted, least, strict=True)]

    def forward(self, input: Any, output_size: Sequence[int] | None = None) -> Tensor:
        x = as_tensor(input)
        extra = self.output_padding if output_size is None else self._padding_for(x, output_size)
        options = self.stride, self.padding, extra, self.groups, self.dilation
        return _transposed(self._axes, x, self.weight, self.bias, *options)


class ConvTranspose1d(_Transposed):
    """From shape (N, in_channels, L) to (N, out_channels, about L · stride)."""

    _axes = 1


class ConvTranspose2d(_Transposed):
    """From shape (N, in_channels, H, W) to (N, out_channels, about H · stride, W · stride)."""

    _axes = 2
