"""Choosing how to multiply matrices: in a fused loop, in tiles, or by BLAS."""

import contextlib
import math

import numpy as np

from ... import calls
from ...program import Program, Value
from ..codegen.machine import IS_X86, VECTOR_BYTES
from ..codegen.products import tile_width
from ..loops import Product, View
from ..splitting import PARTS
from .task_list import TaskList

# In multiplications.
TINY_PRODUCT = 1 << 10
"""Up to here, a product is a loop that can be fused with its neighbours."""
SMALL_PRODUCT = 1 << 18
"""Up to here, tiles are quicker than BLAS, which would not use its threads either."""
LARGE_PRODUCT = 1 << 28 if IS_X86 else SMALL_PRODUCT
"""Beyond this, BLAS scales better. It may also have threads or matrix units that we lack."""

_BEYOND_CACHE = 1 << 18  # So large a matrix times a vector is best read once, from end to end.
_THREADED_MATRIX = 10_000
_LONG_SUM = 2048
_ALL = slice(None)


def needs_blas(program: Program) -> bool:
    """If so, BLAS gets all but the small products. It needs its threads, so loops get none."""
    if any(needs_blas(x.function.body) for x in program.statements if x.call is calls.LOOP):
        return True
    if any(map(_wakes_blas, program.statements)):
        return True
    products = [value for value in program.statements if value.call is calls.MATMUL]
    sizes = [math.prod(x.shape[-2:]) * x.args[0].shape[-1] for x in products]
    return max(sizes, default=0) > LARGE_PRODUCT


def _wakes_blas(value: Value) -> bool:
    """Whether it is left to LAPACK, and so large that BLAS's threads will then have the cores."""
    module = getattr(getattr(value.function, "function", None), "__module__", None)
    is_large = any(math.prod(x.shape[-2:]) >= _THREADED_MATRIX for x in value.operands)
    return value.call is calls.OPAQUE and module == "numpy.linalg" and is_large


def lower_product(tasks: TaskList, a: View, b: View, out: View, uses_blas: bool) -> None:
    if len(b.shape) == 1:
        b, out = b.at(..., None), out.at(..., None)
    if len(a.shape) == 1:
        a, out = a.at(None), out.at(..., None, _ALL)
    if len(b.shape) == 2 < len(a.shape):  # A stack times one matrix is one tall product.
        with contextlib.suppress(ValueError):
            a, out = [x.reshaped((math.prod(x.shape[:-1]), x.shape[-1])) for x in (a, out)]
    depth = a.shape[-1]
    multiplications = math.prod(out.shape) * depth
    is_streamed = 1 in out.shape[-2:] and multiplications > _BEYOND_CACHE
    is_streamed &= depth <= _LONG_SUM or out.dtype == np.float64  # Tiles keep more digits.
    if multiplications <= TINY_PRODUCT or is_streamed:
        shape = (*out.shape[:-1], depth, out.shape[-1])
        factors = a.at(..., None), b.at(..., None, _ALL, _ALL)
        tasks.reduce(np.add, out.at(..., None, _ALL), *[x.broadcast(shape) for x in factors])
    elif uses_blas and math.prod(out.shape[-2:]) * depth > SMALL_PRODUCT:
        tasks.call_numpy(np.matmul, out, *_stacked_like(out, a, b))
    else:
        _in_tiles(tasks, a, b, out)


def _stacked_like(out: View, *operands: View) -> list[View]:
    return [x.broadcast(out.shape[:-2] + x.shape[-2:]) for x in operands]


def _flipped(view: View) -> View:
    *stack, rows, columns = range(len(view.shape))
    return view.transposed([*stack, columns, rows])


def _in_tiles(tasks: TaskList, a: View, b: View, out: View) -> None:
    is_column = out.shape[-1] == 1
    if (a if is_column else out).strides[-2] == 1:  # Vectors run along the result's rows.
        a, b, out = _flipped(b), _flipped(a), _flipped(out)
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    lanes = VECTOR_BYTES // out.dtype.itemsize
    is_dotted = a.strides[-1] == b.strides[-2] == 1 and _dots_are_quicker(
        rows, columns, depth, lanes
    )
    if not is_dotted and columns > 1 and b.strides[-1] != 1:
        # Rows that are a multiple of 512 bytes apart would all compete for a few cache sets.
        padding = lanes * (columns * out.dtype.itemsize % 512 == 0)
        padded = View.new((*b.shape[:-1], columns + padding), b.dtype)
        b = tasks.map(None, padded.at(..., slice(columns)), b)

    is_mostly_sum = len(out.shape) == 2 and depth >= max(_LONG_SUM, 16 * max(rows, columns))
    if is_mostly_sum and depth % PARTS == 0:  # Let threads share the sum, and not the operands.
        a = a.reshaped((rows, PARTS, depth // PARTS)).transposed([1, 0, 2])
        b = b.reshaped((PARTS, depth // PARTS, columns))
        partial = View.new((PARTS, rows, columns), out.dtype)
        _add_products(tasks, a, b, partial, is_dotted)
        tasks.reduce(np.add, out, partial)
    else:
        _add_products(tasks, a, b, out, is_dotted)


def _add_products(tasks: TaskList, a: View, b: View, out: View, is_dotted: bool) -> None:
    """One for the columns that fill whole tiles, and one for the rest."""
    columns = out.shape[-1]
    whole = columns - columns % tile_width(out.dtype, is_dotted)
    for part in [slice(whole)] * (whole > 0) + [slice(whole, None)] * (whole < columns):
        result = out.at(..., part)
        tasks.append(Product(_stacked_like(result, a, b.at(..., part)), [result], is_dotted))


def _dots_are_quicker(rows: int, columns: int, depth: int, lanes: int) -> bool:
    """By rough counts of cycles. Dots end in a sum across lanes, and the others need a copy."""
    dots = rows * columns * (0.6 * math.ceil(depth / lanes) + 4)
    return dots < 0.5 * rows * math.ceil(columns / lanes) * depth + columns * depth / 3
