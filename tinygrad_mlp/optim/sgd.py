"""Stochastic gradient descent."""

from ..core.conversion import Array
from ..core.tensor import Tensor
from .optimizer import Optimizer, Parameters, State
from .options import Group, check_options, check_switches
from .updates import descent_gradient, round_off_subnormals, zero_state


class SGD(Optimizer):
    """`w ← w − lr·g`, where `g` is the gradient plus `weight_decay·w`.

    With momentum, `v ← momentum·v + (1 − dampening)·g` takes the place of `g`; with `nesterov`,
    `g + momentum·v` does.
    """

    _optional_state = frozenset({"step"})

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        differentiable: bool = False,
    ) -> None:
        check_switches(differentiable=differentiable)
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _check(self, group: Group) -> None:
        check_options(group, "lr", "momentum", "dampening", "weight_decay")
        if group["nesterov"] and (group["momentum"] == 0 or group["dampening"] != 0):
            raise ValueError("nesterov needs a momentum above 0, and no dampening.")

    def initial_state(self, parameter: Tensor, group: Group) -> State:
        if group["momentum"] == 0:
            return {}
        state = zero_state(parameter, "momentum_buffer")
        return state if group["dampening"] == 0 else {"step": 0, **state}

    def _full_state(self, state: State, parameter: Tensor, group: Group) -> State:
        if group["dampening"] != 0 and state.get("momentum_buffer") is not None:
            state = {"step": 1, **state}  # PyTorch counts no steps: a buffer implies the first.
        return super()._full_state(state, parameter, group)

    def update_parameter(self, weights: Array, grad: Array, state: State, group: Group) -> None:
        if group["maximize"] or group["weight_decay"] != 0:
            grad = descent_gradient(weights, grad, group["maximize"], group["weight_decay"])
        momentum = group["momentum"]
        if momentum != 0:
            velocity = state["momentum_buffer"]
            velocity *= momentum
            if group["dampening"] == 0:
                velocity += grad
            else:  # As in PyTorch, the first gradient is not dampened.
                velocity += grad * (1 - group["dampening"] * (state["step"] > 0))
                state["step"] += 1
            round_off_subnormals(velocity)
            grad = grad + momentum * velocity if group["nesterov"] else velocity
        weights -= group["lr"] * grad
