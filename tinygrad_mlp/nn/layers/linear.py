"""The fully connected layer."""

from typing import Any

from numpy.typing import DTypeLike

from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ...ops.aliases import Threshold
from ...ops.arguments import as_count
from ...ops.device import check_device
from ...ops.linalg.contractions import as_rows
from ...ops.precision import in_float32
from ...ops.reducing.summing import column_sums
from .._arguments import as_inexact, as_parameter, in_dtype
from ..init import redraw
from ..module import Module

_ONE, _SMALL = Threshold(1), Threshold(8192)


def _product(x: Any, matrix: Any) -> Any:
    """`x @ matrix`, with a whole batch as one call to BLAS."""
    if x.ndim != 2:
        return (as_rows(x) @ matrix).reshape((*x.shape[:-1], matrix.shape[1]))
    # `dot` starts sooner, but it clears its result first. And a lone 0 makes it ignore any NaN.
    is_small = x.size + matrix.size <= _SMALL and x.size > _ONE and matrix.size > _ONE
    return x.dot(matrix) if is_small else x @ matrix


def _forward(x: Any, weight: Any, bias: Any) -> Any:
    if x.itemsize < 4:  # `is_half`, inlined.
        return in_float32(_forward, x, weight, bias)
    out = _product(x, weight.T)
    if bias is not None:
        out += bias
    return out


def _weight_rule(grad: Any, out: Any, x: Any, weight: Any, bias: Any) -> Any:
    return _product(grad.T, x) if x.ndim == 2 else _product(as_rows(grad).T, as_rows(x))


_linear = Primitive(
    _forward,
    lambda grad, out, x, weight, bias: _product(grad, weight),
    _weight_rule,
    lambda grad, out, x, weight, bias: column_sums(as_rows(grad)),
    name="linear",
    roles=(None, "weight", "bias"),
    reads=("weight", "x", ""),
    on_complex="holomorphic",
)


def linear(input: Any, weight: Any, bias: Any = None) -> Tensor:
    """`input @ weight.T + bias`, from shapes (..., in), (out, in) and (out,) to (..., out)."""
    weight = as_inexact(weight)
    shape, dtype = weight._data.shape, weight._data.dtype
    x = in_dtype(input, dtype)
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

    _trained = ("weight", "bias")
    _settings = ("in_features", "out_features", "bias")

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: object = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_device(device)
        self.in_features = as_count("in_features", in_features)
        self.out_features = as_count("out_features", out_features)
        self.weight = self._new_parameter((out_features, in_features), dtype)
        self.bias = self._optional_parameter(bias, out_features, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw fresh weights, in place."""
        redraw(self)

    def forward(self, input: Any) -> Tensor:
        return linear(input, self.weight, self.bias)
