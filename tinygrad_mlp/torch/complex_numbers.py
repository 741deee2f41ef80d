"""Making complex numbers, and taking them apart."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.conversion import StandIn
from ..core.primitive import Primitive
from ..core.tensor import Tensor
from ..ops import common, pairs
from ..ops.elementwise.arithmetic import conjugate
from ..ops.pytorch import shapes
from ..ops.pytorch.dtypes import alike, converted, floats
from ..ops.views import base_of, tie, view
from .elementwise import sign
from .memory import is_read_only

__all__ = ["adjoint", "angle", "complex", "conj", "conj_physical", "imag", "is_complex", "polar"]
__all__ += ["real", "resolve_conj", "sgn", "view_as_complex", "view_as_real"]


def complex(real: ArrayLike, imag: ArrayLike) -> Tensor:
    """The numbers with these real and imaginary parts."""
    return view_as_complex(np.stack(np.broadcast_arrays(*alike(real, imag)), -1)).copy()


def polar(abs: ArrayLike, angle: ArrayLike) -> Tensor:
    """The numbers with these absolute values and angles."""
    radius, radians = map(floats, alike(abs, angle))
    return complex(radius * np.cos(radians), radius * np.sin(radians))


def is_complex(input: ArrayLike) -> bool:
    """Whether the dtype is complex."""
    return common.is_complex(converted(input))


def real(input: ArrayLike) -> Tensor:
    """The real part, as a view."""
    return converted(input).real


def imag(input: ArrayLike) -> Tensor:
    """The imaginary part, as a view."""
    return converted(input).imag


def angle(input: ArrayLike) -> Tensor:
    """The angle from the positive real axis, from −π to π, with gradient 0 at 0."""
    x = floats(input)
    return np.angle(x if is_complex(x) else x + 0)  # + 0 turns −0 into 0.


def sgn(input: ArrayLike) -> Tensor:
    """z / |z|, and 0 at 0. For real numbers, `sign`."""
    return np.sign(converted(input)) if is_complex(input) else sign(input)


def conj_physical(input: ArrayLike) -> Tensor:
    """The complex conjugate, as a copy. Real numbers are their own."""
    return common.conjugated(converted(input))


def conj(input: ArrayLike) -> Tensor:
    """The complex conjugate, as a read-only view."""
    z = converted(input)
    if not is_complex(z):
        return z
    result: Tensor = conjugate(z)
    tie(result, z, z._data, result._data, (conjugate, None, {}))  # So that it follows updates.
    return result


def resolve_conj(input: ArrayLike) -> Tensor:
    """A copy that takes writes if it is a result of `conj`, and otherwise the Tensor itself."""
    x = converted(input)
    return x.copy() if is_complex(x) and is_read_only(x) else x


def adjoint(input: ArrayLike) -> Tensor:
    """`conj`, with the last two axes swapped."""
    return conj(input).mT


def _view(op: Primitive, inverse: Primitive, x: Tensor) -> Tensor:
    def store(base: Tensor, new: Tensor) -> Any:
        return inverse(new)

    result: Tensor = view(op, store, x)
    if isinstance(x._data, StandIn):  # The result is a copy, so each update has to be passed on.
        tie(result, x, x._data, result._data, (op, store, {}))
    return result if base_of(result) is x else shapes.broadcast_to(result, result.shape)


def view_as_real(input: ArrayLike) -> Tensor:
    """A view with the real and the imaginary part along a new last axis."""
    z = converted(input)
    if not is_complex(z):
        raise TypeError(f"view_as_real takes complex numbers, not {z.dtype}. Pass x.cfloat().")
    return _view(pairs.as_real, pairs.as_complex, z)


def view_as_complex(input: ArrayLike) -> Tensor:
    """The inverse of `view_as_real`: a view, or if the parts lie apart, a read-only copy."""
    x = converted(input)
    if x.dtype not in (np.float32, np.float64) or x.shape[-1:] != (2,):
        raise TypeError(
            "a complex number is a pair of float32 or float64 along the last axis, but got "
            f"{x.dtype} of shape {x.shape}."
        )
    return _view(pairs.as_complex, pairs.as_real, x)
