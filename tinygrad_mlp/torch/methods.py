"""The methods that a plain Tensor lacks, or has with NumPy's meaning."""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

import numpy as np
from numpy.typing import DTypeLike

from ..core.tensor import Tensor
from ..ops import random
from ..ops.constructors import as_shape
from ..ops.methods.shapes import Order
from ..ops.methods.spellings import Sizes
from ..ops.pytorch import arithmetic, indexing, reductions, shapes, sorting, unary
from ..ops.random import Generator
from ..ops.updates import update
from ..ops.views import base_of
from . import complex_numbers, elementwise, linalg, picking, products, statistics
from .keywords import adapted

Arguments = ParamSpec("Arguments")

_CODES = {"Half": "f2", "Float": "f4", "Double": "f8", "Bool": "?", "Byte": "u1"}
_CODES |= {"Char": "i1", "Short": "i2", "Int": "i4", "Long": "i8"}
_CODES |= {"ComplexFloat": "c8", "ComplexDouble": "c16"}
_TYPES = {f"torch.{name}Tensor": np.dtype(code) for name, code in _CODES.items()}


def _in_place(
    function: Callable[Concatenate[Any, Arguments], Tensor],
) -> Callable[Concatenate[Any, Arguments], Tensor]:
    def method(self: Tensor, /, *args: Arguments.args, **options: Arguments.kwargs) -> Tensor:
        return update(self, function(self, *args, **options))

    method.__name__, method.__doc__ = f"{function.__name__}_", f"`{function.__name__}`, in place."
    return method


def _is_view(result: Tensor) -> bool:
    """Whether it is one, or has no memory that it could share."""
    return base_of(result) is not None or type(result._data) is not np.ndarray or not result.numel()


class Methods:
    __slots__ = ()

    acosh, asinh, exp2 = elementwise.acosh, elementwise.asinh, elementwise.exp2
    erfinv, digamma, logit = elementwise.erfinv, elementwise.digamma, elementwise.logit
    trunc, fmod, floor_divide = elementwise.trunc, elementwise.fmod, elementwise.floor_divide
    bitwise_and, bitwise_or = elementwise.bitwise_and, elementwise.bitwise_or
    bitwise_not, logical_xor = elementwise.bitwise_not, elementwise.logical_xor
    sign, round = elementwise.sign, unary.round
    pow, dot, clamp, clip = arithmetic.pow, arithmetic.dot, arithmetic.clamp, arithmetic.clamp
    atan2, addmm, baddbmm = arithmetic.atan2, arithmetic.addmm, products.baddbmm
    multiply, subtract = arithmetic.mul, arithmetic.sub
    divide = true_divide = arithmetic.div
    inverse, pinverse, det, logdet = linalg.inv, linalg.pinv, linalg.det, products.logdet
    cross, svd, vdot = products.cross, products.svd, products.vdot
    matrix_exp, cholesky_solve = linalg.matrix_exp, products.cholesky_solve

    angle, sgn, is_complex = complex_numbers.angle, complex_numbers.sgn, complex_numbers.is_complex
    conj, conj_physical = complex_numbers.conj, complex_numbers.conj_physical
    resolve_conj, adjoint = complex_numbers.resolve_conj, complex_numbers.adjoint
    H = mH = property(complex_numbers.adjoint)

    sum, mean, trace = reductions.sum, reductions.mean, reductions.trace
    cumsum, cumprod, prod = reductions.cumsum, reductions.cumprod, adapted(reductions.prod)
    var, std, norm = adapted(reductions.var), adapted(reductions.std), adapted(reductions.norm)
    max, min = adapted(reductions.max), adapted(reductions.min)
    amax, amin = adapted(reductions.amax), adapted(reductions.amin)
    argmax, argmin = adapted(reductions.argmax), adapted(reductions.argmin)
    all, any = adapted(statistics.all), adapted(statistics.any)
    softmax, log_softmax = adapted(reductions.softmax), adapted(reductions.log_softmax)
    logsumexp = adapted(reductions.logsumexp)
    sort, argsort, nonzero = adapted(sorting.sort), adapted(sorting.argsort), indexing.nonzero
    nansum, nanmean, quantile = statistics.nansum, statistics.nanmean, statistics.quantile
    kthvalue, diff, dist = statistics.kthvalue, statistics.diff, statistics.dist
    bincount = indexing.bincount

    flatten, transpose, squeeze = shapes.flatten, shapes.transpose, adapted(shapes.squeeze)
    swapdims, moveaxis, broadcast_to = shapes.transpose, shapes.movedim, shapes.broadcast_to
    clone, select = adapted(picking.clone), picking.select
    scatter, scatter_ = adapted(indexing.scatter), adapted(Tensor.scatter_)
    diagonal = picking.diagonal
    take, take_along_dim, unfold = picking.take, picking.take_along_dim, picking.unfold
    index_fill, index_copy = picking.index_fill, picking.index_copy
    masked_scatter, diag_embed = picking.masked_scatter, picking.diag_embed
    tensor_split, rot90 = picking.tensor_split, picking.rot90
    ndimension, new_empty = Tensor.dim, Tensor.new_zeros

    floor_, ceil_, round_ = _in_place(unary.floor), _in_place(unary.ceil), _in_place(unary.round)
    sin_, cos_, sign_ = _in_place(unary.sin), _in_place(unary.cos), _in_place(sign)
    square_, rsqrt_ = _in_place(unary.square), _in_place(unary.rsqrt)
    reciprocal_, nan_to_num_ = _in_place(unary.reciprocal), _in_place(unary.nan_to_num)
    erfinv_, addmm_, clip_ = _in_place(erfinv), _in_place(addmm), _in_place(clip)
    clamp_min_, clamp_max_ = _in_place(Tensor.clamp_min), _in_place(Tensor.clamp_max)
    index_fill_, index_copy_ = _in_place(index_fill), _in_place(index_copy)
    masked_scatter_ = _in_place(masked_scatter)

    def repeat(self: Tensor, *repeats: Sizes) -> Tensor:
        """All of it, the given number of times along each axis."""
        counts = as_shape(repeats)
        if len(counts) < self.ndim:
            raise ValueError(f"repeat{counts} needs a count for each axis of {self._data.shape}.")
        return shapes.tile(self, counts)

    def reshape(self: Tensor, *shape: Sizes, order: Order = "C") -> Tensor:
        """The same elements in another shape: a view if the layout allows one, else a copy."""
        result = Tensor.reshape(self, *shape, order=order)
        if _is_view(result) or self._links is not None or order != "C":
            return result
        # Some results that PyTorch lays out row by row, as a convolution's, have another layout
        # here. Nothing shares this one yet, so it can take the layout of the copy.
        self._data = result._data.reshape(self._data.shape)
        return Tensor.reshape(self, *shape)

    def view(self: Tensor, *shape: Sizes) -> Tensor:
        """The same memory in another shape. Where no layout allows that, a read-only copy."""
        if not shape or isinstance(shape[0], np.dtype):
            raise NotImplementedError(
                "view takes a shape. To read the same bytes as another dtype, write "
                "torch.from_numpy(t.numpy().view(dtype)). To convert the values, t.to(dtype)."
            )
        result = self.reshape(*shape)
        return result if _is_view(result) else shapes.broadcast_to(result, result.shape)

    def t_(self: Tensor) -> Tensor:
        """`t`, in place."""
        return Methods.transpose_(self, 0, 1) if shapes.t(self).ndim == 2 else self

    def transpose_(self: Tensor, dim0: int, dim1: int) -> Tensor:
        """`transpose`, in place."""
        if self.is_recorded:
            raise NotImplementedError(
                f"a recorded Tensor keeps its axes. Write t = t.transpose({dim0}, {dim1})."
            )
        tensor: Any = self
        tensor.data = shapes.transpose(self, dim0, dim1)
        return self

    def type(self: Tensor, dtype: DTypeLike | None = None) -> Any:
        """This Tensor in a dtype. Without one, the name of its own, as in "torch.FloatTensor"."""
        if dtype is None:
            return next(name for name, each in _TYPES.items() if each == self.dtype)
        return self.to(_TYPES.get(dtype, dtype) if isinstance(dtype, str) else dtype)

    def short(self: Tensor) -> Tensor:
        """This Tensor as int16."""
        return self.to(np.int16)

    def cfloat(self: Tensor) -> Tensor:
        """This Tensor as complex64."""
        return self.to(np.complex64)

    def cdouble(self: Tensor) -> Tensor:
        """This Tensor as complex128."""
        return self.to(np.complex128)

    def random_(
        self: Tensor, low: int, to: int | None = None, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with uniform integers: `random_(to)` or `random_(low, to)`, without `to`."""
        return self.copy_(random.generator(generator).integers(low, to, self._data.shape))

    def exponential_(
        self: Tensor, lambd: float = 1, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with samples from the exponential distribution of this rate."""
        return self.copy_(random.generator(generator).exponential(1 / lambd, self._data.shape))

    def __pos__(self: Tensor) -> Tensor:
        return self

    def __index__(self: Tensor) -> int:
        """The only element, whatever the shape, if it is an integer."""
        return (self._data.reshape(()) if self._data.size == 1 else self._data).__index__()
