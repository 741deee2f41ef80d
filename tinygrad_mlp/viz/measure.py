"""The numbers of a drawing: values, gradients, and each edge's contribution.

This is the backward pass again, with two differences: it changes nothing, and where an earlier
`backward()` has dropped the arrays that a rule needs, it carries on from what that pass left.
"""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from ..core.backward import Piece, assemble, conform
from ..core.mode import use_mode
from ..core.node import KEPT_SIZE, Dropped, Node, ancestry
from ..core.singular import careful_rule
from .capture import owner_of
from .graph import Edge, Graph, Vertex
from .numbers import Numbers


class _Sum:
    """Contributions to one gradient. It is unknown if any of them is."""

    def __init__(self) -> None:
        self.whole: Any = None
        self.pieces: list[Piece] = []
        self.known = True
        self.stored = False

    def add(self, share: Any, stored: bool) -> None:
        self.stored |= stored
        if share is None:
            self.known = False
        elif type(share) is Piece:
            self.pieces.append(share)
        else:
            self.whole = share if self.whole is None else self.whole + share

    def total(self, node: Node) -> Any:
        if self.known and self.pieces:
            self.add(assemble(self.pieces, node.shape), False)
            self.pieces = []
        return self.whole if self.known else None


@np.errstate(all="ignore")
@use_mode(recording=False, observer=None)
def measure(graph: Graph, *, gradients: bool) -> None:
    """Fill in the numbers, then let go of the recorded graph and its arrays."""
    vertices = [*graph.vertices, *[p for vertex in graph.vertices for p in vertex.parameters]]
    if gradients:
        _measure_gradients(graph, vertices)
    for vertex in vertices:
        owner = vertex.node and owner_of(vertex.node)
        if isinstance(vertex.array, Dropped) and owner is not None:
            vertex.array, vertex.value_is_stored = owner._data, True
        vertex.value = Numbers.of(vertex.array)
        vertex.array = vertex.node = None
        for edge in vertex.inputs:
            edge.uses = []


def _measure_gradients(graph: Graph, vertices: list[Vertex]) -> None:
    shown = defaultdict(list)
    for vertex in vertices:
        shown[vertex.node].append(vertex)
    edge_sums = {edge: _Sum() for edge, _ in graph.edges()}
    edge_of = {use: edge for edge in edge_sums for use in edge.uses}

    sums = defaultdict[Node, _Sum](_Sum)
    target = graph.target and graph.target.node
    if target is not None:
        sums[target].add(np.ones(target.shape, target.dtype), False)
    roots = [target] if target is not None else [node for node in shown if node is not None]
    for node in reversed(ancestry(*roots)):
        arrived = sums.pop(node, _Sum())
        grad, stored = arrived.total(node), arrived.stored
        if grad is None or target is None:
            grad, stored = _stored_gradient(node), True
        for vertex in shown.get(node, ()):
            vertex.grad, vertex.grad_is_stored = Numbers.of(grad), stored
        usable = grad is not None and not (node.released and _has_dropped(node))
        for position, parent in enumerate(node.parents):
            if parent is None:
                continue
            share = _share(node, position, grad) if usable else None
            sums[parent].add(share, stored)
            if (edge := edge_of.get((node, position))) is not None:
                edge_sums[edge].add(share, stored)
                if usable and edge.position is not None:
                    _measure_local(edge, node, position)

    for edge, arrived in edge_sums.items():
        if edge.uses:
            user, position = edge.uses[0]
            edge.share = Numbers.of(arrived.total(user.parents[position] or user))


def _stored_gradient(node: Node) -> Any:
    if node.grad is not None and not isinstance(node.grad, Dropped):
        return node.grad
    owner = owner_of(node)
    return None if owner is None else owner._grad


def _has_dropped(node: Node) -> bool:
    def dropped(saved: Any) -> bool:
        if type(saved) in (tuple, list):
            return any(map(dropped, saved))
        return isinstance(saved, Dropped)

    return dropped([node.value, *node.args, *node.options.values()])


def _share(node: Node, position: int, grad: Any) -> Any:
    share = careful_rule(node, position, grad, (node.value, node.args))
    return share if type(share) is Piece else conform(share, node, position)


def _measure_local(edge: Edge, node: Node, position: int) -> None:
    """The derivative of each element for an elementwise op; otherwise the Jacobian, if small."""
    assert node.op is not None
    size, saved = math.prod(node.shape), (node.value, node.args)
    if node.op.elementwise:
        edge.local = Numbers.of(careful_rule(node, position, np.ones(node.shape), saved))
    elif 0 < size * math.prod(edge.source.shape) <= KEPT_SIZE:
        units = np.eye(size, dtype=node.dtype).reshape(size, *node.shape)
        rows = [conform(_share(node, position, unit), node, position) for unit in units]
        edge.local = Numbers.of(np.reshape(rows, (size, -1)))
