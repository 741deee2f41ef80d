"""The arguments of a check, as users hold them: what each is, and what to call it."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...core.conversion import Array, as_numbers, value_of
from ...core.tensor import Tensor
from ...ops.kinds import kind_of
from ...ops.trees import leaves, map_leaves

WRITES = (
    "{} writes to its argument ({}), which the caller still needs. Write `a = a * b` in place of "
    "`a *= b`, or work on a copy."
)


class BrokenRule(ValueError):
    """The user's code writes to an argument, or what it returns cannot be the derivative."""


def is_torch_tensor(x: Any) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor)


def as_plain(x: Any) -> Any:
    """Another library's array as NumPy's, and all else as it is."""
    if is_torch_tensor(x):
        return x.numpy(force=True)
    is_array = hasattr(x, "__array__") and not (np.isscalar(x) or isinstance(x, Tensor | type))
    is_random_key = str(getattr(x, "dtype", "")).startswith("key<")  # JAX's.
    return as_numbers(x, complex) if is_array and not is_random_key else x


def as_data(value: Any) -> Any:
    """Tensors, pandas objects and lists of numbers as arrays, and all else as it is."""
    if isinstance(value, list) and value and all(_is_number(x) for x in leaves(value)):
        with contextlib.suppress(ValueError):  # A ragged list stays a list.
            return np.array(value)
    return map_leaves(lambda x: value_of(x).copy() if isinstance(x, Tensor) else as_plain(x), value)


def _is_number(x: Any) -> bool:
    return isinstance(x, int | float | complex | np.number)


def dtype_kind(x: Any) -> str:
    """NumPy's letter for the kind of dtype, or "O" for what is not a number or an array."""
    return np.asarray(x).dtype.kind if _is_number(x) or isinstance(x, np.ndarray) else "O"


def labelled(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Each of its leaves, after a name such as "input 0, key 'w'"."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from labelled(f"{name}, key {key!r}", item)
    elif isinstance(value, list | tuple):
        for number, item in enumerate(value):
            yield from labelled(f"{name}, item {number}", item)
    else:
        yield name, value


def labelled_inputs(
    inputs: Sequence[Any], keywords: dict[str, Any] | None = None
) -> list[tuple[str, Any]]:
    named = [*[(f"input {at}", x) for at, x in enumerate(inputs)], *(keywords or {}).items()]
    return [pair for name, x in named for pair in labelled(name, x)]


def torch_constants(inputs: Sequence[Any]) -> list[str]:
    """The labels of PyTorch's tensors that require no gradient, if another one does."""
    tensors = [(label, x) for label, x in labelled_inputs(inputs) if is_torch_tensor(x)]
    constants = [label for label, x in tensors if not x.requires_grad]
    return constants if len(constants) < len(tensors) else []


def reproducible(inputs: Sequence[Any]) -> tuple[Any, ...]:
    """The inputs as arrays, unless those would not say which are constants, or of what kind."""
    is_plain = not torch_constants(inputs) and kind_of(leaves(list(inputs))) is Tensor
    return tuple(map(as_data, inputs) if is_plain else inputs)


def widened(x: Any) -> Array:
    """A copy in double precision."""
    return np.array(x, complex if np.iscomplexobj(x) else float)
