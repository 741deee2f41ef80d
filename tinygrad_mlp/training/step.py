"""One training step, which either updates the model or leaves it as it was."""

import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .. import nn
from ..core.conversion import Array, value_of
from ..core.tensor import Tensor
from ..ops.slots import overwrite, stored_grad
from ..optim import LBFGS, Optimizer
from ..optim.lr_scheduler import LRScheduler, OneCycleLR
from ..optim.optimizer import parameters_of
from .backends import Backend
from .inputs.samples import Layout, tensors_for


class Step:
    """Call it with a batch's arrays, to train on them and get their loss."""

    def __init__(
        self,
        model: nn.Module,
        layout: Layout,
        loss: Callable[..., Tensor],
        optimizer: Optimizer,
        max_grad_norm: float | None,
        backend: Backend | None,
        scheduler: LRScheduler | None,
    ) -> None:
        self._model, self.is_compiled = model, backend is not None
        self._buffers = [buffer for _, buffer in model.named_buffers()]
        self._run = _training_step(model, layout, loss, optimizer, max_grad_norm)
        self.repeat: Callable[..., tuple[int, float]] | None = None
        """Takes further steps in machine code, as `BatchStep.repeat` says."""
        if backend is not None:
            from ..compiler.batch_step import BatchStep

            self._run = compiled = BatchStep(self._run, model._tensor_class, *backend)
            self.repeat = compiled.repeat if backend.name == "native" else None
        self._cycle = scheduler if isinstance(scheduler, OneCycleLR) else None
        if isinstance(optimizer, LBFGS):
            self._run = _lbfgs_step(optimizer, self._run)
        if isinstance(optimizer, LBFGS) or self._cycle:  # Each batch needs Python.
            self.repeat = None

    def __call__(self, arrays: Iterable[Array]) -> float:
        # The forward pass moves running statistics before the loss can be checked.
        saved = [value_of(buffer).copy() for buffer in self._buffers] if self._buffers else []
        try:
            value = float(self._run(*tensors_for(self._model, arrays)))
        except BaseException:
            for buffer, old in zip(self._buffers, saved, strict=True):
                overwrite(buffer, old)
            raise
        if self._cycle:
            self._cycle.step()
        return value


def _training_step(
    model: nn.Module,
    layout: Layout,
    loss: Callable[..., Tensor],
    optimizer: Optimizer,
    max_grad_norm: float | None,
) -> Callable[..., float]:
    names: dict[Tensor, str] = {parameter: name for name, parameter in model.named_parameters()}
    parameters = parameters_of(optimizer)
    call, count = layout.caller(model), layout.inputs
    update = None if isinstance(optimizer, LBFGS) else optimizer.step  # For that, it is a closure.

    def step(*batch: Tensor) -> float:
        optimizer.zero_grad()
        value = loss(call(*batch[:count]), *batch[count:])
        if not isinstance(value, Tensor):
            raise TypeError(f"the loss must return a Tensor, not a {type(value).__name__}.")
        value.backward()
        if not np.isfinite(value_of(value)):
            raise FloatingPointError("the loss is not finite")
        for parameter in parameters:
            if (grad := stored_grad(parameter)) is not None:
                name = names.get(parameter, "a parameter")
                _check_gradient(name, grad, will_be_clipped=max_grad_norm is not None)
        if max_grad_norm is not None:
            nn.utils.clip_grad_norm_(parameters, max_grad_norm)
        if update is not None:
            update()
        return value.item()

    return step


def _check_gradient(name: str, grad: Array, *, will_be_clipped: bool) -> None:
    """Optimisers square the gradient, and an infinite square would freeze a weight for good."""
    is_checked_as_is = will_be_clipped or grad.dtype == np.float16  # Its squares end at 256².
    if not (np.isfinite(grad).all() if is_checked_as_is else np.isfinite(np.vdot(grad, grad))):
        fault = f"too large to square in {grad.dtype}" if np.isfinite(grad).all() else "not finite"
        raise FloatingPointError(f"the gradient of {name} is {fault}")


def _lbfgs_step(optimizer: LBFGS, differentiate: Callable[..., float]) -> Callable[..., float]:
    """A step on a batch, for which `differentiate` fills the gradients and gives the loss."""

    def step(*batch: Any) -> float:
        calls = itertools.count()

        def closure() -> float:
            is_trial = next(calls) > 0 and optimizer.param_groups[0]["line_search_fn"]
            try:
                return differentiate(*batch)
            except FloatingPointError:
                if not is_trial:
                    raise
                return math.inf  # The search went too far, and will turn back.

        return float(optimizer.step(closure))

    return step
