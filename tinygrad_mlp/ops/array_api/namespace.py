"""The names of the array API standard, for Tensors.

Most are NumPy's own functions, which reach our ops through its protocols. Written here are those
that make an array from nothing, and those for which the standard asks more than our ops take.
"""

import builtins
import functools
import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...core.tensor import Tensor, wrap
from ..common import as_dtype
from ..device import check_device
from ..special import functions as special_functions
from ..structure.joining import array
from ..trees import leaves
from ..views import base_of
from . import for_scipy

__array_api_version__ = "2024.12"
VERSIONS = ("2021.12", "2022.12", "2023.12", __array_api_version__)

_FROM_NUMPY = """
    bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128
    e inf nan newaxis pi __array_namespace_info__ can_cast isdtype result_type
    abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_invert bitwise_left_shift
    bitwise_or bitwise_right_shift bitwise_xor ceil conj copysign cos cosh divide equal exp expm1
    floor floor_divide greater greater_equal hypot imag isfinite isinf isnan less less_equal log
    log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor maximum
    minimum multiply negative nextafter not_equal positive pow real reciprocal remainder round sign
    signbit sin sinh sqrt square subtract tan tanh trunc
    empty_like ones_like zeros_like meshgrid tril triu broadcast_arrays broadcast_shapes
    broadcast_to concat expand_dims flip moveaxis permute_dims repeat roll squeeze stack tile
    unstack take take_along_axis argmax argmin count_nonzero nonzero searchsorted where isin
    all any diff mean min prod std sum var matmul matrix_transpose tensordot vecdot
    unique_all unique_counts unique_inverse unique_values
"""
globals().update({name: getattr(np, name) for name in _FROM_NUMPY.split()})

special = special_functions.special  # SciPy looks here before it converts a function's arguments.


class _Namespace(ModuleType):
    def __repr__(self) -> str:
        # Libraries print this when they refuse to mix the arrays of two namespaces.
        return "<namespace of Tensors: wrap each array or list in the same call in tg.Tensor>"


sys.modules[__name__].__class__ = _Namespace


# Making Tensors.


def asarray(obj: Any, /, *, dtype: Any = None, device: Any = None, copy: Any = None) -> Any:
    """A Tensor stays in its graph. Data that no Tensor can hold, such as text, stays an array."""
    check_device(device)
    has_tensors = builtins.any(isinstance(x, Tensor) for x in leaves(obj))
    if not has_tensors or (dtype is not None and np.dtype(dtype).kind not in "biufc"):
        data = obj if isinstance(obj, np.ndarray) and dtype is None else np.asarray(obj, dtype)
        if data.dtype.kind not in "biufc":
            return np.asarray(data, copy=copy)
        result = Tensor(data)
    elif isinstance(obj, Tensor):
        result = obj.copy() if copy and dtype in (None, obj.dtype) else as_dtype(obj, dtype)
    else:
        result = array(obj, dtype)
    if copy is False and result is not obj:
        raise ValueError("this conversion needs a copy. Pass copy=None.")
    # As NumPy's does, it drops a subclass: the standard's methods are those of a plain Tensor.
    return result if type(result) is Tensor else wrap(result._data, result._node)


def astype(x: Any, dtype: Any, /, *, copy: Any = True, device: Any = None) -> Any:
    return asarray(x, dtype=dtype, device=device, copy=copy or None)


def _giving_tensors(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def make(*args: Any, device: Any = None, **kwargs: Any) -> Any:
        check_device(device)
        return asarray(function(*args, **kwargs))

    return make


for _name in ("arange", "empty", "eye", "ones", "zeros"):
    globals()[_name] = _giving_tensors(getattr(np, _name))


def from_dlpack(x: Any, /, *, device: Any = None, copy: Any = None) -> Any:
    return asarray(x if isinstance(x, Tensor) else np.from_dlpack(x), device=device, copy=copy)


def full(shape: Any, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Any:
    return np.broadcast_to(asarray(fill_value, dtype=dtype, device=device), shape).copy()


def full_like(x: Any, /, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Any:
    return full(x.shape, fill_value, dtype=x.dtype if dtype is None else dtype, device=device)


def linspace(
    start: Any,
    stop: Any,
    /,
    num: int,
    *,
    dtype: Any = None,
    device: Any = None,
    endpoint: Any = True,
) -> Any:
    return asarray(np.linspace(start, stop, num, endpoint), dtype=dtype, device=device)


# Where the standard differs from NumPy, or from what our ops take.


def finfo(type: Any, /) -> Any:
    return np.finfo(type.dtype if isinstance(type, Tensor) else type)


def iinfo(type: Any, /) -> Any:
    return np.iinfo(type.dtype if isinstance(type, Tensor) else type)


def clip(x: Any, /, min: Any = None, max: Any = None) -> Any:
    return as_dtype(np.clip(x, min, max), x.dtype)


def max(x: Any, /, *, axis: Any = None, keepdims: Any = False) -> Any:
    if isinstance(x, Tensor) and x.is_recorded and for_scipy.is_special_calling():
        return for_scipy.largest_term(x, axis, keepdims)
    return np.max(x, axis=axis, keepdims=keepdims)


def reshape(x: Any, /, shape: Any, *, copy: Any = None) -> Any:
    result = np.reshape(x.copy() if copy else x, shape)
    if copy is False and 0 not in x.shape and not _is_view(result, x):
        raise ValueError("this reshape needs a copy. Pass copy=None.")
    return result


def _is_view(part: Any, whole: Any) -> Any:
    return base_of(part) is whole if isinstance(part, Tensor) else np.may_share_memory(part, whole)


def argsort(x: Any, /, *, axis: int = -1, descending: Any = False, stable: Any = True) -> Any:
    if not descending:
        return np.argsort(x, axis=axis, stable=stable)
    # Reversed twice, so that equal elements keep their order.
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis=axis, stable=stable), axis)


def sort(x: Any, /, *, axis: int = -1, descending: Any = False, stable: Any = True) -> Any:
    ascending = np.sort(x, axis=axis, stable=stable)
    return np.flip(ascending, axis) if descending else ascending


def _cumulative(scan: Callable[..., Any], initial: int) -> Callable[..., Any]:
    def cumulative(
        x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: Any = False
    ) -> Any:
        if axis is None and x.ndim > 1:
            raise ValueError(f"an array of shape {x.shape} has several axes. Pass axis=.")
        result = scan(x, axis=axis, dtype=dtype)
        if not include_initial:
            return result
        axis = normalize_axis_index(axis or 0, result.ndim)
        shape = (*result.shape[:axis], 1, *result.shape[axis + 1 :])
        return np.concatenate([np.full(shape, initial, result.dtype), result], axis)

    return cumulative


cumulative_sum, cumulative_prod = _cumulative(np.cumsum, 0), _cumulative(np.cumprod, 1)


def _frequencies(function: Callable[..., Any]) -> Callable[..., Any]:
    def make(n: int, /, *, d: float = 1.0, dtype: Any = None, device: Any = None) -> Any:
        return asarray(function(n, d), dtype=dtype, device=device)

    return make


fft = SimpleNamespace(
    **{name: getattr(np.fft, name) for name in np.fft.__all__}
    | {"fftfreq": _frequencies(np.fft.fftfreq), "rfftfreq": _frequencies(np.fft.rfftfreq)}
)

linalg = SimpleNamespace(
    **{name: getattr(np.linalg, name) for name in np.linalg.__all__}
    | {
        "diagonal": lambda x, /, *, offset=0: np.diagonal(x, offset, -2, -1),
        "outer": np.outer,
        "pinv": lambda x, /, *, rtol=None: np.linalg.pinv(x, rtol=rtol),  # NumPy's default differs.
        "trace": lambda x, /, *, offset=0, dtype=None: np.trace(x, offset, -2, -1, dtype),
    }
)
