"""Adam, with the weight decay in the gradient or apart from it."""

import itertools

import numpy as np

from ..core.conversion import Array
from ..core.tensor import Tensor
from .optimizer import Optimizer, Parameters, State
from .options import Group, as_non_negative, check_options, check_switches
from .updates import descent_gradient, round_off_subnormals, update_average, zero_state

_BLOCK_BYTES = 1 << 17


class Adam(Optimizer):
    """`w ← w − lr·m / (√v + eps)`, for bias-corrected averages of the gradient and its square.

    `betas` are the decay rates of `m` and `v`. With `amsgrad`, the largest `v` so far is used.
    """

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        check_switches(capturable, differentiable)
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    def _check(self, group: Group) -> None:
        check_options(group, "lr", "eps", "weight_decay")
        betas = group["betas"]
        try:
            first, second = betas
        except (TypeError, ValueError):
            raise TypeError(f"betas must be a pair of numbers, not {betas!r}.") from None
        checked = (
            as_non_negative("betas[0]", first, below=1),
            as_non_negative("betas[1]", second, below=1),
        )
        if type(betas) is not tuple or checked[0] is not first or checked[1] is not second:
            group["betas"] = checked

    def initial_state(self, parameter: Tensor, group: Group) -> State:
        largest = ["max_exp_avg_sq"] if group["amsgrad"] else []
        return {"step": 0, **zero_state(parameter, "exp_avg", "exp_avg_sq", *largest)}

    def update_parameter(self, weights: Array, grad: Array, state: State, group: Group) -> None:
        lr, decay = group["lr"], group["weight_decay"]
        beta1, beta2 = group["betas"]
        if group["decoupled_weight_decay"] and decay != 0:
            weights *= 1 - lr * decay
            decay = 0
        if group["maximize"] or decay != 0:
            grad = descent_gradient(weights, grad, group["maximize"], decay)

        step = state["step"] = state["step"] + 1
        # Both bias corrections go into scalars, which saves their passes over the arrays.
        correction = (1 - beta2**step) ** 0.5
        eps, rate = group["eps"] * correction, lr * correction / (1 - beta1**step)
        arrays = [weights, grad, state["exp_avg"], state["exp_avg_sq"]]
        if group["amsgrad"]:
            arrays.append(state["max_exp_avg_sq"])
        for block, grad, mean, square, *largest in _blocks(arrays):
            scratch = np.empty_like(block)
            update_average(mean, grad, beta1, scratch)
            round_off_subnormals(mean)
            update_average(square, np.square(grad, out=scratch), beta2, scratch)
            if largest:
                square = np.maximum(largest[0], square, out=largest[0])
            np.sqrt(square, out=scratch)
            scratch += eps
            np.divide(mean, scratch, out=scratch)
            scratch *= rate
            block -= scratch


class AdamW(Adam):
    """Adam that shrinks the weights by `lr·weight_decay` directly, not through the averages."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        check_switches(capturable, differentiable)
        options = (lr, betas, eps, weight_decay, amsgrad)
        super().__init__(params, *options, maximize=maximize, decoupled_weight_decay=True)

    def _check(self, group: Group) -> None:
        super()._check(group)
        if not group["decoupled_weight_decay"]:
            raise ValueError("AdamW's weight decay is decoupled. For these options, use Adam.")


def _blocks(arrays: list[Array]) -> list[list[Array]]:
    """The arrays in slices of rows, so that the update's dozen passes find them in the cache."""
    first = arrays[0]
    count = first.nbytes // _BLOCK_BYTES
    if count < 3 or type(first) is not np.ndarray:  # A compiler is better off with whole arrays.
        return [arrays]
    count = min(count, len(first))
    edges = [len(first) * i // count for i in range(count + 1)]
    return [[array[start:stop] for array in arrays] for start, stop in itertools.pairwise(edges)]
