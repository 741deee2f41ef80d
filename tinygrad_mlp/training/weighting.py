"""How much each row counts in a loss: by its reduction, and by sample weights."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from ..core.conversion import value_of, wide
from ..core.tensor import Tensor
from ..nn.losses.common import Classification

Reduction = Literal["mean", "sum"]
_REDUCTIONS: dict[str, Reduction] = {"mean": "mean", "batchmean": "mean", "sum": "sum"}


class WeightedLoss:
    """The mean over rows of weight × the row's loss, which is the mean of the values it has."""

    def __init__(self, loss: Callable[..., Any]) -> None:
        self._loss, self._is_mean = loss, _reduction_setting(loss) == "mean"

    def __call__(self, output: Any, target: Tensor, weights: Tensor | None = None) -> Tensor:
        losses = self._unreduced(output, target)
        if not isinstance(losses, Tensor) or losses.shape[:1] != target.shape[:1]:
            found = f"shape {losses.shape}" if hasattr(losses, "shape") else repr(losses)
            raise ValueError(
                f"with sample_weight, the loss must give a value for each of the {len(target)} "
                f"rows, but it gave {found}. Leave out its mean or sum over the rows, as in "
                'lambda output, y: F.mse_loss(output, y, reduction="none").'
            )
        losses = wide(losses)
        if weights is not None:
            losses = losses * weights.astype(losses.dtype).reshape(-1, *[1] * (losses.ndim - 1))
        mean: Tensor = losses.mean()
        return mean

    def _unreduced(self, output: Any, target: Tensor) -> Any:
        loss: Any = self._loss
        if not self._is_mean:
            return loss(output, target)
        if not hasattr(loss, "reduction"):
            return loss(output, target, reduction="none")
        try:  # A copy of the module would miss later changes to its other settings.
            loss.reduction = "none"
            return loss(output, target)
        finally:
            loss.reduction = "mean"


def _reduction_setting(loss: Callable[..., Any]) -> Any:
    """A module's `reduction`, or the default of a function's or a partial's parameter."""
    if hasattr(loss, "reduction"):
        return loss.reduction
    try:
        return inspect.signature(loss).parameters["reduction"].default
    except (KeyError, ValueError):  # A function written in C has no signature.
        return None


def known_reduction(loss: Callable[..., Any]) -> Reduction | None:
    """That of a built-in loss. What another loss calls "mean" may be a mean of anything."""
    if isinstance(loss, WeightedLoss):
        return "mean"
    function = loss.func if isinstance(loss, functools.partial) else loss
    is_built_in = getattr(function, "__module__", "").startswith("tinygrad_mlp.")
    return _REDUCTIONS.get(_reduction_setting(loss)) if is_built_in else None


def mean_divisor(calls: Sequence[Classification], rows: int) -> float:
    """What a mean loss was divided by: the rows, or the weight of the labels that it counted."""
    if not calls or calls[0].ignore_index is None or not calls[0].is_reduced:
        return rows
    labels, weights = value_of(calls[0].target), calls[0].class_weights
    labels = labels[labels != calls[0].ignore_index].astype(np.intp)
    return float(labels.size if weights is None else value_of(weights)[labels].sum(dtype=float))
