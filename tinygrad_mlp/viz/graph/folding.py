"""Making a graph smaller: modules become single vertices, and so does the middle of a long one."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from ..numbers import counted
from .costs import describe_cost
from .notation import op_name
from .origins import origin_among
from .repeats import collapse_repeats
from .structure import Call, Edge, Graph, Vertex

_MOST_PARALLEL_EDGES = 4  # More than this between two vertices are drawn as one, with a count.
_AROUND_AN_ORIGIN = 2  # How many vertices stay on either side of it.
# In rows of the picture. A model of more than the first is folded to at most the second.
_TOO_TALL, _READABLE = 40, 24


class Choice(NamedTuple):
    """Which modules the user wants as single nodes, by their paths."""

    depth: int | None = None
    folded: frozenset[str] = frozenset()
    unfolded: frozenset[str] = frozenset()  # With the modules around them.

    def folds(self, call: Call, level: int) -> bool:
        is_deep = self.depth is not None and level >= self.depth
        is_named = bool(call.paths) and self.folded.issuperset(call.paths)
        return self.unfolded.isdisjoint(call.paths) and (is_deep or is_named)


def fold_to_fit(whole: Graph, choice: Choice, max_nodes: int, *, may_be_tall: bool) -> Graph:
    """`whole`, folded as chosen, and further if it is still too large. It may change `whole`."""

    def is_within(graph: Graph, rows: int) -> bool:
        is_short = may_be_tall or max(graph.heights().values()) < rows
        return is_short and len(graph.vertices) <= max_nodes

    as_asked = whole if choice == Choice() else _fold_modules(whole, choice.folds)
    if all(len(x.modules) < 2 for x in whole.vertices if x.scope) or is_within(as_asked, _TOO_TALL):
        return as_asked

    sizes = Counter(vertex.function for vertex in whole.vertices)
    for vertex in whole.vertices:  # A function of several ops, such as F.interpolate, is a layer.
        if vertex.function is not None and sizes[vertex.function] > 1:
            vertex.scope = (*vertex.scope, vertex.function)
    graph = collapse_repeats(whole, lambda x: (x.path in choice.folded, x.path in choice.unfolded))
    scopes = dict.fromkeys(vertex.modules for vertex in graph.vertices)
    levels = {call: level for scope in scopes for level, call in enumerate(scope)}
    parents = {inner: outer for scope in scopes for outer, inner in itertools.pairwise(scope)}
    may_open = [call for call, level in levels.items() if not choice.folds(call, level)]
    opened = {call for call in may_open if levels[call] == 0 and not call.is_layer}
    opened.update(call for call in levels if choice.unfolded.intersection(call.paths))

    def folded(but: set[Call]) -> Graph:
        return _fold_modules(graph, lambda call, _: call not in but)

    def open_if_they_fit(calls: list[Call]) -> None:
        if calls and is_within(folded(opened.union(calls)), _READABLE):
            opened.update(calls)

    # Level by level, open the containers and one block of each class, whose inside stands for the
    # others'. If room is left at the end, open the rest.
    for shows_all in (False, True):
        for level in range(1, max(levels.values()) + 1):
            calls = [c for c in may_open if levels[c] == level and parents[c] in opened]
            calls = [call for call in calls if call not in opened and not call.is_layer]
            open_if_they_fit([call for call in calls if shows_all or call.is_container])
            firsts = {call.type_name: call for call in reversed(calls) if not call.is_container}
            for call in reversed(firsts.values()):
                if all(call.type_name != other.type_name for other in opened):
                    open_if_they_fit([call])
    result = folded(opened)
    result.notes.append("Modules are folded to fit. Raise max_nodes to see more.")
    return result


def _fold_modules(graph: Graph, is_folded: Callable[[Call, int], bool]) -> Graph:
    """The outermost calls that are folded, given their depth, become one vertex each."""
    calls = {
        vertex: next((c for depth, c in enumerate(vertex.modules) if is_folded(c, depth)), None)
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
        remarks = [call.describe_parameters()] * bool(call.parameter_count) + describe_cost(call)
        if parameters and all("frozen" in parameter.remarks for parameter in parameters):
            remarks.append("frozen")
        if call.path and call.is_layer and call.repeats == 1:
            names = [parameter.name for parameter in parameters if parameter.name]
            # A shared parameter goes by the first path that leads to it.
            remarks += [f"shares {name}" for name in names if not name.startswith(call.path)]
        others = [v for v in group[:-1] if v in leaving or v.is_output]
        remarks += [f"also gives {v.shape}" for v in others[:3]]
        module = replace(
            last,
            kind="module",
            name=call.path or None,
            title=call.title,
            op=None,
            step=last.step if last.step is group[0].step else None,
            history=[],
            options={},
            scope=last.scope[: last.scope.index(call)],
            is_output=any(vertex.is_output for vertex in group),
            remarks=remarks,
            parameters=parameters,
            sole_op=last.op if len(group) == 1 else None,
            origin=origin_among([*group, *[source for source in sources if source in hidden]]),
        )
        merged_into.update(dict.fromkeys(group, module))
    folded = _merge(graph, merged_into, hidden)
    serials = {vertex.serial: module.serial for vertex, module in merged_into.items()}
    for state in [vertex for vertex in folded.vertices if vertex.carried is not None]:
        state.carried = serials.get(state.carried or -1, state.carried)
    return folded


def cut(graph: Graph, max_nodes: int) -> Graph:
    """Keep both ends of the graph, and the origin of any NaN. One vertex stands for each gap."""
    vertices, count = graph.vertices, len(graph.vertices)
    if count <= max_nodes:
        return _merge(graph, {}, set())  # It still bundles parallel edges.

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
    shorter = _merge(graph, merged_into, set())
    shorter.notes.append(
        f"{len(merged_into):,} of {count:,} nodes are left out. Raise max_nodes to see more."
    )
    return shorter


def _omitted(gap: list[Vertex]) -> Vertex:
    tally = Counter(map(op_name, gap))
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
    if target in new_vertex and target not in merged_into:
        target = new_vertex[target]
    elif target is not None:  # It is merged away, but the gradients are still its.
        target = replace(target, array=None, node=None, inputs=[])
    return Graph(vertices, target, list(graph.notes))
