"""A model's loss and metrics on a set of samples."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ..core.mode import no_grad
from ..core.tensor import Tensor, as_tensor, wrap
from ..data import batches
from ..nn import BCELoss, BCEWithLogitsLoss, Module
from ..nn import functional as F
from ..support.aliases import Array
from .inputs import Samples

Loss = Callable[[Any, Any], Tensor]
Metric = Callable[[Array, Array], Any]
Metrics = Mapping[str, Metric | str] | Iterable[Metric | str] | Metric | str


def _class_accuracy(scores: Array, target: Array) -> float:
    """The share of rows whose largest score, along axis 1, is that of the target's class."""
    if scores.ndim < 2 or scores.shape[1] < 2:
        raise ValueError(
            f'"accuracy" needs binary cross-entropy or a score per class, not {scores.shape}. '
            'Give your own threshold: metrics={"accuracy": lambda out, y: np.mean((out > 0) == y)}.'
        )
    labels = target.argmax(axis=1) if target.shape == scores.shape else target
    predicted = scores.argmax(axis=1)
    if labels.shape != predicted.shape:
        raise ValueError(f"targets of shape {target.shape} do not fit scores of {scores.shape}.")
    return float(np.mean(predicted == labels))


def _accuracy_under(loss: Loss) -> Metric:
    """Only the loss tells whether a single output is a probability or a logit."""
    if loss is F.binary_cross_entropy or isinstance(loss, BCELoss):
        threshold = 0.5
    elif loss is F.binary_cross_entropy_with_logits or isinstance(loss, BCEWithLogitsLoss):
        threshold = 0
    else:
        return _class_accuracy
    return lambda output, target: np.mean((output > threshold) == (target > 0.5))


def named_metrics(metrics: Metrics, loss: Loss) -> dict[str, Metric]:
    pairs: Iterable[tuple[str | None, Any]]
    if isinstance(metrics, Mapping):
        pairs = metrics.items()
    else:
        listed = [metrics] if isinstance(metrics, str) or callable(metrics) else metrics
        pairs = [(None, metric) for metric in listed]
    named: dict[str, Metric] = {}
    for key, metric in pairs:
        function = _accuracy_under(loss) if metric == "accuracy" else metric
        if not callable(function):
            raise ValueError(
                f'a metric is "accuracy" or a function of (output, target), not {metric!r}.'
            )
        unnamed = metric if isinstance(metric, str) else type(metric).__name__
        name = key or getattr(metric, "__name__", unnamed).strip("<>")
        if name in ("loss", "lr", *named) or name.startswith("val_"):
            raise ValueError(f"the metric name {name!r} is taken. Name the metrics in a dict.")
        named[name] = function
    return named


@contextlib.contextmanager
def in_mode(model: Module, *, training: bool) -> Iterator[None]:
    """Switch the model's mode for a while. A model in training keeps any part set to eval."""
    before = [(module, module.training) for _, module in model.named_modules()]
    if not (training and model.training):
        model.train(training)
    try:
        yield
    finally:
        for module, was_training in before:
            module.training = was_training


@no_grad()
def evaluate(
    model: Module, samples: Samples, loss: Loss, metrics: dict[str, Metric], batch_size: int
) -> dict[str, float]:
    """The loss and the metrics, in eval mode. Metrics see all rows at once, as R² or AUC must."""
    total, outputs = 0.0, []
    with in_mode(model, training=False):
        for x, y in batches(*samples, batch_size=batch_size, shuffle=False):
            output = model(wrap(x))
            total += loss(output, wrap(y)).item() * len(x)
            if metrics:
                outputs.append(as_tensor(output).data)
    scores = {"loss": total / len(samples.x)}
    for name, metric in metrics.items():
        score = as_tensor(metric(np.concatenate(outputs), samples.y.copy()))
        if score.size != 1:
            raise ValueError(f"the metric {name!r} must give one number, not shape {score.shape}.")
        scores[name] = float(score.item())
    return scores
