"""PyTorch's methods that update a Tensor and return it. They are recorded, as `+=` is."""

from __future__ import annotations

from typing import Literal

from numpy.typing import ArrayLike

from ...core.tensor import Tensor
from .. import random
from ..pytorch import arithmetic, indexing, sampling, shapes, unary
from ..random import Generator
from ..structure.assignment import fill_diagonal
from ..updates import become_view, refuse_write_to_copy, update
from .attributes import AnyTensor
from .spellings import Dims


def _update(target: AnyTensor, new: Tensor) -> AnyTensor:
    refuse_write_to_copy(target)
    return update(target, new)


class InPlace:
    def add_(self: AnyTensor, other: ArrayLike, *, alpha: float = 1) -> AnyTensor:
        """Add `alpha * other`, in place."""
        return _update(self, arithmetic.add(self, other, alpha=alpha))

    def sub_(self: AnyTensor, other: ArrayLike, *, alpha: float = 1) -> AnyTensor:
        """Subtract `alpha * other`, in place."""
        return _update(self, arithmetic.sub(self, other, alpha=alpha))

    def mul_(self: AnyTensor, other: ArrayLike) -> AnyTensor:
        """Multiply by `other`, in place."""
        return _update(self, arithmetic.mul(self, other))

    def div_(
        self: AnyTensor, other: ArrayLike, *, rounding_mode: Literal["floor", "trunc"] | None = None
    ) -> AnyTensor:
        """Divide by `other`, in place."""
        return _update(self, arithmetic.div(self, other, rounding_mode=rounding_mode))

    def pow_(self: AnyTensor, exponent: ArrayLike) -> AnyTensor:
        """`pow`, in place."""
        return _update(self, arithmetic.pow(self, exponent))

    def addcmul_(
        self: AnyTensor, tensor1: ArrayLike, tensor2: ArrayLike, *, value: float = 1
    ) -> AnyTensor:
        """`addcmul`, in place."""
        return _update(self, arithmetic.addcmul(self, tensor1, tensor2, value=value))

    def addcdiv_(
        self: AnyTensor, tensor1: ArrayLike, tensor2: ArrayLike, *, value: float = 1
    ) -> AnyTensor:
        """`addcdiv`, in place."""
        return _update(self, arithmetic.addcdiv(self, tensor1, tensor2, value=value))

    def lerp_(self: AnyTensor, end: ArrayLike, weight: ArrayLike) -> AnyTensor:
        """`lerp`, in place."""
        return _update(self, arithmetic.lerp(self, end, weight))

    def clamp_(
        self: AnyTensor, min: ArrayLike | None = None, max: ArrayLike | None = None
    ) -> AnyTensor:
        """`clamp`, in place."""
        return _update(self, arithmetic.clamp(self, min, max))

    def abs_(self: AnyTensor) -> AnyTensor:
        """`abs`, in place."""
        return _update(self, unary.abs(self))

    def neg_(self: AnyTensor) -> AnyTensor:
        """`neg`, in place."""
        return _update(self, unary.neg(self))

    def exp_(self: AnyTensor) -> AnyTensor:
        """`exp`, in place."""
        return _update(self, unary.exp(self))

    def log_(self: AnyTensor) -> AnyTensor:
        """`log`, in place."""
        return _update(self, unary.log(self))

    def sqrt_(self: AnyTensor) -> AnyTensor:
        """`sqrt`, in place."""
        return _update(self, unary.sqrt(self))

    def tanh_(self: AnyTensor) -> AnyTensor:
        """`tanh`, in place."""
        return _update(self, unary.tanh(self))

    def sigmoid_(self: AnyTensor) -> AnyTensor:
        """`sigmoid`, in place."""
        return _update(self, unary.sigmoid(self))

    def relu_(self: AnyTensor) -> AnyTensor:
        """`relu`, in place."""
        return _update(self, unary.relu(self))

    def tril_(self: AnyTensor, diagonal: int = 0) -> AnyTensor:
        """`tril`, in place."""
        return _update(self, shapes.tril(self, diagonal))

    def triu_(self: AnyTensor, diagonal: int = 0) -> AnyTensor:
        """`triu`, in place."""
        return _update(self, shapes.triu(self, diagonal))

    def masked_fill_(self: AnyTensor, mask: ArrayLike, value: ArrayLike) -> AnyTensor:
        """`masked_fill`, in place."""
        return _update(self, indexing.masked_fill(self, mask, value))

    def scatter_(
        self: AnyTensor,
        dim: int,
        index: ArrayLike,
        src: ArrayLike | None = None,
        *,
        value: float | None = None,
    ) -> AnyTensor:
        """`scatter`, in place."""
        return _update(self, indexing.scatter(self, dim, index, src, value=value))

    def scatter_add_(self: AnyTensor, dim: int, index: ArrayLike, src: ArrayLike) -> AnyTensor:
        """`scatter_add`, in place."""
        return _update(self, indexing.scatter_add(self, dim, index, src))

    def index_add_(
        self: AnyTensor, dim: int, index: ArrayLike, source: ArrayLike, *, alpha: float = 1
    ) -> AnyTensor:
        """`index_add`, in place."""
        return _update(self, indexing.index_add(self, dim, index, source, alpha=alpha))

    def copy_(self: AnyTensor, src: ArrayLike, non_blocking: bool = False) -> AnyTensor:
        """Take the values of `src`, broadcast to this shape and converted to this dtype."""
        refuse_write_to_copy(self)
        self[...] = src
        return self

    def fill_(self: AnyTensor, value: ArrayLike) -> AnyTensor:
        """Set every element to one value."""
        return self.copy_(value)

    def zero_(self: AnyTensor) -> AnyTensor:
        """Set every element to 0."""
        return self.copy_(0)

    def fill_diagonal_(self: AnyTensor, fill_value: float) -> AnyTensor:
        """Set the main diagonal to one value."""
        refuse_write_to_copy(self)
        fill_diagonal(self, fill_value)
        return self

    def normal_(
        self: AnyTensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
    ) -> AnyTensor:
        """Fill with samples from a normal distribution."""
        return self.copy_(random.normal_like(self, mean, std, generator))

    def uniform_(
        self: AnyTensor, a: float = 0.0, b: float = 1.0, *, generator: Generator | None = None
    ) -> AnyTensor:
        """Fill with uniform samples from between `a` and `b`."""
        return self.copy_(random.uniform_like(self, a, b, generator))

    def bernoulli_(
        self: AnyTensor, p: ArrayLike = 0.5, *, generator: Generator | None = None
    ) -> AnyTensor:
        """Fill with 1 at probability `p`, and otherwise with 0."""
        return self.copy_(
            sampling.bernoulli(shapes.broadcast_to(p, self.shape), generator=generator)
        )

    def squeeze_(self: AnyTensor, dim: Dims = None) -> AnyTensor:
        """Drop axes of length 1, in place."""
        return become_view(self, shapes.squeeze(self.detach(), dim).shape)

    def unsqueeze_(self: AnyTensor, dim: int) -> AnyTensor:
        """Add an axis of length 1, in place."""
        return become_view(self, shapes.unsqueeze(self.detach(), dim).shape)

    def detach_(self: AnyTensor) -> AnyTensor:
        """Leave the graph, in place."""
        self.requires_grad = False
        return self
