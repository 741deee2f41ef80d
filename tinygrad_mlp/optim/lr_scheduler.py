"""Learning-rate schedules. Each changes the rate that it finds, so they can be combined."""

import math
from collections.abc import Mapping
from typing import Any

from ..support.inputs.arguments import as_count
from .optimizer import Optimizer
from .options import Group, plain
from .schedules import roster, saving, spent

__all__ = ["CosineAnnealingLR", "LRScheduler", "StepLR"]


class LRScheduler:
    """The base class of schedules. A subclass sets its attributes first, and gives `get_lr`.

    `last_epoch` counts the calls of `step()`. It and any attribute that changes are saved and
    loaded with the optimiser by `tg.save` and `tg.load`, which know a schedule by its repr.
    """

    # A slot keeps the notes out of `vars`, from which reprs and state dicts are made.
    __slots__ = ("__dict__", "__weakref__", "_roster_notes")
    _roster_notes: roster.Notes

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a schedule needs an optimiser, not a {type(optimizer).__name__}.")
        last_epoch = as_count("last_epoch", last_epoch, least=-1)
        if last_epoch >= 0 and not all("initial_lr" in group for group in optimizer.param_groups):
            raise ValueError(
                "last_epoch resumes a schedule, but this optimiser has had none. Load its state "
                "first, or leave last_epoch out."
            )
        description, notes = repr(self), roster.notes_of(self)
        saving.note_attributes(self)
        self.optimizer = optimizer
        self.last_epoch = notes.first_epoch = last_epoch + 1
        loaded = roster.enrol(self, description)
        for group in optimizer.param_groups:
            group.setdefault("initial_lr", group["lr"])
        if last_epoch == -1 and loaded is not None:
            saving.resume_new(self, loaded)
        else:
            if last_epoch == -1 and type(self).__module__ != __name__:
                saving.warn_if_unclaimed(self, description)
            self._start()
            roster.note_rates(self)

    def get_lr(self) -> list[float]:
        """Each group's rate for epoch `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr.")

    def _start(self) -> None:
        self._set_rates()

    def _set_rates(self) -> None:
        for schedule in (self, *roster.made_for(self.optimizer)):
            roster.notes_of(schedule).later_rates = None  # To `get_lr`, the last are the current.
        for group, rate in zip(self.optimizer.param_groups, self.get_lr(), strict=True):
            group["lr"] = rate

    def step(self) -> None:
        """Move on by one epoch. Call it after `optimizer.step()`."""
        found, is_first = roster.current_rates(self.optimizer), not roster.has_run(self)
        roster.keep_enrolled(self)
        self.last_epoch += 1
        self._set_rates()
        if roster.note_rates(self):
            floor = self.eta_min if isinstance(self, CosineAnnealingLR) else 0.0
            spent.review_step(self.optimizer, found, floor, self if is_first else None)

    def get_last_lr(self) -> list[float]:
        """Each group's current rate or, if another schedule set that, the rate this one gave."""
        rates, notes = roster.current_rates(self.optimizer), roster.notes_of(self)
        # A subclass with its own `step` may call this there, to read the rates that it changes.
        if notes.later_rates == rates and type(self).step is LRScheduler.step:
            return list(notes.rates or rates)
        return rates

    @property
    def base_lrs(self) -> list[float]:
        """Each group's rate before any schedule changed it."""
        return [group.get("initial_lr") or group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        """The settings and `last_epoch`. The rates are in the optimiser's state dict."""
        return {key: value for key, value in vars(self).items() if key != "optimizer"}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        keys = self.state_dict()
        if missing := [key for key in keys if key not in state_dict]:
            raise ValueError(f"this is no state of {type(self).__name__}: it lacks {missing}.")
        vars(self).update({key: state_dict[key] for key in keys})
        roster.notes_of(self).rates = None

    def __repr__(self) -> str:
        settings = [
            f"{key}={value!r}"
            for key, value in vars(self).items()
            if key != "last_epoch" and isinstance(value, int | float | str)
        ]
        return f"{type(self).__name__}({', '.join(settings)})"


class StepLR(LRScheduler):
    """Multiply the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size = as_count("step_size", step_size)
        self.gamma = float(plain("gamma", gamma))
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        is_due = self.last_epoch > 0 and self.last_epoch % self.step_size == 0
        rates = roster.current_rates(self.optimizer)
        return [rate * self.gamma if is_due else rate for rate in rates]


class CosineAnnealingLR(LRScheduler):
    """Lower the rate to `eta_min` along half a cosine of `T_max` epochs. Then it rises again."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max = as_count("T_max", T_max)
        self.eta_min = float(plain("eta_min", eta_min))
        super().__init__(optimizer, last_epoch)

    def _start(self) -> None:
        """The rate that the schedule finds is its first."""

    def get_lr(self) -> list[float]:
        return [self._next_rate(group) for group in self.optimizer.param_groups]

    def _next_rate(self, group: Group) -> float:
        before, now = (
            (1 + math.cos(math.pi * epoch / self.T_max)) / 2
            for epoch in (self.last_epoch - 1, self.last_epoch)
        )
        rate: float = group["lr"]
        if (self.last_epoch - 1) % (2 * self.T_max) == self.T_max:  # At the bottom, `before` is 0.
            return rate + now * float(group.get("initial_lr", rate) - self.eta_min)
        return self.eta_min + (rate - self.eta_min) * now / before
