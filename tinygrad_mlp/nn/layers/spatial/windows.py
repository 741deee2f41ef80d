"""The geometry of a window that slides over an image, for convolution and pooling.

A signal is treated as an image of height 1.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ....core.conversion import value_of
from ....core.tensor import Tensor, wrap
from ....ops.arguments import as_count
from ....ops.kinds import kind_of
from ..._arguments import follows_pytorch

Size = int | Sequence[int]
"""One number for all axes, or one for each, as in (height, width)."""

AXES = {1: "L", 2: "H, W"}


def per_axis(name: str, size: Size, axes: int, minimum: int = 1) -> tuple[int, ...]:
    sizes = size if isinstance(size, tuple | list) else [size]
    if len(sizes) not in (1, axes):
        each = {1: "", 2: " or (height, width)"}.get(axes, f" or {axes}")
        raise ValueError(f"{name} must be one integer{each}, not {size!r}.")
    return tuple([as_count(name, each, minimum) for each in sizes]) * (axes // len(sizes))


class Slide(NamedTuple):
    """How a window moves along one axis, which is padded `before` and `after`."""

    length: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def extent(self) -> int:
        """How many elements a window spans, with the gaps that dilation leaves."""
        return self.dilation * (self.kernel - 1) + 1

    @property
    def padded(self) -> int:
        return self.before + self.length + self.after

    @property
    def steps(self) -> int:
        """The number of windows."""
        return (self.padded - self.extent) // self.stride + 1

    @property
    def inside(self) -> slice:
        """The part of the padded axis that is not padding."""
        return slice(self.before, self.before + self.length)

    def taps(self) -> list[slice]:
        """For each position in the kernel, a slice that picks its element of every window."""
        span = self.stride * (self.steps - 1) + 1
        starts = range(0, self.extent, self.dilation)
        return [slice(start, start + span, self.stride) for start in starts]

    def places(self) -> Any:
        """A row of positions for each window. The nearest of its own stands in for padding."""
        starts = np.arange(self.steps)[:, None] * self.stride - self.before
        first, last = -(starts // self.dilation), (self.length - 1 - starts) // self.dilation
        if (np.maximum(first, 0) > np.minimum(last, self.kernel - 1)).any():
            raise ValueError("a window holds only padding, so it has no index. Use less padding.")
        return starts + np.arange(self.kernel).clip(first, last) * self.dilation


class Window(NamedTuple):
    rows: Slide
    columns: Slide

    @property
    def is_padded(self) -> bool:
        return any(slide.padded != slide.length for slide in self)

    def taps(self) -> list[tuple[slice, slice]]:
        """`Slide.taps` for both axes, with the kernel in reading order."""
        return list(itertools.product(self.rows.taps(), self.columns.taps()))

    def __repr__(self) -> str:
        rows, columns = self
        return f"{rows.kernel}×{columns.kernel} by {rows.stride}×{columns.stride}"


def fitted_window(caller: str, images: Any, slides: Sequence[Slide]) -> Window:
    if any(slide.steps < 1 or slide.length == 0 for slide in slides):
        raise ValueError(
            f"{caller} has a window of {'×'.join(str(slide.extent) for slide in slides)}, which "
            f"does not fit an input of shape {images.shape}. Use padding, or a smaller kernel."
        )
    return Window(*slides) if len(slides) == 2 else Window(Slide(1, 1, 1, 1, 0, 0), *slides)


def check_layout(caller: str, x: Tensor, axes: int) -> None:
    if x.ndim - axes not in (1, 2):
        raise ValueError(
            f"{caller} needs an input of shape (N, C, {AXES[axes]}) or (C, {AXES[axes]}), but got "
            f"{x.shape}."
        )


def as_batch(x: Tensor, axes: int) -> Any:
    """Shape (N, C, H, W), from images or signals, or from a single one."""
    images = x if axes == 2 else x[..., None, :]
    return images if images.ndim == 4 else images[None]


def like_input(images: Any, x: Tensor, axes: int) -> Tensor:
    """A result without the axes that `as_batch` gave to `x`."""
    out: Tensor = images if axes == 2 else images.squeeze(2)
    return out if out.ndim == x.ndim else out[0]


def gathered(x: Any, indices: Any, axis: int) -> Any:
    """`np.take`, by way of the rows of a matrix, whose gradient is much the quickest to sum."""
    front = np.moveaxis(x, axis, 0)
    rows = front.reshape((len(front), math.prod(front.shape[1:])))[indices]
    return np.moveaxis(rows.reshape((len(indices), *front.shape[1:])), 0, axis)


def maxima_with_indices(x: Tensor, places: Sequence[Any]) -> tuple[Tensor, Tensor]:
    """The maximum of each window, and its index in the flattened signal or image.

    For each axis, `places` has a row for each window, which lists the positions that it covers.
    The first maximum wins or, as in PyTorch, the last NaN.
    """
    batch, lengths = x.shape[: -len(places)], x.shape[-len(places) :]
    table = places[0]
    if len(places) == 2:
        table = table[:, None, :, None] * lengths[1] + places[1][:, None, :]
    counts = table.shape[: len(places)]
    table = table.reshape(math.prod(counts), -1)
    flat: Any = x.reshape((*batch, math.prod(lengths)))
    windows = value_of(flat)[..., table]
    is_nan = np.isnan(windows)
    last_nan = table.shape[1] - 1 - is_nan[..., ::-1].argmax(axis=-1)
    winners = np.where(is_nan.any(axis=-1), last_nan, windows.argmax(axis=-1))
    indices = (table * (winners[..., None] == np.arange(table.shape[1]))).sum(axis=-1)
    maxima: Any = np.take_along_axis(flat, indices, -1).reshape(batch + counts)
    return maxima, wrap(indices.astype(np.int64).reshape(batch + counts), None, kind_of([x]))


def needs_nan_gradient(maxima: Tensor) -> bool:
    """Whether PyTorch would send a gradient to a NaN. Only `maxima_with_indices` does so."""
    return follows_pytorch(maxima) and maxima.is_recorded and np.isnan(value_of(maxima)).any()
