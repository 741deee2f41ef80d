"""scikit-learn's three solvers. Each differs a little from its namesake in `optim`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.optimize

from .. import optim
from ..core.conversion import Array
from ..optim.lbfgs import Problem
from ..optim.optimizer import State
from ..optim.options import Group

_AT_A_LIMIT = 1  # SciPy's status once the moves or the evaluations are used up.
_LEAST_GAIN = 0.01  # A new search must take this share off the loss to earn another.


class Adam(optim.Adam):
    """`eps` is added to `√v` before `v` is corrected for its bias, so it weighs more at first."""

    def update_parameter(self, weights: Array, grad: Array, state: State, group: Group) -> None:
        correction = (1 - group["betas"][1] ** (state["step"] + 1)) ** 0.5
        super().update_parameter(weights, grad, state, {**group, "eps": group["eps"] / correction})


class SGD(optim.SGD):
    """The velocity adds up `lr·g`, so a new rate does not change what it has gathered."""

    def update_parameter(self, weights: Array, grad: Array, state: State, group: Group) -> None:
        super().update_parameter(weights, group["lr"] * grad, state, {**group, "lr": 1})


class LBFGS(optim.LBFGS):
    """One step is a whole search by SciPy's L-BFGS-B, whose `result` it keeps."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        assert closure is not None
        (group,) = self.param_groups
        problem = Problem(group["params"], closure)

        def loss_and_gradient(weights: Array) -> tuple[float, Array]:
            problem.move_to(weights)
            loss, grad = problem.evaluate()
            if not np.isfinite(loss):
                # SciPy would take that for convergence. From a high loss, it backs away.
                return 2 * abs(problem.first_result) + 1, np.zeros_like(weights)
            return loss, grad.astype(np.float64)

        weights, lowest, moves = problem.weights().astype(np.float64), np.inf, 0
        while True:
            self.result = result = scipy.optimize.minimize(
                loss_and_gradient,
                weights,
                method="L-BFGS-B",
                jac=True,
                options={
                    "maxiter": group["max_iter"] - moves,
                    "maxfun": group["max_eval"] - problem.evaluations,
                    "gtol": group["tolerance_grad"],
                },
            )
            result.nit, result.nfev = result.nit + moves, problem.evaluations
            # After a cliff, as an exponential has, the curvature that SciPy remembers shrinks its
            # steps to nothing. If it stops on a slope, a new search starts without that memory.
            is_on_slope = np.abs(result.jac).max() > max(group["tolerance_grad"], 1)
            if result.status == _AT_A_LIMIT or not (is_on_slope and result.fun < lowest):
                break
            weights, moves = result.x, result.nit
            lowest = result.fun - _LEAST_GAIN * abs(result.fun)
        problem.move_to(self.result.x)
        return self.result.fun


SOLVERS: dict[str, Callable[..., optim.Optimizer]] = {"adam": Adam, "sgd": SGD, "lbfgs": LBFGS}


def options_of(estimator: Any) -> Group:
    """The options of its solver, apart from the rate, which `Progress` sets."""
    if estimator.solver == "adam":
        return {"betas": (estimator.beta_1, estimator.beta_2), "eps": estimator.epsilon}
    if estimator.solver == "sgd":
        nesterov = bool(estimator.nesterovs_momentum and estimator.momentum)
        return {"momentum": estimator.momentum, "nesterov": nesterov}
    return {
        "max_iter": estimator.max_iter,
        "max_eval": estimator.max_fun,
        "tolerance_grad": estimator.tol,
        "line_search_fn": "strong_wolfe",  # So a trial that overflows is not an error.
    }
