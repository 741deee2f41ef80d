"""Gradients as Tensors, which can be differentiated in turn.

A rule that is given Tensors in place of arrays records its own ops. So the backward pass that gives
first derivatives gives those of every order.
"""

import functools
from collections.abc import Iterable
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from ..support import diagnostics
from ..support.inputs.conversion import as_array, value_of
from ..support.memory import Dropped
from ..support.rules.barriers import Barrier
from ..support.rules.guesses import corners
from .backward import RuleCaller, Saved, call_rule, careful_rule, differentiate, propagate, start
from .mode import use_mode
from .node import Node, ancestry
from .primitive import Primitive
from .tensor import Tensor, as_kind, kind_of, wrap

_barrier = Barrier(Primitive)  # For gradients whose own derivative is not known.


@overload
def gradients(  # type: ignore[overload-overlap]
    output: Tensor, inputs: Tensor, grad: ArrayLike | None = None, *, create_graph: bool = False
) -> Tensor: ...
@overload
def gradients(
    output: Tensor,
    inputs: Iterable[Tensor],
    grad: ArrayLike | None = None,
    *,
    create_graph: bool = False,
) -> list[Tensor]: ...
def gradients(
    output: Tensor,
    inputs: Tensor | Iterable[Tensor],
    grad: ArrayLike | None = None,
    *,
    create_graph: bool = False,
) -> Tensor | list[Tensor]:
    """The gradient of `output` for each of `inputs`, which may be leaves or inner results.

    A list comes back for a sequence, and one Tensor for one Tensor. An input that `output` does not
    depend on gets zeros. `.grad` and the graph stay as they were. With `create_graph`, the results
    are recorded too, and can be differentiated in turn.
    """
    if isinstance(inputs, Tensor):
        return gradients(output, [inputs], grad, create_graph=create_graph)[0]
    if not isinstance(output, Tensor):
        raise TypeError(f"the output must be a Tensor, not {type(output).__name__}.")
    root, seed = start(output._node, grad)
    inputs = list(inputs)
    nodes = [x._node if isinstance(x, Tensor) else None for x in inputs]
    targets = diagnostics.checked_targets(nodes, root)

    within = set(targets)  # Only the nodes on a path from an input to the output matter.
    for node in ancestry(root, since=min((target.order for target in targets), default=0)):
        if not within.isdisjoint(node.parents):
            within.add(node)

    # As in a transform, a rule that calls float() on a Tensor must fail, not just warn.
    with use_mode(recording=create_graph, inside_transform=True):
        callers: tuple[RuleCaller, RuleCaller] = (call_rule, careful_rule)
        if create_graph:
            callers = (_on_tensors(call_rule), _on_tensors(careful_rule))
            seed = wrap(as_array(seed))
            if isinstance(grad, Tensor):  # It may have a graph of its own.
                seed = as_kind(grad, Tensor).astype(root.dtype, copy=False)  # Rules are NumPy's.
        grads = differentiate(root, seed, targets, within, callers)
        results = [_result(grads.get(node), node, create_graph) for node in targets]
        if create_graph:  # At a corner, such as a norm's at 0, a second derivative is a guess.
            again = functools.partial(propagate, root, within=within)
            is_curved = functools.partial(_depends_on_itself, grads)
            for node, message in corners(again, call_rule, value_of(seed), grads, is_curved):
                lost = _saved_tensors(node)[0]
                results = [_barrier.op(x, lost, message=message, is_fatal=False) for x in results]
        return [as_kind(result, kind_of([output, *inputs])) for result in results]


def _result(grad: Any, target: Node, create_graph: bool) -> Tensor:
    if isinstance(grad, Tensor) and grad.requires_grad:
        return grad.clone()
    array = np.zeros(target.shape, target.dtype) if grad is None else as_array(value_of(grad))
    # A constant gets a node all the same, so that its derivative is zero, not an error.
    return wrap(array, Node(None, array, (), (), {}) if create_graph else None).clone()


def _depends_on_itself(grads: dict[Node, Tensor], node: Node) -> bool:
    """Whether a node's recorded gradient depends on the node's own value."""
    source = getattr(grads[node], "_node", None)
    return source is not None and node in ancestry(source, since=node.order)


def _saved_tensors(node: Node) -> Saved:
    """A node's output and inputs, as Tensors in the graph."""
    arrays: tuple[Any, ...] = (node.value, *node.args)
    out, *inputs = (
        array if source is None or isinstance(array, Dropped) else wrap(array, source)
        for array, source in zip(arrays, (node, *node.parents), strict=True)
    )
    return out, inputs


def _on_tensors(caller: RuleCaller) -> RuleCaller:
    """`caller`, with Tensors in place of the saved arrays, so that the rules record their ops."""
    saved_tensors = functools.lru_cache(maxsize=1)(_saved_tensors)  # Once for all a node's inputs.

    def call(node: Node, position: int, grad: Any, arrays: Saved) -> Any:
        return _barrier.call_rule(caller, node, position, grad, saved_tensors(node))

    return call
