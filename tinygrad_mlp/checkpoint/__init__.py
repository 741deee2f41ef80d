"""Models and training runs in safetensors files."""

from ..nn import Module
from ..optim import Optimizer
from .contents import capture, restore
from .file import CheckpointError, FilePath, read, write

__all__ = ["CheckpointError", "load", "save"]


def save(path: FilePath, model: Module, optimizer: Optimizer | None = None) -> None:
    """Write the model's state to a safetensors file, which PyTorch can load too.

    With `optimizer`, the file also holds its state, its schedules' positions and the random
    state: all that a run needs to go on exactly. A file already at `path` stays whole until the
    new one is.
    """
    write(path, capture(model, optimizer))


def load(path: FilePath, model: Module, optimizer: Optimizer | None = None) -> None:
    """Fill `model` from a safetensors file, written by `tg.save` or from a PyTorch state dict.

    With `optimizer`, also restore it, its schedules and the random state. A file that does not
    fit raises `CheckpointError`, a `ValueError`, and changes nothing. Loading runs no code.
    """
    restore(read(path), model, optimizer, path)
