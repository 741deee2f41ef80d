"""Forks: dots at which one line splits, for a tensor that has several uses in a module's box.

Graphviz takes a long edge round any box that does not hold both its ends. So the tensor enters the
box once and forks inside it, which keeps a skip connection within its residual block.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ..graph.structure import Call, Edge, Graph, Vertex, shared_scope

_Use = tuple[Edge, Vertex]


@dataclass(eq=False)
class Fork:
    source: Vertex | Fork
    scope: tuple[Call, ...]
    edges: list[Edge]  # Those that pass through it.


def forks(graph: Graph) -> list[Fork]:
    """The forks, each before those that it feeds."""
    uses = defaultdict[Vertex, list[_Use]](list)
    for edge, user in graph.edges():
        if not edge.is_tagged:
            uses[edge.source].append((edge, user))
    return [fork for source, own in uses.items() for fork in _forks_after(source, own)]


def _forks_after(source: Vertex | Fork, uses: list[_Use]) -> Iterator[Fork]:
    by_box = defaultdict[Call, list[_Use]](list)
    for edge, user in uses:
        if entered := user.scope[len(shared_scope(source.scope, user.scope)) :]:
            by_box[entered[0]].append((edge, user))
    for inside in by_box.values():
        edges, users = zip(*inside, strict=True)
        if len(set(users)) > 1:
            fork = Fork(source, shared_scope(*[user.scope for user in users]), list(edges))
            yield fork
            yield from _forks_after(fork, inside)
