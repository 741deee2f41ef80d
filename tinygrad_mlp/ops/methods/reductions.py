"""Methods that combine the elements along axes: all of them, unless `axis` names some.

`dim` and `keepdim` are PyTorch's names for `axis` and `keepdims`.
"""

from __future__ import annotations

from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ...core.tensor import Tensor
from ..common import Axes
from ..linalg import contractions, norms
from ..pytorch.sorting import ValuesAndIndices
from ..reducing import reductions, scans, softmax
from ..structure import indexing
from ..structure.assignment import Out, deliver
from .spellings import NOT_GIVEN, Dims, axis_or_dim, required_axis


class Reductions:
    def sum(
        self,
        axis: Axes = None,
        dtype: DTypeLike | bool | None = None,
        *,
        keepdims: bool = False,
        dim: Dims = NOT_GIVEN,
        keepdim: bool = False,
        out: Out = None,
    ) -> Tensor:
        """The sum over `axis` (or `dim`), by default of all elements."""
        if isinstance(dtype, bool):  # PyTorch's second argument.
            keepdim, dtype = dtype, None
        axis, keepdims = axis_or_dim(axis, dim), keepdims or keepdim
        return deliver(reductions.sum_(self, axis, dtype, keepdims=keepdims), out)

    def mean(
        self,
        axis: Axes = None,
        dtype: DTypeLike | bool | None = None,
        *,
        keepdims: bool = False,
        dim: Dims = NOT_GIVEN,
        keepdim: bool = False,
        out: Out = None,
    ) -> Tensor:
        """The average over `axis` (or `dim`), by default of all elements."""
        if isinstance(dtype, bool):  # PyTorch's second argument.
            keepdim, dtype = dtype, None
        axis, keepdims = axis_or_dim(axis, dim), keepdims or keepdim
        return deliver(reductions.mean(self, axis, dtype, keepdims=keepdims), out)

    def prod(
        self,
        axis: Axes = None,
        dtype: DTypeLike | bool | None = None,
        *,
        keepdims: bool = False,
        dim: Dims = NOT_GIVEN,
        keepdim: bool = False,
        out: Out = None,
    ) -> Tensor:
        """The product over `axis` (or `dim`). Its gradient is right at zeros too."""
        if isinstance(dtype, bool):  # PyTorch's second argument.
            keepdim, dtype = dtype, None
        axis, keepdims = axis_or_dim(axis, dim), keepdims or keepdim
        return deliver(reductions.prod(self, axis, dtype, keepdims=keepdims), out)

    def var(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        *,
        ddof: float | None = None,
        correction: float | None = None,
        unbiased: bool | None = None,
        keepdims: bool = False,
        dim: Dims = NOT_GIVEN,
        keepdim: bool | None = None,
        out: Out = None,
    ) -> Tensor:
        """The variance: the sum of squared deviations, divided by n − `ddof` (or `correction`).

        By default it divides by n, as in NumPy, but with `dim` by n − 1, as in PyTorch.
        """
        if isinstance(dtype, bool):  # PyTorch's second argument.
            unbiased, dtype = dtype, None
        ddof = _ddof("var", ddof, correction, unbiased, dim, keepdim)
        axis, keepdims = axis_or_dim(axis, dim), bool(keepdims or keepdim)
        return deliver(reductions.var(self, axis, dtype, ddof=ddof, keepdims=keepdims), out)

    def std(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        *,
        ddof: float | None = None,
        correction: float | None = None,
        unbiased: bool | None = None,
        keepdims: bool = False,
        dim: Dims = NOT_GIVEN,
        keepdim: bool | None = None,
        out: Out = None,
    ) -> Tensor:
        """The standard deviation: the root of `var`, with its options. The gradient at 0 is 0."""
        if isinstance(dtype, bool):  # PyTorch's second argument.
            unbiased, dtype = dtype, None
        ddof = _ddof("std", ddof, correction, unbiased, dim, keepdim)
        axis, keepdims = axis_or_dim(axis, dim), bool(keepdims or keepdim)
        return deliver(reductions.std(self, axis, dtype, ddof=ddof, keepdims=keepdims), out)

    @overload
    def max(
        self, *, dim: int, keepdim: bool | None = None, keepdims: bool = False
    ) -> ValuesAndIndices: ...
    @overload
    def max(
        self,
        axis: Axes = None,
        keepdim: bool | None = None,
        *,
        keepdims: bool = False,
        dim: Dims = ...,
        out: Out = None,
    ) -> Tensor: ...
    def max(
        self: Tensor,
        axis: Axes = None,
        keepdim: bool | None = None,
        *,
        keepdims: bool = False,
        dim: Dims = NOT_GIVEN,
        out: Out = None,
    ) -> Tensor | ValuesAndIndices:
        """The largest element over `axis`. Tied elements share the gradient.

        With `dim`, it is PyTorch's pair of `.values` and `.indices`.
        """
        return deliver(_extreme("max", self, axis, dim, keepdim, keepdims), out)

    @overload
    def min(
        self, *, dim: int, keepdim: bool | None = None, keepdims: bool = False
    ) -> ValuesAndIndices: ...
    @overload
    def min(
        self,
        axis: Axes = None,
        keepdim: bool | None = None,
        *,
        keepdims: bool = False,
        dim: Dims = ...,
        out: Out = None,
    ) -> Tensor: ...
    def min(
        self: Tensor,
        axis: Axes = None,
        keepdim: bool | None = None,
        *,
        keepdims: bool = False,
        dim: Dims = NOT_GIVEN,
        out: Out = None,
    ) -> Tensor | ValuesAndIndices:
        """The smallest element over `axis`. Tied elements share the gradient.

        With `dim`, it is PyTorch's pair of `.values` and `.indices`.
        """
        return deliver(_extreme("min", self, axis, dim, keepdim, keepdims), out)

    def argmax(
        self: Tensor,
        axis: int | None = None,
        out: Out = None,
        *,
        keepdims: bool = False,
        dim: int | None = NOT_GIVEN,
        keepdim: bool = False,
    ) -> Tensor:
        """The position of the first largest element along `axis`, or in the flattened Tensor."""
        if isinstance(out, bool):  # PyTorch's second argument.
            keepdim, out = out, None
        axis, keepdims = axis_or_dim(axis, dim), keepdims or keepdim
        return deliver(np.argmax(self, axis, keepdims=keepdims), out)

    def argmin(
        self: Tensor,
        axis: int | None = None,
        out: Out = None,
        *,
        keepdims: bool = False,
        dim: int | None = NOT_GIVEN,
        keepdim: bool = False,
    ) -> Tensor:
        """The position of the first smallest element along `axis`, or in the flattened Tensor."""
        if isinstance(out, bool):  # PyTorch's second argument.
            keepdim, out = out, None
        axis, keepdims = axis_or_dim(axis, dim), keepdims or keepdim
        return deliver(np.argmin(self, axis, keepdims=keepdims), out)

    def all(
        self: Tensor,
        axis: Axes = None,
        out: Out = None,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
        dim: Dims = NOT_GIVEN,
        keepdim: bool = False,
    ) -> Tensor:
        """Whether every element over `axis` is true, among those that `where` selects."""
        axis, keepdims = axis_or_dim(axis, dim), keepdims or keepdim
        return deliver(np.all(self, axis, keepdims=keepdims, **_mask(where)), out)

    def any(
        self: Tensor,
        axis: Axes = None,
        out: Out = None,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
        dim: Dims = NOT_GIVEN,
        keepdim: bool = False,
    ) -> Tensor:
        """Whether some element over `axis` is true, among those that `where` selects."""
        axis, keepdims = axis_or_dim(axis, dim), keepdims or keepdim
        return deliver(np.any(self, axis, keepdims=keepdims, **_mask(where)), out)

    def cumsum(
        self,
        axis: int | None = None,
        dtype: DTypeLike | None = None,
        *,
        dim: int = NOT_GIVEN,
        out: Out = None,
    ) -> Tensor:
        """The running sum along `axis`, or through the flattened Tensor."""
        return deliver(scans.cumsum(self, axis_or_dim(axis, dim), dtype), out)

    def cumprod(
        self,
        axis: int | None = None,
        dtype: DTypeLike | None = None,
        *,
        dim: int = NOT_GIVEN,
        out: Out = None,
    ) -> Tensor:
        """The running product along `axis`, or through the flattened Tensor."""
        return deliver(scans.cumprod(self, axis_or_dim(axis, dim), dtype), out)

    def norm(
        self,
        p: float | Literal["fro"] = 2,
        axis: Axes = None,
        keepdims: bool = False,
        *,
        dim: Dims = NOT_GIVEN,
        keepdim: bool = False,
    ) -> Tensor:
        """The `p`-norm of the elements over `axis`, taken as one vector. Its gradient at 0 is 0."""
        axis, keepdims = axis_or_dim(axis, dim), keepdims or keepdim
        return norms.vector_norm(self, ord=2 if p == "fro" else p, axis=axis, keepdims=keepdims)

    def logsumexp(
        self,
        axis: Axes = None,
        keepdims: bool = False,
        *,
        dim: Dims = NOT_GIVEN,
        keepdim: bool = False,
    ) -> Tensor:
        """log Σ eˣ over `axis`, without overflow."""
        return softmax.logsumexp(self, axis=axis_or_dim(axis, dim), keepdims=keepdims or keepdim)

    def softmax(self, axis: Axes = NOT_GIVEN, *, dim: Dims = NOT_GIVEN) -> Tensor:
        """eˣ / Σ eˣ along `axis` (or `dim`), which must be given."""
        return softmax.softmax(self, axis=required_axis("softmax", axis, dim))

    def log_softmax(self, axis: Axes = NOT_GIVEN, *, dim: Dims = NOT_GIVEN) -> Tensor:
        """The logarithm of `softmax`, accurate also where that rounds to 0."""
        return softmax.log_softmax(self, axis=required_axis("log_softmax", axis, dim))

    def dot(self, b: ArrayLike, *, out: Out = None) -> Tensor:
        """NumPy's dot product with `b`. For vectors and matrices, it is `self @ b`."""
        return deliver(contractions.dot(self, b), out)

    def trace(
        self,
        offset: int = 0,
        axis1: int = 0,
        axis2: int = 1,
        dtype: DTypeLike | None = None,
        *,
        out: Out = None,
    ) -> Tensor:
        """The sum of the `diagonal` that these arguments name."""
        return deliver(indexing.trace(self, offset, axis1, axis2, dtype), out)


def _extreme(
    name: Literal["max", "min"], x: Tensor, axis: Any, dim: Dims, keepdim: Any, keepdims: bool
) -> Any:
    """`max` or `min`, with PyTorch's meaning if the call is spelled as only PyTorch's is."""
    if isinstance(axis, Tensor) and (axis.ndim or axis.dtype.kind == "f"):  # PyTorch's `other`.
        return (np.maximum if name == "max" else np.minimum)(x, axis)
    axes, keeps = axis_or_dim(axis, dim), bool(keepdims or keepdim)
    values = (reductions.max_ if name == "max" else reductions.min_)(x, axes, keepdims=keeps)
    if type(axes) is not int or (dim is NOT_GIVEN and keepdim is None):
        return values
    if dim is NOT_GIVEN:
        raise TypeError(
            f"{name}({axes}, keepdim=...) mixes NumPy's and PyTorch's spellings. For the values, "
            f"write keepdims=. For the values and indices, write dim={axes}."
        )
    indices = (np.argmax if name == "max" else np.argmin)(x, axes, keepdims=keeps)
    return ValuesAndIndices(values, indices)


def _ddof(
    method: str,
    ddof: float | None,
    correction: float | None,
    unbiased: bool | None,
    dim: Dims,
    keepdim: bool | None,
) -> float:
    """What a variance takes from n before it divides, under whichever name it was given."""
    if unbiased is not None:
        correction = int(unbiased)
    if ddof is None and correction is None and dim is not NOT_GIVEN:
        return 1
    if ddof is None and correction is None and keepdim is not None:
        raise TypeError(
            f"{method}(keepdim=...) mixes NumPy's and PyTorch's spellings. To divide by n, write "
            "keepdims=. To divide by n − 1, write dim= or correction=1."
        )
    return reductions.ddof_or_correction(ddof or 0, correction)


def _mask(where: ArrayLike) -> dict[str, Any]:
    return {} if where is True else {"where": where}  # Compiled code is quicker without one.
