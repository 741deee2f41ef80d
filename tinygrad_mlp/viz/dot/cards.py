"""The card of a vertex: the table of names and numbers that is its label."""

import itertools
import math
from typing import Literal, NamedTuple, TypeVar
from xml.etree import ElementTree

import numpy as np

from ...core.memory import KEPT_SIZE
from ..graph.notation import built_in_name, describe_options, literal, op_name
from ..graph.structure import Vertex
from ..numbers import Numbers, format_number
from ..palette import GRADIENT, INK, MUTED, ORIGIN, VERMILION
from .legend import gradient_stroke
from .markup import cell, table, text
from .strip import strip

Detail = Literal["values", "statistics", "shapes"]

_Item = TypeVar("_Item")

_LONGEST_VECTOR, _LONGEST_SIDE, _LONGEST_HEADING = 6, 16, 28
_DIGIT_WIDTH = 5.9  # Points, at the size that numbers are set in.
# The step-through page finds these parts of a card by their tooltips.
_VALUE, _GRADIENT = {"tooltip": "value"}, {"tooltip": "gradient"}


class _Section(NamedTuple):
    """The value or the gradient, as a card shows it."""

    label: str
    numbers: Numbers
    colour: str
    tooltip: dict[str, str]


def card(vertex: Vertex, formula: str | None, detail: Detail, room: int = 0) -> str:
    """The label of a vertex: its heading, then its shape, value and gradient.

    With `room`, each number gets that many characters, and the card's size depends on no number.
    """
    if (number := literal(vertex)) is not None:
        return text(number, MUTED, 10.5)
    rows = [cell(line, cellpadding=1) for line in _heading(vertex, formula)]
    rows += [cell(text(line, MUTED, 9)) for line in _captions(vertex, detail, formula)]
    if detail == "shapes":
        numbers = _peaks(vertex)
    elif math.prod(vertex.shape) > (1 if detail == "statistics" else KEPT_SIZE):
        numbers = _statistics(vertex)
    else:
        numbers = _elements(vertex, room)
    if vertex.twins and detail != "shapes":
        numbers += _peaks(vertex)
    if over_time := strip(vertex.peaks):
        numbers += [cell(height=4), cell(over_time, **_GRADIENT)]
    rows += [cell(height=2), *numbers] if numbers else []
    rows += [] if room else _origin(vertex) + _alarms(vertex)
    return table([row] for row in rows)


def without(label: str, parts: set[str]) -> str:
    """A card whose "value" or "gradient" cannot be seen, but still takes its room."""
    root = ElementTree.fromstring(label)
    for part in [each for each in root.iter("td") if each.get("tooltip") in parts]:
        for each in part.iter():
            each.attrib |= dict.fromkeys(each.attrib.keys() & {"color", "bgcolor"}, "transparent")
    return ElementTree.tostring(root, "unicode", short_empty_elements=False).replace("></br>", "/>")


def _heading(vertex: Vertex, formula: str | None) -> list[str]:
    name, op = _short_name(vertex), op_name(vertex)
    if vertex.is_leaf and not name:
        return [text(op, MUTED, 10.5)]
    if vertex.is_leaf or not name:
        first, second = name or formula or op, _role(vertex)
    elif vertex.kind == "module":
        first, second = f"{name}: {op}", None
    elif formula and len(name + formula) > _LONGEST_HEADING:
        return [text(line, size=12, bold=True) for line in (name, f"= {formula}")]
    else:
        first, second = (f"{name} = {formula}", None) if formula else (name, op)
    return [text(first, size=12, bold=True), *([text(second, size=10.5)] if second else [])]


def _role(vertex: Vertex) -> str | None:
    """Such as "bias", unless the name says so already."""
    is_named_so = (vertex.name or "").startswith(vertex.title or "")
    return vertex.title if vertex.is_leaf and not is_named_so else None


def _short_name(vertex: Vertex) -> str | None:
    """The name, without the path that the box around it already gives."""
    modules = vertex.modules
    is_repeated = any(call.repeats > 1 for call in modules)  # The path is only the first's.
    if vertex.name and modules and (is_repeated or vertex.kind in ("parameter", "constant")):
        return vertex.name.removeprefix(f"{modules[-1].path.partition(' to ')[0]}.")
    return vertex.name


def _captions(vertex: Vertex, detail: Detail, formula: str | None) -> list[str]:
    if vertex.kind == "omitted":
        return vertex.remarks
    layout = [str(vertex.shape)] if vertex.shape else []
    if vertex.dtype != np.float64 or (detail != "shapes" and math.prod(vertex.shape) > KEPT_SIZE):
        layout.append(str(vertex.dtype))
    if detail == "values" and _wraps(vertex.shape):
        layout.append("wrapped")
    updated = "updated after its first use" * vertex.was_updated
    repeated = "the first repeat" * (bool(vertex.twins) and detail != "shapes")
    options = "" if formula and built_in_name(vertex.op) == "index" else describe_options(vertex)
    lines = [options, *vertex.remarks, repeated, updated, "  ".join(layout)]
    return [line for line in lines if line]


def _peaks(vertex: Vertex) -> list[str]:
    """One line for the size of the gradient, and one for that of a folded module's parameters."""
    found = []
    for label, vertices in (("|grad|", [vertex]), ("|param grad|", vertex.parameters)):
        if size := _gradient_size(vertices):
            line = f"{label}{'*' * vertex.grad_is_stored} {size}"
            found.append(cell(text(line, GRADIENT, 9), **_GRADIENT))
    return found


def _gradient_size(vertices: list[Vertex]) -> str | None:
    """The largest element of their gradients, or its range over the repeats of a block."""
    repeats = itertools.zip_longest(*[[vertex, *vertex.twins] for vertex in vertices])
    known = [[v.grad.peak for v in repeat if v and v.grad is not None] for repeat in repeats]
    if not (peaks := [np.max(each) for each in known if each]):
        return None
    return " to ".join(dict.fromkeys(format_number(end(peaks), 2) for end in (np.min, np.max)))


def _sections(vertex: Vertex) -> list[_Section]:
    sections = []
    if vertex.value is not None:
        label = text("value" + "*" * vertex.value_is_stored, MUTED, 9)
        sections.append(_Section(label, vertex.value, INK, _VALUE))
    if vertex.grad is not None:
        label = text("grad" + "*" * vertex.grad_is_stored, GRADIENT, 9)
        sections.append(_Section(label, vertex.grad, GRADIENT, _GRADIENT))
    return sections


def _elements(vertex: Vertex, room: int) -> list[str]:
    """The value above the gradient, with their columns in line."""
    sections = _sections(vertex)
    grids = [_grid(section.numbers) for section in sections]
    columns = itertools.zip_longest(*[row for grid in grids for row in grid], fillvalue="")
    widths = [int(max(room, *map(len, column)) * _DIGIT_WIDTH + 9) for column in columns]
    found: list[str] = []
    for section, grid in zip(sections, grids, strict=True):
        cells = [
            [
                cell(text(entry, section.colour, 10.5), align="right", width=width)
                for entry, width in zip(row, widths, strict=False)
            ]
            for row in grid
        ]
        cells[0].insert(0, cell(section.label, align="left", rowspan=len(grid), width=27))
        if found and len(grid) > 1:
            found.append(cell(height=4))
        found.append(cell(table(cells), **section.tooltip))
    return found


def _wraps(shape: tuple[int, ...]) -> bool:
    """Only a vector does, since a matrix would get a false shape."""
    return len(shape) == 1 and _LONGEST_VECTOR < shape[0] <= KEPT_SIZE


def _grid(numbers: Numbers) -> list[list[str]]:
    """Rows that fit on a card."""
    matrices = list(numbers.matrices().values())
    if _wraps(numbers.shape):
        ((texts,),), width = matrices, _LONGEST_VECTOR if numbers.shape[0] <= 36 else 8
        return [texts[start : start + width] for start in range(0, len(texts), width)]
    gap = [[" "]] * (len(matrices[0]) > 1)
    rows = [row for matrix in matrices for row in (*gap, *matrix)][len(gap) :]
    rows = [_shortened(row, "⋯") for row in rows]
    return _shortened(rows, ["⋮"] * len(rows[0]))


def _shortened(items: list[_Item], mark: _Item) -> list[_Item]:
    return items if len(items) <= _LONGEST_SIDE else [*items[:6], mark, *items[-2:]]


def _statistics(vertex: Vertex) -> list[str]:
    """A column for the value and one for the gradient."""
    sections = _sections(vertex)
    names = list(dict.fromkeys(name for section in sections for name in section.numbers.statistics))

    def column(entries: list[str], align: str) -> str:
        return table([cell(entry, align=align, height=13)] for entry in entries)

    columns = [cell(column([text(name, MUTED, 9) for name in (" ", *names)], "left"))]
    for section in sections:
        figures = [
            text(section.numbers.statistics.get(name, " "), section.colour, 10.5) for name in names
        ]
        columns += [
            cell(width=8),
            cell(column([section.label, *figures], "right"), **section.tooltip),
        ]
    return [cell(table([columns]))] if sections else []


def _origin(vertex: Vertex) -> list[str]:
    """A banner where a NaN or an infinity began, and a plain line where it has only arrived."""
    if (origin := vertex.origin) is not None:
        banner = text(f" ▶ {origin.describe(vertex.kind != 'op')} ", "#ffffff", 10, bold=True)
        part = _GRADIENT if origin.is_in_gradient else _VALUE
        return [cell(height=3), cell(banner, bgcolor=ORIGIN, cellpadding=3, **part)]
    line = vertex.fault and text(f"holds {vertex.fault}", VERMILION, 9)
    return [cell(line, **_VALUE)] if line else []


def _alarms(vertex: Vertex) -> list[str]:
    """A banner for each kind of trouble in the gradient, or in a folded module's parameters."""
    rows = []
    own = [each.grad.peak for each in (vertex, *vertex.twins) if each.grad] + vertex.peaks
    culprits = {gradient_stroke(peak): "" for peak in own}
    for parameter in vertex.parameters:  # Named, since a bias before a norm rightly gets none.
        name = f" of {(parameter.name or 'a parameter').rpartition('.')[2]}"
        for each in (parameter, *parameter.twins):
            culprits.setdefault(gradient_stroke(each.grad.peak if each.grad else None), name)
    for stroke, whose in culprits.items():
        if stroke.alarm:
            fill = {"zero": MUTED, "vanishing": GRADIENT}.get(stroke.alarm, stroke.colour)
            banner = text(f" {stroke.alarm} grad{whose} ", "#ffffff", 9, bold=True)
            rows += [cell(height=2), cell(banner, bgcolor=fill, cellpadding=2, **_GRADIENT)]
    return rows
