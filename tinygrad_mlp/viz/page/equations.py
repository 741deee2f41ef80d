"""Equations whose symbols carry their shapes, as data for the page's script."""

import cmath
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.conversion import Shape
from ..graph.notation import ATOM, POWER, SUM, Expression, atom, display_name
from ..graph.structure import Vertex
from ..numbers import Numbers

Json = dict[str, Any]


class Symbol(NamedTuple):
    text: str
    shape: Shape = ()


Form = list[Symbol]
"""One side of an equation. The page writes each shape under its text."""


def symbol_of(vertex: Vertex) -> Symbol:
    """A folded module's name is its path, such as "1", which would not do for its result."""
    if vertex.kind == "omitted":
        return Symbol("…")
    is_path = vertex.kind == "module" and vertex.name not in ("output", "loss")
    return Symbol(display_name(vertex) + ".out" * is_path, vertex.shape)


def written(write: Callable[[list[Expression]], str], symbols: Sequence[Symbol]) -> Form:
    """What `write` makes of the symbols. It gets stand-ins, so no name is taken for notation."""
    stand_ins = [
        Expression(symbol.text if symbol.text.isdigit() else f"\0{number}\0", _precedence(symbol))
        for number, symbol in enumerate(symbols)
    ]
    parts = write(stand_ins).split("\0")
    form = [symbols[int(part)] if at % 2 else Symbol(part) for at, part in enumerate(parts)]
    return [symbol for symbol in form if symbol.text]


def _precedence(symbol: Symbol) -> int:
    """∂L/∂y needs brackets only under an exponent."""
    return POWER if symbol.text.startswith("∂") else atom(symbol.text).precedence


def filled(template: str, symbols: dict[str, Symbol]) -> Form:
    """A template from `rules`, with brackets around the symbols that need them."""

    def write(operands: list[Expression]) -> str:
        def blank(match: re.Match[str]) -> str:
            operand = operands[list(symbols).index(match[1])]
            before, after = template[: match.start()], template[match.end() :]
            is_alone = before[-1:] in ("", "(") and after[:1] in ("", ")", ",")
            is_raised = re.match("[ᵀ^⁰¹²³⁴⁵⁶⁷⁸⁹]", after)
            return operand.within(SUM if is_alone else ATOM if is_raised else POWER)

        return re.sub(r"\{(\w)\}", blank, template)

    return written(write, list(symbols.values()))


def plain(form: Form) -> str:
    return "".join(symbol.text for symbol in form)


def enough_digits(compute: Callable[..., Any], operands: Sequence[Numbers], result: Numbers) -> int:
    """How many digits of the operands give the result, as when two nearly equal ones cancel."""
    exact = result.corner.item()
    for digits in range(4, 17):
        rounded = [
            np.reshape(type(x.corner.item())(f"{x.corner.item():.{digits}g}"), x.shape)
            if x.corner.dtype.kind in "fc"
            else x.corner
            for x in operands
        ]
        with np.errstate(all="ignore"):
            found = np.asarray(compute(*rounded)).item()
        if cmath.isclose(found, exact, rel_tol=2e-3) or not cmath.isfinite(exact):
            return digits
    return 4  # The result is itself a rounding error.


def term(
    label: str, *forms: Form | None, numbers: Numbers | None = None, gradient: bool = False
) -> Json:
    """A labelled equation: `forms` that are equal to each other, and last of all to `numbers`."""
    single = numbers and numbers.single()
    equal = {plain(form): form for form in (*forms, single and [Symbol(single)]) if form}
    sides = [
        [[x.text, str(x.shape)] if x.shape else x.text for x in form] for form in equal.values()
    ]
    found: Json = {"label": label, "forms": sides, "gradient": gradient}
    if numbers is None:
        found["missing"] = True
    elif not single:
        found["matrices"] = [
            {"index": f"[{', '.join(map(str, index))}]" if index else "", "rows": rows}
            for index, rows in numbers.matrices().items()
        ]
        if not numbers.is_whole:
            found["statistics"] = list(numbers.statistics.items())
    return found


def remark(line: str, **link: int | str) -> Json:
    """A line of text. With `step` or `node`, it leads there."""
    return {"label": line, "forms": [], **link}


def section(heading: str, terms: list[Json]) -> Json:
    return {"heading": heading, "terms": terms}
