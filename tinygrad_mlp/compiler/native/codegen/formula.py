"""What a kernel computes at one point of its loops, without the addresses that it does it at."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from ....core.conversion import Shape
from ..loops import Kernel, Number, Op, View
from .arithmetic import DType, operand_dtypes


class Term(NamedTuple):
    """A value that is computed once, or a write. The last four kinds are as in `loops.Op`."""

    kind: Literal["load", "number", "cast", "store", "map", "gather", "scatter", "reduce"]
    dtype: DType  # Of the value that it gives or writes.
    operands: tuple[int, ...]  # By their positions among the terms.
    function: Any
    entry: int | None  # The position of its address or number in the table.
    strides: Shape  # For an address: in bytes, along each loop.
    depth: int  # It varies with this many loops, from the outermost, and so goes inside them.


class Formula:
    def __init__(self, kernel: Kernel) -> None:
        self.nest = kernel.nest
        self.terms: list[Term] = []
        self.table: list[View | Number] = []
        self._entries: dict[View, int] = {}
        by_view = zip(*[strides for _, strides in self.nest], strict=True)
        self._strides = dict(zip(kernel.views, by_view, strict=False))  # Empty without loops.
        self._values: dict[View, int] = {}
        for op in kernel.ops:
            self._add_op(op)
        # Stores come last, as an update in place writes where it has read.
        for view in kernel.writes:
            if view in self._values:
                self._access("store", view, [self._values[view]])

    def _add_op(self, op: Op) -> None:
        ins, dtype = op.ins, op.dtype
        if op.kind == "map":
            self._values[op.out] = self._map(op.function, ins, dtype, op.out.dtype)
        elif op.kind == "gather":
            assert isinstance(ins[0], View)
            self._values[op.out] = self._access("gather", ins[0], [self._read(ins[1])])
        elif op.kind == "scatter":
            operands = [self._read(ins[0], dtype), self._read(ins[1])]
            self._access("scatter", op.out, operands, op.function)
        else:
            value = self._map(np.multiply if len(ins) == 2 else None, ins, dtype, dtype)
            self._access("reduce", op.out, [value], op.function)

    def _map(self, function: Any, ins: Sequence[View | Number], dtype: DType, result: DType) -> int:
        operands = list(map(self._read, ins, operand_dtypes(function, dtype, len(ins))))
        if function is None:
            return operands[0]
        return self._add("map", result, operands, function)

    def _read(self, x: View | Number, dtype: DType | None = None) -> int:
        if isinstance(x, Number):
            self.table.append(x)
            position = self._add("number", x.dtype, entry=len(self.table) - 1)
        elif x in self._values:
            position = self._values[x]
        else:
            position = self._values[x] = self._access("load", x, [])
        if dtype is None or dtype == self.terms[position].dtype:
            return position
        return self._add("cast", dtype, [position])

    def _access(self, kind: Any, view: View, operands: list[int], function: Any = None) -> int:
        if (entry := self._entries.setdefault(view, len(self.table))) == len(self.table):
            self.table.append(view)
        strides = self._strides.get(view, ())
        depth = len(strides)
        while kind in ("load", "gather") and depth and not strides[depth - 1]:
            depth -= 1
        return self._add(kind, view.dtype, operands, function, entry, strides, depth)

    def _add(
        self,
        kind: Any,
        dtype: DType,
        operands: Sequence[int] = (),
        function: Any = None,
        entry: int | None = None,
        strides: Shape = (),
        depth: int = 0,
    ) -> int:
        for operand in operands:
            depth = max(depth, self.terms[operand].depth)
        self.terms.append(Term(kind, dtype, tuple(operands), function, entry, strides, depth))
        return len(self.terms) - 1
