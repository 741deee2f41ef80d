"""Python's operators, with PyTorch's dtype for the result and PyTorch's meaning of an index."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import tensor as plain
from ..ops.common import TABLE
from ..ops.methods.operators import is_numeric
from ..ops.protocols import array_ufunc
from ..ops.pytorch.dtypes import alike, floats
from ..ops.structure.assignment import Index, as_index
from ..ops.structure.indexing import getitem
from ..ops.updates import augment


def _promoting(ufunc: np.ufunc) -> Callable[[Any, Any], Any]:
    """A ufunc of two operands, with PyTorch's dtype for the result."""
    op, gives_floats = TABLE[ufunc], ufunc is np.divide

    def apply(a: Any, b: Any) -> Any:
        first = a._data.dtype if isinstance(a, plain.Tensor) else type(a)
        second = b._data.dtype if isinstance(b, plain.Tensor) else type(b)
        if (first, second) not in _AGREED:
            if ufunc is np.power and {first, second} <= {bool, np.dtype(bool)}:
                return np.greater_equal(a, b)  # The same values, where `power` would give int8.
            a, b = alike(a, b)
            if gives_floats:
                a, b = (floats(x) if isinstance(x, plain.Tensor) else x for x in (a, b))
        return op(a, b)

    return apply


_AGREED = {
    pair
    for dtype in map(np.dtype, (np.float32, np.float64))
    for other in (dtype, int, float)
    for pair in ((dtype, other), (other, dtype))
}
"""The commonest operands, which both libraries promote alike."""

_OPERATORS: dict[np.ufunc, Callable[..., Any]] = {
    ufunc: _promoting(ufunc)
    for ufunc in (
        *(np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder, np.power),
        *(np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal),
        *(np.bitwise_and, np.bitwise_or, np.bitwise_xor),
    )
}


def _operator(ufunc: np.ufunc) -> tuple[Any, Any, Any]:
    """The methods for `t + x`, `x + t` and `t += x`."""
    apply = _OPERATORS[ufunc]
    return apply, lambda t, x: apply(x, t), lambda t, x: augment(t, apply(t, x))


def _comparison(ufunc: np.ufunc) -> Any:
    apply = _OPERATORS[ufunc]
    return lambda t, x: apply(t, x) if is_numeric(x) else NotImplemented


class Operators:
    __slots__ = ()

    __add__, __radd__, __iadd__ = _operator(np.add)
    __sub__, __rsub__, __isub__ = _operator(np.subtract)
    __mul__, __rmul__, __imul__ = _operator(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operator(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operator(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operator(np.remainder)
    __pow__, __rpow__, __ipow__ = _operator(np.power)
    __and__, __rand__, __iand__ = _operator(np.bitwise_and)
    __or__, __ror__, __ior__ = _operator(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operator(np.bitwise_xor)
    __lt__, __le__ = _comparison(np.less), _comparison(np.less_equal)
    __gt__, __ge__ = _comparison(np.greater), _comparison(np.greater_equal)
    __eq__, __ne__ = _comparison(np.equal), _comparison(np.not_equal)
    __hash__ = object.__hash__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        """How NumPy's ufuncs reach their op, and so `np.sqrt(2) * tensor` stays float32."""
        if method == "__call__" and not kwargs and ufunc in _OPERATORS:
            return _OPERATORS[ufunc](*inputs)
        return array_ufunc(ufunc, method, inputs, kwargs)


_BASIC = (int, slice, type(None), type(...))


def numpy_index(tensor: plain.Tensor, index: Any) -> tuple[plain.Tensor, Any]:
    """A view of the Tensor and an index into it, to which NumPy gives PyTorch's meaning."""
    if type(index) is int:
        return tensor, (index, ...)  # With an ellipsis, a single element is a view too.
    if type(index) is list and len(index) < 32 and any(map(_is_an_index_itself, index)):
        raise NotImplementedError(
            "PyTorch takes a short list of lists, Tensors or slices as one index for each axis. "
            "For that, write t[tuple(index)]. To pick rows, write t[torch.tensor(index)]."
        )
    entries = as_index(index)
    if all(type(entry) in _BASIC for entry in entries):
        return tensor, entries if any(entry is ... for entry in entries) else (*entries, ...)
    entries = tuple(x != 0 if getattr(x, "dtype", None) == np.uint8 else x for x in entries)
    if not any(map(_is_integer, entries)) or all(map(_is_integer, entries)):
        return tensor, entries
    # NumPy counts an integer as an index array, which can move axes. PyTorch applies it first.
    return getitem(tensor, _integers_only(entries)), tuple(x for x in entries if not _is_integer(x))


def _is_an_index_itself(item: Any) -> bool:
    return isinstance(item, list | tuple | slice | plain.Tensor | None) or item is ...


def _is_integer(entry: Any) -> bool:
    return type(entry) is int or (getattr(entry, "shape", None) == () and entry.dtype.kind != "b")


def _integers_only(entries: Index) -> Index:
    """The index that applies the integers, and takes all of each other axis."""
    index: list[Any] = []
    for entry in entries:
        if entry is ... or _is_integer(entry):
            index.append(entry)
        elif entry is not None:
            is_mask = type(entry) is not slice and entry.dtype.kind == "b"
            index += [slice(None)] * (entry.ndim if is_mask else 1)
    return tuple(index)
