"""Laying a graph out in rows: one for each step of a loop, or as many as fit a slide.

Each row is a box, and an edge from another row comes from a tag. So Graphviz lays each out alone,
and stacks them. When the direction is "TB" or "BT", they are columns.
"""

import functools
import itertools
import math
from collections import Counter, defaultdict

from ..graph.structure import Call, Edge, Graph, Vertex
from .routing import lines_into


def rows_of_steps(graph: Graph) -> dict[Vertex, Call]:
    """A row for each step, and one for each stretch of ops between loops."""
    ops = [vertex for vertex in graph.vertices if not vertex.is_leaf]
    rows: dict[Vertex, Call] = {}
    for step, members in itertools.groupby(ops, lambda vertex: vertex.step):
        row = Call("", step.title if step else "", kind="row", number=len(rows))
        rows |= dict.fromkeys(members, row)
    return rows if any(vertex.step for vertex in ops) else {}


def rows_of_equal_length(graph: Graph, count: int) -> dict[Vertex, Call]:
    """Up to `count` rows. Each cut is made where few tensors cross it."""
    if (steps := rows_of_steps(graph)) and count <= len({*steps.values()}):
        return _several_steps_to_a_row(steps, count)
    heights, loops = _heights(graph)
    length = max(heights.values(), default=0) + 1
    if (count := min(count, length)) < 2:
        return {}
    lowest_use = dict(heights)
    for edge, user in graph.edges():
        if edge.source in heights:
            lowest_use[edge.source] = min(lowest_use[edge.source], heights[user])
    crossing = Counter(at for x, top in heights.items() for at in range(lowest_use[x], top))
    for span in loops:  # A loop is best kept in one row.
        crossing.update(dict.fromkeys(span, len(heights)))
    slack = length // count // 3
    cuts = []  # Each is the height of a row's first ops.
    for middle in [round(length * row / count) - 1 for row in range(1, count)]:
        near = range(middle - slack, middle + slack + 1)
        cuts.append(min(near, key=lambda at: (crossing[at], abs(at - middle))))
    rows = [Call("", "", kind="row", number=number) for number in range(count)]
    return {vertex: rows[sum(height <= at for at in cuts)] for vertex, height in heights.items()}


def _heights(graph: Graph) -> tuple[dict[Vertex, int], list[range]]:
    """As `Graph.heights`, with all of a loop before any op that reads it. Then each loop's span."""
    heights = {vertex: 0 for vertex in graph.vertices if not vertex.is_leaf}
    spans = []
    loop_of = {x: next((call for call in x.scope if call.kind == "loop"), None) for x in heights}
    for loop, members in itertools.groupby(reversed(loop_of), loop_of.get):
        ops = list(members)
        floor = max(heights[vertex] for vertex in ops) if loop else 0
        for user in ops:
            heights[user] = max(heights[user], floor)
            for source in [edge.source for edge in user.inputs if edge.source in heights]:
                heights[source] = max(heights[source], heights[user] + 1)
        spans += [range(floor, max(heights[vertex] for vertex in ops))] if loop else []
    return heights, spans


def _several_steps_to_a_row(steps: dict[Vertex, Call], count: int) -> dict[Vertex, Call]:
    places = {step: place for place, step in enumerate(dict.fromkeys(steps.values()))}
    rows = [Call("", "", kind="row", number=number) for number in range(count)]
    size = math.ceil(len(places) / count)
    return {vertex: rows[places[step] // size] for vertex, step in steps.items()}


def put_in_rows(graph: Graph, rows: dict[Vertex, Call]) -> None:
    """Box the ops, each leaf with its first user. Tag the edges that leave a row."""
    rows = dict(rows)
    steps: dict[Vertex, Call | None] = {}  # The first that reads each leaf.
    for edge, user in graph.edges():
        rows.setdefault(edge.source, rows[user])
    for edge, user in graph.edges():
        is_later = edge.source.is_leaf and steps.setdefault(edge.source, user.step) is not user.step
        edge.is_tagged = is_later or rows[edge.source] is not rows[user]
    first = next(iter(rows.values()))
    starts: dict[Call, Call] = {}  # The row in which each loop begins.
    continued = functools.cache(lambda call, row: Call("", "the same loop", kind="loop"))
    for vertex in graph.vertices:
        row = rows.get(vertex, first)
        boxes = [vertex.step] if vertex.step and not (row.title or vertex.scope) else []
        for call in vertex.scope:
            is_continued = call.kind == "loop" and starts.setdefault(call, row) is not row
            boxes.append(continued(call, row) if is_continued else call)
        vertex.scope = (row, *boxes)


def exits_of(graph: Graph) -> dict[Vertex, list[Edge]]:
    """The results that another row reads, with those edges. Each ends in a tag of its own."""
    exits = defaultdict[Vertex, list[Edge]](list)
    has_rows = any(call.kind == "row" for call in graph.vertices[0].scope)
    for user in graph.vertices if has_rows else ():
        for edge, *others in lines_into(user):  # Not for a line that stands for a crowd.
            if edge.source.scope[0] is not user.scope[0] and not (edge.source.is_leaf or others):
                exits[edge.source].append(edge)
    return exits
