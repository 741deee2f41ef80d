"""Vector and matrix norms."""

from typing import Any

import numpy as np

from ..common import Axes, axes_of, implements, inexact, is_complex, kept_shape, squared_size
from ..kinds import size_of
from ..precision import widened
from ..reducing.reductions import norm_root


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Any:
    x = inexact(x)
    axes = axes_of(axis, x.ndim)
    if (ord is None and axis is None) or len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError(f"norm works over one or two axes, not {axes} of shape {x.shape}.")
    result = matrix_norm(np.moveaxis(x, axes, (-2, -1)), ord="fro" if ord is None else ord)
    return result.reshape(kept_shape(x.shape, axes)) if keepdims else result


@implements(np.linalg.vector_norm)
@widened
def vector_norm(x: Any, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> Any:
    if isinstance(ord, str):
        raise ValueError(f"the norm {ord!r} is for matrices. For vectors, pass a number.")
    x, ord = inexact(x), float(ord)
    over: dict[str, Any] = {"axis": axis, "keepdims": keepdims}
    if ord == 2:
        return norm_root(np.sum(squared_size(x), **over), degree=2)
    if ord == 0:
        return np.sum(np.abs(np.sign(x)), **over)
    if ord == 1 or (ord == np.inf and size_of(x) == 0):
        return np.sum(np.abs(x), **over)
    if np.isinf(ord):
        return (np.max if ord > 0 else np.min)(np.abs(x), **over)
    # A higher power smooths the kink of `abs` away, so take a slope that gives its curvature at 0.
    sizes = np.where(x < 0, -x, x) if ord > 1 and not is_complex(x) else np.abs(x)
    return norm_root(np.sum(sizes**ord, **over), degree=ord)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    if ord in ("fro", "f"):
        result = vector_norm(x, axis=(-2, -1))
    elif ord == "nuc":
        result = np.linalg.svdvals(x).sum(axis=-1)
    elif ord in (1, -1, 2, -2, np.inf, -np.inf):
        sizes = (
            np.linalg.svdvals(x)
            if abs(ord) == 2
            else np.abs(inexact(x)).sum(axis=-2 if abs(ord) == 1 else -1)
        )
        largest = np.max if sizes.shape[-1] else np.sum  # An empty matrix has norm 0.
        result = largest(sizes, axis=-1) if ord > 0 else np.min(sizes, axis=-1)
    else:
        raise ValueError(f"a matrix norm is 'fro', 'nuc', ±1, ±2 or ±inf, not {ord!r}.")
    return result[..., None, None] if keepdims else result
