"""Following a NaN or an infinity back to where it began."""

import math
from typing import Any

import numpy as np

from ...core.memory import Dropped
from ...core.node import Node
from .structure import Graph, Origin, Vertex


def fault_of(value: Any) -> str | None:
    """Gives "NaN" or "∞" if the array is known to hold one."""
    if isinstance(value, Dropped):
        return None
    if isinstance(value, float) and math.isfinite(value):  # As in each step of a long scalar chain.
        return None
    array = np.asarray(value)
    if array.dtype.kind not in "fc" or np.isfinite(array).all():
        return None
    return "NaN" if np.isnan(array).any() else "∞"


def mark_value_origin(graph: Graph, results: list[Vertex]) -> bool:
    """Mark the way of a NaN or an infinity to `results`. Returns whether there is one.

    An infinity that turns finite again on the way, as a mask does, is left out.
    """
    suspects = set(results)
    for vertex in reversed(graph.vertices):
        if vertex in suspects:
            vertex.fault = fault_of(vertex.array)
            if vertex.fault or isinstance(vertex.array, Dropped):
                suspects.update(edge.source for edge in vertex.inputs)
    spoiled = [(vertex, vertex.fault) for vertex in graph.vertices if vertex.fault]
    for first, fault in spoiled[:1]:
        # Otherwise it may have begun earlier, in an array that is gone.
        if not any(isinstance(edge.source.array, Dropped) for edge in first.inputs):
            first.origin = Origin(fault, first.op.name if first.op else None, False)
    return bool(spoiled)


def mark_gradient_origin(graph: Graph, node: Node, fault: str) -> None:
    """Mark the op whose rule made a fault, or the op that made the one which the rule read."""
    for vertex in [each for each in graph.vertices if each.node is node][:1]:
        if not mark_value_origin(graph, [vertex, *[edge.source for edge in vertex.inputs]]):
            vertex.origin = Origin(fault, node.op.name if node.op else None, True)


def origin_among(vertices: list[Vertex]) -> Origin | None:
    """With a leaf's name as its op, since the vertex that stands for them all is not that leaf."""
    for vertex in vertices:
        if vertex.origin is not None:
            return vertex.origin._replace(op=vertex.origin.op or vertex.name)
    return None
