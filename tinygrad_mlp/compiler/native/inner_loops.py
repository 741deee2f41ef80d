"""The addresses of NumPy's compiled ufunc loops.

Calling these gives NumPy's SIMD `exp` and `tanh` and its special values exactly, and keeps matrix
products on NumPy's BLAS, so that no second thread pool competes with it.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np


class _Ufunc(ctypes.Structure):
    """The start of `PyUFuncObject`, from NumPy's public C API."""

    _fields_ = (
        ("head", ctypes.c_char * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
    )


def inner_loop(ufunc: np.ufunc, dtypes: Sequence[np.dtype[Any]]) -> tuple[int, int] | None:
    """The loop for these input and output dtypes, and its data pointer.

    Only NumPy's own floating-point loops qualify, since others may raise Python exceptions.
    """
    *inputs, output = (dtype.char for dtype in dtypes)
    signature = f"{''.join(inputs)}->{output}"
    is_safe = vars(np).get(ufunc.__name__) is ufunc and set(inputs) <= {"f", "d"}
    if not is_safe or signature not in ufunc.types:
        return None
    struct, position = _Ufunc.from_address(id(ufunc)), ufunc.types.index(signature)
    if not struct.functions or not struct.functions[position]:
        return None
    return struct.functions[position], (struct.data[position] if struct.data else None) or 0
