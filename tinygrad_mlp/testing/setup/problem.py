"""What is checked: a function from one flat vector to another, and the gradients it claims."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ...core.gradients import gradients
from ...core.node import Node
from ...core.primitive import Primitive
from ...core.tensor import Tensor, wrap
from ...ops.random import stream
from ...support.aliases import Array, Shape
from ...support.memory import Dropped

Run = Callable[[list[Array], bool], tuple[Sequence[Tensor], list[Tensor]]]
"""Given arrays and whether a graph is needed: the outputs, and the leaves made of the arrays."""


def _flat(*arrays: Array) -> Array:
    return np.concatenate([np.zeros(0), *arrays], axis=None)


def _part(grad: Any, out: Any, position: int, arrays: Sequence[Any], edges: list[int]) -> Any:
    return grad[edges[position] : edges[position + 1]].reshape(arrays[position].shape)


# The checker's own op, so that a fault in `reshape` or `concatenate` cannot cancel itself.
joined = Primitive(lambda *arrays, edges: _flat(*arrays), _part, name="outputs", variadic=True)


def leaf(array: Array) -> Tensor:
    return wrap(array).requires_grad_()


def _edges(arrays: Sequence[Any]) -> list[int]:
    edges = [0]
    for array in arrays:
        edges.append(edges[-1] + array.size)
    return edges


def _join(outputs: Sequence[Tensor]) -> Tensor:
    return joined(*outputs, edges=_edges(outputs)) if outputs else wrap(np.zeros(0))


class Place(NamedTuple):
    """An element of one of a problem's arrays."""

    array: int
    element: Shape


class Problem:
    """A function at one point. Elements of the point that are not finite are never moved.

    Each row of `upstream` weights the outputs, and the same row of `claimed` is the gradient of
    that weighted sum according to backpropagation.
    """

    def __init__(
        self,
        run: Run,
        arrays: Sequence[Array],
        names: Sequence[str],
        seed: int,
        upstream: Array | None = None,
        base: "Problem | None" = None,
    ) -> None:
        self.base = base  # The problem whose gradient is this one's output.
        self.order: int = 1 if base is None else base.order + 1
        self.run, self.names, self.seed = run, list(names), seed
        self.shapes = [array.shape for array in arrays]
        self.edges = _edges(arrays)
        self.rng = np.random.default_rng([seed, self.order])
        self._stream = np.random.default_rng(seed)
        self._state = self._stream.bit_generator.state
        # Rounding that is known of beforehand: in the weighted outputs, and in `claimed`.
        self.noise, self.doubt = [0.0, 0.0], np.zeros((2, self.edges[-1]))
        self.evaluate_at(_flat(*arrays), upstream)

    def evaluate_at(self, point: Array, upstream: Array | None) -> None:
        self.point = point
        self.scales = _flat(*map(_scales, self.split(point)))
        outputs, self.leaves = self._call(point, True)
        self.root = _join(outputs)
        self.centre = self.root.data if self.base is None else self.values(point)
        self.epsilon = _flat(*[np.full(out.size, np.finfo(out.dtype).eps) for out in outputs])
        if upstream is None or upstream.shape[1] != self.centre.size:
            upstream = self._draw_upstream()
        self.upstream = np.where(np.isfinite(self.centre) & np.isfinite(upstream), upstream, 0)
        self.live = np.flatnonzero(self.upstream.any(axis=0))  # The outputs that count.
        self.claimed = np.stack([self.gradient(row) for row in self.upstream])

    def split(self, flat: Array) -> list[Array]:
        bounds = zip(self.edges, self.edges[1:], self.shapes, strict=False)
        return [flat[start:stop].reshape(shape) for start, stop, shape in bounds]

    def locate(self, index: int) -> Place:
        array = int(np.searchsorted(self.edges, index, side="right")) - 1
        element = np.unravel_index(index - self.edges[array], self.shapes[array])
        return Place(array, tuple(map(int, element)))

    def _call(self, point: Array, recorded: bool) -> tuple[Sequence[Tensor], list[Tensor]]:
        self._stream.bit_generator.state = self._state  # The same dropout mask every time.
        stream.current = self._stream
        return self.run(self.split(point.copy()), recorded)

    def values(self, point: Array) -> Array:
        return _flat(*[out.data for out in self._call(point, False)[0]])

    def changes(self, point: Array) -> Array:
        """How far each output is from the centre, or NaN if `point` is outside the domain."""
        try:
            values = self.values(point)
        except Exception:  # Raising is one way for a function to state its domain.
            values = None
        if values is None or values.shape != self.centre.shape:
            return np.full(self.centre.shape, np.nan)
        return values - self.centre

    def gradient(self, upstream: Array) -> Array:
        if not self.root.requires_grad:
            return np.zeros(self.point.shape)
        return _flat(*[grad.data for grad in gradients(self.root, self.leaves, upstream)])

    def _draw_upstream(self) -> Array:
        """Two rows of opposite signs: one above 1 in size, one that evens out the outputs."""
        size = self.centre.size
        signs = self.rng.choice([-1.0, 1.0], size)
        first, second = self.rng.uniform(1.2, 3, size), self.rng.uniform(0.4, 0.9, size)
        if size > 1:  # Otherwise a large output would hide a fault that reaches only a small one.
            nudge = 1e-6 * self.scales * self.rng.uniform(0.5, 1, self.point.size)
            far, near = self.changes(self.point + nudge), self.changes(self.point + 0.37 * nudge)
            clear = np.abs(near - 0.37 * far) < 1e-3 * np.abs(far)
            if clear.any():
                sizes = np.where(clear, np.abs(far), np.abs(far[clear]).max())
                second *= np.clip(30 * sizes.min() / sizes, 1e-12, 1)
        return np.stack([signs * first, -signs * second])

    def moved(self, shift: Array) -> "Self | None":
        """The same problem at another point, unless the function refuses that point."""
        other = copy.copy(self)
        try:
            other.evaluate_at(self.point + shift, self.upstream)
        except Exception:
            return None
        return other

    def derivative(self) -> "Problem":
        """The problem of this one's gradient, as a function of the point and the upstream."""

        def run(arrays: list[Array], recorded: bool) -> tuple[Sequence[Tensor], list[Tensor]]:
            outputs, leaves = self.run(arrays[:-1], True)
            root, upstream = _join(outputs), leaf(np.where(np.isnan(arrays[-1]), 0, arrays[-1]))
            # Values come from the plain pass, so a rule that differs on Tensors is found out.
            found = gradients(root, leaves, upstream, create_graph=recorded)
            return found, [*leaves, upstream]

        upstream = np.where(self.upstream[0] == 0, np.nan, self.upstream[0])
        arrays, names = [*self.split(self.point), upstream], [*self.names, "the upstream gradient"]
        return Problem(run, arrays, names, self.seed, base=self)


def _scales(array: Array) -> Array:
    """The size of each element. A zero takes that of its neighbours, if they are all small."""
    sizes = np.where(np.isfinite(array), np.abs(array), 0)
    return np.maximum(np.where(sizes > 0, sizes, min(sizes.max(initial=0), 1) or 1), 1e-290)


def isolate(node: Node, seed: int, upstream: Array | None = None) -> Problem:
    """The problem of one op alone, at the values that it had in the graph."""
    op = node.op
    assert op is not None
    args = [np.zeros(*arg) if isinstance(arg, Dropped) else arg for arg in node.args]
    free = [position for position, parent in enumerate(node.parents) if parent is not None]

    def run(arrays: list[Array], recorded: bool) -> tuple[Sequence[Tensor], list[Tensor]]:
        leaves = dict(zip(free, map(leaf, arrays), strict=True))
        inputs = [leaves.get(position, arg) for position, arg in enumerate(args)]
        return [op(*inputs, **node.options)], list(leaves.values())

    names = [f"input {position} of {op.name}" for position in free]
    return Problem(run, [args[position] for position in free], names, seed, upstream)
