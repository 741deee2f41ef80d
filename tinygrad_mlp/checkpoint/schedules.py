"""An optimiser's schedules in a checkpoint: a list of records under each description.

An attribute that has changed since the schedule was made is state, and is restored. The others are
settings, for which the program that resumes has the last word. Equal schedules resume in the order
in which they are made.

A record has `last_epoch`, and all or none of these: the `rates` last given, or null; the encoded
`attributes`; the names of those that `changed`; and which of those were changed `in_place`.
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..nn.rehearsal import refill
from ..ops.trees import leaves
from ..optim.lr_scheduler import LambdaLR
from ..optim.optimizer import Optimizer, schedules_of
from ..optim.schedule import (
    BUILT_IN_MODULES,
    LRScheduler,
    SavedSchedule,
    attributes_of,
    current_rates,
    fingerprint,
    info_of,
    is_built_in,
)
from .file import CheckpointError
from .values import decode, encode

Record = dict[str, Any]


@dataclass(eq=False)
class _Loaded(SavedSchedule):
    record: Record

    def resume(self, schedule: LRScheduler) -> None:
        """For a schedule that is made after the load, inside its `__init__`."""
        _check(schedule, self.record)
        own, changed = attributes_of(schedule), self.record.get("changed", ())
        # Its `__init__` may yet overwrite an attribute, or have computed one from the loaded rates.
        if doubtful := [
            name
            for name, value in _values(self.record).items()
            if name not in own or (name not in changed and not _are_equal(own[name], value))
        ]:
            raise CheckpointError(
                f"{type(schedule).__name__} cannot resume as it was saved: its "
                f"{', '.join(doubtful)} had another value then, or is set after super().__init__. "
                "Make the schedule before calling tg.load."
            )
        _restore(schedule, self.record)


def records_of(optimizer: Optimizer) -> dict[str, list[Record]]:
    schedules, records = defaultdict(list), {}
    for each in schedules_of(optimizer):
        description = (info_of(each) if isinstance(each, LRScheduler) else each).description
        schedules[description].append(each)
    for description, equals in schedules.items():
        # Running a notebook's cell twice leaves an unused schedule before the one that runs.
        is_new = [isinstance(each, LRScheduler) and info_of(each).is_new for each in equals]
        used = equals if all(is_new) else equals[is_new.index(False) :]
        records[description] = list(map(_record, used))
    return records


def stage_schedules(optimizer: Optimizer, training: Mapping[str, Any]) -> Callable[[], None]:
    """Check the records, and return the function that loads them, after the optimiser."""
    saved = {name: [{"last_epoch": epoch}] for name, epoch in training["schedules"].items()}
    saved |= training.get("schedule_records", {})
    made = [each for each in schedules_of(optimizer) if isinstance(each, LRScheduler)]
    pairs: list[tuple[LRScheduler, Record]] = []
    waiting = []
    for description, unchecked in saved.items():
        records = list(map(_checked, unchecked))
        equals = [each for each in made if info_of(each).description == description]
        records = [records[0]] * (len(equals) - len(records)) + records  # They may share one.
        pairs += zip(equals, records, strict=False)
        waiting += [_Loaded(description, x["last_epoch"], x) for x in records[len(equals) :]]
    for pair in pairs:
        _check(*pair)

    def load() -> None:
        schedules_of(optimizer)[:] = [*made, *waiting]
        for pair in pairs:
            _restore(*pair)
        for each in made:  # Loading has replaced the first rates of those that the file lacks.
            if info_of(each).is_new and each.last_epoch == 0 and is_built_in(each):
                each._start()  # noqa: SLF001

    return load


def _record(schedule: LRScheduler | SavedSchedule) -> Record:
    if isinstance(schedule, _Loaded):
        return schedule.record
    if isinstance(schedule, SavedSchedule):
        return {"last_epoch": schedule.last_epoch}
    info, changed, attributes = info_of(schedule), _changed(schedule), {}
    for name, value in attributes_of(schedule).items():
        with contextlib.suppress(TypeError, RecursionError):  # Loading raises, if it was state.
            encoded = encode(value, name)
            is_trained = any(getattr(leaf, "requires_grad", False) for leaf in leaves(value))
            if type(decode(encoded)) is type(value) and not is_trained:
                attributes[name] = encoded
    return {
        "last_epoch": schedule.last_epoch,
        "rates": info.rates and list(map(float, info.rates)),
        "attributes": attributes,
        "changed": changed,
        "in_place": [name for name in changed if vars(schedule)[name] is info.originals.get(name)],
    }


def _checked(record: Record) -> Record:
    """Raise now whatever a damaged record would raise in loading."""
    if type(epoch := record["last_epoch"]) is not int or epoch < -1:
        raise TypeError(f"a schedule's last_epoch is {epoch!r}")
    if record.keys() == {"last_epoch"}:
        return record
    if reserved := _values(record).keys() & {"optimizer", "last_epoch"}:
        raise KeyError(*reserved)
    names = {key: record[key] for key in ("changed", "in_place")}
    if not all(type(x) is list and all(type(name) is str for name in x) for x in names.values()):
        raise TypeError(f"a schedule's record has {names}")
    rates = None if record["rates"] is None else list(map(float, record["rates"]))
    return {"last_epoch": epoch, "rates": rates, "attributes": record["attributes"], **names}


def _check(schedule: LRScheduler, record: Record) -> None:
    values, name = _values(record), type(schedule).__name__
    if type(schedule).__module__ in BUILT_IN_MODULES:  # Our schedules' numbers stay numbers.
        for key in (*values, *record.get("changed", ())):
            if isinstance(vars(schedule).get(key), Real) and not isinstance(values.get(key), Real):
                raise ValueError(f"the record of {name} is damaged: its {key} is no number.")
    # If the file does not say what changed, only what has changed here is known to be state.
    seen = [key for key in _changed(schedule) if info_of(schedule).fingerprints.get(key)]
    if lost := [key for key in record.get("changed", seen) if key not in values]:
        raise CheckpointError(
            f"{name} cannot resume without its {', '.join(lost)}, which the file does not hold. "
            "Keep a schedule's state in numbers, text, arrays, lists, tuples, sets and dicts, and "
            "other objects outside it. To go on from this file, load only the model."
        )


def _restore(schedule: LRScheduler, record: Record) -> None:
    values, info = _values(record), info_of(schedule)
    for name in values.keys() & {*record.get("changed", ()), *_changed(schedule)}:
        # What was changed in place may be shared, as a list that the loop adds losses to is.
        if not (name in record["in_place"] and _refilled(vars(schedule).get(name), values[name])):
            vars(schedule)[name] = values[name]
    schedule.last_epoch = record["last_epoch"]
    info.rates, info.is_new = record.get("rates"), False
    has_run_out = not any(current_rates(schedule.optimizer)) and not any(info.rates or ())
    is_lambda = isinstance(schedule, LambdaLR) and is_built_in(schedule)
    if is_lambda and has_run_out:  # This program's function may last longer.
        schedule._compute_rates()  # noqa: SLF001


def _values(record: Record) -> dict[str, Any]:
    return {name: decode(value) for name, value in record.get("attributes", {}).items()}


def _changed(schedule: LRScheduler) -> list[str]:
    before = info_of(schedule).fingerprints
    now = {name: fingerprint(value) for name, value in attributes_of(schedule).items()}
    return [name for name in now if now[name] is None or now[name] != before.get(name)]


def _are_equal(first: Any, second: Any) -> bool:
    first, second = leaves(first), leaves(second)
    return len(first) == len(second) and all(map(np.array_equal, first, second))


def _refilled(old: Any, new: Any) -> bool:
    """Give `old` the contents of `new`, if it is a container of the same kind."""
    if type(old) is type(new) and isinstance(new, list | set | dict):
        refill(old, new if isinstance(new, dict) else list(new))
        return True
    is_writable = type(old) is type(new) is np.ndarray and old.flags.writeable
    if is_writable and (old.shape, old.dtype) == (new.shape, new.dtype):
        old[...] = new
        return True
    return False
