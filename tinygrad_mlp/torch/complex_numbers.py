"""Making complex numbers, and taking them apart."""

import builtins
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.conversion import StandIn
from ..core.primitive import Primitive
from ..core.tensor import Tensor
from ..ops import common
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
    """`conj_physical`, but read-only, because in PyTorch a write to it would change `input`."""
    result = conj_physical(input)
    return shapes.broadcast_to(result, result.shape) if is_complex(result) else result


def resolve_conj(input: ArrayLike) -> Tensor:
    """A copy that takes writes if it is a result of `conj`, and otherwise the Tensor itself."""
    x = converted(input)
    return x.copy() if is_complex(x) and is_read_only(x) else x


def adjoint(input: ArrayLike) -> Tensor:
    """`conj`, with the last two axes swapped."""
    return conj(input).mT


def _is_stand_in(array: Any) -> bool:
    """Under `tg.vmap` and `tg.jit`, there are no bytes to read as another dtype."""
    return isinstance(array, StandIn)


def _pairs(z: Any) -> Any:
    if _is_stand_in(z):
        return np.stack([z.real, z.imag], -1)
    return z[..., None].view(z.real.dtype)


def _numbers(pairs: Any) -> Any:
    if not _is_stand_in(pairs):
        adjacent = pairs if pairs.strides[-1] == pairs.itemsize else pairs.copy()
        return adjacent.view(np.result_type(pairs.dtype, 1j))[..., 0]
    # `x + 1j * y` would turn an infinite y into NaN, and lose the sign of a y of 0.
    x, y = pairs[..., 0], pairs[..., 1]
    height = 1j * np.where(np.isinf(y), 0, np.abs(y))
    z = x + np.where(np.isinf(y), builtins.complex(0, np.inf), height)
    return np.where(np.signbit(y), np.conj(z), z)


_as_real = Primitive(_pairs, lambda grad, out, z: _as_complex(grad), name="view_as_real", reads="")
_as_complex: Primitive = Primitive(
    _numbers,
    lambda grad, out, pairs: _as_real(grad),
    name="view_as_complex",
    reads="",
    on_complex="conjugated",
)


def _view(op: Primitive, inverse: Primitive, x: Tensor) -> Tensor:
    def store(base: Tensor, new: Tensor) -> Any:
        return inverse(new)

    result: Tensor = view(op, store, x)
    if _is_stand_in(x._data):  # The result is a copy, so each update has to be passed on.
        tie(result, x, x._data, result._data, (op, store, {}))
    return result if base_of(result) is x else shapes.broadcast_to(result, result.shape)


def view_as_real(input: ArrayLike) -> Tensor:
    """A view with the real and the imaginary part along a new last axis."""
    z = converted(input)
    if not is_complex(z):
        raise TypeError(f"view_as_real takes complex numbers, not {z.dtype}. Pass x.cfloat().")
    return _view(_as_real, _as_complex, z)


def view_as_complex(input: ArrayLike) -> Tensor:
    """The inverse of `view_as_real`: a view, or if the parts lie apart, a read-only copy."""
    x = converted(input)
    if x.dtype not in (np.float32, np.float64) or x.shape[-1:] != (2,):
        raise TypeError(
            "a complex number is a pair of float32 or float64 along the last axis, but got "
            f"{x.dtype} of shape {x.shape}."
        )
    return _view(_as_complex, _as_real, x)
