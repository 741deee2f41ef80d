"""The loop over epochs."""

import itertools
import math
import sys
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

import numpy as np

from ..checkpoint.file import FilePath
from ..core.tensor import Tensor
from ..nn import Module
from ..ops.arguments import as_count
from ..ops.modes import enable_grad
from ..ops.random import preserved_random_state
from ..optim import Optimizer
from ..optim.interrupts import Interrupts, deferred_interrupt
from ..optim.lr_scheduler import LRScheduler, OneCycleLR, ReduceLROnPlateau
from ..optim.options import as_non_negative
from .backends import Jit, check_jit, choose_backend
from .checks import check_cycle, check_parts, check_rate, explaining_inputs
from .evaluation import Evaluation, Forward, in_mode
from .history import EarlyStopping, History
from .inputs import Batch, Batches, Samples, training_and_validation
from .inputs.samples import Layout
from .metrics import Metrics, named_metrics
from .resuming import extend_schedule, holds_a_run, resume_run, save_run
from .step import Step
from .weighting import Reduction, WeightedLoss

_RECOUNT = 150  # In steps.


def fit(
    model: Module,
    x: Any,
    y: Any = None,
    *,
    loss: Callable[[Any, Any], Tensor],
    optimizer: Optimizer,
    epochs: int,
    batch_size: int | None = 32,
    validation: Any = None,
    metrics: Metrics = (),
    shuffle: bool = True,
    drop_last: bool = False,
    scheduler: LRScheduler | None = None,
    max_grad_norm: float | None = None,
    patience: int | None = None,
    min_delta: float = 0.0,
    checkpoint: FilePath | None = None,
    resume: bool = False,
    on_epoch: Callable[[History], object] | None = None,
    progress: bool | None = None,
    jit: Jit = "auto",
    sample_weight: Any = None,
    reduction: Reduction | None = None,
) -> History:
    """Train `model` to lower `loss(model(x), y)`, and return the history.

    - `x`, `y`: arrays, lists, Tensors or pandas objects, with a row for each sample. A tuple or a
      dict as `x` holds several inputs, which the model gets by position or by name. A list
      is always rows, and so is a tuple that stacks into one row for each target: use a dict there.
    - Or `x` is a DataLoader or another iterable of batches `(x, y)` or `(x1, x2, ..., y)`. Then `y`
      is left out, or is the target's position or its key in dict batches. A batch's `x` may hold
      several inputs too. Its number of rows is that of its target, whatever the inputs' shapes.
    - `sample_weight`: a weight for each row, or its position or key in each batch. A batch's loss
      is then the mean of weight × row's loss. `loss` must take `reduction`, or keep the row axis.
    - `batch_size`: None for all rows at once. `drop_last` leaves out a smaller last batch.
    - `validation`: `(x, y)`, `(x, y, sample_weight)`, batches, or the share of rows to hold out.
    - `reduction`: "mean" or "sum", to add up the validation loss from its batches in that way.
      A loss of your own needs it if it cannot be given all validation rows at once.
    - `metrics`: "accuracy" or functions of `(output, target)` arrays; a dict names them.
    - `scheduler`: stepped after each epoch, or OneCycleLR after each batch. ReduceLROnPlateau
      gets the validation loss, or else the loss.
    - `max_grad_norm`: clip the gradient to this norm.
    - `patience`: stop when the validation loss (or else the loss) has not fallen by more than
      `min_delta` for this many epochs. The model ends with the weights of its best epoch.
    - `checkpoint`: a file that the run is saved to after each epoch. With `resume`, a run that
      it holds goes on exactly, up to `epochs` in all.
    - `on_epoch`: called with the history after each epoch.
    - `progress`: whether to show a bar. By default only a terminal or notebook gets one.
    - `jit`: "auto" compiles a job that is long enough to gain, unless that would lose an effect
      such as a `print`. True always compiles, to NumPy; "native" to machine code; False never.

    A loss or gradient that is not finite raises FloatingPointError before its update. Ctrl-C
    raises KeyboardInterrupt between two steps. Both carry the history as `.history`.
    """
    check_parts(model, loss, optimizer, scheduler, on_epoch, max_grad_norm)
    check_jit(jit)
    if reduction not in (None, "mean", "sum"):
        raise ValueError(f'reduction must be "mean", "sum" or None, not {reduction!r}.')
    epochs, functions = as_count("epochs", epochs, least=0), named_metrics(metrics)
    training, held_out = training_and_validation(
        x,
        y,
        validation,
        sample_weight,
        batch_size=batch_size,
        shuffle=shuffle,
        drop_last=drop_last,
        epochs=epochs,
        has_metrics=bool(functions),
    )
    stopping = None
    if patience is not None:
        stopping = EarlyStopping(
            as_count("patience", patience), as_non_negative("min_delta", min_delta)
        )
    names = ["loss", *functions]
    names += [f"val_{name}" for name in names if held_out is not None]
    history = History({name: [] for name in (names if scheduler is None else [*names, "lr"])})

    def count_of(per_epoch: int | None) -> int:
        """How many batches the job is known to have, now. Early stopping may cut it short."""
        known = epochs if patience is None else min(epochs, history.epochs + patience + 1)
        return known * (per_epoch or 0)

    step_loss: Callable[..., Any] = WeightedLoss(loss) if training.is_weighted else loss
    # By the prefix of their names. The training loss is that of the steps themselves.
    evaluations = {}
    if functions:
        forward = Forward(model, jit, lambda: count_of(training.per_epoch))
        evaluations[""] = Evaluation(forward, training, step_loss, functions, reports_loss=False)
    if held_out is not None:
        val_loss = WeightedLoss(loss) if held_out.is_weighted else step_loss
        if reduction == "sum" and isinstance(val_loss, WeightedLoss):
            raise ValueError('a loss with sample weights is a mean. Leave reduction="sum" out.')
        forward = Forward(model, jit, lambda: count_of(held_out.per_epoch))
        evaluations["val_"] = Evaluation(
            forward, held_out, val_loss, functions, reports_loss=True, reduction=reduction
        )
    if evaluations:  # Faulty validation data or a faulty metric should not cost an epoch.
        with explaining_inputs(), preserved_random_state(), np.errstate(all="ignore"):
            try:
                evaluations["" if held_out is None else "val_"]()
            except Exception as error:
                error.add_note("This came from trying the validation or metrics, before training.")
                raise

    generators = training.generators if isinstance(training, Batches) else []
    if holds_a_run(checkpoint, resume):
        assert checkpoint is not None
        resume_run(checkpoint, model, optimizer, history, stopping, generators)
        extend_schedule(scheduler, epochs - history.epochs, training.per_epoch)

    per_epoch, taken = training.per_epoch, itertools.count(1)
    steps: dict[Layout, tuple[Step, float]] = {}  # Each with the length that it was chosen for.

    def step_for(batch: Batch) -> Step:
        """It waits for a batch, since a look ahead could change what an iterable gives."""
        total: float = count_of(per_epoch)
        if per_epoch is None:  # They count as they come, unless a resumed run has to choose alike.
            total = math.inf if checkpoint is not None else next(taken) // _RECOUNT * _RECOUNT
        step, chosen_for = steps.get(batch.layout, (None, 0))
        if step is None or (total != chosen_for and not step.is_compiled):
            backend = choose_backend(jit, model, max(batch.inputs, key=np.size), total)
            step = Step(
                model, batch.layout, step_loss, optimizer, max_grad_norm, backend, scheduler
            )
            steps[batch.layout] = step, total
        return step

    def run_epoch(interrupts: Interrupts) -> None:
        check_rate(optimizer, scheduler)
        bar.set_description(f"epoch {history.epochs + 1}/{epochs}", refresh=False)
        batches = training.epoch()
        with in_mode(model, training=True):
            scores = {"loss": _train(step_for, batches, history.epochs + 1, bar, interrupts)}
        for prefix, evaluation in evaluations.items():
            with interrupts.let_through():
                scores |= {prefix + name: score for name, score in evaluation().items()}
        if scheduler is not None:
            scores["lr"] = optimizer.param_groups[0]["lr"]
        bar.set_postfix(scores, refresh=False)
        for name, values in history.items():
            values.append(scores[name])
        if isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step(scores.get("val_loss", scores["loss"]))
        elif scheduler is not None and not isinstance(scheduler, OneCycleLR):
            scheduler.step()
        if stopping is not None:
            stopping.review(history, model)
        if on_epoch is not None:
            on_epoch(history)
        if checkpoint is not None:
            save_run(checkpoint, model, optimizer, history, stopping, generators)

    if per_epoch is not None:
        check_cycle(scheduler, (epochs - history.epochs) * per_epoch)
    bar = _progress_bar(progress, per_epoch, done=history.epochs, epochs=epochs)
    try:
        with explaining_inputs(), deferred_interrupt() as interrupts:
            while history.epochs < epochs and not (stopping and stopping.is_due(history)):
                run_epoch(interrupts)
                interrupts.raise_if_pending()
    except (KeyboardInterrupt, FloatingPointError) as error:
        vars(error)["history"] = history
        error.add_note("The model is as its last whole step left it; this error has the .history.")
        raise
    finally:
        bar.close()

    history.stopped_early = history.epochs < epochs
    if stopping is not None and stopping.best_weights is not None:
        model.load_state_dict(stopping.best_weights)
    return history


@enable_grad()
@np.errstate(over="ignore", invalid="ignore", divide="ignore")  # The step's error says more.
def _train(
    step_for: Callable[[Batch], Step],
    batches: Samples | Iterator[Batch],
    epoch: int,
    bar: Any,
    interrupts: Interrupts,
) -> float:
    """Take a step on each batch, and return the mean loss per row."""
    total, done = 0.0, 0
    if not isinstance(batches, Samples):
        seen = 0
        for done, batch in enumerate(batches, 1):
            try:
                total += step_for(batch)(batch.arrays) * batch.size
            except FloatingPointError as error:
                raise _located(error, epoch, done) from error
            seen += batch.size
            bar.update(1)
            interrupts.raise_if_pending()
        return total / seen

    arrays, rows, size = batches.data.arrays, batches.rows, batches.batch_size
    step = step_for(batches.data.take(slice(min(size, len(rows)))))
    full_batches = rows[: len(rows) - len(rows) % size].reshape(-1, size)
    while done * size < len(rows):
        count = 0
        if step.repeat:  # It takes as many as it can, and leaves the next one to a plain call.
            count, total = step.repeat(arrays, full_batches[done:], total, follows_call=done > 0)
        start = (done + count) * size
        if len(picked := rows[start : start + size]):
            count += 1
            try:
                total += step(map(itemgetter(picked), arrays)) * len(picked)
            except FloatingPointError as error:
                raise _located(error, epoch, done + count) from error
        done += count
        bar.update(count)
        interrupts.raise_if_pending()
    return total / len(rows)


def _located(error: FloatingPointError, epoch: int, batch: int) -> FloatingPointError:
    return FloatingPointError(
        f"{error} in epoch {epoch}, batch {batch}, so training stopped before that update. Lower "
        "the learning rate, scale the data or set max_grad_norm; tg.detect_anomaly() finds the op "
        "at fault."
    )


class _NoBar:
    """Even a disabled tqdm bar starts a thread, which some platforms cannot."""

    def _ignore(self, *args: Any, **kwargs: Any) -> None:
        pass

    update = set_description = set_postfix = close = _ignore


def _progress_bar(progress: bool | None, per_epoch: int | None, *, done: int, epochs: int) -> Any:
    if progress is None:
        progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not progress:
        return _NoBar()
    from tqdm import tqdm

    if per_epoch is None:
        return tqdm(unit="batch")
    return tqdm(initial=done * per_epoch, total=max(done, epochs) * per_epoch, unit="batch")
