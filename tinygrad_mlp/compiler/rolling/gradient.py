"""A rolled loop in the graph. Its rule is a loop over the same rows, in the opposite order.

Each step of that calls the forward step again, from the carry that it had, and passes the gradients
back through the ops of that call. It is a `Loop` like any other, so it is rolled in turn, and on
Tensors it can be differentiated again.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...core.backward import Piece
from ...core.conversion import as_array, value_of
from ...core.memory import Dropped
from ...core.mode import current_mode, use_mode
from ...core.node import Node, clock
from ...core.tensor import Tensor, wrap
from ...ops.common import is_python_number
from ...ops.errors import NotDifferentiableError
from ...ops.kinds import as_kind, kind_of
from ...ops.slots import node_of
from ...transforms.loops.states import as_variable
from ...transforms.loops.stepping import Leaves, Loop, own, run_loop
from ...transforms.subgraph import Composite, Subgraph
from .closure import Closure
from .lookups import Lookups

Use = int | Node
"""A recorded input of a step: by its position among the carry and rows, or else a source."""


class Gradients:
    """The gradient of a loop's node: that of each of its results, by position, where there is one.

    It has just the operations that `core.masks` applies to a gradient.
    """

    def __init__(self, parts: dict[int, Any]) -> None:
        self.parts = parts
        # The engine asks for one input's share at a time, and one loop finds them all.
        self.found: dict[Any, Any] = {}

    @classmethod
    def gather(cls, *grads: Any, indices: tuple[int, ...], shape: Any) -> Gradients:
        return cls(dict(zip(indices, grads, strict=True)))

    @functools.cached_property
    def _nonzero(self) -> Gradients:
        return Gradients({at: value_of(part) != 0 for at, part in self.parts.items()})

    def __ne__(self, zero: object) -> Any:
        return self._nonzero

    def __or__(self, other: Gradients) -> Gradients:
        if self not in other.found:
            other.found[self] = Gradients({at: x | other.parts[at] for at, x in self.parts.items()})
        return other.found[self]  # type: ignore[no-any-return]

    def __mul__(self, one: int) -> Gradients:
        return self

    def astype(self, dtype: Any) -> Gradients:
        return self


def _result_op(position: int, name: str) -> Composite:
    def rule(grad: Any, *saved: Any) -> Piece:
        return Piece(Gradients.gather, position, grad)

    return Composite(rule, name=name)


@dataclasses.dataclass
class RolledLoop:
    """Its inputs, in order: the first carry, `xs`, and the `sources` that the step closes over."""

    loop: Loop
    first: Leaves
    xs: Leaves
    sources: list[Node]
    closure: Closure
    carries: Leaves  # The stack of each step's carry.
    examples: Leaves  # Of one step's carry and rows.
    uses: list[set[Use]]  # For each output of a step.

    def record(self, results: Leaves, is_recorded: list[bool]) -> Leaves:
        """The results, with nodes for those that are recorded."""
        parents = [*map(node_of, (*self.first, *self.xs)), *self.sources]
        op = Composite(self._rule, name=self.loop.name, variadic=True, reach=self._reach)
        args = [x and Dropped(x.shape, x.dtype) for x in parents]
        whole, recorded = Node(op, np.zeros(1), args, parents, {}), []
        for at, (x, flag) in enumerate(zip(results, is_recorded, strict=True)):
            if flag:
                node = Node(
                    _result_op(at, self.loop.name),
                    as_array(value_of(x)),
                    [whole.value],
                    [whole],
                    {},
                )
                x = wrap(node.value, node, kind_of([x]))
            recorded.append(x)
        return recorded

    def inputs_behind(self, results: Iterable[int]) -> set[Use]:
        """Those that these results depend on. As in eager code, the others get no gradient."""
        found, pending = set[Use](), [*results]
        while pending:
            new = self.uses[pending.pop()] - found
            found |= new
            pending += [at for at in new if isinstance(at, int) and at < len(self.first)]
        return found

    def _rule(self, grads: Gradients, out: Any, position: int, inputs: Any) -> Any:
        create_graph = any(isinstance(x, Tensor) for x in (out, *grads.parts.values()))
        reached = current_mode().reached
        if (way := (create_graph, reached is not None)) not in grads.found:
            try:
                grads.found[way] = _Backward(self, grads, reached, create_graph).shares()
            except NotDifferentiableError:  # Perhaps only in an input that nobody asks about.
                return (
                    _Backward(self, grads, reached, create_graph, position).shares().get(position)
                )
        return grads.found[way].get(position)

    def _reach(self, node: Node, position: int, reached: Gradients) -> Any:
        if "reach" not in reached.found:
            reached.found["reach"] = _Reach(self, reached, None, create_graph=False).shares()
        return reached.found["reach"].get(position, np.zeros(node.args[position].shape))

    def run(self, loop: Loop, carry: Leaves, xs: Leaves, recording: bool) -> tuple[Leaves, Leaves]:
        """Run another loop that calls this one's step."""
        with self.closure.as_it_was(), use_mode(recording=recording, watchers=(), reached=None):
            return run_loop(loop, carry, xs)

    def saved_rows(self, create_graph: bool) -> Leaves:
        """The stacks from which each step can be taken again."""
        if not create_graph:
            return [*map(value_of, (*self.carries, *self.xs))]

        def step(carry: Leaves, x: Leaves) -> tuple[Leaves, Leaves]:
            before = [*map(own, carry)]
            return self.loop.step(carry, x)[0], before

        _, carries = self.run(dataclasses.replace(self.loop, step=step), self.first, self.xs, True)
        return [as_kind(x, Tensor) if isinstance(x, Tensor) else x for x in (*carries, *self.xs)]

    def step_again(self, saved: Leaves) -> tuple[Subgraph, list[Node | None]]:
        """The graph of a forward step, and the nodes of its carry and rows."""
        with use_mode(recording=True, warns=False, masks_all=False):
            inputs = [self._as_given(at, x) for at, x in enumerate(saved)]
            nodes, since = [*map(node_of, inputs)], next(clock)
            carry, y = self.loop.step(inputs[: len(self.first)], inputs[len(self.first) :])
        return Subgraph([*carry, *y], since), nodes

    def _as_given(self, position: int, x: Any) -> Any:
        """A row of a stack, as the forward step got it."""
        example, array = self.examples[position], value_of(x)
        if any(position in each for each in self.uses):
            return as_kind(as_variable(x), kind_of([example]))
        if isinstance(example, Tensor):
            return wrap(as_array(array), None, example._tensor_class)
        if is_python_number(example):
            return array.item()
        return as_array(array) if isinstance(example, np.ndarray) else array[()]


class _Backward:
    """One backward loop. It carries the gradient of the carry, and the total for each source.

    Where the masks are in use, it carries the `reached` elements of the carry too.
    """

    def __init__(
        self,
        forward: RolledLoop,
        grads: Gradients,
        reached: Gradients | None,
        create_graph: bool,
        only: int | None = None,  # The one input whose share is wanted.
    ) -> None:
        self._forward, self._create_graph = forward, create_graph
        self._layers = [grads.parts] if reached is None else [grads.parts, reached.parts]
        carries, sources = len(forward.first), enumerate(forward.sources, len(forward.examples))
        self._used = used = forward.inputs_behind(grads.parts)
        self._carried = [at for at in range(carries) if at in used or at in grads.parts]
        rows = range(carries, len(forward.examples))
        self._rows = [at for at in rows if at in used and only in (None, at)]
        self._sources = {at: node for at, node in sources if node in used and only in (None, at)}
        self._ys = [at for at in grads.parts if at >= carries]
        self._lookups = Lookups([])

    def shares(self) -> dict[int, Any]:
        """By the position of the input."""
        forward, carried, sources = self._forward, self._carried, self._sources
        last = [_seed(x.get(at), forward.examples[at]) for x in self._layers for at in carried]
        last += [_seed(None, node) for node in sources.values()]
        xs = forward.saved_rows(self._create_graph)
        xs += [layer[at] for layer in self._layers for at in self._ys]
        loop = dataclasses.replace(forward.loop, step=self._step, reverse=not forward.loop.reverse)
        state, stacks = forward.run(loop, last, xs, self._create_graph)
        totals = dict(zip(sources.values(), state[len(carried) * len(self._layers) :], strict=True))
        with use_mode(recording=self._create_graph):
            totals = self._lookups.added_to(totals, stacks[len(self._rows) :])
        shares = (*state[: len(carried)], *stacks[: len(self._rows)], *totals.values())
        pairs = zip((*carried, *self._rows, *sources), shares, strict=True)
        return {at: share for at, share in pairs if at in self._used or at in sources}

    def _step(self, state: Leaves, row: Leaves) -> tuple[Leaves, Leaves]:
        carried, inputs = self._carried, len(self._forward.examples)
        graph, nodes = self._forward.step_again(row[:inputs])
        later, given = iter(state), iter(row[inputs:])
        seeds: list[Leaves] = [[None] * len(graph.outputs) for _ in self._layers]
        for layer in seeds:
            for at in (*carried, *self._ys):
                layer[at] = next(later if at in carried else given)
        own_ends = [nodes[at] for at in (*carried, *self._rows)]
        shares, flags = self._pull_back(graph, seeds, [*own_ends, *self._sources.values()])
        pairs = zip(later, shares[len(own_ends) :], strict=True)
        totals = [total if share is None else total + share for total, share in pairs]
        likes = [self._forward.examples[at] for at in (*carried, *self._rows)]
        shares, flags = ([*map(_seed, each, likes)] for each in (shares, flags))
        ys = [*shares[len(carried) :], *self._lookups.rows]
        return [*shares[: len(carried)], *flags, *totals], ys

    def _pull_back(
        self, graph: Subgraph, seeds: list[Leaves], ends: Leaves
    ) -> tuple[Leaves, Leaves]:
        """The gradients of the ends, and the carry's reached elements if the masks need them."""
        self._lookups = Lookups([*self._sources.values()])
        grads, reached = seeds if len(seeds) > 1 else (seeds[0], None)
        with use_mode(masks_all=reached is not None):
            wrap = self._lookups.setting_aside
            shares = graph.pull_back(grads, ends, self._create_graph, reached, wrap)
            return shares, graph.reach(reached, ends[: len(self._carried)]) if reached else []


class _Reach(_Backward):
    """In place of gradients, it finds the inputs' elements that the reached ones depend on."""

    def _pull_back(
        self, graph: Subgraph, seeds: list[Leaves], ends: Leaves
    ) -> tuple[Leaves, Leaves]:
        with use_mode(masks_all=True):
            return graph.reach(seeds[0], ends), []


def _seed(grad: Any, like: Any) -> Any:
    """Zeros for None. Gradients of float16 stay float32 until the pass ends."""
    dtype = np.result_type(like.dtype, np.float32)
    if grad is None:
        return np.broadcast_to(dtype.type(0), like.shape)
    return grad.astype(dtype, copy=False)
