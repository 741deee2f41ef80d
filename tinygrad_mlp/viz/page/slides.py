"""The steps as slides: the graph on the left and the step's equations on the right.

Graphviz sets both halves, and each is scaled to fit its part of the slide.
"""

import io
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...extras import require
from ..dot.markup import cell, table, text
from ..dot.source import Moment, Style, digraph, to_dot
from ..graph.structure import Graph
from ..layout import laid_out, rows_for
from ..palette import BLUE, FAINT, GRADIENT, INK, MUTED, ORIGIN
from ..rendering import as_gif, render, size_of
from .terms import Json


class _Frame(NamedTuple):
    """A part of the slide, in points from its top left corner."""

    left: float
    top: float
    width: float
    height: float
    most_scale: float
    is_centred: bool

    def place(self, width: float, height: float) -> tuple[float, float, float]:
        """The scale, left edge and top edge of a picture in it."""
        scale = min(self.width / width, self.height / height, self.most_scale)
        spare = (self.width - scale * width) / 2, (self.height - scale * height) / 2
        return scale, self.left + spare[0] * self.is_centred, self.top + spare[1] * self.is_centred


_WIDTH, _HEIGHT = 960, 540
_FRAMES = _Frame(6, 6, 624, 528, 2.0, True), _Frame(630, 6, 324, 528, 1.0, False)
GRAPH_ASPECT = _FRAMES[0].width / _FRAMES[0].height
_PIXELS = 4 / 3  # For each point of a GIF.
_LINE = 44  # Characters.
_MOST_STEPS = 200
_SMALLEST_SCALE, _PAD = 0.75, 29  # The latter is the white around a graph, in points.
_PHASES = {"start": "START", "forward": "FORWARD PASS", "backward": "BACKWARD PASS"}
_MILLISECONDS = {"start": 1500, "forward": 1500, "backward": 3000}


def slides(graph: Graph, style: Style, lesson: Json, format: str) -> bytes:
    """A "pdf" or a "gif"."""
    steps = lesson["steps"]
    if len(steps) > _MOST_STEPS:
        raise ValueError(
            f"these are {len(steps):,} steps, and slides take at most {_MOST_STEPS}. Draw a "
            "smaller graph, lower max_nodes, or save the steps as .html."
        )
    halves = _halves(graph, replace(style, legend=False), lesson)
    if format == "pdf":
        return _pdf(halves)
    return as_gif([*map(_picture, halves)], [_MILLISECONDS[step["phase"]] for step in steps])


def _halves(graph: Graph, style: Style, lesson: Json) -> Iterator[tuple[str, str]]:
    """The DOT text of each slide's graph and panel."""
    graph = laid_out(graph, rows_for(graph, style, GRAPH_ASPECT, _FRAMES[0].width))
    camera = _Camera(to_dot(graph, style))
    values, gradients = set[str](), set[str]()
    for number, step in enumerate(lesson["steps"]):
        values.update(step.get("values", ()))
        gradients.update(step.get("gradients", ()))
        moment = Moment(step["phase"] == "backward", set(step.get("active", ())), values, gradients)
        counter = f"{number} / {len(lesson['steps']) - 1}"
        picture = camera.on(to_dot(graph, style, moment), step.get("active", ()))
        yield picture, _panel(step, counter, lesson["why_missing"])


class _Camera:
    """If the whole graph would be too small to read, it shows the part around each step."""

    def __init__(self, source: str) -> None:
        (_, _, *size), *lines = map(str.split, render(source, "plain").decode().splitlines())
        self.size = 72 * np.array(size[:2], float) + _PAD
        nodes = [line for line in lines if line[:1] == ["node"] and line[1][1:].isdigit()]
        self.boxes = {x[1]: 72 * np.array(x[2:6], float).reshape(2, 2) for x in nodes}
        self.window = np.array([_FRAMES[0].width, _FRAMES[0].height])
        self.is_needed = min(self.window / self.size) < _SMALLEST_SCALE
        self.centre = np.full(2, np.inf)

    def on(self, source: str, active: Sequence[str]) -> str:
        if not (self.is_needed and active):
            return source
        middle, size = self.boxes[active[0]]
        if np.any(abs(middle - self.centre) + 1.5 * size > self.window / 2):  # Else it stays still.
            spare = np.maximum(self.size - self.window, 0) / 2
            whole = (self.size - _PAD) / 2
            self.centre = np.clip(middle, whole - spare, whole + spare)
        view = ",".join(f"{x:.0f}" for x in (*self.window, 1, *self.centre))
        return source.replace("{", f'{{ viewport="{view}"', 1)


def _pdf(halves: Iterator[tuple[str, str]]) -> bytes:
    pypdf = require("pypdf", extra="viz", purpose="Saving the steps as a PDF")
    document, file = pypdf.PdfWriter(), io.BytesIO()
    for sources in halves:
        slide = document.add_blank_page(_WIDTH, _HEIGHT)
        for source, frame in zip(sources, _FRAMES, strict=True):
            (half,) = pypdf.PdfReader(io.BytesIO(render(source, "pdf"))).pages
            scale, left, top = frame.place(half.mediabox.width, half.mediabox.height)
            bottom = _HEIGHT - top - scale * half.mediabox.height
            slide.merge_transformed_page(half, (scale, 0, 0, scale, left, bottom))
        slide.compress_content_streams()
    document.compress_identical_objects()
    document.write(file)
    return file.getvalue()


def _picture(sources: tuple[str, str]) -> Any:
    image = require("PIL.Image", extra="viz", purpose="Writing a GIF")
    slide = image.new("RGB", (round(_WIDTH * _PIXELS), round(_HEIGHT * _PIXELS)), "white")
    for source, frame in zip(sources, _FRAMES, strict=True):
        width, height = size_of(render(source, "svg"))
        scale, left, top = frame.place(width, height)
        # Shrunk from a larger picture, since Graphviz spaces small letters unevenly.
        half = image.open(io.BytesIO(render(source, "png", dpi=2 * 72 * _PIXELS * scale)))
        size = round(width * scale * _PIXELS), round(height * scale * _PIXELS)
        slide.paste(half.convert("RGB").resize(size), (round(left * _PIXELS), round(top * _PIXELS)))
    return slide


def _panel(step: Json, counter: str, why_missing: str) -> str:
    accent = GRADIENT if step["phase"] == "backward" else BLUE
    rows = _lines(f"{_PHASES[step['phase']]}   {counter}", accent, 12, bold=True)
    rows += _lines(step["title"], INK, 21, bold=True)
    for section in [section for section in step["sections"] if section["terms"]]:
        rows += [cell(height=7), cell(height=1, bgcolor=FAINT, width=296), cell(height=5)]
        rows += _lines(section["heading"], INK, 14, bold=True)
        rows += [row for term in section["terms"] for row in _term(term, why_missing)]
    dot = digraph()
    dot.node("panel", f"<{table([row] for row in rows)}>", shape="plain")
    return str(dot.source)


def _term(term: Json, why_missing: str) -> list[str]:
    colour = GRADIENT if term.get("gradient") else INK
    rows = [cell(height=3), *_lines(term["label"], ORIGIN if term.get("alarm") else MUTED, 11)]
    sides = ["".join(x if isinstance(x, str) else x[0] for x in form) for form in term["forms"]]
    lines = sides[:1]
    for side in sides[1:]:  # A line breaks before an equals sign where it can.
        fits = len(lines[-1] + side) + 3 <= _LINE
        lines[-1:] = [f"{lines[-1]} = {side}"] if fits else [lines[-1], f"   = {side}"]
    rows += [row for line in lines for row in _lines(line, colour, 15)]
    rows += [_matrix(matrix, colour) for matrix in term.get("matrices", ())]
    rows += _lines(", ".join(map(" ".join, term.get("statistics", ()))), MUTED, 11)
    return rows + _lines(why_missing * term.get("missing", False), MUTED, 11)


def _matrix(matrix: Json, colour: str) -> str:
    """Its size is fixed, or Graphviz would stretch it across the panel."""
    sign = f"   = {matrix['index']}"
    widths = [8 * max(map(len, column)) + 12 for column in zip(*matrix["rows"], strict=True)]
    rows = [
        [
            cell(text(x, colour, 13), align="right", width=w)
            for x, w in zip(row, widths, strict=True)
        ]
        for row in matrix["rows"]
    ]
    left, right = (cell(border=1, sides=x, color=colour, width=4) for x in ("LTB", "RTB"))
    numbers = left + cell(table(rows, cellpadding=2)) + right
    size = {"width": sum(widths) + 7 * len(sign) + 16, "height": 22 * len(rows) + 4}
    both = table([[cell(text(sign, colour, 15)), numbers]], fixedsize="true", align="left", **size)
    return cell(both, align="left")


def _lines(content: str, colour: str, size: int, *, bold: bool = False) -> list[str]:
    indent = " " * 6 * content.startswith(" ")
    lines = textwrap.wrap(content, _LINE * 15 // size, subsequent_indent=indent)
    return [
        cell(text(line, colour, size, bold=bold), align="left", cellpadding=1) for line in lines
    ]
