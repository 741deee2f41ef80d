"""Losses over several classes. Scores have shape (C,), (N, C) or (N, C, ...)."""

import math
from typing import Any

import numpy as np

from ...core.conversion import Shape, value_of, wide
from ...core.primitive import Primitive
from ...core.tensor import Tensor, wrap
from ...ops.arguments import check_range
from ...ops.kinds import as_tensor
from ...ops.labels import check_labels
from ...ops.modes import listening
from ...ops.precision import is_half
from ...ops.reducing.softmax import log_softmax, softmax
from ...ops.reducing.summing import maxima, sums
from .._arguments import (
    as_float,
    as_float_for,
    as_integers,
    as_parameter,
    follows_pytorch,
    fraction,
    in_dtype,
)
from .common import Classification, LossObserver, WeightedLoss, divisor, reduced


def _cross_entropy_forward(logits: Any, labels: Any, scale: float) -> Any:
    shifted = logits - maxima(logits, 1)
    chosen = shifted[np.arange(len(labels)), labels]
    return (np.log(sums(np.exp(shifted), 1))[:, 0] - chosen).sum() * scale


def _one_hot(rows: Any, labels: Any) -> Any:
    return labels[:, None] == np.arange(rows.shape[1])


def _cross_entropy_rule(grad: Any, out: Any, logits: Any, labels: Any, scale: float) -> Any:
    return (softmax(logits, axis=1) - _one_hot(logits, labels)) * (grad * scale)


# The usual case in one op: every row counts, with no class weights, no smoothing, one number out.
_cross_entropy = Primitive(
    _cross_entropy_forward,
    _cross_entropy_rule,
    None,
    name="cross_entropy",
    roles=(None, "labels"),
    reads="logits labels",
)
# Indexing, as an op that tells drawings which input the labels are.
_at_labels = Primitive(
    lambda rows, labels: rows[np.arange(len(labels)), labels],
    lambda grad, out, rows, labels: np.where(_one_hot(rows, labels), grad[:, None], 0),
    None,
    name="at_labels",
    roles=(None, "labels"),
    reads="rows labels",
)


def _as_rows(loss: str, scores: Tensor) -> tuple[Any, Shape]:
    """The scores as a matrix with one row per label, and the shape that the labels must have."""
    shape = scores.shape
    if len(shape) == 2:
        return scores, shape[:1]
    if not shape:
        raise ValueError(f"{loss} needs a score for each class, but got a single number.")
    last: Any = scores if len(shape) == 1 else scores.permute(0, *range(2, len(shape)), 1)
    return last.reshape(math.prod(last.shape[:-1]), last.shape[-1]), last.shape[:-1]


def _labels(
    loss: str, scores: Tensor, target: Tensor, shape: Shape, ignore_index: int
) -> tuple[Any, bool]:
    """The checked labels as a flat array, and whether it is certain that none is ignored."""
    if target.shape != shape:
        raise ValueError(
            f"{loss} got scores of shape {scores.shape}, so the labels must have shape {shape}, "
            f"not {target.shape}. The classes go along axis 1 of the scores."
        )
    labels = as_integers(loss, "labels", target)
    labels = labels if len(shape) == 1 else labels.reshape(-1)
    classes = scores.shape[1 if shape else 0]
    ignores_a_class = 0 <= ignore_index < classes
    if labels.size and not ignores_a_class and labels.min() >= 0 and labels.max() < classes:
        return labels, True
    remedy = " Number the classes from 0, and mark a label to leave out with ignore_index."
    check_range(loss, "labels", labels * (labels != ignore_index), classes, remedy)
    return labels, False


def _label_losses(
    log_p: Any, labels: Any, weight: Any, ignore_index: int | None, smoothing: float, reduction: str
) -> Any:
    counted = labels != (-1 if ignore_index is None else ignore_index)
    labels = labels * counted
    weighted = log_p if weight is None else log_p * weight
    if ignore_index is None:
        losses = -_at_labels(weighted, wrap(labels))
    else:  # The 0 in place of an ignored label must not be drawn as a class.
        losses = -weighted[np.arange(len(labels)), labels]
    if smoothing:
        losses = (1 - smoothing) * losses - smoothing * weighted.mean(axis=1)
    losses = np.where(counted, losses, 0)
    if reduction != "mean":
        return reduced(losses, reduction)
    total = (counted.astype(log_p.dtype) if weight is None else weight[labels] * counted).sum()
    with np.errstate(divide="ignore", invalid="ignore"):
        return losses.sum() / (total if follows_pytorch(log_p) else total + (total == 0))


def _soft_losses(log_p: Any, target: Any, weight: Any, smoothing: float, reduction: str) -> Tensor:
    if smoothing:
        target = (1 - smoothing) * target + smoothing / target.shape[1]
    if weight is not None:
        target = target * weight
    log_p = np.where((target == 0) & (log_p == -np.inf), 0, log_p)  # 0 · log 0 is 0.
    return reduced(-(target * log_p).sum(axis=1), reduction)


def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """−log softmax(input) at the target, for raw scores of shape (C,), (N, C) or (N, C, ...).

    `target` holds labels from 0 to C − 1 in the scores' shape without the class axis, or class
    probabilities in the scores' own shape. `weight` has one number per class. With labels, the mean
    divides by the total weight of those that are not `ignore_index`, and is 0 if there are none.
    """
    if not isinstance(input, Tensor):
        check_labels([input, target], "the scores and the target", columns=True)
    scores, target = as_float_for(input, target), as_tensor(target)
    smoothing = fraction("label_smoothing", label_smoothing)
    is_float16 = is_half(scores)
    rows, shape = _as_rows("cross_entropy", wide(scores) if is_float16 else scores)
    samples, classes = rows.shape
    scale = 1 / divisor(reduction, samples)
    weight = as_parameter("cross_entropy", "weight", weight, rows, (classes,))
    loss: Tensor
    if target.shape == scores.shape:
        if ignore_index >= 0:
            raise ValueError("ignore_index applies to labels, but the targets are probabilities.")
        if classes == 1:
            raise ValueError(
                f"cross_entropy of scores of shape {scores.shape} is always 0, since there is one "
                "class. For a yes-or-no target, use binary_cross_entropy_with_logits."
            )
        soft, _ = _as_rows("cross_entropy", in_dtype(target, rows.dtype))
        loss = _soft_losses(log_softmax(rows, axis=1), soft, weight, smoothing, reduction)
    else:
        labels, none_ignored = _labels("cross_entropy", scores, target, shape, ignore_index)
        if none_ignored and weight is None and not smoothing and reduction != "none":
            labelled = target if labels is value_of(target) else wrap(labels)
            loss = _cross_entropy(rows, labelled, scale=scale)
        else:
            log_p = log_softmax(rows, axis=1)
            left_out = None if none_ignored else ignore_index
            loss = _label_losses(log_p, labels, weight, left_out, smoothing, reduction)
    for observer in listening(LossObserver):
        ignored = None if target.shape == scores.shape else ignore_index
        observer.classified(
            Classification(scores, target, None, weight, ignored, reduction != "none")
        )
    loss = loss.astype(scores.dtype) if is_float16 else loss
    return loss.reshape(shape) if reduction == "none" else loss


def nll_loss(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """`cross_entropy` with labels, for an input that is log-probabilities already."""
    check_labels([input, target], "the scores and the target")
    scores = as_float(input)
    rows, shape = _as_rows("nll_loss", wide(scores))
    divisor(reduction, len(rows))
    weight = as_parameter("nll_loss", "weight", weight, rows, rows.shape[1:])
    target = as_tensor(target)
    labels, none_ignored = _labels("nll_loss", scores, target, shape, ignore_index)
    for observer in listening(LossObserver):
        observer.classified(
            Classification(scores, target, None, weight, ignore_index, reduction != "none")
        )
    left_out = None if none_ignored else ignore_index
    loss = in_dtype(_label_losses(rows, labels, weight, left_out, 0, reduction), scores.dtype)
    return loss.reshape(shape) if reduction == "none" else loss


class _LabelLoss(WeightedLoss):
    def __init__(
        self, weight: Any = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.ignore_index = ignore_index


class NLLLoss(_LabelLoss):
    """`F.nll_loss` as a module."""

    def forward(self, input: Any, target: Any) -> Tensor:
        return nll_loss(
            input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction
        )


class CrossEntropyLoss(_LabelLoss):
    """`F.cross_entropy` as a module."""

    def __init__(
        self,
        weight: Any = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, ignore_index=ignore_index, reduction=reduction)
        self.label_smoothing = fraction("label_smoothing", label_smoothing)

    def forward(self, input: Any, target: Any) -> Tensor:
        return cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )
