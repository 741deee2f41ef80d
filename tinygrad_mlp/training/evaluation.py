"""A model's loss and metrics on a set of samples, as if it had seen them all at once.

The model runs batch by batch. Its outputs are joined into large chunks, and the loss sees a whole
chunk. Most sets are one chunk, which suits any loss. For larger ones, a trial shows how to add up.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.conversion import Array, value_of
from ..core.errors import warn
from ..core.tensor import Tensor, wrap
from ..nn.losses.common import Classification
from ..nn.module import Module, method_of
from ..ops.kinds import as_tensor, kind_of, size_of
from ..ops.modes import no_grad, observing
from ..ops.random import preserved_random_state
from ..ops.trees import leaves, map_leaves, rebuild
from .inputs import Batch, Source
from .inputs.samples import joined, tensors_for
from .metrics import LossLog, Metric, hits
from .weighting import WeightedLoss

Loss = Callable[[Any, Any], Tensor]
_TRAIN = Module.train

# A chunk's limits, which bound memory. The last is for a loss that compares all pairs of rows.
_MOST_NUMBERS, _MOST_ROWS, _MOST_PAIRED_ROWS = 1 << 17, 1 << 14, 256


@contextlib.contextmanager
def in_mode(model: Module, *, training: bool) -> Iterator[None]:
    """Switch the model's mode for a while. A model in training keeps any part set to eval."""
    before = [(module, module.training) for _, module in model.named_modules()]
    kept_in_eval = [
        module for module, was_training in before if model.training and not was_training
    ]
    try:
        # A model may override `train`, to keep a part in eval mode.
        if any(was != training or _overrides_train(module) for module, was in before):
            method_of(model, "train")(training)
        else:
            for module, _ in before:  # It may be only the class's, and guards see the difference.
                module.training = training
        for module in kept_in_eval:
            module.training = False
        yield
    finally:
        for module, was_training in before:
            module.training = was_training


def _overrides_train(module: Module) -> bool:
    return type(module).train is not _TRAIN or "train" in vars(module)


class _Chunk(NamedTuple):
    targets: Sequence[Array]
    batch: Batch | None  # Kept where outputs cannot be joined, to run the model again.
    output: Any
    loss: float
    weight: float  # What a mean has been divided by, up to a factor that all chunks share.


_Combine = Callable[[Sequence[_Chunk]], float]


class Evaluation:
    """Call it for the scores of the model as it is then, in eval mode."""

    def __init__(
        self,
        model: Module,
        source: Source,
        loss: Callable[..., Tensor],
        metrics: dict[str, Metric | None],
        *,
        reports_loss: bool,
    ) -> None:
        self.model, self.source, self.loss, self.metrics = model, source, loss, metrics
        self.reports_loss = reports_loss
        # These two are found out at the first call.
        self._batches_per_chunk = 0
        self._combine: _Combine | None = None

    @no_grad()
    def __call__(self) -> dict[str, float]:
        chunks: list[_Chunk] = []
        extremes: list[_Chunk] = []  # Those with the least and greatest loss keep their outputs.
        compared, right, counted = [], 0, 0
        with in_mode(self.model, training=False):
            self._batches_per_chunk = self._batches_per_chunk or self._plan()
            for targets, outputs, batch in self.source.outputs(self.model, self._batches_per_chunk):
                output = _joined(outputs)
                chunk, log = self._apply_loss(targets, output, batch)
                chunks.append(_Chunk((), None, None, chunk.loss, chunk.weight))
                extremes = sorted([*extremes, chunk], key=lambda each: each.loss)
                del extremes[1:-1]
                if None in self.metrics.values():
                    found = hits(output, targets[0], log)
                    right, counted = right + int(found.sum()), counted + found.size
                if any(self.metrics.values()):
                    compared.append((value_of(as_tensor(output)), targets[0]))
            scores = {"loss": self._total(chunks, extremes)} if self.reports_loss else {}
        for name, metric in self.metrics.items():
            if metric is None:
                scores[name] = right / counted if counted else math.nan
                continue
            # A function sees all rows at once, as R² or AUC must.
            score = as_tensor(metric(*_all_rows(name, compared)))
            if size_of(score) != 1:
                raise ValueError(
                    f"the metric {name!r} must give one number, not shape {score.shape}."
                )
            scores[name] = float(score.item())
        return scores

    def _apply_loss(
        self, targets: Sequence[Array], output: Any, batch: Batch | None = None
    ) -> tuple[_Chunk, LossLog]:
        log = LossLog(output)
        with observing(log):
            value = self.loss(output, *tensors_for(self.model, targets)).item()
        rows, is_by_row = len(targets[0]), isinstance(self.loss, WeightedLoss) or not log.calls
        weight = rows if is_by_row else _weight(log.calls[0], rows)
        return _Chunk(targets, batch, output, value, weight), log

    @preserved_random_state()
    @np.errstate(all="ignore")
    def _plan(self) -> int:
        """How many batches make a chunk. It is 1 if their outputs cannot be joined."""
        if not self.reports_loss:
            return 1
        first, rows = self.source.survey()
        if rows <= (size := first.size) or not first.is_aligned:
            return 1
        most = _MOST_ROWS
        try:
            # Two batch sizes, since another axis may happen to be as long as one of them.
            for count in (3 if size == 2 else 2, size):
                output = first.take(np.arange(count) % size).run(self.model)
                if any(not isinstance(x, Tensor) or len(x) != count for x in leaves(output)):
                    return 1
            if rows > _MOST_PAIRED_ROWS and self._grows_too_fast(first, output):
                most = _MOST_PAIRED_ROWS
        except Exception:  # The code needs batches of one size. A real error recurs in the pass.
            return 1
        numbers = sum(size_of(x) for x in leaves(output))
        return max(min(most // size, _MOST_NUMBERS // max(numbers, 1)), 1)

    def _grows_too_fast(self, batch: Batch, output: Any) -> bool:
        """Whether the loss does more than twice the work on twice the rows."""

        def sizes(count: int) -> list[int]:
            picked = np.arange(count) % batch.size
            targets = [array[picked] for array in batch.targets]
            return self._apply_loss(targets, map_leaves(lambda x: x[picked], output))[1].sizes

        small, large = sizes(8), sizes(16)
        if len(small) != len(large):  # It loops over the rows.
            return len(large) > 3 * len(small)
        return any(after > 3 * before for before, after in zip(small, large, strict=True))

    def _total(self, chunks: list[_Chunk], extremes: list[_Chunk]) -> float:
        if len(chunks) == 1:
            return chunks[0].loss
        self._combine = self._combine or self._how_losses_combine(extremes)
        return self._combine(chunks)

    @preserved_random_state()
    def _how_losses_combine(self, pair: list[_Chunk]) -> _Combine:
        """Find that out on two chunks: the second taken twice over, and the two as one."""
        last = pair[1]
        # Chunks whose rows differ in shape, as padded sequences do, cannot be taken as one.
        trials = [[last, last], pair] if _row_shapes(pair[0]) == _row_shapes(last) else [[last] * 2]
        try:
            if last.batch and not last.batch.is_aligned:
                return _mean
            if last.batch and self._loss_as_one([last]) != last.loss:
                return _mean  # The model draws random numbers, so no trial can tell.
            found = [self._loss_as_one(chunks) for chunks in trials]
        except Exception:  # The code needs batches of one size, so there is no other loss.
            return _mean
        for combine in (_mean, _sum):
            expected = [combine(chunks) for chunks in trials]
            if np.allclose(expected, found, _tolerance(last.output), atol=1e-12):
                return combine
        if math.isfinite(found[-1]):
            warn(
                "val_loss is a mean over parts of the validation rows, and differs from the loss "
                "of all rows at once: this loss is neither a mean over rows or labels nor a sum. "
                "To leave labels out, use ignore_index. For another score, give a metric, which "
                "sees all rows at once, or pass batch_size=None."
            )
        return _mean

    def _loss_as_one(self, chunks: list[_Chunk]) -> float:
        if batches := [chunk.batch for chunk in chunks if chunk.batch]:
            whole = Batch(joined([batch.arrays for batch in batches]), batches[0].layout)
            output = whole.run(self.model)
        else:
            output = _joined([chunk.output for chunk in chunks])
        return self._apply_loss(joined([chunk.targets for chunk in chunks]), output)[0].loss


def _row_shapes(chunk: _Chunk) -> list[tuple[int, ...]]:
    arrays = chunk.batch.arrays if chunk.batch else [*chunk.targets, *leaves(chunk.output)]
    return [array.shape[1:] for array in arrays]


def _all_rows(metric: str, parts: list[tuple[Array, Array]]) -> list[Array]:
    """The outputs and the targets, as new arrays that a metric may write to."""
    if len({(output.shape[1:], target.shape[1:]) for output, target in parts}) > 1:
        raise ValueError(
            f"the metric {metric!r} gets all rows at once, but their shape differs between "
            "batches. Pad all batches to one length, or compute the score in on_epoch."
        )
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


def _joined(outputs: list[Any]) -> Any:
    if len(outputs) == 1:
        return outputs[0]
    parts = zip(*map(leaves, outputs), strict=True)
    whole = [wrap(np.concatenate([*map(value_of, each)]), None, kind_of(each)) for each in parts]
    return rebuild(outputs[0], whole)


def _weight(call: Classification, rows: int) -> float:
    if call.ignore_index is None:
        return rows
    labels = value_of(call.target)[value_of(call.target) != call.ignore_index].astype(np.intp)
    weights = call.class_weights
    return float(labels.size if weights is None else value_of(weights)[labels].sum(dtype=float))


def _mean(chunks: Sequence[_Chunk]) -> float:
    weight = sum(chunk.weight for chunk in chunks)
    return sum(chunk.loss * chunk.weight for chunk in chunks) / (weight or 1)


def _sum(chunks: Sequence[_Chunk]) -> float:
    return sum(chunk.loss for chunk in chunks)


def _tolerance(output: Any) -> float:
    """Well above the rounding of a loss in the output's dtype."""
    floats = [x.dtype for x in leaves(output) if isinstance(x, Tensor) and x.dtype.kind == "f"]
    return max([1e-5, *[10 * float(np.finfo(dtype).eps) for dtype in floats]])
