"""The numbers of a drawing: values, gradients, and each edge's contribution.

They come from a backward pass that changes nothing. Where an earlier `backward()` has dropped the
arrays that a rule needs, it carries on from the gradients which that pass stored.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.backward import Piece, Pieces, Saved, add, propagate, unbroadcast
from ...core.conversion import value_of
from ...core.masks import Masks
from ...core.memory import KEPT_SIZE, Dropped, shrink
from ...core.node import Node, ancestry
from ...core.passes import hooks_of
from ...ops.outputs import LAYOUT
from ...ops.slots import owner_of, stored_grad
from ...ops.trees import leaves
from ..numbers import Numbers
from .origins import fault_of
from .structure import Edge, Graph

_LARGEST_JACOBIAN = 6  # Rows, and columns.


class Gradients:
    """Those of the graph's target. Without a target, those that `backward()` has stored."""

    def __init__(self, graph: Graph) -> None:
        target = graph.target.node if graph.target else None
        nodes = ancestry(*([target] if target else [x.node for x in graph.vertices if x.node]))
        self.notes: list[str] = []
        self._in_pass = set(nodes)
        self.from_stored: set[Node] = set()  # Nodes whose gradients rest on stored ones.
        self._unknown: set[Node] = set()  # Those with a share that cannot be worked out.
        self._computed: dict[Node, Any] = {}
        self._blamed: dict[Node, tuple[Node, str]] = {}
        self._masks = target and Masks(target, np.ones(target.shape, target.dtype))
        if any(map(hooks_of, nodes)):  # A drawing changes nothing, and a hook might.
            self.notes.append("Gradients are worked out without the hooks of Tensors.")

        if target is not None:
            seed = np.ones(target.shape, target.dtype)
            self._computed = propagate(target, seed, self._call_rule, through_released=True)
        elif all(x.grad is None and not x.released for x in nodes) and any(x.op for x in nodes):
            self.notes = ["For gradients, draw a real scalar, or call backward() first."]
        else:
            self._unknown, self.from_stored = set(nodes), set(nodes)
            for node in reversed(nodes):
                for position in [at for at, parent in enumerate(node.parents) if parent]:
                    self._call_rule(node, position, None, (node.value, node.args))
        for node, last in graph.replays.items():
            if (grad := self.of(node)) is not None:
                self._computed |= propagate(last, grad)
                self.from_stored.update(ancestry(last) if node in self.from_stored else ())
        blamed = [self._blamed[x] for x in nodes if x.op is None and x in self._blamed]
        self.culprit = blamed[0] if blamed else None
        """If a leaf's gradient is not finite: the node whose rule began that, and the fault."""

    def of(self, node: Node) -> Any:
        """None if it is not known."""
        return _stored_gradient(node) if node in self._unknown else self._computed.get(node)

    def measure_edge(self, edge: Edge, digits: int | None) -> None:
        uses = [(x, at) for x, at in edge.uses if x in self._computed or x in self._unknown]
        if not uses:
            return
        edge.reached, total = True, None
        for node, position in uses:
            if (share := self._share(node, position, self.of(node))) is None:
                return
            parent: Any = node.parents[position]
            total = add(total, unbroadcast(share, parent))
        edge.share = Numbers.of(_whole(total, parent), digits)
        if edge.position is not None and uses[-1] == edge.uses[-1]:
            edge.local = Numbers.of(_local_derivative(node, position), digits)

    def _call_rule(self, node: Node, position: int, grad: Any, saved: Saved) -> Any:
        parent: Any = node.parents[position]
        grad = self.of(node) if node in self._unknown else grad
        share = self._share(node, position, grad)
        if share is None or node in self.from_stored:
            self.from_stored.add(parent)
        if share is None:
            self._unknown.add(parent)
            return np.broadcast_to(parent.dtype.type(0), parent.shape)
        fault = fault_of(share.values if type(share) is Piece else share)
        if fault and (node in self._blamed or not fault_of(grad)):  # Else a stored one brought it.
            self._blamed.setdefault(parent, self._blamed.get(node, (node, fault)))
        return share

    def _share(self, node: Node, position: int, grad: Any) -> Any:
        """What the node's rule makes of `grad`, or None if it cannot run."""
        assert node.op is not None
        saved = leaves([node.value, node.args, node.options]) if node.released else ()
        if grad is None or any(isinstance(array, Dropped) for array in saved):
            return None
        masks = self._masks if self._masks and node in self._in_pass else Masks(node, grad, ())
        try:
            return masks.call_rule(node, position, grad, (node.value, node.args))
        except Exception as error:  # A broken rule is a good reason to look at the graph.
            self.notes.append(f"The rule of {node.op.name} raised {type(error).__name__}.")
            return None


def measure(graphs: Sequence[Graph], gradients: Gradients | None, digits: int | None) -> None:
    """Fill in the numbers, then let go of the recorded graph and its arrays."""
    for graph in graphs:
        if gradients is not None:
            _measure_gradients(graph, gradients, digits)
        _measure_values(graph, digits)
    for vertex in [each for x in graphs for first in x.vertices for each in first.measured()]:
        vertex.array, vertex.node, vertex.history = None, None, []
        vertex.options = {key: shrink(x) for key, x in vertex.options.items() if key != LAYOUT}
        for edge in vertex.inputs:
            edge.uses = []


def _measure_gradients(graph: Graph, gradients: Gradients, digits: int | None) -> None:
    for vertex in [each for first in graph.vertices for each in first.measured()]:
        vertex.grad = Numbers.of(gradients.of(vertex.node), digits) if vertex.node else None
        vertex.grad_is_stored = vertex.node in gradients.from_stored
        history = [gradients.of(node) if node else None for node in vertex.history]
        vertex.peaks = [None if x is None else float(np.abs(x).max(initial=0)) for x in history]
    for edge, _ in graph.edges():
        gradients.measure_edge(edge, digits)
    graph.notes += dict.fromkeys(gradients.notes)
    graph.why_missing = " ".join(dict.fromkeys(gradients.notes))


def _measure_values(graph: Graph, digits: int | None) -> None:
    dropped = any(isinstance(vertex.array, Dropped) for vertex in graph.vertices)
    if dropped and any(vertex.node and vertex.node.released for vertex in graph.vertices):
        graph.why_missing = (
            f"backward() has dropped the arrays of over {KEPT_SIZE} elements.\n"
            "To see them, draw before it, or pass it retain_graph=True."
        )
    elif dropped:
        graph.why_missing = (
            "The graph has dropped large arrays that no derivative needs.\n"
            "To see them, draw it for a smaller input."
        )
    graph.notes += [graph.why_missing] * dropped
    for vertex in graph.vertices:
        owner = owner_of(vertex.node) if vertex.node else None
        if isinstance(vertex.array, Dropped) and owner is not None:
            vertex.array, vertex.value_is_stored = value_of(owner), True
        vertex.value = Numbers.of(vertex.array, digits)


def _stored_gradient(node: Node) -> Any:
    if node.grad is not None and not isinstance(node.grad, Dropped):
        return node.grad
    owner = owner_of(node)
    return None if owner is None else stored_grad(owner)


def _whole(share: Any, parent: Node) -> Any:
    return share.whole(parent.shape) if type(share) is Pieces else share


def _local_derivative(node: Node, position: int) -> Any:
    """Each element's derivative for an elementwise op; otherwise the Jacobian, if it is small."""
    parent = node.parents[position]
    assert node.op is not None and parent is not None

    def share(grad: Any) -> Any:
        return Masks(node, grad, ()).call_rule(node, position, grad, (node.value, node.args))

    try:
        if node.op.elementwise:
            local = share(np.ones(node.shape, node.dtype))
            return np.conj(local) if node.dtype.kind == "c" else local
        if not (0 < node.size <= _LARGEST_JACOBIAN and parent.size <= _LARGEST_JACOBIAN):
            return None
        units = np.eye(node.size, dtype=node.dtype).reshape(node.size, *node.shape)
        rows = [_whole(unbroadcast(share(unit), parent), parent) for unit in units]
    except Exception:  # A user's rule may refuse gradients that no real pass gives it.
        return None
    return np.reshape(rows, (node.size, parent.size))
