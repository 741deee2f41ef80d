"""The backward pass: the chain rule, applied from the youngest node to the oldest."""

import functools
from collections.abc import Callable, Container, Sequence
from heapq import heappop, heappush
from typing import Any

import numpy as np

from ..support import diagnostics
from ..support.aliases import Shape
from ..support.inputs.conversion import as_gradient, value_of
from ..support.listeners import hooks
from ..support.memory import KEPT_SIZE, keep_heap_for, keep_replay
from ..support.rules.guesses import warn_of_guessed_zeros
from ..support.rules.pieces import Piece, Pieces, add
from ..support.rules.precision import wide_dtype, wide_rule
from ..support.rules.singular import has_nan, without_false_nans
from .mode import current_mode
from .node import Node, ancestry

Saved = tuple[Any, Sequence[Any]]  # A node's output and inputs.
RuleCaller = Callable[[Node, int, Any, Saved], Any]


def call_rule(node: Node, position: int, grad: Any, saved: Saved) -> Any:
    """The share of a node's gradient that goes to one input, as the op's rule gives it."""
    op: Any = node.op
    out, args = saved
    rule = op.rules[0 if op.variadic else position]
    if node.dtype.itemsize == 2:  # float16
        rule = wide_rule(node, rule)
    arguments = (grad, out, position, args) if op.variadic else (grad, out, *args)
    if (observer := current_mode().observer) is not None:
        return observer.rule(node, position, rule, arguments)
    return rule(*arguments, **node.options)


careful_rule: RuleCaller = functools.partial(without_false_nans, call_rule)  # Takes 0 × ∞ as 0.


@np.errstate(all="ignore")  # An infinite derivative is a result, not an accident.
def propagate(
    root: Node,
    seed: Any,
    caller: RuleCaller = call_rule,
    within: set[Node] | None = None,  # The part of the graph to go through.
    keep: Container[Node] | None = None,  # If given, other large inner gradients are freed.
) -> dict[Node, Any]:
    """Carry `seed`, the gradient of `root`, back through the graph. Gives each node's gradient."""
    grads: dict[Node, Any] = {root: seed}
    adjusted: list[Node] = []
    is_plain = caller is call_rule and current_mode().observer is None
    # A node's users are all younger than it, so its gradient is complete when it is the youngest.
    queue: list[tuple[int, Any]] = [(-root.order, root)] if root.op else []
    while queue:
        node = heappop(queue)[1]
        op, grad = node.op, grads[node]
        is_usual = is_plain and not op.variadic and node.dtype.itemsize > 2
        if type(grad) is Pieces:  # Indexing gives its shares in pieces.
            grad = grads[node] = grad.whole()

        for position, parent in enumerate(node.parents):
            if parent is None or (within is not None and parent not in within):
                continue
            if node.released:
                raise diagnostics.graph_was_released()

            # The chain rule: the op's rule turns the node's gradient into this input's share.
            if is_usual:  # What `call_rule` does, without the cost of a call.
                share = op.rules[position](grad, node.value, *node.args, **node.options)
            else:
                share = caller(node, position, grad, (node.value, node.args))
            if getattr(share, "shape", None) != parent.shape or share.dtype != parent.dtype:
                share = unbroadcast(share, node, position)
                adjusted.append(parent)

            # Where paths meet, their shares add up.
            if parent in grads:
                grads[parent] = add(grads[parent], share)
            else:
                grads[parent] = share
                if parent.op is not None:
                    heappush(queue, (-parent.order, parent))

        if node.size <= KEPT_SIZE:
            if type(grad) is np.ndarray and getattr(grad.base, "size", 0) > KEPT_SIZE:
                grads[node] = grad.copy()  # A view would keep a large gradient alive.
        elif keep is not None and node.owner is None and node not in keep:
            grads[node] = None  # It has been passed on, so free its memory.

    for node in adjusted:  # Only these can still be in pieces, or in float32 for float16.
        if type(grads[node]) is Pieces:
            grads[node] = grads[node].whole()
        if grads[node] is not None and grads[node].dtype != node.dtype:
            grads[node] = grads[node].astype(node.dtype)
    return grads


def unbroadcast(share: Any, node: Node, position: int) -> Any:
    """Bring a share to its input's shape and dtype. Broadcasting copies, so this adds up."""
    parent: Any = node.parents[position]
    if type(share) is Piece:
        return Pieces(share, parent.shape)
    share = diagnostics.checked_share(share, node, position, parent.shape)
    if share.shape != parent.shape:
        share = share.sum(axis=_copied_axes(parent.shape, share.shape))
    if share.shape != parent.shape:  # The input has axes of length 1.
        share = share.reshape(parent.shape)
    return share if share.dtype == parent.dtype else share.astype(wide_dtype(parent.dtype))


@functools.lru_cache(maxsize=1024)
def _copied_axes(shape: Shape, stretched: Shape) -> tuple[int, ...]:
    aligned = (None,) * (len(stretched) - len(shape)) + shape
    return tuple(axis for axis, size in enumerate(aligned) if size != stretched[axis])


def start(root: Node | None, grad: Any) -> tuple[Node, Any]:
    """The node that a backward pass starts from, and its gradient: 1, unless `grad` is given."""
    if root is None:
        raise diagnostics.no_graph()
    if grad is not None:
        return root, as_gradient(grad, root, "grad")
    if root.size != 1:
        raise diagnostics.not_one_element(root.shape)
    return root, np.ones(root.shape, root.dtype) if root.shape else root.dtype.type(1)


def differentiate(
    root: Node,
    seed: Any,
    targets: Sequence[Node] | None = None,  # By default, the nodes that fill a `.grad`.
    within: set[Node] | None = None,
    callers: tuple[RuleCaller, RuleCaller] = (call_rule, careful_rule),
) -> dict[Node, Any]:
    """A whole backward pass: the quick way, and again with care if a NaN reaches a target."""
    quick, careful = callers
    keep = None if quick is not call_rule else set(targets or ())  # Recorded ones stay anyway.
    hooked = hooks.in_use and hooks.HookedPass.over(within or ancestry(root), callers)
    if hooked:
        grads = hooked.finish(propagate(root, seed, hooked.call_rule, within, hooked.kept(keep)))
    else:
        grads = propagate(root, seed, quick, within, keep)
    if targets is None:
        targets = [node for node in grads if node.owner is not None]
    mode, met_nan = current_mode(), False
    for node in targets:
        if node in grads and (met_nan := hooked.met_nan if hooked else has_nan(grads[node])):
            grads = grads if hooked else propagate(root, seed, careful, within, keep)
            again = functools.partial(propagate, root, within=within)
            warn_of_guessed_zeros(again, call_rule, value_of(seed), grads, targets)
            break
    for watcher in mode.watchers:
        watcher.propagated(root, grads, met_nan)
    if mode.observer is not None:
        mode.observer.propagated(root, value_of(seed), grads, targets)
    keep_replay(None)
    keep_heap_for(grads)
    return grads
