"""Keeping a graph with many long edges readable, and quick to lay out.

Graphviz threads an edge through every rank that it crosses. A weight that each step of a long loop
uses would cost it minutes, for a picture that is all lines. As in a circuit diagram, such an edge
is drawn from a tag that names its source.
"""

from ..graph.notation import give_names
from ..graph.structure import Graph

# A rank is one row, or column, of Graphviz's layout. Both limits are empirical choices.
_MOST_CROSSED_RANKS = 300
_LONGEST_EDGE = 3  # In ranks, once a graph has passed the limit above.


def tag_long_edges(graph: Graph) -> None:
    """If edges cross too many ranks in all, mark the long ones and name their sources."""
    heights = dict.fromkeys(graph.vertices, 0)
    for user in reversed(graph.vertices):
        for edge in user.inputs:
            heights[edge.source] = max(heights[edge.source], heights[user] + 1)
    lengths = {edge: heights[edge.source] - heights[user] for edge, user in graph.edges()}
    if sum(length - 1 for length in lengths.values()) <= _MOST_CROSSED_RANKS:
        return
    for edge, length in lengths.items():
        edge.is_tagged = length > _LONGEST_EDGE
    if sources := {edge.source for edge in lengths if edge.is_tagged}:
        give_names(graph, sources)
        graph.notes.append("A name without a box stands for a long edge from that node.")
