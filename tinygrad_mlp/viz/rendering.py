"""Pictures as bytes, by Graphviz and Pillow, and as files."""

import ctypes
import functools
import io
import os
import re
import shutil
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..checkpoint.file import replace_file
from ..extras import require

# Graphviz keeps its state in globals, from reading a graph until closing it.
_one_graph_at_a_time = threading.Lock()


def save_file(
    path: str | os.PathLike[str], suffixes: tuple[str, ...], content_for: Callable[[str], bytes]
) -> Path:
    """Write the content for the path's suffix. If that fails, any old file stays whole."""
    path = Path(path)
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"cannot save {path.name!r}: end the name with one of {suffixes}.")
    replace_file(path, content_for(path.suffix.lower()))
    return path


def render(source: str, format: str, dpi: float = 144) -> bytes:
    """DOT text as an SVG, PNG or PDF, by the Graphviz in pygraphviz, or else a `dot` on PATH."""
    if format == "png":
        source = source.replace("{", f"{{ dpi={dpi:.2f}", 1)
    elif format == "pdf":  # It is for a slide or a paper, not a printer.
        source = source.replace("{", "{ margin=0", 1)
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


def size_of(svg: bytes) -> tuple[float, float]:
    """The width and height, in points."""
    width, height = re.findall(rb'<svg width="([\d.]+)pt" height="([\d.]+)pt"', svg)[0]
    return float(width), float(height)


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


def as_gif(pictures: list[Any], milliseconds: list[int]) -> bytes:
    """Pillow's RGB pictures, each shown for so long, in an endless loop."""
    image = require("PIL.Image", extra="viz", purpose="Writing a GIF")
    # With one palette, each frame need hold only what has changed.
    samples = [pictures[at] for at in np.linspace(0, len(pictures) - 1, 4).astype(int)]
    palette = image.fromarray(np.vstack(samples)).quantize(255)
    first, *rest = [picture.quantize(palette=palette, dither=0) for picture in pictures]
    shades = np.reshape(palette.getpalette(), (-1, 3))
    shades[shades.min(axis=1) >= 250] = 255  # Or the background would come out a faint grey.
    for picture in (first, *rest):
        picture.putpalette(shades.ravel().tolist())
    file = io.BytesIO()
    first.save(file, "gif", save_all=True, append_images=rest, duration=milliseconds, loop=0)
    return file.getvalue()
