"""`cumsum` and `cumprod`, which take the elements in NumPy's order."""

import math
from dataclasses import dataclass

import numpy as np

from ..loops import Nest, Number, Running, loop_nest
from . import arithmetic
from .arithmetic import DType, Lanes
from .llvm import Function, Register, Variable
from .routines import Invocation, over_nest


def running_invocation(task: Running) -> Invocation:
    views = [*task.reads, *task.writes]
    (*others, length), dtype = views[0].shape, views[0].dtype
    (rows, strides), *inner = loop_nest(tuple(others), views) or ((1, (0, 0)),)
    steps = tuple(view.strides[-1] * dtype.itemsize for view in views)
    routine = Totals(task.ufunc, dtype, ((0, strides), *inner), steps)
    cycles = 2 * length * math.prod(others)
    return Invocation(routine, [*views, Number(length, np.dtype(np.int64))], rows, 1, cycles)


@dataclass(frozen=True)
class Totals:
    ufunc: np.ufunc
    dtype: DType
    rows: Nest
    steps: tuple[int, ...]  # In bytes, along a row of the source and of the result.

    def write(self, code: Function, table: Register, start: Register, stop: Register) -> None:
        addresses, dtype = [code.word(table, entry, "ptr") for entry in range(2)], self.dtype
        with over_nest(code, self.rows, addresses, (start, stop)) as (source, result):
            total = Variable(code, first := arithmetic.load(code, source, dtype))
            arithmetic.store(code, first, result, dtype, Lanes())
            with code.loop(1, code.word(table, 2)) as at:
                term = arithmetic.load(code, code.offset(source, at, self.steps[0]), dtype)
                total.set(value := arithmetic.apply(code, self.ufunc, dtype, total.get(), term))
                arithmetic.store(
                    code, value, code.offset(result, at, self.steps[1]), dtype, Lanes()
                )
