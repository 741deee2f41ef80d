"""A loop, drawn once or step by step."""

from dataclasses import replace

from .loops import Loop
from .structure import Call, Edge, Graph, Vertex, shared_scope

_FEWEST_OPS_IN_A_ROW = 3  # Shorter steps read better as one chain.


def mark_steps(loops: list[Loop]) -> None:
    """Tell each op which step it is in, so that an unrolled loop gets a row for each."""
    for loop in loops:
        for number, ops in enumerate(loop.steps, 1):
            step = Call("", f"step {number:,}", kind="row")
            for vertex in ops if len(ops) >= _FEWEST_OPS_IN_A_ROW else ():
                vertex.step = step


def rolled(graph: Graph, loops: list[Loop]) -> Graph:
    """A new graph, in which the last step of each loop stands for them all."""
    last_of = {
        vertex: last
        for loop in loops
        for step in loop.steps[:-1]
        for vertex, last in zip(step, loop.steps[-1], strict=True)
    }
    copies = {x: replace(x, step=None) for x in graph.vertices if x not in last_of}
    shown = copies | {vertex: copies[last] for vertex, last in last_of.items()}
    for vertex in copies.values():
        vertex.inputs = _merged(vertex.inputs, shown, last_of)
    states = {loop.steps[-1][0]: _roll(loop, shown, last_of) for loop in loops}
    vertices = [each for x, own in copies.items() for each in (*states.get(x, ()), own)]
    used = {edge.source for vertex in vertices for edge in vertex.inputs}
    vertices = [x for x in vertices if x in used or x.kind != "constant"]
    result = Graph(vertices, graph.target and shown[graph.target], list(graph.notes))
    result.place_leaves()
    return result


def _roll(loop: Loop, shown: dict[Vertex, Vertex], last_of: dict[Vertex, Vertex]) -> list[Vertex]:
    """Wire the copy of the last step to stand for every step. Gives the loop's states."""
    first, *_, previous, last = loop.steps
    around = shared_scope(first[0].scope, last[-1].scope)
    box = Call("", "loop", repeats=len(loop.steps), kind="loop")
    box.arrangement = "with the last step's numbers"
    states = {}
    for place in loop.carried:
        before = previous[place]
        state = states[place] = Vertex("state", before.shape, before.dtype, before.array)
        state.node, state.scope, state.carried = before.node, (*around, box), last[place].serial
        state.title, state.history = (
            "from the step before",
            [step[place].node for step in loop.steps],
        )

    starts: dict[int, list[Edge]] = {place: [] for place in states}
    for place, feeds in enumerate(loop.feeds):
        vertex, own = shown[last[place]], [step[place] for step in loop.steps]
        vertex.scope, vertex.inputs = (*around, box, *vertex.scope[len(around) :]), []
        vertex.is_output = any(each.is_output for each in own)
        for number, each in enumerate(own, 1):
            if each.origin:
                vertex.origin = each.origin._replace(step=number)
        for at, feed in enumerate(feeds):
            edges = [each.inputs[at] for each in own]
            if feed.kind == "outside":
                vertex.inputs += _from_outside(edges, shown, last_of)
            elif feed.kind == "this step":
                vertex.inputs.append(replace(edges[-1], source=shown[edges[-1].source]))
            else:
                vertex.inputs.append(replace(edges[-1], source=states[feed.place]))
                starts[feed.place].append(edges[0])
    for place, edges in starts.items():
        for source in dict.fromkeys(edge.source for edge in edges):
            uses = [use for edge in edges if edge.source is source for use in edge.uses]
            states[place].inputs.append(Edge(shown[source], None, uses))
    return list(states.values())


def _from_outside(
    edges: list[Edge], shown: dict[Vertex, Vertex], last_of: dict[Vertex, Vertex]
) -> list[Edge]:
    """For the same operand of every step: a weight, or something new at each."""
    sources, last = {edge.source for edge in edges}, edges[-1]
    if len(sources) == 1 and last.source not in last_of:
        if last.source.is_leaf and last.source.node:  # Its gradient is not the last step's alone.
            shown[last.source].remarks = [*last.source.remarks, "shared by all steps"]
        return [replace(last, source=shown[last.source], uses=[x for e in edges for x in e.uses])]
    if all(source.kind == "constant" for source in sources):
        shown[last.source].remarks = ["new at each step"]
        return [replace(last, source=shown[last.source])]
    if len({shown[source] for source in sources}) == 1 and last.source not in last_of:
        return [replace(last, source=shown[last.source], count=len(sources))]
    return [replace(edge, position=None) for edge in _merged(edges, shown, last_of)]


def _merged(
    edges: list[Edge], shown: dict[Vertex, Vertex], last_of: dict[Vertex, Vertex]
) -> list[Edge]:
    """Those from earlier steps of a loop become one, which is no longer a plain operand."""
    folded = {shown[edge.source] for edge in edges if edge.source in last_of}
    found = [replace(e, source=shown[e.source]) for e in edges if shown[e.source] not in folded]
    for source in sorted(folded, key=lambda vertex: vertex.serial):
        own = [edge for edge in edges if shown[edge.source] is source]
        found.append(Edge(source, None, own[-1].uses, len({edge.source for edge in own})))
    return found
