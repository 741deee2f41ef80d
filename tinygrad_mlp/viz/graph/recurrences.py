"""A recurrent layer runs a long sequence as one op. For the picture, it takes its steps again."""

from dataclasses import replace

from ...core.memory import Dropped
from ...core.node import Node
from ...core.tensor import wrap
from ...ops.modes import enable_grad
from .from_tensors import graph_of_tensors
from .structure import Graph, Vertex


def open_recurrences(graph: Graph) -> None:
    """Put the steps of each recurrence before it. It becomes the op that stacks their states."""
    vertices = []
    for vertex in graph.vertices:
        node = vertex.node
        is_recurrence = (
            vertex.op and vertex.op.name == "recurrence" and "stepwise" in vertex.options
        )
        if is_recurrence and node and not any(isinstance(x, Dropped) for x in node.args):
            vertices += _steps_of(vertex, node, graph)
        vertices.append(vertex)
    graph.vertices = vertices


def _steps_of(vertex: Vertex, node: Node, graph: Graph) -> list[Vertex]:
    stand_ins = [Node(None, array, (), (), {}) for array in node.args]
    with enable_grad():
        states = vertex.options["stepwise"](*map(wrap, node.args, stand_ins))
    *steps, last = graph_of_tensors([states], None).vertices
    given = dict(zip(stand_ins, vertex.inputs, strict=True))
    for step in (*steps, last):
        step.scope, step.function = vertex.scope, vertex.function
        for at, edge in enumerate(step.inputs):
            if edge.source.node in given:
                outer = given[edge.source.node]
                uses = edge.uses if outer.uses else []
                step.inputs[at] = replace(edge, source=outer.source, uses=uses)
    assert last.node is not None
    graph.replays[node] = last.node
    vertex.op, vertex.options, vertex.inputs = last.op, last.options, last.inputs
    return [step for step in steps if step.node not in given]
