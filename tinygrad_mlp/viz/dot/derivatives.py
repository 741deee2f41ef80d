"""The local derivative of an edge, as its label."""

import math
import re
import textwrap

import numpy as np

from ..graph.equations import Symbol, filled, plain, symbol_of
from ..graph.rules import contribution, has_derivative, local_rule
from ..graph.structure import Edge, Vertex
from ..numbers import Numbers
from ..palette import GRADIENT, INK, MUTED
from .markup import cell, table, text

_LONGEST_LINE, _MOST_ELEMENTS = 20, 9


def derivative_label(edge: Edge, vertex: Vertex, with_numbers: bool, width: int) -> str | None:
    """The rule, above its numbers. Where no factor will do, the rule is in the gradient g."""
    if not edge.reached or vertex.op is None or edge.position is None:
        return None
    template, numbers = local_rule(vertex, edge.position), edge.local
    if not (vertex.op.elementwise and has_derivative(vertex)):
        is_factor = numbers and math.prod(vertex.shape) == 1 and _is_uniform(numbers)
        if vertex.dtype.kind == "c" or (template and not is_factor):
            template, numbers = template and contribution(template, vertex, edge.source), None
        else:
            template = None  # As for a sum, whose rule takes more words than its 1.
    symbols = dict(zip("abc", [symbol_of(each.source) for each in vertex.inputs], strict=False))
    symbols |= {"y": symbol_of(vertex), "g": Symbol("g")}
    rule = plain(filled(template, symbols)) if template else ""
    rows = _rows(numbers) if numbers and (with_numbers or not rule) else []
    if [[rule]] == rows:
        rule = ""
    elif not (rule or rows):
        rule = f"by the rule of {vertex.op.name}"
    lines = [[cell(text(line, INK, 10), width=width)] for line in _lines(rule)]
    if len(rows) == 1:
        row = ", ".join(rows[0])
        rows = [["= " * bool(rule) + (row if len(rows[0]) == 1 else f"[{row}]")]]
    elif rule:
        rows = [["=" if at == 0 else " ", *row] for at, row in enumerate(rows)]
    figures = [[cell(text(f" {x} ", GRADIENT, bold=True)) for x in row] for row in rows]
    lines += [[cell(table(figures), width=width)]] if rows else []
    if vertex.op.elementwise and math.prod(edge.source.shape) < math.prod(vertex.shape):
        lines.append(
            [cell(text("then summed", MUTED, 9))]
        )  # Over the copies that broadcasting made.
    return table([[cell(table(lines), tooltip="gradient", cellpadding=2)]])


def _lines(rule: str) -> list[str]:
    """Each case of a long rule gets a line of its own."""
    cases = re.split(r" (?=else )", rule) if len(rule) > _LONGEST_LINE else [rule]
    return [line for case in cases for line in textwrap.wrap(case, _LONGEST_LINE)]


def _is_uniform(numbers: Numbers) -> bool:
    return numbers.is_whole and bool(np.all(numbers.corner == numbers.corner.flat[0]))


def _rows(numbers: Numbers) -> list[list[str]]:
    """One number if they are all the same, and none if they are too many."""
    rows = [row for matrix in numbers.matrices().values() for row in matrix]
    if _is_uniform(numbers):
        return [rows[0][:1]]
    return rows if math.prod(numbers.shape) <= _MOST_ELEMENTS else []
