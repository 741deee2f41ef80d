"""Two ways to keep edges short: tags, and forks.

Graphviz threads an edge through every rank that it crosses. A weight that each step of a long loop
uses would cost it minutes, for a picture that is all lines. As in a circuit diagram, such an edge
is drawn from a tag that names its source. So are the edges of a graph in which many nodes each
read many others, and there one tag names all of a node's sources.

Graphviz also takes an edge round any box that does not hold both its ends. So a tensor enters a box
once and forks inside it, which keeps a skip connection within its residual block.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ..graph.notation import show_symbols
from ..graph.structure import Call, Edge, Graph, Vertex, shared_scope

# A rank is one row, or column, of Graphviz's layout. The limits are empirical choices.
_MOST_CROSSED_RANKS = 300
_LONGEST_EDGE = 3  # In ranks, once a graph has passed the limit above.
_MOST_CROWDED_EDGES = 300  # Into the nodes that have more than a few inputs.
_FEW_INPUTS = 4
_MANY_NODES = 500

_Use = tuple[Edge, Vertex]


def tag_edges(graph: Graph) -> None:
    """If there are too many long or crowded edges, mark them and name their sources."""
    for edge in _long_edges(graph) + _crowded_edges(graph):
        edge.is_tagged = True
    if sources := {edge.source for edge, _ in graph.edges() if edge.is_tagged}:
        show_symbols(sources)
        graph.notes.append("A name without a box stands for an edge from the node of that name.")


def lines_into(user: Vertex) -> list[list[Edge]]:
    """The edges that each line stands for: one, except that many tagged ones share a line."""
    tagged = [edge for edge in user.inputs if edge.is_tagged]
    if len(tagged) <= _FEW_INPUTS:
        return [[edge] for edge in user.inputs]
    return [tagged, *[[edge] for edge in user.inputs if not edge.is_tagged]]


def tags_beside(graph: Graph) -> set[Edge]:
    """The edges of a large graph whose tags go in the rank of their users, where there is room.

    A tag in the rank before pushes the next node out of line, and Graphviz's time to straighten a
    row of those grows with the square of its length. Cutting that short (nslimit) leaves stairs.
    """
    if len(graph.vertices) <= _MANY_NODES:
        return set()
    heights = graph.heights()
    widths = Counter(heights.values())
    alone = [user for user in graph.vertices if widths[heights[user]] == 1 and not user.scope]
    tagged = [[edge for edge in user.inputs if edge.is_tagged] for user in alone]
    return {edges[0] for edges in tagged if len(edges) == 1}


def _crowded_edges(graph: Graph) -> list[Edge]:
    """Each node keeps the edge from its latest input, so that the graph keeps its course."""
    places = {vertex: place for place, vertex in enumerate(graph.vertices)}
    edges = [
        edge
        for user in graph.vertices
        if len(user.inputs) > _FEW_INPUTS
        for edge in sorted(user.inputs, key=lambda edge: places[edge.source])[:-1]
    ]
    return edges if len(edges) > _MOST_CROWDED_EDGES else []


def _long_edges(graph: Graph) -> list[Edge]:
    heights = graph.heights()
    lines = [(edge, user) for edge, user in graph.edges() if not edge.is_tagged]
    lengths = {edge: heights[edge.source] - heights[user] for edge, user in lines}
    if sum(length - 1 for length in lengths.values()) <= _MOST_CROSSED_RANKS:
        return []
    return [edge for edge, length in lengths.items() if length > _LONGEST_EDGE]


@dataclass(eq=False)
class Fork:
    """A dot at which one line splits."""

    source: Vertex | Fork
    scope: tuple[Call, ...]
    edges: list[Edge]  # Those that pass through it.


def forks(graph: Graph) -> list[Fork]:
    """The forks, each before those that it feeds."""
    uses = defaultdict[Vertex, list[_Use]](list)
    for edge, user in graph.edges():
        if not edge.is_tagged:
            uses[edge.source].append((edge, user))
    return [fork for source, own in uses.items() for fork in _forks_after(source, own)]


def _forks_after(source: Vertex | Fork, uses: list[_Use]) -> Iterator[Fork]:
    by_box = defaultdict[Call, list[_Use]](list)
    for edge, user in uses:
        if entered := user.scope[len(shared_scope(source.scope, user.scope)) :]:
            by_box[entered[0]].append((edge, user))
    for inside in by_box.values():
        edges, users = zip(*inside, strict=True)
        if len(set(users)) > 1:
            fork = Fork(source, shared_scope(*[user.scope for user in users]), list(edges))
            yield fork
            yield from _forks_after(fork, inside)
