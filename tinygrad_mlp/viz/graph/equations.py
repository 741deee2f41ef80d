"""Formulas whose symbols carry their shapes. The pictures and the page write the same ones."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...core.conversion import Shape
from .notation import (
    ATOM,
    POWER,
    SUM,
    Expression,
    apply,
    atom,
    built_in_name,
    describe_options,
    display_name,
    has_plain_operands,
    is_infix,
    literal,
)
from .rules import DEFINITIONS, definition
from .structure import Graph, Vertex

_LONGEST_FORMULA = 44  # On a card, in characters.


class Symbol(NamedTuple):
    """A tensor, or the notation between two."""

    text: str
    shape: Shape = ()
    names: tuple[
        str, ...
    ] = ()  # A tensor's name. For a derivative: of what, in what, and via what.


Form = list[Symbol]
"""One side of an equation. The page writes each shape under its text."""


def symbol_of(vertex: Vertex) -> Symbol:
    """A folded module's name is its path, such as "1", which would not do for its result."""
    if vertex.kind == "omitted":
        return Symbol("…")
    is_path = vertex.kind == "module" and vertex.name not in ("output", "loss")
    name = display_name(vertex) + ".out" * is_path
    return Symbol(name, vertex.shape, () if literal(vertex) else (name,))


def operands_of(vertex: Vertex) -> list[Symbol]:
    return [symbol_of(edge.source) for edge in vertex.inputs]


def call_of(vertex: Vertex, operands: list[Symbol]) -> Form:
    if built_in_name(vertex.op) == "index" and len(operands) == 1:
        index = describe_options(vertex).removeprefix("index=").replace("\0", "")
        index = index if index.startswith("[") else f"[{index}]"
        return written(lambda stand_ins: stand_ins[0].within() + index, operands)
    return written(lambda stand_ins: apply(vertex, stand_ins).text, operands)


def meaning_of(vertex: Vertex) -> Form | None:
    """What the op computes, if its name alone does not say."""
    operands, template = operands_of(vertex), definition(vertex)
    if built_in_name(vertex.sole_op) == "linear" and len(operands) == 1:  # A folded nn.Linear.
        operands += map(symbol_of, vertex.parameters)
        template = DEFINITIONS.get(("linear", len(operands)))
    return filled(template, dict(zip("abc", operands, strict=False))) if template else None


def formula_of(vertex: Vertex) -> Form:
    """The right side of the vertex's equation, such as `x @ Wᵀ + b`."""
    is_linear = built_in_name(vertex.op) == "linear"
    return (is_linear and meaning_of(vertex)) or call_of(vertex, operands_of(vertex))


def formulas(graph: Graph) -> dict[Vertex, str]:
    """Those that fit on cards. Inside a module, a function's name says enough."""
    found = {
        vertex: plain(formula_of(vertex))
        for vertex in graph.vertices
        if vertex.kind == "op" and has_plain_operands(vertex)
        if is_infix(vertex) or not vertex.modules
        if all(_has_symbol(edge.source) for edge in vertex.inputs)
    }
    return {vertex: text for vertex, text in found.items() if len(text) <= _LONGEST_FORMULA}


def _has_symbol(vertex: Vertex) -> bool:
    return bool(vertex.name or literal(vertex)) or vertex.kind == "omitted"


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
