"""Where 0 × ∞ is 0: at the elements that a selection, a mask or an index has cut off.

Any other zero is a coincidence, as the slope of cos is in cos(√x) at 0, and the product stays NaN.
"""

import functools
from collections.abc import Container
from typing import Any

import numpy as np

from .backward import Piece, Saved, call_rule, propagate
from .conversion import all_examples, value_of
from .memory import Dropped
from .mode import current_mode, use_mode
from .node import Node


def anywhere(flags: Any) -> bool:
    """`np.any`, but under `vmap` of all examples, so that they take the same path."""
    return bool(np.any(all_examples(value_of(flags))))


class Masks:
    """For one backward pass. `call_rule` takes 0 × ∞ as 0 where that is exact."""

    def __init__(self, root: Node, seed: Any, within: Container[Node] | None = None) -> None:
        self._pass = root, value_of(seed), within
        self.blamed: dict[Node, Node] = {}  # The node from which an infinity or NaN came to each.

    @functools.cached_property
    def reached(self) -> dict[Node, Any]:
        """For each node, the elements that are not cut off. It takes a backward pass of its own."""
        root, seed, within = self._pass
        found = {root: seed != 0}

        def call(node: Node, position: int, flags: Any, saved: Saved) -> Any:
            found[node] = flags != 0
            return reach_of(node, position, found[node])

        propagate(root, seed, call, within, keep=(), through_released=True)
        return found

    def call_rule(self, node: Node, position: int, grad: Any, saved: Saved) -> Any:
        share = call_rule(node, position, grad, saved)
        if is_spoiled(share) and type(share) is not Piece:
            reached = self.reached[node] | (value_of(grad) != 0)  # A hook may have changed `grad`.
            if node.op and not node.op.elementwise:  # What is cut off would spoil sums over it.
                args = [_cleaned(node, at, reached, x) for at, x in enumerate(saved[1])]
                with use_mode(reached=reached):  # A new `grad`, lest the rule has cached its share.
                    share = call_rule(node, position, grad * 1, (finite(saved[0], reached), args))
            share = np.where(np.isnan(share) & (reach_of(node, position, reached) == 0), 0, share)
        if is_spoiled(share) and (parent := node.parents[position]):
            self.blamed.setdefault(parent, self.blamed.get(node, node))
        return share


def reach_of(node: Node, position: int, reached: Any) -> Any:
    """Nonzero at the elements of an input on which the `reached` ones of the output depend."""
    op: Any = node.op
    share = (op.reach or reach_of_nan)(node, position, reached.astype(node.dtype))
    if type(share) is Piece:
        return share._replace(values=(share.values != 0).astype(node.dtype))
    return (share != 0) & reached if op.elementwise else share != 0


def reach_of_nan(node: Node, position: int, reached: Any, saved: Any = None) -> Any:
    """The default `reach`. A NaN shows in every element that it touches, even times 0."""
    out, *args = map(finite, saved or (node.value, *node.args))
    with use_mode(reached=reached != 0, warns=False):
        return call_rule(node, position, np.where(reached != 0, np.nan, reached), (out, args))


def _cleaned(node: Node, position: int, reached: Any, x: Any) -> Any:
    """An input with finite numbers in the elements that are cut off."""
    op: Any = node.op
    if not (is_spoiled(x) and op.rules[0 if op.variadic else position]):
        return x
    used = reach_of(node, position, reached)
    return finite(x, but=used) if np.shape(used) == x.shape else x


def finite(x: Any, but: Any = False) -> Any:
    """`x` with 1 for each infinity and NaN, except where `but` holds."""
    if isinstance(x, Dropped):
        return np.broadcast_to(x.dtype.type(1), x.shape)
    return np.where(np.isfinite(x) | but, x, 1) if is_spoiled(x) else x


def is_spoiled(x: Any) -> bool:
    """Whether it holds an infinity or a NaN."""
    x = value_of(x.values if type(x) is Piece else x)
    has_floats = hasattr(x, "dtype") and x.dtype.kind in "fc" and not isinstance(x, Dropped)
    return has_floats and (current_mode().masks_all or anywhere(~np.isfinite(x)))
