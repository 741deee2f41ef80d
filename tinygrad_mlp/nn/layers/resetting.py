"""Giving a layer fresh weights."""

import math

from .. import init
from ..module import Module


def redraw(layer: Module, fan_in: float | None = None) -> None:
    """Zero a layer's biases, and draw weights with which it keeps the scale of its input."""
    for name in layer._trained:
        if (tensor := getattr(layer, name)) is None:
            continue
        if "bias" in name:
            init.zeros_(tensor)
        else:
            init.normal_(tensor, std=(fan_in or math.prod(tensor.shape[1:])) ** -0.5)
