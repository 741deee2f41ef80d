"""Making a graph smaller: modules become single vertices, and so does the middle of a long one."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

from ..numbers import counted
from .structure import Call, Edge, Graph, Origin, Vertex

_MOST_PARALLEL_EDGES = 4  # More than this between two vertices are drawn as one, with a count.
_AROUND_AN_ORIGIN = 2  # How many vertices stay on either side of it.


def fold_modules(graph: Graph, is_folded: Callable[[Call, int], bool]) -> Graph:
    """The outermost calls that are folded, given their depth, become one vertex each."""
    calls = {
        vertex: next((c for depth, c in enumerate(vertex.scope) if is_folded(c, depth)), None)
        for vertex in graph.vertices
    }
    members = defaultdict[Call, list[Vertex]](list)
    for vertex, call in calls.items():
        if call is not None and not vertex.is_leaf:
            members[call].append(vertex)
    inside = {vertex for group in members.values() for vertex in group}
    used_outside = {edge.source for edge, user in graph.edges() if user not in inside}
    used_inside = {edge.source for vertex in inside for edge in vertex.inputs}
    hidden = {v for v in used_inside - used_outside if v.kind in ("parameter", "constant")}
    leaving = {edge.source for edge, user in graph.edges() if calls[edge.source] != calls[user]}

    merged_into = {}
    for call, group in members.items():
        last = group[-1]
        sources = dict.fromkeys(edge.source for vertex in group for edge in vertex.inputs)
        parameters = [source for source in sources if source.kind == "parameter"]
        remarks = [call.describe_parameters()] * bool(call.parameter_count)
        if parameters and all("frozen" in parameter.remarks for parameter in parameters):
            remarks.append("frozen")
        for parameter in parameters:  # It goes by the first path that leads to it.
            if (
                call.path
                and call.is_layer
                and call.repeats == 1
                and parameter.name
                and not parameter.name.startswith(call.path)
            ):
                remarks.append(f"shares {parameter.name}")
        others = [v for v in group[:-1] if v in leaving or v.is_output]
        remarks += [f"also gives {v.shape}" for v in others[:3]]
        module = replace(
            last,
            kind="module",
            name=call.path or None,
            title=call.type_name + f" × {call.repeats:,}" * (call.repeats > 1),
            op=None,
            options={},
            scope=last.scope[: last.scope.index(call)],
            is_output=any(vertex.is_output for vertex in group),
            remarks=remarks,
            parameters=parameters,
            sole_op=last.op if len(group) == 1 else None,
            origin=origin_among([*group, *[source for source in sources if source in hidden]]),
        )
        merged_into.update(dict.fromkeys(group, module))
    return merge(graph, merged_into, hidden)


def origin_among(vertices: list[Vertex]) -> Origin | None:
    """With a leaf's name as its op, since the vertex that stands for them all is not that leaf."""
    for vertex in vertices:
        if vertex.origin is not None:
            return vertex.origin._replace(op=vertex.origin.op or vertex.name)
    return None


def cut(graph: Graph, max_nodes: int) -> Graph:
    """Keep both ends of the graph, and the origin of any NaN. One vertex stands for each gap."""
    vertices, count = graph.vertices, len(graph.vertices)
    if count <= max_nodes:
        return merge(graph, {}, set())

    def ends(room: int) -> set[int]:
        return {*range(room // 2), *range(count - (room - room // 2), count)}

    kept = ends(max_nodes - 1)
    origin = next((index for index, vertex in enumerate(vertices) if vertex.origin), None)
    if origin is not None and origin not in kept and max_nodes >= 2 * _AROUND_AN_ORIGIN + 5:
        around = range(origin - _AROUND_AN_ORIGIN, origin + _AROUND_AN_ORIGIN + 1)
        kept = ends(max_nodes - 2 - len(around)).union(around)
    merged_into = {}
    for is_kept, indices in itertools.groupby(range(count), kept.__contains__):
        if not is_kept:
            gap = [vertices[index] for index in indices]
            merged_into.update(dict.fromkeys(gap, _omitted(gap)))
    shorter = merge(graph, merged_into, set())
    shorter.notes.append(
        f"{len(merged_into):,} of {count:,} nodes are left out. Raise max_nodes to see more."
    )
    return shorter


def _omitted(gap: list[Vertex]) -> Vertex:
    tally = Counter(v.title or (v.op.name if v.op else v.kind) for v in gap)
    remarks = [f"{count:,} × {name}" for name, count in tally.most_common(4)]
    if rest := sum(count for _, count in tally.most_common()[4:]):
        remarks.append(counted(rest, "other"))
    title = f"{counted(len(gap), 'node')} left out"
    omitted = Vertex("omitted", (), gap[-1].dtype, title=title, remarks=remarks)
    found = [p for vertex in gap for p in (vertex, *vertex.parameters) if _may_be_trained(p)]
    omitted.parameters, omitted.origin = list(dict.fromkeys(found)), origin_among(gap)
    return omitted


def _may_be_trained(vertex: Vertex) -> bool:
    """A weight may also be a plain Tensor, with a name and `requires_grad`."""
    is_named_input = vertex.kind == "input" and bool(vertex.name)
    return vertex.kind == "parameter" or (is_named_input and vertex.node is not None)


def merge(graph: Graph, merged_into: Mapping[Vertex, Vertex], hidden: set[Vertex]) -> Graph:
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
        vertex.parameters = [*map(_detached, vertex.parameters)]
        vertex.twins = [*map(_detached, vertex.twins)]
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
        is_shown = target in new_vertex and target not in merged_into
        target = new_vertex[target] if is_shown else _detached(target)
    return Graph(vertices, target, list(graph.notes))


def _detached(vertex: Vertex) -> Vertex:
    """A copy without edges, which can be measured without a change to the graph it came from."""
    return replace(vertex, inputs=[], twins=[*map(_detached, vertex.twins)])
