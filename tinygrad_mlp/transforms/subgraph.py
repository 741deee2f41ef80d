"""The part of a graph that one call has made, and backward passes that stay inside it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.backward import RuleCaller, Saved, call_rule, propagate
from ..core.masks import Masks, reach_of
from ..core.mode import use_mode
from ..core.node import Node, ancestry
from ..core.primitive import Primitive, Rule
from ..ops.kinds import as_tensor
from ..ops.slots import node_of
from .gradients import on_tensors


class Composite(Primitive):
    """An op whose rule runs ops and passes of its own. Observers follow those, not the rule."""

    def __init__(self, rule: Rule, **traits: Any) -> None:
        super().__init__(np.copy, rule, on_complex="conjugated", **traits)


class Subgraph:
    """The `nodes` behind some outputs that are younger than `since`. `sources` are their parents.

    Each list of gradients has None where there is none.
    """

    def __init__(self, outputs: Sequence[Any], since: int) -> None:
        self.outputs = [*map(node_of, outputs)]
        self.nodes = ancestry(*[x for x in self.outputs if x and x.order >= since], since=since)
        parents = [*self.outputs, *[parent for node in self.nodes for parent in node.parents]]
        self.sources = [*{x: None for x in parents if x and x.order < since}]

    def dependencies(self) -> list[frozenset[Node]]:
        """For each output, the sources that it depends on."""
        found: dict[Node | None, frozenset[Node]] = {x: frozenset([x]) for x in self.sources}
        found[None] = frozenset()
        for node in self.nodes:
            found[node] = found[None].union(*[found[parent] for parent in node.parents])
        return [found[output] for output in self.outputs]

    def pull_back(
        self,
        grads: Sequence[Any],
        ends: Sequence[Node | None],
        create_graph: bool = False,
        reached: Sequence[Any] | None = None,
        wrap: Callable[[RuleCaller], RuleCaller] = lambda call: call,
    ) -> list[Any]:
        """The gradients of some sources, from those of the outputs.

        0 × ∞ stays NaN, unless `reached` has the elements of each output that are not cut off.
        """
        root, within = self._root(grads, reached), self._between(ends)
        masks = Masks(root, np.ones(()), within)
        call: RuleCaller = call_rule if reached is None else masks.call_rule
        if create_graph:
            call, grads = on_tensors(masks, call), [x if x is None else as_tensor(x) for x in grads]
        with use_mode(recording=create_graph, inside_transform=True, reached=None):
            return _pass(root, grads, wrap(call), within, ends)

    def reach(self, reached: Sequence[Any], ends: Sequence[Node | None]) -> list[Any]:
        """Nonzero at the elements of some sources that the outputs' reached ones depend on."""

        def call(node: Node, position: int, flags: Any, saved: Saved) -> Any:
            return reach_of(node, position, flags != 0)

        return _pass(self._root(reached, None), reached, call, self._between(ends), ends)

    def _root(self, grads: Sequence[Any], reached: Sequence[Any] | None) -> Node:
        """One node above all the outputs, so that one pass serves them all."""
        parents = [None if grad is None else x for x, grad in zip(self.outputs, grads, strict=True)]

        def reach(root: Node, position: int, _: Any) -> Any:
            return np.ones(parents[position].shape) if reached is None else reached[position]  # type: ignore[union-attr]

        return Node(Primitive(np.sum, reach=reach), np.zeros(()), [], parents, {})

    def _between(self, ends: Sequence[Node | None]) -> set[Node]:
        within = {*filter(None, ends)}
        for node in self.nodes:
            if not within.isdisjoint(node.parents):
                within.add(node)
        return within


def _pass(
    root: Node, grads: Sequence[Any], call: RuleCaller, within: set[Node], ends: Sequence[Any]
) -> list[Any]:
    is_end = {*ends}

    def inside(node: Node, position: int, grad: Any, saved: Saved) -> Any:
        if node is root:
            return grads[position]
        if node in is_end:  # One source was computed from another, which is outside.
            return np.zeros(node.parents[position].shape)  # type: ignore[union-attr]
        return call(node, position, grad, saved)

    found = propagate(root, np.ones(()), inside, within, is_end)
    return [found.get(end) for end in ends]
