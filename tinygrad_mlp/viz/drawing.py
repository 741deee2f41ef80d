"""A finished drawing: its DOT text, and the files and notebook output made from it."""

import os
from collections.abc import Callable
from pathlib import Path

from ..checkpoint.file import replace_file
from .dot.render import render

_SUFFIXES = (".svg", ".png", ".pdf", ".html", ".dot", ".gv")


class Drawing:
    """What `draw`, `draw_model` and `draw_network` return. A notebook displays it as it is."""

    def __init__(self, source: str, page: Callable[[], str]) -> None:
        self.source = source
        """The DOT text, which needs no Graphviz."""
        self._page = page

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the format that the suffix names: .svg, .png, .pdf, .dot, or the .html page."""
        return save_file(path, _SUFFIXES, self._content)

    def _content(self, suffix: str) -> bytes:
        if suffix in (".dot", ".gv"):
            return self.source.encode()
        return self._page().encode() if suffix == ".html" else render(self.source, suffix[1:])

    def _repr_svg_(self) -> str:
        return render(self.source, "svg").decode()

    def __repr__(self) -> str:
        return "<Drawing: .save('graph.svg') writes it, .source is its DOT text>"


def save_file(
    path: str | os.PathLike[str], suffixes: tuple[str, ...], content_for: Callable[[str], bytes]
) -> Path:
    """Write the content for the path's suffix. If that fails, any old file stays whole."""
    path = Path(path)
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"cannot save {path.name!r}: end the name with one of {suffixes}.")
    replace_file(path, content_for(path.suffix.lower()))
    return path
