"""Resizing signals and images, one axis at a time."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ....core.conversion import wide
from ....core.tensor import Tensor
from ....ops.kinds import as_tensor
from ..._arguments import as_float, check_choice
from ...module import Module
from .adaptive import window_means
from .windows import Size, gathered, per_axis

Factor = float | Sequence[float]

_LINEAR = {"linear": 1, "bilinear": 2, "trilinear": 3}  # With the number of axes that each takes.


def _check_mode(mode: str, align_corners: bool | None) -> None:
    if mode == "bicubic":
        raise NotImplementedError("there is no bicubic resizing. Pass mode='bilinear'.")
    check_choice("mode", mode, ("nearest", "nearest-exact", "area", *_LINEAR))
    if align_corners is not None and mode not in _LINEAR:
        raise ValueError(f"align_corners is for the linear modes. Leave it out for {mode!r}.")


def _factors(scale_factor: Any, axes: int) -> list[float]:
    factors = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * axes
    if len(factors) != axes or not all(0 < factor < math.inf for factor in factors):
        raise ValueError(f"scale_factor must be one positive number or {axes}, not {scale_factor}.")
    return [float(factor) for factor in factors]


def _nearest(x: Any, axis: int, count: int, step: float, is_centred: bool) -> Any:
    # Rounded to float32, so that a position such as 2.9999999999999996 counts as 3.
    places = ((np.arange(count) + 0.5 * is_centred) * step).astype(np.float32)
    return gathered(x, np.minimum(places.astype(np.intp), x.shape[axis] - 1), axis)


def _linear(x: Any, axis: int, count: int, step: float, align_corners: bool | None) -> Any:
    last = x.shape[axis] - 1
    if count == x.shape[axis]:
        return x
    if align_corners:
        places = np.linspace(0, last, count)
    else:
        places = ((np.arange(count) + 0.5) * step - 0.5).clip(0, last)
    below = places.astype(np.intp)
    share = (places - below).astype(x.dtype).reshape(-1, *[1] * (x.ndim - axis - 1))
    above = np.minimum(below + 1, last)
    return gathered(x, below, axis) * (1 - share) + gathered(x, above, axis) * share


def interpolate(
    input: Any,
    size: Size | None = None,
    scale_factor: Factor | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> Tensor:
    """Resize the axes after (N, C), either to `size` or by `scale_factor`.

    `mode` is "nearest", "nearest-exact", "area", or "linear", "bilinear" and "trilinear" for one,
    two and three axes. With `align_corners`, the first and last elements keep their values.
    """
    _check_mode(mode, align_corners)
    x = as_tensor(input) if mode.startswith("nearest") else as_float(input)
    lengths, axes = x.shape[2:], x.ndim - 2
    if axes < 1 or 0 in lengths or _LINEAR.get(mode, axes) != axes:
        raise ValueError(
            f"mode={mode!r} cannot resize shape {x.shape}. Signals (N, C, L) take 'linear', and "
            "images (N, C, H, W) take 'bilinear'. Both need the axes N and C."
        )
    if (size is None) == (scale_factor is None) or (size is not None and recompute_scale_factor):
        raise ValueError("pass either size, or scale_factor with any recompute_scale_factor.")
    factors = None
    if size is None:
        factors = _factors(scale_factor, axes)
        size = [int(length * factor) for length, factor in zip(lengths, factors, strict=True)]
    out = wide(x)
    for i, count in reversed(list(enumerate(per_axis("the new size", size, axes)))):
        step = 1 / factors[i] if factors and not recompute_scale_factor else lengths[i] / count
        if mode in _LINEAR:
            out = _linear(out, i + 2, count, step, align_corners)
        elif mode == "area":
            out = window_means(out, i + 2, count)
        else:
            out = _nearest(out, i + 2, count, step, mode == "nearest-exact")
    return out.astype(x.dtype, copy=out is x)  # type: ignore[no-any-return]


class Upsample(Module):
    """`F.interpolate` as a module."""

    _settings = ("size", "scale_factor", "mode")

    def __init__(
        self,
        size: Size | None = None,
        scale_factor: Factor | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        _check_mode(mode, align_corners)
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def forward(self, input: Any) -> Tensor:
        options = self.mode, self.align_corners, self.recompute_scale_factor
        return interpolate(input, self.size, self.scale_factor, *options)
