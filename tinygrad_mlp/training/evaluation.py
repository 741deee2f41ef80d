"""A model's loss and metrics on a set of samples, as if it had seen them all at once.

The model runs batch by batch, and its outputs are joined into chunks. Most sets are one chunk,
which suits any loss. To add up the losses of several, the loss's reduction has to be known.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.conversion import Array, value_of
from ..core.tensor import Tensor, wrap
from ..nn.module import Module, method_of
from ..ops.common import is_complex
from ..ops.kinds import as_tensor, kind_of, size_of
from ..ops.modes import no_grad, observing
from ..ops.trees import leaves, rebuild
from .backends import Jit, choose_backend
from .inputs import Batch, Source
from .inputs.samples import Layout, tensors_for
from .metrics import LossLog, Metric, hits
from .weighting import Reduction, known_reduction, mean_divisor

_MOST_NUMBERS = 1 << 22  # In the outputs of one chunk. This bounds memory.


@contextlib.contextmanager
def in_mode(model: Module, *, training: bool) -> Iterator[None]:
    """Switch the model's mode for a while. A model in training keeps any part set to eval."""
    before = [(module, module.training) for _, module in model.named_modules()]
    kept_in_eval = [
        module for module, was_training in before if model.training and not was_training
    ]
    try:
        if all(getattr(module.train, "__func__", None) is Module.train for module, _ in before):
            for module, _ in before:  # As `train` would, which searches each module again.
                module.training = training
        else:  # A model may override it, to keep a part in eval mode.
            method_of(model, "train")(training)
        for module in kept_in_eval:
            module.training = False
        yield
    finally:
        for module, was_training in before:
            module.training = was_training


class Forward:
    """A model as a function of a batch. It is compiled once the job has enough `batches`."""

    def __init__(self, model: Module, jit: Jit, batches: Callable[[], int]) -> None:
        self.model, self._jit, self._batches = model, jit, batches
        self._first: tuple[Layout, int] | None = None
        self._compiled: Callable[..., Any] | None = None
        self._too_few = 0

    def __call__(self, batch: Batch) -> Any:
        self._first = self._first or (batch.layout, batch.size)
        is_usual = (batch.layout, batch.size) == self._first  # A last batch is not worth a trace.
        if is_usual and self._compiled is None and (count := self._batches()) > self._too_few:
            self._compiled, self._too_few = self._compile(batch, count), count
        if is_usual and self._compiled is not None:
            return self._compiled(*tensors_for(self.model, batch.inputs))
        return batch.run(self.model)

    def _compile(self, batch: Batch, count: int) -> Callable[..., Any] | None:
        largest = max(batch.inputs, key=np.size)
        if (backend := choose_backend(self._jit and "auto", self.model, largest, count)) is None:
            return None
        from ..compiler.batch_step import BatchStep

        call = batch.layout.caller(self.model)
        name = "numpy" if self._jit in (True, "numpy") else backend.name
        return BatchStep(call, self.model._tensor_class, name, True, backend.steps_per_trace)


class _Chunk(NamedTuple):
    """The output and targets of one batch, or of several end to end."""

    output: Any
    targets: Sequence[Array]


class Evaluation(NamedTuple):
    """Call it for the scores of the model as it is then, in eval mode."""

    forward: Forward
    source: Source
    loss: Callable[..., Tensor]
    metrics: dict[str, Metric | None]
    reports_loss: bool
    reduction: Reduction | None = None  # If the user gives it, the loss sees a batch at a time.

    @no_grad()
    def __call__(self) -> dict[str, float]:
        losses, compared, right, counted = [], [], 0, 0
        model, wants_accuracy = self.forward.model, None in self.metrics.values()
        with in_mode(model, training=False):
            chunks: Iterator[_Chunk] = (
                _Chunk(self.forward(batch), batch.targets) for batch in self.source.batches()
            )
            # For accuracy alone, a loss that may compare all pairs of rows gets batches.
            if self.reduction is None and (self.reports_loss or known_reduction(self.loss)):
                chunks = _in_large_chunks(chunks)
            for output, targets in chunks:
                if self.reports_loss or wants_accuracy:
                    with observing(log := LossLog(output)):
                        loss = self.loss(output, *tensors_for(model, targets)).item()
                    losses.append((loss, mean_divisor(log.calls, len(targets[0]))))
                if wants_accuracy:
                    found = hits(output, targets[0], log)
                    right, counted = right + int(found.sum()), counted + found.size
                if any(self.metrics.values()):
                    compared.append((value_of(as_tensor(output)), targets[0]))
        scores = {"loss": self._total(losses)} if self.reports_loss else {}
        for name, metric in self.metrics.items():
            if metric is None:
                scores[name] = right / counted if counted else math.nan
                continue
            # A function sees all rows at once, as R² or AUC must.
            score = as_tensor(metric(*_all_rows(name, compared)))
            if size_of(score) != 1 or is_complex(score):
                raise ValueError(
                    f"the metric {name!r} must give one number that is real, not shape "
                    f"{score.shape} of {score.dtype}."
                )
            scores[name] = float(score.item())
        return scores

    def _total(self, losses: list[tuple[float, float]]) -> float:
        """The loss of all rows, from each chunk's loss and what a mean of it was divided by."""
        if len(losses) == 1:
            return losses[0][0]
        reduction = self.reduction or known_reduction(self.loss)
        if reduction is None:
            raise ValueError(
                "the validation outputs are too large to join, or are not clearly a row for each "
                "sample in one shape, so val_loss has to be added up from batches. Say how: pass "
                'reduction="mean" to fit if the loss is a mean over rows, or reduction="sum".'
            )
        if reduction == "sum":
            return sum(loss for loss, _ in losses)
        total = sum(loss * divisor for loss, divisor in losses if divisor)
        return total / (sum(divisor for _, divisor in losses) or 1)


def _in_large_chunks(batches: Iterator[_Chunk]) -> Iterator[_Chunk]:
    """A chunk ends when it is full, or where the rows change shape, as padded sequences do."""
    for row_shapes, alike in itertools.groupby(batches, _row_shapes):
        if row_shapes is None:
            yield from alike
            continue
        most_rows = _MOST_NUMBERS / max(sum(map(math.prod, row_shapes[:-1])), 1)
        held: list[_Chunk] = []
        rows = 0
        for batch in alike:
            if rows + len(batch.targets[0]) > most_rows:
                yield from _joined(held)
                held, rows = [], 0
            held.append(batch)
            rows += len(batch.targets[0])
        yield from _joined(held)


def _row_shapes(batch: _Chunk) -> list[tuple[int, ...]] | None:
    """The shape of a row in each output and in the target. None if an output has no such rows."""
    target, shapes = batch.targets[0], []
    for part in leaves(batch.output):
        if not isinstance(part, Tensor) or (shape := part.shape)[:1] != target.shape[:1]:
            return None
        shapes.append(shape[1:])
    return [*shapes, target.shape[1:]]


def _joined(batches: list[_Chunk]) -> list[_Chunk]:
    """The batches as one chunk, unless it is in doubt that their outputs' first axis is rows."""
    if len(batches) < 2:
        return batches
    parts = list(zip(*(leaves(batch.output) for batch in batches), strict=True))
    if len({len(batch.targets[0]) for batch in batches}) == 1:  # It may fit by chance.
        for first, second, *_ in parts:
            has_rival_axis = len(first) > 1 and len(first) in first.shape[1:]
            is_constant = len(parts) > 1 and np.array_equal(value_of(first), value_of(second))
            if has_rival_axis or is_constant:
                return batches
    outputs = [wrap(np.concatenate([*map(value_of, each)]), None, kind_of(each)) for each in parts]
    targets = [np.concatenate(each) for each in zip(*(x.targets for x in batches), strict=True)]
    return [_Chunk(rebuild(batches[0].output, outputs), targets)]


def _all_rows(metric: str, parts: list[tuple[Array, Array]]) -> list[Array]:
    """The outputs and the targets, as new arrays that a metric may write to."""
    if len({(output.shape[1:], target.shape[1:]) for output, target in parts}) > 1:
        raise ValueError(
            f"the metric {metric!r} gets all rows at once, but their shape differs between "
            "batches. Pad all batches to one length, or compute the score in on_epoch."
        )
    return [np.concatenate(each) for each in zip(*parts, strict=True)]
