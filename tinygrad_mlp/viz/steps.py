"""The steps of a drawing's two passes, as a page, as slides, and as LaTeX."""

import os
from dataclasses import dataclass
from pathlib import Path

from .dot.source import Style, to_dot
from .graph.notation import show_symbols
from .graph.structure import Graph
from .layout import laid_out, rows_for
from .page.document import inline, picture_page
from .page.lesson import Lesson
from .page.slides import GRAPH_ASPECT, slides
from .page.terms import Json
from .rendering import render, save_file, size_of

_SUFFIXES = (".html", ".pdf", ".gif", ".tex")
_THINNEST = 6  # A longer picture would be no more than a line when it is fitted into the page.
_MOST_WRAPPED = 400  # Nodes. Trying several layouts of more would take seconds.


@dataclass(frozen=True)
class Step:
    """One op, in one of the passes. A notebook displays it as mathematics."""

    phase: str
    """One of "start", "forward" and "backward"."""
    title: str
    equations: list[str]
    """As LaTeX, without dollar signs."""

    @property
    def latex(self) -> str:
        """The equations, one below the other."""
        lines = " \\\\\n".join(f"& {equation}" for equation in self.equations)
        return f"\\begin{{aligned}}\n{lines}\n\\end{{aligned}}"

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"


class Steps:
    """What `drawing.steps()` returns: a sequence of `Step`s, which a notebook shows as a page."""

    def __init__(self, graph: Graph, style: Style, aspect: float | None = None) -> None:
        self._graph, self._style, self._aspect = graph.copy(), style, aspect
        show_symbols([*self._graph.vertices, self._graph.target])
        self._lesson = Lesson(self._graph).as_json()

    def __len__(self) -> int:
        return len(self._lesson["steps"])

    def __getitem__(self, index: int) -> Step:
        if isinstance(index, slice):
            raise TypeError("steps take one index. For several, slice list(steps).")
        return _step(self._lesson["steps"][index])

    @property
    def latex(self) -> str:
        """Every step as a displayed formula, for a document that uses amsmath."""
        steps = map(_step, self._lesson["steps"])
        return "".join(f"\\[\n{step.latex}\n\\]\n" for step in steps if step.equations)

    def page(self) -> str:
        """The text of the step-through page."""
        graph, style = self._graph, self._style
        rows = rows_for(graph, style, self._aspect) if self._aspect else None
        svg = render(to_dot(laid_out(graph, rows), style), "svg")
        is_thin = max(size := size_of(svg)) > _THINNEST * min(size)
        if is_thin and not self._aspect and len(graph.vertices) <= _MOST_WRAPPED:
            svg = render(
                to_dot(laid_out(graph, rows_for(graph, style, GRAPH_ASPECT)), style), "svg"
            )
        title = f"Graph of {graph.target.name if graph.target else 'a computation'}"
        return picture_page(svg, title, self._lesson)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the .html page, a .pdf with a 16:9 slide for each step, a .gif, or .tex."""
        return save_file(path, _SUFFIXES, self._content)

    def _content(self, suffix: str) -> bytes:
        if suffix in (".html", ".tex"):
            return (self.page() if suffix == ".html" else self.latex).encode(errors="replace")
        return slides(self._graph, self._style, self._lesson, suffix[1:])

    def _repr_html_(self) -> str:
        return inline(self.page(), "Steps", 560)

    def __repr__(self) -> str:
        return f"<{len(self)} steps: .save('steps.html') writes them; so do .pdf, .gif and .tex>"


def _step(step: Json) -> Step:
    terms = [term for section in step["sections"] for term in section["terms"]]
    return Step(step["phase"], step["title"], [term["latex"] for term in terms if term["forms"]])
