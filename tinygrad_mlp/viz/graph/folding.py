"""Making a graph smaller: modules become single vertices, and so does the middle of a long one."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

from ..numbers import counted
from .structure import Call, Edge, Graph, Vertex

_MOST_PARALLEL_EDGES = 4  # More than this between two vertices are drawn as one, with a count.


def fold_modules(graph: Graph, depth: int) -> Graph:
    """Each module call `depth` levels below the model becomes one vertex, with its parameters."""
    members = defaultdict[Call, list[Vertex]](list)
    for vertex in graph.vertices:
        if (call := _call(vertex, depth)) is not None and not vertex.is_leaf:
            members[call].append(vertex)
    inside = {vertex for group in members.values() for vertex in group}
    used_outside = {edge.source for edge, user in graph.edges() if user not in inside}
    used_inside = {edge.source for vertex in inside for edge in vertex.inputs}
    hidden = {v for v in used_inside - used_outside if v.kind in ("parameter", "constant")}

    leaving = {
        e.source for e, user in graph.edges() if _call(e.source, depth) != _call(user, depth)
    }

    merged_into = {}
    for call, group in members.items():
        sources = dict.fromkeys(edge.source for vertex in group for edge in vertex.inputs)
        remarks = [counted(call.parameter_count, "parameter")] if call.parameter_count else []
        others = [v for v in group[:-1] if v in leaving or v.is_output]
        remarks += [f"also gives {v.shape}" for v in others[:3]]
        module = replace(
            group[-1],
            kind="module",
            name=call.path or None,
            title=call.type_name,
            op=None,
            options={},
            scope=group[-1].scope[:depth],
            is_output=any(vertex.is_output for vertex in group),
            remarks=remarks,
            parameters=[source for source in sources if source.kind == "parameter"],
        )
        merged_into.update(dict.fromkeys(group, module))
    return _merge(graph, merged_into, hidden)


def _call(vertex: Vertex, depth: int) -> Call | None:
    return vertex.scope[depth] if len(vertex.scope) > depth else None


def cut(graph: Graph, max_nodes: int) -> Graph:
    """Keep both ends of the graph, and put one vertex in place of what lies between."""
    if max_nodes < 3:
        raise ValueError(f"max_nodes must be at least 3, not {max_nodes}.")
    vertices = graph.vertices
    if len(vertices) <= max_nodes:
        return _merge(graph, {}, set())
    first = (max_nodes - 1) // 2
    middle = vertices[first : len(vertices) - (max_nodes - 1 - first)]
    tally = Counter(v.title or (v.op.name if v.op else v.kind) for v in middle)
    remarks = [f"{count:,} × {name}" for name, count in tally.most_common(4)]
    if rest := sum(count for _, count in tally.most_common()[4:]):
        remarks.append(counted(rest, "other"))
    title = f"{len(middle):,} nodes left out"
    omitted = Vertex("omitted", (), middle[-1].dtype, title=title, remarks=remarks)
    shorter = _merge(graph, dict.fromkeys(middle, omitted), set())
    shorter.notes.append(
        f"{len(middle):,} of {len(vertices):,} nodes are left out. Raise max_nodes to see more."
    )
    return shorter


def _merge(graph: Graph, merged_into: Mapping[Vertex, Vertex], hidden: set[Vertex]) -> Graph:
    """A new graph, with `merged_into[vertex]` in place of `vertex`, and without `hidden`."""
    kept = [vertex for vertex in graph.vertices if vertex not in hidden]
    new_vertex = {vertex: merged_into.get(vertex) or replace(vertex) for vertex in kept}
    bundles = defaultdict[tuple[Vertex, Vertex], list[Edge]](list)
    for edge, user in graph.edges():
        if edge.source not in hidden and new_vertex[edge.source] is not new_vertex[user]:
            bundles[new_vertex[edge.source], new_vertex[user]].append(edge)

    # A folded vertex goes where its last member was: after everything that it reads.
    vertices = list(dict.fromkeys(reversed(new_vertex.values())))[::-1]
    for vertex in vertices:
        vertex.inputs = []
    folded = set(merged_into.values())
    for (source, user), edges in bundles.items():
        if user not in folded and len(edges) <= _MOST_PARALLEL_EDGES:
            user.inputs += [replace(edge, source=source) for edge in edges]
            continue
        by_tensor = defaultdict[Vertex, list[Edge]](list)
        for edge in edges:
            by_tensor[edge.source].append(edge)
        if len(by_tensor) > _MOST_PARALLEL_EDGES:
            user.inputs.append(Edge(source, None, [], sum(edge.count for edge in edges)))
            continue
        for same in by_tensor.values():
            count = 1 if user.kind == "module" else sum(edge.count for edge in same)
            user.inputs.append(Edge(source, None, [use for e in same for use in e.uses], count))
    for vertex in vertices:
        vertex.inputs.sort(key=lambda edge: edge.position or 0)
    target = graph.target
    if target is not None:  # The gradients are still the target's, even if it is merged away.
        target = replace(target, inputs=[]) if target in merged_into else new_vertex[target]
    return Graph(vertices, target, list(graph.notes))
