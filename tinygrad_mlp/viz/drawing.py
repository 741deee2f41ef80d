"""A finished drawing: its DOT text, and the files and notebook output made from it."""

import base64
import os
from collections.abc import Callable
from pathlib import Path

from .page.document import picture_page
from .page.lesson import NO_LESSON
from .rendering import render, save_file, size_of
from .steps import Steps

_SUFFIXES = (".svg", ".png", ".pdf", ".html", ".dot", ".gv")


class Drawing:
    """What `draw`, `draw_model` and `draw_network` return. A notebook displays it as it is."""

    def __init__(self, source: str, title: str, steps: Callable[[], Steps] | None = None) -> None:
        self.source = source
        """The DOT text, which needs no Graphviz."""
        self._title, self._steps = title, steps

    def steps(self) -> Steps:
        """The forward pass and the backward pass, op by op: a page, slides, or LaTeX."""
        if self._steps is None:
            raise TypeError("a drawing of neurons has no steps. Use viz.draw or viz.draw_model.")
        return self._steps()

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the format that the suffix names: .svg, .png, .pdf, .dot, or the .html page."""
        if Path(path).suffix.lower() in (".gif", ".tex"):
            raise ValueError(f"that format is for the steps. Write .steps().save({str(path)!r}).")
        return save_file(path, _SUFFIXES, self._content)

    def _content(self, suffix: str) -> bytes:
        if suffix in (".dot", ".gv"):
            return self.source.encode()
        if suffix != ".html":
            return render(self.source, suffix[1:])
        if self._steps is not None:
            return self._steps().page().encode()
        return picture_page(render(self.source, "svg"), self._title, NO_LESSON).encode()

    def _repr_svg_(self) -> str:
        return render(self.source, "svg").decode()

    def _repr_html_(self) -> str:
        """Unlike a bare SVG, it shrinks to a notebook's width, as far as it stays readable."""
        svg = render(self.source, "svg")
        style = f"max-width: 100%; min-width: {0.55 * size_of(svg)[0]:.0f}pt"
        address = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
        return f'<img alt="Graph" style="{style}" src="{address}">'

    def __repr__(self) -> str:
        return "<Drawing: .save('graph.svg') writes it, .source is its DOT text>"
