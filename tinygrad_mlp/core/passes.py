"""A whole backward pass: `propagate`, with users' hooks, and again with masks after a NaN."""

import cmath
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .backward import RuleCaller, Saved, call_rule, propagate
from .conversion import all_examples, as_gradient, value_of, wide
from .errors import warn
from .masks import Masks, is_spoiled
from .memory import keep_heap
from .mode import current_mode
from .node import Node, ancestry

hooks_in_use: set[weakref.ref[Any]] = set()  # While it is empty, no pass looks for hooks.


def start(root: Node | None, grad: Any) -> tuple[Node, Any]:
    """The node that a backward pass starts from, and its gradient: 1, unless `grad` is given."""
    if root is None:
        raise RuntimeError(
            "this Tensor has no graph to differentiate. Compute it from a Tensor with "
            "requires_grad=True, outside no_grad; for a gradient of a gradient, pass "
            "create_graph=True to the first tg.gradients."
        )
    if grad is not None:
        return root, as_gradient(grad, root, "grad")
    if root.size != 1 or root.dtype.kind == "c":
        raise ValueError(
            f"the output is {root.dtype} of shape {root.shape}, not one real number. Take .sum() "
            "or .mean() of several, .real or np.abs of a complex one, or pass grad= of that shape."
        )
    return root, np.ones(root.shape, root.dtype) if root.shape else root.dtype.type(1)


def differentiate(
    root: Node,
    seed: Any,
    targets: Sequence[Node] | None = None,  # By default, the nodes that fill a `.grad`.
    within: set[Node] | None = None,
    wrap: Callable[[RuleCaller], RuleCaller] = lambda call: call,
    masks: Masks | None = None,
) -> dict[Node, Any]:
    """The gradients of the targets, and of small nodes on the way. For float16, in float32."""
    hooked = {*filter(hooks_of, within or ancestry(root))} if hooks_in_use else ()
    keep = {*hooked, *(targets or ())}
    # Masking costs time, so first try without it. But a hook must not run twice.
    grads = {} if hooked else propagate(root, seed, wrap(call_rule), within, keep)
    ends = targets or [node for node in grads if node.owner is not None]
    met_nan, culprit = any(map(has_nan, [grads[node] for node in ends if node in grads])), None
    if met_nan or hooked:
        masks = masks or Masks(root, seed, within)
        grads = _with_hooks(root, seed, wrap(masks.call_rule), within, keep)
        ends = targets or [node for node in grads if node.owner is not None]
        spoiled = [masks.blamed[x].op for x in ends if x in masks.blamed and has_nan(grads[x])]
        met_nan, culprit = met_nan or bool(masks.blamed), next(iter(spoiled), None)
    for observer in (mode := current_mode()).watchers + mode.observers[::-1]:
        observer.propagated(root, value_of(seed), grads, ends, met_nan)
    if culprit and not is_spoiled(seed) and not (root.size == 1 and is_spoiled(root.value)):
        warn(
            f"a gradient is NaN, since the derivative of {culprit.name} is infinite or undefined "
            "here. Add a small constant to its input, or mask that input with np.where. For a "
            "distance, use np.linalg.norm, and for abs(z)**2, z.real**2 + z.imag**2."
        )
    keep_heap(sum([node.size for node in grads]) * root.dtype.itemsize)
    return grads


def has_nan(array: Any) -> bool:
    """Found from the sum of squares, which takes one pass and no temporary array."""
    if type(array) is np.ndarray and array.itemsize > 2:
        return cmath.isnan((flat := array.ravel()).dot(flat))
    if getattr(array := value_of(array), "is_surely_finite", False):  # `vmap` may know.
        return False
    array = wide(all_examples(array))
    return bool((squares := np.vdot(array, array)) != squares)


def hooks_of(node: Node) -> tuple[Callable[[Node, Any], Any], ...]:
    """A leaf's are kept by its Tensor, which gets a new node when it is frozen and thawed."""
    return getattr(node.owner() if node.op is None and node.owner else node, "_hooks", ())


def _with_hooks(root: Node, seed: Any, call: RuleCaller, within: Any, keep: set[Node]) -> Any:
    """`propagate`, in which each node's whole gradient goes through its hooks, once."""
    changed: dict[Node, Any] = {}

    def through_hooks(node: Node, grad: Any) -> Any:
        if node not in changed and hooks_of(node):
            changed[node] = functools.reduce(lambda x, hook: hook(node, x), hooks_of(node), grad)
        return changed.get(node, grad)

    def call_hooked(node: Node, position: int, grad: Any, saved: Saved) -> Any:
        return call(node, position, through_hooks(node, grad), saved)

    grads = propagate(root, seed, call_hooked, within, keep)
    for node in sorted(keep & grads.keys(), key=lambda node: -node.order):
        grads[node] = through_hooks(node, grads[node])
    return grads
