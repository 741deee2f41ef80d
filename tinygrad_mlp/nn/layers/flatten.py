"""Flattening and its inverse, as layers."""

import math
from collections.abc import Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from ...core.tensor import Tensor
from ...ops.arguments import as_count
from ...ops.kinds import as_tensor
from ..module import Module


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`: by default, all but the batch's."""

    _settings = ("start_dim", "end_dim")

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Any) -> Tensor:
        out: Tensor = as_tensor(input).flatten(self.start_dim, self.end_dim)
        return out


class Unflatten(Module):
    """Splits axis `dim` into axes of the given sizes, one of which may be −1."""

    _settings = ("dim", "unflattened_size")

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        self.dim = dim
        self.unflattened_size = tuple(as_count("a size", size, -1) for size in unflattened_size)

    def forward(self, input: Any) -> Tensor:
        x = as_tensor(input)
        axis, sizes = normalize_axis_index(self.dim, x.ndim), list(self.unflattened_size)
        if sizes.count(-1) == 1 and 0 not in sizes:
            sizes[sizes.index(-1)] = x.shape[axis] // -math.prod(sizes)
        if -1 in sizes or math.prod(sizes) != x.shape[axis]:
            raise ValueError(
                f"axis {self.dim} of shape {x.shape} does not split into {self.unflattened_size}."
            )
        out: Tensor = x.reshape((*x.shape[:axis], *sizes, *x.shape[axis + 1 :]))
        return out
