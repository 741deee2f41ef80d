"""A run's checkpoint: what `tg.save` writes, plus what only `fit` knows.

That is the history, the best weights so far, and the state of a loader's own generators.
"""

import os
from collections.abc import Sequence

import numpy as np

from ..checkpoint.contents import as_checkpoint_error, capture, restore
from ..checkpoint.file import FilePath, read, write
from ..core.conversion import Array
from ..nn import Module
from ..ops.random import Stream
from ..optim import Optimizer
from ..optim.lr_scheduler import CosineAnnealingLR, LinearLR, LRScheduler, OneCycleLR
from ..optim.optimizer import schedules_of
from ..optim.schedule import info_of, saved_like
from .history import EarlyStopping, History


def save_run(
    path: FilePath,
    model: Module,
    optimizer: Optimizer,
    history: History,
    stopping: EarlyStopping | None,
    generators: Sequence[Stream],
) -> None:
    contents = capture(model, optimizer)
    assert contents.training is not None
    contents.training["fit"] = {
        "history": history,
        "best": stopping and {"epoch": history.best_epoch, "weights": stopping.best_weights},
        "generators": [each.generator().bit_generator.state for each in generators],
    }
    write(path, contents)


def resume_run(
    path: FilePath,
    model: Module,
    optimizer: Optimizer,
    history: History,
    stopping: EarlyStopping | None,
    generators: Sequence[Stream],
) -> None:
    contents = read(path)
    with as_checkpoint_error(path):
        run = (contents.training or {}).get("fit")
        if run is None:
            raise ValueError(
                "tg.fit did not write it. Read it with tg.load, and give tg.fit a new file."
            )
        if run["history"].keys() != history.keys():
            raise ValueError(
                f"its run recorded {list(run['history'])}, but this one records {list(history)}. "
                "Resume with the same validation, metrics and scheduler."
            )
        history.update({name: list(map(float, values)) for name, values in run["history"].items()})
        if len({len(values) for values in history.values()}) > 1:
            raise ValueError("its history is damaged: the lists differ in length.")
        if (stopping is None) != (run["best"] is None):
            raise ValueError("only one of its run and this one has patience. Resume as it began.")
        if stopping is not None:
            history.best_epoch, stopping.best_weights = run["best"]["epoch"], run["best"]["weights"]
            _check_best(history, stopping.best_weights, contents.weights)
        states = run.get("generators", [])
        if len(states) != len(generators):
            raise ValueError(
                f"its run's loader had {len(states)} generator(s) of its own, but this one has "
                f"{len(generators)}. Resume as it began."
            )
        bits = [np.random.PCG64() for _ in states]
        for each, state in zip(bits, states, strict=True):
            each.state = state
    restore(contents, model, optimizer, path)
    for generator, each in zip(generators, bits, strict=True):
        generator.replace(np.random.Generator(each))


def _check_best(history: History, best: dict[str, Array] | None, latest: dict[str, Array]) -> None:
    """The best weights are loaded only when training ends, which is too late to find a fault."""

    def layout(weights: dict[str, Array]) -> dict[str, object]:
        return {key: (np.shape(value), np.asarray(value).dtype) for key, value in weights.items()}

    epoch = history.best_epoch
    if best is None and epoch is None:  # No loss has been finite.
        return
    is_in_run = type(epoch) is int and 0 <= epoch < history.epochs
    if best is None or not is_in_run or layout(best) != layout(latest):
        raise ValueError("its best epoch is damaged: the number or the weights do not fit the run.")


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
    if info_of(scheduler).is_new and length > left and (alike := saved_like(scheduler)):
        schedules_of(scheduler.optimizer).remove(alike[-1])
        scheduler.last_epoch = min(alike[-1].last_epoch, length)
        scheduler._compute_rates()  # noqa: SLF001


def holds_a_run(checkpoint: FilePath | None, resume: bool) -> bool:
    if checkpoint is None:
        if resume:
            raise ValueError("resume=True needs checkpoint=, the file to resume from.")
        return False
    exists = os.path.exists(checkpoint)
    if exists and not resume:
        raise FileExistsError(
            f"{checkpoint} exists. Pass resume=True to go on with its run, or delete it."
        )
    return exists
