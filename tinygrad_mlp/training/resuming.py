"""A run's checkpoint: what `tg.save` writes, plus the history and the best weights so far."""

from ..checkpoint.contents import blaming, capture, restore
from ..checkpoint.file import FilePath, read, write
from ..nn import Module
from ..optim import Optimizer
from .history import EarlyStopping, History


def save_run(
    path: FilePath,
    model: Module,
    optimizer: Optimizer,
    history: History,
    stopping: EarlyStopping | None,
) -> None:
    contents = capture(model, optimizer)
    assert contents.training is not None
    contents.training["fit"] = {
        "history": history,
        "best": stopping and {"epoch": history.best_epoch, "weights": stopping.best_weights},
    }
    write(path, contents)


def resume_run(
    path: FilePath,
    model: Module,
    optimizer: Optimizer,
    history: History,
    stopping: EarlyStopping | None,
) -> None:
    contents = read(path)
    with blaming(path):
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
        if (stopping is None) != (run["best"] is None):
            raise ValueError("only one of its run and this one has patience. Resume as it began.")
        if stopping is not None:
            history.best_epoch, stopping.best_weights = run["best"]["epoch"], run["best"]["weights"]
    restore(contents, model, optimizer, path)
