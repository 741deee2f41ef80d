"""A finished drawing: its DOT text, and the files and notebook output made from it."""

import ctypes
import functools
import os
import shutil
import threading
from collections.abc import Callable
from pathlib import Path

from ..checkpoint.file import replace_file
from ..extras import require

_SUFFIXES = (".svg", ".png", ".pdf", ".html", ".dot", ".gv")
# Graphviz keeps its state in globals, from reading a graph until closing it.
_one_graph_at_a_time = threading.Lock()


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


def render(source: str, format: str) -> bytes:
    """DOT text as an SVG, PNG or PDF, by the Graphviz in pygraphviz, or else a `dot` on PATH."""
    if format == "png":
        source = source.replace("{", "{ dpi=144", 1)
    try:
        pygraphviz = require("pygraphviz", extra="viz", purpose="Rendering a drawing")
    except ImportError as error:
        if shutil.which("dot") is None:
            raise ImportError(
                f"{error}. Graphviz's `dot` on PATH would do too, and is needed where pygraphviz "
                "has no wheel (musl, Windows on ARM, free-threaded Python); "
                ".source and .save('graph.dot') need neither."
            ) from error
        import graphviz

        return bytes(graphviz.pipe("dot", format, source.encode()))
    with _one_graph_at_a_time:
        _load_font_settings(Path(pygraphviz.__file__).parent.with_name("pygraphviz.libs"))
        graph = pygraphviz.AGraph(string=source)
        try:
            return bytes(graph.draw(format=format, prog="dot"))
        finally:
            graph.close()


@functools.cache
def _load_font_settings(libraries: Path) -> None:
    """Give the Fontconfig in pygraphviz's Linux wheel the system's settings.

    Left to itself, it also reads the samples that are not in use, and warns about those that were
    written for a later version.
    """
    for path in libraries.glob("libfontconfig*.so*"):
        fontconfig = ctypes.CDLL(str(path))
        fontconfig.FcConfigFilename.restype = ctypes.c_char_p
        fontconfig.FcConfigCreate.restype = ctypes.c_void_p
        # If the settings are missing or broken, Fontconfig says so later, and uses its own.
        if file := fontconfig.FcConfigFilename(None):
            settings = ctypes.c_void_p(fontconfig.FcConfigCreate())
            if fontconfig.FcConfigParseAndLoad(settings, file, True):
                fontconfig.FcConfigSetCurrent(settings)
