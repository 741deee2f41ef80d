"""Python values as JSON that keeps their types. Arrays and Tensors are left for the file.

JSON has no tuples or sets, and only text as keys. So each container becomes `[type, items]`,
with a dict's items as tuples. A complex number is `["complex", [real, imaginary]]`, and a NumPy
value `["array" or "scalar", items, dtype, shape]`. In a file, `{"$value": ...}` holds such a value,
and `{"$array": key}` stands for a stored array or, with `"tensor": true`, a Tensor. The object of
`save(obj, path)` is stored as the value `[obj]`.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.conversion import Array, as_numbers
from ..core.tensor import Tensor

_CONTAINERS: dict[str, Any] = {
    "list": list,
    "tuple": tuple,
    "set": set,
    "dict": dict,
    "Counter": lambda pairs: Counter(dict(pairs)),
    "complex": lambda parts: complex(*parts),
}


def encode(value: Any, place: str, keeps_dtypes: bool = True) -> Any:
    """`place` is for errors. Without `keeps_dtypes`, NumPy's numbers become Python's."""
    if isinstance(value, Mapping):
        pairs = [encode(pair, f"the entry {pair[0]!r}", keeps_dtypes) for pair in value.items()]
        return ["Counter" if isinstance(value, Counter) else "dict", pairs]
    for kind in (list, tuple, set):
        if isinstance(value, kind):
            items = sorted(value, key=repr) if kind is set else value
            return [kind.__name__, [encode(item, place, keeps_dtypes) for item in items]]
    if isinstance(value, np.ndarray):
        return storable(value, place)
    plain = value.item() if isinstance(value, np.number | np.bool) else value
    if isinstance(plain, complex):
        return ["complex", [plain.real, plain.imag]]
    if not isinstance(plain, Tensor | int | float | str | None):
        raise TypeError(
            f"{place} has a {type(value).__name__}, but nothing is pickled: a file holds only "
            "Tensors, arrays, numbers and text, in lists and dicts. Save its .state_dict() or "
            "vars(). For a model itself, the path comes first: tg.save(path, model)."
        )
    if keeps_dtypes and isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return ["scalar", [plain], value.dtype.name, []]
    return plain


def storable(array: Any, place: str) -> Array:
    if array.dtype.kind in "UT" or (array.dtype == object and str in map(type, array.flat)):
        raise TypeError(
            f"{place} is an array of text, which a file cannot hold. Save its .tolist()."
        )
    return as_numbers(array, complex)


def decode(value: Any) -> Any:
    if isinstance(value, dict):
        raise TypeError("a dict is stored as [type, items]")
    if not isinstance(value, list):
        return value
    kind, items, *layout = value
    if kind in ("array", "scalar"):
        array = as_numbers(np.array(items, layout[0]).reshape(layout[1]))
        return array if kind == "array" else array[()]
    if not isinstance(items, list):
        raise TypeError(f"the items of a {kind} are {items!r}")
    return _CONTAINERS[kind](map(decode, items))
