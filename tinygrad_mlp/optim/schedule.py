"""What all schedules share: stepping, state dicts, and a place in their optimiser's list."""

# ruff: noqa: SLF001  (A schedule reads its optimiser's list, and the other schedules in it.)

import inspect
import io
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from ..core.tensor import Tensor
from ..ops.arguments import as_count
from ..ops.slots import is_computed
from .optimizer import Optimizer
from .options import Group, as_number

BUILT_IN_MODULES = (f"{__package__}.decays", f"{__package__}.lr_scheduler")
_RATE_KEYS = {"base_lrs": "initial_lr", "_last_lr": "lr"}  # In a state dict, and in a group.


@dataclass
class SavedSchedule:
    """Stands in the optimiser's list for a schedule that was loaded, until that is made."""

    description: str
    last_epoch: int

    def resume(self, schedule: "LRScheduler") -> None:
        schedule.last_epoch = self.last_epoch


@dataclass
class ScheduleInfo:
    """What the library tracks of a schedule, kept out of its repr and state dict."""

    description: str = ""  # Its repr when it was made, by which a checkpoint knows it.
    originals: dict[str, Any] = field(default_factory=dict)  # Its attributes then.
    fingerprints: dict[str, bytes | None] = field(default_factory=dict)  # Theirs then.
    is_new: bool = True  # Neither stepped nor loaded.
    rates: list[float] | None = None  # Those that it last gave.


class LRScheduler:
    """The base class of schedules. A subclass sets its attributes first, and gives `get_lr`.

    `last_epoch` counts the calls of `step()`. It and any attribute that changes are saved and
    loaded with the optimiser by `tg.save` and `tg.load`, which know a schedule by its repr.
    """

    __slots__ = ("__dict__", "__weakref__", "_schedule_info")
    _sets_initial_lr = True

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        groups = groups_of(optimizer)
        last_epoch = as_count("last_epoch", last_epoch, least=-1)
        if last_epoch >= 0 and not all("initial_lr" in group for group in groups):
            raise ValueError(
                "last_epoch resumes a schedule, but this optimiser has had none. Load its state "
                "first, or leave last_epoch out."
            )
        originals = attributes_of(self)
        fingerprints = {name: fingerprint(value) for name, value in originals.items()}
        self._schedule_info = ScheduleInfo(repr(self), originals, fingerprints)
        self.optimizer = optimizer
        self.last_epoch = last_epoch + 1
        for group in groups if self._sets_initial_lr else ():
            group.setdefault("initial_lr", group["lr"])
        saved = self._find_saved()
        if saved is not None and last_epoch == -1:
            saved.resume(self)  # It may raise, and then `saved` stays for another schedule.
            self._register(saved)
        else:
            self._register(saved)
            self._start()

    def get_lr(self) -> list[float]:
        """Each group's rate for epoch `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr.")

    def step(self) -> None:
        """Move on by one epoch. Call it after `optimizer.step()`."""
        info, schedules = info_of(self), self.optimizer._schedules
        if not any(each is self for each in schedules):  # It was replaced, or copied.
            placeholder = SavedSchedule(info.description, self.last_epoch)
            schedules[:] = [self, *(each for each in schedules if each != placeholder)]
        if info.is_new:
            self._before_first_step()
        self.last_epoch += 1
        try:
            self._set_rates()
        except BaseException:
            self.last_epoch -= 1
            raise
        info.is_new = self.optimizer._has_loaded_rates = False

    def get_last_lr(self) -> list[float]:
        """Each group's current rate or, if another schedule set that, the rate this one gave."""
        rates = current_rates(self.optimizer)
        is_anothers = any(info_of(other).rates == rates for other in self._others())
        # A subclass with its own `step` may call this there, to read the rates that it changes.
        if is_anothers and type(self).step is LRScheduler.step:
            return list(info_of(self).rates or rates)
        return rates

    @property
    def base_lrs(self) -> list[float]:
        """Each group's rate before any schedule changed it."""
        return [group.get("initial_lr") or group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        """The settings, `last_epoch`, and the first and current rates under PyTorch's names."""
        rates = {"base_lrs": self.base_lrs, "_last_lr": current_rates(self.optimizer)}
        return {**rates, **attributes_of(self), "last_epoch": self.last_epoch}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Resume, at the saved rates. If the optimiser has just been loaded, its rates stay."""
        keys = [key for key in self.state_dict() if key in vars(self) or key not in _RATE_KEYS]
        if missing := [key for key in keys if key not in state_dict]:
            raise ValueError(f"this is no state of {type(self).__name__}: it lacks {missing}.")
        is_alone = not self.optimizer._has_loaded_rates
        rates = {
            option: [as_number(key, x) for x in per_group(key, state_dict[key], self.optimizer)]
            for key, option in _RATE_KEYS.items()
            if is_alone and key in state_dict
        }
        vars(self).update({key: state_dict[key] for key in keys})
        info_of(self).is_new, info_of(self).rates = False, None
        for option, values in rates.items():
            if option == "lr" or self._sets_initial_lr:
                self._write(option, values)
        if is_alone and "lr" not in rates:
            self._compute_rates()

    def _start(self) -> None:
        """Set the rates of the first epoch."""
        self._set_rates()

    def _before_first_step(self) -> None:
        """Raise if the rates that it finds now are of no use."""

    def _compute_rates(self) -> None:
        """Set the rates from the settings and `last_epoch` alone, if there is a formula for it."""

    def _set_rates(self) -> None:
        info_of(self).rates = None  # To `get_lr`, the last rates are the current ones.
        self._write_rates(self.get_lr())

    def _write_rates(self, rates: list[float]) -> None:
        found = current_rates(self.optimizer)
        self._write("lr", rates)
        rates = current_rates(self.optimizer)
        if all(issubclass(type(rate), Real) for rate in rates):  # `jit`'s must not outlive a trace.
            info_of(self).rates = rates
            self.optimizer._has_loaded_rates &= bool(rates == found)

    def _write(self, option: str, values: list[float]) -> None:
        for group, value in list(zip(self.optimizer.param_groups, values, strict=True)):
            group[option] = value

    def _others(self) -> list["LRScheduler"]:
        made = [each for each in self.optimizer._schedules if isinstance(each, LRScheduler)]
        return [each for each in made if each is not self]

    def _find_saved(self) -> SavedSchedule | None:
        """What a loaded file left in the optimiser's list for this schedule."""
        description, alike = info_of(self).description, saved_like(self)
        for saved in self.optimizer._schedules:
            if isinstance(saved, SavedSchedule) and saved.description == description:
                return saved
        # A user's schedule may have taken a setting from the loaded rate, and so look new.
        is_starting = self.last_epoch == 0 and self.optimizer._has_loaded_rates
        if alike and is_starting and not is_built_in(self):
            raise ValueError(
                f"{description} would start from its beginning, because the loaded file has "
                f"{alike[0].description}. Make the schedule before calling tg.load: with the same "
                "settings it resumes, and with others it starts afresh."
            )
        return None

    def _register(self, saved: SavedSchedule | None) -> None:
        """Join the optimiser's list: in the place of `saved`, or of equal ones that have run."""
        schedules, description = self.optimizer._schedules, info_of(self).description
        if saved is not None:
            schedules[schedules.index(saved)] = self
            return
        for other in self._others():
            if info_of(other).description == description and not info_of(other).is_new:
                schedules.remove(other)
        schedules.append(self)

    def _picklable(self) -> "LRScheduler | SavedSchedule":
        return self

    def _described_by(self, *names: str) -> str:
        settings = [f"{name}={vars(self)[name]!r}" for name in names]
        return f"{type(self).__name__}({', '.join(settings)})"

    def __repr__(self) -> str:
        simple = [key for key, value in vars(self).items() if isinstance(value, int | float | str)]
        return self._described_by(*(key for key in simple if key != "last_epoch"))


def info_of(schedule: LRScheduler) -> ScheduleInfo:
    if not hasattr(schedule, "_schedule_info"):  # A subclass need not call `super().__init__`.
        schedule._schedule_info = ScheduleInfo(repr(schedule))
    return schedule._schedule_info


def saved_like(schedule: LRScheduler) -> list[SavedSchedule]:
    """The loaded schedules of this one's class that nothing has resumed."""
    saved = [each for each in schedule.optimizer._schedules if isinstance(each, SavedSchedule)]
    return [each for each in saved if each.description.startswith(f"{type(schedule).__name__}(")]


def is_built_in(schedule: LRScheduler) -> bool:
    """Whether its rates follow our formula, which a subclass's `get_lr` need not."""
    return type(schedule).get_lr.__module__ in BUILT_IN_MODULES


def attributes_of(schedule: LRScheduler) -> dict[str, Any]:
    items = vars(schedule).items()
    return {name: value for name, value in items if name not in ("optimizer", "last_epoch")}


def current_rates(optimizer: Optimizer) -> list[float]:
    return [group["lr"] for group in optimizer.param_groups]


def groups_of(optimizer: Optimizer) -> list[Group]:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"a schedule needs an optimiser, not a {type(optimizer).__name__}.")
    return optimizer.param_groups


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def per_group(name: str, value: Any, optimizer: Optimizer) -> list[Any]:
    count = len(groups_of(optimizer))
    if not is_list(value):
        return [value] * count
    if len(value) != count:
        raise ValueError(
            f"{name} has {len(value)} item(s), but the optimiser has {count} parameter group(s). "
            "Give one for each."
        )
    return list(value)


class _Inspector(pickle.Pickler):
    """Sees inside objects of any class. What it writes is only compared, never loaded."""

    def persistent_id(self, obj: Any) -> str | None:
        is_code = inspect.isroutine(obj) or inspect.isclass(obj) or inspect.ismodule(obj)
        is_model = hasattr(type(obj), "named_parameters")
        is_parameter = isinstance(obj, Tensor) and obj.requires_grad and not is_computed(obj)
        is_saved_apart = is_model or is_parameter or isinstance(obj, Optimizer | LRScheduler)
        return "not the schedule's" if is_code or is_saved_apart else None


def fingerprint(value: Any) -> bytes | None:
    """Bytes that change when `value` does, or None if it cannot be seen into."""
    file = io.BytesIO()
    try:
        _Inspector(file).dump(value)
    except Exception:  # A class may refuse in any way that it likes.
        return None
    return file.getvalue()
