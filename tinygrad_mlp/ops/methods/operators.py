"""Python's operators. Each calls the op that NumPy's function of the same meaning leads to."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ...core.tensor import Tensor
from ..elementwise.arithmetic import (
    absolute,
    add,
    divide,
    divmod_,
    floor_divide,
    multiply,
    negative,
    positive,
    power,
    remainder,
    round_,
    subtract,
)
from ..linalg.contractions import matmul
from ..linalg.sparse import is_sparse, sparse_matmul
from ..protocols import logical
from ..structure.assignment import setitem
from ..structure.indexing import getitem
from ..updates import augment, copied_from, is_mapped_number, refuse_write_to_copy


class Operators:
    def __add__(self, other: ArrayLike) -> Tensor:
        """`self + other`: the sum, with NumPy's broadcasting."""
        return add(self, other)

    def __radd__(self, other: ArrayLike) -> Tensor:
        """`other + self`."""
        return add(other, self)

    def __iadd__(self, other: ArrayLike) -> Self:
        """`self += other`."""
        return augment(self, add(self, other))

    def __sub__(self, other: ArrayLike) -> Tensor:
        """`self - other`: the difference."""
        return subtract(self, other)

    def __rsub__(self, other: ArrayLike) -> Tensor:
        """`other - self`."""
        return subtract(other, self)

    def __isub__(self, other: ArrayLike) -> Self:
        """`self -= other`."""
        return augment(self, subtract(self, other))

    def __mul__(self, other: ArrayLike) -> Tensor:
        """`self * other`: the product, element by element."""
        return multiply(self, other)

    def __rmul__(self, other: ArrayLike) -> Tensor:
        """`other * self`."""
        return multiply(other, self)

    def __imul__(self, other: ArrayLike) -> Self:
        """`self *= other`."""
        return augment(self, multiply(self, other))

    def __truediv__(self, other: ArrayLike) -> Tensor:
        """`self / other`: the quotient."""
        return divide(self, other)

    def __rtruediv__(self, other: ArrayLike) -> Tensor:
        """`other / self`."""
        return divide(other, self)

    def __itruediv__(self, other: ArrayLike) -> Self:
        """`self /= other`."""
        return augment(self, divide(self, other))

    def __floordiv__(self, other: ArrayLike) -> Tensor:
        """`self // other`: the quotient, rounded down. Its gradient is 0."""
        return floor_divide(self, other)

    def __rfloordiv__(self, other: ArrayLike) -> Tensor:
        """`other // self`."""
        return floor_divide(other, self)

    def __ifloordiv__(self, other: ArrayLike) -> Self:
        """`self //= other`."""
        return augment(self, floor_divide(self, other))

    def __mod__(self, other: ArrayLike) -> Tensor:
        """`self % other`: the remainder, with the sign of `other`."""
        return remainder(self, other)

    def __rmod__(self, other: ArrayLike) -> Tensor:
        """`other % self`."""
        return remainder(other, self)

    def __imod__(self, other: ArrayLike) -> Self:
        """`self %= other`."""
        return augment(self, remainder(self, other))

    def __pow__(self, other: ArrayLike) -> Tensor:
        """`self ** other`: the power, differentiable in base and exponent."""
        return power(self, other)

    def __rpow__(self, other: ArrayLike) -> Tensor:
        """`other ** self`."""
        return power(other, self)

    def __ipow__(self, other: ArrayLike) -> Self:
        """`self **= other`."""
        return augment(self, power(self, other))

    def __matmul__(self, other: ArrayLike) -> Tensor:
        """`self @ other`: the matrix product, of vectors, matrices or stacks of them."""
        if is_sparse(other):
            return sparse_matmul(other, self, sparse_first=False)
        return matmul(self, other)

    def __rmatmul__(self, other: ArrayLike) -> Tensor:
        """`other @ self`."""
        if is_sparse(other):
            return sparse_matmul(other, self, sparse_first=True)
        return matmul(other, self)

    def __imatmul__(self, other: ArrayLike) -> Self:
        """`self @= other`."""
        return augment(self, self @ other)

    def __divmod__(self, other: ArrayLike) -> tuple[Tensor, Tensor]:
        """`self // other` and `self % other`."""
        return divmod_(self, other)

    def __rdivmod__(self, other: ArrayLike) -> tuple[Tensor, Tensor]:
        """`other // self` and `other % self`."""
        return divmod_(other, self)

    def __neg__(self) -> Tensor:
        """`-self`."""
        return negative(self)

    def __pos__(self) -> Tensor:
        """`+self`, a copy."""
        return positive(self)

    def __abs__(self) -> Tensor:
        """`abs(self)`, with gradient 0 at 0."""
        return absolute(self)

    def __round__(self, ndigits: int = 0) -> Tensor:
        """`round(self)`, which stays a Tensor. Its gradient is 0."""
        return round_(self, ndigits)

    # Comparisons and logic give Tensors without a gradient.

    def __lt__(self, other: ArrayLike) -> Tensor:
        """`self < other`, element by element."""
        return logical(np.less, self, other)

    def __le__(self, other: ArrayLike) -> Tensor:
        """`self <= other`, element by element."""
        return logical(np.less_equal, self, other)

    def __gt__(self, other: ArrayLike) -> Tensor:
        """`self > other`, element by element."""
        return logical(np.greater, self, other)

    def __ge__(self, other: ArrayLike) -> Tensor:
        """`self >= other`, element by element."""
        return logical(np.greater_equal, self, other)

    def __eq__(self, other: object) -> Tensor:  # type: ignore[override]
        """`self == other`, element by element."""
        return logical(np.equal, self, other) if is_numeric(other) else NotImplemented

    def __ne__(self, other: object) -> Tensor:  # type: ignore[override]
        """`self != other`, element by element."""
        return logical(np.not_equal, self, other) if is_numeric(other) else NotImplemented

    def __hash__(self: Tensor) -> int:
        """By identity, so that a parameter can be the key of its state."""
        if is_mapped_number(self):  # `table.get(i)` would always miss.
            raise TypeError(
                "a mapped number is a Tensor, which a dict or a set finds by identity and not by "
                "value. Index a Tensor of the entries, or write table[int(i)]."
            )
        return object.__hash__(self)

    def __and__(self, other: ArrayLike) -> Tensor:
        """`self & other`: true where both are."""
        return logical(np.bitwise_and, self, other)

    def __rand__(self, other: ArrayLike) -> Tensor:
        """`other & self`."""
        return logical(np.bitwise_and, other, self)

    def __iand__(self, other: ArrayLike) -> Self:
        """`self &= other`."""
        return augment(self, logical(np.bitwise_and, self, other))

    def __or__(self, other: ArrayLike) -> Tensor:
        """`self | other`: true where either is."""
        return logical(np.bitwise_or, self, other)

    def __ror__(self, other: ArrayLike) -> Tensor:
        """`other | self`."""
        return logical(np.bitwise_or, other, self)

    def __ior__(self, other: ArrayLike) -> Self:
        """`self |= other`."""
        return augment(self, logical(np.bitwise_or, self, other))

    def __xor__(self, other: ArrayLike) -> Tensor:
        """`self ^ other`: true where just one is."""
        return logical(np.bitwise_xor, self, other)

    def __rxor__(self, other: ArrayLike) -> Tensor:
        """`other ^ self`."""
        return logical(np.bitwise_xor, other, self)

    def __ixor__(self, other: ArrayLike) -> Self:
        """`self ^= other`."""
        return augment(self, logical(np.bitwise_xor, self, other))

    def __invert__(self) -> Tensor:
        """`~self`: true where it is false."""
        return logical(np.invert, self)

    def __lshift__(self, other: ArrayLike) -> Tensor:
        """`self << other`: integers, with their bits moved up."""
        return logical(np.left_shift, self, other)

    def __rlshift__(self, other: ArrayLike) -> Tensor:
        """`other << self`."""
        return logical(np.left_shift, other, self)

    def __ilshift__(self, other: ArrayLike) -> Self:
        """`self <<= other`."""
        return augment(self, logical(np.left_shift, self, other))

    def __rshift__(self, other: ArrayLike) -> Tensor:
        """`self >> other`: integers, with their bits moved down."""
        return logical(np.right_shift, self, other)

    def __rrshift__(self, other: ArrayLike) -> Tensor:
        """`other >> self`."""
        return logical(np.right_shift, other, self)

    def __irshift__(self, other: ArrayLike) -> Self:
        """`self >>= other`."""
        return augment(self, logical(np.right_shift, self, other))

    # Indexing.

    def __getitem__(self: Tensor, index: Any) -> Tensor:
        """`self[index]`, for any index that NumPy takes. It is a view wherever NumPy's is."""
        part = getitem(self, index)
        is_copied_element = not part._data.ndim and part._links is None
        return copied_from(part, self) if is_copied_element else part

    def __setitem__(self: Tensor, index: Any, values: ArrayLike) -> None:
        """`self[index] = values`. Gradients flow to `values` and to the elements that stay."""
        if self._links is not None:
            refuse_write_to_copy(self, by_index=True)
        setitem(self, index, values)

    def __iter__(self: Tensor) -> Iterator[Tensor]:
        """The rows."""
        return (self[row] for row in range(len(self)))


def is_numeric(other: object) -> bool:
    return isinstance(other, int | float | list | tuple) or hasattr(other, "__array__")
