"""RMSprop."""

import numpy as np

from ..core.conversion import Array
from ..core.tensor import Tensor
from .optimizer import Optimizer, Parameters, State
from .options import Group, check_options, check_switches
from .updates import (
    descent_gradient,
    lift_subnormals,
    round_off_subnormals,
    update_average,
    zero_state,
)


class RMSprop(Optimizer):
    """`w ← w − lr·g / (√v + eps)`, where `v` averages `g²` with decay rate `alpha`.

    With `centered`, `v` is the variance of `g`. With `momentum`, the quotient is accumulated.
    """

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        check_switches(capturable, differentiable)
        defaults = {
            "lr": lr,
            "alpha": alpha,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "centered": centered,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _check(self, group: Group) -> None:
        check_options(group, "lr", "alpha", "eps", "weight_decay", "momentum")
        if group["alpha"] >= 1:
            raise ValueError(f"alpha must be below 1, not {group['alpha']!r}.")

    def initial_state(self, parameter: Tensor, group: Group) -> State:
        velocity = ["momentum_buffer"] if group["momentum"] != 0 else []
        mean = ["grad_avg"] if group["centered"] else []
        return {"step": 0, **zero_state(parameter, "square_avg", *velocity, *mean)}

    def update_parameter(self, weights: Array, grad: Array, state: State, group: Group) -> None:
        grad = descent_gradient(weights, grad, group["maximize"], group["weight_decay"])
        state["step"] += 1
        square = state["square_avg"]
        scratch = np.empty_like(weights)
        update_average(square, np.square(grad, out=scratch), group["alpha"], scratch)
        lift_subnormals(square)
        if group["centered"]:
            update_average(state["grad_avg"], grad, group["alpha"], scratch)
            round_off_subnormals(state["grad_avg"])
            np.subtract(square, np.square(state["grad_avg"], out=scratch), out=scratch)
            square = np.maximum(scratch, 0, out=scratch)  # Rounding can take it below 0.

        np.sqrt(square, out=scratch)
        scratch += group["eps"]
        direction = np.divide(grad, scratch, out=scratch)
        if group["momentum"] != 0:
            direction = state["momentum_buffer"]
            direction *= group["momentum"]
            direction += scratch
            round_off_subnormals(direction)
        weights -= np.multiply(direction, group["lr"], out=scratch)
