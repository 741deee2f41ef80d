"""Following a NaN or an infinity back to where it began."""

import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import numpy as np

from ...core.memory import Dropped
from ...core.node import Node
from .structure import Graph, Origin, Vertex

Place = TypeVar("Place", bound=Hashable)

_SIGNS = {"NaN": "NaN", "infinity": "∞"}


def fault_of(value: Any) -> str | None:
    """What is wrong with an array: "NaN", "infinity", nothing, or "unknown" if it was dropped."""
    if isinstance(value, Dropped):
        return "unknown"
    if isinstance(value, float) and math.isfinite(value):  # As in each step of a long scalar chain.
        return None
    array = np.asarray(value)
    if array.dtype.kind != "f" or np.isfinite(array).all():
        return None
    return "NaN" if np.isnan(array).any() else "infinity"


def spoiled_by(
    results: Iterable[Place],
    sources: Callable[[Place], Iterable[Place]],
    value: Callable[[Place], Any],
) -> dict[Place, str]:
    """The values that are not finite and lead to `results` through others such, with their faults.

    The oldest is the origin. An infinity that turns finite again, as a mask does, is left out.
    """
    faults: dict[Place, str | None] = {}
    unexplored = list(results)
    while unexplored:
        if (place := unexplored.pop()) not in faults:
            faults[place] = fault_of(value(place))
            unexplored += sources(place) if faults[place] else ()
    return {place: fault for place, fault in faults.items() if fault and fault != "unknown"}


def mark_value_origin(graph: Graph, results: list[Vertex]) -> bool:
    """Mark the way of a NaN or an infinity to `results`. Returns whether there is one."""
    faults = spoiled_by(results, lambda x: [edge.source for edge in x.inputs], lambda x: x.array)
    spoiled = [vertex for vertex in graph.vertices if vertex in faults]
    for vertex in spoiled:
        vertex.fault = _SIGNS[faults[vertex]]
    for first in spoiled[:1]:
        first.origin = Origin(_SIGNS[faults[first]], first.op.name if first.op else None, False)
    return bool(spoiled)


def mark_gradient_origin(graph: Graph, node: Node, fault: str) -> None:
    """Mark the op whose rule made a fault, or the op that made the one which the rule read."""
    for vertex in [each for each in graph.vertices if each.node is node][:1]:
        if not mark_value_origin(graph, [vertex, *[edge.source for edge in vertex.inputs]]):
            vertex.origin = Origin(_SIGNS[fault], node.op.name if node.op else None, True)


def with_article(fault: str) -> str:
    return "a NaN" if fault == "NaN" else "an infinity"
