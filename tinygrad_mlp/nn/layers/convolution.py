"""Convolution, as one matrix product of the weights with the patches of the whole batch.

Inside, the batch is the last axis. Each slice that is copied then has long contiguous runs, however
small the images are. Results keep that memory layout, behind the usual shape (N, C, H, W).
"""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ...support.aliases import MaybeNone
from ...support.inputs.arguments import as_count
from ...support.rules.precision import widened
from .._arguments import as_float, as_parameter, in_dtype
from ..module import Module
from ..parameter import Parameter, filled, random_weight
from .windows import Size, Slide, Window, as_batch, fitted_window, pair


def _batch_last(images: Any) -> Any:
    return images.transpose(1, 2, 3, 0)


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
    _unfold_forward, lambda grad, out, images, window: _fold(grad, window=window), name="unfold"
)
_fold: Primitive = Primitive(
    _fold_forward, lambda grad, out, patches, window: _unfold(grad, window=window), name="fold"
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


def _patches_rule(grad: Any, out: Any, patches: Any, weight: Any, bias: Any, groups: int) -> Any:
    share = _matrices(weight, groups).swapaxes(-1, -2) @ _matrices(_batch_last(grad), groups)
    return share.reshape(patches.shape)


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
    roles=(None, "weight", "bias"),
)


def _checked_padding(padding: Size | str, stride: tuple[int, int]) -> tuple[int, int] | str:
    if not isinstance(padding, str):
        return pair("padding", padding, 0)
    if padding not in ("valid", "same"):
        raise ValueError(f"padding must be a size, 'valid' or 'same', not {padding!r}.")
    if padding == "same" and stride != (1, 1):
        raise ValueError(f"padding='same' needs stride 1, not {stride}. Give the padding's size.")
    return padding


def _slide(length: int, kernel: int, stride: int, dilation: int, padding: int | str) -> Slide:
    if isinstance(padding, int):
        return Slide(length, kernel, stride, dilation, padding, padding)
    total = dilation * (kernel - 1) if padding == "same" else 0
    return Slide(length, kernel, stride, dilation, total // 2, total - total // 2)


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
    weight = as_float(weight)
    x = in_dtype(input, weight.dtype)
    images = as_batch("conv2d", x)
    groups = as_count("groups", groups)
    if weight.ndim != 4 or weight.size == 0 or weight.shape[0] % groups:
        raise ValueError(
            "conv2d needs a weight of shape (out, in / groups, height, width), with out a multiple "
            f"of groups={groups}, but got {weight.shape}."
        )
    if images.shape[1] != weight.shape[1] * groups:
        raise ValueError(
            f"a weight of shape {weight.shape} with groups={groups} needs an input of shape "
            f"(N, {weight.shape[1] * groups}, H, W), but got {x.shape}. Channels come before "
            "height and width."
        )
    bias = as_parameter("conv2d", "bias", bias, weight, weight.shape[:1])
    stride, dilation = pair("stride", stride), pair("dilation", dilation)
    padding = _checked_padding(padding, stride)
    paddings = (padding, padding) if isinstance(padding, str) else padding
    slides = map(_slide, images.shape[2:], weight.shape[2:], stride, dilation, paddings)
    patches = _unfold(images, window=fitted_window("conv2d", x, list(slides)))
    out: Tensor = _product(patches, weight, bias, groups=groups)
    return out if x.ndim == 4 else out[0]


class Conv2d(Module):
    """From shape (N, in_channels, H, W) to (N, out_channels, H out, W out). Pads with zeros."""

    _trained = ("weight", "bias")
    _settings = (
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
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.in_channels = as_count("in_channels", in_channels)
        self.out_channels = as_count("out_channels", out_channels)
        self.kernel_size = pair("kernel_size", kernel_size)
        self.stride = pair("stride", stride)
        self.padding = _checked_padding(padding, self.stride)
        self.dilation = pair("dilation", dilation)
        self.groups = as_count("groups", groups)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"groups={groups} must divide in_channels={in_channels} and "
                f"out_channels={out_channels}."
            )
        if padding_mode != "zeros":
            raise ValueError(f"padding_mode={padding_mode!r} is not supported. Use np.pad first.")
        self.weight = random_weight((out_channels, in_channels // groups, *self.kernel_size), dtype)
        self.bias: Parameter | MaybeNone = filled(out_channels, 0, dtype) if bias else None

    def forward(self, input: Any) -> Tensor:
        return conv2d(
            input, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )
