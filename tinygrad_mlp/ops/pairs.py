"""A complex array as a real one, with the two parts along a last axis, and back.

Both ways give a view where they can. The stand-ins of `vmap` and `jit` have no bytes to read as
another dtype, and get a copy.
"""

from typing import Any

import numpy as np

from ..core.conversion import StandIn
from ..core.primitive import Primitive
from .common import is_complex


def _is_stand_in(x: Any) -> bool:
    return isinstance(x, StandIn)


def as_pairs(z: Any) -> Any:
    """Real numbers stay as they are."""
    if not is_complex(z):
        return z
    if _is_stand_in(z):
        return np.stack([z.real, z.imag], -1)
    return z[..., None].view(z.real.dtype)


def from_pairs(pairs: Any) -> Any:
    if not _is_stand_in(pairs):
        adjacent = pairs if pairs.strides[-1] == pairs.itemsize else pairs.copy()
        return adjacent.view(np.result_type(pairs.dtype, 1j))[..., 0]
    # `x + 1j * y` would turn an infinite y into NaN, and lose the sign of a y of 0.
    x, y = pairs[..., 0], pairs[..., 1]
    height = 1j * np.where(np.isinf(y), 0, np.abs(y))
    z = x + np.where(np.isinf(y), complex(0, np.inf), height)
    return np.where(np.signbit(y), np.conj(z), z)


as_real = Primitive(as_pairs, lambda grad, out, z: as_complex(grad), name="view_as_real", reads="")
as_complex: Primitive = Primitive(
    from_pairs,
    lambda grad, out, pairs: as_real(grad),
    name="view_as_complex",
    reads="",
    on_complex="conjugated",
)
