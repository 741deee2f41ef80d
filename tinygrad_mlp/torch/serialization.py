"""Saving and loading, in our own format. `f` is a path or an open binary file."""

from typing import Any

from ..checkpoint.contents import as_checkpoint_error, pack, unpack
from ..checkpoint.file import File, read, write
from ..core import tensor as plain
from ..ops.device import check_device
from ..ops.kinds import as_kind
from ..ops.trees import map_leaves
from .tensors import Tensor


def save(obj: Any, f: File) -> None:
    """Write a state dict, or any nesting of Tensors, arrays, numbers and text."""
    write(f, pack(obj, weights=plain.Tensor), None)


def load(f: File, map_location: Any = None, *, weights_only: bool | None = None) -> Any:
    """What `save` wrote, or a safetensors file's weights. It never runs code."""
    if isinstance(map_location, str):
        check_device(map_location)
    contents = read(f)

    def own(x: Any) -> Any:
        is_tensor = contents.other is None or isinstance(x, plain.Tensor)
        return as_kind(x, Tensor) if is_tensor else x

    with as_checkpoint_error(f):
        return map_leaves(own, unpack(contents))
