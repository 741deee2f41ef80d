"""Letting `len(x)` give the free batch size, and `np.zeros` and its like accept it.

Python's `len` can only give a plain int, and NumPy hands a call over for a stand-in's array but not
for its shape. So these names are replaced while a model is traced. In other threads, and on other
arguments, they give what the originals do. A `Size` that reaches an original is refused.
"""

import builtins
import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core.conversion import Mapped, TensorBase, value_of
from ..ops.trees import leaves
from .array import Symbolic, call
from .sizes import Size, broadcast_shapes

_one_at_a_time = threading.RLock()
_builtin_len = len


def _len(x: Any, /) -> Any:
    array = value_of(x)
    return array.shape[0] if type(array) is Symbolic and array.shape else _builtin_len(x)


def _prod(shape: Any, dtype: Any = None) -> Any:
    return functools.reduce(np.multiply, leaves(shape), np.int64(1))


_MAKERS = (np.zeros, np.ones, np.empty, np.full, np.arange, np.eye, np.indices)
_ON_SIZES: dict[Any, Any] = {
    **{f: functools.partial(call, f) for f in (*_MAKERS, np.broadcast_to, np.tile, np.repeat)},
    np.broadcast_shapes: broadcast_shapes,
    np.prod: _prod,
}


def _replacement(original: Any) -> Any:
    @functools.wraps(original)
    def function(*args: Any, **kwargs: Any) -> Any:
        given = leaves([args, kwargs])
        has_tensor = any(isinstance(x, TensorBase | Mapped) for x in given)
        is_traced = Size in map(type, given) and not has_tensor
        return (_ON_SIZES[original] if is_traced else original)(*args, **kwargs)

    return function


@contextlib.contextmanager
def accepting_sizes() -> Iterator[None]:
    patches = [(builtins, "len", _len), *[(np, f.__name__, _replacement(f)) for f in _ON_SIZES]]
    with _one_at_a_time, contextlib.ExitStack() as restore:
        for module, name, replacement in patches:
            restore.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, replacement)
        yield
