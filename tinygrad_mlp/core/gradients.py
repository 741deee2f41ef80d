"""The two ways to run a backward pass: into `.grad`, or into returned Tensors."""

import math
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from .arrays import as_array, as_numbers, is_private
from .backward import Saved, Step, call_rule, propagate
from .dispatch import NotDifferentiableError, implements
from .mode import current_mode, use_mode
from .node import KEPT_SIZE, Dropped, Node, ancestry, shrink
from .singular import careful_rule, has_nan
from .tensor import Tensor, wrap


@implements("backward")
def backward(output: Tensor, grad: Any, retain_graph: bool) -> None:
    root, seed = start(output, grad)
    found = propagate(root, seed, keep=_is_kept)
    owned = [node for node in found if node.owner is not None]
    for node in owned:
        if has_nan(found[node]):
            found = propagate(root, seed, careful_rule, keep=_is_kept)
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
            node.grad = None if total is None else shrink(total)
            if not retain_graph:
                node.release()


def _is_kept(node: Node) -> bool:
    return node.owner is not None or math.prod(node.shape) <= KEPT_SIZE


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
        if output.size != 1:
            raise ValueError(
                f"the output has shape {root.shape}, not one element. Reduce it with .sum() or "
                ".mean(), or pass grad= of that shape."
            )
        return root, np.array(1, root.dtype, ndmin=len(root.shape))
    seed = grad._data if isinstance(grad, Tensor) else as_numbers(grad)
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
    targets = []
    for position, x in enumerate(inputs):
        if not isinstance(x, Tensor) or x._node is None:
            raise ValueError(f"input {position} must be a Tensor with requires_grad=True.")
        targets.append(x._node)
    root, seed = start(output, grad)
    if create_graph and isinstance(grad, Tensor):
        with use_mode(recording=True):
            seed = grad if grad.dtype == root.dtype else grad.astype(root.dtype)
    elif create_graph:
        seed = wrap(seed)

    wanted = set(targets)
    within = set(targets)
    for node in ancestry(root, since=min((target.order for target in targets), default=0)):
        if not within.isdisjoint(node.parents):
            within.add(node)

    def run(rule: Step) -> dict[Node, Any]:
        step, load = (_recorded(rule), _load_tensors) if create_graph else (rule, None)
        return propagate(root, seed, step, within=within, keep=wanted.__contains__, load=load)

    with use_mode(recording=create_graph):
        found = run(call_rule)
        if any(has_nan(_array_of(found[node])) for node in targets if node in found):
            found = run(careful_rule)
        if (observer := current_mode().observer) is not None:
            observer.propagated(root, _array_of(seed), found, targets)
        return [_result(found.get(node), node, create_graph) for node in targets]


def _array_of(value: Any) -> Any:
    return value._data if isinstance(value, Tensor) else as_array(value)


def _result(grad: Any, target: Node, create_graph: bool) -> Tensor:
    if isinstance(grad, Tensor) and grad.requires_grad:
        return grad.clone()
    array = np.zeros(target.shape, target.dtype) if grad is None else _array_of(grad).copy()
    # A constant gradient gets a node all the same, so that its derivative is zero, not an error.
    return wrap(array, Node(None, array, (), (), {}) if create_graph else None)


def _load_tensors(node: Node) -> Saved:
    """A node's saved arrays as Tensors in the graph: rules that get these record themselves."""
    arrays: tuple[Any, ...] = (node.value, *node.args)
    values = [
        array if source is None or isinstance(array, Dropped) else wrap(array, source)
        for array, source in zip(arrays, (node, *node.parents), strict=True)
    ]
    return values[0], values[1:]


def _recorded(rule: Step) -> Step:
    def step(node: Node, position: int, grad: Any, saved: Saved) -> Any:
        assert node.op is not None
        try:
            return rule(node, position, grad, saved)
        except (TypeError, AttributeError) as error:
            raise NotDifferentiableError(
                f"{node.op.name} has a first derivative only: its rule for input {position} runs "
                "code that cannot be recorded. For higher orders, write the rule in NumPy, or make "
                f"the function that it calls a tg.primitive too. The cause: {error}"
            ) from error

    return step
