"""Adagrad, and Adadelta, which forgets old gradients."""

import numpy as np

from ..core.conversion import Array
from ..core.tensor import Tensor
from .optimizer import Optimizer, Parameters, State
from .options import Group, check_options, check_switches
from .updates import descent_gradient, lift_subnormals, update_average, zero_state


class Adagrad(Optimizer):
    """`w ← w − lr·g / (√s + eps)`, where `s` is the sum of every `g²` so far.

    After `n` steps, the rate is divided by `1 + n·lr_decay`.
    """

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        fused: bool | None = None,
        differentiable: bool = False,
    ) -> None:
        check_switches(differentiable=differentiable)
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "eps": eps,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _check(self, group: Group) -> None:
        check_options(group, "lr", "lr_decay", "weight_decay", "initial_accumulator_value", "eps")

    def initial_state(self, parameter: Tensor, group: Group) -> State:
        dtype = np.promote_types(parameter.dtype, np.float32)  # float16 would round the value.
        start = np.full(parameter.shape, group["initial_accumulator_value"], dtype)
        return {"step": 0, "sum": start}

    def update_parameter(self, weights: Array, grad: Array, state: State, group: Group) -> None:
        grad = descent_gradient(weights, grad, group["maximize"], group["weight_decay"])
        rate = group["lr"] / (1 + state["step"] * group["lr_decay"])
        state["step"] += 1
        total, scratch = state["sum"], np.empty_like(weights)
        total += np.square(grad, out=scratch)
        np.sqrt(total, out=scratch)
        scratch += group["eps"]
        np.divide(grad, scratch, out=scratch)
        scratch *= rate
        weights -= scratch


class Adadelta(Optimizer):
    """`w ← w − lr·Δ`, where `Δ = g·√(u + eps) / √(v + eps)`.

    `v` averages `g²` and `u` the earlier `Δ²`, both with decay rate `rho`.
    """

    def __init__(
        self,
        params: Parameters,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        check_switches(capturable, differentiable)
        defaults = {
            "lr": lr,
            "rho": rho,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _check(self, group: Group) -> None:
        check_options(group, "lr", "rho", "eps", "weight_decay")
        if group["rho"] > 1:
            raise ValueError(f"rho must be at most 1, not {group['rho']!r}.")

    def initial_state(self, parameter: Tensor, group: Group) -> State:
        return {"step": 0, **zero_state(parameter, "square_avg", "acc_delta")}

    def update_parameter(self, weights: Array, grad: Array, state: State, group: Group) -> None:
        grad = descent_gradient(weights, grad, group["maximize"], group["weight_decay"])
        state["step"] += 1
        square, moved = state["square_avg"], state["acc_delta"]
        delta, scratch = np.empty_like(weights), np.empty_like(weights)
        update_average(square, np.square(grad, out=scratch), group["rho"], scratch)
        lift_subnormals(square)
        np.add(moved, group["eps"], out=delta)
        delta /= np.add(square, group["eps"], out=scratch)
        np.sqrt(delta, out=delta)
        delta *= grad
        update_average(moved, np.square(delta, out=scratch), group["rho"], scratch)
        lift_subnormals(moved)
        delta *= group["lr"]
        weights -= delta
