"""The one door for outside data, which comes out as an array of real numbers.

What converts without loss of meaning is accepted. Of anything else the user is told.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray
from numpy.typing import DTypeLike

from ..aliases import Array
from ..usage import warn
from . import labels

PLAIN = frozenset({int, float, bool, str, type(None), type(...), slice})
"""Types that an op takes as they are: they need no conversion, and nobody can change them."""

_NUMBERS = (np.generic, float, int)
_PLAIN_BASES = (ndarray, np.memmap, object)
_HARMLESS = {
    *("__new__", "__init__", "__array_finalize__", "__doc__", "__module__", "__repr__", "__str__"),
    *("__reduce__", "__reduce_ex__", "__setstate__", "__dict__"),
}


class StandIn:
    """An object that acts as an array through NumPy's protocols, and is never converted to one."""

    def as_array(self) -> Any:
        """What stands in for `np.asarray` of it."""
        return self


class Mapped(StandIn):
    """How the code below `transforms` recognises one example's array under `vmap`."""

    if TYPE_CHECKING:

        @property
        def batch(self) -> Any: ...

    def is_surely_finite(self) -> bool:
        """Whether that is known without a look at the elements."""
        return False


def all_examples(array: Any) -> Any:
    """The array, or under `vmap` the batch of which it is one, for a test of "anywhere at all"."""
    while isinstance(array, Mapped):
        array = array.batch
    return array


class TensorBase:
    """How the code below `core` recognises a Tensor, and all that it may ask of one."""

    __slots__ = ()
    __array_priority__ = __pandas_priority__ = 5000  # So that `series * tensor` comes to Tensor.

    if TYPE_CHECKING:
        _data: Array
        _links: Any

        @property
        def is_recorded(self) -> bool: ...
        @property
        def name(self) -> str | None: ...


def value_of(value: Any) -> Any:
    """A Tensor's array, and anything else as it is."""
    return value._data if isinstance(value, TensorBase) else value  # noqa: SLF001


def size_of(value: Any) -> int:
    """The number of elements of an array or a Tensor. The `.size` of PyTorch's kind is a method."""
    return math.prod(value.shape)


def as_array(value: Any) -> Array:
    """`np.asarray`, with a check of what that drops. It lets a stand-in through."""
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
            labels.check_rows(value, "two items of a list")
            for item in value:
                _check_meaning(item)
    elif isinstance(value, ndarray):
        if type(value) not in (ndarray, np.memmap):
            _check_subclass(value)
    elif hasattr(value, "nnz"):  # The number of stored elements, in SciPy and others.
        raise TypeError(
            f"a {type(value).__name__} is sparse, and Tensors are dense. Pass its .toarray(), a "
            "batch of rows at a time if it is large. Only tg.matmul takes it as it is."
        )


def _check_subclass(array: Any) -> None:
    if isinstance(array, np.ma.MaskedArray):
        if np.ma.is_masked(array):
            raise ValueError(
                f"a masked array has {np.count_nonzero(array.mask)} masked element(s), whose "
                "hidden values would count as data. Leave them out with .compressed() or a boolean "
                "index, or replace them with .filled(value)."
            )
    elif isinstance(array, np.matrix):
        warn(
            "an np.matrix becomes a plain array here, so * and ** work element by element, and "
            "rows and sums lose an axis. Pass np.asarray(matrix), and multiply with @."
        )
    elif changed := _changed_behaviour(type(array)):
        warn(
            f"a {type(array).__name__} becomes a plain array here, without its own {changed[0]} "
            "or any units or labels. Pass np.asarray(value) if the bare numbers are meant."
        )


def _changed_behaviour(subclass: type) -> list[str]:
    """The attributes of ndarray that a subclass redefines, other than how it is made and shown."""
    own = [name for base in subclass.__mro__ if base not in _PLAIN_BASES for name in vars(base)]
    return [name for name in own if hasattr(ndarray, name) and name not in _HARMLESS]


def as_numbers(value: Any) -> Array:
    """`as_array` for users' data, which has to be real numbers or booleans."""
    if type(value) is ndarray and value.dtype.kind in "biuf":
        return value
    array = as_array(value)
    if array.dtype.kind == "O":  # pandas gives objects when its columns differ in type.
        array = np.array(array.tolist())
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"expected real numbers or booleans, got {type(value).__name__} data of dtype "
            f"{array.dtype}. Encode text or complex numbers as reals, and fill in missing values."
        )
    if labels.is_labelled(value):
        array = array.view()  # pandas may hand the same array object to others.
        labels.track(array, labels.labels_of(value))
    return array


def initial_data(
    data: Any, dtype: DTypeLike | None, requires_grad: bool, default: np.dtype[Any]
) -> Array:
    """The array of a new Tensor: a copy of `data`, in C order and the machine's byte order."""
    if isinstance(data, TensorBase) and not data.is_recorded:  # A recorded one raises below.
        data = value_of(data)
    array = as_numbers(data)
    if dtype is None:
        is_open = _is_python(data) if array.dtype.kind == "f" else requires_grad
        dtype = default if is_open else array.dtype
    return as_numbers(array.astype(np.dtype(dtype).newbyteorder("="), order="C"))


def _is_python(data: Any) -> bool:
    """Whether it is a Python number or nested lists of them, going by the first."""
    while isinstance(data, list | tuple):
        data = data[0] if data else 0
    return type(data) in (float, int, bool)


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
        f"{op_name} must return one array of real numbers, or a tuple of them, computed from its "
        f"arguments alone, but it returned {value!r}."
    )
