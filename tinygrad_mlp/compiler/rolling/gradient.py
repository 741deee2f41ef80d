"""A rolled loop in the graph. Its rule is a loop over the same rows, in the opposite order.

Each step of that calls the forward step again, from the carry that it had, and passes the gradients
back through the ops of that call. It is a `Loop` like any other, so it is rolled in turn, and on
Tensors it can be differentiated again.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np

from ...core.backward import Piece
from ...core.conversion import as_array, value_of
from ...core.errors import NotDifferentiableError
from ...core.memory import Dropped
from ...core.mode import current_mode, use_mode
from ...core.node import Node, clock
from ...core.tensor import Tensor, wrap
from ...ops.common import is_python_number
from ...ops.kinds import as_kind, kind_of
from ...ops.slots import node_of
from ...transforms.loops.stepping import Leaves, Loop, own, run_loop
from ...transforms.subgraph import Composite, Subgraph
from .closure import Closure
from .forms import Form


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


def _result_op(position: int) -> Composite:
    def rule(grad: Any, *saved: Any) -> Piece:
        return Piece(Gradients.gather, position, grad)

    return Composite(np.copy, rule, name="result")


class LoopGradient:
    """Its inputs, in order: the first carry, `xs`, and the `sources` that the step closes over."""

    def __init__(
        self,
        loop: Loop,
        first: Leaves,
        xs: Leaves,
        examples: Leaves,  # Of a step's carry and rows.
        is_variable: list[bool],  # For each of those, whether a gradient flows through it.
        sources: list[Node],
    ) -> None:
        self._loop, self._first, self._xs, self._sources = loop, first, xs, sources
        self._forms = [*map(Form.of, examples)]
        self._has_axes = [isinstance(value_of(x), np.ndarray) for x in examples]
        self._variables = [at for at, flag in enumerate(is_variable) if flag]
        self._carried = [at for at in self._variables if at < len(first)]
        self._likes = [(np.shape(x), Form.of(x).dtype) for x in examples]

    def record(self, results: Leaves, is_recorded: list[bool], closure: Closure) -> Leaves:
        """Give the results nodes. After them comes the stack of each step's carry."""
        self._closure, self._carries = closure, results[len(is_recorded) :]
        self._outputs = len(is_recorded)
        parents = [*map(node_of, (*self._first, *self._xs)), *self._sources]
        op = Composite(np.copy, self._rule, name=self._loop.name, variadic=True, reach=self._reach)
        args = [x and Dropped(x.shape, x.dtype) for x in parents]
        whole, recorded = Node(op, np.zeros(1), args, parents, {}), []
        for at, (x, flag) in enumerate(zip(results, is_recorded, strict=False)):
            if flag:
                node = Node(_result_op(at), as_array(value_of(x)), [whole.value], [whole], {})
                x = wrap(node.value, node, kind_of([x]))
            recorded.append(x)
        return recorded

    def _rule(self, grads: Gradients, out: Any, position: int, inputs: Any) -> Any:
        create_graph = any(isinstance(x, Tensor) for x in (out, *grads.parts.values()))
        reached = current_mode().reached
        way = (create_graph, reached is not None)
        if way not in grads.found:
            try:
                grads.found[way] = self._backward(grads, reached, create_graph)
            except NotDifferentiableError:  # Perhaps only in an input that nobody asks about.
                return self._backward(grads, reached, create_graph, position)[position]
        return grads.found[way][position]

    def _reach(self, node: Node, position: int, reached: Gradients) -> Any:
        if "reach" not in reached.found:
            reached.found["reach"] = self._backward(reached, None, False, is_reach=True)
        return reached.found["reach"][position]

    def _backward(
        self,
        grads: Gradients,
        reached: Gradients | None,
        create_graph: bool,
        only: int | None = None,
        is_reach: bool = False,
    ) -> dict[int, Any]:
        """The share of each input, or of `only` one. With `is_reach`, its reached elements."""
        carries, carried = len(self._first), self._carried
        rows = [at for at in self._variables if at >= carries and only in (None, at)]
        closed = dict(enumerate(self._sources, len(self._forms)))
        closed = {at: node for at, node in closed.items() if only in (None, at)}
        ys = [at for at in grads.parts if at >= carries]
        # Where the masks are in use, the reached elements are carried back beside the gradients.
        layers = [grads.parts] if reached is None else [grads.parts, reached.parts]
        saved = [*(self._recorded_carries() if create_graph else self._carries), *self._xs]
        saved = [
            as_kind(x, Tensor) if create_graph and isinstance(x, Tensor) else value_of(x)
            for x in saved
        ]

        def step(state: Leaves, row: Leaves) -> tuple[Leaves, Leaves]:
            graph, variables = self._step_again(row[: len(saved)])
            later, given = iter(state), iter(row[len(saved) :])
            seeds = [[None] * self._outputs for _ in layers]
            for layer in seeds:
                for at in (*carried, *ys):
                    layer[at] = next(later if at < carries else given)
            ends = [*[variables[at] for at in (*carried, *rows)], *closed.values()]
            with use_mode(masks_all=is_reach or reached is not None):
                if is_reach:
                    shares = graph.reach(seeds[0], ends)
                else:
                    shares = graph.pull_back(seeds[0], ends, create_graph, *seeds[1:])
                flags = graph.reach(seeds[1], ends[: len(carried)]) if reached else []
            shares = [*map(_or_zeros, shares, ends)]
            totals = map(np.add, later, shares[len(carried) + len(rows) :])
            earlier = [*shares[: len(carried)], *map(_or_zeros, flags, ends), *totals]
            return earlier, shares[len(carried) : len(carried) + len(rows)]

        last = [_seed(layer.get(at), *self._likes[at]) for layer in layers for at in carried]
        last += [_seed(None, node.shape, node.dtype) for node in closed.values()]
        loop = dataclasses.replace(self._loop, step=step, reverse=not self._loop.reverse)
        with self._closure.as_it_was(), use_mode(recording=create_graph, watchers=(), reached=None):
            state, stacked = run_loop(loop, last, [*saved, *[x[at] for x in layers for at in ys]])
        totals = state[len(carried) * len(layers) :]
        shares = dict(
            zip(
                (*carried, *rows, *closed), (*state[: len(carried)], *stacked, *totals), strict=True
            )
        )
        return shares

    def _recorded_carries(self) -> Leaves:
        """The stack of each step's carry, as a function of the loop's inputs."""

        def step(carry: Leaves, x: Leaves) -> tuple[Leaves, Leaves]:
            before = [*map(own, carry)]
            return self._loop.step(carry, x)[0], before

        with self._closure.as_it_was(), use_mode(recording=True, watchers=(), reached=None):
            return run_loop(dataclasses.replace(self._loop, step=step), self._first, self._xs)[1]

    def _step_again(self, saved: Leaves) -> tuple[Subgraph, dict[int, Node | None]]:
        """The graph of a forward step, and the nodes of its carry and rows."""
        inputs, carries = [*saved], len(self._first)
        with use_mode(recording=True, warns=False, masks_all=False):
            for at, (x, form) in enumerate(zip(saved, self._forms, strict=True)):
                if at in self._variables:
                    kind = form.kind if issubclass(form.kind, Tensor) else Tensor
                    node = node_of(x) or Node(None, value_of(x), (), (), {})
                    inputs[at] = wrap(as_array(value_of(x)), node, kind).clone()
                elif issubclass(form.kind, Tensor):
                    inputs[at] = wrap(as_array(value_of(x)), None, form.kind)
                elif form.is_number:
                    inputs[at] = x if is_python_number(x) else value_of(x).item()
                else:
                    inputs[at] = as_array(value_of(x)) if self._has_axes[at] else value_of(x)[()]
            variables, since = {at: node_of(inputs[at]) for at in self._variables}, next(clock)
            carry, y = self._loop.step(inputs[:carries], inputs[carries:])
        return Subgraph([*carry, *y], since), variables


def _seed(grad: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    """Gradients of float16 stay float32 until the pass ends."""
    dtype = np.result_type(dtype, np.float32)
    return np.broadcast_to(dtype.type(0), shape) if grad is None else grad.astype(dtype, copy=False)


def _or_zeros(share: Any, node: Any) -> Any:
    return _seed(share, node.shape, node.dtype)
