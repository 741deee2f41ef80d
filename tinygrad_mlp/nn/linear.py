"""The fully connected layer."""

import math
from typing import Any

from numpy.typing import DTypeLike

from ..core.primitive import Primitive
from ..core.tensor import Tensor
from ._arguments import as_float, as_parameter, count, in_dtype
from .module import Module
from .parameter import filled, random_weight


def _rows(x: Any) -> Any:
    """All leading axes as one, so that a batch is a single matrix product."""
    return x if x.ndim == 2 else x.reshape((math.prod(x.shape[:-1]), x.shape[-1]))


def _unrows(rows: Any, like: Any) -> Any:
    return rows if like.ndim == 2 else rows.reshape((*like.shape[:-1], rows.shape[1]))


def _forward(x: Any, weight: Any, bias: Any) -> Any:
    out = _rows(x) @ weight.T
    if bias is not None:
        out += bias
    return _unrows(out, x)


_linear = Primitive(
    _forward,
    lambda grad, out, x, weight, bias: _unrows(_rows(grad) @ weight, x),
    lambda grad, out, x, weight, bias: _rows(grad).T @ _rows(x),
    lambda grad, out, x, weight, bias: _rows(grad).sum(axis=0),
    name="linear",
)


def linear(input: Any, weight: Any, bias: Any = None) -> Tensor:
    """`input @ weight.T + bias`, from shapes (..., in), (out, in) and (out,) to (..., out)."""
    weight = as_float(weight)
    x = in_dtype(input, weight._data.dtype)
    shape = weight._data.shape
    if len(shape) != 2:
        raise ValueError(f"linear needs a weight of shape (out, in), but got {shape}.")
    if x._data.shape[-1:] != shape[1:]:
        raise ValueError(
            f"a weight of shape {shape} needs an input of shape (..., {shape[1]}), but got "
            f"{x.shape}. Make in_features match the input's last axis."
        )
    out: Tensor = _linear(x, weight, as_parameter("linear", "bias", bias, weight, shape[:1]))
    return out


class Linear(Module):
    """`x @ weight.T + bias`, from shape (..., in_features) to (..., out_features)."""

    _settings = ("in_features", "out_features", "bias")

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.in_features = count("in_features", in_features)
        self.out_features = count("out_features", out_features)
        self.weight = random_weight((out_features, in_features), dtype)
        self.bias = filled(out_features, 0, dtype) if bias else None

    def forward(self, input: Any) -> Tensor:
        return linear(input, self.weight, self.bias)
