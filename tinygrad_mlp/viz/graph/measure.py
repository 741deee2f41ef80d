"""The numbers of a drawing: values, gradients, and each edge's contribution.

They come from a backward pass that changes nothing. Where an earlier `backward()` has dropped the
arrays that a rule needs, it carries on from what that pass left.
"""

import functools
from collections import defaultdict
from typing import Any

import numpy as np

from ...core.backward import Piece, Pieces, Saved, add, propagate, unbroadcast
from ...core.conversion import value_of
from ...core.masks import Masks
from ...core.memory import KEPT_SIZE, Dropped
from ...core.node import Node, ancestry
from ...core.passes import hooks_of
from ...ops.modes import muted, switch
from ...ops.slots import owner_of, stored_grad
from ..numbers import Numbers
from .origins import fault_of
from .structure import Edge, Graph, Vertex

_LARGEST_JACOBIAN = 6  # Rows, and columns.


@np.errstate(all="ignore")
@switch(recording=False, observers=())
@muted()
def measure(graph: Graph, *, gradients: bool) -> tuple[Node, str] | None:
    """Fill in the numbers, then let go of the recorded graph and its arrays.

    If a leaf's gradient is not finite, returns the node whose rule began that, and the fault.
    """
    vertices = [each for vertex in graph.vertices for each in vertex.measured()]
    if graph.target is not None and graph.target not in vertices:
        vertices.append(graph.target)
    culprit = _measure_gradients(graph, vertices) if gradients else None
    dropped = [x.node for x in graph.vertices if not x.is_leaf and isinstance(x.array, Dropped)]
    if any(node is None or node.released for node in dropped):
        graph.notes.append(
            f"backward() has dropped the arrays of over {KEPT_SIZE} elements.\n"
            "To see them, draw before it, or pass it retain_graph=True."
        )
    elif dropped:
        graph.notes.append(
            "The graph has dropped large arrays that no derivative needs.\n"
            "To see them, draw it for a smaller input."
        )
    for vertex in graph.vertices:
        owner = owner_of(vertex.node) if vertex.node else None
        if isinstance(vertex.array, Dropped) and owner is not None:
            vertex.array, vertex.value_is_stored = value_of(owner), True
        vertex.value = Numbers.of(vertex.array)
    for vertex in vertices:
        vertex.array = vertex.node = None
        for edge in vertex.inputs:
            edge.uses = []
    return culprit


def _measure_gradients(graph: Graph, vertices: list[Vertex]) -> tuple[Node, str] | None:
    target = graph.target.node if graph.target else None
    nodes = ancestry(*([target] if target else filter(None, [x.node for x in vertices])))
    has_run = any(node.released or node.grad is not None for node in nodes)
    if target is None and any(node.op for node in nodes) and not has_run:
        graph.notes.append("For gradients, draw a scalar, or call backward() first.")
        return None
    if any(map(hooks_of, nodes)):  # A drawing changes nothing, and a hook might.
        graph.notes.append("Gradients are worked out without the hooks of Tensors.")

    shares = _Shares(graph, target)
    if target is None:  # Each node's shares come from the gradient that it has kept.
        grads, shares.unknown = {}, set(nodes)
        for node in reversed(nodes):
            for position in [at for at, parent in enumerate(node.parents) if parent]:
                shares.call_rule(node, position, None, (node.value, node.args))
    else:
        grads = propagate(target, _ones(target), shares.call_rule, through_released=True)

    for vertex in vertices:
        if (own := vertex.node) in grads or own in shares.unknown:
            vertex.grad = Numbers.of(shares.gradient(own, grads.get(own)))
            vertex.grad_is_stored = own in shares.unknown or own in shares.stored
    for edge, parts in shares.of_edges.items():
        user, position = edge.uses[0]
        is_known = all(part is not None for part in parts)
        total = _whole(functools.reduce(add, parts), user.parents[position]) if is_known else None
        edge.reached, edge.share = True, Numbers.of(total)
    return next((shares.blamed[x] for x in nodes if x.op is None and x in shares.blamed), None)


class _Shares:
    """Calls the rules of a drawing's backward pass, and notes what goes along each edge."""

    def __init__(self, graph: Graph, target: Node | None) -> None:
        self._notes = graph.notes
        self._edge_of = {use: edge for edge, _ in graph.edges() for use in edge.uses}
        self._masks = target and Masks(target, _ones(target))
        self.of_edges = defaultdict[Edge, list[Any]](list)  # None for a share that is not known.
        self.unknown: set[Node] = set()  # Those with such a share.
        self.stored: set[Node] = set()  # Those with a share from an earlier `backward()`.
        self.blamed: dict[Node, tuple[Node, str]] = {}  # For each gradient that is not finite.

    def gradient(self, node: Node, computed: Any) -> Any:
        return _stored_gradient(node) if node in self.unknown else computed

    def call_rule(self, node: Node, position: int, grad: Any, saved: Saved) -> Any:
        parent, edge, share = node.parents[position], self._edge_of.get((node, position)), None
        assert node.op is not None and parent is not None
        grad = self.gradient(node, grad)
        if grad is not None and not (node.released and _has_dropped(node)):
            try:
                share = (self._masks or Masks(node, grad, ())).call_rule(
                    node, position, grad, saved
                )
                if edge is not None and edge.position is not None:
                    edge.local = _local_derivative(node, position)
            except Exception as error:  # A broken rule is a good reason to look at the graph.
                note = f"The rule of {node.op.name} raised {type(error).__name__}."
                self._notes += [note] if note not in self._notes else []
        if edge is not None:
            self.of_edges[edge].append(None if share is None else unbroadcast(share, parent))
        if node in self.unknown or node in self.stored:
            self.stored.add(parent)
        if share is None:
            self.unknown.add(parent)
            return np.broadcast_to(parent.dtype.type(0), parent.shape)
        if fault := fault_of(share.values if type(share) is Piece else share):
            self.blamed.setdefault(parent, self.blamed.get(node, (node, fault)))
        return share


def _stored_gradient(node: Node) -> Any:
    if node.grad is not None and not isinstance(node.grad, Dropped):
        return node.grad
    owner = owner_of(node)
    return None if owner is None else stored_grad(owner)


def _has_dropped(node: Node) -> bool:
    def dropped(saved: Any) -> bool:
        if type(saved) in (tuple, list):
            return any(map(dropped, saved))
        return isinstance(saved, Dropped)

    return dropped([node.value, *node.args, *node.options.values()])


def _ones(node: Node) -> Any:
    return np.ones(node.shape, node.dtype)


def _whole(share: Any, parent: Any) -> Any:
    return share.whole(parent.shape) if type(share) is Pieces else share


def _local_derivative(node: Node, position: int) -> Numbers | None:
    """Each element's derivative for an elementwise op; otherwise the Jacobian, if it is small."""
    parent = node.parents[position]
    assert node.op is not None and parent is not None

    def share(grad: Any) -> Any:
        return Masks(node, grad, ()).call_rule(node, position, grad, (node.value, node.args))

    if node.op.elementwise:
        return Numbers.of(share(_ones(node)))
    if not (0 < node.size <= _LARGEST_JACOBIAN and parent.size <= _LARGEST_JACOBIAN):
        return None
    units = np.eye(node.size, dtype=node.dtype).reshape(node.size, *node.shape)
    rows = [_whole(unbroadcast(share(unit), parent), parent) for unit in units]
    return Numbers.of(np.reshape(rows, (node.size, parent.size)))
