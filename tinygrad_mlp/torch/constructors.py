"""New Tensors, in PyTorch's default dtype. Those named `*_like` take their kind from the input."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, cast

import numpy as np
from numpy.typing import DTypeLike

from ..core.conversion import value_of
from ..ops import constructors as plain
from ..ops.aliases import Function
from ..ops.common import is_python_number
from ..ops.device import Device, check_device
from ..ops.kinds import as_kind
from ..ops.pytorch import arithmetic, dtypes, sampling
from . import elementwise
from .tensors import Tensor, from_data_or_sizes, tensor

__all__ = ["BoolTensor", "ByteTensor", "DoubleTensor", "FloatTensor", "IntTensor", "LongTensor"]
__all__ += ["add", "arange", "div", "empty", "eye", "floor_divide", "full", "get_default_dtype"]
__all__ += ["linspace", "logspace", "mul", "normal", "ones", "rand", "randint", "randint_like"]
__all__ += ["randn", "randperm", "set_default_dtype", "sub", "tril_indices", "triu_indices"]
__all__ += ["zeros"]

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
        kinds = set(map(_kind, [*args, *options.values()]))
        if options.get("dtype") is None and (always_floats or kinds & {"f", "c"}):
            options["dtype"] = np.result_type(Tensor._default_dtype, 1j if "c" in kinds else 1)
        return as_kind(make(*args, **options), Tensor).requires_grad_(requires_grad)

    return construct  # type: ignore[return-value]


def _kind(x: Any) -> str | None:
    dtype = np.dtype(x.__class__) if is_python_number(x) else getattr(x, "dtype", None)
    return dtype.kind if isinstance(dtype, np.dtype) else None


empty, zeros, ones, eye = _own(plain.empty), _own(plain.zeros), _own(plain.ones), _own(plain.eye)
rand, randn, full = _own(plain.rand), _own(plain.randn), _own(plain.full, False)
randint, randperm = _own(plain.randint, False), _own(plain.randperm, False)


@functools.wraps(sampling.normal)
def normal(mean: Any = 0.0, std: Any = 1.0, *args: Any, **options: Any) -> Any:
    centre, scale = dtypes.alike(mean, std, kind=Tensor)
    return sampling.normal(centre, scale, *args, **options)


def arange(start: Any = 0, end: Any = None, step: Any = 1, **options: Any) -> Tensor:
    """`arange(end)` or `arange(start, end, step)`, without `end`, with the options of `zeros`."""
    bounds = (0, start, step) if end is None else (start, end, step)
    if _is_integer(options.get("dtype")) and any(value_of(x) % 1 for x in bounds):
        raise NotImplementedError("integers need whole bounds. Write torch.arange(...).long().")
    return _own(plain.arange, False)(*bounds, **options)


def linspace(start: Any, end: Any, steps: int, **options: Any) -> Tensor:
    """Evenly spaced numbers, both ends included, with the options of `zeros`."""
    start, end = (complex(x) if _kind(x) == "c" else float(x) for x in (start, end))
    if not _is_integer(options.get("dtype")) or steps < 2:
        return _own(plain.linspace)(start, end, steps, **options)
    # Rounding decides which integers come out, so count from the nearer end, as PyTorch does.
    start, end, counts = int(start), int(end), np.arange(steps)
    step = (end - start) / (steps - 1)
    values = np.where(counts < steps // 2, start + step * counts, end - step * counts[::-1])
    return tensor(values, **options)


def _is_integer(dtype: DTypeLike | None) -> bool:
    return dtype is not None and np.dtype(dtype).kind not in "fc"


def logspace(start: float, end: float, steps: int, base: float = 10.0, **options: Any) -> Tensor:
    """`base` to the power of each number of `linspace`. The options are those of `tensor`."""
    dtype = options.pop("dtype", None) or linspace(start, end, 0).dtype
    if _is_integer(dtype):
        raise NotImplementedError("logspace gives floats. Write torch.logspace(...).long().")
    powers = base ** linspace(start, end, steps, dtype=np.promote_types(dtype, np.float64))
    return tensor(powers, dtype=dtype, **options)


def randint_like(input: Tensor, low: int = 0, high: int | None = None, **options: Any) -> Tensor:
    """`randint` with the shape and dtype of `input`."""
    dtype = options.pop("dtype", None) or input.dtype
    return randint(low, high, input.shape, dtype=dtype, **options)


def tril_indices(row: int, col: int, offset: int = 0, **options: Any) -> Tensor:
    """The rows and the columns of the elements that `tril` keeps."""
    return tensor(np.stack(np.tril_indices(row, offset, col)), **options)


def triu_indices(row: int, col: int, offset: int = 0, **options: Any) -> Tensor:
    """The rows and the columns of the elements that `triu` keeps."""
    return tensor(np.stack(np.triu_indices(row, offset, col)), **options)


def _of_numbers_too(function: Function) -> Function:
    """A function of two operands, which gives PyTorch's kind even if neither is a Tensor."""

    @functools.wraps(function)
    def call(input: Any, other: Any, **options: Any) -> Any:
        first = input if isinstance(other, Tensor) else dtypes.converted(input, Tensor)
        return function(first, other, **options)

    return cast(Function, call)


add, sub = _of_numbers_too(arithmetic.add), _of_numbers_too(arithmetic.sub)
mul, div = _of_numbers_too(arithmetic.mul), _of_numbers_too(arithmetic.div)
floor_divide = _of_numbers_too(elementwise.floor_divide)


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
