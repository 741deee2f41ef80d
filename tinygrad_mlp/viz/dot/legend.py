"""How nodes and lines look, and the legend and notes that explain a drawing."""

import math
from typing import NamedTuple

from ..graph.structure import Graph, Vertex
from ..numbers import format_number
from ..palette import BLUE, GRADIENT, GREEN, INK, LINE, MUTED, ORANGE, SKY, VERMILION, blend, tint
from .markup import cell, line_key, table, text

# Leaves have square corners and results have round ones, so no kind is told by colour alone.
LOOKS = {
    "input": {"fillcolor": tint(SKY, 0.25), "color": BLUE, "style": "filled"},
    "parameter": {"fillcolor": tint(ORANGE, 0.25), "color": "#b87700", "style": "filled"},
    "constant": {"fillcolor": "#ffffff", "color": LINE, "style": "filled,dashed"},
    "op": {"fillcolor": "#ffffff", "color": MUTED, "style": "filled,rounded"},
    "state": {"fillcolor": tint(GRADIENT, 0.06), "color": GRADIENT, "style": "filled,rounded"},
    "module": {"fillcolor": "#e9edf2", "color": INK, "style": "filled,rounded"},
    "output": {"fillcolor": tint(GREEN, 0.16), "color": GREEN, "style": "filled,rounded,bold"},
    "omitted": {"fillcolor": "#f5f7fa", "color": MUTED, "style": "filled,rounded,dashed"},
}
_KEY_WIDTH = 62
_LEAST, _MOST = 1e-6, 1e3  # Rules of thumb. They are also the ends of the scale.


class Stroke(NamedTuple):
    colour: str
    width: float
    style: str = "solid"
    alarm: str = ""  # What is wrong with the gradient, if anything.


_ZERO = Stroke(LINE, 1.2, "dashed", "zero")
_VANISHING = Stroke(tint(GRADIENT, 0.7), 2, "dotted", "vanishing")
_EXPLODING = Stroke(VERMILION, 4.5, "solid", "exploding")
_NAN = Stroke(INK, 3.5, "dashed", "NaN")


def gradient_stroke(peak: float | None) -> Stroke:
    """The look of a gradient whose largest magnitude is `peak`, on one scale for all drawings."""
    if peak is None:
        return Stroke(LINE, 1)
    if math.isnan(peak):
        return _NAN
    if peak == 0:
        return _ZERO
    if peak < _LEAST:
        return _VANISHING
    if peak > _MOST:
        return _EXPLODING
    level = math.log(peak / _LEAST) / math.log(_MOST / _LEAST)
    # `level` runs from 0 to 1 on a logarithmic scale. The exponents only shape the look.
    colour = blend(tint(GRADIENT, 0.25), "#35127a", level**1.3)
    return Stroke(colour, round(0.7 + 3.3 * level**2, 2))


def footer(graph: Graph, legend: bool, drawn: list[Vertex]) -> str | None:
    """The legend and the notes. As the graph's label, they add no nodes to it."""
    lines = _legend(graph, drawn) if legend else []
    notes = list(graph.notes)
    if any((v.grad and v.grad_is_stored) or v.value_is_stored for v in graph.vertices):
        notes.append("* As stored now: a later backward() or update may have changed it.")
    lines += [text(note, MUTED, 9) for note in notes]
    rows = [[cell(line, cellpadding=2)] for line in lines]
    return table([[cell(height=8)], *rows]) if rows else None


def _legend(graph: Graph, drawn: list[Vertex]) -> list[str]:
    roles = {vertex.role for vertex in drawn} - {"omitted"}
    keys, width = [], 0
    for role, look in LOOKS.items():
        if role in roles:
            key = table(
                [[cell(text(role, INK, 9))]],
                border=2 if role == "output" else 1,
                color=look["color"],
                bgcolor=look["fillcolor"],
                style=next((s for s in ("rounded", "dashed") if s in look["style"]), "solid"),
            )
            keys += [cell(key, width=_KEY_WIDTH), cell(width=6)]
            width += _KEY_WIDTH + 6
    groups = [table([keys], fixedsize="true", width=width, height=19)] if keys else []

    measured = [v.grad for v in graph.vertices] + [edge.share for edge, _ in graph.edges()]
    if strokes := {gradient_stroke(grad.peak) for grad in measured if grad is not None}:
        of = f" of {graph.target.name}" if graph.target and graph.target.name else ""
        keys = [cell(text(f"gradient{of}, by largest element:", GRADIENT, 9))]
        for peak in (_LEAST, 1e-3, 1.0, _MOST):
            keys += line_key(*gradient_stroke(peak)[:3], format_number(peak))
        for stroke in (_ZERO, _VANISHING, _EXPLODING, _NAN):
            keys += line_key(*stroke) if stroke in strokes else []
        groups.append(table([keys]))
    return groups
