"""New Tensors, in PyTorch's default dtype. Those named `*_like` take their kind from the input."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np
from numpy.typing import DTypeLike

from ..core.tensor import as_kind
from ..ops import constructors as plain
from ..ops.pytorch import dtypes, sampling
from ..support.device import Device, check_device
from ..support.inputs.conversion import value_of
from .tensors import Tensor, from_data_or_sizes

Arguments = ParamSpec("Arguments")


def get_default_dtype() -> np.dtype[Any]:
    """The dtype of new parameters, and of Tensors made from Python's floats: at first float32."""
    return Tensor._default_dtype


def set_default_dtype(d: DTypeLike) -> None:
    """Set that dtype for this namespace, in the whole process."""
    Tensor._default_dtype = plain.as_default_dtype(d)


def _own(make: Callable[Arguments, Any], always_floats: bool = True) -> Callable[Arguments, Tensor]:
    """`make`, for PyTorch's kind. Unless `always_floats`, it gives floats only if it gets one."""

    @functools.wraps(make)
    def construct(*args: Any, requires_grad: bool = False, **options: Any) -> Any:
        given = [*args, *options.values()]
        if options.get("dtype") is None and (always_floats or any(map(_is_float, given))):
            options["dtype"] = Tensor._default_dtype
        return as_kind(make(*args, **options), Tensor).requires_grad_(requires_grad)

    return construct  # type: ignore[return-value]


def _is_float(x: Any) -> bool:
    dtype = getattr(value_of(x), "dtype", None)
    return isinstance(x, float) or (isinstance(dtype, np.dtype) and dtype.kind == "f")


empty, zeros, ones, eye = _own(plain.empty), _own(plain.zeros), _own(plain.ones), _own(plain.eye)
rand, randn, linspace = _own(plain.rand), _own(plain.randn), _own(plain.linspace)
full, arange = _own(plain.full, False), _own(plain.arange, False)
randint, randperm = _own(plain.randint, False), _own(plain.randperm, False)


@functools.wraps(sampling.normal)
def normal(mean: Any = 0.0, std: Any = 1.0, *args: Any, **options: Any) -> Any:
    centre, scale = dtypes.alike(mean, std, kind=Tensor)
    return sampling.normal(centre, scale, *args, **options)


class TensorType:
    """PyTorch's older constructors: `FloatTensor([1, 2])` holds data, `FloatTensor(2, 3)` zeros."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype  # Which also lets NumPy take this object for a dtype.

    def __call__(self, *data_or_sizes: Any, device: Device = None) -> Tensor:
        check_device(device)
        return from_data_or_sizes(data_or_sizes, self.dtype)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, Tensor) and instance.dtype == self.dtype


FloatTensor, DoubleTensor = TensorType(dtypes.float32), TensorType(dtypes.float64)
LongTensor, IntTensor = TensorType(dtypes.int64), TensorType(dtypes.int32)
ByteTensor, BoolTensor = TensorType(dtypes.uint8), TensorType(dtypes.bool)
