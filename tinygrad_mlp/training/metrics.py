"""The metrics that `fit` is asked for, and its own accuracy."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..core.conversion import Array, value_of
from ..core.primitive import Primitive
from ..core.tensor import Tensor
from ..nn.losses.common import Classification, LossObserver
from ..ops.kinds import as_tensor, size_of
from ..ops.trees import leaves

Metric = Callable[[Array, Array], Any]
Metrics = Mapping[str, Metric | str] | Iterable[Metric | str] | Metric | str

# Ops after which a score is still the model's own: they move it, or keep the order of scores.
_FAITHFUL_OPS = {"reshape", "transpose", "index", "copy", "astype"}
_FAITHFUL_OPS |= {"softmax", "log_softmax", "sigmoid", "log"}
_OWN_METRIC = (
    'Give your own, as in metrics={"accuracy": lambda out, y: np.mean(out.argmax(-1) == y)}, or '
    "with a threshold such as (out > 0) == y."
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


class LossLog(LossObserver):
    """What a loss does with a model's output."""

    def __init__(self, output: Any) -> None:
        self.calls: list[Classification] = []  # Of the built-in losses for classes.
        self.sizes: list[int] = []  # Of each op's result.
        self._faithful = {id(x): x for x in map(value_of, leaves(output))}

    def classified(self, call: Classification) -> None:
        self.calls.append(call)

    def computed(self, op: Primitive, inputs: Sequence[Any], options: Any, result: Tensor) -> None:
        self.sizes.append(size_of(result))
        if op.name in _FAITHFUL_OPS and id(value_of(inputs[0])) in self._faithful:
            self._faithful[id(value_of(result))] = value_of(result)

    def plain_call(self) -> Classification | None:
        """The call that tells what the outputs mean: the only one, on unaltered scores."""
        is_plain = len(self.calls) == 1 and id(value_of(self.calls[0].scores)) in self._faithful
        return self.calls[0] if is_plain and self.calls[0].is_reduced else None


def hits(output: Any, target: Array, log: LossLog) -> Array:
    """Whether each of the model's predictions that counts is right."""
    scores = None if isinstance(output, tuple | list | dict) else value_of(as_tensor(output))
    if any(x is not None and np.iscomplexobj(x) for x in (scores, target)):
        raise ValueError(f'"accuracy" cannot rank complex numbers. {_OWN_METRIC}')
    ignored = [call.ignore_index for call in log.calls if call.ignore_index is not None]
    # One label for each row leaves no doubt, whatever margins or mining the loss adds.
    is_clear = scores is not None and target.ndim == 1 and _are_labels(target, scores, ignored)
    if not is_clear and (call := log.plain_call()) is not None:
        scores, target = value_of(call.scores), value_of(call.target)
        if call.threshold is not None:
            return np.asarray((scores > call.threshold) == (target > 0.5))
    if scores is None:
        raise ValueError(f'"accuracy" cannot tell which of the outputs to score. {_OWN_METRIC}')
    if scores.ndim < 2 or max(scores.shape[1:]) < 2:
        raise ValueError(
            f'"accuracy" needs binary cross-entropy or a score per class, not {scores.shape}. '
            + _OWN_METRIC
        )
    if target.shape == scores.shape:
        axis = _one_hot_axis(target, is_axis_1_likely=bool(log.calls))
        is_padding = ~target.any(axis)
        return np.asarray(scores.argmax(axis) == target.argmax(axis))[~is_padding]
    # Only a loss for classes can settle an axis that is as long as the next one.
    is_settled = any(call.scores.shape == scores.shape for call in log.calls)
    is_doubtful = not is_settled and scores.ndim > 2 and scores.shape[1] in scores.shape[2:]
    if is_doubtful or not _are_labels(target, scores, ignored):
        raise ValueError(
            f'"accuracy" cannot tell from this loss which targets of shape {target.shape} count, '
            f"or where the classes are in scores of shape {scores.shape}. Pass the scores to "
            f"cross_entropy as they are, with ignore_index for padding. {_OWN_METRIC}"
        )
    return np.asarray(scores.argmax(1) == target)[~np.isin(target, ignored)]


def _are_labels(target: Array, scores: Array, ignored: list[int]) -> bool:
    """Whether each target is ignored or else one of the classes along axis 1 of the scores."""
    if scores.ndim < 2 or scores.shape[1] < 2:
        return False
    fits = target.shape == scores.shape[:1] + scores.shape[2:]
    return fits and bool(np.isin(target, [*range(scores.shape[1]), *ignored]).all())


def _one_hot_axis(target: Array, is_axis_1_likely: bool) -> int:
    """The axis along which targets are class probabilities, or one class coded as the largest."""

    def fits(axis: int) -> bool:
        if target.shape[axis] < 2:
            return False
        total = target.sum(axis, dtype=float)
        is_distribution = np.isclose(total, 1, atol=0.01) | (total == 0)
        one_stands_out = (target > target.min()).sum(axis) == 1  # As in ±1 or 0.9 and 0.1.
        if target.ndim == 2:  # With no other axis to choose, one largest number is enough.
            one_stands_out = (target == target.max(1, keepdims=True)).sum(1) == 1
        return bool(((is_distribution & (target >= 0).all(axis)) | one_stands_out).all())

    axes = [axis for axis in range(1, target.ndim) if fits(axis)]
    if len(axes) == 1 or (axes[:1] == [1] and is_axis_1_likely):
        return axes[0]
    raise ValueError(
        f'"accuracy" cannot tell which axis of the targets, of shape {target.shape}, holds one '
        f"class for each prediction. {_OWN_METRIC}"
    )
