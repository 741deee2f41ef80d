"""Gradients as Tensors, which can be differentiated in turn.

A rule that is given Tensors in place of arrays records its own ops. So the backward pass that gives
first derivatives gives those of every order.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from ..core.backward import RuleCaller, Saved
from ..core.conversion import as_array, value_of
from ..core.masks import Masks, anywhere
from ..core.memory import Dropped
from ..core.mode import use_mode
from ..core.node import Node, ancestry
from ..core.passes import differentiate, start
from ..core.primitive import Primitive
from ..core.tensor import Tensor, wrap
from ..ops.errors import NotDifferentiableError
from ..ops.kinds import as_kind, kind_of
from ..ops.slots import node_of
from .recomputation import keep_replay

AT_ZERO = "'s gradient"
"""Ends the name of the op that makes a second derivative NaN at the corner of `abs` or a norm."""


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
    inputs = list(inputs)
    root, seed = start(node_of(output), grad)
    targets = [_target(position, node_of(x), root) for position, x in enumerate(inputs)]
    if create_graph and isinstance(grad, Tensor):  # It may have a graph of its own.
        with use_mode(recording=True):
            seed = as_kind(grad, Tensor).astype(root.dtype, copy=False)  # Rules are NumPy's.
    kind = kind_of([output, *inputs])
    return [as_kind(result, kind) for result in shares_of(root, targets, seed, create_graph)]


def shares_of(
    root: Node, targets: Sequence[Node], seed: Any, create_graph: bool, reached: Any = None
) -> list[Tensor]:
    """`gradients`, for nodes. If `reached` is given, only its zeros are exact, not the seed's."""
    within = between(targets, root)
    masks = Masks(root, seed if reached is None else reached, within)
    with use_mode(recording=create_graph, inside_transform=True):
        if create_graph:
            seed = seed if isinstance(seed, Tensor) else wrap(as_array(seed))
            recorded = functools.partial(on_tensors, masks)
            grads = differentiate(root, seed, targets, within, recorded, masks)
        else:
            grads = differentiate(root, seed, targets, within, masks=masks)
        keep_replay(None)
        return [_result(grads.get(node), node, create_graph) for node in targets]


def between(targets: Sequence[Node], root: Node) -> set[Node]:
    """The targets, and the nodes on a path from one of them to the root."""
    within = set(targets)
    for node in ancestry(root, since=min((target.order for target in targets), default=0)):
        if not within.isdisjoint(node.parents):
            within.add(node)
    return within


def _target(position: int, node: Node | None, root: Node) -> Node:
    if node is None:
        raise ValueError(f"input {position} must be a Tensor with requires_grad=True.")
    if node.op is not None and node.order > root.order:
        raise ValueError(
            f"input {position} was computed or updated after the output, which therefore does "
            "not depend on it. Pass the Tensor that was used: x, not x[0] or x.reshape(...)."
        )
    return node


def _result(grad: Any, target: Node, create_graph: bool) -> Tensor:
    if isinstance(grad, Tensor) and grad.requires_grad:
        return grad.astype(target.dtype)
    array = np.zeros(target.shape, target.dtype) if grad is None else as_array(value_of(grad))
    array = array.astype(target.dtype, order="C")
    # A constant gets a node all the same, so that its derivative is zero, not an error.
    return wrap(array, Node(None, array, (), (), {})).clone() if create_graph else wrap(array)


def _saved_tensors(node: Node) -> Saved:
    """A node's output and inputs, as Tensors in the graph."""
    arrays: tuple[Any, ...] = (node.value, *node.args)
    out, *inputs = (
        array if source is None or isinstance(array, Dropped) else wrap(array, source)
        for array, source in zip(arrays, (node, *node.parents), strict=True)
    )
    return out, inputs


def on_tensors(masks: Masks, call: RuleCaller) -> RuleCaller:
    """`call`, with Tensors in place of the saved arrays, so that the rules record their ops."""
    saved_tensors = functools.lru_cache(maxsize=1)(_saved_tensors)  # Once for all a node's inputs.

    def recorded(node: Node, position: int, grad: Any, arrays: Saved) -> Any:
        assert node.op is not None
        tensors = saved_tensors(node)
        try:
            share = call(node, position, grad, tensors)
        except Exception as error:  # A rule that is simply broken fails again on arrays.
            return _first_order_only(call, node, position, grad, tensors, error)
        if node.op.at_zero and anywhere(corner := _corner(node, grad, masks)):
            name = node.op.name + AT_ZERO
            undefined = Primitive(
                _unchanged, _nan_at_corner, name=name, variadic=True, on_complex="conjugated"
            )
            return undefined(share, *tensors[1], corner=corner)
        return share

    return recorded


def _corner(node: Node, grad: Any, masks: Masks) -> Any:
    """The elements at which a slope that is a convention would give a made-up second derivative.

    That is the tip of a cone, such as a norm at 0. The kink of `abs` counts only if its gradient
    depends on such an op, as in `abs(x) ** 2`: a sum of absolute values is no worse than ReLU.
    """
    assert node.op is not None
    if not anywhere(at_zero := functools.reduce(np.logical_and, [x == 0 for x in node.args])):
        return False
    if node.op.at_zero == "kink":
        sources = ancestry(*filter(None, [node_of(grad)]))
        if not any(x.op and x.op.at_zero for x in sources):
            return False
    return at_zero & masks.reached[node]


def _unchanged(share: Any, *others: Any, **options: Any) -> Any:
    return share


def _nan_at_corner(grad: Any, out: Any, position: int, inputs: Any, corner: Any) -> Any:
    return grad if position == 0 else np.where(corner, grad * np.nan, 0)


def _first_order_only(
    call: RuleCaller, node: Node, position: int, grad: Any, tensors: Saved, cause: Exception
) -> Any:
    """The share of a rule that cannot run on Tensors. Differentiating that share raises."""
    assert node.op is not None
    message = (
        f"{node.op.name} has a first derivative only: its rule for input {position} runs code that "
        "cannot be recorded. For higher orders, write the rule in NumPy, or make the function that "
        f"it calls a tg.primitive too. The cause: {cause}"
    )
    arrays = (node.value, node.args)
    lost = [x for x in (tensors[0], *tensors[1]) if isinstance(x, Tensor)]
    try:
        share = call(node, position, grad, arrays)  # A recorded `grad` is enough for tg.jvp.
    except Exception:
        share, lost = call(node, position, value_of(grad), arrays), [*lost, grad]
    return opaque(share, *lost, message=message)


def _opaque_rule(grad: Any, out: Any, position: int, inputs: Any, message: str) -> Any:
    if position > 0:
        raise NotDifferentiableError(message)
    return opaque(grad, *inputs[1:], message=message)


opaque: Primitive = Primitive(
    _unchanged, _opaque_rule, name="opaque", variadic=True, on_complex="conjugated"
)
"""`opaque(x, *lost)` is `x`, which depends on `lost` in a way that the graph does not hold."""
