"""A loop, drawn once or step by step."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...core.memory import Dropped
from .loops import Feed, Loop
from .notation import describe_options
from .structure import Call, Edge, Graph, Vertex, shared_scope

_FEWEST_OPS_IN_A_ROW = 3  # Shorter steps read better as one chain.
_CHANGES = "new at each step"


def mark_steps(loops: list[Loop]) -> None:
    """Tell each op which step it is in, so that an unrolled loop gets a row for each."""
    for loop in loops:
        for number, ops in enumerate(loop.steps, 1):
            step = Call("", f"step {number:,}", kind="loop")
            for vertex in ops if len(ops) >= _FEWEST_OPS_IN_A_ROW else ():
                vertex.step = step


def rolled(graph: Graph, loops: list[Loop]) -> Graph:
    """A new graph, in which the last step of each loop stands for them all."""
    # A loop stays whole if the user has asked to see a result from within it.
    loops = [x for x in loops if not any(op.is_output for step in x.steps[:-1] for op in step)]
    return _Roller(graph, loops).result


class _Roller:
    def __init__(self, graph: Graph, loops: list[Loop]) -> None:
        self.step_of = {
            x: n for loop in loops for n, step in enumerate(loop.steps, 1) for x in step
        }
        self.last_of = {
            vertex: last
            for loop in loops
            for step in loop.steps[:-1]
            for vertex, last in zip(step, loop.steps[-1], strict=True)
        }
        copies = {x: replace(x) for x in graph.vertices if x not in self.last_of}
        self.shown = copies | {vertex: copies[last] for vertex, last in self.last_of.items()}
        for vertex in copies.values():
            vertex.inputs = self._redirected(vertex.inputs)
        states = {loop.steps[-1][0]: self._roll(loop) for loop in loops}
        vertices = [each for x, own in copies.items() for each in (*states.get(x, ()), own)]
        used = {edge.source for vertex in vertices for edge in vertex.inputs}
        vertices = [x for x in vertices if x in used or x.kind != "constant"]
        self.result = Graph(vertices, graph.target and self.shown[graph.target], list(graph.notes))
        self.result.place_leaves()

    def _roll(self, loop: Loop) -> list[Vertex]:
        """Wire the copy of the last step to stand for every step. Gives the loop's states."""
        first, *_, last = loop.steps
        around = shared_scope(first[0].scope, last[-1].scope)
        box = Call("", "loop", repeats=len(loop.steps), kind="loop")
        box.arrangement = "with the last step's numbers"
        states = {place: self._state(loop, place, (*around, box)) for place in loop.carried}
        for place, feeds in enumerate(loop.feeds):
            vertex, own = self.shown[last[place]], [step[place] for step in loop.steps]
            vertex.scope, vertex.step = (*around, box, *vertex.scope[len(around) :]), None
            if vertex.options and len({*map(describe_options, own)}) > 1:
                vertex.remarks = [_CHANGES]
            for each in [each for each in own if each.origin]:
                vertex.origin = each.origin and each.origin._replace(step=self.step_of[each])
            vertex.inputs = []
            for at, feed in enumerate(feeds):
                edges = [each.inputs[at] for each in own]
                if feed.kind == "outside":
                    vertex.inputs += self._from_outside(edges)
                else:
                    inner = states[feed.place] if feed.kind == "last step" else None
                    source = inner or self.shown[edges[-1].source]
                    vertex.inputs.append(replace(edges[-1], source=source))
        return list(states.values())

    def _state(self, loop: Loop, place: int, scope: tuple[Call, ...]) -> Vertex:
        """What each step gets from the one before, and the first from outside."""
        before, carried = loop.steps[-2][place], Feed("last step", place)
        state = Vertex("state", before.shape, before.dtype, before.array, before.node, scope=scope)
        state.title, state.carried = "from the step before", loop.steps[-1][place].serial
        starts = [
            edge
            for vertex, feeds in zip(loop.steps[0], loop.feeds, strict=True)
            for edge, feed in zip(vertex.inputs, feeds, strict=True)
            if feed == carried
        ]
        for source in dict.fromkeys(edge.source for edge in starts):
            uses = [use for edge in starts if edge.source is source for use in edge.uses]
            state.inputs += self._redirected([Edge(source, None, uses)])
        state.history = [starts[0].source.node, *[step[place].node for step in loop.steps[:-1]]]
        return state

    def _from_outside(self, edges: list[Edge]) -> list[Edge]:
        """For the same operand of every step: a weight, or something new at each."""
        sources, last = {edge.source for edge in edges}, edges[-1]
        shown = self.shown[last.source]
        if len(sources) == 1:
            if shown.is_leaf and shown.node:  # Its gradient is not the last step's alone.
                shown.remarks = [*last.source.remarks, "shared by all steps"]
            return self._redirected([replace(last, uses=[x for e in edges for x in e.uses])])
        if all(source.kind == "constant" for source in sources):
            if not all(_are_equal(source.array, shown.array) for source in sources):
                shown.remarks = [_CHANGES]
            return [replace(last, source=shown)]
        if {self.shown[source] for source in sources} == {
            shown
        } and last.source not in self.last_of:
            return [replace(last, source=shown, count=len(sources))]  # From another loop, in step.
        return [replace(edge, position=None) for edge in self._redirected(edges)]

    def _redirected(self, edges: list[Edge]) -> list[Edge]:
        """An edge from an earlier step of a loop says so, and is no longer a plain operand."""
        earlier = dict.fromkeys(self.shown[e.source] for e in edges if e.source in self.last_of)
        found = [replace(e, source=x) for e in edges if (x := self.shown[e.source]) not in earlier]
        for source in earlier:
            own = [edge for edge in edges if self.shown[edge.source] is source]
            steps = list(dict.fromkeys(self.step_of[edge.source] for edge in own))
            found.append(Edge(source, None, own[-1].uses, len(steps), steps=steps))
        return found


def _are_equal(a: Any, b: Any) -> bool:
    """But for rounding, as are the gaps of a `linspace`."""
    if isinstance(a, Dropped) or isinstance(b, Dropped) or np.shape(a) != np.shape(b):
        return False
    return bool(np.allclose(a, b, rtol=1e-12, atol=0))
