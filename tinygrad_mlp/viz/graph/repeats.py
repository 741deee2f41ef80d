"""Drawing a repeated block once, with a count."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace

from .costs import mean_cost
from .origins import origin_among
from .structure import Call, Edge, Graph, Origin, Vertex

_LONGEST_PERIOD = 12  # In calls and ops. A block need not be a module: think of Linear, ReLU.

_Part = list[Vertex]
"""The results of one call, or of one op outside any further call."""


def collapse_repeats(graph: Graph, chosen: Callable[[Call], Hashable]) -> Graph:
    """Keep the first of each run of equal blocks, with the rest as twins. It uses `graph` up.

    Blocks are equal only if the user has `chosen` the same for their modules.
    """
    first_of: dict[Vertex, Vertex] = {}
    results = [vertex for vertex in graph.vertices if not vertex.is_leaf]
    _collapse(results, 0, first_of, chosen)

    def shown(vertex: Vertex) -> Vertex:
        return shown(first_of[vertex]) if vertex in first_of else vertex

    for twin in first_of:
        first = shown(twin)
        first.twins.append(replace(twin, inputs=[]))
        first.is_output |= twin.is_output
        first.origin = first.origin or _in_a_repeat(twin)
    vertices = [vertex for vertex in graph.vertices if vertex not in first_of]
    for vertex in vertices:
        vertex.inputs = _redirected(vertex, {e.source: shown(e.source) for e in vertex.inputs})
    used = {edge.source for vertex in vertices for edge in vertex.inputs}
    vertices = [v for v in vertices if v in used or v.kind not in ("parameter", "constant")]
    return Graph(vertices, graph.target, graph.notes)


def _collapse(
    results: list[Vertex],
    depth: int,
    first_of: dict[Vertex, Vertex],
    chosen: Callable[[Call], Hashable],
) -> None:
    """Among `results`, which share their `depth` outermost calls."""
    calls = itertools.groupby(results, lambda v: v.scope[depth] if len(v.scope) > depth else v)
    parts = [list(members) for _, members in calls]
    known: dict[Hashable, int] = {}
    kinds = [known.setdefault(_signature(part, depth, chosen), len(known)) for part in parts]
    start = 0
    while start < len(parts):
        period, count = _longest_run(parts[start:], kinds[start:], depth)
        blocks = [parts[at : at + period] for at in range(start, start + period * count, period)]
        box = _box(blocks, depth) if count > 1 else None
        first = [vertex for part in blocks[0] for vertex in part]
        for block in blocks[1:]:
            _pair(first, [vertex for part in block for vertex in part], first_of)
        for part in blocks[0]:
            if len(part[0].scope) > depth:
                _collapse(part, depth + 1, first_of, chosen)
        if box is not None:
            _put_in(box, first, depth, replaces_a_call=period == 1)
        start += period * count


def _longest_run(parts: list[_Part], kinds: list[int], depth: int) -> tuple[int, int]:
    """The period and count of the equal blocks at the start, if they have a module in them."""
    runs = [(1, 1)]
    for period in range(1, _LONGEST_PERIOD + 1):
        count = 1
        while kinds[count * period : (count + 1) * period] == kinds[:period]:
            count += 1
        if count > 1 and any(len(part[0].scope) > depth for part in parts[:period]):
            runs.append((period, count))
    period, count = max(runs, key=math.prod)
    while count > 1 and not _are_wired_alike(parts, period, count):
        count -= 1
    return period if count > 1 else 1, count


def _signature(part: _Part, depth: int, chosen: Callable[[Call], Hashable]) -> Hashable:
    places = {vertex: place for place, vertex in enumerate(part)}

    def operand(source: Vertex) -> Hashable:
        outside = source.shape, source.kind == "parameter", "frozen" in source.remarks
        return places.get(source, outside)

    def describe(vertex: Vertex) -> Hashable:
        classes = [(call.type_name, chosen(call)) for call in vertex.scope[depth:]]
        return vertex.op, vertex.shape, *classes, *[operand(edge.source) for edge in vertex.inputs]

    owners = [call.path.rpartition(".")[0] for call in part[0].scope[depth : depth + 1]]
    return *owners, *map(describe, part)


def _are_wired_alike(parts: list[_Part], period: int, count: int) -> bool:
    """Whether the blocks read their own results alike, and nothing else but what the first reads.

    A block may also read the blocks before it. One with a further input, as in a U-Net, stays.
    """
    blocks = [[*itertools.chain(*parts[n * period : (n + 1) * period])] for n in range(count)]
    allowed = {*itertools.chain(*blocks), *[e.source for v in blocks[0] for e in v.inputs]}
    wirings = set()
    for block in blocks:
        places = {vertex: place for place, vertex in enumerate(block)}
        sources = [edge.source for vertex in block for edge in vertex.inputs]
        if not all(x in allowed or x.kind in ("parameter", "constant") for x in sources):
            return False
        wirings.add(tuple(map(places.get, sources)))
    return len(wirings) == 1


def _pair(first: list[Vertex], other: list[Vertex], first_of: dict[Vertex, Vertex]) -> None:
    own = {edge.source for vertex in first for edge in vertex.inputs}
    for vertex, twin in zip(first, other, strict=True):
        first_of[twin] = vertex
        for edge, twins in zip(vertex.inputs, twin.inputs, strict=True):
            if twins.source.kind == "parameter" and twins.source not in own:
                first_of.setdefault(twins.source, edge.source)


def _box(blocks: list[list[_Part]], depth: int) -> Call:
    calls = [[p[0].scope[depth] for p in block if len(p[0].scope) > depth] for block in blocks]
    first, last = calls[0][0].path, calls[-1][-1].path
    results = set(itertools.chain(*blocks[0]))
    is_chain = any(e.source in results for part in blocks[1] for v in part for e in v.inputs)
    return replace(
        calls[0][0],
        path=first if first == last else f"{first} to {last}",
        paths=tuple(path for block in calls for call in block for path in call.paths),
        type_name=", ".join(call.type_name for call in calls[0]),
        parameter_count=sum(call.parameter_count for call in calls[0]),
        cost=mean_cost([call.cost for block in calls for call in block if call.cost], len(calls)),
        is_layer=len(blocks[0]) == 1 and calls[0][0].is_layer,
        is_container=len(blocks[0]) > 1 or calls[0][0].is_container,
        repeats=len(blocks),
        arrangement="in turn" if is_chain else "side by side",
        shares_weights=[call.path for call in calls[0]] == [call.path for call in calls[1]],
    )


def _put_in(box: Call, results: list[Vertex], depth: int, *, replaces_a_call: bool) -> None:
    sources = [edge.source for vertex in results for edge in vertex.inputs]
    calls = {vertex.scope[depth] for vertex in results if len(vertex.scope) > depth}
    leaves = [x for x in sources if x.is_leaf and calls.intersection(x.scope[depth : depth + 1])]
    for vertex in {*results, *leaves}:
        vertex.step = None  # It stands for all the steps.
        vertex.scope = (*vertex.scope[:depth], box, *vertex.scope[depth + replaces_a_call :])


def _in_a_repeat(twin: Vertex) -> Origin | None:
    origin = origin_among([twin])
    path = next((call.path for call in reversed(twin.scope) if call.path), None)
    return origin._replace(op=f"{origin.op} of {path}") if origin and twin.op and path else origin


def _redirected(vertex: Vertex, shown: dict[Vertex, Vertex]) -> list[Edge]:
    """Its edges, where those from any repeats of a result have become one, from the first."""
    by_source = defaultdict[Vertex, list[Edge]](list)
    for edge in vertex.inputs:
        by_source[shown[edge.source]].append(edge)
    edges = []
    for source, own in by_source.items():
        if all(edge.source is source for edge in own):
            edges += own
        else:
            edges.append(Edge(source, None, own[-1].uses, len({edge.source for edge in own})))
    return edges
