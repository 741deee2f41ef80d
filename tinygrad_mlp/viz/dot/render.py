"""Running Graphviz: the copy inside pygraphviz, or else a `dot` on PATH."""

import ctypes
import functools
import shutil
import threading
from pathlib import Path

from ...extras import require

# Graphviz keeps its state in globals, from reading a graph until closing it.
_one_graph_at_a_time = threading.Lock()


def render(source: str, format: str) -> bytes:
    """DOT text as an SVG, PNG or PDF."""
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
