"""Dropout."""

from typing import Any

import numpy as np

from ...core.primitive import Primitive
from ...core.tensor import Tensor, wrap
from ...ops.common import as_dtype
from ...ops.random import generator
from ...ops.views import update
from ...support.inputs.conversion import as_array
from ...support.rules.precision import wide_dtype
from .._arguments import as_float, fraction
from ..module import Module

_masked = Primitive(
    lambda x, mask: x * mask,
    lambda grad, out, x, mask: grad * mask,
    None,
    name="dropout",
    roles=(None, "mask"),
    elementwise=True,
    selects=True,
)


def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zero each element with probability `p`, and divide the others by 1 − p."""
    x, p = as_float(input), fraction("p", p)
    if not training or p == 0:
        return x
    scale = wide_dtype(x.dtype).type(0 if p == 1 else 1 / (1 - p))
    # Always drawn in float32, so that a seed gives the same mask whatever the model's dtype.
    mask = (generator().random(x.shape, np.float32) >= p) * scale
    out: Tensor = as_dtype(_masked(x, wrap(as_array(mask))), x.dtype)
    return update(x, out) if inplace else out


class Dropout(Module):
    """Zeroes each element with probability `p` and scales up the rest. Off in eval mode."""

    _settings = ("p",)

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p, self.inplace = fraction("p", p), inplace

    def forward(self, input: Any) -> Tensor:
        return dropout(input, self.p, self.training, self.inplace)
