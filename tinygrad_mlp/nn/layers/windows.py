"""The geometry of a window that slides over an image, for convolution and pooling."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...support.inputs.arguments import as_count

Size = int | Sequence[int]
"""One number for both axes, or (height, width)."""


def pair(name: str, size: Size, minimum: int = 1) -> tuple[int, int]:
    sizes = size if isinstance(size, tuple | list) else [size]
    if len(sizes) not in (1, 2):
        raise ValueError(f"{name} must be one integer or (height, width), not {size!r}.")
    return as_count(name, sizes[0], minimum), as_count(name, sizes[-1], minimum)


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
    window = Window(*slides)
    if any(slide.steps < 1 or slide.length == 0 for slide in window):
        raise ValueError(
            f"{caller} has a window of {window.rows.extent}×{window.columns.extent}, which does "
            f"not fit an input of shape {images.shape}. Use padding, or a smaller kernel."
        )
    return window


def as_batch(caller: str, images: Any) -> Any:
    """Images of shape (N, C, H, W), from those or from a single one."""
    if images.ndim not in (3, 4):
        raise ValueError(
            f"{caller} needs an input of shape (N, C, H, W) or (C, H, W), but got {images.shape}."
        )
    return images if images.ndim == 4 else images[None]
