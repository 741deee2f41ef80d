"""Batches of sequences that differ in length."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ...core.tensor import Tensor
from ...ops.kinds import as_tensor
from ...ops.pytorch.shapes import stack
from .._arguments import check_choice

__all__ = ["pad_sequence"]


def pad_sequence(
    sequences: Iterable[ArrayLike],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: Literal["right", "left"] = "right",
) -> Tensor:
    """N sequences of shape (length, ...) as one Tensor (longest, N, ...), or with N first."""
    tensors = list(map(as_tensor, sequences))
    if len({x.shape[1:] for x in tensors}) != 1 or not all(x.ndim for x in tensors):
        raise ValueError(
            "pad_sequence needs one or more sequences that differ only in length, but got shapes "
            f"{[x.shape for x in tensors]}."
        )
    check_choice("padding_side", padding_side, ("right", "left"))
    longest, padded = max(map(len, tensors)), []
    for x in tensors:
        filler = np.full((longest - len(x), *x.shape[1:]), padding_value, x.dtype)
        padded.append(np.concatenate([x, filler] if padding_side == "right" else [filler, x]))
    return stack(padded, 0 if batch_first else 1)
