"""Models and training runs in safetensors files."""

import os
from collections.abc import Mapping
from typing import Any, Literal, TypeGuard, cast, overload

from ..core.conversion import Array
from ..core.tensor import Tensor
from ..nn import Module
from ..nn._state import IncompatibleKeys
from ..ops.device import Device, check_device
from ..optim import Optimizer
from ..optim.lr_scheduler import LRScheduler
from .contents import as_checkpoint_error, capture, pack, restore, unpack
from .file import CheckpointError, File, read, write

__all__ = ["CheckpointError", "load", "save"]

Saveable = Mapping[Any, Any] | list[Any] | tuple[Any, ...] | Tensor | Array


@overload
def save(
    path: File,
    model: Module,
    optimizer: Optimizer | None = None,
    metadata: Mapping[str, str] | None = None,
) -> None: ...
@overload
def save(
    obj: Saveable,
    path: File,
    /,
    *,
    metadata: Mapping[str, str] | None = None,
) -> None: ...
def save(
    path: File | Saveable,
    model: Module | File,
    optimizer: Optimizer | None = None,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write the model's state to a safetensors file, which PyTorch can load too.

    With `optimizer`, the file also holds its state, its schedules and the random state: all that
    a run needs to go on exactly. `metadata` is text of your own, which
    `safetensors.safe_open(path, "numpy").metadata()` reads back. A file already at `path` stays
    whole until the new one is. `path` may also be an open binary file, such as an `io.BytesIO`.
    PyTorch's `save(obj, path)` works too, for a state dict or any nest of arrays, numbers and text.
    """
    if any(isinstance(each, LRScheduler) for each in (model, optimizer, metadata)):
        raise TypeError(
            "a schedule is saved with its optimiser: write tg.save(path, model, optimizer). To "
            "save it alone, write tg.save(scheduler.state_dict(), path)."
        )
    if _is_file(path):
        write(path, capture(cast(Module, model), optimizer), metadata)
    elif _is_file(model) and optimizer is None:
        write(model, pack(path), metadata)
    else:
        raise TypeError(
            "save needs a path or an open binary file: write tg.save(path, model, optimizer) or "
            "tg.save(obj, path)."
        )


def _is_file(value: object) -> TypeGuard[File]:
    is_open = hasattr(value, "write") and not isinstance(value, Module | Mapping)
    return is_open or isinstance(value, str | os.PathLike)


@overload
def load(
    path: File,
    model: None = None,
    optimizer: None = None,
    *,
    strict: bool = True,
    map_location: Device = None,
    weights_only: bool = True,
) -> dict[str, Any]: ...
@overload
def load(
    path: File,
    model: Module,
    optimizer: Optimizer | None = None,
    *,
    strict: Literal[True] = True,
    map_location: Device = None,
    weights_only: bool = True,
) -> None: ...
@overload
def load(
    path: File,
    model: Module,
    optimizer: Optimizer | None = None,
    *,
    strict: Literal[False],
    map_location: Device = None,
    weights_only: bool = True,
) -> IncompatibleKeys: ...
@overload
def load(
    path: File,
    model: Module,
    optimizer: Optimizer | None = None,
    *,
    strict: bool,
    map_location: Device = None,
    weights_only: bool = True,
) -> IncompatibleKeys | None: ...
def load(
    path: File,
    model: Module | None = None,
    optimizer: Optimizer | None = None,
    *,
    strict: bool = True,
    map_location: Device = None,
    weights_only: bool = True,
) -> Any:
    """Fill `model` from a safetensors file, written by `tg.save` or from a PyTorch state dict.

    Without a model, return the weights as a dict of arrays, or the object that was saved. With
    `optimizer`, also restore it, its schedules and the random state. With `strict=False`, pass
    over the model's missing and unexpected keys, and return them. A file that does not fit raises
    `CheckpointError`, a `ValueError`, and changes nothing. Loading runs no code, whatever
    `weights_only` says, and `map_location` can only be the CPU. `path` may also be an open binary
    file, which is read from its position to its end.
    """
    check_device(map_location)
    if model is None:
        if optimizer is not None:
            raise TypeError(
                "an optimiser is loaded with its model: tg.load(path, model, optimizer)."
            )
        contents = read(path)
        with as_checkpoint_error(path):
            return unpack(contents)
    report = restore(read(path), model, optimizer, path, strict)
    return None if strict else report
