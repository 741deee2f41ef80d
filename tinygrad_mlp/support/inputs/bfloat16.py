"""NumPy has no bfloat16, but one is exactly the upper half of a float32."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..aliases import Array


def from_bytes(data: bytes, shape: Sequence[int]) -> Array:
    bits = np.frombuffer(data, "<u2").astype(np.uint32) << 16
    return bits.view(np.float32).reshape(shape)


def widened(value: Any) -> Any:
    """`value`, in float32 if it is a PyTorch tensor of bfloat16."""
    return value.float() if str(getattr(value, "dtype", "")) == "torch.bfloat16" else value
