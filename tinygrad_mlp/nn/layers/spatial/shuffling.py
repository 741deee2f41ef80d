"""Trading an image's channels for pixels, and back."""

from typing import Any

from ....core.tensor import Tensor
from ....ops.arguments import as_count
from ....ops.kinds import as_tensor
from ...module import Module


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
