"""The metrics that `fit` is asked for, and its own accuracy."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..core.tensor import as_tensor
from ..support.aliases import Array
from ..support.observers import Classification

Metric = Callable[[Array, Array], Any]
Metrics = Mapping[str, Metric | str] | Iterable[Metric | str] | Metric | str

_OWN_METRIC = (
    "Give your own function, such as this one with a threshold: "
    'metrics={"accuracy": lambda out, y: np.mean((out > 0) == y)}.'
)


def named_metrics(metrics: Metrics) -> dict[str, Metric | None]:
    """The functions by name. None stands for "accuracy", which needs the loss's help."""
    pairs: Iterable[tuple[str | None, Any]]
    if isinstance(metrics, Mapping):
        pairs = metrics.items()
    else:
        listed = [metrics] if isinstance(metrics, str) or callable(metrics) else metrics
        pairs = [(None, metric) for metric in listed]
    named: dict[str, Metric | None] = {}
    for key, metric in pairs:
        if metric != "accuracy" and not callable(metric):
            raise ValueError(
                f'a metric is "accuracy" or a function of (output, target), not {metric!r}.'
            )
        unnamed = metric if isinstance(metric, str) else type(metric).__name__
        name = key or getattr(metric, "__name__", unnamed).strip("<>")
        if name in ("loss", "lr", *named) or name.startswith("val_"):
            raise ValueError(f"the metric name {name!r} is taken. Name the metrics in a dict.")
        named[name] = metric if callable(metric) else None
    return named


def hits(output: Any, target: Array, calls: Sequence[Classification]) -> Array:
    """Whether each prediction that counts is right.

    `calls` are those that the loss made of the built-in losses for classes. One such call tells
    what the scores mean, wherever the user's code has moved or cut them. Without it, shapes must.
    """
    if len(calls) == 1:
        scores, target = calls[0].scores.data, calls[0].target.data
    elif isinstance(output, tuple | list | dict):
        raise ValueError(f'"accuracy" cannot tell which of the outputs to score. {_OWN_METRIC}')
    else:
        scores = as_tensor(output).data
    meanings = {(call.threshold, call.ignore_index) for call in calls}
    if len(meanings) > 1:
        raise ValueError(f'"accuracy" cannot tell which part of the loss to follow. {_OWN_METRIC}')
    threshold, ignored = meanings.pop() if meanings else (None, None)

    if threshold is not None and scores.size == target.size:
        right = (scores.reshape(target.shape) > threshold) == (target > 0.5)
    elif scores.ndim < 2 or max(scores.shape[1:]) < 2:
        raise ValueError(
            f'"accuracy" needs binary cross-entropy or a score per class, not {scores.shape}. '
            + _OWN_METRIC
        )
    elif target.shape == scores.shape:
        axis = _one_hot_axis(target, is_axis_1_likely=len(calls) == 1)
        right = (scores.argmax(axis) == target.argmax(axis))[target.any(axis)]  # Zeros are padding.
    else:
        axis = 1 if len(calls) == 1 else _label_axis(scores, target)
        counted = np.full(target.shape, True) if ignored is None else target != ignored
        if not np.isin(target[counted], np.arange(scores.shape[axis])).all():
            raise ValueError(
                f'"accuracy" got labels outside 0 to {scores.shape[axis] - 1}, and cannot tell '
                f"what the loss makes of them. {_OWN_METRIC}"
            )
        right = (scores.argmax(axis) == target)[counted]
    return np.asarray(right)


def _one_hot_axis(target: Array, is_axis_1_likely: bool) -> int:
    """The axis along which targets are class probabilities, or one class coded as the largest."""

    def fits(axis: int) -> bool:
        if target.shape[axis] < 2:
            return False
        total = target.sum(axis, dtype=float)
        is_distribution = np.isclose(total, 1, atol=0.01) | (total == 0)
        one_stands_out = (target > target.min()).sum(axis) == 1  # As in ±1 or 0.9 and 0.1.
        return bool(((is_distribution & (target >= 0).all(axis)) | one_stands_out).all())

    axes = [axis for axis in range(1, target.ndim) if fits(axis)]
    if len(axes) == 1 or (axes[:1] == [1] and is_axis_1_likely):
        return axes[0]
    raise ValueError(
        f'"accuracy" cannot tell which axis of the targets, of shape {target.shape}, holds one '
        f"class for each prediction. {_OWN_METRIC}"
    )


def _label_axis(scores: Array, labels: Array) -> int:
    shape = scores.shape
    axes = [
        axis for axis in range(1, len(shape)) if shape[:axis] + shape[axis + 1 :] == labels.shape
    ]
    if not axes:
        raise ValueError(f"targets of shape {labels.shape} do not fit scores of {shape}.")
    if len(axes) > 1:
        raise ValueError(
            f'"accuracy" cannot tell which axis of scores of shape {shape} holds the classes. '
            + _OWN_METRIC
        )
    return axes[0]
