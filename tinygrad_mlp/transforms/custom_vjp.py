"""`custom_vjp`: a user's forward and backward functions, as one `JointOp` for each call."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.conversion import all_examples, as_array, value_of
from ..core.masks import anywhere, finite, is_spoiled
from ..core.mode import current_mode, observed
from ..core.node import Node, clock
from ..core.tensor import Tensor, wrap
from ..ops.custom import CustomOp, Isolated, copied, custom_reach, keeps_gradients
from ..ops.modes import set_to
from ..ops.slots import node_of
from ..ops.stand_ins import actual
from ..ops.trees import CONTAINERS, leaves, map_leaves, rebuild
from .gradients import opaque
from .joint import JointOp
from .nesting import Template, opened
from .subgraph import Subgraph


def custom_vjp(
    forward: Callable[..., tuple[Any, Any]], backward: Callable[..., Any], name: str | None = None
) -> Callable[..., Any]:
    """An op from `forward(*inputs, **options) -> (out, saved)` and `backward(grad, saved)`.

    Both get read-only arrays. Each input, `out` and `saved` may be nested, and `grad` is nested as
    `out` is. `backward` returns a tuple with each input's gradient, in exactly that input's shape,
    or None for an input that needs none. With one input, the tuple may be left out.

    The gradient of a complex number is ∂loss/∂x + i ∂loss/∂y, as in PyTorch.

    For higher orders, `backward` runs on Tensors. So does `forward`, if it has saved floats other
    than its inputs and outputs. If either cannot, a second derivative raises.

    >>> product = custom_vjp(lambda a, b: (a * b, (a, b)), lambda g, ab: (g * ab[1], g * ab[0]))
    >>> x = Tensor(3.0, requires_grad=True)
    >>> product(x, 2.0).backward()
    >>> x.grad
    array(2.)
    """
    if not (callable(forward) and callable(backward)):
        raise TypeError("custom_vjp takes two functions: forward, then backward.")
    name = name or str(getattr(forward, "__name__", "op")).strip("_<>")
    op = functools.wraps(forward, updated=())(paired_op(forward, backward, name, _OnCopies))
    op.__name__ = op.__qualname__ = name
    return op


def paired_op(forward: Any, backward: Any, name: str, kind: "type[Flat]") -> Callable[..., Any]:
    """`custom_vjp`. With `Flat` for its `kind`, the functions are trusted to write to no array."""
    # As an op of its own, each is traced and batched if it can be, and else called as it is.
    halves = (
        CustomOp(kind(forward, f"the forward function of {name}"), name=name),
        CustomOp(kind(backward, f"the backward function of {name}"), name=name),
    )

    def op(*inputs: Any, **options: Any) -> Any:
        values: list[Any] = []
        call = _Call(name, *halves, Template.of(inputs, values, merge=False), values)
        return _UsersOp(call)(*values, **options)

    return op


class _UsersOp(JointOp):
    """Those of one `custom_vjp` are equal, so that a drawing can fold the blocks that use it."""

    is_custom = True

    def __init__(self, call: "_Call") -> None:
        super().__init__(call.forward, call.backward, call.name, reach=_reach)
        self._source = call.forward_op

    def __eq__(self, other: Any) -> bool:
        return type(other) is _UsersOp and self._source is other._source

    def __hash__(self) -> int:
        return hash(self._source)


class Flat(Isolated):
    """A function, as `jit` and `vmap` can call it: on the numbers of Templates."""

    def __call__(self, *values: Any, template: Template) -> Any:
        return self.unguarded(*values, template=template)

    def unguarded(self, *values: Any, template: Template) -> Any:
        (args, options), known = template.filled(values), list(values)
        arrays = [*map(value_of, values)]
        with set_to(keeps_gradients, True):
            result = Template.of(self.function(*args, **options), known)
        if any(map(operator.is_not, arrays, map(value_of, values))):  # A Tensor takes a new array.
            raise self.write_error()
        new = known[len(values) :]
        if not any(isinstance(x, Tensor) for x in values):
            if any(isinstance(x, Tensor) and x.is_recorded for x in new):
                raise TypeError(
                    f"{self.role} uses a Tensor that needs a gradient and is not an input of the "
                    "op. Pass it as a positional input, or call .detach() on it."
                )
            new = [*map(value_of, new)]
        return result, *new


class _OnCopies(Flat):
    """`np.add.at` and SciPy's `overwrite_a` write even to an array that is read-only."""

    def __call__(self, *values: Any, template: Template) -> Any:
        copies = [*map(_copy, values)]
        result = Isolated.__call__(self, *copies, template=template)
        for pair in zip(values, copies, strict=True):
            x, copy = (actual(all_examples(value_of(each))) for each in pair)
            if type(x) is np.ndarray and (x != copy).any() and x.tobytes() != copy.tobytes():
                raise self.write_error()
        return result


def _run(half: CustomOp, /, *args: Any, **options: Any) -> Any:
    values: list[Any] = []
    template = Template.of((args, options), values, merge=False)
    run = observed(current_mode().observers, "forward", half, half.forward)
    result, *new = run(*values, template=template)
    return result.filled([*values, *new])


class _Call:
    """One call of the op. It holds no arrays: those are the node's."""

    def __init__(
        self, name: str, forward: CustomOp, backward: CustomOp, inputs: Template, values: list[Any]
    ) -> None:
        self.name, self._inputs = name, inputs
        self.forward_op, self.backward_op = forward, backward
        self._is_needed = [isinstance(x, Tensor) and x.is_recorded for x in values]

    def forward(self, /, *inputs: Any, **options: Any) -> tuple[Any, list[Any]]:
        result = _run(self.forward_op, *self._inputs.filled(inputs), **options)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise TypeError(
                f"the forward function of {self.name} must return a pair (out, saved). If there is "
                "nothing to save, return (out, None). Several outputs go in a tuple of their own."
            )
        out, saved = result
        if isinstance(out, np.ndarray) and any(out is x for x in inputs):
            out = out.copy()
        # A saved input or output is taken from the node, where it has its place in the graph.
        known = [*inputs, *leaves([out, options])]
        count = len(known)
        return out, [Template.of(saved, known), *known[count:]]

    def backward(self, grad: Any, out: Any, inputs: Any, saved: Any, /, **options: Any) -> Any:
        if not any(map(_is_tensor, leaves(out))):
            if current_mode().reached is not None and any(map(is_spoiled, saved)):
                # `core.masks` has cleaned the inputs that are cut off. So clean what they spoiled.
                again = self.forward(*inputs, **options)[1]
                saved = [*map(_mended, saved, again)] if len(again) == len(saved) else saved
            return self._shares(grad, out, inputs, saved, options)
        try:
            if saved[0].has_objects or any(map(_is_inexact, saved[1:])):
                return self._through_forward(grad, out, inputs, saved, options)
            return self._shares(grad, out, inputs, saved, options)
        except Exception as cause:  # A function that is simply broken fails again on arrays.
            message = (
                f"{self.name} has a first derivative only. For higher orders, write its backward "
                "function in NumPy, and either its forward function too, or save only inputs and "
                f"outputs. The cause: {cause}"
            )
        lost = [*filter(_is_tensor, inputs)]
        out, inputs = map_leaves(value_of, (out, inputs))
        try:
            shares = self._shares(grad, out, inputs, saved, options)  # This is enough for tg.jvp.
        except Exception:
            shares = self._shares(map_leaves(value_of, grad), out, inputs, saved, options)
            lost += filter(_is_tensor, leaves(grad))
        return [x if x is None else opaque(x, *lost, message=message) for x in shares]

    def _through_forward(self, grad: Any, out: Any, inputs: Any, saved: Any, options: Any) -> Any:
        """The shares, with the saved values computed again as functions of the inputs."""
        own, since = [x.clone() if _is_tensor(x) else x for x in inputs], next(clock)
        again, recorded = self.forward(*own, **options)
        if len(recorded) != len(saved) or any(map(_differ, recorded[1:], saved[1:])):
            raise ValueError("run again, forward saves other values. Pass random numbers to it.")
        shares = self._shares(grad, out, inputs, recorded, options)
        # Code such as a bisection gives right values, but records a wrong derivative for them.
        seeds = [*map(value_of, leaves(grad))]
        found = Subgraph(leaves(again), since).pull_back(seeds, [*map(node_of, own)])
        for share, other in zip(shares, found, strict=True):
            if share is not None and _differ(share, 0 if other is None else other, *seeds):
                raise ValueError(
                    "the steps of forward have another derivative than backward gives."
                )
        return shares

    def _shares(self, grad: Any, out: Any, inputs: Any, saved: Any, options: Any) -> list[Any]:
        grad = rebuild(out, map(_like, leaves(grad), leaves(out)))
        values = [*inputs, *leaves([out, options]), *saved[1:]]
        given = _run(self.backward_op, grad, saved[0].filled(values))
        given = given if isinstance(given, tuple | list) else (given,)
        places = self._inputs.filled(range(len(inputs)))
        if len(given) != len(places):
            raise ValueError(
                f"the backward function of {self.name} returned {len(given)} gradient(s) for "
                f"{len(places)} input(s). Return a tuple with one for each, and None for those "
                "that need none."
            )
        shares: list[Any] = [None] * len(inputs)
        for number, pair in enumerate(zip(opened(places), opened(given), strict=True)):
            for at, share in _paired(*pair):
                if type(at) is int and self._is_needed[at]:
                    shares[at] = self._checked(share, number, inputs[at], [*inputs, *leaves(out)])
        return shares

    def _checked(self, share: Any, number: int, x: Any, involved: Sequence[Any]) -> Any:
        start = f"the backward function of {self.name} returned"
        if share is None:
            raise TypeError(
                f"{start} None for input {number}, which needs a gradient. Return one, nested as "
                "the input is, or zeros if that is meant. Or else .detach() the input."
            )
        if np.shape(share) != x.shape:
            raise ValueError(
                f"{start} shape {np.shape(share)} for input {number}, which has shape {x.shape}. "
                "If forward broadcast that input, sum its gradient over the axes that it was "
                "copied along, as in db.sum(0). Check the order of the gradients too."
            )
        share = share if hasattr(share, "dtype") else as_array(share)
        if share.dtype.kind not in ("biufc" if any(map(np.iscomplexobj, involved)) else "biuf"):
            raise TypeError(f"{start} {share.dtype} for input {number}. Return real numbers.")
        return share.real if share.dtype.kind == "c" != x.dtype.kind else share


def _paired(like: Any, grads: Any) -> list[tuple[Any, Any]]:
    """Each leaf of an input with its gradient, or with None where the nestings differ."""
    if not isinstance(like, CONTAINERS):
        return [(like, grads)]
    if isinstance(like, dict):
        grads = [grads.get(key) for key in like] if isinstance(grads, dict) else None
        like = [*like.values()]
    if not (isinstance(grads, tuple | list) and len(grads) == len(like)):
        grads = [None] * len(like)
    return [pair for parts in zip(like, grads, strict=True) for pair in _paired(*parts)]


def _is_tensor(x: Any) -> bool:
    return isinstance(x, Tensor)


def _copy(x: Any) -> Any:
    return wrap(copied(value_of(x)), node_of(x)) if _is_tensor(x) else copied(x)


def _mended(x: Any, again: Any) -> Any:
    is_mendable = is_spoiled(x) and np.shape(again) == x.shape
    return np.where(np.isfinite(x), x, again) if is_mendable else x


def _is_inexact(x: Any) -> bool:
    return np.result_type(x).kind in "fc"


def _like(grad: Any, out: Any) -> Any:
    """The engine's gradient may be a scalar, and for float16 is float32."""
    return grad if grad is None else grad.astype(out.dtype, copy=False)


def _differ(a: Any, b: Any, *sources: Any) -> bool:
    """Whether by more than rounding, in them or in the arrays that they were computed from."""
    a, b = value_of(a), value_of(b)
    if not _is_inexact(a):
        return anywhere(a != b)
    size = sum(np.max(abs(finite(x)), initial=0) for x in (a, *sources) if x is not None)
    return anywhere(abs(a - b) > size * np.finfo(np.result_type(a)).eps ** 0.5)


def _reach(node: Node, position: int, reached: Any) -> Any:
    """A NaN or an infinity among the saved values must not pass for a path."""
    twin = Node(node.op, node.value, node.args, node.parents, map_leaves(finite, node.options))
    return custom_reach(twin, position, reached)
