"""Softmax and its logarithms. `dim` may be spelt `axis`, and `keepdim` may be spelt `keepdims`."""

from typing import Any

from ...core.tensor import Tensor
from ...ops.common import Axes
from ...ops.methods.spellings import axis_or_dim
from ...ops.reducing import softmax as ops
from .._arguments import as_float
from ..module import Module
from .elementwise import applied


def _one_axis(dim: Axes, axis: Axes) -> Any:
    return axis if dim is None else axis_or_dim(axis, dim)


def _class_axis(x: Tensor, dim: Axes, axis: Axes) -> Axes:
    chosen = _one_axis(dim, axis)
    if chosen is None and x.ndim > 2:  # PyTorch would guess axis 0 or 1, and most others the last.
        raise ValueError(f"pass dim= to say which axis of shape {x.shape} holds the classes.")
    return -1 if chosen is None else chosen


def softmax(input: Any, dim: Axes = None, *, axis: Axes = None) -> Tensor:
    """eˣ / Σ eˣ along `dim`, which for a vector or a matrix defaults to the last axis."""
    x = as_float(input)
    return applied(ops.softmax, x, axis=_class_axis(x, dim, axis))


def log_softmax(input: Any, dim: Axes = None, *, axis: Axes = None) -> Tensor:
    """The logarithm of `softmax`, accurate also where that rounds to 0."""
    x = as_float(input)
    return applied(ops.log_softmax, x, axis=_class_axis(x, dim, axis))


def logsumexp(
    input: Any,
    dim: Axes = None,
    keepdim: bool = False,
    *,
    axis: Axes = None,
    keepdims: bool = False,
) -> Tensor:
    """log Σ eˣ along `dim`, or over everything, without overflow."""
    axis = _one_axis(dim, axis)
    return applied(ops.logsumexp, as_float(input), axis=axis, keepdims=keepdim or keepdims)


class _AlongAxis(Module):
    _settings = ("dim",)

    def __init__(self, dim: Axes = None, *, axis: Axes = None) -> None:
        self.dim = _one_axis(dim, axis)


class Softmax(_AlongAxis):
    """Turns scores into probabilities along `dim`."""

    def forward(self, input: Any) -> Tensor:
        return softmax(input, self.dim)


class LogSoftmax(_AlongAxis):
    """Turns scores into log-probabilities along `dim`."""

    def forward(self, input: Any) -> Tensor:
        return log_softmax(input, self.dim)
