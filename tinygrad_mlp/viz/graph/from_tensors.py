"""From recorded Tensors to the graph that is drawn."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ... import nn
from ...core.conversion import value_of
from ...core.memory import Dropped
from ...core.node import Node, ancestry
from ...core.tensor import Tensor
from ...ops.restoring import restore
from ...ops.slots import node_of, owner_of
from .structure import Graph, Vertex, constant, is_drawable, operand_edge


def graph_of_tensors(outputs: Sequence[Tensor], model: nn.Module | None) -> Graph:
    """`outputs` and all that they were computed from. Each leaf comes just before its first use."""
    parameters = [] if model is None else list(model.named_parameters())
    names = {node_of(p) or id(value_of(p)): name for name, p in parameters}
    vertices: dict[Hashable, Vertex] = {}

    def leaf(node: Node, array: Any) -> Vertex:
        if node not in vertices:
            is_parameter = node in names or isinstance(owner_of(node), nn.Parameter)
            kind: Any = "parameter" if is_parameter else "input"
            name = names.get(node, node.name or None)
            vertices[node] = Vertex(kind, node.shape, node.dtype, array, node, name)
        return vertices[node]

    def constant_leaf(array: Any, name: str | None, use: Hashable) -> Vertex:
        # Equal literals, or dropped arrays of one shape, are one object but not one tensor.
        is_anonymous = name is None and isinstance(array, int | float | complex | Dropped)
        key = use if is_anonymous else (id(array), name)
        if key not in vertices:
            vertices[key] = constant(array, names.get(id(array), name))
            if id(array) in names:
                vertices[key].kind, vertices[key].remarks = "parameter", ["frozen"]
        return vertices[key]

    nodes = ancestry(*filter(None, map(node_of, outputs)))
    restore(nodes)
    for node in nodes:
        if node.op is None:
            continue
        vertex = Vertex(
            "op", node.shape, node.dtype, node.value, node, node.name, node.op, node.options
        )
        for position, (parent, array) in enumerate(zip(node.parents, node.args, strict=True)):
            if parent is not None:
                source = leaf(parent, array)
            elif is_drawable(array):
                name = (node.constant_names or {}).get(position) or None
                source = constant_leaf(array, name, (node, position))
            else:
                continue
            if source.is_leaf and _differ(source.array, array):
                source.was_updated = True
            vertex.inputs.append(operand_edge(source, node, position))
        vertices[node] = vertex

    results = []
    for output in outputs:
        if (root := node_of(output)) is None:
            result = constant_leaf(value_of(output), output.name, None)
        else:
            result = leaf(root, value_of(output))
        if isinstance(result.array, Dropped) and not result.is_leaf:
            result.array = value_of(output)
        result.is_output = not result.is_leaf
        results.append(result)

    graph = Graph(list(vertices.values()), next(filter(_can_be_target, results), None))
    if not any(output.requires_grad for output in outputs):
        graph.notes.append("No ops were recorded: that takes an input with requires_grad=True.")
    return graph


def _differ(first: Any, later: Any) -> bool:
    if first is later or isinstance(first, Dropped) or isinstance(later, Dropped):
        return False
    return not np.array_equal(first, later, equal_nan=True)


def _can_be_target(vertex: Vertex) -> bool:
    """Whether it is one real number, and no `backward()` has given it a gradient other than 1."""
    node = vertex.node
    if node is None or node.op is None or any(size != 1 for size in node.shape):
        return False
    return node.dtype.kind != "c" and (node.grad is None or bool(node.grad == 1))
