"""What the losses share: matching targets to predictions, and reducing to one number."""

from typing import Any, NamedTuple

from ...core.mode import Observer
from ...core.tensor import Tensor
from ...ops.kinds import size_of
from ...ops.labels import check_labels
from .._arguments import as_float_for, check_choice, in_dtype
from ..module import Module

REDUCTIONS = ("mean", "sum", "none")


class Classification(NamedTuple):
    """What a loss for classes was given, however the user's code wrapped it."""

    scores: Tensor
    target: Tensor
    threshold: float | None = None  # Of a yes-or-no loss: a score above it means yes.
    class_weights: Tensor | None = None
    ignore_index: int | None = None  # None unless the target is labels.
    is_reduced: bool = True  # If not, the caller may go on to leave some of the losses out.


class LossObserver(Observer):
    def classified(self, call: Classification) -> None:
        """A loss for classes has checked its arguments."""


def paired(loss: str, input: Any, target: Any) -> tuple[Tensor, Tensor]:
    """Predictions, and targets of the same shape and dtype."""
    if not isinstance(input, Tensor):
        check_labels([input, target], "the predictions and the targets", columns=True)
    input = as_float_for(input, target)
    target = in_dtype(target, input._data.dtype)
    if input._data.shape != target._data.shape:
        raise ValueError(
            f"{loss} got predictions of shape {input.shape} and targets of shape {target.shape}. "
            "They must match, since broadcasting would compare every prediction with every "
            "target. Reshape one of them."
        )
    return input, target


def divisor(reduction: str, count: int) -> int:
    """What the sum of `count` losses is divided by."""
    if check_choice("reduction", reduction, REDUCTIONS) != "mean":
        return 1
    if count == 0:
        raise ValueError("the batch is empty, so its loss has no mean.")
    return count


def reduced(losses: Any, reduction: str) -> Tensor:
    divisor(reduction, size_of(losses))
    result: Tensor = losses if reduction == "none" else getattr(losses, reduction)()
    return result


class Loss(Module):
    """The base of the module forms, which remember a loss's options."""

    _settings = ("reduction",)

    def __init__(self, *, reduction: str = "mean") -> None:
        self.reduction = check_choice("reduction", reduction, REDUCTIONS)


class WeightedLoss(Loss):
    weight: Tensor | None

    def __init__(self, weight: Any = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)
