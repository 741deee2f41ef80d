"""PyTorch's names for dtypes, and its rules for the dtype of a result."""

import builtins
from typing import Any

import numpy as np

from ...core.tensor import Tensor, initial_data, wrap
from ..common import as_dtype, is_complex, is_python_number
from ..kinds import as_tensor, kind_of

__all__ = ["bool", "double", "float", "float16", "float32", "float64", "half", "int", "int8"]
__all__ += ["int16", "int32", "int64", "long", "short", "uint8"]
__all__ += ["cdouble", "cfloat", "complex64", "complex128"]

float16 = half = np.dtype(np.float16)
float32 = float = np.dtype(np.float32)
float64 = double = np.dtype(np.float64)
complex64 = cfloat = np.dtype(np.complex64)
complex128 = cdouble = np.dtype(np.complex128)
int8, uint8 = np.dtype(np.int8), np.dtype(np.uint8)
int16 = short = np.dtype(np.int16)
int32 = int = np.dtype(np.int32)
int64 = long = np.dtype(np.int64)
bool = np.dtype(np.bool_)

_NUMBERS = {builtins.bool: 0, builtins.int: 1, builtins.float: 2, complex: 2}
_CATEGORIES = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 2}


def converted(x: Any, kind: type[Tensor] = Tensor) -> Any:
    """A Tensor of any data. Python's floats take the default dtype of `kind`."""
    if isinstance(x, Tensor):
        return x
    if isinstance(x, list | tuple) or is_python_number(x):
        return wrap(initial_data(x, None, False, kind._default_dtype), None, kind)
    return as_tensor(x, kind)


def floats(x: Any) -> Any:
    """A Tensor of floats or complex numbers. Integers and booleans take the default dtype."""
    x = x if isinstance(x, Tensor) else converted(x)
    return x if x._data.dtype.kind in "fc" else x.astype(x._default_dtype)


def alike(*operands: Any, kind: type[Tensor] | None = None) -> list[Any]:
    """Operands that NumPy promotes as PyTorch does. At least one of them is a Tensor.

    Floats win over integers, and those over booleans. Among the winners, Tensors with axes decide
    the dtype. Failing that Tensors without axes do, and last Python's numbers. A complex operand
    counts as a float of its precision, and makes the result complex.
    """
    kind = kind or kind_of(operands)
    given = [x.item() if isinstance(x, np.number) and kind is not Tensor else x for x in operands]
    given = [x if is_python_number(x) else converted(x, kind) for x in given]
    if all(is_python_number(x) for x in given):
        given[0] = converted(given[0], kind)
    ranks = [_rank(x) for x in given]
    top = max(ranks)
    dtypes = [x.dtype for x, rank in zip(given, ranks, strict=True) if rank == top and rank[1]]
    dtype = np.result_type(*dtypes or [(bool, int64, kind._default_dtype)[top[0]]])
    if dtype.kind == "f" and any(map(_is_complex, given)):
        dtype = np.result_type(dtype, 1j)
    return [as_dtype(x, dtype) if isinstance(x, Tensor) else x for x in given]


def _is_complex(x: Any) -> builtins.bool:
    return is_complex(x) if isinstance(x, Tensor) else x.__class__ is complex


def _rank(x: Any) -> tuple[builtins.int, builtins.int]:
    if is_python_number(x):
        return _NUMBERS[x.__class__], 0
    return _CATEGORIES[x.dtype.kind], 2 if x.ndim else 1
