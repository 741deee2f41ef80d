"""Methods that only PyTorch has. Most are the function of the same name on `tg`."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ...core.conversion import value_of
from ...core.tensor import Tensor
from ..constructors import as_shape, tensor
from ..device import Device, no_device
from ..hooks import RemovableHandle, register_hook
from ..kinds import as_kind
from ..pytorch import (
    arithmetic,
    comparisons,
    indexing,
    reductions,
    sampling,
    shapes,
    sorting,
    unary,
)
from .spellings import Sizes


class PyTorchMethods:
    acos, asin, atan, atanh = unary.acos, unary.asin, unary.atan, unary.atanh
    cosh, sinh, tan, erf, lgamma = unary.cosh, unary.sinh, unary.tan, unary.erf, unary.lgamma
    expm1, log1p, log2, log10 = unary.expm1, unary.log1p, unary.log2, unary.log10
    neg, reciprocal, rsqrt, square = unary.neg, unary.reciprocal, unary.rsqrt, unary.square
    ceil, floor, sign, nan_to_num = unary.ceil, unary.floor, unary.sign, unary.nan_to_num

    add, sub, mul, div = arithmetic.add, arithmetic.sub, arithmetic.mul, arithmetic.div
    addcmul, addcdiv, lerp = arithmetic.addcmul, arithmetic.addcdiv, arithmetic.lerp
    maximum, minimum, remainder = arithmetic.maximum, arithmetic.minimum, arithmetic.remainder
    matmul, mm, mv, bmm = arithmetic.matmul, arithmetic.mm, arithmetic.mv, arithmetic.bmm
    outer = arithmetic.outer

    eq, ne, lt, le = comparisons.eq, comparisons.ne, comparisons.lt, comparisons.le
    gt, ge, equal = comparisons.gt, comparisons.ge, comparisons.equal
    allclose, isclose = comparisons.allclose, comparisons.isclose
    isnan, isinf, isfinite = comparisons.isnan, comparisons.isinf, comparisons.isfinite
    logical_and, logical_or = comparisons.logical_and, comparisons.logical_or
    logical_not, is_floating_point = comparisons.logical_not, comparisons.is_floating_point

    amax, amin, count_nonzero = reductions.amax, reductions.amin, reductions.count_nonzero
    topk, median, unique = sorting.topk, sorting.median, sorting.unique

    t, unbind, unflatten, narrow = shapes.t, shapes.unbind, shapes.unflatten, shapes.narrow
    movedim, roll, repeat_interleave = shapes.movedim, shapes.roll, shapes.repeat_interleave
    tril, triu, diag = shapes.tril, shapes.triu, shapes.diag

    gather, scatter, scatter_add = indexing.gather, indexing.scatter, indexing.scatter_add
    index_select, index_add = indexing.index_select, indexing.index_add
    masked_select = indexing.masked_select
    multinomial, bernoulli = sampling.multinomial, sampling.bernoulli

    def where(self: Tensor, condition: ArrayLike, other: ArrayLike) -> Tensor:
        """This Tensor where the condition holds, and `other` elsewhere."""
        return arithmetic.where(condition, self, other)

    def clamp_min(self: Tensor, min: ArrayLike) -> Tensor:
        """With no element below `min`."""
        return arithmetic.clamp(self, min=min)

    def clamp_max(self: Tensor, max: ArrayLike) -> Tensor:
        """With no element above `max`."""
        return arithmetic.clamp(self, max=max)

    def flip(self: Tensor, *axes: Sizes, dims: Sequence[builtins.int] = ()) -> Tensor:
        """A copy, reversed along the axes, which are given as `(0, 1)` or `0, 1`."""
        return shapes.flip(self, as_shape(axes, dims or None))

    def tile(self: Tensor, *dims: Sizes) -> Tensor:
        """All of it, repeated the given number of times along each axis."""
        return shapes.tile(self, as_shape(dims))

    def view_as(self: Tensor, other: ArrayLike) -> Tensor:
        """The same elements in the shape of `other`."""
        return self.reshape(np.shape(other))

    reshape_as = view_as

    def expand_as(self: Tensor, other: ArrayLike) -> Tensor:
        """A read-only view, broadcast to the shape of `other`."""
        return self.expand(np.shape(other))

    nelement = shapes.numel

    def element_size(self: Tensor) -> builtins.int:
        """The number of bytes in one element."""
        return self.dtype.itemsize

    def register_hook(self: Tensor, hook: Callable[[Tensor], ArrayLike | None]) -> RemovableHandle:
        """Call `hook(grad)` once in each backward pass. A result replaces the gradient."""
        return register_hook(self, hook)

    @property
    def is_leaf(self: Tensor) -> builtins.bool:
        """False only for the recorded result of an op."""
        return self._node is None or self._node.op is None

    @property
    def grad_fn(self: Tensor) -> object | None:
        """The op that made it, if that was recorded."""
        return self._node and self._node.op

    @property
    def is_cuda(self) -> builtins.bool:
        """Always false."""
        return False

    is_sparse = is_cuda

    def cpu(self: Tensor) -> Tensor:
        """This Tensor, which is on the CPU already."""
        return self

    def cuda(self, device: Device = None, non_blocking: builtins.bool = False) -> NoReturn:
        """Raises: there is no GPU."""
        raise no_device("cuda")

    def type(self: Tensor, dtype: DTypeLike) -> Tensor:
        """This Tensor in a dtype, such as `tg.float32`."""
        return self.to(dtype)

    def type_as(self: Tensor, other: Tensor) -> Tensor:
        """This Tensor in the dtype of `other`."""
        return self.to(other.dtype)

    def half(self: Tensor) -> Tensor:
        """This Tensor as float16."""
        return self.to(np.float16)

    def int(self: Tensor) -> Tensor:
        """This Tensor as int32, rounded towards 0."""
        return self.to(np.int32)

    def byte(self: Tensor) -> Tensor:
        """This Tensor as uint8."""
        return self.to(np.uint8)

    def bool(self: Tensor) -> Tensor:
        """True where it is not 0."""
        return self.to(np.bool_)

    def new_zeros(
        self: Tensor,
        *shape: Sizes,
        size: Sizes | None = None,
        dtype: DTypeLike | None = None,
        device: Device = None,
        requires_grad: builtins.bool = False,
    ) -> Tensor:
        """Zeros in this Tensor's dtype."""
        return _like(self, np.zeros(as_shape(shape, size)), dtype, device, requires_grad)

    def new_ones(
        self: Tensor,
        *shape: Sizes,
        size: Sizes | None = None,
        dtype: DTypeLike | None = None,
        device: Device = None,
        requires_grad: builtins.bool = False,
    ) -> Tensor:
        """Ones in this Tensor's dtype."""
        return _like(self, np.ones(as_shape(shape, size)), dtype, device, requires_grad)

    def new_full(
        self: Tensor,
        size: Sizes,
        fill_value: float,
        *,
        dtype: DTypeLike | None = None,
        device: Device = None,
        requires_grad: builtins.bool = False,
    ) -> Tensor:
        """One value throughout, in this Tensor's dtype."""
        values = np.full(as_shape((size,)), value_of(fill_value))
        return _like(self, values, dtype, device, requires_grad)

    def new_tensor(
        self: Tensor,
        data: ArrayLike,
        *,
        dtype: DTypeLike | None = None,
        device: Device = None,
        requires_grad: builtins.bool = False,
    ) -> Tensor:
        """A copy of `data`, in this Tensor's dtype."""
        return _like(self, value_of(data), dtype, device, requires_grad)


def _like(x: Tensor, data: Any, dtype: Any, device: Device, requires_grad: bool) -> Tensor:
    made = tensor(data, dtype=x.dtype if dtype is None else dtype, device=device)
    return as_kind(made, x._tensor_class).requires_grad_(requires_grad)
