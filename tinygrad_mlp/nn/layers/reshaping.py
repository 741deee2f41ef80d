"""Layers that only rearrange: flattening, trading channels for pixels, and their inverses."""

import math
from collections.abc import Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from ...core.tensor import Tensor
from ...ops.arguments import as_count
from ...ops.kinds import as_tensor
from ..module import Module


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`: by default, all but the batch's."""

    _settings = ("start_dim", "end_dim")

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Any) -> Tensor:
        out: Tensor = as_tensor(input).flatten(self.start_dim, self.end_dim)
        return out


class Unflatten(Module):
    """Splits axis `dim` into axes of the given sizes, one of which may be −1."""

    _settings = ("dim", "unflattened_size")

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        self.dim = dim
        self.unflattened_size = tuple(as_count("a size", size, -1) for size in unflattened_size)

    def forward(self, input: Any) -> Tensor:
        x = as_tensor(input)
        axis, sizes = normalize_axis_index(self.dim, x.ndim), list(self.unflattened_size)
        if sizes.count(-1) == 1 and 0 not in sizes:
            sizes[sizes.index(-1)] = x.shape[axis] // -math.prod(sizes)
        if -1 in sizes or math.prod(sizes) != x.shape[axis]:
            raise ValueError(
                f"axis {self.dim} of shape {x.shape} does not split into {self.unflattened_size}."
            )
        out: Tensor = x.reshape((*x.shape[:axis], *sizes, *x.shape[axis + 1 :]))
        return out


def _rearranged(x: Tensor, parts: tuple[int, ...], order: tuple[int, ...]) -> Tensor:
    """A copy with the last three axes split into five `parts`, and those put in `order`."""
    first = x.ndim - 3
    split = x.reshape((*x.shape[:first], *parts))
    out: Tensor = split.permute(*range(first), *[first + axis for axis in order]).clone()
    return out


def pixel_shuffle(input: Any, upscale_factor: int) -> Tensor:
    """From (..., C·r², H, W) to (..., C, H·r, W·r): each r² channels fill a square of pixels."""
    x, r = as_tensor(input), as_count("upscale_factor", upscale_factor)
    if x.ndim < 3 or x.shape[-3] % r**2:
        raise ValueError(f"pixel_shuffle needs shape (..., C·{r**2}, H, W), but got {x.shape}.")
    channels, height, width = x.shape[-3] // r**2, x.shape[-2], x.shape[-1]
    squares = _rearranged(x, (channels, r, r, height, width), (0, 3, 1, 4, 2))
    return squares.reshape((*x.shape[:-3], channels, height * r, width * r))


def pixel_unshuffle(input: Any, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`, from (..., C, H·r, W·r) to (..., C·r², H, W)."""
    x, r = as_tensor(input), as_count("downscale_factor", downscale_factor)
    if x.ndim < 3 or x.shape[-2] % r or x.shape[-1] % r:
        raise ValueError(f"pixel_unshuffle needs shape (..., C, H·{r}, W·{r}), but got {x.shape}.")
    channels, height, width = x.shape[-3], x.shape[-2] // r, x.shape[-1] // r
    planes = _rearranged(x, (channels, height, r, width, r), (0, 2, 4, 1, 3))
    return planes.reshape((*x.shape[:-3], channels * r**2, height, width))


class PixelShuffle(Module):
    """`F.pixel_shuffle` as a module."""

    _settings = ("upscale_factor",)

    def __init__(self, upscale_factor: int) -> None:
        self.upscale_factor = as_count("upscale_factor", upscale_factor)

    def forward(self, input: Any) -> Tensor:
        return pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(Module):
    """`F.pixel_unshuffle` as a module."""

    _settings = ("downscale_factor",)

    def __init__(self, downscale_factor: int) -> None:
        self.downscale_factor = as_count("downscale_factor", downscale_factor)

    def forward(self, input: Any) -> Tensor:
        return pixel_unshuffle(input, self.downscale_factor)
