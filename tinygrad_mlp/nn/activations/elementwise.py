"""Elementwise activations, each as a function and as a module."""

from typing import Any

import numpy as np

from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ...ops.common import flat
from ...ops.elementwise import selection, transcendental
from ...ops.elementwise.selection import kept_where, positive_part
from ...ops.kinds import as_tensor
from ...ops.precision import widened
from ...ops.reach import reach_of_selection
from ...ops.updates import update
from .._arguments import as_float, as_inexact
from ..module import Module

_step = Primitive(lambda x: np.heaviside(x, 1), flat, name="step", elementwise=True, reads="")


def _leaky_slope(x: Any, slope: float) -> Any:
    positive = (x > 0).astype(x.dtype)
    return positive + (1 - positive) * slope


_leaky_relu = Primitive(
    lambda x, slope: positive_part(x) - positive_part(-x) * slope,
    lambda grad, out, x, slope: grad * _leaky_slope(x, slope),
    name="leaky_relu",
    elementwise=True,
    reach=reach_of_selection,
    reads="x",
)


def _elu_rule(grad: Any, out: Any, x: Any, alpha: float) -> Any:
    share = grad * np.exp(kept_where(~(x > 0), x))
    return share if alpha == 1 else share * _leaky_slope(x, alpha)


_elu = Primitive(
    lambda x, alpha: positive_part(x) + alpha * np.expm1(-positive_part(-x)),
    _elu_rule,
    name="elu",
    elementwise=True,
    reads="x",
)


def _silu_rule(grad: Any, out: Any, x: Any) -> Any:
    gate = transcendental.sigmoid(x)
    return grad * (gate + out * (1 - gate))


_silu = Primitive(
    widened(lambda x: x * transcendental.sigmoid(x)), _silu_rule, name="silu", elementwise=True
)


def stable_softplus(x: Any) -> Any:
    """log(1 + eˣ) of an array, with no positive exponent."""
    return positive_part(x) + np.log1p(np.exp(-np.abs(x)))


@widened
def _softplus_forward(x: Any, beta: float, threshold: float) -> Any:
    return np.where(x * beta > threshold, x, stable_softplus(x * beta) / beta)


_softplus = Primitive(
    _softplus_forward,
    lambda grad, out, x, beta, threshold: np.where(
        x * beta > threshold, grad, grad * transcendental.sigmoid(x * beta)
    ),
    name="softplus",
    elementwise=True,
    reads="x",
)


def applied(op: Primitive, x: Tensor, inplace: bool = False, **options: Any) -> Tensor:
    """The result of `op`. With `inplace`, `x` itself takes that value."""
    out: Tensor = op(x, **options)
    return update(x, out) if inplace else out


def identity(input: Any) -> Tensor:
    """The input, as a Tensor."""
    return as_tensor(input)


def step(input: Any) -> Tensor:
    """The Heaviside function: 1 where x ≥ 0, else 0. Its gradient is zero, so it cannot train."""
    return applied(_step, as_float(input))


def relu(input: Any, inplace: bool = False) -> Tensor:
    """max(x, 0), with gradient 0 at 0."""
    return applied(selection.relu, as_float(input), inplace)


def sigmoid(input: Any) -> Tensor:
    """1 / (1 + e⁻ˣ)."""
    return transcendental.sigmoid(as_float(input))  # type: ignore[no-any-return]


def tanh(input: Any) -> Tensor:
    """The hyperbolic tangent."""
    return transcendental.tanh(as_inexact(input))  # type: ignore[no-any-return]


def leaky_relu(input: Any, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x where x > 0, else negative_slope · x."""
    return applied(_leaky_relu, as_float(input), inplace, slope=float(negative_slope))


def elu(input: Any, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where x > 0, else alpha · (eˣ − 1)."""
    return applied(_elu, as_float(input), inplace, alpha=float(alpha))


def silu(input: Any, inplace: bool = False) -> Tensor:
    """x · sigmoid(x)."""
    return applied(_silu, as_float(input), inplace)


def softplus(input: Any, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta · x)) / beta, and x itself where beta · x > threshold."""
    if beta == 0:
        raise ValueError("softplus divides by beta, so it cannot be 0.")
    return applied(_softplus, as_float(input), beta=float(beta), threshold=float(threshold))


def logsigmoid(input: Any) -> Tensor:
    """log(sigmoid(x)), accurate also where the sigmoid rounds to 0 or 1."""
    return softplus(input, beta=-1, threshold=np.inf)


class Identity(Module):
    """Passes its input on. It takes any arguments, so that it can stand in for any layer."""

    def __init__(self, *unused: Any, **unused_options: Any) -> None:
        pass

    def forward(self, input: Any) -> Tensor | Any:
        return input if isinstance(input, tuple | dict) else identity(input)


class MaybeInPlace(Module):
    """The base of the activations whose only option is `inplace`."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace


class ReLU(MaybeInPlace):
    """max(x, 0)."""

    def forward(self, input: Any) -> Tensor:
        return relu(input, self.inplace)


class Sigmoid(Module):
    """1 / (1 + e⁻ˣ)."""

    def forward(self, input: Any) -> Tensor:
        return sigmoid(input)


class LogSigmoid(Module):
    """log(sigmoid(x))."""

    def forward(self, input: Any) -> Tensor:
        return logsigmoid(input)


class Tanh(Module):
    """The hyperbolic tangent."""

    def forward(self, input: Any) -> Tensor:
        return tanh(input)


class LeakyReLU(Module):
    """x where x > 0, else negative_slope · x."""

    _settings = ("negative_slope",)

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope, self.inplace = negative_slope, inplace

    def forward(self, input: Any) -> Tensor:
        return leaky_relu(input, self.negative_slope, self.inplace)


class ELU(Module):
    """x where x > 0, else alpha · (eˣ − 1)."""

    _settings = ("alpha",)

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: Any) -> Tensor:
        return elu(input, self.alpha, self.inplace)


class SiLU(MaybeInPlace):
    """x · sigmoid(x)."""

    def forward(self, input: Any) -> Tensor:
        return silu(input, self.inplace)


class Softplus(Module):
    """A smooth ReLU: log(1 + exp(beta · x)) / beta."""

    _settings = ("beta", "threshold")

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self.beta, self.threshold = beta, threshold

    def forward(self, input: Any) -> Tensor:
        return softplus(input, self.beta, self.threshold)
