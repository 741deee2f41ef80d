"""Formulas as plain trees. They are cheap, so one that is too large is refused before SymPy."""

from __future__ import annotations

import functools
import math
from typing import Any

from ...nn.losses.binary import NEGLIGIBLE

MOST_PARTS, MOST_LEVELS = 5000, 60
CONDITIONS = ("Lt", "Le", "Gt", "Ge", "Eq", "Ne", "And", "Or", "Not")  # As numbers, 1 or 0.


class TooLarge(ValueError):
    def __init__(self, excess: str) -> None:
        super().__init__(
            f"the formula is too large: {excess}. Use smaller arrays or fewer steps, or start "
            'from a named leaf in the middle, as in Tensor(h.detach(), True, name="h").'
        )


class Term:
    """SymPy's function `name` of `args`, or a "Number" or "Symbol" that has a `value`."""

    def __init__(self, name: str, *args: Any, value: Any = None) -> None:
        self.name, self.value, self.args = name, value, [*map(as_term, args)]
        # All three count the formula as it is written out, where nothing is shared.
        self.parts: int = 1 + sum(x.parts for x in self.args)
        self.levels: int = 1 + max((x.levels for x in self.args), default=0)
        self.cases: int = (name in CONDITIONS) + sum(x.cases for x in self.args)
        if name in CONDITIONS[:6]:  # SymPy compares each combination of the cases in turn.
            self.parts *= 2 ** (self.cases - 1)
        check_parts(self.parts)
        if self.levels > MOST_LEVELS:
            raise TooLarge(f"it would nest more than {MOST_LEVELS} levels deep")

    def __add__(self, other: Any) -> Term:
        return _joined("Add", 0, self, as_term(other))

    def __mul__(self, other: Any) -> Term:
        other = as_term(other)
        return as_term(0) if 0 in (self.value, other.value) else _joined("Mul", 1, self, other)

    def __neg__(self) -> Term:
        return self * -1

    def __sub__(self, other: Any) -> Term:
        return self + -as_term(other)

    def __pow__(self, other: Any) -> Term:
        return Term("Pow", self, other)

    def __truediv__(self, other: Any) -> Term:
        return self * as_term(other) ** -1

    __radd__, __rmul__ = __add__, __mul__


def as_term(x: Any) -> Term:
    return x if isinstance(x, Term) else Term("Number", value=float(x))


def check_parts(parts: int) -> None:
    if parts > MOST_PARTS:
        raise TooLarge(f"it would have more than {MOST_PARTS:,} symbols, numbers and operations")


def _joined(name: str, neutral: int, a: Term, b: Term) -> Term:
    """A flat sum or product."""
    if neutral in (a.value, b.value):
        return b if a.value == neutral else a
    return Term(name, *[x for side in (a, b) for x in (side.args if side.name == name else [side])])


def _where(condition: Term, a: Term, b: Term) -> Term:
    if condition.name == "Number":
        return a if condition.value else b
    if condition.name == "Not":
        return _where(condition.args[0], b, a)
    return Term("Piecewise", condition, a, b)


_SYMPY_NAMES = {
    **{x: x for x in ("exp", "log", "sign", "floor", "erf", "erfc")},
    **{x: x for x in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"arc{x}": f"a{x}" for x in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "absolute": "Abs",
    "fabs": "Abs",
    "ceil": "ceiling",
    "remainder": "Mod",
    "maximum": "Max",
    "minimum": "Min",
    "equal": "Eq",
    "not_equal": "Ne",
    "less_equal": "Le",
    "greater": "Gt",
    "greater_equal": "Ge",
    "logical_and": "And",
    "logical_or": "Or",
    "logical_not": "Not",
}
_exp, _log = functools.partial(Term, "exp"), functools.partial(Term, "log")

FUNCTIONS: dict[str, Any] = {
    **{ours: functools.partial(Term, theirs) for ours, theirs in _SYMPY_NAMES.items()},
    "add": Term.__add__,
    "subtract": Term.__sub__,
    "multiply": Term.__mul__,
    "divide": Term.__truediv__,
    "power": Term.__pow__,
    "negative": Term.__neg__,
    "positive": as_term,
    "conjugate": as_term,
    "reciprocal": lambda x: x**-1,
    "square": lambda x: x**2,
    "sqrt": lambda x: x**0.5,
    "cbrt": lambda x: Term("sign", x) * Term("Abs", x) ** (1 / 3),
    "hypot": lambda a, b: (a**2 + b**2) ** 0.5,
    "exp2": lambda x: as_term(2) ** x,
    "expm1": lambda x: _exp(x) - 1,
    "log1p": lambda x: _log(x + 1),
    "log2": lambda x: _log(x) / _log(2),
    "log10": lambda x: _log(x) / _log(10),
    "logaddexp": lambda a, b: _log(_exp(a) + _exp(b)),
    "deg2rad": lambda x: x * math.pi / 180,
    "rad2deg": lambda x: x * 180 / math.pi,
    "floor_divide": lambda a, b: Term("floor", a / b),
    "trunc": lambda x: Term("sign", x) * Term("floor", Term("Abs", x)),
    "heaviside": lambda x, at_zero: _where(Term("Eq", x, 0), at_zero, Term("Gt", x, 0)),
    "logical_xor": lambda a, b: Term("And", Term("Or", a, b), Term("Not", Term("And", a, b))),
    "where": _where,
    # The floor that binary cross-entropy puts under its logarithms is no part of its formula.
    "less": lambda a, b: as_term(0) if b.value == NEGLIGIBLE else Term("Lt", a, b),
}
"""What NumPy's elementwise functions, by name, do to one element. None of it is a derivative."""
