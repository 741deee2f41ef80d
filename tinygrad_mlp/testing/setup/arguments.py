"""The arguments of a check, as users hold them: what each is, and what to call it."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...core.conversion import as_numbers, value_of
from ...core.tensor import Tensor
from ...ops.trees import leaves, map_leaves


def is_torch_tensor(x: Any) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor)


def as_plain(x: Any) -> Any:
    """Another library's array as NumPy's, and all else as it is."""
    if is_torch_tensor(x):
        return x.detach().cpu().numpy()
    is_foreign = hasattr(x, "__array__") and not (np.isscalar(x) or isinstance(x, Tensor | type))
    is_random_key = str(getattr(x, "dtype", "")).startswith("key<")  # JAX's.
    return as_numbers(x) if is_foreign and not is_random_key else x


def as_data(value: Any) -> Any:
    """Tensors, pandas objects and lists of numbers as arrays, and all else as it is."""
    if isinstance(value, list) and value and all(_is_number(x) for x in leaves(value)):
        with contextlib.suppress(ValueError):  # A ragged list stays a list.
            return np.array(value)
    return map_leaves(lambda x: value_of(x).copy() if isinstance(x, Tensor) else as_plain(x), value)


def _is_number(x: Any) -> bool:
    return isinstance(x, int | float | np.number)


def dtype_kind(x: Any) -> str:
    """NumPy's letter for the kind of dtype, or "O" for what is not a number or an array."""
    return np.asarray(x).dtype.kind if _is_number(x) or isinstance(x, np.ndarray) else "O"


def labelled(name: str, value: Any) -> Iterator[str]:
    """A name for each of its leaves, such as "input 0, key 'w'"."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from labelled(f"{name}, key {key!r}", item)
    elif isinstance(value, list | tuple):
        for number, item in enumerate(value):
            yield from labelled(f"{name}, item {number}", item)
    else:
        yield name
