"""Convolution, as functions and as layers. `patches` does the arithmetic."""

import math
from typing import Any, ClassVar

from numpy.typing import DTypeLike

from ....core.conversion import Shape
from ....core.tensor import Tensor
from ....ops.arguments import as_count
from ....ops.device import check_device
from ....ops.kinds import size_of
from ..._arguments import as_inexact, as_parameter, check_choice, in_dtype
from ...init import redraw
from ...module import Module
from .padding import pad
from .patches import convolve
from .windows import (
    AXES,
    Size,
    Slide,
    as_batch,
    check_layout,
    fitted_window,
    like_input,
    per_axis,
)


def _checked_padding(padding: Size | str, stride: tuple[int, ...]) -> tuple[int, ...] | str:
    if not isinstance(padding, str):
        return per_axis("padding", padding, len(stride), 0)
    if padding not in ("valid", "same"):
        raise ValueError(f"padding must be a size, 'valid' or 'same', not {padding!r}.")
    if padding == "same" and max(stride) > 1:
        raise ValueError(f"padding='same' needs stride 1, not {stride}. Give the padding's size.")
    return padding


def _slides(
    lengths: Shape, kernel: Shape, stride: Shape, dilation: Shape, padding: Shape | str
) -> list[Slide]:
    slides = []
    for axis, sizes in enumerate(zip(lengths, kernel, stride, dilation, strict=True)):
        slide = Slide(*sizes, 0, 0)
        if isinstance(padding, str):
            total = slide.extent - 1 if padding == "same" else 0
        else:
            total = 2 * padding[axis]
        slides.append(slide._replace(before=total // 2, after=total - total // 2))
    return slides


def operands(
    caller: str, axes: int, input: Any, weight: Any, bias: Any, groups: int, is_transposed: bool
) -> tuple[Tensor, Tensor, Any]:
    """The input, the weight and the bias, checked and in the weight's dtype."""
    weight, groups = as_inexact(weight), as_count("groups", groups)
    x = in_dtype(input, weight.dtype)
    check_layout(caller, x, axes)
    if weight.ndim != axes + 2 or size_of(weight) == 0 or weight.shape[0] % groups:
        first, second = ("in", "out") if is_transposed else ("out", "in")
        kernel = "height, width" if axes == 2 else "length"
        raise ValueError(
            f"{caller} needs a weight of shape ({first}, {second} / groups, {kernel}), with "
            f"{first} a multiple of groups={groups}, but got {weight.shape}."
        )
    channels = weight.shape[0], weight.shape[1] * groups
    inputs, outputs = channels if is_transposed else channels[::-1]
    if x.shape[-axes - 1] != inputs:
        raise ValueError(
            f"a weight of shape {weight.shape} with groups={groups} needs an input of shape "
            f"(N, {inputs}, {AXES[axes]}), but got {x.shape}. Channels come before "
            f"{'height and width' if axes == 2 else 'length'}."
        )
    return x, weight, as_parameter(caller, "bias", bias, weight, (outputs,))


def _convolved(
    axes: int,
    input: Any,
    weight: Any,
    bias: Any,
    stride: Size,
    padding: Size | str,
    dilation: Size,
    groups: int,
    padding_mode: str = "zeros",
) -> Tensor:
    caller = f"conv{axes}d"
    x, weight, bias = operands(caller, axes, input, weight, bias, groups, is_transposed=False)
    images = as_batch(x, axes)
    stride, dilation = per_axis("stride", stride, axes), per_axis("dilation", dilation, axes)
    padding = _checked_padding(padding, stride)
    slides = _slides(x.shape[-axes:], weight.shape[2:], stride, dilation, padding)
    if padding_mode != "zeros":
        margins = [size for slide in slides[::-1] for size in (slide.before, slide.after)]
        images = pad(images, margins, padding_mode)
        slides = [slide._replace(length=slide.padded, before=0, after=0) for slide in slides]
    out = convolve(
        images, weight, bias, window=fitted_window(caller, x, slides), groups=int(groups)
    )
    return like_input(out, x, axes)


def conv1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """Correlate signals (N, C, L) or (C, L) with a weight (out, C / groups, k)."""
    return _convolved(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """Correlate images (N, C, H, W) or (C, H, W) with a weight (out, C / groups, kH, kW)."""
    return _convolved(2, input, weight, bias, stride, padding, dilation, groups)


class Convolution(Module):
    """The base of the convolutional layers."""

    _axes: ClassVar[int]
    _trained = ("weight", "bias")
    _settings: ClassVar[tuple[str, ...]] = (
        *("in_channels", "out_channels", "kernel_size"),
        *("stride", "padding", "dilation", "groups", "bias"),
    )

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: object = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_device(device)
        self.in_channels = as_count("in_channels", in_channels)
        self.out_channels = as_count("out_channels", out_channels)
        self.kernel_size = per_axis("kernel_size", kernel_size, self._axes)
        self.stride = per_axis("stride", stride, self._axes)
        self.padding = _checked_padding(padding, self.stride)
        self.dilation = per_axis("dilation", dilation, self._axes)
        self.groups = as_count("groups", groups)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"groups={groups} must divide in_channels={in_channels} and "
                f"out_channels={out_channels}."
            )
        modes = ("zeros", "reflect", "replicate", "circular")
        self.padding_mode = check_choice("padding_mode", padding_mode, modes)
        self.weight = self._new_parameter(self._weight_shape(), dtype)
        self.bias = self._optional_parameter(bias, out_channels, dtype)
        self.reset_parameters()

    def _weight_shape(self) -> Shape:
        return (self.out_channels, self.in_channels // self.groups, *self.kernel_size)

    def _fan_in(self) -> int:
        return self.in_channels // self.groups * math.prod(self.kernel_size)

    def reset_parameters(self) -> None:
        """Draw fresh weights, in place."""
        redraw(self, self._fan_in())

    def forward(self, input: Any) -> Tensor:
        options = self.stride, self.padding, self.dilation, self.groups, self.padding_mode
        return _convolved(self._axes, input, self.weight, self.bias, *options)


class Conv1d(Convolution):
    """From shape (N, in_channels, L) to (N, out_channels, L out)."""

    _axes = 1


class Conv2d(Convolution):
    """From shape (N, in_channels, H, W) to (N, out_channels, H out, W out)."""

    _axes = 2
