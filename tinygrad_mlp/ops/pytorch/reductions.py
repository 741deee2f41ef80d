"""Functions that combine the elements along `dim`: by default, all of them."""

from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ...core.tensor import Tensor
from ..common import as_dtype, is_complex
from ..methods.spellings import NOT_GIVEN, Dims, axis_or_dim, required_axis
from .arithmetic import maximum, minimum
from .dtypes import converted, floats
from .sorting import ValuesAndIndices, picked

__all__ = ["all", "amax", "amin", "any", "argmax", "argmin", "count_nonzero", "cumprod", "cumsum"]
__all__ += ["log_softmax", "logsumexp", "max", "mean", "min", "norm", "prod", "softmax", "std"]
__all__ += ["sum", "trace", "var"]


def _axes(dim: Dims) -> Any:
    return tuple(dim) or None if isinstance(dim, list | tuple) else dim


def _summable(x: Any, dtype: DTypeLike | None) -> Any:
    x = converted(x)
    return as_dtype(x, np.int64 if dtype is None and x.dtype.kind == "u" else dtype)


def sum(
    input: ArrayLike,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    axis: Dims = NOT_GIVEN,
    keepdims: bool = False,
) -> Tensor:
    """The sum."""
    axes = _axes(axis_or_dim(dim, axis))
    return np.sum(_summable(input, dtype), axes, dtype, keepdims=keepdim or keepdims)


def mean(
    input: ArrayLike,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    axis: Dims = NOT_GIVEN,
    keepdims: bool = False,
) -> Tensor:
    """The average."""
    axes = _axes(axis_or_dim(dim, axis))
    return np.mean(floats(as_dtype(converted(input), dtype)), axes, keepdims=keepdim or keepdims)


def prod(
    input: ArrayLike, dim: Dims = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The product."""
    return np.prod(_summable(input, dtype), _axes(dim), dtype, keepdims=keepdim)


def var(
    input: ArrayLike,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The variance, which divides by n − 1, or by n − `correction`."""
    return _spread(np.var, input, dim, unbiased, keepdim, correction)


def std(
    input: ArrayLike,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The standard deviation: the root of `var`, with its options."""
    return _spread(np.std, input, dim, unbiased, keepdim, correction)


def _spread(function: Any, x: Any, dim: Dims, unbiased: Any, keepdim: bool, correction: Any) -> Any:
    if type(dim) is bool:  # As in `var(x, False)`.
        dim, unbiased = None, dim
    ddof = int(unbiased) if correction is None else correction
    return function(floats(x), _axes(dim), ddof=ddof, keepdims=keepdim)


@overload
def max(input: ArrayLike, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@overload
def max(input: ArrayLike, dim: ArrayLike | None = None) -> Tensor: ...
def max(
    input: ArrayLike, dim: ArrayLike | None = None, keepdim: bool = False
) -> Tensor | ValuesAndIndices:
    """The largest element. Along `dim`, the values and indices. Of two Tensors, `maximum`."""
    if isinstance(dim, int | np.integer):
        return picked(converted(input), argmax(input, int(dim), True), int(dim), keepdim)
    return amax(input) if dim is None else maximum(input, dim)


@overload
def min(input: ArrayLike, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@overload
def min(input: ArrayLike, dim: ArrayLike | None = None) -> Tensor: ...
def min(
    input: ArrayLike, dim: ArrayLike | None = None, keepdim: bool = False
) -> Tensor | ValuesAndIndices:
    """The smallest element. Along `dim`, the values and indices. Of two Tensors, `minimum`."""
    if isinstance(dim, int | np.integer):
        return picked(converted(input), argmin(input, int(dim), True), int(dim), keepdim)
    return amin(input) if dim is None else minimum(input, dim)


def amax(input: ArrayLike, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The largest values, without their indices. Tied elements share the gradient."""
    return np.max(converted(input), _axes(dim), keepdims=keepdim)


def amin(input: ArrayLike, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The smallest values, without their indices. Tied elements share the gradient."""
    return np.min(converted(input), _axes(dim), keepdims=keepdim)


def argmax(
    input: ArrayLike, dim: int | None = None, keepdim: bool = False, *, axis: int | None = NOT_GIVEN
) -> Tensor:
    """The index of the first largest element."""
    return np.argmax(converted(input), axis_or_dim(dim, axis), keepdims=keepdim)


def argmin(
    input: ArrayLike, dim: int | None = None, keepdim: bool = False, *, axis: int | None = NOT_GIVEN
) -> Tensor:
    """The index of the first smallest element."""
    return np.argmin(converted(input), axis_or_dim(dim, axis), keepdims=keepdim)


def all(input: ArrayLike, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether every element is true."""
    return np.all(converted(input), axis_or_dim(dim, NOT_GIVEN), keepdims=keepdim)


def any(input: ArrayLike, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether some element is true."""
    return np.any(converted(input), axis_or_dim(dim, NOT_GIVEN), keepdims=keepdim)


def count_nonzero(input: ArrayLike, dim: Dims = None) -> Tensor:
    """The number of elements that are not 0."""
    return sum(converted(input) != 0, dim)


def norm(
    input: ArrayLike, p: float | Literal["fro"] = "fro", dim: Dims = None, keepdim: bool = False
) -> Tensor:
    """The `p`-norm of the elements, taken as one vector."""
    return Tensor.norm(floats(input), p, _axes(dim), keepdim)


def logsumexp(input: ArrayLike, dim: Dims, keepdim: bool = False) -> Tensor:
    """log Σ eˣ, without overflow."""
    x, axes = floats(input), _axes(dim)
    if not is_complex(x):
        return Tensor.logsumexp(x, axes, keepdim)
    shift = np.nan_to_num(Tensor.logsumexp(x.real.detach(), axes, True), posinf=0, neginf=0)
    total = np.log(np.sum(np.exp(x - shift), axes, keepdims=keepdim))
    return total + shift.reshape(total.shape)


def softmax(input: ArrayLike, dim: int, dtype: DTypeLike | None = None) -> Tensor:
    """eˣ / Σ eˣ along `dim`."""
    return Tensor.softmax(floats(as_dtype(converted(input), dtype)), dim)


def log_softmax(input: ArrayLike, dim: int, dtype: DTypeLike | None = None) -> Tensor:
    """The logarithm of `softmax`, accurate also where that rounds to 0."""
    return Tensor.log_softmax(floats(as_dtype(converted(input), dtype)), dim)


def cumsum(
    input: ArrayLike, dim: int = NOT_GIVEN, *, dtype: DTypeLike | None = None, axis: int = NOT_GIVEN
) -> Tensor:
    """The running sum along `dim`."""
    return _running(np.cumsum, _summable(input, dtype), required_axis("cumsum", axis, dim), dtype)


def cumprod(
    input: ArrayLike, dim: int = NOT_GIVEN, *, dtype: DTypeLike | None = None, axis: int = NOT_GIVEN
) -> Tensor:
    """The running product along `dim`."""
    return _running(np.cumprod, _summable(input, dtype), required_axis("cumprod", axis, dim), dtype)


def _running(function: Any, x: Any, dim: int, dtype: DTypeLike | None) -> Any:
    result = function(x, dim, dtype)
    return result if x.ndim else result.reshape(())


def trace(input: ArrayLike) -> Tensor:
    """The sum of a matrix's diagonal."""
    return np.trace(_summable(input, None))
