"""The step-through page: one HTML file that holds its picture, data, style and script."""

import html
import json
import string
from dataclasses import replace
from importlib import resources
from typing import Any

from ..dot.markup import printable
from ..dot.render import render
from ..dot.source import Style, to_dot
from ..graph.notation import give_names
from ..graph.structure import Graph
from .lesson import Lesson


def graph_page(graph: Graph, style: Style) -> str:
    graph = _with_names(graph)
    title = graph.target.name if graph.target else None
    return _page(
        to_dot(graph, style), f"Graph of {title or 'a computation'}", Lesson(graph).as_json()
    )


def picture_page(source: str, title: str) -> str:
    """A page that only pans and zooms."""
    return _page(source, title, {"steps": [], "nodes": {}})


def _with_names(graph: Graph) -> Graph:
    """A copy with nameless vertices called t₁, t₂, ..., so that the page can refer to them."""
    copies = {vertex: replace(vertex) for vertex in graph.vertices}
    for vertex in copies.values():
        vertex.inputs = [replace(edge, source=copies[edge.source]) for edge in vertex.inputs]
    graph = Graph(
        list(copies.values()), graph.target and copies.get(graph.target, graph.target), graph.notes
    )
    give_names(graph, set(graph.vertices))
    return graph


def _page(source: str, title: str, lesson: dict[str, Any]) -> str:
    files = resources.files(__package__) / "assets"
    svg = render(source, "svg").decode()
    return string.Template((files / "page.html").read_text("utf-8")).substitute(
        title=html.escape(printable(title)),
        style=(files / "page.css").read_text("utf-8"),
        script=(files / "page.js").read_text("utf-8"),
        picture=svg[svg.index("<svg") :],
        lesson=json.dumps(lesson).replace("<", "\\u003c"),  # So that no name can end the element.
    )
