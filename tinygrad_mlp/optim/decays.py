"""The schedules that multiply the rate that they find, so that they can be combined."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from ..ops.arguments import as_count
from .optimizer import Optimizer
from .options import as_fraction, as_non_negative, as_whole_number
from .schedule import LRScheduler, current_rates, info_of, is_built_in


class _Decay(LRScheduler):
    """A schedule that is one formula: the factor between the rates of any two epochs.

    A step applies it to the rate that it finds, which keeps the work of other schedules and of the
    user. Applied to the first rate, it gives the rate of any epoch from the settings alone.
    """

    # Whether `last_epoch=n` applies the next epoch's factor at once. Each class follows PyTorch's.
    _steps_when_resumed = False

    def _factor(self, start: int, end: int) -> float:
        """What the rate is multiplied by from epoch `start` to `end`. -1 is before the first."""
        raise NotImplementedError

    def _floor(self) -> float:
        """The factor applies to the part of the rate above this."""
        return 0.0

    def _scaled(self, rates: list[float], start: int) -> list[float]:
        floor, factor = self._floor(), self._factor(start, self.last_epoch)
        return rates if factor == 1 else [floor + (rate - floor) * factor for rate in rates]

    def get_lr(self) -> list[float]:
        return self._scaled(current_rates(self.optimizer), self.last_epoch - 1)

    def _compute_rates(self) -> None:
        if is_built_in(self):
            self._write_rates(self._scaled(self.base_lrs, -1))

    def _start(self) -> None:
        others = self._others()
        is_warming_up = bool(others) and info_of(others[-1]).is_new  # It may start from 0.
        if self._has_no_rate_left() and not is_warming_up:  # An earlier schedule ran out.
            self._compute_rates()
        elif self.last_epoch == 0 or self._steps_when_resumed:
            self._set_rates()

    def _before_first_step(self) -> None:
        if self._has_no_rate_left():
            is_late = any(other.last_epoch > self.last_epoch + 1 for other in self._others()[-1:])
            if is_late or self.optimizer._has_loaded_rates:  # noqa: SLF001
                raise ValueError(
                    f"{self!r} has no rate to lower: an earlier schedule ran out after this one "
                    "was made. Make it when that one has ended, or after loading the optimiser."
                )

    def _has_no_rate_left(self) -> bool:
        """Whether each group is at 0 or the floor, although the formula gives more."""
        is_down = all(rate in (0, self._floor()) for rate in current_rates(self.optimizer))
        return (
            is_down and is_built_in(self) and max(self._scaled(self.base_lrs, -1)) > self._floor()
        )


class StepLR(_Decay):
    """Multiply the rate by `gamma` every `step_size` epochs."""

    _steps_when_resumed = True

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size = as_count("step_size", step_size)
        self.gamma = float(as_non_negative("gamma", gamma))
        super().__init__(optimizer, last_epoch)

    def _factor(self, start: int, end: int) -> float:
        return self.gamma ** (end // self.step_size - max(start, 0) // self.step_size)


class MultiStepLR(_Decay):
    """Multiply the rate by `gamma` at each epoch in `milestones`, as often as it is listed."""

    _steps_when_resumed = True

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        if not isinstance(milestones, Iterable):
            raise TypeError(f"milestones must be a list of epochs, not {milestones!r}.")
        self.milestones = Counter(
            as_whole_number("a milestone", epoch, least=0) for epoch in milestones
        )
        self.gamma = float(as_non_negative("gamma", gamma))
        super().__init__(optimizer, last_epoch)

    def _factor(self, start: int, end: int) -> float:
        passed = [count for epoch, count in self.milestones.items() if start < epoch <= end]
        return self.gamma ** sum(passed)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if "milestones" in state_dict:  # JSON turns the epochs into text.
            counts = {int(epoch): n for epoch, n in state_dict["milestones"].items()}
            state_dict = {**state_dict, "milestones": Counter(counts)}
        super().load_state_dict(state_dict)

    def __repr__(self) -> str:
        epochs = sorted(self.milestones.elements())
        return f"{type(self).__name__}(milestones={epochs}, gamma={self.gamma!r})"


class ExponentialLR(_Decay):
    """Multiply the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = float(as_non_negative("gamma", gamma))
        super().__init__(optimizer, last_epoch)

    def _factor(self, start: int, end: int) -> float:
        return math.pow(self.gamma, end - max(start, 0))


class LinearLR(_Decay):
    """Scale the rate by a factor that goes from `start_factor` to `end_factor` in equal steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self.start_factor = as_fraction("start_factor", start_factor)
        if self.start_factor == 0:
            raise ValueError("start_factor must be above 0. To start from 0, use LambdaLR.")
        self.end_factor = as_fraction("end_factor", end_factor)
        self.total_iters = as_whole_number("total_iters", total_iters, least=0)
        super().__init__(optimizer, last_epoch)

    def _factor(self, start: int, end: int) -> float:
        if start >= self.total_iters:
            return 1.0
        if end == 0 or self.total_iters == 0:
            return self.start_factor
        before, now = (
            (self.total_iters - done) * self.start_factor + done * self.end_factor
            for done in (start, min(end, self.total_iters))
        )
        return now / (self.total_iters if start < 0 else before)


class CosineAnnealingLR(_Decay):
    """Lower the rate to `eta_min` along half a cosine of `T_max` epochs. Then it rises again."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max = as_count("T_max", T_max)
        self.eta_min = float(as_non_negative("eta_min", eta_min))
        super().__init__(optimizer, last_epoch)

    @property
    def T_max(self) -> int:
        """Raise it to extend a run, even one that has reached `eta_min`."""
        length: int = vars(self)["T_max"]
        return length

    @T_max.setter
    def T_max(self, length: int) -> None:
        has_ended = "optimizer" in vars(self) and self._height(self.last_epoch) == 0
        vars(self)["T_max"] = length
        if has_ended and self._has_no_rate_left():
            self._compute_rates()

    def _floor(self) -> float:
        return self.eta_min

    def _height(self, epoch: int) -> float:
        return (1 + math.cos(math.pi * max(epoch, 0) / self.T_max)) / 2

    def _factor(self, start: int, end: int) -> float:
        return self._height(end) / self._height(start)

    def get_lr(self) -> list[float]:
        if self._height(self.last_epoch - 1) > 0:
            return super().get_lr()
        # No factor leads up from the bottom, so the rise is added.
        rises = [(base - self.eta_min) * self._height(self.last_epoch) for base in self.base_lrs]
        return [sum(pair) for pair in zip(current_rates(self.optimizer), rises, strict=True)]
