"""Products of matrices, as few large ones where an operand is the same for all examples."""

import string
from typing import Any

import numpy as np

from ...core.conversion import all_examples, as_array
from .array import Batched, Level, aligned, is_at


class Product(Batched):
    """`left @ right` for two batches of matrices, computed when it is first needed.

    A weight's gradient is such a product. If only its sum over the examples is wanted, that is one
    product, and no example needs a matrix of its own.
    """

    def __init__(self, left: Any, right: Any, level: Level) -> None:
        # Copies, since their owners may write to them in the meantime.
        self._factors = left.copy("K"), right.copy("K")
        self._hold(None, level, (left.shape[1], right.shape[2]), np.result_type(left, right))

    @property
    def batch(self) -> Any:
        if self._batch is None:
            self._batch = _stacked(*self._factors)
        return self._batch

    def copy(self, order: str = "C") -> Any:
        is_lazy = self._batch is None and order in ("C", "K")
        return Product(*self._factors, self.level) if is_lazy else super().copy(order)

    @property
    def is_surely_finite(self) -> bool:
        """No element is larger than the product of the factors' norms."""
        if self._batch is not None or self.dtype.kind != "f":
            return False
        left, right = (np.vdot(x, x) for x in map(all_examples, self._factors))
        with np.errstate(all="ignore"):
            return bool(np.isfinite(left * right))

    def total(self) -> Any:
        if self._batch is not None:
            return self._batch.sum(axis=0)
        left, right = (x.reshape(-1, x.shape[2]) for x in (self._factors[0].mT, self._factors[1]))
        return left.T @ right


def _stacked(a: Any, b: Any) -> Any:
    return a * b if a.shape[-1] == 1 == b.shape[-2] else a @ b  # The first is much quicker.


def matmul(level: Level, a: Any, b: Any, **options: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if options or not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        return NotImplemented  # The loop raises NumPy's error, with the shapes of one example.
    if not is_at(level, b) and b.ndim <= 2:
        rows = a.batch.reshape(level.size * (a.size // (a.shape[-1] or 1)), a.shape[-1])
        return Batched((rows @ b).reshape(level.size, *a.shape[:-1], *b.shape[1:]), level)
    if not is_at(level, a) and a.ndim <= 2 and b.ndim == 1:
        return Batched(b.batch @ a.T, level)
    if a.ndim == 1 or b.ndim == 1:
        product = (a[None] if a.ndim == 1 else a) @ (b[:, None] if b.ndim == 1 else b)
        return product[(..., *[0] * (a.ndim == 1), 0 if b.ndim == 1 else slice(None))]
    is_pair = is_at(level, a) and is_at(level, b) and a.ndim == b.ndim == 2
    if is_pair and a.shape[0] * b.shape[1] > a.size + b.size:
        return Product(a.batch, b.batch, level)
    if not is_at(level, a) and a.ndim == b.ndim == 2 and b.shape[1] < a.shape[0]:
        return (b.T @ a.T).T  # One product, and not a narrow one for each example.
    rank = max(a.ndim, b.ndim)
    return Batched(_stacked(aligned(level, a, rank), aligned(level, b, rank)), level)


def outer(level: Level, column: Any, row: Any) -> Any:
    """`column * row` as a `Product`, if that is what they are. Otherwise None."""
    if not (is_at(level, column) and is_at(level, row) and column.dtype == row.dtype):
        return None
    is_outer = column.shape[1:] == (1,) and row.ndim > 0 and row.shape[:-1] in ((), (1,))
    if is_outer and column.dtype.kind == "f" and min(column.size, row.size) > 2:
        return Product(column.batch, row.batch.reshape(level.size, 1, row.size), level)
    return None


def vdot(level: Level, a: Any, b: Any) -> Any:
    return matmul(level, np.ravel(np.conj(a) if np.iscomplexobj(a) else a), np.ravel(b))


def einsum(level: Level, subscripts: Any, *operands: Any, **options: Any) -> Any:
    if type(subscripts) is not str or "->" not in subscripts or "out" in options:
        return NotImplemented
    letter = next(x for x in string.ascii_letters if x not in subscripts)
    inputs, output = subscripts.split("->")
    pairs = list(zip(inputs.split(","), operands, strict=True))
    inputs = ",".join(letter * is_at(level, x) + axes for axes, x in pairs)
    arrays = [x.batch if is_at(level, x) else x for x in operands]
    return Batched(np.einsum(f"{inputs}->{letter}{output}", *arrays, **options), level)
