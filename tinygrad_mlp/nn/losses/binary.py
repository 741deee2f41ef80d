"""Losses for yes-or-no targets, which must have the predictions' shape."""

import math
from typing import Any

import numpy as np

from ...core.conversion import value_of, wide
from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ...ops.elementwise.selection import positive_part
from ...ops.elementwise.transcendental import sigmoid
from ...ops.modes import listening
from .._arguments import check_broadcast, in_dtype
from .common import Classification, LossObserver, WeightedLoss, paired, reduced

_LOG_FLOOR = -100  # As in PyTorch: a certain and wrong prediction costs 100, not infinity.
NEGLIGIBLE = math.exp(_LOG_FLOOR)


def _negligible(p: Any) -> Any:
    return p < max(NEGLIGIBLE, float(np.finfo(p.dtype).tiny))


def _floored_log(p: Any) -> Any:
    negligible = _negligible(p)
    return np.where(negligible, _LOG_FLOOR, np.log(np.where(negligible, 1, p)))


def _safe_divisor(p: Any) -> Any:
    """`p`, or 1e-12 where it is negligible, so the gradient stays finite and keeps its sign."""
    return np.where(_negligible(p), 1e-12, p)


_from_probability = Primitive(
    lambda p, y: 0 - y * _floored_log(p) - (1 - y) * _floored_log(1 - p),
    lambda grad, out, p, y: grad * ((1 - y) / _safe_divisor(1 - p) - y / _safe_divisor(p)),
    lambda grad, out, p, y: grad * (_floored_log(1 - p) - _floored_log(p)),
    name="binary_cross_entropy",
    roles=(None, "targets"),
    elementwise=True,
    reads=("p y", "p"),
)
_from_logit = Primitive(
    lambda x, y: y * positive_part(-x) + (1 - y) * positive_part(x) + np.log1p(np.exp(-np.abs(x))),
    lambda grad, out, x, y: grad * ((1 - y) * sigmoid(x) - y * sigmoid(-x)),
    lambda grad, out, x, y: -grad * x,
    name="binary_cross_entropy_with_logits",
    roles=(None, "targets"),
    elementwise=True,
    reads=("x y", "x"),
)


def _check_probabilities(name: str, x: Tensor, remedy: str) -> None:
    outside = (value_of(x) < 0) | (value_of(x) > 1)
    if outside.any():
        raise ValueError(
            f"{name} must be between 0 and 1, but got {value_of(x)[outside][0]}. {remedy}"
        )


def _binary_pair(loss: str, input: Any, target: Any, threshold: float) -> tuple[Tensor, Tensor]:
    input, target = paired(loss, input, target)
    _check_probabilities(f"the targets of {loss}", target, "For labels ±1, pass target > 0.")
    for observer in listening(LossObserver):
        observer.classified(Classification(input, target, threshold))
    return input, target


def _weighted(losses: Tensor, name: str, weight: Any) -> Tensor:
    if weight is None:
        return losses
    factor = in_dtype(weight, losses.dtype)
    check_broadcast(name, factor, losses.shape)
    return losses * factor


def binary_cross_entropy(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean"
) -> Tensor:
    """−y·log(p) − (1 − y)·log(1 − p) for probabilities p. Each logarithm is at least −100."""
    p, y = _binary_pair("binary_cross_entropy", input, target, threshold=0.5)
    remedy = "For raw scores, use binary_cross_entropy_with_logits."
    _check_probabilities("the predictions of binary_cross_entropy", p, remedy)
    losses = _weighted(_from_probability(wide(p), wide(y)), "weight", weight)
    return in_dtype(reduced(losses, reduction), p.dtype)


def binary_cross_entropy_with_logits(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
) -> Tensor:
    """`binary_cross_entropy` of sigmoid(input), accurate for scores of any size.

    `pos_weight` multiplies the term of the positive class.
    """
    scores, y = _binary_pair("binary_cross_entropy_with_logits", input, target, threshold=0)
    x, y = wide(scores), wide(y)
    if pos_weight is None:
        losses = _from_logit(x, y)
    else:
        positive = _weighted(y * _from_logit(x, 1), "pos_weight", pos_weight)
        losses = positive + (1 - y) * _from_logit(x, 0)
    return in_dtype(reduced(_weighted(losses, "weight", weight), reduction), scores.dtype)


class BCELoss(WeightedLoss):
    """`F.binary_cross_entropy` as a module."""

    def forward(self, input: Any, target: Any) -> Tensor:
        return binary_cross_entropy(input, target, self.weight, reduction=self.reduction)


class BCEWithLogitsLoss(WeightedLoss):
    """`F.binary_cross_entropy_with_logits` as a module."""

    pos_weight: Tensor | None

    def __init__(
        self, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.register_buffer("pos_weight", pos_weight)

    def forward(self, input: Any, target: Any) -> Tensor:
        return binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )
