"""Custom ops, as PyTorch has them written: a class with `forward` and `backward`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core import tensor as plain
from ...core.backward import unbroadcast
from ...core.conversion import as_array, value_of
from ...core.mode import Observer, current_mode, use_mode
from ...core.tensor import wrap
from ...ops.aliases import Function as Decorated
from ...ops.custom import CustomOp, checked_share, keeps_gradients
from ...ops.errors import NotDifferentiableError
from ...ops.kinds import as_kind
from ...ops.modes import no_grad, observing, set_to
from ...ops.slots import node_of
from ...ops.trees import leaves
from ...transforms.custom_vjp import Call, Flat, Rerun, UsersOp, may_vary, run_as_op
from ...transforms.nesting import Template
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


_CTX_FIELDS = {*vars(FunctionCtx(()))}


class Function:
    """A custom op. Define the static methods `forward(ctx, *inputs)` and `backward(ctx, *grads)`.

    `backward` gets a gradient for each output, and returns one or None for each input. Call the op
    with `apply`. With `setup_context(ctx, inputs, output)`, `forward` gets no `ctx`.

    If `forward` keeps floats other than its inputs and outputs, `create_graph=True` runs it again
    to record them. So a second derivative is right, or raises, where PyTorch's takes them for
    constants.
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
        with no_grad(), set_to(keeps_gradients, False):
            result = _run_forward(cls, ctx, inputs)
        if not any(ctx.needs_input_grad):
            return result
        results = result if isinstance(result, tuple) else (result,)
        recorded = _Call(cls, ctx, inputs, results).record(inputs, results)
        return recorded if isinstance(result, tuple) else recorded[0]


def _run_forward(op: type[Function], ctx: FunctionCtx, inputs: tuple[Any, ...]) -> Any:
    if op.setup_context is None:
        return op.forward(ctx, *inputs)
    op.setup_context(ctx, inputs, result := op.forward(*inputs))
    return result


class _Call(Call):
    """The node's inputs are the op's own, then the other saved Tensors, then the outputs."""

    remedy = (
        "For higher orders, save only inputs, outputs, and masks as booleans, and compute the rest "
        "in backward."
    )

    def __init__(self, op: type[Function], ctx: FunctionCtx, inputs: Any, results: Any) -> None:
        self.op, self.name, self.ctx = op, op.__name__, ctx
        self.places: list[int] = []  # Of the saved Tensors, among the node's inputs.
        self.settings = [None if isinstance(x, plain.Tensor) else x for x in inputs]
        self.input_ids = {*map(id, leaves(inputs))}
        self.likes = [(y.shape, y.dtype) if isinstance(y, plain.Tensor) else None for y in results]
        self.differentiable = [
            at
            for at, y in enumerate(results)
            if isinstance(y, plain.Tensor) and y.dtype.kind in "fc"
            if not any(y is x for x in ctx._without_gradient)
        ]

    def record(self, inputs: Any, results: Any) -> tuple[Any, ...]:
        """The results in the graph."""
        saved, self.ctx.saved_tensors, self.ctx._without_gradient = self.ctx.saved_tensors, (), ()
        if not self.differentiable:
            return tuple(results)
        own = [x if isinstance(x, plain.Tensor) else None for x in inputs]
        outputs = [results[at] for at in self.differentiable]
        others = [x for x in saved if not any(x is y for y in (*own, *outputs))]
        identities = [id(x) for x in (*own, *others, *outputs)]
        self.places = [identities.index(id(x)) for x in saved]
        constants = [x if x is None else plain.Tensor.detach(x) for x in (*others, *outputs)]
        made = UsersOp(self, self.op)(*own, *constants)
        recorded = dict(zip(self.differentiable, leaves(made), strict=True))
        return tuple(recorded.get(at, y) for at, y in enumerate(results))

    def forward(self, /, *inputs: Any, **options: Any) -> tuple[Any, list[Any]]:
        out = inputs[-len(self.differentiable) :]
        return out if len(out) > 1 else out[0].copy(), []

    def shares(self, grad: Any, out: Any, inputs: Any, saved: Any, options: Any) -> list[Any]:
        # A saved input or output comes back with its graph.
        held = [*inputs[: -len(self.differentiable)], *leaves(out)]
        return self._backward(self.ctx, grad, [held[at] for at in self.places], inputs)

    def recorded_shares(self, grad: Any, out: Any, inputs: Any, saved: Any, options: Any) -> Any:
        count = len(self.settings)
        others = {  # The saved Tensors that are neither inputs nor outputs.
            number: inputs[at]
            for number, at in enumerate(self.places)
            if count <= at < len(inputs) - len(self.differentiable)
        }
        template, first = _intermediates(self.ctx, others.values(), self.input_ids)
        if may_vary(template, first) and not hasattr(self.op.backward, "is_once_differentiable"):
            rerun = Rerun(self._record_forward, inputs[:count])
            ctx, input_ids = rerun.saved
            tensors = ctx.saved_tensors
            template, again = _intermediates(ctx, [tensors[at] for at in others], input_ids)
            if template.has_objects or any(map(node_of, again)):  # Else they are constants.
                shares = self._backward(ctx, grad, tensors, inputs)
                rerun.check(first, again, grad, shares[:count])
                return shares
        return self.shares(grad, out, inputs, saved, options)

    def _record_forward(self, *tensors: Any) -> tuple[Any, Any]:
        """The outputs of a new run, then its `ctx` and the ids of its inputs."""
        is_mutable = any(isinstance(x, list | dict | np.ndarray) for x in self.settings)
        if is_mutable or Template(self.settings, []).has_objects:
            raise TypeError("forward takes a list or another object that a second run may change.")
        pairs = zip(tensors, self.settings, strict=True)
        ctx = FunctionCtx(inputs := tuple(other if x is None else _own(x) for x, other in pairs))
        ctx.needs_input_grad = self.ctx.needs_input_grad
        with set_to(keeps_gradients, True), observing(_NoCuts()):
            result = _run_forward(self.op, ctx, inputs)
        results = result if isinstance(result, tuple) else (result,)
        return [results[at] for at in self.differentiable], (ctx, {*map(id, leaves(inputs))})

    def _backward(self, ctx: FunctionCtx, grad: Any, tensors: Any, inputs: Any) -> list[Any]:
        run = functools.partial(self._call_backward, ctx)
        if current_mode().observers:  # For foreign code, `vmap` takes one example at a time.
            run = functools.partial(run_as_op, CustomOp(Flat(run, self.name), name=self.name))
        given, count = run(leaves(grad), tensors), len(self.settings)
        if len(given) < count or any(x is not None for x in given[count:]):
            raise ValueError(
                f"{self.name}.backward returned {len(given)} gradient(s) for {count} input(s). "
                "Return one for each, or None if it has none."
            )
        shares: list[Any] = [None] * len(inputs)
        for at, x in enumerate(inputs[:count]):
            if ctx.needs_input_grad[at]:  # PyTorch takes None for zeros, and a broadcast shape.
                share = np.zeros(x.shape, x.dtype) if given[at] is None else given[at]
                shares[at] = unbroadcast(checked_share(share, self.name, at, (None, *inputs)), x)
        return shares

    def _call_backward(self, ctx: FunctionCtx, grads: Any, tensors: Any) -> list[Any]:
        by_output = dict(zip(self.differentiable, grads, strict=True))
        given = [by_output.get(at, like and np.zeros(*like)) for at, like in enumerate(self.likes)]
        recording = any(isinstance(x, plain.Tensor) for x in (*grads, *tensors))
        ctx.saved_tensors = tuple(map(_own, tensors))
        try:
            with use_mode(recording=recording), set_to(keeps_gradients, recording):
                shares = self.op.backward(ctx, *map(_own, given))
        finally:
            ctx.saved_tensors = ()
        shares = shares if isinstance(shares, tuple | list) else [shares]
        convert = functools.partial(as_kind, kind=plain.Tensor) if recording else value_of
        return [x if x is None else convert(x) for x in shares]


def _intermediates(ctx: FunctionCtx, tensors: Any, input_ids: set[int]) -> tuple[Template, Any]:
    """A Template of these Tensors and of the attributes that are no inputs, and its numbers."""
    attributes = [x for name, x in vars(ctx).items() if name not in _CTX_FIELDS]
    made = [x for x in leaves(attributes) if id(x) not in input_ids]
    values: list[Any] = []
    return Template([*tensors, *made], values, merge=False), values


class _NoCuts(Observer):
    """A value that is computed under `no_grad` must not pass for a constant."""

    def computed(self, op: Any, inputs: Any, options: Any, result: Any) -> None:
        if not current_mode().recording and any(map(node_of, inputs)):
            raise NotDifferentiableError("no_grad in forward drops a gradient.")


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

    checked.is_once_differentiable = True  # type: ignore[attr-defined]
    return checked  # type: ignore[return-value]
