"""Finding the loops in a graph: equal steps with the same weights, each fed by the one before.

A graph keeps no trace of the code that made it, so a `for`, a `tg.scan` and a cell that is called
again and again all look alike. They show as a period in the sequence of ops.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from ...core.conversion import Array
from .structure import Graph, Vertex, shared_scope

_LONGEST_STEP = 200  # In ops.
_MOST_MULTIPLES = 4  # Of the shortest period. A step of two chains has each op twice, say.
_FEWEST_STEPS, _FEWEST_OPS = 3, 8  # x · x · x · x is better seen whole.


class Feed(NamedTuple):
    """Where the steps get one operand from: the op at `place` in this step or the last one."""

    kind: Literal["this step", "last step", "outside"]
    place: int = 0


class Loop(NamedTuple):
    steps: list[list[Vertex]]  # The ops of each.
    feeds: list[list[Feed]]  # For each op of a step, and each of its operands.

    @property
    def carried(self) -> list[int]:
        """The places of the results that the next step reads."""
        return sorted({x.place for feeds in self.feeds for x in feeds if x.kind == "last step"})

    @property
    def is_recurrent(self) -> bool:
        """Whether something goes on through all the steps, and not just into the next."""
        reads: list[set[int]] = []  # For each op, the last step's results that it depends on.
        for feeds in self.feeds:
            own = {x.place for x in feeds if x.kind == "last step"}
            reads.append(own.union(*[reads[x.place] for x in feeds if x.kind == "this step"]))
        lasting = set(self.carried)
        for _ in self.carried:
            lasting = {place for place in lasting if reads[place] & lasting}
        return bool(lasting)


def find_loops(graph: Graph) -> list[Loop]:
    """Those that cover the most come first, so of two nested loops the outer one is found."""
    ops = [vertex for vertex in graph.vertices if not vertex.is_leaf]
    places = {vertex: place for place, vertex in enumerate(ops)}
    loops, taken, tries = [], np.zeros(len(ops), bool), Counter[tuple[int, int]]()
    for start, stop, period in sorted(_periodic_runs(ops), key=lambda run: run[0] - run[1]):
        tries[start, stop] += 1
        if tries[start, stop] > _MOST_MULTIPLES or taken[start + period : stop - period].any():
            continue
        loop = _best_loop(ops, places, range(start, stop), period, taken)
        if loop and len(loop.steps) * period >= _FEWEST_OPS:
            loops.append(loop)
            first = places[loop.steps[0][0]]
            taken[first : first + len(loop.steps) * period] = True
    return loops


def _best_loop(
    ops: list[Vertex], places: dict[Vertex, int], run: range, period: int, taken: Array
) -> Loop | None:
    """A run does not show where a step begins. Take the most steps, then the fewest states."""
    if not (sample := _loop_at(ops, places, run.start, period, 2)):
        return None
    last_uses: dict[int, int] = {}  # Of the results of one step, counted from its start.
    for user, feeds in enumerate(sample.feeds):
        for kind, place in [feed for feed in feeds if feed.kind != "outside"]:
            use = user + period * (kind == "last step")
            last_uses[place] = max(use, last_uses.get(place, 0))
    states = Counter(at % period for x, use in last_uses.items() for at in range(x + 1, use + 1))

    def count(first: int) -> int:
        steps = (run.stop - first) // period
        return steps - bool(taken[first + (steps - 1) * period : first + steps * period].any())

    # The first step differs in what it reads, so it may begin before the run does.
    starts = [at for at in range(max(run.start - period, 0), run.start + period) if not taken[at]]
    for first in sorted(starts, key=lambda x: (-count(x), states[(x - run.start) % period], -x)):
        loop = _loop_at(ops, places, first, period, count(first))
        if loop and len(loop.steps) >= _FEWEST_STEPS and _ends_between_calls(loop):
            return loop
    return None


def _ends_between_calls(loop: Loop) -> bool:
    first, second, *_, last = loop.steps
    around = shared_scope(first[0].scope, last[-1].scope)
    return shared_scope(first[-1].scope, second[0].scope) == around


def _is_given(vertex: Vertex) -> bool:
    """Whether it is a leaf that a picture must not lose: a weight, or anything with a name."""
    return vertex.is_leaf and (vertex.kind != "constant" or vertex.name is not None)


def _form(vertex: Vertex) -> Hashable:
    modules = [call.path for call in vertex.scope]
    return vertex.op, vertex.title, vertex.shape, len(vertex.inputs), *modules


def _periodic_runs(ops: list[Vertex]) -> Iterator[tuple[int, int, int]]:
    """The start, stop and period of each stretch in which the ops and their weights repeat."""
    known: dict[Hashable, int] = {}
    keys = [(_form(x), *[_is_given(e.source) and e.source for e in x.inputs]) for x in ops]
    kinds = np.array([known.setdefault(key, len(known)) for key in keys])
    for period in range(1, min(_LONGEST_STEP, len(ops) // _FEWEST_STEPS) + 1):
        is_equal = np.concatenate([[False], kinds[period:] == kinds[:-period], [False]])
        starts, stops = np.flatnonzero(np.diff(is_equal)).reshape(-1, 2).T
        is_long = stops - starts >= max(period, _FEWEST_OPS - 2 * period)
        for start, stop in zip(starts[is_long].tolist(), stops[is_long].tolist(), strict=True):
            yield start, stop + period, period


def _loop_at(
    ops: list[Vertex], places: dict[Vertex, int], first: int, period: int, most: int
) -> Loop | None:
    """The loop that begins at this op, with as many steps as are wired alike, up to `most`."""
    steps = [ops[first : first + period]]

    def feeds_of(start: int) -> list[list[Feed]] | None:
        found: list[list[Feed]] = []
        for vertex, model in zip(ops[start : start + period], steps[0], strict=False):
            offsets = [places.get(edge.source, -1) - start for edge in vertex.inputs]
            if _form(vertex) != _form(model) or any(first - start <= x < -period for x in offsets):
                return None
            found.append([_feed(offset, start - first, period) for offset in offsets])
        return found if len(found) == period else None

    feeds = feeds_of(first + period)
    if feeds is None or not (loop := Loop(steps, feeds)).is_recurrent:
        return None
    # The first step gets from outside what the others get from the step before.
    outside = [[Feed("outside") if x.kind == "last step" else x for x in row] for row in feeds]
    if feeds_of(first) != outside:
        return None
    for start in range(first + period, first + most * period, period):
        step = ops[start : start + period]
        if feeds_of(start) != feeds or not _have_the_same_weights(steps[0], step, feeds):
            break
        steps.append(step)
    return loop


def _feed(offset: int, ops_before: int, period: int) -> Feed:
    """For an operand that is `offset` ops after the start of its step."""
    if offset < -ops_before:
        return Feed("outside")
    return Feed("this step" if offset >= 0 else "last step", offset % period)


def _have_the_same_weights(one: list[Vertex], other: list[Vertex], feeds: list[list[Feed]]) -> bool:
    return all(
        a.source is b.source or not (_is_given(a.source) or _is_given(b.source))
        for first, later, row in zip(one, other, feeds, strict=True)
        for a, b, feed in zip(first.inputs, later.inputs, row, strict=True)
        if feed.kind == "outside"
    )
