"""What `fit` makes sure of before the first step."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.errors import warn
from ..nn.module import Module, method_of
from ..ops.modes import no_grad
from ..ops.random import preserved_random_state
from ..optim.optimizer import Optimizer, parameters_of
from .evaluation import in_mode
from .inputs import Batch, Samples, Source
from .inputs.samples import tensors_for


def check_parts(model: Any, loss: Any, optimizer: Any, scheduler: Any, on_epoch: Any) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"model must be an nn.Module, not a {type(model).__name__}.")
    if not callable(loss) or isinstance(loss, type):
        raise TypeError(
            f"loss must be a function such as F.mse_loss or nn.MSELoss(), not {loss!r}."
        )
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            f"optimizer must be one such as optim.Adam(model.parameters()), not {optimizer!r}."
        )
    trained = set(method_of(model, "parameters")()).intersection(parameters_of(optimizer))
    if not any(parameter.requires_grad for parameter in trained):
        raise ValueError(
            "the optimiser holds no trainable parameter of this model. Build it from this model's "
            "parameters(), and leave some of them unfrozen."
        )
    _check_coverage(model, optimizer)
    if on_epoch is not None and not callable(on_epoch):
        raise TypeError(f"on_epoch must be a function of the history, not {on_epoch!r}.")
    if scheduler is not None and getattr(scheduler, "optimizer", None) is not optimizer:
        raise ValueError(
            "scheduler must be one schedule, made for this optimiser. Step any other in on_epoch."
        )


def _check_coverage(model: Module, optimizer: Optimizer) -> None:
    held = set(parameters_of(optimizer))
    lacking = [name for name, p in model.named_parameters() if p.requires_grad and p not in held]
    if lacking:
        more = f" and {len(lacking) - 3} more" * (len(lacking) > 3)
        warn(
            f"the optimiser lacks the trainable parameter(s) {', '.join(lacking[:3])}{more}, which "
            "will never move. If a layer was added or replaced, make the optimiser again. If they "
            "are meant to stay, freeze them with .requires_grad_(False)."
        )


def check_rate(optimizer: Optimizer) -> None:
    """For a run with no schedule, which would raise the rate again."""
    if all(group.get("lr") == 0 and group.get("initial_lr") for group in optimizer.param_groups):
        warn(
            "an earlier schedule has lowered the learning rate to 0, so nothing will be learned. "
            'Set "lr" in optimizer.param_groups again, or make a new optimiser.'
        )


def try_validation(
    model: Module, training: Source, held_out: Source, loss: Callable[..., Any]
) -> None:
    """Rows of another shape may be meant, as longer sequences are. If not, say so at once."""

    @no_grad()
    def score(batch: Batch) -> None:
        with in_mode(model, training=False):
            loss(batch.run(model), *tensors_for(model, batch.targets)).item()

    if not (isinstance(training, Samples) and isinstance(held_out, Samples)):
        with preserved_random_state(), np.errstate(all="ignore"):
            try:
                score(held_out.survey()[0])
            except Exception as error:
                error.add_note("This came from trying the validation data, before any training.")
                raise
        return
    own, other = ([x.shape[1:] for x in each.data.arrays] for each in (training, held_out))
    try:
        if own[: len(other)] != other:
            score(held_out.data.take(held_out.rows[:2]))
    except ValueError as error:
        if own == other[: len(own)]:  # Only the weights are new.
            raise
        x, y = held_out.data.inputs, held_out.data.targets[0]
        raise ValueError(
            f"validation x and y have shapes {', '.join(str(each.shape) for each in x)} and "
            f"{y.shape}, and their rows are not shaped like the training rows: {error}"
        ) from error
