"""What is checked: a function from one flat vector to another, and the gradients it claims."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from ...core.conversion import Array, value_of
from ...core.memory import Dropped
from ...core.node import Node, ancestry
from ...core.primitive import Primitive
from ...core.tensor import Tensor, wrap
from ...ops.common import is_complex
from ...ops.random import stream
from ...ops.slots import node_of
from ...transforms.gradients import gradients
from ..adapters.adapter import AdapterOp
from ..adapters.precision import HALF, SINGLE
from .packing import Packing, packed

Run = Callable[[list[Array], bool], tuple[Sequence[Tensor], list[Tensor]]]
"""Given arrays and whether a graph is needed: the outputs, and the leaves made of the arrays."""

_RTOLS = {0.0: 0.0, SINGLE: 1e-3, HALF: 0.1}
"""The default `rtol`, by the machine epsilon of the floats that an adapter computes in."""

# The step that measures how strongly each output responds, relative to each element's scale: small
# enough for most functions to be linear, and far above rounding. Empirical.
_PROBE_STEP = 1e-6
# A response is linear if an arbitrary fraction of the step gives the same fraction of the change,
# to within an empirical share of that change.
_PROBE_FRACTION, _LINEARITY_TOLERANCE = 0.37, 1e-3
# Outputs that respond more than this many times as strongly as the weakest are weighted down, but
# by no more than `_MIN_WEIGHT`. Both are empirical.
_MAX_RESPONSE_RATIO, _MIN_WEIGHT = 30, 1e-12
# The least scale of an element. Steps go down to about 1e-18 of it, and float64 starts to lose
# digits below 1e-308.
_MIN_SCALE = 1e-290
_OTHER_SEEDS = 30  # A short dropout mask is often the same for several.


def _part(grad: Any, out: Any, position: int, arrays: Sequence[Any], edges: list[int]) -> Any:
    share, array = grad[edges[position] : edges[position + 1]], arrays[position]
    return (share[::2] + 1j * share[1::2] if is_complex(array) else share).reshape(array.shape)


# The checker's own op, so that a fault in `reshape` or `concatenate` cannot cancel itself.
joined = Primitive(lambda *arrays, edges: packed(*arrays), _part, name="outputs", variadic=True)


def leaf(array: Array) -> Tensor:
    return wrap(array).requires_grad_()


def _join(outputs: Sequence[Tensor]) -> Tensor:
    return joined(*outputs, edges=Packing(outputs).edges) if outputs else wrap(np.zeros(0))


class Problem:
    """A function at one point. Elements of the point that are not finite are never moved.

    Each row of `upstream` weights the outputs, and the same row of `claimed` is the gradient of
    that weighted sum according to backpropagation. `baseline` holds the outputs at `point`, and
    `scales` the size of each element of `point`, to which steps are relative.
    """

    def __init__(
        self,
        run: Run,
        arrays: Sequence[Array],
        names: Sequence[str],
        seed: int,
        upstream: Array | None = None,
        base: "Problem | None" = None,
        rtol: float | None = None,
    ) -> None:
        self.given_rtol = rtol
        self.base = base  # The problem whose gradient is this one's output.
        self.order: int = 1 if base is None else base.order + 1
        self.run, self.names, self.seed = run, list(names), seed
        self.inputs = Packing(arrays)
        self._conjugates = False, False  # See `conjugating`.
        self.rng = np.random.default_rng([seed, self.order])
        self._stream = np.random.default_rng(seed)
        self._state = self._stream.bit_generator.state
        # Bounds on the rounding in the weighted outputs and in `claimed`. They are zero until a
        # fault makes it worth estimating them.
        self.noise, self.claim_error = [0.0, 0.0], np.zeros((2, self.inputs.edges[-1]))
        self.evaluate_at(packed(*arrays), upstream)

    def evaluate_at(self, point: Array, upstream: Array | None) -> None:
        self.point = point
        self.scales = packed(*map(_scales, self.inputs.split(self.inputs.sizes(point))))
        outputs, self.leaves = self._call(point, True)
        self.root, self.outputs = _join(outputs), Packing(outputs)
        self.baseline = value_of(self.root) if self.base is None else self.values(point)
        sizes = np.diff(self.outputs.edges)
        self.epsilon = np.repeat([float(np.finfo(out.dtype).eps) for out in outputs], sizes)
        if upstream is None or upstream.shape[1] != self.baseline.size:
            upstream = self._draw_upstream()
        self.upstream = np.where(np.isfinite(self.baseline) & np.isfinite(upstream), upstream, 0)
        self.active = np.flatnonzero(self.upstream.any(axis=0))  # Outputs with a nonzero weight.
        self.claimed = np.stack([self.gradient(row) for row in self.upstream])
        root = node_of(self.root)
        nodes = ancestry(root) if root else []
        self.adapter_nodes = {x: x.op for x in nodes if isinstance(x.op, AdapterOp)}
        roundings = [op.adapter.precision.rounding for op in self.adapter_nodes.values()]
        self.rounding = max(roundings, default=0.0)
        """The machine epsilon of an adapter that computes in less than float64, or else 0."""
        self.epsilon = np.maximum(self.epsilon, self.rounding)
        self.rtol = self.given_rtol or _RTOLS[self.rounding]
        self.allowed = np.zeros(self.claimed.shape)  # The error that `rtol` allows in each claim.
        if self.rtol:
            sizes = np.stack([packed(*map(_sizes, self.inputs.split(row))) for row in self.claimed])
            self.allowed = self.rtol * sizes + 4 * self.rounding * sizes.max(initial=0)
        elif self.adapter_nodes:
            self.claim_error = np.maximum(self.claim_error, self._cancellation())

    def _cancellation(self) -> Array:
        """A bound on the rounding inside another library's backward pass, which we cannot see."""
        effects = packed(self.claimed * self.scales, self.upstream * self.baseline)
        size = np.max(np.abs(effects), where=np.isfinite(effects), initial=0)
        return np.asarray(30 * np.finfo(float).eps * size / np.maximum(self.scales, 1))

    def _rewind(self) -> None:
        self._stream.bit_generator.state = self._state  # The same dropout mask every time.
        stream.get().replace(self._stream)

    def _call(self, point: Array, recorded: bool) -> tuple[Sequence[Tensor], list[Tensor]]:
        self._rewind()
        return self.run(self.inputs.unpacked(point.copy()), recorded)

    def values_by(self, run: Callable[[list[Array]], list[Tensor]]) -> Array:
        """The outputs at the point, from another way to run the function."""
        self._rewind()
        return packed(*[value_of(out) for out in run(self.inputs.unpacked(self.point.copy()))])

    def values(self, point: Array) -> Array:
        return packed(*[value_of(out) for out in self._call(point, False)[0]])

    def is_random(self) -> bool:
        """Whether other seeds give other outputs."""
        other, own = copy.copy(self), self.values(self.point)
        for seed in range(1, _OTHER_SEEDS + 1):
            other._state = np.random.default_rng(self.seed + seed).bit_generator.state  # noqa: SLF001
            if not np.array_equal(other.values(self.point), own, equal_nan=True):
                return True
        return False

    def changes(self, point: Array) -> Array:
        """Each output at `point` minus its baseline, or NaN if `point` is outside the domain."""
        try:
            values = self.values(point)
        except Exception:  # Raising is one way for a function to state its domain.
            values = None
        if values is None or values.shape != self.baseline.shape:
            return np.full(self.baseline.shape, np.nan)
        return values - self.baseline

    def gradient(self, upstream: Array) -> Array:
        if not self.root.requires_grad:
            return np.zeros(self.point.shape)
        before, after = self._conjugates
        upstream = self.outputs.conjugated(upstream) if before else upstream
        found = packed(*map(value_of, gradients(self.root, self.leaves, upstream)))
        return self.inputs.conjugated(found) if after else found

    def conjugating(self, upstream: bool, result: bool) -> Self:
        """The same problem, had the backward pass conjugated what it is given, or what it gives."""
        other = copy.copy(self)
        other._conjugates = upstream, result  # noqa: SLF001
        return other.at(self.point, self.upstream)

    def _draw_upstream(self) -> Array:
        """Two rows of random weights for the outputs, of opposite signs.

        The first is above 1 in size and the second below, which exposes a rule that ignores or
        clips its upstream gradient. The second also weights down the outputs that respond most,
        or they would hide a fault that reaches only a weak one.
        """
        size = self.baseline.size
        signs = self.rng.choice([-1.0, 1.0], size)
        first, second = self.rng.uniform(1.2, 3, size), self.rng.uniform(0.4, 0.9, size)
        if size > 1:
            step = _PROBE_STEP * self.scales * self.rng.uniform(0.5, 1, self.point.size)
            far = self.changes(self.point + step)
            near = self.changes(self.point + _PROBE_FRACTION * step)
            bend, far = self.outputs.sizes(near - _PROBE_FRACTION * far), self.outputs.sizes(far)
            linear = bend < _LINEARITY_TOLERANCE * far
            if linear.any():
                sizes = np.where(linear, far, far[linear].max())
                second *= np.clip(_MAX_RESPONSE_RATIO * sizes.min() / sizes, _MIN_WEIGHT, 1)
        return np.stack([signs * first, -signs * second])

    def moved(self, shift: Array) -> "Self | None":
        """The same problem at another point, unless the function refuses that point."""
        try:
            return self.at(self.point + shift, self.upstream)
        except Exception:
            return None

    def at(self, point: Array, upstream: Array) -> Self:
        """The same problem at this point, under this upstream gradient."""
        other = copy.copy(self)
        other.evaluate_at(point, upstream)
        return other

    def upstream_as_arrays(self, upstream: Array) -> list[Array]:
        """As messages show it: one vector, or with complex outputs an array like each output."""
        return self.outputs.unpacked(upstream) if any(self.outputs.is_complex) else [upstream]

    def derivative(self) -> "Problem":
        """The problem of this one's gradient, as a function of the point and the upstream."""
        count = len(self.names)

        def run(arrays: list[Array], recorded: bool) -> tuple[Sequence[Tensor], list[Tensor]]:
            outputs, leaves = self.run(arrays[:count], True)
            root, weights = (
                _join(outputs),
                [leaf(np.array(np.nan_to_num(x))) for x in arrays[count:]],
            )
            upstream = _join(weights) if any(self.outputs.is_complex) else weights[0]
            # Finite differences run the rules on arrays and the claim runs them on Tensors, so a
            # rule that treats the two differently is caught.
            found = gradients(root, leaves, upstream, create_graph=recorded)
            return found, [*leaves, *weights]

        # NaN marks the weights of inactive outputs, since a NaN element is never moved.
        upstream = np.where(self.upstream[0] == 0, np.nan, self.upstream[0])
        weights = self.upstream_as_arrays(upstream)
        labels = [f" of output {at}" * (len(weights) > 1) for at in range(len(weights))]
        arrays = [*self.inputs.unpacked(self.point), *weights]
        names = [*self.names, *[f"the upstream gradient{label}" for label in labels]]
        return Problem(run, arrays, names, self.seed, base=self, rtol=self.given_rtol)


def _sizes(gradient: Array) -> Array:
    """What `rtol` is relative to. A solver's error in a small element follows the large ones."""
    sizes = np.where(np.isfinite(gradient), np.abs(gradient), 0)
    typical = np.hypot.reduce(sizes, axis=None, initial=0) / np.sqrt(max(sizes.size, 1))
    return np.asarray(np.maximum(sizes, typical))


def _scales(array: Array) -> Array:
    """The size of each element. A zero gets the array's largest, capped at 1, or else 1."""
    sizes = np.where(np.isfinite(array), np.abs(array), 0)
    return np.maximum(np.where(sizes > 0, sizes, min(sizes.max(initial=0), 1) or 1), _MIN_SCALE)


def isolate(node: Node, whole: Problem, upstream: Array | None = None) -> Problem:
    """The problem of one op alone, at the values that it had in the graph."""
    op = node.op
    assert op is not None
    args = [
        np.zeros(arg.shape, arg.dtype) if isinstance(arg, Dropped) else arg for arg in node.args
    ]
    free = [position for position, parent in enumerate(node.parents) if parent is not None]

    def run(arrays: list[Array], recorded: bool) -> tuple[Sequence[Tensor], list[Tensor]]:
        leaves = dict(zip(free, map(leaf, arrays), strict=True))
        inputs = [leaves.get(position, arg) for position, arg in enumerate(args)]
        return [op(*inputs, **node.options)], list(leaves.values())

    labels = op.roles if isinstance(op, AdapterOp) else [f"input {at}" for at in range(len(args))]
    arrays, names = [args[at] for at in free], [f"{labels[at]} of {op.name}" for at in free]
    return Problem(run, arrays, names, whole.seed, upstream, rtol=whole.rtol)
