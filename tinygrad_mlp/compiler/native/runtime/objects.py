"""Python's and NumPy's objects as machine code sees them, by their public C interfaces."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ....core.conversion import Array
from ..codegen.llvm import Function, Integer, Register, address_of

HEADER = object.__basicsize__
TYPE, _FIRST_ITEM = HEADER - 8, tuple.__basicsize__
DATA, NDIM, SHAPE, STRIDES, BASE, DTYPE, FLAGS = range(HEADER, HEADER + 56, 8)  # In an array.
KIND = HEADER + 8  # In a dtype. Its character and its byte order follow.
ALIGNED, WRITEABLE = 0x100, 0x400
_FAST_CALL = 0x80  # METH_FASTCALL


def c_function(function: Any) -> str:
    """How machine code names a function that ctypes has found."""
    return address_of(ctypes.cast(function, ctypes.c_void_p).value or 0).name


class Builtin(Function):
    """A function that Python calls directly, which is ten times as quick as through ctypes.

    It takes objects and gives an integer. `builtin` ties it to a `table` of integers.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name, "ptr", "ptr", "ptr", "i64")
        self.table = self.field(self.field(self.parameters[0], _FIRST_ITEM), DATA)

    def field(self, thing: Register, offset: Integer, element: str = "ptr") -> Register:
        return self.load(self.offset(thing, offset), element)

    def argument(self, position: Integer) -> Register:
        return self.word(self.parameters[1], position, "ptr")

    def give(self, result: Integer) -> None:
        self.finish(self.call("ptr", c_function(ctypes.pythonapi.PyLong_FromLongLong), result))


class _Definition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_KINDS = (ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
_new_function = ctypes.PYFUNCTYPE(*_KINDS)(("PyCFunction_NewEx", ctypes.pythonapi))


@functools.cache
def _definition(address: int) -> int:
    """It is never freed: Python still reads it while it collects the function, even at exit."""
    definition = _Definition(b"native", address, _FAST_CALL, None)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))
    return ctypes.addressof(definition)


def builtin(address: int, table: Array, keep_alive: Any = None) -> Callable[..., int]:
    """The `Builtin` whose code is at that address."""
    assert table.dtype == np.int64 and table.flags.c_contiguous
    return _new_function(_definition(address), (table, keep_alive), None)  # type: ignore[no-any-return]
