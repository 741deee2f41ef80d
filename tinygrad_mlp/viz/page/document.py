"""A page: one HTML file that holds its data, style and script, and so works offline."""

import html
import json
import string
from importlib import resources
from typing import Any

from ..dot.markup import printable


def asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text("utf-8")


def page(kind: str, title: str, data: dict[str, Any], extra: str = "", **parts: str) -> str:
    """The shared assets around those called `kind`. `parts` are markup for the blanks in those.

    `extra` names a style and a script that build on them.
    """
    names = ["page", kind, *[extra] * bool(extra)]
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return string.Template(asset("page.html")).substitute(
        title=html.escape(printable(title)),
        style="".join(asset(f"{name}.css") for name in names),
        body=string.Template(asset(f"{kind}.html")).substitute(parts),
        data=text.replace("<", "\\u003c"),  # So that no name can end the element.
        script="".join(asset(f"{name}.js") for name in names),
    )


def picture_page(svg: bytes, title: str, lesson: dict[str, Any], extra: str = "") -> str:
    return page("graph", title, lesson, extra, picture=svg_element(svg))


def svg_element(svg: bytes) -> str:
    return svg[svg.index(b"<svg") :].decode()


def inline(page: str, title: str, height: int) -> str:
    """A page in a notebook's output. Its frame keeps its style, keys and script to itself."""
    style = f"width: 100%; height: {height}px; border: 1px solid #e4e7eb; box-sizing: border-box"
    style += "; resize: vertical"
    attributes = f'title="{title}" sandbox="allow-scripts" style="{style}"'
    return f'<iframe {attributes} srcdoc="{html.escape(page)}"></iframe>'
