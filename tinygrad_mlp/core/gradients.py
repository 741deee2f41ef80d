"""The two ways to run a backward pass: into `.grad`, or into returned Tensors."""

from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from .arrays import as_array, as_numbers, is_private
from .backward import Step, call_rule, propagate
from .dispatch import implements
from .higher_order import load_tensors, recorded
from .mode import current_mode, use_mode
from .node import Node, ancestry, shrink
from .singular import careful_rule, has_nan
from .tensor import Tensor, value_of, wrap


@implements("backward")
def backward(output: Tensor, grad: Any, retain_graph: bool) -> None:
    root, seed = start(output, grad)
    found = propagate(root, seed, keep=())
    owned = [node for node in found if node.owner is not None]
    for node in owned:
        if has_nan(found[node]):
            found = propagate(root, seed, careful_rule, keep=())
            break
    if (observer := current_mode().observer) is not None:
        observer.propagated(root, seed, found, owned)

    # Nothing has changed up to here, so a failed pass leaves no `.grad` half-filled.
    for node in owned:
        tensor = node.owner() if node.owner else None
        if tensor is not None and tensor._node is node:
            total = found.pop(node) if node.op is None else found[node]
            if tensor._grad is not None:
                total = tensor._grad + total
            tensor._grad = total if is_private(total) else as_array(total).copy()
    for node, total in found.items():
        if node.op is not None:
            node.grad = shrink(total)
            if not retain_graph:
                node.release()


def start(output: Tensor, grad: Any) -> tuple[Node, Any]:
    """The node that a backward pass starts from, and its gradient as an array."""
    root = output._node
    if root is None:
        raise RuntimeError(
            "this Tensor has no graph to differentiate. Compute it from a Tensor with "
            "requires_grad=True, outside no_grad; for a gradient of a gradient, pass "
            "create_graph=True to the first tg.gradients."
        )
    if grad is None:
        if root.size != 1:
            raise ValueError(
                f"the output has shape {root.shape}, not one element. Reduce it with .sum() or "
                ".mean(), or pass grad= of that shape."
            )
        return root, np.ones(root.shape, root.dtype) if root.shape else root.dtype.type(1)
    seed = as_numbers(value_of(grad))
    if seed.shape != root.shape:
        raise ValueError(f"grad has shape {seed.shape}, but must have the output's, {root.shape}.")
    return root, seed.astype(root.dtype)


@overload
def gradients(
    output: Tensor, inputs: Tensor, grad: Any = None, *, create_graph: bool = False
) -> Tensor: ...
@overload
def gradients(
    output: Tensor, inputs: Sequence[Tensor], grad: Any = None, *, create_graph: bool = False
) -> list[Tensor]: ...
def gradients(
    output: Tensor,
    inputs: Tensor | Sequence[Tensor],
    grad: Any = None,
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
    root, seed = start(output, grad)
    targets = []
    for position, x in enumerate(inputs):
        if not isinstance(x, Tensor) or x._node is None:
            raise ValueError(f"input {position} must be a Tensor with requires_grad=True.")
        if x._node.op is not None and x._node.order > root.order:
            raise ValueError(
                f"input {position} was computed or updated after the output, which therefore does "
                "not depend on it. Pass the Tensor that was used: x, not x[0] or x.reshape(...)."
            )
        targets.append(x._node)
    if create_graph and isinstance(grad, Tensor):
        with use_mode(recording=True):
            seed = grad if grad.dtype == root.dtype else grad.astype(root.dtype)
    elif create_graph:
        seed = wrap(as_array(seed))

    wanted = set(targets)
    within = set(targets)
    for node in ancestry(root, since=min((target.order for target in targets), default=0)):
        if not within.isdisjoint(node.parents):
            within.add(node)

    def run(rule: Step) -> dict[Node, Any]:
        step, load = (recorded(rule), load_tensors) if create_graph else (rule, None)
        return propagate(root, seed, step, within=within, keep=wanted, load=load)

    # As in a transform, a rule that calls float() on a Tensor must fail, not just warn.
    with use_mode(recording=create_graph, inside_transform=True):
        found = run(call_rule)
        if any(has_nan(value_of(found[node])) for node in targets if node in found):
            found = run(careful_rule)
        if (observer := current_mode().observer) is not None:
            observer.propagated(root, value_of(seed), found, targets)
        return [_result(found.get(node), node, create_graph) for node in targets]


def _result(grad: Any, target: Node, create_graph: bool) -> Tensor:
    if not (isinstance(grad, Tensor) and grad.requires_grad):
        array = np.zeros(target.shape, target.dtype) if grad is None else as_array(value_of(grad))
        # A constant gets a node all the same, so that its derivative is zero, not an error.
        grad = wrap(array, Node(None, array, (), (), {}) if create_graph else None)
    return grad.clone()  # type: ignore[no-any-return]
