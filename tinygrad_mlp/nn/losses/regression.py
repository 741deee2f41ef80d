"""Losses on real-valued targets, which must have the predictions' shape."""

from typing import Any

import numpy as np

from ...core.conversion import value_of
from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ...ops.precision import in_float32, is_half
from .._arguments import check_choice
from .common import REDUCTIONS, Loss, divisor, paired, reduced


def _sum_of_squares(name: str) -> Primitive:
    def forward(prediction: Any, target: Any, scale: float) -> Any:
        error = prediction - target
        return np.add.reduce(error * error, None) * scale

    return Primitive(
        forward,
        lambda grad, out, prediction, target, scale: (prediction - target) * (grad * (2 * scale)),
        lambda grad, out, prediction, target, scale: (target - prediction) * (grad * (2 * scale)),
        name=name,
        roles=(None, "targets"),
        reads="prediction target",
    )


_mse = _sum_of_squares("mse_loss")
_half_squared_error = _sum_of_squares("half_squared_error")
# Subtraction, as an op that tells drawings which input the targets are.
_error = Primitive(
    np.subtract,
    lambda grad, out, prediction, target: grad,
    lambda grad, out, prediction, target: -grad,
    name="error",
    roles=(None, "targets"),
    reads="",
)


def _huber_forward(error: Any, delta: float) -> Any:
    size = np.abs(error)
    capped = np.minimum(size, delta)
    return capped * (size - 0.5 * capped)


_huber = Primitive(
    _huber_forward,
    lambda grad, out, error, delta: grad * np.clip(error, -delta, delta),
    name="huber",
    elementwise=True,
    reads="error",
)


def mse_loss(input: Any, target: Any, *, reduction: str = "mean") -> Tensor:
    """The squared error, averaged over all elements."""
    input, target = paired("mse_loss", input, target)
    if is_half(input._data):
        return in_float32(mse_loss, input, target, reduction=reduction)
    if reduction == "none":
        return reduced(np.square(_error(input, target)), reduction)
    loss: Tensor = _mse(input, target, scale=1 / divisor(reduction, input._data.size))
    return loss


def half_squared_error(input: Any, target: Any, *, reduction: str = "mean") -> Tensor:
    """Half the squared error, summed within each sample and averaged over the first axis."""
    input, target = paired("half_squared_error", input, target)
    if is_half(input._data):
        return in_float32(half_squared_error, input, target, reduction=reduction)
    if reduction == "none":
        squares: Any = np.square(_error(input, target))
        return reduced(0.5 * np.sum(squares, axis=tuple(range(1, input.ndim))), reduction)
    samples = len(value_of(input)) if input.ndim else 1
    loss: Tensor = _half_squared_error(input, target, scale=0.5 / divisor(reduction, samples))
    return loss


def l1_loss(input: Any, target: Any, *, reduction: str = "mean") -> Tensor:
    """The absolute error, averaged over all elements."""
    input, target = paired("l1_loss", input, target)
    if is_half(input._data):
        return in_float32(l1_loss, input, target, reduction=reduction)
    return reduced(abs(_error(input, target)), reduction)


def huber_loss(input: Any, target: Any, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Half the squared error up to an error of `delta`, and a straight line beyond."""
    if not delta > 0:
        raise ValueError(f"delta must be positive, not {delta}.")
    input, target = paired("huber_loss", input, target)
    if is_half(input._data):
        return in_float32(huber_loss, input, target, reduction, delta)
    return reduced(_huber(_error(input, target), delta=float(delta)), reduction)


def smooth_l1_loss(
    input: Any, target: Any, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """`huber_loss` divided by its `delta`, here `beta`, so that large errors have slope 1."""
    if not beta >= 0:
        raise ValueError(f"beta must not be negative, but got {beta}.")
    input, target = paired("smooth_l1_loss", input, target)
    if is_half(input._data):
        return in_float32(smooth_l1_loss, input, target, reduction=reduction, beta=beta)
    if beta == 0:
        return l1_loss(input, target, reduction=reduction)
    return huber_loss(input, target, reduction, beta) / float(beta)


class MSELoss(Loss):
    """`F.mse_loss` as a module."""

    def forward(self, input: Any, target: Any) -> Tensor:
        return mse_loss(input, target, reduction=self.reduction)


class HalfSquaredErrorLoss(Loss):
    """`F.half_squared_error` as a module."""

    def forward(self, input: Any, target: Any) -> Tensor:
        return half_squared_error(input, target, reduction=self.reduction)


class L1Loss(Loss):
    """`F.l1_loss` as a module."""

    def forward(self, input: Any, target: Any) -> Tensor:
        return l1_loss(input, target, reduction=self.reduction)


class HuberLoss(Loss):
    """`F.huber_loss` as a module."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.delta = delta

    def forward(self, input: Any, target: Any) -> Tensor:
        return huber_loss(input, target, self.reduction, self.delta)


class SmoothL1Loss(Loss):
    """`F.smooth_l1_loss` as a module."""

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.beta = beta

    def forward(self, input: Any, target: Any) -> Tensor:
        return smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


def kl_div(input: Any, target: Any, *, reduction: str = "mean", log_target: bool = False) -> Tensor:
    """target · (log target − input), for log-probabilities `input`. A target of 0 costs nothing.

    `reduction="batchmean"` gives the mean divergence of the rows. "mean" divides by all elements.
    """
    log_q, given = paired("kl_div", input, target)
    if is_half(log_q):
        return in_float32(kl_div, log_q, given, reduction=reduction, log_target=log_target)
    if not log_target and (value_of(given) < 0).any():
        raise ValueError("kl_div got a negative target. For logarithms, pass log_target=True.")
    is_possible = value_of(given) != (-np.inf if log_target else 0)
    log_p = given if log_target else np.log(np.where(is_possible, given, 1))
    gap = np.where(is_possible, log_p, 0) - np.where(is_possible, log_q, 0)
    losses = (np.exp(given) if log_target else given) * gap
    if check_choice("reduction", reduction, ("batchmean", *REDUCTIONS)) == "batchmean":
        return reduced(losses, "sum") / divisor("mean", len(log_q) if log_q.ndim else 1)
    return reduced(losses, reduction)


class KLDivLoss(Loss):
    """`F.kl_div` as a module."""

    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        self.reduction = check_choice("reduction", reduction, ("batchmean", *REDUCTIONS))
        self.log_target = log_target

    def forward(self, input: Any, target: Any) -> Tensor:
        return kl_div(input, target, reduction=self.reduction, log_target=self.log_target)
