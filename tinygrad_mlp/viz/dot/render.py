"""Running Graphviz: the copy inside pygraphviz, or else a `dot` on PATH."""

import shutil

from ...support.extras import require


def render(source: str, format: str) -> bytes:
    """DOT text as an SVG, PNG or PDF."""
    if format == "png":
        source = source.replace("{", "{ dpi=144", 1)
    try:
        pygraphviz = require("pygraphviz", extra="viz", purpose="Rendering a drawing")
    except ImportError as error:
        if shutil.which("dot") is None:
            raise ImportError(
                f"{error}. Graphviz's `dot` on PATH would do too; "
                ".source and .save('graph.dot') need neither."
            ) from error
        import graphviz

        return bytes(graphviz.pipe("dot", format, source.encode()))
    return bytes(pygraphviz.AGraph(string=source).draw(format=format, prog="dot"))
