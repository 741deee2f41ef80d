"""A graph with its rows and tags, and how many rows suit a page of a given shape."""

import math

from .dot.routing import tag_edges
from .dot.rows import put_in_rows, rows_of_equal_length, rows_of_steps
from .dot.source import Style, to_dot
from .graph.structure import Graph
from .rendering import render, size_of


def laid_out(graph: Graph, rows: int | None = None) -> Graph:
    """A copy in so many rows. By default, it has one for each step of an unrolled loop."""
    graph = graph.copy()
    if row_of := rows_of_steps(graph) if rows is None else rows_of_equal_length(graph, rows):
        put_in_rows(graph, row_of)
    tag_edges(graph)
    return graph


def rows_for(graph: Graph, style: Style, aspect: float, enough: float = 1) -> int:
    """The number of rows with which the picture comes out largest on a page of that shape.

    A picture that is no more than `enough` points wide gains nothing by getting narrower.
    """
    sizes: dict[int, tuple[float, float]] = {}

    def scale(rows: int) -> float:
        if rows not in sizes:
            sizes[rows] = size_of(render(to_dot(laid_out(graph, rows), style), "svg"))
        return min(aspect / max(sizes[rows][0], enough), 1 / sizes[rows][1])

    scale(1)
    too_long = (sizes[1][0] / sizes[1][1] / aspect) ** (1 if style.is_sideways else -1)
    guess = math.floor(math.sqrt(too_long))  # Each row makes it both shorter and thicker.
    counts = [1, *range(max(guess, 2), guess + 3 if too_long > 1 else 0)]
    # Fewer rows read better, so each further one has to earn its place.
    return max(counts, key=lambda rows: scale(rows) * rows**-0.15)
