"""Optimisers treat a complex number as two real ones, along a last axis of their own."""

from typing import Any

import numpy as np

from ..core.conversion import Array
from ..ops.common import is_complex


def as_pairs(x: Array) -> Array:
    """Real numbers stay as they are. Complex ones are copied, since `tg.jit` has no `.view`."""
    return np.stack([x.real, x.imag], axis=-1) if is_complex(x) else x


def from_pairs(pairs: Array) -> Any:
    return pairs[..., 0] + 1j * pairs[..., 1]
