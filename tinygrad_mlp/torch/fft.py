"""Fourier transforms: NumPy's, with PyTorch's arguments and dtypes."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.tensor import Tensor
from ..ops import fourier
from ..ops.common import conjugated
from ..ops.fourier import Norm, Sizes
from ..ops.methods.spellings import Dims
from ..ops.pytorch.dtypes import converted, floats
from .constructors import get_default_dtype
from .keywords import adapt_functions
from .missing import explain_missing
from .tensors import tensor

Transform = Callable[..., Tensor]


def _along_one(transform: Transform) -> Transform:
    def function(input: ArrayLike, n: int | None = None, dim: int = -1, norm: Norm = None) -> Any:
        """The transform along `dim`, of a signal that is cut or padded to length `n`."""
        return transform(floats(input), n, dim, norm)

    function.__name__ = transform.__name__
    return function


def _along_several(transform: Transform, default: Dims = None) -> Transform:
    def function(input: ArrayLike, s: Sizes = None, dim: Dims = default, norm: Norm = None) -> Any:
        """The transform along each of `dim`, with lengths `s`. A length of −1 is the default."""
        lengths: Any = s and [None if n == -1 else n for n in np.ravel(s).tolist()]
        return transform(floats(input), lengths, (dim,) if isinstance(dim, int) else dim, norm)

    function.__name__ = transform.__name__.lstrip("_")[:-1] + ("2" if default else "n")
    return function


def _hfftn(x: Any, s: Sizes, axes: Sizes, norm: Norm) -> Any:
    return fourier.irfftn(conjugated(x), s, axes, fourier.OPPOSITE.get(norm, norm))


def _ihfftn(x: Any, s: Sizes, axes: Sizes, norm: Norm) -> Any:
    return np.conj(fourier.rfftn(x, s, axes, fourier.OPPOSITE.get(norm, norm)))


fft, ifft = _along_one(fourier.fft), _along_one(fourier.ifft)
rfft, irfft = _along_one(fourier.rfft), _along_one(fourier.irfft)
hfft, ihfft = _along_one(fourier.hfft), _along_one(fourier.ihfft)
fftn, fft2 = _along_several(fourier.fftn), _along_several(fourier.fftn, (-2, -1))
ifftn, ifft2 = _along_several(fourier.ifftn), _along_several(fourier.ifftn, (-2, -1))
rfftn, rfft2 = _along_several(fourier.rfftn), _along_several(fourier.rfftn, (-2, -1))
irfftn, irfft2 = _along_several(fourier.irfftn), _along_several(fourier.irfftn, (-2, -1))
hfftn, hfft2 = _along_several(_hfftn), _along_several(_hfftn, (-2, -1))
ihfftn, ihfft2 = _along_several(_ihfftn), _along_several(_ihfftn, (-2, -1))


def fftshift(input: ArrayLike, dim: Dims = None) -> Tensor:
    """With frequency 0 moved to the middle."""
    return fourier.fftshift(converted(input), dim)


def ifftshift(input: ArrayLike, dim: Dims = None) -> Tensor:
    """The inverse of `fftshift`."""
    return fourier.ifftshift(converted(input), dim)


def fftfreq(n: int, d: float = 1.0, *, dtype: Any = None, **options: Any) -> Tensor:
    """The frequencies of `fft` for `n` samples that are `d` apart, with the options of `tensor`."""
    return tensor(np.fft.fftfreq(n, float(d)), dtype=dtype or get_default_dtype(), **options)


def rfftfreq(n: int, d: float = 1.0, *, dtype: Any = None, **options: Any) -> Tensor:
    """`fftfreq`, for `rfft`."""
    return tensor(np.fft.rfftfreq(n, float(d)), dtype=dtype or get_default_dtype(), **options)


adapt_functions(globals())

if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
