"""Calls of NumPy's compiled ufunc loops, by their addresses.

That gives the functions that `elementary` lacks, and NumPy's BLAS.
"""

import ctypes
import functools
import math
from dataclasses import dataclass

import numpy as np

from ....core.conversion import Shape
from ..loops import InnerLoop, Nest, Number, View, loop_nest
from .arithmetic import DType
from .llvm import WORD, Function, Integer, Register
from .machine import VECTOR_BYTES
from .routines import Invocation, over_nest


class _Ufunc(ctypes.Structure):
    """The start of `PyUFuncObject`, from NumPy's public C API."""

    _fields_ = (
        ("head", ctypes.c_char * object.__basicsize__),
        ("nin", ctypes.c_int),
        ("nout", ctypes.c_int),
        ("nargs", ctypes.c_int),
        ("identity", ctypes.c_int),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
        ("ntypes", ctypes.c_int),
        ("reserved", ctypes.c_int),
        ("name", ctypes.c_char_p),
        ("types", ctypes.POINTER(ctypes.c_byte)),
    )


def _struct_of(ufunc: np.ufunc) -> _Ufunc | None:
    """None unless it says all that the ufunc says of itself, as another layout would not."""
    if np.ufunc.__basicsize__ < ctypes.sizeof(_Ufunc):
        return None
    struct = _Ufunc.from_address(id(ufunc))
    # The numbers come first, since following a pointer of another layout could crash.
    if any(getattr(struct, x) != getattr(ufunc, x) for x in ("nin", "nout", "nargs", "ntypes")):
        return None
    if not (struct.functions and struct.types and struct.name == ufunc.__name__.encode()):
        return None
    types = [np.dtype(char).num for each in ufunc.types for char in each.replace("->", "")]
    return struct if struct.types[: len(types)] == types else None


@functools.cache
def inner_loop(ufunc: np.ufunc, *dtypes: DType) -> tuple[int, int] | None:
    """The loop for these input and output dtypes, and its data pointer.

    Only NumPy's own floating-point loops qualify, since others may raise Python exceptions.
    """
    *inputs, output = (dtype.char for dtype in dtypes)
    signature = f"{''.join(inputs)}->{output}"
    is_safe = vars(np).get(ufunc.__name__) is ufunc and set(inputs) <= {"f", "d"}
    if not is_safe or signature not in ufunc.types or (struct := _struct_of(ufunc)) is None:
        return None
    position = ufunc.types.index(signature)
    if not struct.functions[position]:
        return None
    return struct.functions[position], (struct.data[position] if struct.data else None) or 0


def inner_loop_invocation(task: InnerLoop) -> Invocation:
    views = [*task.reads, *task.writes]
    found = inner_loop(task.ufunc, *[view.dtype for view in views])
    assert found is not None
    is_product = task.ufunc is np.matmul
    shape = views[-1].shape[:-2] if is_product else views[-1].shape
    nest = loop_nest(shape, views) or ((1, (0,) * len(views)),)
    core_lengths = (*views[0].shape[-2:], views[1].shape[-1]) if is_product else ()
    core_strides = tuple(s for view in views for s in _matrix_strides(view)) if is_product else ()
    routine = Calls(((0, nest[0][1]), *nest[1:]), core_lengths, core_strides)
    addresses = [Number(address, np.dtype(np.uint64)) for address in found]
    cycles = math.prod(shape) * (math.prod(core_lengths) / 32 if is_product else 1)
    granule = VECTOR_BYTES if len(nest) == 1 else 1
    return Invocation(routine, [*views, *addresses], nest[0][0], granule, cycles)


def _matrix_strides(view: View) -> Shape:
    """The last two strides in bytes, with those of length-1 axes as BLAS expects them."""
    (rows, columns), (down, across) = view.shape[-2:], view.strides[-2:]
    across = across if columns > 1 else 1
    down = down if rows > 1 else columns * across
    return down * view.dtype.itemsize, across * view.dtype.itemsize


@dataclass(frozen=True)
class Calls:
    nest: Nest  # NumPy runs the last loop.
    core_lengths: Shape
    core_strides: Shape

    def write(self, code: Function, table: Register, start: Register, stop: Register) -> None:
        *outer, (length, strides) = self.nest
        *addresses, function, data = (code.word(table, i, "ptr") for i in range(len(strides) + 2))
        count: Integer = length
        if not outer:
            addresses = [code.offset(x, start, s) for x, s in zip(addresses, strides, strict=True)]
            count = code.binary("sub", stop, start)

        def array(*items: Integer) -> Register:
            memory = code.stack(f"[{len(items)} x i64]")
            for position, item in enumerate(items):
                code.store(item, code.offset(memory, position, WORD))
            return memory

        lengths, steps = array(count, *self.core_lengths), array(*strides, *self.core_strides)
        with over_nest(code, tuple(outer), addresses, (start, stop)) as moved:
            code.call("void", function.name, array(*moved), lengths, steps, data)
