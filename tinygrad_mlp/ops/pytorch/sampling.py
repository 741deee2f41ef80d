"""Random draws whose parameters are Tensors. No gradient flows through them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ...core.tensor import Tensor
from .. import random
from ..arguments import as_count
from ..device import Device, check_device
from ..random import Generator
from .dtypes import alike, floats

__all__ = ["bernoulli", "multinomial", "normal"]


def multinomial(
    input: ArrayLike,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Indices, drawn in proportion to the weights in a vector, or in each row of a matrix."""
    weights: Any = floats(input).detach().astype(np.float64)
    count, source = as_count("num_samples", num_samples), random.generator(generator)
    if weights.ndim not in (1, 2):
        raise ValueError(f"multinomial takes a vector or a matrix, not shape {weights.shape}.")
    if not ((weights >= 0) & np.isfinite(weights)).all():
        raise ValueError(
            "multinomial needs weights that are finite and not negative. Pass logits through "
            "softmax first."
        )
    needed = 1 if replacement else count
    if (np.sum(weights > 0, -1) < needed).any():
        raise ValueError(f"multinomial needs at least {needed} positive weight(s) in each row.")

    if count > 1 and not replacement:
        # Each index waits an exponential time, shorter for more weight. The first to arrive win.
        waits = -np.log1p(-source.random(weights.shape))
        times = np.where(weights > 0, waits / np.where(weights > 0, weights, 1), np.inf)
        return np.argsort(times, -1)[..., :count].copy()
    totals = np.cumsum(weights, -1)
    points = source.random((*weights.shape[:-1], count)) * totals[..., -1:]
    if count == 1:
        return (totals <= points).sum(-1, keepdims=True)
    if weights.ndim == 1:
        return np.searchsorted(totals, points, "right")
    return np.stack([np.searchsorted(*row, "right") for row in zip(totals, points, strict=True)])


def bernoulli(input: ArrayLike, *, generator: Generator | None = None) -> Tensor:
    """1 with each element's probability, and otherwise 0."""
    p = floats(input)
    if not ((p >= 0) & (p <= 1)).all():
        raise ValueError("bernoulli needs probabilities from 0 to 1. Pass logits through sigmoid.")
    return (p > random.generator(generator).random(p.shape)).astype(p.dtype)


def normal(
    mean: ArrayLike = 0.0,
    std: ArrayLike = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """Normal samples, in the given shape or in that of `mean` and `std`."""
    check_device(device)
    given = alike(mean, std)
    like = floats(next(x for x in given if isinstance(x, Tensor)))
    centre, scale = (x.detach() if isinstance(x, Tensor) else like.new_tensor(x) for x in given)
    if not (scale >= 0).all():
        raise ValueError("normal needs a std that is not negative.")
    shape = np.broadcast_shapes(centre.shape, scale.shape) if size is None else tuple(size)
    dtype = like.dtype if dtype is None else dtype
    values = centre + scale * random.standard_normal(shape, dtype, generator)
    return values.astype(dtype).requires_grad_(requires_grad)
