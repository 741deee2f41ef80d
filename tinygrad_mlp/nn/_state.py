"""Loading a state dict: all of it, or none."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..core.conversion import Array, as_numbers, value_of
from ..core.tensor import Tensor
from ..ops.precision import without_bfloat16
from ..ops.slots import overwrite


class IncompatibleKeys(NamedTuple):
    """The keys that `load_state_dict(..., strict=False)` passed over."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def load_state(
    tensors: Mapping[str, Tensor], state: Mapping[str, Any], strict: bool
) -> IncompatibleKeys:
    if not isinstance(state, Mapping):
        raise TypeError(f"a state dict maps names to arrays, but got a {type(state).__name__}.")
    given = {id(tensor) for key, tensor in tensors.items() if key in state}  # Under any tied name.
    missing = [
        key
        for key, tensor in tensors.items()
        if id(tensor) not in given and not _is_optional_count(key, state)
    ]
    unexpected = [key for key in state if key not in tensors]
    problems = []
    if strict:
        problems += [f"{key}: missing" for key in missing]
        problems += [f"{key}: unexpected, the model has no such key" for key in unexpected]

    staged: dict[int, tuple[str, Array]] = {}  # By Tensor, because tied weights have two keys.
    for key, tensor in tensors.items():
        if key not in state:
            continue
        try:
            array = _fitted(state[key], tensor)
        except (TypeError, ValueError) as error:
            problems.append(f"{key}: {error}")
            continue
        twin, earlier = staged.setdefault(id(tensor), (key, array))
        if twin != key and not np.array_equal(earlier, array, equal_nan=True):
            problems.append(f"{key}: differs from {twin}, but the model ties the two")
    if problems:
        listed = "".join(f"\n  {problem}" for problem in problems)
        raise ValueError(f"the state does not fit the model, so nothing was loaded:{listed}")

    for key, array in staged.values():
        overwrite(tensors[key], array)
    return IncompatibleKeys(missing, unexpected)


def _is_optional_count(key: str, state: Mapping[str, Any]) -> bool:
    """Many tools save a batch norm's statistics without their count. PyTorch then keeps its own."""
    layer, dot, name = key.rpartition(".")
    return name == "num_batches_tracked" and f"{layer}{dot}running_mean" in state


def _fitted(value: Any, tensor: Tensor) -> Array:
    """`value` in the dtype of `tensor`, provided that nothing but rounding is lost."""
    array = as_numbers(value_of(without_bfloat16(value)), tensor.dtype)
    if array.shape != tensor.shape:
        raise ValueError(f"has shape {array.shape}, but the model's is {tensor.shape}")
    with np.errstate(all="ignore"):
        cast = array.astype(tensor.dtype, copy=False)
    kept = np.isfinite(cast) == np.isfinite(array) if tensor.dtype.kind in "fc" else cast == array
    if not np.all(kept):
        raise ValueError(f"has values that the model's {tensor.dtype} cannot hold")
    return cast
