"""The one door for outside data, which comes out as an array of numbers, or raises."""

import weakref
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
PLAIN = frozenset({int, float, complex, bool, str, type(None), type(...), slice})  # Taken as is.
_NUMBERS = (np.generic, float, int, complex)
_HARMLESS = {  # What a subclass of ndarray may redefine, and still compute as one.
    *("__new__", "__init__", "__array_finalize__", "__doc__", "__module__", "__repr__", "__str__"),
    *("__reduce__", "__reduce_ex__", "__setstate__", "__dict__"),
}


class StandIn:
    """An object that acts as an array through NumPy's protocols, and is never converted to one."""

    def as_array(self) -> Any:
        """What stands in for `np.asarray` of it."""
        return self


class Mapped(StandIn):
    """One example's array under `vmap`."""

    batch: Any


class TensorBase:
    """How the files below `tensor` recognise a Tensor."""

    __slots__ = ()
    __array_priority__ = __pandas_priority__ = 5000  # So that `series * tensor` comes to Tensor.
    _data: Array


def value_of(value: Any) -> Any:
    """A Tensor's array, and anything else as it is."""
    return value._data if isinstance(value, TensorBase) else value


def all_examples(array: Any) -> Any:
    """The array, or under `vmap` the batch of which it is one, for a test of "anywhere at all"."""
    while isinstance(array, Mapped):
        array = array.batch
    return array


def as_array(value: Any) -> Array:
    """`np.asarray`, which raises if that would change the meaning. It lets a stand-in through."""
    if type(value) is ndarray:
        return value
    if isinstance(value, StandIn):
        return value.as_array()  # type: ignore[no-any-return]
    if not isinstance(value, _NUMBERS):
        _check_meaning(value)
    return np.asarray(value)


def _check_meaning(value: Any) -> None:
    if isinstance(value, list | tuple):
        if not all(issubclass(kind, _NUMBERS) for kind in set(map(type, value))):
            rows = [item.index for item in value if hasattr(item, "iloc")]
            if any(not x.equals(rows[0]) and {*x} == {*rows[0]} for x in rows):
                raise ValueError("a list has pandas labels in different orders. Use pd.concat.")
            for item in value:
                _check_meaning(item)
    elif isinstance(value, np.ma.MaskedArray):
        if np.ma.is_masked(value):
            raise ValueError(
                f"a masked array has {np.count_nonzero(value.mask)} masked element(s), whose "
                "hidden values would count as data. Use .compressed(), or .filled(value)."
            )
    elif isinstance(value, ndarray):
        own = [base for base in type(value).__mro__ if base not in np.memmap.__mro__]
        if any(hasattr(ndarray, name) for base in own for name in vars(base).keys() - _HARMLESS):
            raise TypeError(
                f"a {type(value).__name__} has arithmetic, units or labels of its own, which a "
                "Tensor would lose. Pass np.asarray(value) if the bare numbers are meant."
            )
    elif hasattr(value, "nnz"):  # The number of stored elements, in SciPy and others.
        raise TypeError(
            f"a {type(value).__name__} is sparse, and Tensors are dense. Pass its .toarray(), a "
            "batch of rows at a time if it is large. Only tg.matmul takes it as it is."
        )


def as_numbers(value: Any, dtype: Any = float) -> Array:
    """`as_array` for users' data: booleans or numbers, complex only if meant for such a `dtype`."""
    array = value if type(value) is ndarray else as_array(value)
    if array.dtype.kind == "O":  # pandas gives objects when its columns differ in type.
        array = np.array(array.tolist())
    if array.dtype.kind not in "biuf" and not array.dtype.kind == np.dtype(dtype).kind == "c":
        raise TypeError(
            f"expected real numbers or booleans, got {type(value).__name__} data of dtype "
            f"{array.dtype}. Encode text, fill in missing values, or take .real of complex ones."
        )
    return array


def wide(x: Any) -> Any:
    """float16 as float32, and anything else as it is."""
    return x.astype(np.float32) if getattr(getattr(x, "dtype", None), "char", "") == "e" else x


def as_gradient(value: Any, like: Any, name: str) -> Array:
    """A copy of a given gradient, which must have the shape of `like`, in the dtype of `like`."""
    if (array := as_numbers(value_of(value), like.dtype)).shape != like.shape:
        raise ValueError(f"{name} has shape {array.shape}, not its Tensor's, {like.shape}.")
    return array.astype(like.dtype)


_snapshots: weakref.WeakValueDictionary[Any, Array] = weakref.WeakValueDictionary()


def snapshot(array: Array) -> Array:
    """A copy that its owner's writes cannot reach. Uses of one large array share it while equal."""
    if type(array) is not ndarray or array.nbytes < 1 << 14 or array.itemsize > 8:
        return array.copy("K")
    key, bits = (array.ctypes.data, array.shape, array.strides, array.dtype), f"u{array.itemsize}"
    copy = _snapshots.get(key)
    if copy is None or not np.array_equal(copy.view(bits), array.view(bits)):
        copy = _snapshots[key] = array.copy("K")
    return copy
