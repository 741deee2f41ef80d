"""The optimisers and schedules that need more than a plain `step()`."""

import itertools
import math
from collections.abc import Callable
from typing import Any

from ..optim import LBFGS, Optimizer
from ..optim.lr_scheduler import (
    CosineAnnealingLR,
    LinearLR,
    LRScheduler,
    OneCycleLR,
    ReduceLROnPlateau,
)
from ..optim.optimizer import schedules_of
from ..optim.schedule import notes_of, saved_like


def check_stepping(
    optimizer: Optimizer, scheduler: LRScheduler | None, max_grad_norm: float | None
) -> None:
    if isinstance(optimizer, LBFGS) and max_grad_norm is not None:
        raise ValueError("LBFGS learns the curvature from true gradients. Leave max_grad_norm out.")
    if isinstance(scheduler, ReduceLROnPlateau) and scheduler.mode != "min":
        raise ValueError(
            'fit gives ReduceLROnPlateau a loss, so its mode must be "min". To watch a score, '
            "leave scheduler out and call its step(score) in on_epoch."
        )


def extend_schedule(scheduler: LRScheduler | None, epochs_left: int, per_epoch: int | None) -> None:
    """In a resumed run, let a schedule of a new length go on from where the saved one stopped.

    One that fits into the rest of the run was made for that rest, and starts from its beginning.
    """
    if isinstance(scheduler, OneCycleLR):
        length, left = scheduler.total_steps, epochs_left * (per_epoch or 0)
    elif isinstance(scheduler, CosineAnnealingLR):
        length, left = scheduler.T_max, epochs_left
    elif isinstance(scheduler, LinearLR):
        length, left = scheduler.total_iters, epochs_left
    else:
        return
    if notes_of(scheduler).is_new and length > left and (alike := saved_like(scheduler)):
        schedules_of(scheduler.optimizer).remove(alike[-1])
        scheduler.last_epoch = min(alike[-1].last_epoch, length)
        scheduler._compute_rates()  # noqa: SLF001


def check_cycle(scheduler: LRScheduler | None, steps: int) -> None:
    if isinstance(scheduler, OneCycleLR) and steps > scheduler.total_steps - scheduler.last_epoch:
        raise ValueError(
            f"OneCycleLR has {scheduler.total_steps - scheduler.last_epoch} step(s) left, but fit "
            f"steps it after each of {steps} batches. Make one with total_steps={steps}."
        )


def step_after_epoch(scheduler: LRScheduler, scores: dict[str, float]) -> None:
    if isinstance(scheduler, ReduceLROnPlateau):
        scheduler.step(scores.get("val_loss", scores["loss"]))
    elif not isinstance(scheduler, OneCycleLR):
        scheduler.step()


def searching(optimizer: LBFGS, differentiate: Callable[..., float]) -> Callable[..., float]:
    """A step on a batch, for which `differentiate` fills the gradients and gives the loss."""

    def step(*batch: Any) -> float:
        calls = itertools.count()

        def closure() -> float:
            is_trial = next(calls) > 0 and optimizer.param_groups[0]["line_search_fn"]
            try:
                return differentiate(*batch)
            except FloatingPointError:
                if not is_trial:
                    raise
                return math.inf  # The search went too far, and will turn back.

        return float(optimizer.step(closure))

    return step
