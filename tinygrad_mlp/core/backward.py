"""The backward pass: the chain rule, applied from the youngest node to the oldest."""

import functools
from collections.abc import Callable, Container, Sequence
from heapq import heappop, heappush
from typing import Any, NamedTuple

import numpy as np

from .conversion import Shape, as_array
from .memory import shrink
from .mode import current_mode, observed
from .node import Node

Saved = tuple[Any, Sequence[Any]]  # A node's output and inputs.
RuleCaller = Callable[[Node, int, Any, Saved], Any]
ADAPTERS: dict[str, Callable[[Any], Any]] = {}
"""By `dtype.char`, for float16 and complex: from an op, what calls its rules. It may refuse."""


def call_rule(node: Node, position: int, grad: Any, saved: Saved) -> Any:
    """The share of a node's gradient that goes to one input. Other callers wrap this one."""
    op: Any = node.op
    out, args = saved
    rule = op.rules[0 if op.variadic else position]
    if node.dtype.char in ADAPTERS:
        rule = functools.partial(ADAPTERS[node.dtype.char](op), rule)
    if observers := current_mode().observers:
        rule = observed(observers, "rule", node, rule, position)
    if op.variadic:
        return rule(grad, out, position, args, **node.options)
    return rule(grad, out, *args, **node.options) if node.options else rule(grad, out, *args)


@np.errstate(all="ignore")  # An infinite derivative is a result, not an accident.
def propagate(
    root: Node,
    seed: Any,
    call: RuleCaller = call_rule,
    within: Container[Node] | None = None,  # The part of the graph to go through.
    keep: Container[Node] | None = None,  # If given, other large inner gradients are freed.
    through_released: bool = False,  # For a `call` that can do without the arrays.
) -> dict[Node, Any]:
    """Carry `seed`, the gradient of `root`, back through the graph. Gives each node's gradient."""
    grads, queue = {root: seed}, [(-root.order, root)]
    while queue:
        # A node's users are all younger than it, so its gradient is complete when it is youngest.
        node = heappop(queue)[1]
        if type(grad := grads[node]) is Pieces:
            grad = grads[node] = grad.whole(node.shape)
        for position, parent in enumerate(node.parents):
            if parent is None or (within is not None and parent not in within):
                continue
            if node.released and not through_released:
                raise RuntimeError(
                    "an earlier backward() released this graph. Compute the result again, pass "
                    "retain_graph=True to the earlier call, or .detach() any value that you carry "
                    "from one step to the next."
                )
            share = call(node, position, grad, (node.value, node.args))  # The chain rule.
            if getattr(share, "shape", None) != parent.shape or share.dtype != parent.dtype:
                if share is None:  # No path inside the op leads there.
                    continue
                share = unbroadcast(share, parent)
            # An op gets one turn. A leaf needs one only to have its pieces put together.
            if (parent not in grads) if parent.op else (type(share) is Pieces):
                heappush(queue, (-parent.order, parent))
            grads[parent] = add(grads[parent], share) if parent in grads else share  # Paths add up.
        if keep is not None and node.owner is None and node not in keep:
            grads[node] = shrink(grad)
    return grads


def unbroadcast(share: Any, parent: Node) -> Any:
    """Bring a share to its input's shape and dtype. Broadcasting copies, so this adds up."""
    if type(share) is Piece:
        return Pieces([share])
    share = share if hasattr(share, "dtype") else as_array(share)
    if share.shape != parent.shape:
        share = share.sum(axis=_copied_axes(parent.shape, share.shape))
    if share.shape != parent.shape:  # The input has axes of length 1.
        share = share.reshape(parent.shape)
    dtype = parent.dtype if parent.dtype.itemsize > 2 else np.float32  # Wide until the pass ends.
    share = share.real if share.dtype.kind == "c" != parent.dtype.kind else share
    return share if share.dtype == dtype else share.astype(dtype)


@functools.lru_cache(maxsize=1024)
def _copied_axes(shape: Shape, stretched: Shape) -> tuple[int, ...]:
    aligned = (None,) * (len(stretched) - len(shape)) + shape
    return tuple(axis for axis, size in enumerate(aligned) if size != stretched[axis])


class Piece(NamedTuple):
    """The share that an index gives: `values` at `index`, and zero elsewhere."""

    scatter: Callable[..., Any]
    index: Any
    values: Any


class Pieces(NamedTuple):
    """A sum that is put together once, so that reading every row of an array takes linear time."""

    pieces: list[Piece]
    rest: Any = None  # The sum of the shares that came whole.

    def whole(self, shape: Shape) -> Any:
        scatters, indices, values = zip(*self.pieces, strict=True)
        return add(self.rest, scatters[0](*values, indices=indices, shape=shape))


def add(total: Any, share: Any) -> Any:
    """`total + share`, where either may be `Pieces` or None."""
    if type(total) is not Pieces and type(share) is not Pieces:
        return share if total is None else total if share is None else total + share
    total, share = (x if type(x) is Pieces else Pieces([], x) for x in (total, share))
    total.pieces.extend(share.pieces)
    return Pieces(total.pieces, add(total.rest, share.rest))
