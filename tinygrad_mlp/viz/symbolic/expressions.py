"""From terms to SymPy's expressions, in the form that one would write by hand."""

import functools
import math
from fractions import Fraction
from typing import Any

from ...extras import require
from .terms import CONDITIONS, Term, as_term

sympy = require("sympy", extra="viz", purpose="viz.formula")

_CONSTANTS = {
    float(x): x
    for x in (sympy.pi, sympy.pi / 180, 180 / sympy.pi, sympy.log(2), sympy.log(10), sympy.sqrt(2))
} | {math.sqrt(2 * math.pi): sympy.sqrt(2 * sympy.pi)}


def as_sympy(terms: Any) -> Any:
    """An array of terms as an expression, a Matrix or an Array."""
    sources: dict[Any, Any] = {}

    @functools.cache
    def value(term: Term) -> Any:
        if term.name == "Number":
            return _number(term.value)
        if term.name == "Symbol":
            if sources.setdefault(symbol := _symbol(*term.value), term.value) != term.value:
                raise ValueError(f"two different elements are named {symbol}. Rename one of them.")
            return symbol
        if term.name in CONDITIONS:
            return _cases(condition(term), sympy.S.One, sympy.S.Zero)
        if term.name == "Piecewise":
            return _cases(condition(term.args[0]), *map(value, term.args[1:]))
        args = [*map(value, term.args)]
        if term.name in ("Add", "Mul"):
            return _sum(args) if term.name == "Add" else _product(args)
        if term.name in ("Max", "Min"):
            args = [x for arg in args for x in getattr(sympy, term.name).make_args(arg)]
        # Left to itself, SymPy would expand the arguments to study their signs, which is slow.
        is_quick = term.name in ("Pow", "exp") or all(x.is_Atom for x in args)
        return getattr(sympy, term.name)(*args, evaluate=is_quick)

    @functools.cache
    def condition(term: Term) -> Any:
        if term.name in ("And", "Or", "Not"):
            return getattr(sympy, term.name)(*map(condition, term.args))
        if term.name in CONDITIONS:
            return _relation(term.name, *map(value, term.args))
        return _relation("Ne", value(term), sympy.S.Zero)

    elements = [value(as_term(x)) for x in terms.flat]
    if terms.ndim in (1, 2):
        return sympy.Matrix(*(*terms.shape, 1)[:2], elements)
    return sympy.Array(elements, terms.shape) if terms.ndim else elements[0]


def _number(x: float) -> Any:
    """2.0 as 2, 0.5 as 1/2 and 0.1 as 0.1."""
    if abs(x) < 1e9:
        near = Fraction(x).limit_denominator(128)
        if near.denominator % 5 and math.isclose(near, x, rel_tol=1e-15):
            return sympy.Rational(near.numerator, near.denominator)
    return _CONSTANTS.get(x, sympy.Float(x))


def _symbol(name: str, index: tuple[int, ...]) -> Any:
    if index and "_" in name:  # LaTeX takes a second subscript only on a group.
        name = "{" + sympy.latex(sympy.Symbol(name)) + "}"
    elif index and sympy.latex(sympy.Symbol(name)) == "\\" + name:  # A Greek letter.
        name = "\\" + name
    return sympy.Symbol(name + "_{" + ",".join(map(str, index)) + "}" if index else name, real=True)


def _sum(addends: list[Any]) -> Any:
    """Cases on one condition are joined, and shared factors other than symbols are taken out."""
    addends = [x for x in addends if x != 0] or [sympy.S.Zero]
    conditions = {x.args[0].cond if _is_choice(x) else None for x in addends if not x.is_Number}
    if len(conditions) == 1 and None not in conditions:
        sides = ([x if x.is_Number else x.args[at].expr for x in addends] for at in (0, 1))
        return _cases(*conditions, *map(_sum, sides))
    factors = [sympy.Mul.make_args(x) for x in addends]
    shared = [x for x in factors[0] if not x.is_Atom and all(x in each for each in factors)]
    if not shared:
        return sympy.Add(*addends)
    rest = [_product([x for x in each if x not in shared]) for each in factors]
    return _product([*shared, sympy.Add(*rest)])


def _product(factors: list[Any]) -> Any:
    """2·(a + b) stays as it is, and a · (b if c else 0) becomes a · b if c else 0."""
    factors = [x for factor in factors for x in sympy.Mul.make_args(factor)]
    cases = [x for x in factors if x.is_Piecewise]
    if len(cases) == 1 and _is_choice(cases[0]) and any(x == 0 for x, _ in cases[0].args):
        (a, condition), (b, _) = factors.pop(factors.index(cases[0])).args
        return _cases(condition, *[x if x == 0 else _product([*factors, x]) for x in (a, b)])
    number, rest = sympy.Mul(*[x for x in factors if not x.is_Number]).as_coeff_Mul()
    number = sympy.Mul(number, *[x for x in factors if x.is_Number])
    is_kept = rest.is_Add and number not in (0, 1)
    return sympy.Mul(number, rest, evaluate=False) if is_kept else number * rest


def _is_choice(x: Any) -> bool:
    return bool(x.is_Piecewise) and len(x.args) == 2


def _relation(name: str, a: Any, b: Any) -> Any:
    if b in (sympy.oo, -sympy.oo) and not a.has(sympy.oo, -sympy.oo):  # A guard for overflow.
        a = sympy.S.Zero
    if name == "Ne" and b == 0 and a.func is sympy.Max and len(a.args) == 2 and a.args[0] == 0:
        name, a = "Gt", a.args[1]  # ReLU's rule asks whether max(0, x) is 0.
    return getattr(sympy, name)(a, b, evaluate=a == b or (a.is_number and b.is_number))


def _cases(condition: Any, a: Any, b: Any) -> Any:
    """`a` if the condition holds, and else `b`."""
    if a == b or condition in (sympy.true, sympy.false):
        return a if condition == sympy.true else b
    # Inside a branch, the condition is settled.
    a, b = a.xreplace({condition: sympy.true}), b.xreplace({condition: sympy.false})
    others = b.args if b.is_Piecewise else [(b, True)]
    return sympy.Piecewise((a, condition), *others, evaluate=False)
