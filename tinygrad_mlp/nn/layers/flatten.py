"""Flattening, as a layer."""

from typing import Any

from ...core.tensor import Tensor, as_tensor
from ..module import Module


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`: by default, all but the batch's."""

    _settings = ("start_dim", "end_dim")

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Any) -> Tensor:
        out: Tensor = as_tensor(input).flatten(self.start_dim, self.end_dim)
        return out
