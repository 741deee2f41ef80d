"""The Kullback–Leibler divergence between tables of probabilities."""

from typing import Any

import numpy as np

from ...core.conversion import value_of
from ...core.tensor import Tensor
from ...ops.precision import in_float32, is_half
from .common import Loss, divisor, paired, reduced


def _check_reduction(reduction: str) -> str:
    if reduction not in ("batchmean", "mean", "sum", "none"):
        raise ValueError(
            f"reduction must be 'batchmean', 'mean', 'sum' or 'none', not {reduction!r}."
        )
    return reduction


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
    if _check_reduction(reduction) == "batchmean":
        return reduced(losses, "sum") / divisor("mean", len(log_q) if log_q.ndim else 1)
    return reduced(losses, reduction)


class KLDivLoss(Loss):
    """`F.kl_div` as a module."""

    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        self.reduction, self.log_target = _check_reduction(reduction), log_target

    def forward(self, input: Any, target: Any) -> Tensor:
        return kl_div(input, target, reduction=self.reduction, log_target=self.log_target)
