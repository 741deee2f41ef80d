"""A page: one HTML file that holds its data, style and script, and so works offline."""

import html
import json
import string
from importlib import resources
from typing import Any

from ..dot.markup import printable
from ..drawing import render


def page(kind: str, title: str, data: dict[str, Any], **parts: str) -> str:
    """The shared assets around those called `kind`. `parts` are markup for the blanks in those."""

    def asset(name: str) -> str:
        return (resources.files(__package__) / "assets" / name).read_text("utf-8")

    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return string.Template(asset("page.html")).substitute(
        title=html.escape(printable(title)),
        style=asset("page.css") + asset(f"{kind}.css"),
        body=string.Template(asset(f"{kind}.html")).substitute(parts),
        data=text.replace("<", "\\u003c"),  # So that no name can end the element.
        script=asset("page.js") + asset(f"{kind}.js"),
    )


def picture_page(source: str, title: str, lesson: dict[str, Any] | None = None) -> str:
    """The page of some DOT text. Without a lesson to step through, it only pans and zooms."""
    svg = render(source, "svg").decode()
    lesson = lesson or {"steps": [], "nodes": {}, "parameters": []}
    return page("graph", title, lesson, picture=svg[svg.index("<svg") :])
