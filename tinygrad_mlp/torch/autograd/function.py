"""Custom ops, as PyTorch has them written: a class with `forward` and `backward`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core import tensor as plain
from ...core.conversion import as_array, value_of
from ...core.errors import NotDifferentiableError
from ...core.mode import current_mode, use_mode
from ...core.tensor import wrap
from ...ops import outputs as several
from ...ops.aliases import Function as Decorated
from ...ops.custom import CustomOp, checked_share
from ...ops.kinds import as_kind
from ...ops.modes import no_grad
from ...ops.slots import node_of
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
        recorded = _Call(cls, ctx, inputs, results).record(inputs, results)
        return recorded if isinstance(result, tuple) else recorded[0]


class _Call:
    """One use of a Function. Its node holds every Tensor, so they are freed as any op's are.

    The node's inputs are the op's own, then the other saved Tensors, then the outputs as computed.
    """

    def __init__(self, op: type[Function], ctx: FunctionCtx, inputs: Any, results: Any) -> None:
        self.op, self.ctx, self.count = op, ctx, len(inputs)
        self.differentiable = [
            position
            for position, y in enumerate(results)
            if isinstance(y, plain.Tensor) and y.dtype.kind in "fc"
            if not any(y is x for x in ctx._without_gradient)
        ]
        self.layouts = [
            (y.shape, y.dtype) if isinstance(y, plain.Tensor) else None for y in results
        ]
        self.saved: list[int] = []  # Places among the node's inputs, and then its outputs.
        self.latest: tuple[Any, tuple[Any, ...]] = (None, ())

    def record(self, inputs: Any, results: Any) -> tuple[Any, ...]:
        ctx, count = self.ctx, len(self.differentiable)
        saved, ctx.saved_tensors, ctx._without_gradient = ctx.saved_tensors, (), ()
        if not count:
            return tuple(results)
        own = [x if isinstance(x, plain.Tensor) else None for x in inputs]
        outputs = [results[position] for position in self.differentiable]
        others = [x for x in saved if not any(x is y for y in (*own, *outputs))]
        # A saved input or output comes back with its graph, which higher derivatives need.
        places = [id(x) for x in (*own, *others)] + [0] * count + [id(y) for y in outputs]
        self.saved = [places.index(id(x)) for x in saved]

        def forward(*arrays: Any, **options: Any) -> Any:
            if several.LAYOUT in options:  # The node's op is called again, as in a check.
                return several.join(arrays[-count:], self.op.__name__)[0]
            return arrays[-count:] if count > 1 else arrays[-1].copy()

        constants = [x if x is None else x.detach() for x in (*others, *outputs)]
        op = CustomOp(
            forward, self.rule, name=self.op.__name__, variadic=True, on_complex="conjugated"
        )
        made = op(*own, *constants)
        recorded = dict(zip(self.differentiable, made if count > 1 else [made], strict=True))
        return tuple(recorded.get(position, y) for position, y in enumerate(results))

    def rule(self, grad: Any, out: Any, position: int, inputs: Any, **options: Any) -> Any:
        if self.latest[0] is not grad:  # One call of `backward` serves all the inputs.
            self.latest = grad, self._shares(grad, out, inputs, options.get(several.LAYOUT))
        share = self.latest[1][position]
        if not any(self.ctx.needs_input_grad[position + 1 :]):
            self.latest = (None, ())
        if share is None:
            return np.zeros(inputs[position].shape, inputs[position].dtype)
        share = as_kind(share, plain.Tensor) if isinstance(grad, plain.Tensor) else value_of(share)
        return checked_share(share, self.op.__name__, position, (out, *inputs))

    def _shares(self, grad: Any, out: Any, inputs: Any, layout: Any) -> tuple[Any, ...]:
        grads, outs = (
            [x] if layout is None else layout.split(x, several.output) for x in (grad, out)
        )
        saved = [(*inputs, *outs)[place] for place in self.saved]
        by_output = dict(zip(self.differentiable, grads, strict=True))
        given = [
            by_output.get(at, like and np.zeros(*like)) for at, like in enumerate(self.layouts)
        ]
        self.ctx.saved_tensors = tuple(map(_own, saved))
        try:
            with use_mode(recording=isinstance(grad, plain.Tensor)):
                shares = self.op.backward(self.ctx, *map(_own, given))
        finally:
            self.ctx.saved_tensors = ()
        shares = tuple(shares) if isinstance(shares, tuple | list) else (shares,)
        if len(shares) < self.count or any(x is not None for x in shares[self.count :]):
            raise ValueError(
                f"{self.op.__name__}.backward returned {len(shares)} gradient(s) for {self.count} "
                "input(s). Return one for each, with None for those that have none."
            )
        return shares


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
