"""PyTorch's initial weights, as bases for the layers of this namespace."""

import math

from ... import nn
from ...nn import init


class UniformByFanIn(nn.Module):
    weight: nn.Parameter

    def reset_parameters(self) -> None:
        """Draw the weights and biases uniformly from within ±1/√fan-in, in place."""
        _draw_within(self, math.prod(self.weight.shape[1:]) ** -0.5)


class UniformByHiddenSize(nn.Module):
    hidden_size: int

    def reset_parameters(self) -> None:
        """Draw the weights and biases uniformly from within ±1/√hidden_size, in place."""
        _draw_within(self, self.hidden_size**-0.5)


def _draw_within(layer: nn.Module, bound: float) -> None:
    for name in layer._trained:
        if (tensor := getattr(layer, name)) is not None:
            init.uniform_(tensor, -bound, bound)


class XavierAttention(nn.MultiheadAttention):
    def _reset_parameters(self) -> None:
        separate = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        for weight in (self.in_proj_weight, *separate):
            if weight is not None:
                init.xavier_uniform_(weight)
        self.out_proj.reset_parameters()
        for bias in (self.in_proj_bias, self.out_proj.bias):
            if bias is not None:
                init.zeros_(bias)
        for step in (self.bias_k, self.bias_v):
            if step is not None:
                init.xavier_normal_(step)
