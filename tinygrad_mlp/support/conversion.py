"""Turning what users and their functions give into arrays of real numbers."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray
from numpy.typing import DTypeLike

from .aliases import Array

PLAIN = frozenset({int, float, bool, str, type(None), type(...), slice})
"""Types that an op takes as they are: they need no conversion, and nobody can change them."""


class StandIn:
    """An object that acts as an array through NumPy's protocols, and is never converted to one."""


class TensorBase:
    """How the code below `core` recognises a Tensor, and all that it may ask of one."""

    __slots__ = ()
    __array_priority__ = __pandas_priority__ = 5000  # So that `series * tensor` comes to Tensor.

    if TYPE_CHECKING:

        @property
        def data(self) -> Array: ...
        @property
        def is_recorded(self) -> bool: ...
        @property
        def name(self) -> str | None: ...


def value_of(value: Any) -> Any:
    """A Tensor's array, and anything else as it is."""
    return value.data if isinstance(value, TensorBase) else value


def as_array(value: Any) -> Array:
    """`np.asarray`, except that it lets a stand-in through."""
    array: Any = value if isinstance(value, StandIn) else np.asarray(value)
    return array  # type: ignore[no-any-return]


def as_numbers(value: Any) -> Array:
    """`as_array` for users' data, which has to be real numbers or booleans."""
    array = value if type(value) is ndarray else as_array(value)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "O":  # pandas gives objects when its columns differ in type.
        array = np.array(array.tolist())
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"expected real numbers or booleans, got {type(value).__name__} data of dtype "
            f"{array.dtype}. Encode text or complex numbers as reals, and fill in missing values."
        )
    return array


def initial_data(data: Any, dtype: DTypeLike | None, requires_grad: bool) -> Array:
    """The array of a new Tensor: a copy of `data`, in C order and the machine's byte order."""
    if isinstance(data, TensorBase) and not data.is_recorded:  # A recorded one raises below.
        data = data.data
    array = as_numbers(data)
    if dtype is None:
        dtype = np.float64 if requires_grad and array.dtype.kind != "f" else array.dtype
    return as_numbers(array.astype(np.dtype(dtype).newbyteorder("="), order="C"))


def as_gradient(value: Any, like: Any, name: str) -> Array:
    """A copy of a given gradient, which must have the shape of `like`, in the dtype of `like`."""
    array = as_numbers(value_of(value))
    if array.shape != like.shape:
        raise ValueError(
            f"{name} has shape {array.shape}, but must have its Tensor's, {like.shape}."
        )
    return array.astype(like.dtype)


def as_result(value: Any, op_name: str) -> Array:
    """What a forward function returned, as an array."""
    if not isinstance(value, (TensorBase, tuple)):
        array = as_array(value)
        if array.dtype.kind in "biuf":
            return array
    raise TypeError(
        f"{op_name} must return one array of real numbers, computed from its arguments alone, "
        f"but it returned {value!r}."
    )
