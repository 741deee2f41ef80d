"""Which elements of an input a gradient reaches, for ops that can cut some off: see `core.masks`.

Each function takes 1 where the gradient reaches the op's output and 0 elsewhere, and gives an array
that is 0 where it does not reach the input.
"""

import weakref
from typing import Any

import numpy as np

from ..core.backward import call_rule
from ..core.masks import reach_of_nan
from ..core.memory import Dropped
from ..core.node import Node
from ..core.primitive import Primitive


def reach_of_selection(node: Node, position: int, reached: Any) -> Any:
    """The `reach` of an op whose rule multiplies by a mask, as that of a maximum does."""
    mask = call_rule(node, position, reached, (node.value, node.args))
    return np.where(np.isnan(mask), reach_of_nan(node, position, reached), mask)


def reach_of_product(node: Node, position: int, reached: Any) -> Any:
    """For an op that is linear in each input: the exact zeros of the other factors are masks."""
    one, factors = node.dtype.type(1), []
    for at, (x, parent) in enumerate(zip(node.args, node.parents, strict=True)):
        if at == position:
            factors.append(np.broadcast_to(one, np.shape(x)))
        elif parent is None:
            factors.append(np.where(x == 0, 0, one))
        else:
            factors.append(np.where(_exact_zeros(parent), 0, np.broadcast_to(one, x.shape)))
    return call_rule(node, position, reached, (node.value, factors))


# An infinite operand, such as an attention mask, fixes the result whatever a finite one does.


def reach_of_sum(node: Node, position: int, reached: Any) -> Any:
    is_constant = node.parents[1 - position] is None
    return reached * ~np.isinf(node.args[1 - position]) if is_constant else reached


def reach_of_multiply(node: Node, position: int, reached: Any) -> Any:
    is_fixed = np.isinf(node.args[1 - position])
    if all(node.parents):
        is_fixed = is_fixed & np.isfinite(node.args[position])
    return reach_of_product(node, position, reached) * ~is_fixed


def reach_of_divide(node: Node, position: int, reached: Any) -> Any:
    if position == 0:
        return reached
    is_zero = _exact_zeros(top) if (top := node.parents[0]) else np.equal(node.args[0], 0)
    return reached * ~((is_zero | np.isinf(node.value)) & (node.args[1] != 0))


_zeros: weakref.WeakKeyDictionary[Node, Any] = weakref.WeakKeyDictionary()


def _exact_zeros(node: Node) -> Any:
    """The elements that a mask has made 0, so that they stay 0 whatever the leaves are."""
    pending = [node]
    while pending:
        last = pending[-1]
        if last in _zeros or not _passes_zeros_on(last):
            _zeros.setdefault(pending.pop(), np.False_)
        elif unknown := [x for x in last.parents if x is not None and x not in _zeros]:
            pending += unknown
        else:
            _zeros[last] = _zeros_from_inputs(last)
    return _zeros[node]


def _passes_zeros_on(node: Node) -> bool:
    """Whether it is a built-in op that is elementwise, or only moves and adds, as an index does."""
    op = node.op
    constants = [x for x, parent in zip(node.args, node.parents, strict=True) if parent is None]
    if type(op) is not Primitive or any(isinstance(x, Dropped) for x in constants):
        return False
    return op.elementwise or (op.reads is not None and not any(op.reads))


def _zeros_from_inputs(node: Node) -> Any:
    """Run the op with NaN for each element that can vary, and see what comes out as 0."""
    assert node.op is not None
    inputs = [
        x if parent is None else np.where(_zeros[parent], 0, np.full(parent.shape, np.nan))
        for x, parent in zip(node.args, node.parents, strict=True)
    ]
    if node.op.reach is reach_of_multiply:
        return np.equal(inputs[0], 0) | np.equal(inputs[1], 0)
    if node.op.reach is reach_of_divide:
        return np.equal(inputs[0], 0)
    return node.op(*inputs, **node.options) == 0
