"""Recurrent cells, which take one time step, and layers, which loop over a whole sequence."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from ...core.conversion import Shape, value_of, wide
from ...core.tensor import Tensor, wrap
from ...ops.arguments import as_count
from ...ops.device import check_device
from ...ops.precision import is_half
from ...transforms import scan
from .._arguments import check_choice, fraction, in_dtype
from ..activations.elementwise import relu, sigmoid, tanh
from ..init import redraw
from ..module import Module
from ..parameter import Parameter
from ..utils.rnn import PackedSequence, pack_like, pad_packed_sequence
from . import sweeps
from .dropout import dropout
from .linear import linear

State = tuple[Tensor, ...]
"""(h,), or (h, c) in an LSTM."""


class _Recurrent(Module):
    """What a cell and a layer share. `_step` comes from one of the three classes below."""

    _gates: ClassVar[int]
    _quick_sweep: Any  # From `sweeps`, or None.

    def reset_parameters(self) -> None:
        """Draw fresh weights, in place."""
        redraw(self)

    def _step(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        """The next state, from the linear maps of the input and of h."""
        raise NotImplementedError


class _RNNStep(_Recurrent):
    _gates = 1
    nonlinearity: str

    @property
    def _quick_sweep(self) -> sweeps.Sweep | None:
        return sweeps.TANH if self.nonlinearity == "tanh" else None

    def _step(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        return ((tanh if self.nonlinearity == "tanh" else relu)(from_input + from_hidden),)


class _LSTMStep(_Recurrent):
    _gates, _quick_sweep = 4, sweeps.LSTM

    def _step(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        input_gate, forget_gate, candidate, output_gate = (from_input + from_hidden).chunk(4, -1)
        cell = sigmoid(forget_gate) * state[1] + sigmoid(input_gate) * tanh(candidate)
        return sigmoid(output_gate) * tanh(cell), cell


class _GRUStep(_Recurrent):
    _gates, _quick_sweep = 3, sweeps.GRU

    def _step(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        x_reset, x_update, x_new = from_input.chunk(3, -1)
        h_reset, h_update, h_new = from_hidden.chunk(3, -1)
        candidate = tanh(x_new + sigmoid(x_reset + h_reset) * h_new)
        return (candidate + sigmoid(x_update + h_update) * (state[0] - candidate),)


def _as_pair(hx: Any) -> tuple[Any, ...]:
    if hx is not None and not (isinstance(hx, tuple | list) and len(hx) == 2):
        raise TypeError("the state must be a pair (h, c), as the previous step returned it.")
    return tuple(hx or (None, None))


def _as_state(state: Any, shape: Shape, dtype: np.dtype[Any]) -> Tensor:
    """A checked state, or zeros for None."""
    if state is None:
        return wrap(np.zeros(shape, dtype))
    tensor = in_dtype(state, dtype)
    if tensor.shape != shape:
        raise ValueError(f"this input needs a state of shape {shape}, but got {tensor.shape}.")
    return tensor


class _Cell(_Recurrent):
    _trained = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    _settings = ("input_size", "hidden_size", "bias")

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
        self.bias_ih = self._optional_parameter(bias, stacked, dtype)
        self.bias_hh = self._optional_parameter(bias, stacked, dtype)
        self.reset_parameters()

    def _run(self, input: Any, given: tuple[Any, ...]) -> State:
        x = in_dtype(input, self.weight_ih.dtype)
        if x.ndim not in (1, 2) or x.shape[-1] != self.input_size:
            raise ValueError(
                f"a cell takes one time step, of shape (N, {self.input_size}) or "
                f"({self.input_size},), but got {x.shape}."
            )
        from_input = linear(x, wide(self.weight_ih), self.bias_ih)
        shape = (*x.shape[:-1], self.hidden_size)
        state = tuple([_as_state(part, shape, from_input.dtype) for part in given])
        state = self._step(from_input, linear(state[0], wide(self.weight_hh), self.bias_hh), state)
        return tuple(part.astype(x.dtype) for part in state) if is_half(x) else state


class RNNCell(_RNNStep, _Cell):
    """From an input (N, input_size) and a state h, zero by default, to the next h."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: object = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.nonlinearity = check_choice("nonlinearity", nonlinearity, ("tanh", "relu"))
        super().__init__(input_size, hidden_size, bias, device=device, dtype=dtype)

    def forward(self, input: Any, hx: Any = None) -> Tensor:
        return self._run(input, (hx,))[0]


class LSTMCell(_LSTMStep, _Cell):
    """From an input (N, input_size) and a state (h, c), zero by default, to the next (h, c).

    The weights stack the input, forget, cell and output gates, in that order.
    """

    def forward(self, input: Any, hx: tuple[Any, Any] | None = None) -> tuple[Tensor, Tensor]:
        hidden, cell = self._run(input, _as_pair(hx))
        return hidden, cell


class GRUCell(_GRUStep, _Cell):
    """From an input (N, input_size) and a state h, zero by default, to the next h.

    The weights stack the reset, update and new gates, in that order.
    """

    def forward(self, input: Any, hx: Any = None) -> Tensor:
        return self._run(input, (hx,))[0]


class _Layers(_Recurrent):
    _settings: ClassVar[tuple[str, ...]] = (
        *("input_size", "hidden_size", "num_layers"),
        *("bias", "batch_first", "dropout", "bidirectional"),
    )
    proj_size = 0
    weight_ih_l0: Parameter
    weight_hh_l0: Parameter
    bias_ih_l0: Parameter
    bias_hh_l0: Parameter

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: object = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_device(device)
        self.input_size = as_count("input_size", input_size)
        self.hidden_size = as_count("hidden_size", hidden_size)
        self.num_layers = as_count("num_layers", num_layers)
        self.bias, self.batch_first = bool(bias), batch_first
        self.dropout, self.bidirectional = fraction("dropout", dropout), bool(bidirectional)
        for name, shape in self._shapes().items():
            setattr(self, name, self._new_parameter(shape, dtype))
        self.reset_parameters()

    def _directions(self) -> tuple[str, ...]:
        """How the names of each direction's parameters end."""
        return ("", "_reverse") if self.bidirectional else ("",)

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        stacked, width = self._gates * self.hidden_size, self.proj_size or self.hidden_size
        shapes: dict[str, tuple[int, ...]] = {}
        for layer in range(self.num_layers):
            inputs = width * len(self._directions()) if layer else self.input_size
            own: dict[str, tuple[int, ...]] = {"weight_ih": (stacked, inputs)}
            own["weight_hh"] = (stacked, width)
            if self.bias:
                own["bias_ih"] = own["bias_hh"] = (stacked,)
            if self.proj_size:
                own["weight_hr"] = (width, self.hidden_size)
            for direction in self._directions():
                shapes |= {f"{name}_l{layer}{direction}": shape for name, shape in own.items()}
        return shapes

    @property
    def _trained(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self._shapes())

    def flatten_parameters(self) -> None:
        """Nothing. In PyTorch, it arranges the weights for a GPU."""

    def _sweep(self, x: Any, is_real: Any, state: State, suffix: str) -> tuple[Any, State]:
        """One layer in one direction, over a sequence whose first axis is time.

        Where the mask `is_real` is False, a step is padding and leaves the state as it is.
        """
        weights: list[Any] = [
            wide(getattr(self, name + suffix)) if name + suffix in vars(self) else None
            for name in ("weight_ih", "bias_ih", "weight_hh", "bias_hh", "weight_hr")
        ]
        weight_ih, bias_ih, weight_hh, bias_hh, weight_hr = weights
        from_input, reverse = linear(x, weight_ih, bias_ih), suffix.endswith("reverse")
        if is_real is None and weight_hr is None and x.ndim == 3 and self._quick_sweep:
            bias = wrap(np.zeros(len(weight_hh), x.dtype)) if bias_hh is None else bias_hh
            inputs = from_input[::-1] if reverse else from_input, weight_hh, bias, *state
            states = sweeps.all_states(self._quick_sweep, self._all_states, *inputs)
            if states is not None:
                return states[0, :0:-1] if reverse else states[0, 1:], tuple(states[:, -1])

        def step(before: State, row: tuple[Tensor, Any]) -> tuple[State, Tensor]:
            from_input, mask = row
            state: Any = self._step(from_input, linear(before[0], weight_hh, bias_hh), before)
            if weight_hr is not None:
                state = (linear(state[0], weight_hr), *state[1:])
            if mask is not None:
                state = tuple(np.where(mask, *pair) for pair in zip(state, before, strict=True))
            return state, state[0]

        state, outputs = scan(step, state, (from_input, is_real), reverse=reverse)
        return outputs, state

    def _all_states(self, from_input: Tensor, weight: Tensor, bias: Tensor, *first: Tensor) -> Any:
        """What `sweeps` computes, step by step."""
        states = [first]
        for row in from_input:
            states.append(self._step(row, linear(states[-1][0], weight, bias), states[-1]))
        return np.stack([np.stack(parts) for parts in zip(*states, strict=True)])

    def _run(self, input: Any, given: tuple[Any, ...]) -> tuple[Any, State]:
        if not isinstance(input, PackedSequence):
            return self._run_batch(input, given, self.batch_first)
        if input.data.shape[1:] != (self.input_size,):
            raise ValueError(
                f"packed data must have shape (steps, {self.input_size}), but got "
                f"{input.data.shape}. Pack sequences of shape (length, {self.input_size})."
            )
        padded, lengths = pad_packed_sequence(input)
        is_real = np.arange(len(padded))[:, None, None] < value_of(lengths)[:, None]
        outputs, final = self._run_batch(padded, given, False, is_real)
        return pack_like(outputs, input), final

    def _run_batch(
        self, input: Any, given: tuple[Any, ...], batch_first: bool, is_real: Any = None
    ) -> tuple[Tensor, State]:
        dtype = self.weight_ih_l0.dtype
        x = wide(in_dtype(input, dtype))
        is_swapped = batch_first and x.ndim == 3
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size or not x.shape[int(is_swapped)]:
            raise ValueError(
                f"the input must have shape ({'N, L' if batch_first else 'L, N'}, "
                f"{self.input_size}) or (L, {self.input_size}), with at least one time step L, "
                f"but got {x.shape}."
            )
        x = x.swapaxes(0, 1) if is_swapped else x
        leading = (self.num_layers * len(self._directions()), *x.shape[1:-1])
        widths = (self.proj_size or self.hidden_size, self.hidden_size)
        first = [_as_state(part, (*leading, widths[i]), x.dtype) for i, part in enumerate(given)]
        last: list[Any] = []
        for layer in range(self.num_layers):
            x = dropout(x, self.dropout, self.training) if layer else x
            outputs = []
            for direction in self._directions():
                start = tuple(part[len(last)] for part in first)
                output, end = self._sweep(x, is_real, start, f"_l{layer}{direction}")
                outputs.append(output)
                last.append(end)
            x = np.concatenate(outputs, -1) if self.bidirectional else outputs[0]
        final = tuple(in_dtype(np.stack(parts), dtype) for parts in zip(*last, strict=True))
        return in_dtype(x.swapaxes(0, 1) if is_swapped else x, dtype), final


class RNN(_RNNStep, _Layers):
    """From a sequence (L, N, input_size) and a state h, zero by default, to (outputs, last h).

    The outputs have shape (L, N, directions · hidden_size), and h has shape (num_layers ·
    directions, N, hidden_size). `batch_first` swaps L and N, except in h. N may be left out.
    A `PackedSequence` gives packed outputs, and the h of each sequence's own last step.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: object = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.nonlinearity = check_choice("nonlinearity", nonlinearity, ("tanh", "relu"))
        options = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__(input_size, hidden_size, *options, device=device, dtype=dtype)

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Tensor]:
        outputs, (hidden,) = self._run(input, (hx,))
        return outputs, hidden


class GRU(_GRUStep, _Layers):
    """`GRUCell` over a sequence, with the shapes of `RNN`."""

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Tensor]:
        outputs, (hidden,) = self._run(input, (hx,))
        return outputs, hidden


class LSTM(_LSTMStep, _Layers):
    """`LSTMCell` over a sequence, with the shapes of `RNN`. Its state is a pair (h, c).

    With `proj_size`, each h is projected to that size.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: object = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.proj_size = as_count("proj_size", proj_size, 0)
        if proj_size >= as_count("hidden_size", hidden_size):
            raise ValueError(f"proj_size={proj_size} must be less than hidden_size={hidden_size}.")
        options = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__(input_size, hidden_size, *options, device=device, dtype=dtype)

    def forward(
        self, input: Any, hx: tuple[Any, Any] | None = None
    ) -> tuple[Any, tuple[Tensor, Tensor]]:
        outputs, (hidden, cell) = self._run(input, _as_pair(hx))
        return outputs, (hidden, cell)
