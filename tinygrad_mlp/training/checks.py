"""What `fit` makes sure of before it trains."""

import contextlib
from collections.abc import Iterator
from typing import Any

from ..core.errors import warn
from ..nn.module import Module, method_of
from ..optim import LBFGS, Optimizer
from ..optim.lr_scheduler import CosineAnnealingLR, LRScheduler, OneCycleLR, ReduceLROnPlateau
from ..optim.optimizer import parameters_of
from ..optim.options import as_non_negative


def check_parts(
    model: Any, loss: Any, optimizer: Any, scheduler: Any, on_epoch: Any, max_grad_norm: Any
) -> None:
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
    if max_grad_norm is not None and as_non_negative("max_grad_norm", max_grad_norm) == 0:
        raise ValueError("max_grad_norm=0 would stop all learning. Use None for no clipping.")
    if isinstance(optimizer, LBFGS) and max_grad_norm is not None:
        raise ValueError("LBFGS learns the curvature from true gradients. Leave max_grad_norm out.")
    if isinstance(scheduler, ReduceLROnPlateau) and scheduler.mode != "min":
        raise ValueError(
            'fit gives ReduceLROnPlateau a loss, so its mode must be "min". To watch a score, '
            "leave scheduler out and call its step(score) in on_epoch."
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


def check_rate(optimizer: Optimizer, scheduler: LRScheduler | None) -> None:
    """Warn of an epoch at a rate of 0, except at the start of a warm-up or a cosine's bottom."""
    if scheduler and (scheduler.last_epoch == 0 or isinstance(scheduler, CosineAnnealingLR)):
        return
    if all(group.get("lr") == 0 and group.get("initial_lr") for group in optimizer.param_groups):
        warn(
            "a schedule has lowered the learning rate to 0, so nothing will be learned. Make the "
            'schedule longer, set "lr" in optimizer.param_groups again, or make a new optimiser.'
        )


def check_cycle(scheduler: LRScheduler | None, steps: int) -> None:
    if isinstance(scheduler, OneCycleLR) and steps > scheduler.total_steps - scheduler.last_epoch:
        raise ValueError(
            f"OneCycleLR has {scheduler.total_steps - scheduler.last_epoch} step(s) left, but fit "
            f"steps it after each of {steps} batches. Make one with total_steps={steps}."
        )


@contextlib.contextmanager
def explaining_inputs() -> Iterator[None]:
    """If Python refuses the arguments of `forward`, say where they came from."""
    try:
        yield
    except TypeError as error:
        if ".forward() " in str(error):
            error.add_note(
                "The model gets every part of a batch but the target, which is the last unless y "
                "names it. Leave extra parts out, also of validation batches. Weights go in "
                "validation=(x, y, weights), or in all batches at the position sample_weight."
            )
        raise
