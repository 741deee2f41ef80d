"""The backward pass: the chain rule, applied from the youngest node to the oldest."""

import functools
from collections.abc import Callable, Container, Sequence
from heapq import heappop, heappush
from typing import Any, NamedTuple

import numpy as np

from .arrays import Shape, as_array
from .mode import current_mode
from .node import KEPT_SIZE, Node

Saved = tuple[Any, Sequence[Any]]
"""A node's output and inputs: arrays, or Tensors when the backward pass is itself recorded."""

Step = Callable[[Node, int, Any, Saved], Any]
"""Given a node, the position of an input and the node's gradient, that input's share of it."""


class Piece(NamedTuple):
    """A gradient that is zero outside `index`.

    Pieces are put together once, by `assemble(*values, indices=, shape=)`, so that reading each
    row of an array costs the backward pass one array in all, not one per row.
    """

    assemble: Callable[..., Any]
    index: Any
    values: Any


def call_rule(node: Node, position: int, grad: Any, saved: Saved) -> Any:
    """What the op's rule returns, which may still have a broadcast shape."""
    op: Any = node.op
    out, args = saved
    rule = op.rules[0 if op.variadic else position]
    arguments = (grad, out, position, args) if op.variadic else (grad, out, *args)
    if (observer := current_mode().observer) is not None:
        return observer.call(op, rule, arguments, node.options)
    return rule(*arguments, **node.options)


@np.errstate(all="ignore")  # An infinite derivative is a result, not an accident.
def propagate(
    root: Node,
    seed: Any,
    step: Step = call_rule,
    *,
    within: Container[Node] | None = None,
    keep: Container[Node] | None = None,
    load: Callable[[Node], Saved] | None = None,
) -> dict[Node, Any]:
    """Carry `seed`, the gradient of `root`, back through the graph or the part of it `within`.

    Returns every node reached, with its gradient. Given `keep`, a large inner node has None in
    place of its gradient, unless it is in `keep` or fills a `.grad`.
    """
    sums: dict[Node, Any] = {root: seed}
    pieces: dict[Node, list[Piece]] = {}
    is_plain = step is call_rule and load is None and current_mode().observer is None
    # Users of a node are younger than it, so its sum is complete when it is the youngest left.
    queue: list[tuple[int, Any]] = [(-root.order, root)] if root.op else []
    while queue:
        node = heappop(queue)[1]
        if pieces and node in pieces:
            sums[node] = assemble(pieces.pop(node), node.shape, sums[node])
        grad = sums[node]
        if node.size > KEPT_SIZE and keep is not None and node.owner is None and node not in keep:
            sums[node] = None
        if within is not None and not any(parent in within for parent in node.parents):
            continue
        if node.released:
            raise RuntimeError(
                "an earlier backward() released this graph. Compute the result again, pass "
                "retain_graph=True to the earlier call, or .detach() any value that you carry "
                "from one step to the next."
            )
        # Most nodes need no more than their rules, and each call in between would cost time.
        if is_plain and not node.options and not node.op.variadic:
            arguments = (grad, node.value, *node.args)
        else:
            arguments, saved = (), (node.value, node.args) if load is None else load(node)

        for position, parent in enumerate(node.parents):
            if parent is None or (within is not None and parent not in within):
                continue
            if arguments:
                share = node.op.rules[position](*arguments)
            else:
                share = step(node, position, grad, saved)
            if type(share) is Piece:
                pieces.setdefault(parent, []).append(share)
                share = None
            elif getattr(share, "shape", None) != parent.shape or share.dtype != parent.dtype:
                share = conform(share, node, position)
            if parent not in sums:
                sums[parent] = share
                if parent.op is not None:
                    heappush(queue, (-parent.order, parent))
            elif share is not None:
                total = sums[parent]
                sums[parent] = share if total is None else total + share
    for leaf, parts in pieces.items():
        sums[leaf] = assemble(parts, leaf.shape, sums[leaf])
    return sums


def assemble(pieces: Sequence[Piece], shape: Shape, rest: Any = None) -> Any:
    """The sum of `pieces`, and of any `rest`, as a whole gradient."""
    functions, indices, values = zip(*pieces, strict=True)
    whole = functions[0](*values, indices=indices, shape=shape)
    return whole if rest is None else rest + whole


def conform(share: Any, node: Node, position: int) -> Any:
    """Bring what a rule returned to its input's shape and dtype."""
    parent = node.parents[position]
    assert parent is not None and node.op is not None
    if type(share) is Piece:
        return assemble([share], parent.shape)
    if not hasattr(share, "dtype"):
        share = as_array(share)
    if share.dtype.kind not in "biuf":
        raise TypeError(
            f"the rule for input {position} of {node.op.name} must return an array of real "
            f"numbers, but it returned {share!r}."
        )
    if share.shape != parent.shape:
        involved = (node.shape, *[getattr(arg, "shape", ()) for arg in node.args])
        axes = _broadcast_axes(parent.shape, share.shape, involved)
        if axes is None:
            raise ValueError(
                f"the rule for input {position} of {node.op.name} returned shape {share.shape}, "
                f"but that input has shape {parent.shape}. Return the input's shape, or the shape "
                "that the op broadcast it to."
            )
        share = share.sum(axis=axes)
        if share.shape != parent.shape:
            share = share.reshape(parent.shape)
    return share if share.dtype == parent.dtype else share.astype(parent.dtype)


@functools.lru_cache(maxsize=1024)
def _broadcast_axes(shape: Shape, stretched: Shape, involved: tuple[Shape, ...]) -> Shape | None:
    """The axes along which the shapes `involved` in an op stretched `shape`, if they can have."""
    if len(stretched) < len(shape):
        return None
    axes = []
    for axis in range(-len(stretched), 0):
        size = shape[axis] if -axis <= len(shape) else None
        if size != stretched[axis]:
            sizes = {other[axis] for other in involved if -axis <= len(other)}
            if size not in (1, None) or stretched[axis] not in sizes:
                return None
            axes.append(axis + len(stretched))
    return tuple(axes)
