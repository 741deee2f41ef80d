"""`fixed_point`. Its derivative comes from the equation, and not from the steps that solved it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...core.conversion import all_examples, as_array, value_of
from ...core.memory import Dropped
from ...core.mode import current_mode, use_mode
from ...core.node import Node, clock
from ...core.tensor import Tensor, wrap
from ...ops.arguments import as_count
from ..subgraph import Composite, Subgraph
from .states import State, inside
from .stepping import Leaves, Loop, run_loop


def fixed_point(
    f: Callable[..., Any], x0: Any, *args: Any, tol: float = 1e-10, max_steps: int = 1_000
) -> Any:
    """The `x` with `x == f(x, *args)`, found by applying `f` to `x0` again and again.

    It ends once a step moves no element by more than `tol` times its size, and raises if that takes
    over `max_steps`. `x0` may be nested. The result can be differentiated, to any order, in `args`
    and in what `f` closes over, wherever it started. In float32, `tol` is at least four units in
    the last place.

    >>> float(fixed_point(lambda x, a: (x + a / x) / 2, 1.0, 9.0))
    3.0
    """
    if not callable(f):
        raise TypeError(
            f"expected a function, not {type(f).__name__}. Write tg.fixed_point(f, x0)."
        )
    if not tol >= 0:
        raise ValueError(f"tol must not be negative, but is {tol}.")
    state = State(x0, [f, args], _SHAPE_CHANGES)

    def update(x: Any) -> Any:
        return state.packed(f(state.unpacked(x), *args))

    tol = max(tol, 4 * state.resolution)  # Rounding may go on for ever.
    search = _Search(tol, as_count("max_steps", max_steps), (f, args), _NO_SOLUTION)
    return state.unpacked(search.solve(update, state.start))


_SHAPE_CHANGES = (
    "the function of tg.fixed_point must keep the nesting and shapes of x0, but it turned {before} "
    "into {now}."
)
_NO_SOLUTION = (
    "tg.fixed_point did not converge within {steps} steps: the last moved x by {change:.3g}. "
    "Start nearer, raise max_steps, or damp the function, as in (x + f(x)) / 2."
)
_NO_DERIVATIVE = (
    "the derivative of tg.fixed_point did not converge in {steps} steps. The function does not "
    "contract at its solution, or only slowly. Raise max_steps, or damp it, as in (x + f(x)) / 2."
)


class _Search:
    def __init__(self, tol: float, max_steps: int, code: Any, complaint: str) -> None:
        self.tol, self.max_steps, self._code, self._complaint = tol, max_steps, code, complaint

    def solve(self, update: Callable[[Any], Any], start: Any) -> Any:
        x = as_array(self._iterate(update, as_array(value_of(start))))
        if not (current_mode().recording and isinstance(update(x), Tensor)):
            return x
        # One recorded step at the solution has all that the derivative needs.
        variable, since = Node(None, x, (), (), {}), next(clock)
        graph = Subgraph([update(wrap(x, variable).clone())], since)
        return _Implicit(graph, variable, self).result(x)

    def _iterate(self, update: Callable[[Any], Any], start: Any) -> Any:
        tol, may_be_infinite = self.tol, np.isinf(start)

        def step(carry: Leaves, _: Leaves) -> tuple[Leaves, Leaves]:
            _, _, x, first_size, last_change = carry
            new = as_array(inside(update(x)))
            is_valid = np.all(np.isfinite(new) | (may_be_infinite & (new == x)))
            changes, sizes = (
                np.where(new == x, 0, np.abs(new - x)),
                np.where(np.isinf(new), 0, np.abs(new)),
            )
            change, size = np.max(changes), np.max(sizes)
            # An element that tends to 0 has no size to compare with. The first step's serves, or 1.
            first_size = np.where(first_size > 0, first_size, np.minimum(size, 1))
            is_zero = np.maximum(sizes, changes) <= tol * first_size
            # Rounding in the large elements may keep a small one from ever settling.
            has_stalled = (change <= tol * size) & (change >= last_change)
            is_near = is_valid & (np.all((changes <= tol * sizes) | is_zero) | has_stalled)
            goes_on = np.any(all_examples(~is_near)) & np.all(all_examples(is_valid))
            return [goes_on, is_near, new, first_size, change], []

        real = np.finfo(start.dtype).dtype.type
        first = [np.True_, np.False_, start, real(0), real(np.inf)]
        loop = Loop(step, self.max_steps, "fixed_point", self._code, is_while=True)
        with use_mode(recording=False), np.errstate(all="ignore"):
            (_, is_near, x, _, change), _ = run_loop(loop, first, [])
        if not np.all(all_examples(is_near)):
            raise RuntimeError(
                self._complaint.format(steps=self.max_steps, change=np.max(all_examples(change)))
            )
        return x


class _Implicit:
    """The solution's node. From x = f(x, a), the gradient g of x gives `a` that of u·f(x, a), where
    u = g + u·∂f/∂x. That is a fixed point too, and is found in the same way."""

    def __init__(self, graph: Subgraph, variable: Node, search: _Search) -> None:
        self._graph, self._variable = graph, variable
        self._sources = [node for node in graph.sources if node is not variable]
        self._search = _Search(search.tol, search.max_steps, None, _NO_DERIVATIVE)
        self._parents = [node.parents for node in graph.nodes]
        self._latest: tuple[Any, Leaves] = (None, [])

    def result(self, x: Any) -> Tensor:
        return wrap(x, Node(self._op(), x, self._dropped(), self._sources, {}))

    def _op(self) -> Composite:
        return Composite(self._rule, name="fixed_point", variadic=True, reach=_everywhere)

    def _dropped(self) -> Leaves:
        return [Dropped(node.shape, node.dtype) for node in self._sources]

    def _rule(self, grad: Any, out: Any, position: int, inputs: Any) -> Any:
        if self._latest[0] is not grad:  # The engine asks for one input's share at a time.
            create_graph = isinstance(out, Tensor) or isinstance(grad, Tensor)
            if create_graph and (variable := self._variable).op is None:
                # From now on the recorded step's x counts as the solution, with this very rule.
                variable.op, variable.value = self._op(), value_of(out)
                variable.args, variable.parents = self._dropped(), self._sources
            with use_mode(recording=create_graph, reached=None), self._as_recorded():
                self._latest = grad, self._shares(grad, create_graph)
        return self._latest[1][position]

    def _shares(self, grad: Any, create_graph: bool) -> Leaves:
        def pull_back(u: Any, ends: list[Node]) -> Leaves:
            is_recorded = create_graph and current_mode().recording
            given = u if is_recorded else value_of(u)
            return self._graph.pull_back([given], ends, is_recorded, [np.ones(u.shape)])

        def update(u: Any) -> Any:
            (share,) = pull_back(u, [self._variable])
            return inside(grad) if share is None else inside(grad) + share

        return pull_back(self._search.solve(update, grad), self._sources)

    @contextlib.contextmanager
    def _as_recorded(self) -> Iterator[None]:
        """`vmap` rewires the nodes that its results lead to, and a second derivative leads here."""
        nodes = self._graph.nodes
        now = [node.parents for node in nodes]
        for node, parents in zip(nodes, self._parents, strict=True):
            node.parents = parents
        try:
            yield
        finally:
            for node, parents in zip(nodes, now, strict=True):
                node.parents = parents


def _everywhere(node: Node, position: int, reached: Any) -> Any:
    return np.broadcast_to(np.any(reached), node.parents[position].shape)  # type: ignore[union-attr]
