"""Gaussian elimination and Cholesky's method. Sizes are in the table, so each is compiled once."""

import math
from dataclasses import dataclass

import numpy as np

from ..loops import Factorisation, Number
from .llvm import WORD, Function, Integer, Register, Variable, float_constant
from .routines import Invocation

_ZERO = float_constant(0, "double")


def factorisation_invocation(task: Factorisation) -> Invocation:
    *stack, rows, columns = task.writes[0].shape
    sizes = [Number(size, np.dtype(np.int64)) for size in (rows, columns)]
    cycles = math.prod(stack) * rows * (rows * columns + 30)
    return Invocation(
        Factorise(task.is_cholesky), [*task.writes, *sizes], math.prod(stack), 1, cycles
    )


@dataclass(frozen=True)
class Factorise:
    is_cholesky: bool

    def write(self, code: Function, table: Register, start: Register, stop: Register) -> None:
        stack, all_pivots = code.word(table, 0, "ptr"), code.word(table, 1, "ptr")
        rows, columns = code.word(table, 2), code.word(table, 3)
        with code.loop(start, stop) as number:
            first_row = code.binary("mul", number, rows)
            address = code.offset(stack, code.binary("mul", first_row, columns), WORD)
            matrix, pivots = (
                _Matrix(code, address, rows, columns),
                code.offset(all_pivots, first_row, WORD),
            )
            (_cholesky if self.is_cholesky else _eliminate)(code, matrix, pivots)


@dataclass
class _Matrix:
    code: Function
    address: Register
    rows: Register
    columns: Register

    def _place(self, index: tuple[Integer, Integer]) -> Register:
        position = self.code.binary(
            "add", self.code.binary("mul", index[0], self.columns), index[1]
        )
        return self.code.offset(self.address, position, WORD)

    def __getitem__(self, index: tuple[Integer, Integer]) -> Register:
        return self.code.load(self._place(index), "double")

    def __setitem__(self, index: tuple[Integer, Integer], value: Register) -> None:
        self.code.store(value, self._place(index))


def _less_product(code: Function, total: Register, a: Register, b: Register) -> Register:
    return code.binary("fsub", total, code.binary("fmul", a, b))


def _eliminate(code: Function, a: _Matrix, pivots: Register) -> None:
    with code.loop(0, a.rows) as k:
        below = code.binary("add", k, 1)
        best, largest = Variable(code, k), Variable(code, code.intrinsic("fabs", a[k, k]))
        with code.loop(below, a.rows) as i:
            size = code.intrinsic("fabs", a[i, k])
            is_larger = code.compare("fcmp ogt", size, largest.get())
            with code.when(code.binary("or", is_larger, code.compare("fcmp uno", size, size))):
                best.set(i)
                largest.set(size)
        is_swapped = code.compare("icmp ne", row := best.get(), k)
        with code.when(is_swapped), code.loop(k, a.columns) as j:
            a[k, j], a[row, j] = a[row, j], a[k, j]
        pivot = a[k, k]
        signed = code.select(is_swapped, code.value(f"fneg {pivot}", "double"), pivot)
        code.store(signed, code.offset(pivots, k, WORD))
        with code.when(code.compare("fcmp une", pivot, _ZERO)), code.loop(below, a.rows) as i:
            factor = code.binary("fdiv", a[i, k], pivot)
            with code.loop(below, a.columns) as j:
                a[i, j] = _less_product(code, a[i, j], factor, a[k, j])

    with code.loop(0, a.rows) as turn:  # Substitute, from the last row upwards.
        below = code.binary("sub", a.rows, turn)
        k = code.binary("sub", below, 1)
        with code.loop(a.rows, a.columns) as j:
            total = Variable(code, a[k, j])
            with code.loop(below, a.rows) as i:
                total.set(_less_product(code, total.get(), a[k, i], a[i, j]))
            a[k, j] = code.binary("fdiv", total.get(), a[k, k])


def _cholesky(code: Function, a: _Matrix, pivots: Register) -> None:
    """It reads and writes the lower triangle alone."""

    def remainder(i: Integer, j: Integer) -> Register:
        total = Variable(code, a[i, j])
        with code.loop(0, j) as k:
            total.set(_less_product(code, total.get(), a[i, k], a[j, k]))
        return total.get()

    with code.loop(0, a.rows) as j:
        code.store(pivot := remainder(j, j), code.offset(pivots, j, WORD))
        a[j, j] = root = code.intrinsic("sqrt", pivot)
        with code.loop(code.binary("add", j, 1), a.rows) as i:
            a[i, j] = code.binary("fdiv", remainder(i, j), root)
