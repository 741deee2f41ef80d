"""Convolution, as one matrix product of the weights with the patches of the whole batch.

Inside, the batch is the last axis. Each slice that is copied then has long contiguous runs, however
small the images are. Results keep that memory layout, behind the usual shape (N, C, H, W).
"""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from ....core.conversion import Shape
from ....core.primitive import Primitive
from ....core.tensor import Tensor
from ....ops.arguments import as_count
from ....ops.device import check_device
from ....ops.kinds import size_of
from ....ops.precision import widened
from ..._arguments import as_inexact, as_parameter, check_choice, in_dtype
from ...init import redraw
from ...module import Module
from .padding import pad
from .windows import (
    AXES,
    Size,
    Slide,
    Window,
    as_batch,
    check_layout,
    fitted_window,
    like_input,
    per_axis,
)


def _batch_last(images: Any) -> Any:
    return np.transpose(images, (1, 2, 3, 0))


def _batch_first(images: Any) -> Any:
    return images.transpose(3, 0, 1, 2)


def _padded_zeros(like: Any, window: Window) -> Any:
    """Zeros for padded images, batch last."""
    shape = (like.shape[0], window.rows.padded, window.columns.padded, like.shape[-1])
    return np.zeros_like(like, shape=shape, order="C")


def _unfold_forward(images: Any, window: Window) -> Any:
    """From (N, C, H, W) to patches of shape (C, kernel positions, H out, W out, N)."""
    source = _batch_last(images)
    padded = _padded_zeros(source, window)
    padded[:, window.rows.inside, window.columns.inside] = source
    taps = window.taps()
    shape = (len(source), len(taps), window.rows.steps, window.columns.steps, len(images))
    patches = np.empty_like(source, shape=shape, order="C")
    for position, (rows, columns) in enumerate(taps):
        patches[:, position] = padded[:, rows, columns]
    return patches


def _fold_forward(patches: Any, window: Window) -> Any:
    """Add each element of the patches to the pixel that it was taken from."""
    padded = _padded_zeros(patches, window)
    for position, (rows, columns) in enumerate(window.taps()):
        padded[:, rows, columns] += patches[:, position]
    return _batch_first(padded[:, window.rows.inside, window.columns.inside])


# Both are linear, and each is the transpose of the other.
_unfold: Primitive = Primitive(
    _unfold_forward,
    lambda grad, out, images, window: fold(grad, window=window),
    name="unfold",
    reads="",
    on_complex="conjugated",
)
fold: Primitive = Primitive(
    _fold_forward,
    lambda grad, out, patches, window: _unfold(grad, window=window),
    name="fold",
    reads="",
    on_complex="conjugated",
)


def _matrices(x: Any, groups: int, row_axes: int = 1) -> Any:
    """One matrix per group, whose rows are the group's part of the first `row_axes` axes."""
    shape = (math.prod(x.shape[:row_axes]) // groups, math.prod(x.shape[row_axes:]))
    return x.reshape(shape if groups == 1 else (groups, *shape))


@widened
def _product_forward(patches: Any, weight: Any, bias: Any, groups: int) -> Any:
    out = _matrices(weight, groups) @ _matrices(patches, groups, 2)
    out = out.reshape((len(weight), *patches.shape[2:]))
    if bias is not None:
        out += bias.reshape((-1, 1, 1, 1))
    return _batch_first(out)


def to_patches(images: Any, weight: Any, groups: int) -> Any:
    """The transpose of the product: each pixel's share in every element of its patch."""
    return _matrices(weight, groups).swapaxes(-1, -2) @ _matrices(_batch_last(images), groups)


def _patches_rule(grad: Any, out: Any, patches: Any, weight: Any, bias: Any, groups: int) -> Any:
    return to_patches(grad, weight, groups).reshape(patches.shape)


def _weight_rule(grad: Any, out: Any, patches: Any, weight: Any, bias: Any, groups: int) -> Any:
    # The gradient's transpose, because BLAS is quicker with the large operand on the left.
    share = _matrices(patches, groups, 2) @ _matrices(_batch_last(grad), groups).swapaxes(-1, -2)
    return share.swapaxes(-1, -2).reshape(weight.shape)


_product = Primitive(
    _product_forward,
    _patches_rule,
    _weight_rule,
    lambda grad, out, patches, weight, bias, groups: _batch_last(grad).sum(axis=(1, 2, 3)),
    name="conv2d",
    roles=("unfold(input)", "weight", "bias"),
    reads=("weight", "patches", ""),
    on_complex="holomorphic",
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
    patches = _unfold(images, window=fitted_window(caller, x, slides))
    if x.name is not None and not patches.requires_grad:  # A drawing starts at the patches.
        patches.name = f"unfold({x.name})"
    return like_input(_product(patches, weight, bias, groups=int(groups)), x, axes)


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
