"""Dropout."""

from typing import Any

import numpy as np

from ...core.conversion import Shape, as_array
from ...core.primitive import Primitive
from ...core.tensor import Tensor, wrap
from ...ops.common import as_dtype
from ...ops.precision import wide_dtype
from ...ops.random import generator
from ...ops.reach import reach_of_selection
from ...ops.updates import update
from .._arguments import as_float, fraction
from ..module import Module
from .spatial.windows import check_layout

_masked = Primitive(
    lambda x, mask: x * mask,
    lambda grad, out, x, mask: grad * mask,
    None,
    name="dropout",
    roles=(None, "mask"),
    elementwise=True,
    reach=reach_of_selection,
    reads="mask",
)


def _dropped(x: Tensor, shape: Shape, p: float, training: bool, inplace: bool) -> Tensor:
    """Dropout with one draw for each element of `shape`, which broadcasts to that of `x`."""
    p = fraction("p", p)
    if not training or p == 0:
        return x
    scale = wide_dtype(x.dtype).type(0 if p == 1 else 1 / (1 - p))
    # Always drawn in float32, so that a seed gives the same mask whatever the model's dtype.
    mask = (generator().random(shape, np.float32) >= p) * scale
    out: Tensor = as_dtype(_masked(x, wrap(as_array(mask))), x.dtype)
    return update(x, out) if inplace else out


def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zero each element with probability `p`, and divide the others by 1 − p."""
    x = as_float(input)
    return _dropped(x, x.shape, p, training, inplace)


def dropout1d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of signals (N, C, L) or (C, L)."""
    x = as_float(input)
    check_layout("dropout1d", x, 1)
    return _dropped(x, (*x.shape[:-1], 1), p, training, inplace)


def dropout2d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of images (N, C, H, W). The first two axes are always N and C."""
    x = as_float(input)
    if x.ndim < 2:
        raise ValueError(f"dropout2d needs an input of shape (N, C, H, W), but got {x.shape}.")
    return _dropped(x, x.shape[:2] + (1,) * (x.ndim - 2), p, training, inplace)


class _Dropout(Module):
    _settings = ("p",)

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p, self.inplace = fraction("p", p), inplace


class Dropout(_Dropout):
    """Zeroes each element with probability `p` and scales up the rest. Off in eval mode."""

    def forward(self, input: Any) -> Tensor:
        return dropout(input, self.p, self.training, self.inplace)


class Dropout1d(_Dropout):
    """`Dropout` of whole channels of signals (N, C, L)."""

    def forward(self, input: Any) -> Tensor:
        return dropout1d(input, self.p, self.training, self.inplace)


class Dropout2d(_Dropout):
    """`Dropout` of whole channels of images (N, C, H, W)."""

    def forward(self, input: Any) -> Tensor:
        return dropout2d(input, self.p, self.training, self.inplace)
