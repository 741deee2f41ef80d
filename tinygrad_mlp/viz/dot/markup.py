"""Graphviz's HTML-like labels. Everything that a user typed passes through `text`."""

import html
import re
from collections.abc import Iterable
from typing import Any

from ..palette import INK, MUTED

# These have the same widths, so text that Graphviz measured in one fits in a browser with another.
FONT = "Helvetica,Arial,Liberation Sans,sans-serif"

_NOT_IN_XML = re.compile("[\x00-\x09\x0b-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


def printable(content: str) -> str:
    """`content`, with the characters that XML cannot hold spelt out as Python spells them."""
    return _NOT_IN_XML.sub(lambda match: ascii(match[0])[1:-1], content)


def text(content: str, colour: str = INK, size: float = 10.5, *, bold: bool = False) -> str:
    # Graphviz reads \N, \G and the like as its own escapes, even in these labels.
    lines = html.escape(printable(content)).replace("\\", "\\\\").split("\n")
    escaped = "<br/>".join(line or " " for line in lines)
    if bold:
        escaped = f"<b>{escaped}</b>"
    return f'<font color="{colour}" point-size="{size:g}">{escaped}</font>'


def cell(content: str = "", **attributes: Any) -> str:
    return f"<td{_attributes(attributes)}>{content}</td>"


def table(rows: Iterable[Iterable[str]], **attributes: Any) -> str:
    """A borderless table from rows of cells."""
    attributes = {"border": 0, "cellborder": 0, "cellspacing": 0, "cellpadding": 0, **attributes}
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    return f"<table{_attributes(attributes)}>{body}</table>"


def line_key(colour: str, width: float, style: str, meaning: str) -> list[str]:
    """Cells for a legend: a sample of an edge, itself made of thin cells, and what it means."""
    pattern = {"solid": [18], "dashed": [5, 2, 5, 2, 5], "dotted": [2] * 9}[style]
    size: dict[str, Any] = {"height": max(1, round(width)), "fixedsize": "true"}
    dashes = [
        cell(width=length, bgcolor="white" if index % 2 else colour, **size)
        for index, length in enumerate(pattern)
    ]
    sample = table([dashes], width=sum(pattern), **size)
    return [cell(width=9), cell(sample), cell(text(f" {meaning}", MUTED, 9))]


def _attributes(attributes: dict[str, Any]) -> str:
    return "".join(f' {key}="{value}"' for key, value in attributes.items())
