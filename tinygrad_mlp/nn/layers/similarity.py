"""The directions of vectors."""

from typing import Any

import numpy as np

from ...core.conversion import Shape
from ...core.tensor import Tensor
from ...ops.precision import in_float32, is_half
from .._arguments import as_float, as_float_for, in_dtype
from ..module import Module


def _check_dim(dim: int | tuple[int, ...], shape: Shape) -> None:
    if isinstance(dim, int) and not -len(shape) <= dim < len(shape):
        raise ValueError(f"shape {shape} has no axis dim={dim}. For a single vector, pass dim=0.")


def normalize(
    input: Any, p: float = 2.0, dim: int | tuple[int, ...] = 1, eps: float = 1e-12
) -> Tensor:
    """Divide the vectors along `dim` by their p-norm, or by `eps` if that is larger."""
    x: Any = as_float(input)
    if is_half(x):
        return in_float32(normalize, x, p, dim, eps)
    _check_dim(dim, x.shape)
    norm = np.linalg.vector_norm(x, axis=dim, keepdims=True, ord=p)
    return x / np.where(norm < eps, float(eps), norm)  # type: ignore[no-any-return]


def cosine_similarity(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along `dim`. The inputs broadcast."""
    first = as_float_for(x1, x2)
    second = in_dtype(x2, first.dtype)
    if is_half(first):
        return in_float32(cosine_similarity, first, second, dim, eps)
    shape = np.broadcast_shapes(first.shape, second.shape)
    _check_dim(dim, shape)

    def direction(x: Any) -> Tensor:
        # Only `dim` is stretched, so that all pairs of rows need each row's norm once.
        own = [1] * (len(shape) - x.ndim) + list(x.shape)
        own[dim] = shape[dim]
        return normalize(x if x.shape == tuple(own) else np.broadcast_to(x, own), 2, dim, eps)

    out: Tensor = (direction(first) * direction(second)).sum(axis=dim)
    return out


class CosineSimilarity(Module):
    """`F.cosine_similarity` as a module."""

    _settings = ("dim", "eps")

    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        self.dim, self.eps = dim, eps

    def forward(self, x1: Any, x2: Any) -> Tensor:
        return cosine_similarity(x1, x2, self.dim, self.eps)
