"""Custom ops, as PyTorch has them written: a class with `forward` and `backward`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core import tensor as plain
from ...core.backward import unbroadcast
from ...core.conversion import as_array, value_of
from ...core.errors import NotDifferentiableError
from ...core.memory import dropped
from ...core.mode import current_mode, use_mode
from ...core.tensor import wrap
from ...ops.aliases import Function as Decorated
from ...ops.custom import keeps_gradients
from ...ops.kinds import as_kind
from ...ops.modes import no_grad, set_to
from ...ops.slots import node_of
from ...ops.trees import leaves, map_leaves
from ...transforms.custom_vjp import Flat, paired_op
from ..tensors import Tensor

__all__ = ["Function", "FunctionCtx", "once_differentiable"]


class FunctionCtx:
    """What `forward` leaves for `backward`. It takes any attribute."""

    def __init__(self, inputs: tuple[Any, ...]) -> None:
        self.needs_input_grad = tuple(isinstance(x, plain.Tensor) and x.is_recorded for x in inputs)
        self.saved_tensors: tuple[Any, ...] = ()
        self._without_gradient: tuple[Any, ...] = ()

    def save_for_backward(self, *tensors: plain.Tensor | None) -> None:
        """Keep Tensors, which `backward` finds in `saved_tensors`."""
        if not all(isinstance(x, plain.Tensor | None) for x in tensors):
            raise TypeError("save_for_backward takes Tensors. Set anything else as an attribute.")
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *outputs: plain.Tensor) -> None:
        """Leave these outputs out of the graph."""
        self._without_gradient = outputs

    def mark_dirty(self, *inputs: plain.Tensor) -> None:
        """Raises: `forward` must leave its inputs as they are."""
        raise NotImplementedError("forward cannot change an input. Start with x = x.clone().")

    def set_materialize_grads(self, value: bool) -> None:
        """An output that is not used always gets zeros as its gradient."""
        if not value:
            raise NotImplementedError("backward gets zeros for an unused output. Leave this out.")


class Function:
    """A custom op. Define the static methods `forward(ctx, *inputs)` and `backward(ctx, *grads)`.

    `backward` gets a gradient for each output, and returns one or None for each input. Call the op
    with `apply`. With `setup_context(ctx, inputs, output)`, `forward` gets no `ctx`.
    """

    forward: Callable[..., Any]
    backward: Callable[..., Any]
    setup_context: Callable[..., Any] | None = None

    def __call__(self, *inputs: Any) -> Any:
        raise TypeError(f"write {type(self).__name__}.apply(...), without making an instance.")

    @classmethod
    def apply(cls, *inputs: Any) -> Any:
        """Run `forward`, and record one node whose rule is `backward`."""
        ctx = FunctionCtx(inputs)
        with no_grad():
            if cls.setup_context is None:
                result = cls.forward(ctx, *inputs)
            else:
                cls.setup_context(ctx, inputs, result := cls.forward(*inputs))
        results = result if isinstance(result, tuple) else (result,)
        if not any(ctx.needs_input_grad):
            return result
        recorded = _recorded(cls, ctx, inputs, results)
        return recorded if isinstance(result, tuple) else recorded[0]


def _recorded(op: type[Function], ctx: FunctionCtx, inputs: Any, results: Any) -> tuple[Any, ...]:
    """The results in the graph. They and the saved Tensors go in as inputs, for it to hold."""
    outputs = {
        at: y
        for at, y in enumerate(results)
        if isinstance(y, plain.Tensor) and y.dtype.kind in "fc"
        if not any(y is x for x in ctx._without_gradient)
    }
    saved, ctx.saved_tensors, ctx._without_gradient = ctx.saved_tensors, (), ()
    if not outputs:
        return tuple(results)
    own = [x if isinstance(x, plain.Tensor) else None for x in inputs]
    # A saved input or output comes back with its graph. As in PyTorch, any other is a constant.
    others = [x for x in saved if not any(x is y for y in (*own, *outputs.values()))]
    identities = [id(x) for x in (*own, *outputs.values(), *others)]
    places, positions = [identities.index(id(x)) for x in saved], [*outputs]
    layouts = [(y.shape, y.dtype) if isinstance(y, plain.Tensor) else None for y in results]
    likes = [x if x is None else dropped(x.shape, x.dtype) for x in own]

    def forward(*arrays: Any) -> Any:
        *given, (computed, constants) = arrays
        out = [y.copy() for y in computed]
        return out if len(out) > 1 else out[0], [(*given, *out, *constants)[at] for at in places]

    def backward(grad: Any, kept: Any) -> Any:
        grads = dict(zip(positions, leaves(grad), strict=True))
        given = [grads.get(at, like and np.zeros(*like)) for at, like in enumerate(layouts)]
        recording = any(isinstance(x, plain.Tensor) for x in (*given, *kept))
        ctx.saved_tensors = tuple(map(_own, kept))
        try:
            with use_mode(recording=recording), set_to(keeps_gradients, False):
                shares = op.backward(ctx, *map(_own, given))
                shares = [*shares] if isinstance(shares, tuple | list) else [shares]
                while len(shares) > len(likes) and shares[-1] is None:
                    shares.pop()
                if len(shares) != len(likes):
                    raise ValueError(
                        f"{op.__name__}.backward returned {len(shares)} gradient(s) for "
                        f"{len(likes)} input(s). Return one for each, or None if it has none."
                    )
                return *map(_fitted, shares, likes, ctx.needs_input_grad), None
        finally:
            ctx.saved_tensors = ()

    constants = map_leaves(lambda x: x if x is None else x.detach(), ([*outputs.values()], others))
    made = paired_op(forward, backward, op.__name__, Flat)(*own, constants)
    recorded = dict(zip(positions, leaves(made), strict=True))
    return tuple(recorded.get(at, y) for at, y in enumerate(results))


def _fitted(share: Any, like: Any, is_needed: bool) -> Any:
    """Unlike `custom_vjp`, PyTorch takes None for zeros, and a shape that the input expands to."""
    if not is_needed:
        return None
    if share is None:
        return np.zeros(like.shape, like.dtype)
    share = as_kind(share, plain.Tensor) if current_mode().recording else as_array(value_of(share))
    pairs = zip(like.shape[::-1], share.shape[::-1], strict=False)
    expands = share.ndim >= like.ndim and all(size in (1, other) for size, other in pairs)
    return unbroadcast(share, like) if expands and share.shape != like.shape else share


def _own(x: Any) -> Any:
    """A Tensor that the user's code may update in place, with no effect on the graph."""
    return None if x is None else wrap(as_array(value_of(x)), node_of(x), Tensor)


def once_differentiable(backward: Decorated) -> Decorated:
    """A decorator for a `backward` that cannot be differentiated: a second derivative raises."""

    @functools.wraps(backward)
    def checked(ctx: FunctionCtx, *grads: Any) -> Any:
        if current_mode().recording:
            raise NotDifferentiableError(
                f"{backward.__qualname__} is once_differentiable. Leave out create_graph=True."
            )
        return backward(ctx, *grads)

    return checked  # type: ignore[return-value]
