"""Recurrent layers, which take whole sequences. Their steps are those of the cells."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from ...core.conversion import wide
from ...core.tensor import Tensor
from ...ops.arguments import as_count
from ...ops.device import check_device
from .._arguments import fraction, in_dtype
from ..module import Module
from ..parameter import Parameter
from .dropout import dropout
from .linear import linear
from .recurrent import as_pair, as_state, checked_nonlinearity, gru_step, lstm_step, rnn_step
from .resetting import redraw

State = tuple[Tensor, ...]
"""(h,), or (h, c) in an LSTM."""


class _Recurrent(Module):
    _settings: ClassVar[tuple[str, ...]] = (
        *("input_size", "hidden_size", "num_layers"),
        *("bias", "batch_first", "dropout", "bidirectional"),
    )
    _gates: ClassVar[int]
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

    def reset_parameters(self) -> None:
        """Draw fresh weights, in place."""
        redraw(self)

    def flatten_parameters(self) -> None:
        """Nothing. In PyTorch, it arranges the weights for a GPU."""

    def _step(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        raise NotImplementedError

    def _sweep(self, x: Any, state: State, suffix: str) -> tuple[Any, State]:
        """One layer in one direction, over a sequence whose first axis is time."""
        weight_ih, bias_ih, weight_hh, bias_hh, weight_hr = (
            wide(getattr(self, name + suffix)) if name + suffix in vars(self) else None
            for name in ("weight_ih", "bias_ih", "weight_hh", "bias_hh", "weight_hr")
        )
        from_input = linear(x, weight_ih, bias_ih)
        order = -1 if suffix.endswith("reverse") else 1
        outputs: list[Any] = []
        for t in range(len(x))[::order]:
            state = self._step(from_input[t], linear(state[0], weight_hh, bias_hh), state)
            if weight_hr is not None:
                state = (linear(state[0], weight_hr), *state[1:])
            outputs.append(state[0])
        return np.stack(outputs[::order]), state

    def _run(self, input: Any, given: tuple[Any, ...]) -> tuple[Tensor, State]:
        dtype = self.weight_ih_l0.dtype
        x = wide(in_dtype(input, dtype))
        is_swapped = self.batch_first and x.ndim == 3
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size or not x.shape[int(is_swapped)]:
            raise ValueError(
                f"the input must have shape ({'N, L' if self.batch_first else 'L, N'}, "
                f"{self.input_size}) or (L, {self.input_size}), with at least one time step L, "
                f"but got {x.shape}."
            )
        x = x.swapaxes(0, 1) if is_swapped else x
        leading = (self.num_layers * len(self._directions()), *x.shape[1:-1])
        widths = (self.proj_size or self.hidden_size, self.hidden_size)
        first = [as_state(part, (*leading, widths[i]), x.dtype) for i, part in enumerate(given)]
        last: list[Any] = []
        for layer in range(self.num_layers):
            x = dropout(x, self.dropout, self.training) if layer else x
            outputs = []
            for direction in self._directions():
                start = tuple(part[len(last)] for part in first)
                output, end = self._sweep(x, start, f"_l{layer}{direction}")
                outputs.append(output)
                last.append(end)
            x = np.concatenate(outputs, -1) if self.bidirectional else outputs[0]
        final = tuple(in_dtype(np.stack(parts), dtype) for parts in zip(*last, strict=True))
        return in_dtype(x.swapaxes(0, 1) if is_swapped else x, dtype), final


class RNN(_Recurrent):
    """From a sequence (L, N, input_size) and a state h, zero by default, to (outputs, last h).

    The outputs have shape (L, N, directions · hidden_size), and h has shape (num_layers ·
    directions, N, hidden_size). `batch_first` swaps L and N, except in h. N may be left out.
    """

    _gates = 1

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
        self.nonlinearity = checked_nonlinearity(nonlinearity)
        options = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__(input_size, hidden_size, *options, device=device, dtype=dtype)

    def _step(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        return (rnn_step(from_input, from_hidden, self.nonlinearity),)

    def forward(self, input: Any, hx: Any = None) -> tuple[Tensor, Tensor]:
        outputs, (hidden,) = self._run(input, (hx,))
        return outputs, hidden


class GRU(_Recurrent):
    """`GRUCell` over a sequence, with the shapes of `RNN`."""

    _gates = 3

    def _step(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        return (gru_step(from_input, from_hidden, state[0]),)

    def forward(self, input: Any, hx: Any = None) -> tuple[Tensor, Tensor]:
        outputs, (hidden,) = self._run(input, (hx,))
        return outputs, hidden


class LSTM(_Recurrent):
    """`LSTMCell` over a sequence, with the shapes of `RNN`. Its state is a pair (h, c).

    With `proj_size`, each h is projected to that size.
    """

    _gates = 4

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

    def _step(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        return lstm_step(from_input, from_hidden, state[1])

    def forward(
        self, input: Any, hx: tuple[Any, Any] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        outputs, (hidden, cell) = self._run(input, as_pair(hx))
        return outputs, (hidden, cell)
