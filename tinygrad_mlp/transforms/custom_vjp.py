"""`custom_vjp`: a user's forward and backward functions, as one `JointOp` for each call."""

import abc
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.conversion import as_array, value_of
from ..core.masks import anywhere, finite, is_spoiled
from ..core.mode import current_mode, observed
from ..core.node import Node, clock
from ..core.tensor import Tensor
from ..ops.custom import CustomOp, Isolated, custom_reach
from ..ops.random import preserved_random_state
from ..ops.slots import node_of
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
    halves = (
        CustomOp(Flat(forward, f"the forward function of {name}"), name=name),
        CustomOp(Flat(backward, f"the backward function of {name}"), name=name),
    )

    @functools.wraps(forward, updated=())
    def op(*inputs: Any, **options: Any) -> Any:
        values: list[Any] = []
        call = _Call(*halves, Template(inputs, values, merge=False), values)
        return UsersOp(call, halves)(*values, **options)

    op.__name__ = op.__qualname__ = name
    return op


class Call(abc.ABC):
    """One call of a user's op, with the arguments of `JointOp`. Its node holds the arrays."""

    name: str
    remedy: str  # For a second derivative that cannot be had.

    @abc.abstractmethod
    def forward(self, /, *inputs: Any, **options: Any) -> tuple[Any, list[Any]]: ...

    @abc.abstractmethod
    def shares(self, grad: Any, out: Any, inputs: Any, saved: Any, options: Any) -> list[Any]:
        """Each input's gradient, with the saved values as constants."""

    @abc.abstractmethod
    def recorded_shares(self, grad: Any, out: Any, inputs: Any, saved: Any, options: Any) -> Any:
        """The same on Tensors, with the right derivatives. If it cannot, it raises."""

    def backward(self, grad: Any, out: Any, inputs: Any, saved: Any, /, **options: Any) -> Any:
        if not _is_tensor(leaves(out)[0]):
            return self.shares(grad, out, inputs, saved, options)
        try:
            return self.recorded_shares(grad, out, inputs, saved, options)
        except Exception as cause:  # A function that is simply broken fails again on arrays.
            message = f"{self.name} has a first derivative only. {self.remedy} The cause: {cause}"
        lost = [*filter(_is_tensor, inputs)]
        out, inputs = map_leaves(value_of, (out, inputs))
        try:
            shares = self.shares(grad, out, inputs, saved, options)  # This is enough for tg.jvp.
        except Exception:
            shares = self.shares(map_leaves(value_of, grad), out, inputs, saved, options)
            lost += filter(_is_tensor, leaves(grad))
        return [x if x is None else opaque(x, *lost, message=message) for x in shares]


class Rerun:
    """A second run of `forward`, on Tensors, which records how its saved values were made."""

    def __init__(self, forward: Callable[..., Any], inputs: Sequence[Any]) -> None:
        self._inputs = [x.clone() if _is_tensor(x) else x for x in inputs]
        self._since = next(clock)
        with preserved_random_state():
            self._out, self.saved = forward(*self._inputs)

    def check(self, first: Sequence[Any], again: Sequence[Any], grad: Any, shares: Any) -> None:
        """Raise unless it has saved the same numbers, and its steps give these shares too."""
        if len(again) != len(first) or any(map(_differ, again, first)):
            raise ValueError("run again, forward saves other values. Pass random numbers to it.")
        # Code such as a bisection gives right values, but records a wrong derivative for them.
        seeds = [*map(value_of, leaves(grad))]
        steps = Subgraph(leaves(self._out), self._since)
        found = steps.pull_back(seeds, [*map(node_of, self._inputs)])
        for share, other in zip(shares, found, strict=True):
            if share is not None and _differ(share, 0 if other is None else other, *seeds):
                raise ValueError(
                    "the steps of forward have another derivative than backward gives."
                )


class UsersOp(JointOp):
    """Those of one `source` are equal, so that a drawing can fold the blocks that use it."""

    is_custom = True

    def __init__(self, call: Call, source: Any) -> None:
        super().__init__(call.forward, call.backward, call.name, reach=_reach)
        self._source = source

    def __eq__(self, other: Any) -> bool:
        return type(other) is UsersOp and self._source is other._source

    def __hash__(self) -> int:
        return hash(self._source)


class Flat(Isolated):
    """A function, as `jit` and `vmap` can call it: on the numbers of Templates."""

    def unguarded(self, *values: Any, template: Template) -> Any:
        (args, options), known = template.filled(values), list(values)
        tensors = [(x, value_of(x)) for x in values if _is_tensor(x)]
        result = Template(self.function(*args, **options), known)
        if any(value_of(x) is not array for x, array in tensors):  # A write gives it a new one.
            raise self.write_error()
        new = known[len(values) :]
        if not tensors and any(_is_tensor(x) and x.is_recorded for x in new):
            raise TypeError(
                f"{self.role} uses a Tensor that needs a gradient and is not an input of the "
                "op. Pass it as a positional input, or call .detach() on it."
            )
        return result, *(new if tensors else map(value_of, new))


def run_as_op(op: CustomOp, /, *args: Any, **options: Any) -> Any:
    """Call the op's `Flat` function. It is traced and batched if it can be, or else taken whole."""
    values: list[Any] = []
    template = Template((args, options), values, merge=False)
    run = observed(current_mode().observers, "forward", op, op.forward)
    result, *new = run(*values, template=template)
    return result.filled([*values, *new])


class _Call(Call):
    remedy = (
        "For higher orders, write its backward function in NumPy, and either its forward function "
        "too, or save only inputs and outputs."
    )

    def __init__(
        self, forward: CustomOp, backward: CustomOp, inputs: Template, values: Any
    ) -> None:
        self.name, self._inputs = forward.name, inputs
        self._forward, self._backward = forward, backward
        self._is_needed = [_is_tensor(x) and x.is_recorded for x in values]

    def forward(self, /, *inputs: Any, **options: Any) -> tuple[Any, list[Any]]:
        result = run_as_op(self._forward, *self._inputs.filled(inputs), **options)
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
        return out, [Template(saved, known), *known[count:]]

    def backward(self, grad: Any, out: Any, inputs: Any, saved: Any, /, **options: Any) -> Any:
        is_cleaned = current_mode().reached is not None and not _is_tensor(leaves(out)[0])
        if is_cleaned and any(map(is_spoiled, saved)):
            # `core.masks` has cleaned the inputs that are cut off. So clean what they spoiled.
            again = self.forward(*inputs, **options)[1]
            saved = [*map(_mended, saved, again)] if len(again) == len(saved) else saved
        return super().backward(grad, out, inputs, saved, **options)

    def recorded_shares(self, grad: Any, out: Any, inputs: Any, saved: Any, options: Any) -> Any:
        if not may_vary(saved[0], saved[1:]):
            return self.shares(grad, out, inputs, saved, options)
        rerun = Rerun(functools.partial(self.forward, **options), inputs)
        shares = self.shares(grad, out, inputs, rerun.saved, options)
        rerun.check(saved[1:], rerun.saved[1:], grad, shares)
        return shares

    def shares(self, grad: Any, out: Any, inputs: Any, saved: Any, options: Any) -> list[Any]:
        outputs = leaves(out)
        grad = rebuild(out, map(_like, leaves(grad), outputs))
        values = [*inputs, *outputs, *leaves(options), *saved[1:]]
        given = run_as_op(self._backward, grad, saved[0].filled(values))
        given = given if isinstance(given, tuple | list) else (given,)
        if len(given) != len(places := self._inputs.tree):
            raise ValueError(
                f"the backward function of {self.name} returned {len(given)} gradient(s) for "
                f"{len(places)} input(s). Return a tuple with one for each, and None for those "
                "that need none."
            )
        shares: list[Any] = [None] * len(inputs)
        for number, pair in enumerate(zip(places, given, strict=True)):
            for at, share in _paired(*map(opened, pair)):
                if isinstance(at, int) and self._is_needed[at]:
                    shares[at] = self._checked(share, number, inputs[at], [*inputs, *outputs])
        return shares

    def _checked(self, share: Any, number: int, x: Any, involved: Sequence[Any]) -> Any:
        start = f"the backward function of {self.name} returned"
        if share is None:
            raise TypeError(
                f"{start} None for input {number}, which needs a gradient. Return one, nested as "
                "the input is, or zeros if that is meant. Or else .detach() the input."
            )
        share = share if hasattr(share, "dtype") else as_array(share)
        if share.shape != x.shape:
            raise ValueError(
                f"{start} shape {share.shape} for input {number}, which has shape {x.shape}. "
                "If forward broadcast that input, sum its gradient over every axis that it was "
                "copied along, as in db.sum(0). Check the order of the gradients too."
            )
        kind = share.dtype.kind
        if not (kind in "biuf" or (kind == "c" and any(map(np.iscomplexobj, involved)))):
            raise TypeError(f"{start} {share.dtype} for input {number}. Return real numbers.")
        return share.real if kind == "c" != x.dtype.kind else share


def may_vary(template: Template, values: Sequence[Any]) -> bool:
    """Whether these saved values could have a derivative in the inputs."""
    return template.has_objects or any(map(_is_inexact, values))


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
