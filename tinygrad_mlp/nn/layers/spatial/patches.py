"""A convolution and its two gradients, as matrix products of the weights with patches of images.

All three are linear in each input, and the rules of each are the other two.

Inside, the batch is the last axis, so that what is copied has long contiguous runs however small
the images are. Results keep their memory layout, behind the usual shape (N, C, H, W).
"""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ....core.conversion import Shape
from ....core.primitive import Primitive
from ....ops.aliases import Threshold
from ....ops.precision import widened
from .windows import Slide, Window

_LONG_ROW = 128  # In pixels, of all images. A product with fewer columns is not worth a call.


def _by_group(images: Any, groups: int) -> Any:
    """From (N, C, H, W) to (groups, C / groups, H, W, N)."""
    count, channels, height, width = images.shape
    return images.transpose(1, 2, 3, 0).reshape((groups, channels // groups, height, width, count))


def _as_images(x: Any) -> Any:
    """The inverse of `_by_group`."""
    return x.reshape((x.shape[0] * x.shape[1], *x.shape[2:])).transpose(3, 0, 1, 2)


def _merged(x: Any, start: int) -> Any:
    """With the axes from `start` on as one."""
    return x.reshape((*x.shape[:start], math.prod(x.shape[start:])))


def _padded_zeros(like: Any, window: Window) -> Any:
    shape = (*like.shape[:2], window.rows.padded, window.columns.padded, like.shape[-1])
    return np.zeros_like(like, shape=shape, order="C")


def _padded(images: Any, window: Window, groups: int) -> Any:
    padded = _padded_zeros(source := _by_group(images, groups), window)
    padded[:, :, window.rows.inside, window.columns.inside] = source
    return padded


def _patches(images: Any, window: Window, groups: int) -> Any:
    """For each group, a matrix with a column for each window."""
    padded, taps = _padded(images, window, groups), window.taps()
    channels, pixels = padded.shape[1], (window.rows.steps, window.columns.steps, images.shape[0])
    patches = np.empty_like(padded, shape=(groups, channels, len(taps), *pixels), order="C")
    for position, (rows, columns) in enumerate(taps):
        patches[:, :, position] = padded[:, :, rows, columns]
    return patches.reshape((groups, channels * len(taps), math.prod(pixels)))


def _goes_by_rows(window: Window, count: int, channels: int) -> bool:
    is_long = window.columns.steps * count >= Threshold(max(_LONG_ROW, channels))
    return bool(is_long) and window.rows.kernel > window.rows.stride * window.rows.dilation


def _row_patches(images: Any, window: Window, groups: int) -> Any:
    """A matrix for each group and each row of windows, which lists rows before channels.

    The matrices overlap in memory, so a 3 × 3 kernel takes three copies of the images, not nine.
    """
    (rows, columns), padded = window, _padded(images, window, groups).swapaxes(1, 2)
    shape = (*padded.shape[:3], columns.kernel, columns.steps, images.shape[0])
    shifted = np.empty_like(padded, shape=shape, order="C")
    for position, tap in enumerate(columns.taps()):
        shifted[:, :, :, position] = padded[:, :, :, tap]
    lines = _merged(shifted, 4)
    patches = sliding_window_view(lines, rows.extent, 1)[:, :: rows.stride, ..., :: rows.dilation]
    height = rows.kernel * math.prod(shape[2:4])
    return patches.transpose(0, 1, 5, 2, 3, 4).reshape((groups, rows.steps, height, lines.shape[4]))


def _kernels(weight: Any, window: Window, groups: int) -> Any:
    """Shape (groups, outputs, inputs, height, width), with the channels of one group."""
    sizes = len(weight) // groups, weight.shape[1], window.rows.kernel, window.columns.kernel
    return weight.reshape((groups, *sizes))


def _correlate(images: Any, kernels: Any, window: Window) -> Any:
    count, (groups, outputs) = images.shape[0], kernels.shape[:2]
    shape = groups, outputs, window.rows.steps, window.columns.steps, count
    if not _goes_by_rows(window, count, outputs):
        return _as_images((_merged(kernels, 2) @ _patches(images, window, groups)).reshape(shape))
    rows = _merged(kernels.swapaxes(2, 3), 2)[:, None] @ _row_patches(images, window, groups)
    return _as_images(rows.swapaxes(1, 2).reshape(shape))


@widened
def _convolve(images: Any, weight: Any, bias: Any, window: Window, groups: int) -> Any:
    out = _correlate(images, _kernels(weight, window, groups), window)
    if bias is not None:
        out += bias.reshape((-1, 1, 1))
    return out


def _backwards(slide: Slide) -> Slide:
    """For a stride of 1: the slide over the results that has a window for each input."""
    before, after = (slide.extent - 1 - margin for margin in (slide.before, slide.after))
    return slide._replace(length=slide.steps, before=before, after=after)


@widened
def _to_images(grad: Any, weight: Any, window: Window, groups: int) -> Any:
    kernels, taps = _kernels(weight, window, groups), window.taps()
    is_reversible = all(x.stride == 1 and max(x.before, x.after) < x.extent for x in window)
    outputs, inputs = kernels.shape[1:3]
    if is_reversible and outputs <= 2 * inputs and _goes_by_rows(window, grad.shape[0], outputs):
        flipped = kernels[..., ::-1, ::-1].swapaxes(1, 2)
        return _correlate(grad, flipped, Window(*map(_backwards, window)))
    # Each window's shares, added to the pixels that it covers.
    shares = _merged(kernels, 2).mT @ _merged(grad := _by_group(grad, groups), 2)
    shares = shares.reshape((groups, inputs, len(taps), *grad.shape[2:]))
    padded = _padded_zeros(shares, window)
    for position, (rows, columns) in enumerate(taps):
        padded[:, :, rows, columns] += shares[:, :, position]
    return _as_images(padded[:, :, window.rows.inside, window.columns.inside])


@widened
def _to_weight(images: Any, grad: Any, window: Window, groups: int, shape: Shape) -> Any:
    """By way of its transpose, because BLAS is quicker with the large operand on the left."""
    grad, outputs = _by_group(grad, groups), shape[0] // groups
    if not _goes_by_rows(window, images.shape[0], outputs):
        return (_patches(images, window, groups) @ _merged(grad, 2).mT).mT.reshape(shape)
    shares = _row_patches(images, window, groups) @ _merged(grad, 3).transpose(0, 2, 3, 1)
    sizes = groups, window.rows.kernel, shape[1], window.columns.kernel, outputs
    return shares.sum(axis=1).reshape(sizes).transpose(0, 4, 2, 1, 3).reshape(shape)


convolve: Primitive = Primitive(
    _convolve,
    lambda grad, out, images, weight, bias, **how: to_images(grad, weight, **how),
    lambda grad, out, images, weight, bias, **how: to_weight(
        images, grad, **how, shape=weight.shape
    ),
    lambda grad, out, images, weight, bias, **how: grad.sum(axis=(0, 2, 3)),
    name="conv2d",
    roles=(None, "weight", "bias"),
    reads=("weight", "images", ""),
    on_complex="holomorphic",
)
to_images: Primitive = Primitive(
    _to_images,
    lambda grad, out, values, weight, **how: convolve(grad, weight, None, **how),
    lambda grad, out, values, weight, **how: to_weight(grad, values, **how, shape=weight.shape),
    name="conv_transpose2d",
    roles=(None, "weight"),
    reads=("weight", "values"),
    on_complex="holomorphic",
)
to_weight: Primitive = Primitive(
    _to_weight,
    lambda grad, out, images, values, shape, **how: to_images(values, grad, **how),
    lambda grad, out, images, values, shape, **how: convolve(images, grad, None, **how),
    name="conv2d_weight",
    reads=("values", "images"),
    on_complex="holomorphic",
)
