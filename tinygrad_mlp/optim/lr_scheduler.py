"""Learning-rate schedules. Those that multiply the rate by a factor are in `decays.py`."""

import copy
import inspect
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, SupportsFloat

from .decays import CosineAnnealingLR, ExponentialLR, LinearLR, MultiStepLR, StepLR
from .optimizer import Optimizer
from .options import as_fraction, as_non_negative, as_number, as_whole_number
from .schedule import (
    LRScheduler,
    SavedSchedule,
    current_rates,
    info_of,
    is_list,
    per_group,
)

__all__ = [
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "OneCycleLR",
    "ReduceLROnPlateau",
    "StepLR",
]


class LambdaLR(LRScheduler):
    """Set the rate to its first value times `lr_lambda(epoch)`. A list has one for each group.

    The functions are not saved: make the schedule with them again, and it resumes.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = per_group("lr_lambda", lr_lambda, optimizer)
        if not all(map(callable, self.lr_lambdas)):
            raise TypeError(f"lr_lambda must be a function of the epoch, not {lr_lambda!r}.")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        functions = per_group("lr_lambdas", self.lr_lambdas, self.optimizer)
        factors = [as_number("lr_lambda's result", each(self.last_epoch)) for each in functions]
        return [rate * factor for rate, factor in zip(self.base_lrs, factors, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        """As in PyTorch, it has None for a function, and the attributes of a callable object."""
        states = [
            None if inspect.isroutine(each) else copy.copy(getattr(each, "__dict__", None))
            for each in self.lr_lambdas
        ]
        return super().state_dict() | {"lr_lambdas": states}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if "lr_lambdas" not in state_dict:
            raise ValueError(f"this is no state of {type(self).__name__}: it lacks lr_lambdas.")
        states = per_group("the saved lr_lambdas", state_dict["lr_lambdas"], self.optimizer)
        super().load_state_dict({**state_dict, "lr_lambdas": self.lr_lambdas})
        for function, state in zip(self.lr_lambdas, states, strict=False):
            if state:
                vars(function).update(state)

    def _compute_rates(self) -> None:
        self._set_rates()

    def _picklable(self) -> LRScheduler | SavedSchedule:
        # Pickle finds code by its name, which "<lambda>" and "f.<locals>.g" do not allow.
        functions = [getattr(each, "func", each) for each in self.lr_lambdas]  # Of a partial.
        names = [getattr(each, "__qualname__", type(each).__qualname__) for each in functions]
        return (
            SavedSchedule(info_of(self).description, self.last_epoch)
            if "<" in "".join(names)
            else self
        )


class OneCycleLR(LRScheduler):
    """Raise the rate to `max_lr` and lower it again, in `total_steps`. Step it after each batch.

    It starts at `max_lr / div_factor`, peaks after the share `pct_start` of the steps, and ends
    `final_div_factor` times lower than it started. With `three_phase`, it first falls back to its
    start as fast as it rose. With `cycle_momentum`, the momentum or Adam's first beta goes the
    other way, from `max_momentum` to `base_momentum` and back.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self.max_lr = _numbers("max_lr", max_lr, optimizer)
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ValueError("OneCycleLR needs total_steps, or epochs and steps_per_epoch.")
            total_steps = as_whole_number("epochs", epochs) * as_whole_number(
                "steps_per_epoch", steps_per_epoch
            )
        self.total_steps = as_whole_number("total_steps", total_steps)
        self.pct_start = as_fraction("pct_start", pct_start)
        self.anneal_strategy = _one_of("anneal_strategy", anneal_strategy, "cos", "linear")
        self.cycle_momentum, self.three_phase = bool(cycle_momentum), bool(three_phase)
        if cycle_momentum and not optimizer.defaults.keys() & {"momentum", "betas"}:
            raise ValueError(
                f"{type(optimizer).__name__} has no momentum to cycle. Pass cycle_momentum=False."
            )
        limit = 1 if cycle_momentum and "betas" in optimizer.defaults else math.inf
        self.base_momentum = _numbers("base_momentum", base_momentum, optimizer, limit)
        self.max_momentum = _numbers("max_momentum", max_momentum, optimizer, limit)
        self.div_factor = float(as_non_negative("div_factor", div_factor))
        self.final_div_factor = float(as_non_negative("final_div_factor", final_div_factor))
        if 0 in (self.div_factor, self.final_div_factor):
            raise ValueError("div_factor and final_div_factor must be above 0.")
        if last_epoch != -1:
            self._check_groups(optimizer)
        super().__init__(optimizer, last_epoch)

    def _start(self) -> None:
        if self.last_epoch == 0:
            self._compute_rates()
        else:  # The loaded groups hold the levels.
            self._set_rates()

    def _compute_rates(self) -> None:
        # As in PyTorch, the groups hold the levels from here on.
        firsts = [peak / self.div_factor for peak in self.max_lr]
        self._write("max_lr", self.max_lr)
        self._write("initial_lr", firsts)
        self._write("min_lr", [first / self.final_div_factor for first in firsts])
        if self.cycle_momentum:
            self._write("max_momentum", self.max_momentum)
            self._write("base_momentum", self.base_momentum)
        self._set_rates()

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_steps:
            raise ValueError(
                f"OneCycleLR has taken all of its {self.total_steps} steps. Give it total_steps "
                "for the whole run: the epochs times the batches in each."
            )
        self._check_groups(self.optimizer)
        groups = self.optimizer.param_groups
        return [self._level(each["initial_lr"], each["max_lr"], each["min_lr"]) for each in groups]

    def _set_rates(self) -> None:
        super()._set_rates()
        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            top = group["max_momentum"]
            momentum = self._level(top, group["base_momentum"], top)
            if "betas" in self.optimizer.defaults:
                group["betas"] = (momentum, *group["betas"][1:])
            else:
                group["momentum"] = momentum

    def _level(self, first: float, peak: float, last: float) -> float:
        """The present value of something that goes through these three."""
        step, rise = self.last_epoch, self.pct_start * self.total_steps - 1
        back = [(2 * rise, first)] if self.three_phase else []
        corners = [(0.0, first), (rise, peak), *back, (self.total_steps - 1.0, last)]
        phases = list(itertools.pairwise(corners))
        (begin, old), (end, new) = next((p for p in phases if step <= p[1][0]), phases[-1])
        done = (step - begin) / (end - begin) if end > begin else 1.0
        if self.anneal_strategy == "cos":
            return new + (old - new) * (1 + math.cos(math.pi * done)) / 2
        return new + (old - new) * max(1 - done, 0)  # Going on would make the rate negative.

    def _check_groups(self, optimizer: Optimizer) -> None:
        keys = {"max_lr", "min_lr", *("max_momentum", "base_momentum") * self.cycle_momentum}
        if not all(group.keys() >= keys for group in optimizer.param_groups):
            raise ValueError(
                "OneCycleLR has not set up each parameter group. Add groups before making it, and "
                "load the optimiser's state before resuming it with last_epoch."
            )

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        is_pytorchs = "_schedule_phases" in state_dict  # It has few of the settings by name.
        state = {**self.state_dict(), **state_dict} if is_pytorchs else dict(state_dict)
        state.pop("_last_lr", None)  # It is computed again, together with the momentum.
        super().load_state_dict(state)

    def __repr__(self) -> str:
        return self._described_by(
            *("max_lr", "total_steps", "pct_start", "anneal_strategy", "cycle_momentum"),
            *("base_momentum", "max_momentum", "div_factor", "final_div_factor", "three_phase"),
        )


class ReduceLROnPlateau(LRScheduler):
    """Multiply the rate by `factor` once more than `patience` epochs in a row were no better.

    Call `step(value)` with a loss or, if `mode` is "max", a score. Better means by more than
    `threshold`: a share of the best value or, if `threshold_mode` is "abs", an amount. The
    `cooldown` epochs after a cut do not count. No cut goes below `min_lr` or is within `eps`.
    """

    _sets_initial_lr = False

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self.mode = _one_of("mode", mode, "min", "max")
        self.factor = float(as_non_negative("factor", factor, below=1))
        self.patience = as_whole_number("patience", patience, least=0)
        self.threshold = as_number("threshold", threshold)
        self.threshold_mode = _one_of("threshold_mode", threshold_mode, "rel", "abs")
        self.cooldown = as_whole_number("cooldown", cooldown, least=0)
        self.min_lrs = _numbers("min_lr", min_lr, optimizer)
        # For groups that are added later.
        self.default_min_lr = None if is_list(min_lr) else self.min_lrs[0]
        self.eps = float(as_non_negative("eps", eps))
        self.best = math.inf if mode == "min" else -math.inf
        self.num_bad_epochs = self.cooldown_counter = 0
        super().__init__(optimizer)

    def step(self, metrics: SupportsFloat | None = None) -> None:
        """Take in an epoch's loss or score, as a number or a Tensor."""
        if metrics is None:
            raise TypeError("ReduceLROnPlateau needs the value to watch: call step(loss).")
        value, _ = as_number("the value to watch", metrics), self._floors()
        if self._is_better(value):
            self.best, self.num_bad_epochs = value, 0
        else:
            self.num_bad_epochs += 1
        if self.cooldown_counter > 0:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        super().step()
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0

    def get_lr(self) -> list[float]:
        rates = current_rates(self.optimizer)
        if self.num_bad_epochs <= self.patience:
            return rates
        cuts = map(max, [rate * self.factor for rate in rates], self._floors())
        return [cut if old - cut > self.eps else old for old, cut in zip(rates, cuts, strict=True)]

    def _is_better(self, value: float) -> bool:
        change = -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + change) if self.threshold_mode == "rel" else self.best + change
        return value < bar if self.mode == "min" else value > bar

    def _floors(self) -> list[float]:
        fits = len(self.min_lrs) == len(self.optimizer.param_groups)
        floors = self.min_lrs if fits or self.default_min_lr is None else self.default_min_lr
        return per_group("min_lrs", floors, self.optimizer)

    def __repr__(self) -> str:
        # One floor is named as one, so that the description outlasts the adding of a group.
        floor = "min_lrs" if self.default_min_lr is None else "default_min_lr"
        return self._described_by(
            "mode", "factor", "patience", "threshold", "threshold_mode", "cooldown", floor, "eps"
        )


def _numbers(name: str, value: Any, optimizer: Optimizer, below: float = math.inf) -> list[float]:
    return [float(as_non_negative(name, each, below)) for each in per_group(name, value, optimizer)]


def _one_of(name: str, value: str, first: str, second: str) -> str:
    if value not in (first, second):
        raise ValueError(f'{name} must be "{first}" or "{second}", not {value!r}.')
    return str(value)
