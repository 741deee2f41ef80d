"""A kernel as vectorised loops."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....core.conversion import Shape
from ..loops import Kernel
from ..splitting import can_be_cut
from . import arithmetic
from .arithmetic import Lanes
from .formula import Formula, Term
from .llvm import Function, Integer, Register, Variable, zeros
from .machine import VECTOR_BYTES
from .routines import Invocation

_ACCESSES = ("load", "store", "gather", "scatter", "reduce")


def kernel_invocation(kernel: Kernel) -> Invocation:
    formula = Formula(kernel)
    outermost, *inner = [length for length, _ in formula.nest] or [1]
    routine = Loops(tuple(formula.terms), tuple(inner))
    granule = 1 if inner else VECTOR_BYTES
    return Invocation(
        routine, formula.table, outermost, granule, kernel.cycles, can_be_cut(kernel), kernel.parts
    )


@dataclass(frozen=True)
class Loops:
    terms: tuple[Term, ...]
    inner_lengths: Shape

    def write(self, code: Function, table: Register, start: Register, stop: Register) -> None:
        _Writer(self, code, (start, stop)).write(table)


def _lane_count(terms: tuple[Term, ...], depth: int) -> int:
    """How many turns of the innermost loop to take at once."""
    inside = [term for term in terms if term.depth == depth]
    scattered = 0
    for term in inside:
        has_own_offsets = term.kind in ("gather", "scatter") and (
            terms[term.operands[-1]].depth == depth
        )
        if term.kind == "scatter" and (has_own_offsets or not term.strides[-1]):
            return 1  # Two lanes could write to one element.
        size = term.dtype.itemsize
        in_one_piece = (0, size, -size) if term.kind == "load" else (0, size)
        is_strided = term.kind in _ACCESSES and term.strides[-1] not in in_one_piece
        scattered += has_own_offsets or is_strided
    if 6 * scattered > len(inside):  # Moving elements one by one would outweigh the arithmetic.
        return 1
    return VECTOR_BYTES // max(term.dtype.itemsize for term in inside)


class _Writer:
    def __init__(self, loops: Loops, code: Function, span: tuple[Register, Register]) -> None:
        self.code, self.terms, self.span = code, loops.terms, span
        self.lengths = (0, *loops.inner_lengths)  # The outermost is in `span`.
        self.depth = max(term.depth for term in self.terms)
        self.most_lanes = _lane_count(self.terms, self.depth) if self.depth else 1
        if self.depth > 1:
            self.most_lanes = min(self.most_lanes, Lanes(self.lengths[-1]).width)
        self.values: dict[int, Register] = {}
        self.totals: dict[int, Variable] = {}  # Of the reductions along the loops that are open.

    def write(self, table: Register) -> None:
        code, addresses = self.code, {}
        for position, term in enumerate(self.terms):
            if term.entry is None:
                continue
            if term.kind == "number":
                place = code.offset(table, term.entry, 8)
                self.values[position] = arithmetic.load(code, place, term.dtype)
                continue
            addresses[position] = code.word(table, term.entry, "ptr")
            if term.kind == "reduce" and term.strides[:1] == (0,):  # Each part has its own result.
                size = self._kept(term, 0) * term.dtype.itemsize
                addresses[position] = code.offset(addresses[position], code.parameters[3], size)
        self._inside(0, addresses, 1)

    def _kept(self, reduction: Term, depth: int) -> int:
        """How many results it has in the loops from `depth` on."""
        pairs = zip(self.lengths[depth:], reduction.strides[depth:], strict=False)
        return math.prod(length for length, stride in pairs if stride)

    def _inside(self, depth: int, addresses: dict[int, Register], count: int) -> None:
        """Write all that is inside the first `depth` loops, for `count` turns of the last."""
        code, is_innermost = self.code, depth == self.depth
        for position, term in enumerate(self.terms):
            if term.depth == depth and term.kind != "number":
                stride = term.strides[-1] if term.strides and is_innermost else 0
                self._term(position, addresses.get(position), Lanes(count, stride))
        if is_innermost:
            return

        reductions = {p: term for p, term in enumerate(self.terms) if term.kind == "reduce"}
        totalled = []
        for position, term in reductions.items():
            identity = arithmetic.identity(term.function, term.dtype)
            if _first_totalled(term) == depth:
                self.totals[position] = Variable(code, code.spread(identity, self.most_lanes))
                totalled.append(position)
            elif _is_built_up(term) and term.strides.index(0) == depth:
                self._fill(term, identity, addresses[position], depth)
        for index, turns in self._turns(depth):
            moved = {
                position: code.offset(address, index, self.terms[position].strides[depth])
                for position, address in addresses.items()
            }
            self._inside(depth + 1, moved, turns)
        for position in totalled:
            term, lanes = reductions[position], self.totals.pop(position).get()
            total = arithmetic.reduce_lanes(code, term.function, term.dtype, lanes)
            self._put(term, total, addresses[position], Lanes())

    def _turns(self, depth: int) -> Iterator[tuple[Integer, int]]:
        code, (start, stop) = self.code, self.span
        lanes = self.most_lanes if depth + 1 == self.depth else 1
        if depth:
            yield from _blocks(code, self.lengths[depth], lanes)
            return
        if lanes > 1:
            end_of_vectors = code.binary("and", stop, -lanes)
            with code.loop(start, end_of_vectors, lanes) as index:
                yield index, lanes
            start = end_of_vectors
        with code.loop(start, stop) as index:
            yield index, 1

    def _fill(self, term: Term, identity: Register, address: Register, depth: int) -> None:
        """Start the results that the loops from `depth` on build up in memory."""
        kept = [level for level in range(depth, self.depth) if term.strides[level]]
        if not kept:
            arithmetic.store(self.code, identity, address, term.dtype, Lanes())
            return
        level, stride = kept[0], term.strides[kept[0]]
        size = self.most_lanes if len(kept) == 1 and stride == term.dtype.itemsize else 1
        for index, count in _blocks(self.code, self.lengths[level], size):
            place = self.code.offset(address, index, stride)
            if size == 1:
                self._fill(term, identity, place, level + 1)
            else:
                arithmetic.store(self.code, identity, place, term.dtype, Lanes(count, stride))

    def _put(self, term: Term, value: Register, address: Register, lanes: Lanes) -> None:
        """Write a value, or combine it with what is there."""
        code, dtype = self.code, term.dtype
        if term.function is not None and (term.kind == "scatter" or _is_built_up(term)):
            before = arithmetic.load(code, address, dtype, lanes)
            value = arithmetic.apply(code, term.function, dtype, before, value)
        arithmetic.store(code, value, address, dtype, lanes)

    def _term(self, position: int, address: Register | None, lanes: Lanes) -> None:
        code, term = self.code, self.terms[position]
        kind, dtype = term.kind, term.dtype
        operands = [self.values[x] for x in term.operands]
        if kind == "cast":
            source = self.terms[term.operands[0]].dtype
            self.values[position] = arithmetic.cast(code, operands[0], source, dtype)
        elif kind == "map":
            given = self.terms[term.operands[-1]].dtype
            self.values[position] = arithmetic.apply(code, term.function, given, *operands)
        elif position in self.totals:
            total, identity = self.totals[position], arithmetic.identity(term.function, dtype)
            value = code.spread(operands[0], lanes.width)
            value = code.padded(value, lanes.count, self.most_lanes, identity)
            total.set(arithmetic.apply(code, term.function, dtype, total.get(), value))
        else:
            assert address is not None
            if kind == "gather" and operands[0].lanes > 1:
                self.values[position] = self._gather(address, operands[0], dtype, lanes)
                return
            if kind in ("gather", "scatter"):
                address = code.offset(address, operands[-1], dtype.itemsize)
            if kind in ("load", "gather"):
                self.values[position] = arithmetic.load(code, address, dtype, lanes)
            else:
                self._put(term, operands[0], address, lanes)

    def _gather(
        self, address: Register, offsets: Register, dtype: np.dtype[np.generic], lanes: Lanes
    ) -> Register:
        code, result = self.code, zeros(arithmetic.register_type(dtype), lanes.width)
        for lane in range(lanes.count):
            place = code.offset(address, lane * lanes.stride)
            place = code.offset(place, code.lane(offsets, lane), dtype.itemsize)
            result = code.with_lane(result, lane, arithmetic.load(code, place, dtype))
        return result


def _blocks(code: Function, length: int, size: int) -> Iterator[tuple[Integer, int]]:
    """Yield the start and size of whole blocks, inside a loop over them, and then of the rest."""
    whole = length - length % size
    if whole:
        with code.loop(0, whole, size) as index:
            yield index, size
    if whole < length:
        yield whole, length - whole


def _first_totalled(reduction: Term) -> int:
    """From this loop inwards it stays at one result, whose total is kept in a register."""
    return max((level + 1 for level, stride in enumerate(reduction.strides) if stride), default=0)


def _is_built_up(reduction: Term) -> bool:
    """Whether it comes back to a result in memory, as a sum of rows does."""
    return 0 in reduction.strides[: _first_totalled(reduction)]
