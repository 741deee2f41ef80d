"""Recurrent cells. Each call is one time step, so a sequence is a Python loop."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from ...core.conversion import Shape, wide
from ...core.tensor import Tensor, wrap
from ...ops.aliases import MaybeNone
from ...ops.arguments import as_count
from ...ops.device import check_device
from ...ops.precision import is_half
from .._arguments import in_dtype
from ..activations.elementwise import relu, sigmoid, tanh
from ..module import Module
from ..parameter import Parameter
from .linear import linear
from .resetting import redraw


def rnn_step(from_input: Tensor, from_hidden: Tensor, nonlinearity: str) -> Tensor:
    total = from_input + from_hidden
    return tanh(total) if nonlinearity == "tanh" else relu(total)


def lstm_step(from_input: Tensor, from_hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    input_gate, forget_gate, candidate, output_gate = (from_input + from_hidden).chunk(4, -1)
    cell = sigmoid(forget_gate) * cell + sigmoid(input_gate) * tanh(candidate)
    return sigmoid(output_gate) * tanh(cell), cell


def gru_step(from_input: Tensor, from_hidden: Tensor, hidden: Tensor) -> Tensor:
    x_reset, x_update, x_new = from_input.chunk(3, -1)
    h_reset, h_update, h_new = from_hidden.chunk(3, -1)
    candidate = tanh(x_new + sigmoid(x_reset + h_reset) * h_new)
    return candidate + sigmoid(x_update + h_update) * (hidden - candidate)


def checked_nonlinearity(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}.")
    return nonlinearity


def as_pair(hx: Any) -> tuple[Any, ...]:
    if hx is not None and not (isinstance(hx, tuple | list) and len(hx) == 2):
        raise TypeError("the state must be a pair (h, c), as the previous step returned it.")
    return tuple(hx or (None, None))


def as_state(state: Any, shape: Shape, dtype: np.dtype[Any]) -> Tensor:
    """A checked state, or zeros for None."""
    if state is None:
        return wrap(np.zeros(shape, dtype))
    tensor = in_dtype(state, dtype)
    if tensor.shape != shape:
        raise ValueError(f"this input needs a state of shape {shape}, but got {tensor.shape}.")
    return tensor


class _Cell(Module):
    _trained = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    _settings = ("input_size", "hidden_size", "bias")
    _gates: ClassVar[int]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: object = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_device(device)
        self.input_size = as_count("input_size", input_size)
        self.hidden_size = as_count("hidden_size", hidden_size)
        self.bias = bool(bias)
        stacked = self._gates * hidden_size
        self.weight_ih = self._new_parameter((stacked, input_size), dtype)
        self.weight_hh = self._new_parameter((stacked, hidden_size), dtype)
        self.bias_ih: Parameter | MaybeNone = self._new_parameter(stacked, dtype) if bias else None
        self.bias_hh: Parameter | MaybeNone = self._new_parameter(stacked, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw fresh weights, in place."""
        redraw(self)

    def _from_input(self, input: Any) -> Tensor:
        x = in_dtype(input, self.weight_ih.dtype)
        if x.ndim not in (1, 2) or x.shape[-1] != self.input_size:
            raise ValueError(
                f"a cell takes one time step, of shape (N, {self.input_size}) or "
                f"({self.input_size},), but got {x.shape}."
            )
        return linear(x, wide(self.weight_ih), self.bias_ih)

    def _from_hidden(self, hidden: Tensor) -> Tensor:
        return linear(hidden, wide(self.weight_hh), self.bias_hh)

    def _result(self, state: Tensor) -> Tensor:
        return state.astype(np.float16) if is_half(self.weight_ih) else state

    def _state(self, state: Any, like: Tensor) -> Tensor:
        return as_state(state, (*like.shape[:-1], self.hidden_size), like.dtype)


class RNNCell(_Cell):
    """From an input (N, input_size) and a state h, zero by default, to the next h."""

    _gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: object = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.nonlinearity = checked_nonlinearity(nonlinearity)
        super().__init__(input_size, hidden_size, bias, device=device, dtype=dtype)

    def forward(self, input: Any, hx: Any = None) -> Tensor:
        from_input = self._from_input(input)
        from_hidden = self._from_hidden(self._state(hx, from_input))
        return self._result(rnn_step(from_input, from_hidden, self.nonlinearity))


class LSTMCell(_Cell):
    """From an input (N, input_size) and a state (h, c), zero by default, to the next (h, c).

    The weights stack the input, forget, cell and output gates, in that order.
    """

    _gates = 4

    def forward(self, input: Any, hx: tuple[Any, Any] | None = None) -> tuple[Tensor, Tensor]:
        given, from_input = as_pair(hx), self._from_input(input)
        hidden, cell = (self._state(state, from_input) for state in given)
        hidden, cell = lstm_step(from_input, self._from_hidden(hidden), cell)
        return self._result(hidden), self._result(cell)


class GRUCell(_Cell):
    """From an input (N, input_size) and a state h, zero by default, to the next h.

    The weights stack the reset, update and new gates, in that order.
    """

    _gates = 3

    def forward(self, input: Any, hx: Any = None) -> Tensor:
        from_input = self._from_input(input)
        hidden = self._state(hx, from_input)
        return self._result(gru_step(from_input, self._from_hidden(hidden), hidden))
