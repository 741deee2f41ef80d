"""L-BFGS, which treats all parameters as one vector."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from ..core.conversion import Array, as_numbers, value_of
from ..core.tensor import Tensor
from ..ops.common import is_complex
from ..ops.kinds import size_of
from ..ops.modes import enable_grad
from ..ops.pairs import as_pairs, from_pairs
from ..ops.precision import without_bfloat16
from ..ops.slots import overwrite, stored_grad
from .interrupts import deferred_interrupt
from .line_search import Point, strong_wolfe
from .optimizer import Optimizer, Parameters, State
from .options import Group, as_number, as_whole_number, check_options

_LEAST_CURVATURE = 1e-10
# The state has PyTorch's keys. `d` and `t` are the last direction and the distance along it.
# The history has the moves in `old_stps`, the gradient's changes in `old_dirs`, and the
# reciprocals of their products in `ro`. `H_diag` scales the first guess of the inverse Hessian.
_COUNTS = ("func_evals", "n_iter")
_NUMBERS = ("t", "H_diag", "prev_loss")
_VECTORS = ("d", "prev_flat_grad")
_HISTORY = ("old_stps", "old_dirs", "ro")


class LBFGS(Optimizer):
    """A quasi-Newton method, which learns the curvature from its last `history_size` moves.

    One `step(closure)` makes up to `max_iter` moves and about `max_eval` calls of the closure. It
    stops sooner if the gradient is within `tolerance_grad`, or the weights or the loss change by
    less than `tolerance_change`. Each move is `lr` times the Newton step or, with
    `line_search_fn="strong_wolfe"`, as long as a search from there finds good. The search shares
    the `max_eval` calls, by default 1.25 × `max_iter`, so raise it if `max_iter` is small.
    """

    _has_flat_state = True

    def __init__(
        self,
        params: Parameters,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": as_whole_number("max_iter", max_iter) * 5 // 4
            if max_eval is None
            else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)

    def _check(self, group: Group) -> None:
        check_options(group, "lr")
        for name in ("max_iter", "max_eval", "history_size"):
            group[name] = as_whole_number(name, group[name])
        for name in ("tolerance_grad", "tolerance_change"):  # A negative one is never met.
            group[name] = as_number(name, group[name])
        if (search := group["line_search_fn"]) not in (None, "strong_wolfe"):
            raise ValueError(f'line_search_fn must be None or "strong_wolfe", not {search!r}.')

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        if self.param_groups:
            raise ValueError("LBFGS takes only one parameter group. Put all parameters in it.")
        super().add_param_group(param_group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Lower the loss, and return the closure's first result.

        `closure` clears the gradients, computes the loss, calls `backward()` and returns the loss.
        If it raises, or Ctrl-C comes, the parameters and the state stay as before the step.
        """
        if not callable(closure):
            raise TypeError(
                "LBFGS computes the loss many times, so call step(closure), with a function that "
                "calls zero_grad(), computes the loss, calls backward() and returns the loss."
            )
        states, (group,) = self.state, self.param_groups
        self._check(group)
        problem, first = Problem(group["params"], closure), group["params"][0]
        old, weights = states.get(first), problem.weights()
        # A shallow copy will do, as its values are replaced and never changed.
        state: State = dict(old or dict.fromkeys(_COUNTS, 0))
        if "d" in state and (state["d"].shape, state["d"].dtype) != (weights.shape, weights.dtype):
            state = self._full_state(state, first, group)
        try:
            _minimise(problem, state, group)
            state["func_evals"] += problem.evaluations
            states[first] = state
            return problem.first_result
        except BaseException:
            with deferred_interrupt():
                problem.move_to(weights)
                states.pop(first, None)
                states.update({} if old is None else {first: old})
            raise

    def _full_state(self, state: State, parameter: Tensor, group: Group) -> State:
        size, dtype = sum(map(_length, group["params"])), _dtype(group["params"])

        def vector(value: Any) -> Array:
            array = as_numbers(without_bfloat16(value))
            if array.shape != (size,):
                raise ValueError(
                    f"the state of LBFGS has a vector of shape {array.shape}, but the parameters "
                    f"have {size} elements. Use the model that it was made for, or a new optimiser."
                )
            return array.astype(dtype)

        has_moved = state.get("n_iter", 0) > 0
        keys = (*_COUNTS, *_NUMBERS, *_VECTORS, *_HISTORY) if has_moved else _COUNTS
        if missing := [key for key in keys if state.get(key) is None]:
            raise ValueError(f"the state of LBFGS lacks {missing}.")
        result: State = {key: int(state[key]) for key in _COUNTS}
        if has_moved:
            if len({len(state[key]) for key in _HISTORY}) > 1:
                raise ValueError(f"in the state of LBFGS, {_HISTORY} differ in length.")
            result |= {key: float(state[key]) for key in _NUMBERS}
            result |= {key: vector(state[key]) for key in _VECTORS}
            result |= {
                key: [*map(float if key == "ro" else vector, state[key])] for key in _HISTORY
            }
        return result


class Problem:
    """The closure as a function of one vector."""

    def __init__(self, parameters: list[Tensor], closure: Callable[[], Any]) -> None:
        self._parameters, self._closure, self._dtype = parameters, closure, _dtype(parameters)
        self.evaluations = 0
        self.first_result: Any = None

    def weights(self) -> Array:
        return self._joined(value_of(parameter) for parameter in self._parameters)

    def move_to(self, weights: Array) -> None:
        start = 0
        for parameter in self._parameters:
            part = weights[start : (start := start + _length(parameter))]
            part = from_pairs(part.reshape(-1, 2)) if is_complex(parameter) else part
            overwrite(parameter, part.reshape(parameter.shape))

    def evaluate(self) -> tuple[float, Array]:
        with enable_grad():
            result = self._closure()
        if not isinstance(result, Tensor | np.ndarray | Real) or np.size(value_of(result)) != 1:
            raise TypeError(f"the closure must return the loss, as one number, not {result!r}.")
        grads = list(map(stored_grad, self._parameters))
        if not self.evaluations:
            self.first_result = result
            if all(grad is None for grad in grads):
                raise RuntimeError("no parameter got a gradient. Call backward() in the closure.")
        self.evaluations += 1
        pairs = zip(self._parameters, grads, strict=True)
        grad = self._joined(np.zeros(_length(p)) if grad is None else grad for p, grad in pairs)
        return as_number("the loss", result), grad

    def search(self, start: Point, direction: Array, guess: float, retries: int) -> Point:
        """Move to a good point along `direction`."""
        origin = self.weights()

        def point_at(distance: float) -> Point:
            self.move_to(origin + distance * direction)
            loss, grad = self.evaluate()
            with np.errstate(over="ignore", invalid="ignore"):  # The search backs away from these.
                return Point(distance, loss, float(grad @ direction), grad)

        found = strong_wolfe(point_at, start, guess, retries, _largest(direction))
        self.move_to(origin + found.distance * direction)
        return found

    def _joined(self, arrays: Iterable[Array]) -> Array:
        return np.concatenate([as_pairs(array).reshape(-1) for array in arrays], dtype=self._dtype)


def _minimise(problem: Problem, state: State, group: Group) -> None:
    loss, grad = problem.evaluate()
    tolerance = group["tolerance_change"]
    for moves_left in reversed(range(group["max_iter"])):
        if _largest(grad) <= group["tolerance_grad"]:
            return
        distance = float(group["lr"])
        if state["n_iter"] == 0:  # With no curvature to go by, the first move is a short one.
            state.update({key: [] for key in _HISTORY}, H_diag=1.0)
            distance /= max(1.0, float(np.abs(grad).sum()))
        else:
            _remember(state, grad, group["history_size"])
        direction = _newton_direction(state, grad)
        state.update(d=direction, t=distance, prev_flat_grad=grad, prev_loss=loss)
        state["n_iter"] += 1
        if (slope := float(grad @ direction)) > -tolerance:
            return

        if group["line_search_fn"] is not None:
            start, retries = Point(0.0, loss, slope, grad), group["max_eval"] - problem.evaluations
            state["t"], loss, _, grad = problem.search(start, direction, distance, retries)
        else:  # The weights are read afresh, as a closure may clamp them.
            problem.move_to(problem.weights() + distance * direction)
            if moves_left:
                loss, grad = problem.evaluate()
        if (
            problem.evaluations >= group["max_eval"]
            or state["t"] * _largest(direction) <= tolerance
            or abs(loss - state["prev_loss"]) < tolerance
        ):
            return


def _remember(state: State, grad: Array, size: int) -> None:
    """Add the last move to the history, if the loss curved upwards along it."""
    move, change = state["t"] * state["d"], grad - state["prev_flat_grad"]
    curvature = float(move @ change)
    if curvature > _LEAST_CURVATURE:
        for key, item in zip(_HISTORY, (move, change, 1 / curvature), strict=True):
            state[key] = [*state[key], item][-size:]
        state["H_diag"] = float(curvature / (change @ change))


def _newton_direction(state: State, grad: Array) -> Array:
    """`−grad` times the inverse Hessian that the history implies, by the two-loop recursion."""
    history = list(zip(*(state[key] for key in _HISTORY), strict=True))
    direction, shares = -grad, []
    for move, change, reciprocal in reversed(history):
        shares.append(reciprocal * float(move.dot(direction)))
        direction -= shares[-1] * change
    direction *= state["H_diag"]
    for move, change, reciprocal in history:
        direction += (shares.pop() - reciprocal * float(change.dot(direction))) * move
    return direction


def _largest(vector: Array) -> float:
    return float(np.abs(vector).max(initial=0))


def _length(parameter: Tensor) -> int:
    """How many places it has in the vector."""
    return size_of(parameter) * (2 if is_complex(parameter) else 1)


def _dtype(parameters: list[Tensor]) -> np.dtype[Any]:
    return np.result_type(np.float32, *{np.finfo(each.dtype).dtype for each in parameters})
