"""The numbers of a drawing: values, gradients, and each edge's contribution.

This is the backward pass again, with two differences: it changes nothing, and where an earlier
`backward()` has dropped the arrays that a rule needs, it carries on from what that pass left.
"""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from ...core.backward import careful_rule, unbroadcast
from ...core.mode import use_mode
from ...core.node import Node, ancestry
from ...ops.slots import owner_of, stored_grad
from ...support.aliases import Shape
from ...support.inputs.conversion import value_of
from ...support.listeners.hooks import hooks_of
from ...support.memory import KEPT_SIZE, Dropped
from ...support.rules.pieces import Piece, assemble
from ...support.usage import muted
from ..numbers import Numbers
from .origins import fault_of
from .structure import Edge, Graph, Vertex

_LARGEST_JACOBIAN = 6  # Rows, and columns.


class _GradientSum:
    """Contributions to one gradient. It is unknown if any of them is."""

    def __init__(self) -> None:
        self.whole: Any = None
        self.pieces: list[Piece] = []
        self.known = True
        self.stored = False  # Whether any rests on a gradient that an earlier `backward()` left.

    def add(self, share: Any, stored: bool) -> None:
        self.stored |= stored
        if share is None:
            self.known = False
        elif type(share) is Piece:
            self.pieces.append(share)
        else:
            self.whole = share if self.whole is None else self.whole + share

    def total(self, node: Node | None) -> Any:
        if self.known and self.pieces and node is not None:
            self.add(assemble(self.pieces, node.shape), False)
            self.pieces = []
        return self.whole if self.known else None


@np.errstate(all="ignore")
@use_mode(recording=False, observer=None)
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
    shown = defaultdict[Node, list[Vertex]](list)
    for vertex in vertices:
        if vertex.node is not None:
            shown[vertex.node].append(vertex)
    edge_of = {use: edge for edge, _ in graph.edges() for use in edge.uses}
    sums = defaultdict[Node | Edge, _GradientSum](_GradientSum)

    target = graph.target.node if graph.target else None
    nodes = ancestry(*([target] if target else shown))
    if target is not None:
        sums[target].add(np.ones(target.shape, target.dtype), stored=False)
    elif any(n.op for n in nodes) and not any(n.released or n.grad is not None for n in nodes):
        graph.notes.append("For gradients, draw a scalar, or call backward() first.")
        return None
    if any(map(hooks_of, nodes)):  # A drawing changes nothing, and a hook might.
        graph.notes.append("Gradients are worked out without the hooks of Tensors.")

    culprit, blamed = None, dict[Node, tuple[Node, str]]()  # For each gradient that is not finite.
    for node in reversed(nodes):
        arrived = sums.pop(node, _GradientSum())
        grad, stored = arrived.total(node), arrived.stored
        if grad is None or target is None:
            grad, stored = _stored_gradient(node), True
        for vertex in shown.get(node, ()):
            vertex.grad, vertex.grad_is_stored = Numbers.of(grad), stored
        if node.op is None:
            culprit = blamed.get(node, culprit)
        usable = grad is not None and not (node.released and _has_dropped(node))
        for position, parent in enumerate(node.parents):
            if parent is None:
                continue
            edge, share = edge_of.get((node, position)), None
            try:
                share = _share(node, position, grad) if usable else None
                if usable and edge is not None and edge.position is not None:
                    edge.local = _local_derivative(node, position, edge.source.shape)
            except Exception as error:  # A broken rule is a good reason to look at the graph.
                note = f"The rule of {node.op and node.op.name} raised {type(error).__name__}."
                graph.notes += [note] if note not in graph.notes else []
            sums[parent].add(share, stored)
            if fault := fault_of(share.values if type(share) is Piece else share):
                blamed.setdefault(parent, blamed.get(node, (node, fault)))
            if edge is not None:
                sums[edge].add(share, stored)

    for edge, _ in graph.edges():
        if edge in sums:
            user, position = edge.uses[0]
            edge.reached, edge.share = True, Numbers.of(sums[edge].total(user.parents[position]))
    return culprit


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


def _share(node: Node, position: int, grad: Any) -> Any:
    """The contribution that `node` makes to the gradient of its input at `position`."""
    share = careful_rule(node, position, grad, (node.value, node.args))
    return share if type(share) is Piece else unbroadcast(share, node, position)


def _local_derivative(node: Node, position: int, shape: Shape) -> Numbers | None:
    """Each element's derivative for an elementwise op; otherwise the Jacobian, if it is small."""
    assert node.op is not None
    if node.op.elementwise:
        ones = np.ones(node.shape, node.dtype)
        return Numbers.of(careful_rule(node, position, ones, (node.value, node.args)))
    size = math.prod(node.shape)
    if not (0 < size <= _LARGEST_JACOBIAN and math.prod(shape) <= _LARGEST_JACOBIAN):
        return None
    units = np.eye(size, dtype=node.dtype).reshape(size, *node.shape)
    shares = [_share(node, position, unit) for unit in units]
    rows = [assemble([share], shape) if type(share) is Piece else share for share in shares]
    return Numbers.of(np.reshape(rows, (size, math.prod(shape))))
