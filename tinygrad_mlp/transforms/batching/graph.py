"""Gradients through a mapped call.

Inside, the graph is one example's, with batches for values. From outside, each result is one node.
Its rule is a backward pass through the inner graph, mapped in the same way.
"""

from __future__ import annotations

import contextlib
import copy
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...core.backward import Piece, Pieces, RuleCaller, Saved
from ...core.conversion import as_array, value_of
from ...core.masks import Masks
from ...core.memory import Dropped
from ...core.mode import context_variable, current_mode, use_mode
from ...core.node import Node, ancestry, clock
from ...core.passes import differentiate
from ...core.primitive import Primitive
from ...core.tensor import Tensor, wrap
from ...ops import random
from ...ops.errors import NotDifferentiableError
from ...ops.kinds import as_tensor
from ...ops.modes import observing, set_to
from ...ops.slots import node_of
from ...ops.trees import map_leaves
from ..gradients import between, shares_of
from .array import Batched, Level, NeedsLoop, batch_of, is_at
from .fallback import Batcher, Outside
from .products import Product
from .randomness import BatchedStream, Draws

_innermost: Any = context_variable("innermost", None)


def _refuse_gradient(*saved: Any) -> Any:
    raise NotDifferentiableError(
        "inside tg.vmap, a gradient cannot flow back through a mapped argument to what it was "
        "computed from. Differentiate in the argument itself, or outside tg.vmap."
    )


_ENTER = Primitive(_refuse_gradient, _refuse_gradient, name="vmap", on_complex="conjugated")


class Scope:
    """One mapped call. Its Tensors come in through `enter`, and go out through `leave`."""

    def __init__(self, size: int) -> None:
        self.level = Level(size, _innermost.get())
        self.outside = Outside(self.level)
        self.draws: Draws = []
        self.batcher = Batcher(self.level, self.outside)
        # The inner graph is detached, and ends in leaves that stand for these outer nodes.
        self._sources: dict[Node, Node] = {}
        self._stand_ins: dict[Node, Node] = {}
        self._mapped: set[Node] = set()
        self._first_in_rules = sys.maxsize  # The order at which a backward pass was first recorded.

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        level, batcher = self.level, self.batcher
        batcher.around, batcher.stream = current_mode().observers, random.stream.get()
        level.entries += 1
        try:
            with (
                set_to(_innermost, level),
                observing(batcher),
                random.drawing_from(BatchedStream(level, self.draws)),
            ):
                yield
        finally:
            level.entries -= 1
            batcher.around = ()

    def enter(self, batch: Tensor) -> Tensor:
        """One example, for a Tensor that has them along axis 0."""
        data, source = Batched(value_of(batch), self.level), node_of(batch)
        if source is None or not batch.is_recorded:
            return wrap(data, None, batch._tensor_class)  # type: ignore[arg-type]
        node = Node(_ENTER, data, [Dropped(batch.shape, batch.dtype)], [source], {})
        self._sources[node] = source
        self._mapped.add(node)
        return wrap(data, node, batch._tensor_class)  # type: ignore[arg-type]

    def leave(self, example: Any) -> Tensor:
        """All examples of a result, along axis 0."""
        example = as_tensor(example)
        root = node_of(example) if example.is_recorded else None
        if root is not None and self._is_outer(root):
            return np.broadcast_to(example, (self.level.size, *example.shape)).copy()  # type: ignore[return-value]
        data = batch_of(self.level, value_of(example))
        if root is None or not (ends := self._detach_inner(root)):
            return wrap(data, None, example._tensor_class)
        op = Primitive(
            _refuse_gradient,
            _Rule(self, root, ends),
            name="vmap",
            variadic=True,
            on_complex="conjugated",
        )
        parents = [self._sources[end] for end in ends]
        node = Node(op, data, [Dropped(x.shape, x.dtype) for x in parents], parents, {})
        return wrap(data, node, example._tensor_class)

    def _detach_inner(self, root: Node) -> list[Node]:
        """Give the inner graph leaves of its own, and return those that `root` depends on."""
        seen, pending = {root}, [root]
        while pending:
            node = pending.pop()
            if node in self._sources:
                node.op, node.value, node.args, node.parents = None, None, [], ()
            node.parents = [parent and self._inner(parent) for parent in node.parents]
            pending += [x for x in dict.fromkeys(node.parents) if x is not None and x not in seen]
            seen.update(pending)
        return sorted(seen & self._sources.keys(), key=lambda node: node.order)

    def _is_outer(self, node: Node) -> bool:
        """What a rule computes from the inner graph's leaves is inner, even if it is not mapped."""
        if node in self._sources or not self.batcher.is_unmapped(node):
            return False
        recorded = ancestry(node, since=self._first_in_rules)
        return not any(parent in self._sources for x in recorded for parent in x.parents)

    def _inner(self, node: Node) -> Node:
        if not self._is_outer(node):
            return node
        if node not in self._stand_ins:
            leaf = self._stand_ins[node] = Node(None, node, (), (), {})
            leaf.order, self._sources[leaf] = node.order, node
        return self._stand_ins[node]

    def pull_back(self, root: Node, ends: Sequence[Node], grad: Any) -> list[Any]:
        """The gradient of each end's source, given that of the batch. Tensors for a Tensor."""
        known, reached = len(self.level.failures), current_mode().reached
        if reached is None:  # No zero of `grad` is known to be exact.
            reached = np.broadcast_to(True, grad.shape)
        with use_mode(watchers=(), warns=False, reached=None):  # The pass around these reports.
            with contextlib.suppress(NeedsLoop):
                on = self._on_tensors if isinstance(grad, Tensor) else self._on_arrays
                shares = on(root, ends, grad, Batched(reached, self.level))
                if len(self.level.failures) == known:
                    return shares
            del self.level.failures[known:]
            return self._one_by_one(root, ends, grad, reached)

    def _on_arrays(self, root: Node, ends: Sequence[Node], grad: Any, reached: Any) -> list[Any]:
        def summing(caller: RuleCaller) -> RuleCaller:
            def call(node: Node, position: int, grad: Any, saved: Saved) -> Any:
                share, parent = caller(node, position, grad, saved), node.parents[position]
                is_shared = parent in self._sources and parent not in self._mapped
                if parent and is_shared and share is not None:
                    return self._total(share, parent.shape)
                return share

            return call

        within = between(ends, root)
        with self.running():
            seed, masks = Batched(grad, self.level), Masks(root, reached, within)
            grads = differentiate(root, seed, ends, within, summing, masks)
        for end in grads.keys() & self._mapped:
            grads[end] = batch_of(self.level, grads[end])
        return [grads.get(end) for end in ends]

    def _total(self, share: Any, shape: tuple[int, ...]) -> Any:
        """The sum over the examples, if possible without making each one's share."""
        if type(share) is Piece:
            values = batch_of(self.level, share.values)
            if not any(is_at(self.level, x) for x in share.index):
                return share._replace(values=values.sum(axis=0))
            if len(share.index) == 1:  # Rows of a table.
                return share._replace(index=(share.index[0].batch,), values=values)
            share = Pieces([share]).whole(shape)
        return share.total() if type(share) is Product else batch_of(self.level, share).sum(axis=0)

    def _on_tensors(self, root: Node, ends: Sequence[Node], grad: Any, reached: Any) -> list[Any]:
        self._first_in_rules = min(self._first_in_rules, next(clock))
        seed = self.enter(grad)
        with self.running():
            shares = shares_of(root, ends, seed, True, reached)
        pairs = zip(ends, map(self.leave, shares), strict=True)
        return [share if end in self._mapped else share.sum(axis=0) for end, share in pairs]

    def _one_by_one(self, root: Node, ends: Sequence[Node], grad: Any, reached: Any) -> list[Any]:
        """The same, on a copy of the inner graph for each example."""
        is_recorded, nodes, rows = isinstance(grad, Tensor), ancestry(root), []
        for number in range(self.level.size):

            def own(x: Any, number: int = number) -> Any:
                return x.batch[number, ...] if is_at(self.level, x) else x

            copies: dict[Node | None, Any] = {None: None}
            for node in nodes:
                if node in self._sources:
                    source = self._sources[node]
                    whole = wrap(np.broadcast_to(source.dtype.type(0), source.shape), source)
                    with use_mode(recording=True):
                        part = whole[number, ...] if node in self._mapped else whole[...]
                    copies[node] = node_of(part)
                    continue
                new = copies[node] = copy.copy(node)
                new.value, new.args, new.options = map_leaves(
                    own, [node.value, node.args, node.options]
                )
                new.parents = [copies[parent] for parent in node.parents]
                new.order = next(clock)
            seed, targets = grad[number, ...], [copies[end] for end in ends]
            rows.append(shares_of(copies[root], targets, seed, is_recorded, reached[number, ...]))
        shares = [np.stack(column) for column in zip(*rows, strict=True)]
        shares = [
            x if end in self._mapped else x.sum(axis=0) for end, x in zip(ends, shares, strict=True)
        ]
        return shares if is_recorded else list(map(value_of, shares))


class _Rule:
    """The engine asks for one input's share at a time, and one pass finds them all."""

    def __init__(self, scope: Scope, root: Node, ends: list[Node]) -> None:
        self._scope, self._root, self._ends = scope, root, ends
        self._found: tuple[Any, dict[int, Any]] = (None, {})

    def __call__(self, grad: Any, out: Any, position: int, inputs: Any) -> Any:
        given, shares = self._found
        if given is not grad or position not in shares:
            seed = grad if isinstance(grad, Tensor) else as_array(grad)
            try:
                shares = dict(enumerate(self._scope.pull_back(self._root, self._ends, seed)))
            except NotDifferentiableError:  # Perhaps only in an input that nobody asks about.
                return self._scope.pull_back(self._root, [self._ends[position]], seed)[0]
        share = shares.pop(position)
        self._found = (grad, shares) if shares else (None, {})
        return share
