"""The batch size as a traced value.

The length of a free axis is a `Size`: a polynomial in the inputs' lengths. So `x.reshape(n, -1)`
knows that its last axis is fixed, and `n > 0` is known to hold. A comparison that holds for only
some lengths is a computed value, on which no branch can be exported.
"""

from __future__ import annotations

import collections
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..ops.aliases import FreeSize, Threshold
from .array import Symbolic, example_of, lift
from .graph import INT, Wire, graph, refusal


class Unknown(NamedTuple):
    """An integer that only the running file knows, such as an input's length or half of that."""

    wire: Wire
    example: int
    least: float
    is_input: bool = False


Terms = dict[tuple[Unknown, ...], int]
"""The coefficient of each sorted product of unknowns."""


class Size(Symbolic, FreeSize):
    """An integer that depends on the lengths of the inputs, and on nothing else."""

    def __init__(self, terms: Terms, example: Any) -> None:
        self.terms, self.example, self.graph = terms, example, graph()
        self.shape, self.dtype, self.view = (), INT, None

    @property
    def wire(self) -> Wire:
        self.check_is_current()
        add, multiply = (functools.partial(graph().op, kind) for kind in ("Add", "Mul"))
        products = []
        for unknowns, coefficient in sorted(self.terms.items()):
            factors = [each.wire for each in unknowns]
            if coefficient != 1 or not factors:
                factors.append(graph().constant(coefficient, INT))
            products.append(functools.reduce(multiply, factors))
        return functools.reduce(add, products)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        # A NumPy integer's operators come here, as in `np.prod(shape) * n`.
        if ufunc in _ARITHMETIC and method == "__call__" and not kwargs and _are_integers(inputs):
            return _size(_ARITHMETIC[ufunc](*inputs), ufunc(*example_of(inputs)))
        return super().__array_ufunc__(ufunc, method, *inputs, **kwargs)

    def __neg__(self) -> Any:
        return self * -1

    def __bool__(self) -> bool:
        return bool(operator.ne(self, 0))

    def __repr__(self) -> str:
        return "<varies with the batch>"

    def _as_plain(self, *args: Any, **kwargs: Any) -> Any:
        raise refusal(
            "code that needs the batch size as a plain number, as a Python loop over rows does",
            "The first axis of each input is free. Use its length in shapes, slices and NumPy's "
            "arithmetic, and not in range(), int() or the math module. A sequence model needs "
            "batch_first=True.",
        )

    __index__ = __int__ = __float__ = __round__ = __array__ = __hash__ = _as_plain


def unknown(wire: Wire, example: int, least: float, is_input: bool = False) -> Size:
    return Size({(Unknown(wire, int(example), least, is_input),): 1}, int(example))


def _are_integers(items: Sequence[Any]) -> bool:
    return all(type(x) in (Size, int, np.int64) for x in items)


def _terms(x: Any) -> Terms:
    return x.terms if type(x) is Size else {(): int(x)} if x else {}


def _size(terms: Terms, example: Any) -> Any:
    """A plain integer, if the unknowns have cancelled."""
    return Size(terms, example) if any(terms) else example


def _collected(pairs: Any) -> Terms:
    totals: collections.Counter[tuple[Unknown, ...]] = collections.Counter()
    for unknowns, coefficient in pairs:
        totals[tuple(sorted(unknowns))] += coefficient
    return {unknowns: total for unknowns, total in totals.items() if total}


def _sum(a: Any, b: Any) -> Terms:
    return _collected([*_terms(a).items(), *_terms(b).items()])


def _product(a: Any, b: Any) -> Terms:
    return _collected((x + y, p * q) for x, p in _terms(a).items() for y, q in _terms(b).items())


def _leading(x: Any) -> tuple[tuple[Unknown, ...], int]:
    return max(_terms(x).items(), key=lambda term: (len(term[0]), term[0]))


def _quotient(a: Any, b: Any) -> Terms:
    """By long division if that leaves no remainder, and otherwise a new unknown."""
    quotient, rest = {}, a
    while _terms(rest):
        (above, p), (below, q) = _leading(rest), _leading(b)
        if p % q or collections.Counter(below) - collections.Counter(above):
            bound = 0 if least(a) >= 0 and least(b) >= 0 else -math.inf
            whole = np.floor_divide(lift(a, INT), lift(b, INT))
            return unknown(whole.wire, example_of(a) // example_of(b), bound).terms
        unknowns = tuple((collections.Counter(above) - collections.Counter(below)).elements())
        quotient[unknowns] = p // q
        example = p // q * math.prod(each.example for each in unknowns)
        rest = rest - _size({unknowns: p // q}, example) * b
    return quotient


_ARITHMETIC: dict[Any, Any] = {
    np.add: _sum,
    np.subtract: lambda a, b: _sum(a, -b),
    np.multiply: _product,
    np.floor_divide: _quotient,
    np.remainder: lambda a, b: _terms(a - a // b * b),
}


def least(x: Any) -> float:
    """A lower bound."""
    total: float = 0
    for unknowns, coefficient in _terms(x).items():
        if unknowns and (coefficient < 0 or any(each.least < 0 for each in unknowns)):
            return -math.inf
        total += coefficient * math.prod(each.least for each in unknowns)
    return total


def is_same(a: Any, b: Any) -> bool:
    """Whether two lengths, or two shapes, are known to be equal whatever the inputs."""
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(is_same, a, b))
    return _terms(a) == _terms(b)


def _tie(a: Any, b: Any) -> bool:
    """If these differ only in which of some equally long inputs they measure, tie those inputs."""
    unknowns = {each for product in _terms(a - b) for each in product}
    lengths = {each.example for each in unknowns}
    are_inputs = len(unknowns) > 1 and all(each.is_input for each in unknowns)
    if not are_inputs or len(lengths) > 1 or example_of(a) != example_of(b):
        return False
    graph().tied_sizes.append({each.wire for each in unknowns})
    return True


def common(sides: Sequence[Any]) -> Any:
    """The one length of axes that an operator needs to be equal, and that the runtime checks."""
    for side in sides[1:]:
        _tie(sides[0], side)
    return next((side for side in sides if type(side) is not Size), sides[0])


def broadcast_shapes(*shapes: Any) -> tuple[Any, ...]:
    np.broadcast_shapes(*example_of(shapes))
    shapes = tuple(map(as_shape, shapes))
    ndim = max(map(len, shapes), default=0)
    columns = zip(*[(1,) * (ndim - len(shape)) + shape for shape in shapes], strict=True)
    return tuple(functools.reduce(_broadcast_side, column) for column in columns)


def _broadcast_side(a: Any, b: Any) -> Any:
    if is_same(a, 1) or is_same(b, 1):
        return b if is_same(a, 1) else a
    if type(a) is not Size or type(b) is not Size or is_same(a, b) or _tie(a, b):
        return common([a, b])
    side: Any = np.where(np.equal(a, 1), b, a)
    return unknown(side.wire, side.example, max(min(least(a), least(b)), 0))


def as_shape(shape: Any) -> tuple[Any, ...]:
    sides = shape if np.ndim(example_of(shape)) else [shape]
    return tuple(side if type(side) is Size else int(side) for side in sides)


def larger(a: Any, b: Any) -> Any:
    if least(a - b) >= 0 or least(b - a) >= 0:
        return a if least(a - b) >= 0 else b
    if _leading(a - b)[1] < 0:  # One form for both orders, so that equal sizes look equal.
        a, b = b, a
    excess = np.maximum(a - b, 0)
    return b + unknown(excess.wire, excess.example, 0)


def smaller(a: Any, b: Any) -> Any:
    return a + b - larger(a, b)


def _define_arithmetic(name: str, ufunc: np.ufunc, is_reflected: bool) -> None:
    method = f"__{'r' * is_reflected}{name}__"

    def apply(self: Size, other: Any) -> Any:
        if not _are_integers([other]):
            return getattr(Symbolic, method)(self, other)
        operands = (other, self) if is_reflected else (self, other)
        example = getattr(operator, name)(*example_of(operands))
        return _size(_ARITHMETIC[ufunc](*operands), example)

    setattr(Size, method, apply)


def _define_comparison(name: str) -> None:
    def apply(self: Size, other: Any) -> Any:
        compare = getattr(operator, name)
        if type(other) is Threshold:
            return compare(self.example, other)
        if type(other) is float and other.is_integer():
            other = int(other)
        if _are_integers([other]):
            if name in ("eq", "ne") and _tie(self, other):
                return name == "eq"
            low, high = least(self - other), -least(other - self)
            # The answer changes only around 0, so these few differences stand for all.
            answers = {compare(min(max(each, low), high), 0) for each in (-1, 0, 1)}
            if len(answers) == 1:
                return answers.pop()
        return getattr(Symbolic, f"__{name}__")(self, other)

    setattr(Size, f"__{name}__", apply)


for _name, _ufunc in zip(("add", "sub", "mul", "floordiv", "mod"), _ARITHMETIC, strict=True):
    _define_arithmetic(_name, _ufunc, is_reflected=False)
    _define_arithmetic(_name, _ufunc, is_reflected=True)
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    _define_comparison(_name)
