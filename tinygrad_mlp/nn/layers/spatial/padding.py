"""Padding. Sizes come in pairs (before, after), and the first pair is for the last axis."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from ....core.tensor import Tensor
from ....ops.common import along
from ....ops.kinds import as_tensor
from ..._arguments import check_choice
from ...module import Module
from .windows import Size, gathered


def _pairs(pad: Sequence[int]) -> list[tuple[int, int]]:
    if not isinstance(pad, tuple | list) or len(pad) % 2:
        raise ValueError(f"pad needs pairs of sizes, as in (left, right, top, bottom), not {pad}.")
    if not all(isinstance(size, int | np.integer) for size in pad):
        raise TypeError(f"the sizes of padding must be integers, not {pad}.")
    return [(int(pad[i]), int(pad[i + 1])) for i in range(0, len(pad), 2)]


def _sources(length: int, before: int, after: int, mode: str) -> Any:
    """For each element of a padded axis, the one that it copies."""
    places = np.arange(-before, length + after)
    start, kept = max(-before, 0), length + min(before, 0) + min(after, 0)
    most = {"reflect": length - 1, "circular": kept}.get(mode, np.inf)
    if length == 0 or max(before, after) > most:
        raise ValueError(
            f"an axis of length {length} is too short for {mode} padding of {(before, after)}. "
            "Pad less, or use mode='constant'."
        )
    if mode == "reflect":
        return length - 1 - abs(length - 1 - abs(places))
    return start + (places - start) % kept if mode == "circular" else places.clip(0, length - 1)


def pad(
    input: Any, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Pad the last axes by (left, right, top, bottom, ...). A negative size crops.

    `mode` is "constant", which fills with `value` or 0, "reflect", "replicate" or "circular".
    """
    x: Any = as_tensor(input)
    pairs = _pairs(pad)
    check_choice("mode", mode, ("constant", "reflect", "replicate", "circular"))
    if mode != "constant" and value:
        raise ValueError(f"value is for mode='constant', but the mode is {mode!r}.")
    if len(pairs) > x.ndim:
        raise ValueError(f"pad got sizes for {len(pairs)} axes, but an input of shape {x.shape}.")
    widths = [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1]
    out = x
    for axis, (length, (before, after)) in enumerate(zip(x.shape, widths, strict=True)):
        if length + min(before, 0) + min(after, 0) < 0:
            raise ValueError(f"pad={pad} crops more than there is of shape {x.shape}.")
        if mode != "constant" and (before or after):
            out = gathered(out, _sources(length, before, after, mode), axis)
        elif min(before, after) < 0:
            out = out[along(axis, slice(max(-before, 0), length + min(after, 0)))]
    if mode == "constant" and widths:
        out = np.pad(out, np.maximum(widths, 0), constant_values=0 if value is None else value)
    return x.copy() if out is x else out  # type: ignore[no-any-return]


class _Pad(Module):
    _settings: ClassVar[tuple[str, ...]] = ("padding",)
    _axes: ClassVar[int]
    _mode: ClassVar[str] = "constant"
    value: float | None = None

    def __init__(self, padding: Size) -> None:
        count = 2 * self._axes
        self.padding = tuple(padding) if isinstance(padding, Sequence) else (padding,) * count
        if len(_pairs(self.padding)) != self._axes:
            raise ValueError(f"padding must be one integer or {count}, not {padding}.")

    def forward(self, input: Any) -> Tensor:
        return pad(input, self.padding, self._mode, self.value)


class _ConstantPad(_Pad):
    _settings = ("padding", "value")

    def __init__(self, padding: Size, value: float) -> None:
        super().__init__(padding)
        self.value = value


class ZeroPad1d(_Pad):
    """Pads a signal with zeros."""

    _axes = 1


class ZeroPad2d(_Pad):
    """Pads an image with zeros."""

    _axes = 2


class ConstantPad1d(_ConstantPad):
    """Pads a signal with `value`."""

    _axes = 1


class ConstantPad2d(_ConstantPad):
    """Pads an image with `value`."""

    _axes = 2


class ReflectionPad1d(_Pad):
    """Pads a signal with its mirror image."""

    _axes, _mode = 1, "reflect"


class ReflectionPad2d(_Pad):
    """Pads an image with its mirror image."""

    _axes, _mode = 2, "reflect"


class ReplicationPad1d(_Pad):
    """Pads a signal by repeating its edge."""

    _axes, _mode = 1, "replicate"


class ReplicationPad2d(_Pad):
    """Pads an image by repeating its edge."""

    _axes, _mode = 2, "replicate"


class CircularPad1d(_Pad):
    """Pads a signal by wrapping it around."""

    _axes, _mode = 1, "circular"


class CircularPad2d(_Pad):
    """Pads an image by wrapping it around."""

    _axes, _mode = 2, "circular"
