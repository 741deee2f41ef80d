"""The loss of a batch whose rows have weights."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from ..core.conversion import wide
from ..core.tensor import Tensor
from ..nn import Module


class WeightedLoss:
    """The mean over rows of weight × the row's loss, which is the mean of the values it has."""

    def __init__(self, loss: Callable[..., Any]) -> None:
        self._unreduced = unreduced(loss)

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


def unreduced(loss: Callable[..., Any]) -> Callable[..., Any]:
    """`loss` with the reduction "none" in place of "mean", if it has that setting."""
    if isinstance(loss, Module):
        return functools.partial(_call_unreduced, loss)
    try:
        setting = inspect.signature(loss).parameters.get("reduction")
    except ValueError:  # A function written in C.
        return loss
    is_mean = setting is not None and setting.default == "mean"
    return functools.partial(loss, reduction="none") if is_mean else loss


def _call_unreduced(loss: Any, output: Any, target: Tensor) -> Any:
    if getattr(loss, "reduction", None) != "mean":
        return loss(output, target)
    try:  # A copy of the module would miss later changes to its other settings.
        loss.reduction = "none"
        return loss(output, target)
    finally:
        loss.reduction = "mean"
