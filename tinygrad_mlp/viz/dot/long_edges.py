"""Keeping a graph with many edges, or long ones, readable, and quick to lay out.

Graphviz threads an edge through every rank that it crosses. A weight that each step of a long loop
uses would cost it minutes, for a picture that is all lines. As in a circuit diagram, such an edge
is drawn from a tag that names its source. So are the edges of a graph in which many nodes each
read many others, and there one tag names all of a node's sources.
"""

from ..graph.notation import give_names
from ..graph.structure import Edge, Graph

# A rank is one row, or column, of Graphviz's layout. The limits are empirical choices.
_MOST_CROSSED_RANKS = 300
_LONGEST_EDGE = 3  # In ranks, once a graph has passed the limit above.
_MOST_CROWDED_EDGES = 300  # Into the nodes that have more than a few inputs.
FEW_INPUTS = 4


def tag_edges(graph: Graph) -> None:
    """If there are too many long or crowded edges, mark them and name their sources."""
    tagged = _long_edges(graph) + _crowded_edges(graph)
    for edge in tagged:
        edge.is_tagged = True
    if tagged:
        give_names(graph, {edge.source for edge in tagged})
        graph.notes.append("A name without a box stands for a long edge from that node.")


def _crowded_edges(graph: Graph) -> list[Edge]:
    """Each node keeps the edge from its latest input, so that the graph keeps its course."""
    places = {vertex: place for place, vertex in enumerate(graph.vertices)}
    edges = [
        edge
        for user in graph.vertices
        if len(user.inputs) > FEW_INPUTS
        for edge in sorted(user.inputs, key=lambda edge: places[edge.source])[:-1]
    ]
    return edges if len(edges) > _MOST_CROWDED_EDGES else []


def _long_edges(graph: Graph) -> list[Edge]:
    heights = dict.fromkeys(graph.vertices, 0)
    for user in reversed(graph.vertices):
        for edge in user.inputs:
            heights[edge.source] = max(heights[edge.source], heights[user] + 1)
    lengths = {edge: heights[edge.source] - heights[user] for edge, user in graph.edges()}
    if sum(length - 1 for length in lengths.values()) <= _MOST_CROSSED_RANKS:
        return []
    return [edge for edge, length in lengths.items() if length > _LONGEST_EDGE]
