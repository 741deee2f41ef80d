"""Models and training runs in safetensors files."""

from collections.abc import Mapping
from typing import Literal, overload

from ..nn import Module
from ..nn._state import IncompatibleKeys
from ..optim import Optimizer
from ..support.aliases import Array
from .contents import capture, restore
from .file import CheckpointError, FilePath, read, write

__all__ = ["CheckpointError", "load", "save"]


def save(
    path: FilePath,
    model: Module,
    optimizer: Optimizer | None = None,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write the model's state to a safetensors file, which PyTorch can load too.

    With `optimizer`, the file also holds its state, its schedules and the random state: all that
    a run needs to go on exactly. `metadata` is text of your own, which
    `safetensors.safe_open(path, "numpy").metadata()` reads back. A file already at `path` stays
    whole until the new one is.
    """
    write(path, capture(model, optimizer), metadata)


@overload
def load(
    path: FilePath, model: None = None, optimizer: None = None, *, strict: bool = True
) -> dict[str, Array]: ...
@overload
def load(
    path: FilePath,
    model: Module,
    optimizer: Optimizer | None = None,
    *,
    strict: Literal[True] = True,
) -> None: ...
@overload
def load(
    path: FilePath, model: Module, optimizer: Optimizer | None = None, *, strict: Literal[False]
) -> IncompatibleKeys: ...
@overload
def load(
    path: FilePath, model: Module, optimizer: Optimizer | None = None, *, strict: bool
) -> IncompatibleKeys | None: ...
def load(
    path: FilePath,
    model: Module | None = None,
    optimizer: Optimizer | None = None,
    *,
    strict: bool = True,
) -> dict[str, Array] | IncompatibleKeys | None:
    """Fill `model` from a safetensors file, written by `tg.save` or from a PyTorch state dict.

    Without a model, return the weights as a dict of arrays. With `optimizer`, also restore it,
    its schedules and the random state. With `strict=False`, pass over the model's missing and
    unexpected keys, and return them. A file that does not fit raises `CheckpointError`, a
    `ValueError`, and changes nothing. Loading runs no code.
    """
    if model is None:
        if optimizer is not None:
            raise TypeError(
                "an optimiser is loaded with its model: tg.load(path, model, optimizer)."
            )
        return read(path).weights
    report = restore(read(path), model, optimizer, path, strict)
    return None if strict else report
