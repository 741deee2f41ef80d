"""Who may write to an array. The graph relies on its saved arrays never changing."""

import sys
import weakref
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]


class StandIn:
    """An object that acts as an array through NumPy's protocols, and is never converted to one."""


def as_array(value: Any) -> Array:
    """`np.asarray`, except that it lets a stand-in through."""
    array: Any = value if isinstance(value, StandIn) else np.asarray(value)
    return array  # type: ignore[no-any-return]


def as_numbers(value: Any) -> Array:
    """`as_array` for users' data, which has to be real numbers or booleans."""
    array = as_array(value)
    if array.dtype.kind == "O":  # pandas gives objects when its columns differ in type.
        array = np.array(array.tolist())
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"expected real numbers or booleans, got {type(value).__name__} data of dtype "
            f"{array.dtype}. Encode text or complex numbers as reals, and fill in missing values."
        )
    return array


_SHARE_FROM_BYTES = 1 << 14
_snapshots: weakref.WeakValueDictionary[Any, Array] = weakref.WeakValueDictionary()


def snapshot(array: Array) -> Array:
    """A copy that the caller's later writes cannot reach.

    Uses of one large array share a copy for as long as the array's bits stay the same.
    """
    if array.nbytes < _SHARE_FROM_BYTES or type(array) is not ndarray or array.itemsize > 8:
        return array.copy()
    key = (array.ctypes.data, array.shape, array.strides, array.dtype)
    bits = f"u{array.itemsize}"
    copy = _snapshots.get(key)
    if copy is None or not np.array_equal(copy.view(bits), array.view(bits)):
        copy = _snapshots[key] = array.copy(order="K")
    return copy


def _references(array: Array) -> int:
    return sys.getrefcount(array)


def _references_of_a_local() -> int:
    array = np.empty(0)
    return _references(array)


_SOLE = _references_of_a_local()  # Measured, because it depends on the Python version.


def is_private(array: Array) -> bool:
    """Whether one variable of the caller is the only way to reach this array's memory."""
    return (
        type(array) is ndarray
        and sys.getrefcount(array) <= _SOLE
        and array.base is None
        and array.flags.writeable
    )


# glibc gives freed memory back to the system unless it has seen a larger block freed, and each
# training step then faults all its pages in again. So show it one. The block is never touched.
np.empty(30 << 20, np.uint8)
