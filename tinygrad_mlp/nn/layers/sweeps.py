"""A recurrent layer's whole sequence as one op, which is several times as quick as its steps.

It serves plain first derivatives in eager code. All else goes step by step, by the cells' own
formulas, to which tests tie these.

`states` has shape (1 or 2, L + 1, N, hidden): h, and an LSTM's c, from before the first step on. A
forward function fills it in, and returns what else its backward function needs. That one adds to
`grads`, of the same shape, what comes from later steps. It returns the gradients of the linear maps
of the input and of h.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.conversion import Array, value_of
from ...core.tensor import Tensor
from ...ops.linalg.contractions import as_rows
from ...ops.reducing.summing import column_sums
from ...transforms import vjp
from ...transforms.joint import JointOp
from ...transforms.recomputation import is_recomputing

Arrays = tuple[Array, ...]


class Sweep(NamedTuple):
    forward: Callable[..., Arrays]
    backward: Callable[..., Arrays]


_FEWEST_STEPS = 8  # A shorter sequence gains little, and its graph can be drawn in full.


def _by_gate(x: Array, gates: int) -> Array:
    """From (..., N, gates · hidden) to a view of shape (..., gates, N, hidden)."""
    return x.reshape(*x.shape[:-1], gates, -1).swapaxes(-2, -3)


def _blocks(weight: Array, bias: Array, gates: int, rows: int) -> tuple[Array, Array]:
    """Laid out so that each gate of a step is one stretch of memory."""
    return _by_gate(weight.T, gates).copy(), _by_gate(np.tile(bias, (rows, 1)), gates).copy()


def _apply_sigmoid(x: Array) -> None:
    np.exp(np.negative(x, out=x), out=x)
    x += 1
    np.divide(1, x, out=x)


def _tanh_forward(states: Array, from_input: Array, weight: Array, bias: Array) -> Arrays:
    (h,), matrix = states, weight.T.copy()
    for t, given in enumerate(from_input + bias):
        np.tanh(h[t] @ matrix + given, out=h[t + 1])
    return ()


def _tanh_backward(grads: Array, states: Array, weight: Array) -> Arrays:
    (grad_h,), shares = grads, 1 - np.square(states[0, 1:])
    for t in reversed(range(len(shares))):
        shares[t] *= grad_h[t + 1]
        grad_h[t] += shares[t] @ weight
    return shares, shares


def _lstm_forward(states: Array, from_input: Array, weight: Array, bias: Array) -> Arrays:
    h, c = states
    gates, tanh_c = np.empty((len(from_input), 4, *h.shape[1:]), h.dtype), np.empty_like(c[1:])
    matrices, biases = _blocks(weight, bias, 4, h.shape[1])
    for t, (now, given) in enumerate(zip(gates, _by_gate(from_input, 4), strict=True)):
        np.matmul(h[t], matrices, out=now)
        now += given
        now += biases
        candidate = np.tanh(now[2])
        _apply_sigmoid(now)  # One call for all four is quicker than two calls.
        now[2] = candidate
        np.add(now[1] * c[t], now[0] * now[2], out=c[t + 1])
        np.multiply(now[3], np.tanh(c[t + 1], out=tanh_c[t]), out=h[t + 1])
    return gates, tanh_c


def _lstm_backward(
    grads: Array, states: Array, weight: Array, gates: Array, tanh_c: Array
) -> Arrays:
    (grad_h, grad_c), (h, c) = grads, states
    shares = np.empty((*tanh_c.shape[:2], len(weight)), h.dtype)
    by_gate, offsets = _by_gate(shares, 4), np.zeros_like(gates[0])
    offsets[2] = 1  # A sigmoid's slope is y · (1 − y), and that of tanh (1 + y) · (1 − y).
    for t in reversed(range(len(gates))):
        now, dh, dc = gates[t], grad_h[t + 1], grad_c[t + 1]
        dc += dh * (now[3] - h[t + 1] * tanh_c[t])
        slopes = now + offsets
        slopes *= 1 - now
        slopes[0] *= now[2]
        slopes[1] *= c[t]
        slopes[2] *= now[0]
        slopes[:3] *= dc
        slopes[3] *= dh * tanh_c[t]
        by_gate[t] = slopes
        grad_h[t] += shares[t] @ weight
        grad_c[t] += dc * now[1]
    return shares, shares


def _gru_forward(states: Array, from_input: Array, weight: Array, bias: Array) -> Arrays:
    """`gates` holds the reset gate, the update gate, and what h gives to the candidate."""
    (h,) = states
    gates, candidates = np.empty((len(from_input), 3, *h.shape[1:]), h.dtype), np.empty_like(h[1:])
    matrices, biases = _blocks(weight, bias, 3, h.shape[1])
    for t, (now, given) in enumerate(zip(gates, _by_gate(from_input, 3), strict=True)):
        np.matmul(h[t], matrices, out=now)
        now += biases
        now[:2] += given[:2]
        _apply_sigmoid(now[:2])
        new = np.tanh(given[2] + now[0] * now[2], out=candidates[t])
        np.add(new, now[1] * (h[t] - new), out=h[t + 1])
    return gates, candidates


def _gru_backward(
    grads: Array, states: Array, weight: Array, gates: Array, candidates: Array
) -> Arrays:
    (grad_h,), (h,) = grads, states
    to_hidden = np.empty((*candidates.shape[:2], len(weight)), h.dtype)
    by_gate, to_new = _by_gate(to_hidden, 3), np.empty_like(candidates)
    for t in reversed(range(len(gates))):
        (reset, update, own), new, share = gates[t], candidates[t], by_gate[t]
        kept = grad_h[t + 1] * update
        replaced = grad_h[t + 1] - kept
        share[2] = to_own = np.multiply(replaced, 1 - new * new, out=to_new[t]) * reset
        share[0] = to_own * own * (1 - reset)
        share[1] = replaced * update * (h[t] - new)
        grad_h[t] += kept + to_hidden[t] @ weight
    to_input = to_hidden.copy()
    _by_gate(to_input, 3)[:, 2] = to_new
    return to_input, to_hidden


TANH = Sweep(_tanh_forward, _tanh_backward)
LSTM = Sweep(_lstm_forward, _lstm_backward)
GRU = Sweep(_gru_forward, _gru_backward)


@np.errstate(all="ignore")  # If anything is not finite, the steps are taken instead.
def _run(sweep: Sweep, inputs: Sequence[Array]) -> tuple[Array, Arrays]:
    from_input, weight, bias, *first = inputs
    states = np.empty((len(first), len(from_input) + 1, *first[0].shape), from_input.dtype)
    states[:, 0] = first
    return states, sweep.forward(states, from_input, weight, bias)


def _forward(*inputs: Array, sweep: Sweep, stepwise: Any) -> tuple[Array, list[Any]]:
    states, saved = _run(sweep, inputs)
    return states, [None if is_recomputing() else saved]


def _backward(grad: Any, out: Any, inputs: Any, saved: Any, sweep: Sweep, stepwise: Any) -> Any:
    if any(type(x) is not np.ndarray for x in (grad, out, *inputs)):
        shares = vjp(lambda given: stepwise(*given))(tuple(inputs), grad)
        is_recorded = isinstance(out, Tensor) or isinstance(grad, Tensor)
        return shares if is_recorded else [*map(value_of, shares)]
    gates = _run(sweep, inputs)[1] if saved[0] is None else saved[0]
    to_input, to_hidden = sweep.backward(grads := grad.copy(), out, inputs[1], *gates)
    rows = as_rows(to_hidden)
    return to_input, rows.T @ as_rows(out[0, :-1]), column_sums(rows), *grads[:, 0]


_ROLES = (None, "weight", "bias", "first h", "first c")
_swept = JointOp(_forward, _backward, name="recurrence", roles=_ROLES)


def all_states(sweep: Sweep, stepwise: Callable[..., Any], *inputs: Tensor) -> Tensor | None:
    """`stepwise(from_input, weight, bias, *first)` as one op, or None where that will not do."""
    arrays = [value_of(x) for x in inputs]
    is_plain = all(type(x) is np.ndarray and x.dtype.char in "fd" and x.size for x in arrays)
    if not is_plain or len(arrays[0]) < _FEWEST_STEPS:
        return None
    states: Tensor = _swept(*inputs, sweep=sweep, stepwise=stepwise)
    return states if np.isfinite(value_of(states)).all() else None
