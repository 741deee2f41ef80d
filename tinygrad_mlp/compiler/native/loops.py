"""The native back end's own form of a program: loops over strided views of flat memory."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...core.conversion import Array, Shape
from ..program import Value

ELEMENTARY = (np.exp, np.expm1, np.log, np.log1p, np.tanh, np.sin, np.cos)
"""The functions that a kernel can compute by a series."""


@dataclass(eq=False, slots=True)
class Storage:
    """Flat memory. An `external` one, an input or output, is passed in at each call.

    Any other is at `start` in each function's arena, unless it has its own `memory`.
    """

    dtype: np.dtype[Any]
    size: int
    external: bool = False
    start: int | None = None
    memory: Array | None = None
    dedicated: bool = False  # It is always written, and its memory is never used for another.
    same_as: Storage | None = None  # For an update in place: the input whose memory it takes.


class View(NamedTuple):
    """A strided view of a storage, like an ndarray's. Offset and strides count elements."""

    storage: Storage
    offset: int
    shape: Shape
    strides: Shape

    @classmethod
    def of(cls, storage: Storage, shape: Shape, layout: Sequence[int] | None = None) -> View:
        """All of a storage, with its axes laid out from slowest to fastest."""
        strides, step = [0] * len(shape), 1
        for axis in reversed(range(len(shape)) if layout is None else layout):
            strides[axis] = step if shape[axis] > 1 else 0
            step *= shape[axis]
        return cls(storage, 0, shape, tuple(strides))

    @classmethod
    def new(cls, shape: Shape, dtype: Any, layout: Sequence[int] | None = None) -> View:
        return cls.of(Storage(np.dtype(dtype), math.prod(shape)), shape, layout)

    @classmethod
    def holding(cls, data: Any) -> View:
        """Of a copy of `data`."""
        array = np.array(data, order="C")
        storage = Storage(array.dtype, array.size, memory=array.reshape(-1), dedicated=True)
        return cls.of(storage, array.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.storage.dtype

    @property
    def backing(self) -> Storage:
        """The storage whose memory it uses: an input's, if that is updated in place."""
        return self.storage.same_as or self.storage

    def over(self, memory: Array) -> Array:
        """This view of an array that holds the storage's elements."""
        size = memory.itemsize
        strides = [stride * size for stride in self.strides]
        return np.ndarray(self.shape, memory.dtype, memory, self.offset * size, strides)

    def through(self, function: Callable[[Array], Array]) -> View:
        """The view that a NumPy function would make of this one."""
        memory = np.empty(self.storage.size, np.uint8)  # Never read, so never really allocated.
        result = function(self.over(memory))
        strides = [s if n > 1 else 0 for s, n in zip(result.strides, result.shape, strict=True)]
        offset = result.ctypes.data - memory.ctypes.data if result.size else 0
        return View(self.storage, offset, result.shape, tuple(strides))

    def at(self, *index: Any) -> View:
        """The view at a basic index."""
        # With an Ellipsis, even integers on every axis give a view.
        return self.through(lambda a: a[index if ... in index else (*index, ...)])

    def transposed(self, axes: Sequence[int]) -> View:
        shape, strides = (tuple(each[axis] for axis in axes) for each in self[2:])
        return View(self.storage, self.offset, shape, strides)

    def reshaped(self, shape: Shape) -> View:
        """Raises ValueError if that would need a copy."""
        return self if shape == self.shape else self.through(lambda a: a.reshape(shape, copy=False))

    @property
    def layout(self) -> list[int]:
        """The axes from slowest to fastest."""
        return sorted(range(len(self.shape)), key=lambda i: -abs(self.strides[i]) or -math.inf)

    def overlaps(self, other: View) -> bool:
        distance = other.offset - self.offset
        return self.storage is other.storage and _overlap(self[2:], other[2:], distance)

    def broadcast(self, shape: Shape) -> View:
        if shape == self.shape:
            return self
        strides = (0,) * (len(shape) - len(self.shape)) + self.strides
        return View(self.storage, self.offset, shape, strides)


@functools.lru_cache(maxsize=1024)
def _overlap(first: tuple[Shape, Shape], second: tuple[Shape, Shape], distance: int) -> bool:
    """For the shapes and strides of two views. Unrolled loops ask the same again and again."""
    memory = np.empty(abs(distance) + 1, np.uint8)  # Only its addresses matter.
    a, b = memory[max(-distance, 0) :], memory[max(distance, 0) :]
    return bool(np.shares_memory(as_strided(a, *first), as_strided(b, *second)))


class Number(NamedTuple):
    """A constant operand."""

    value: Any
    dtype: np.dtype[Any]


@dataclass(eq=False)
class Op:
    """What to do at each point of `out.shape`, which all its views have.

    - map: `out = function(*ins)`, with the operands cast to `dtype`. With None, a plain cast.
    - reduce: `out = function(out, ins[0])`, where `out` has stride 0 along the reduced axes. It is
      all of its storage, and starts from the function's identity. Two `ins` are multiplied.
    - gather: `out = ins[0]`, where the address read is moved on by `ins[1]` elements.
    - scatter: `out = function(out, ins[0])`, or `out = ins[0]` with None, where the address of
      `out` is moved on by `ins[1]` elements.
    """

    kind: Literal["map", "reduce", "gather", "scatter"]
    function: Any
    out: View
    ins: Sequence[View | Number]
    dtype: np.dtype[Any]

    def __post_init__(self) -> None:
        views = [x for x in self.ins if isinstance(x, View)]
        self.reads = [*views, self.out] if self.kind == "scatter" else views
        self.storages = [view.storage for view in (*views, self.out)]

    @property
    def writes(self) -> list[View]:
        return [self.out]

    def with_views(self, change: Callable[[View], View]) -> Op:
        ins = [change(x) if isinstance(x, View) else x for x in self.ins]
        return Op(self.kind, self.function, change(self.out), ins, self.dtype)


@dataclass(eq=False)
class Kernel:
    """Ops that share one nest of loops. What is not in `writes` stays in registers."""

    shape: Shape
    ops: list[Op] = field(default_factory=list)
    reads: list[View] = field(default_factory=list)
    writes: list[View] = field(default_factory=list)
    parts: int | None = None
    """If given, a reduction along the outermost loop gives a result for each of as many parts."""

    @property
    def views(self) -> list[View]:
        return list(dict.fromkeys((*self.reads, *self.writes)))

    @functools.cached_property
    def nest(self) -> Nest:
        # Of several writes to one element the last counts, so a scatter keeps NumPy's order.
        return loop_nest(self.shape, self.views, all(op.kind != "scatter" for op in self.ops))

    @property
    def cycles(self) -> float:
        """Roughly how long it takes."""
        instructions = sum(20 if op.function in ELEMENTARY else 1 for op in self.ops)
        size = max(op.dtype.itemsize for op in self.ops)
        return math.prod(self.shape) * (instructions + 2 * len(self.views)) * max(size, 4) / 128


@dataclass(eq=False)
class Product:
    """A product of matrices, or of stacks of them."""

    reads: list[View]
    writes: list[View]
    is_dotted: bool
    """Whether both operands are contiguous along the sum. If not, the second one's rows are."""


@dataclass(eq=False)
class Transpose:
    """A copy whose source and target are contiguous along different axes."""

    reads: list[View]
    writes: list[View]


@dataclass(eq=False)
class Running:
    """Running sums or products along the last axis."""

    ufunc: np.ufunc
    reads: list[View]
    writes: list[View]


@dataclass(eq=False)
class Factorisation:
    """Of a stack of matrices in float64 and C order, in place. It writes them, and their pivots.

    Gaussian elimination solves for any columns to the right of the square. Its pivots have the
    determinant for their product. Cholesky's are the squares of the factor's diagonal.
    """

    reads: list[View]
    writes: list[View]
    is_cholesky: bool


@dataclass(eq=False)
class InnerLoop:
    """A call from machine code to NumPy's own compiled loop of a ufunc, matmul's BLAS included."""

    ufunc: np.ufunc
    reads: list[View]
    writes: list[View]


@dataclass(eq=False)
class Check:
    """Stop the call with a `Mismatch` unless the one boolean that it reads is as expected."""

    reads: list[View]
    expected: bool
    writes: list[View] = field(default_factory=list)


@dataclass(eq=False)
class Fallback:
    """A statement that Python runs. `views` has its operands, and `writes` takes its result."""

    value: Value
    views: dict[Value, View]
    writes: list[View]

    @property
    def reads(self) -> list[View]:
        return list(self.views.values())


@dataclass(eq=False)
class Unrolled:
    """Tiny ops in the body of a `Repeat`, written out number by number."""

    ops: list[Op]

    @property
    def reads(self) -> list[View]:
        return [view for op in self.ops for view in op.reads]

    @property
    def writes(self) -> list[View]:
        return [op.out for op in self.ops]


@dataclass(eq=False)
class Repeat:
    """Tasks that run again and again. It sets `finished` unless a check or Ctrl-C stops it."""

    tasks: list[Task]
    length: int
    count: View | Number  # How many of those turns to take.
    reverse: bool
    goes_on: View | None  # If given, it also ends once this boolean is false.
    carries: list[Storage]  # What one turn leaves for the next.
    rows: dict[Storage, tuple[Storage, int]]
    """Storages that are another one, moved on by so many elements at each turn."""
    in_registers: set[Storage]
    finished: View
    cycles_spent: View  # Since it, or a loop around or inside it, last looked for Ctrl-C.
    reads: list[View] = field(default_factory=list)
    writes: list[View] = field(default_factory=list)


Task = (
    Kernel
    | Product
    | Transpose
    | Running
    | Factorisation
    | InnerLoop
    | Check
    | Fallback
    | Unrolled
    | Repeat
)
"""One unit of work in a native program, which is a list of them, run in order.

Each lists the views that it `reads` and `writes`. All but a `Fallback` become machine code.
"""


Nest = tuple[tuple[int, Shape], ...]
"""Loops, outermost first: each one's length, and its stride in bytes in each of some views."""


def loop_nest(shape: Shape, views: Sequence[View], reorder: bool = True) -> Nest:
    """The loops that cover `shape`.

    The shortest strides go innermost, and axes that continue one another become one loop.
    """
    axes = [
        (n, tuple(view.strides[axis] for view in views)) for axis, n in enumerate(shape) if n > 1
    ]
    if reorder:
        # A heuristic cost for each stride, in which 0 ranks between strides of 1 and 2.
        axes.sort(key=lambda axis: -sum(math.log2(abs(s)) + 1 if s else 1.5 for s in axis[1]))
    nest: list[tuple[int, Shape]] = []
    for length, strides in axes:
        if nest and nest[-1][1] == tuple(stride * length for stride in strides):
            length *= nest.pop()[0]
        nest.append((length, strides))
    sizes = [view.dtype.itemsize for view in views]
    return tuple((n, tuple(map(operator.mul, strides, sizes))) for n, strides in nest)
