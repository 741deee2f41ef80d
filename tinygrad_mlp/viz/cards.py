"""What is written on a vertex."""

from typing import Literal

import numpy as np

from .flow import flow
from .graph import Vertex
from .markup import cell, table, text
from .notation import describe_options, formula, op_name
from .numbers import Numbers, format_number, format_shape
from .palette import GRADIENT, INK, MUTED

Detail = Literal["values", "statistics", "shapes"]

_DIGIT_WIDTH = 5.9  # Points, at the size that numbers are set in.
_LONGEST_FORMULA = 22


def card(vertex: Vertex, detail: Detail) -> str:
    """The label of a vertex: its heading, then its shape, value and gradient."""
    if (literal := _literal(vertex)) is not None:
        return text(literal, MUTED)
    rows = [[cell(_heading(vertex), cellpadding=1)]]
    rows += [[cell(text(line, MUTED, 9))] for line in _captions(vertex, detail)]
    blocks = _peaks(vertex) if detail == "shapes" else _blocks(vertex, detail)
    if blocks:
        rows += [[cell(height=3)], *[[block] for block in blocks]]
    gradients = [vertex.grad, *[parameter.grad for parameter in vertex.parameters]]
    for look in dict.fromkeys(flow(grad.peak) for grad in gradients if grad is not None):
        if look.alarm is not None:
            fill = {"zero": MUTED, "vanishing": GRADIENT}.get(look.alarm, look.colour)
            banner = text(f"{look.alarm} gradient", "#ffffff", 9, bold=True)
            rows += [[cell(height=2)], [cell(banner, bgcolor=fill, cellpadding=2, **_GRADIENT)]]
    return table(rows)


_GRADIENT = {"tooltip": "gradient"}  # The step-through page finds these parts by their tooltip.


def _literal(vertex: Vertex) -> str | None:
    """A lone number, for a constant that is nothing more."""
    if vertex.kind == "constant" and not vertex.name and vertex.shape == () and vertex.value:
        return vertex.value.rows()[0][0]
    return None


def _heading(vertex: Vertex) -> str:
    name = _short_name(vertex)
    if vertex.is_leaf:
        return text(name, size=12, bold=True) if name else text(vertex.kind, MUTED)
    if vertex.kind != "op":
        return text(op_name(vertex), size=12, bold=True)
    operands = [edge.source.name or _literal(edge.source) or "" for edge in vertex.inputs]
    written = formula(vertex, operands)
    if not all(operands) or len(written) > _LONGEST_FORMULA:
        written = op_name(vertex)
    return text(f"{name} = {written}" if name else written, size=12, bold=True)


def _short_name(vertex: Vertex) -> str | None:
    """The name, without the path that the box around it already gives."""
    if vertex.name and vertex.scope and vertex.kind in ("parameter", "constant"):
        return vertex.name.removeprefix(f"{vertex.scope[-1].path}.")
    return vertex.name


def _captions(vertex: Vertex, detail: Detail) -> list[str]:
    if vertex.kind == "omitted":
        return vertex.remarks
    lines = [vertex.name or ""] if vertex.kind == "module" else [describe_options(vertex)]
    whole = vertex.value is not None and vertex.value.array is not None
    layout = [format_shape(vertex.shape)] if vertex.shape or detail == "shapes" else []
    if vertex.dtype != np.float64 or (detail != "shapes" and not whole):
        layout.append(str(vertex.dtype))
    return [line for line in (*lines, *vertex.remarks, "  ".join(layout)) if line]


def _peaks(vertex: Vertex) -> list[str]:
    """One line for the size of the gradient, and one for that of a folded module's parameters."""
    found = []
    for label, vertices in (("|grad|", [vertex]), ("|param grad|", vertex.parameters)):
        if peaks := [v.grad.peak for v in vertices if v.grad is not None]:
            star = "*" if vertex.grad_is_stored else ""
            line = f"{label}{star} {format_number(float(np.max(peaks)), 2)}"
            found.append(cell(text(line, GRADIENT, 10), **_GRADIENT))
    return found


def _blocks(vertex: Vertex, detail: Detail) -> list[str]:
    """The value above the gradient, in columns of one width."""
    value, grad = _rows(vertex.value, detail), _rows(vertex.grad, detail)
    columns = range(max(map(len, value + grad), default=0))
    widths = [max(len(row[i]) for row in value + grad if i < len(row)) for i in columns]

    def block(label: str, rows: list[list[str]], colour: str, label_colour: str) -> str:
        cells = [
            [
                cell(text(entry, colour, 10.5), align="right", width=int(width * _DIGIT_WIDTH + 8))
                for entry, width in zip(row, widths, strict=False)
            ]
            for row in rows
        ]
        side = text(label, label_colour, 9)
        cells[0].insert(0, cell(side, align="left", rowspan=len(rows), width=28))
        return table(cells)

    found = []
    if value:
        content = block("value*" if vertex.value_is_stored else "value", value, INK, MUTED)
        found.append(cell(content, tooltip="value"))
    if value and grad and len(grad) > 1:
        found.append(cell(height=4))
    if grad:
        content = block("grad*" if vertex.grad_is_stored else "grad", grad, GRADIENT, GRADIENT)
        found.append(cell(content, **_GRADIENT))
    return found


def _rows(numbers: Numbers | None, detail: Detail) -> list[list[str]]:
    if numbers is None:
        return []
    if detail == "statistics" and numbers.array is not None and numbers.array.size > 1:
        return [list(pair) for pair in numbers.statistics.items()]
    return numbers.rows()
