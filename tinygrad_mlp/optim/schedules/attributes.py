"""A schedule's attributes: whether they have changed, and as JSON that keeps their types."""

import inspect
import io
import pickle
from typing import Any

import numpy as np

from ...core.tensor import Tensor
from ...ops.slots import node_of
from ..optimizer import Optimizer

_CONTAINERS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "dict": dict}


def encoded(value: Any) -> Any:
    """`value` for JSON. Anything but numbers, text, arrays and their containers is a TypeError."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if (type(value) is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biuf":
        kind = "scalar" if isinstance(value, np.generic) else "array"
        return [kind, value.ravel().tolist(), value.dtype.name, list(value.shape)]
    if type(value) in _CONTAINERS.values():
        items = list(map(encoded, value.items() if type(value) is dict else value))
        return [type(value).__name__, sorted(items, key=repr) if type(value) is set else items]
    raise TypeError(type(value).__name__)


def decoded(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    kind, items, *layout = value
    if kind in ("array", "scalar"):
        array = np.array(items, layout[0]).reshape(layout[1])
        return array if kind == "array" else array[()]
    return _CONTAINERS[kind](map(decoded, items))


def refill(container: Any, value: Any) -> bool:
    """Give `container` the contents of `value`, if it is a container of the same kind."""
    if type(container) is not type(value):
        return False
    if isinstance(value, dict | set):
        container.clear()
        container.update(value)
    elif isinstance(value, list):
        container[:] = value
    elif isinstance(value, np.ndarray) and container.shape == value.shape:
        if container.dtype != value.dtype or not container.flags.writeable:
            return False
        container[...] = value
    else:
        return False
    return True


class _Inspector(pickle.Pickler):
    """Sees inside objects of any class. What it writes is only hashed, never loaded."""

    def persistent_id(self, obj: Any) -> str | None:
        is_code = inspect.isroutine(obj) or inspect.isclass(obj) or inspect.ismodule(obj)
        is_saved_apart = (  # Optimisers, schedules, modules and parameters.
            isinstance(obj, Optimizer)
            or hasattr(type(obj), "get_last_lr")
            or hasattr(type(obj), "named_parameters")
            or (isinstance(obj, Tensor) and (node := node_of(obj)) is not None and node.op is None)
        )
        return "not the schedule's" if is_code or is_saved_apart else None


def fingerprint(value: Any) -> bytes | None:
    """Bytes that change when `value` does, or None if it cannot be seen into."""
    import hashlib  # Not at the top, as it is slow to import.

    file = io.BytesIO()
    try:
        _Inspector(file).dump(value)
    except Exception:  # A class may refuse in any way that it likes.
        return None
    return hashlib.sha256(file.getvalue()).digest()
