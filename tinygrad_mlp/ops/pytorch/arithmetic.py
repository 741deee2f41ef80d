"""Functions of several Tensors: element by element, and products."""

from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from ...core.tensor import Tensor
from ..common import is_python_number, real_only
from ..kinds import kind_of
from ..linalg.sparse import is_sparse, sparse_matmul
from .dtypes import alike, converted, floats

__all__ = ["add", "addcdiv", "addcmul", "addmm", "atan2", "bmm", "clamp", "clip", "div", "dot"]
__all__ += ["einsum", "lerp", "logaddexp", "matmul", "maximum", "minimum", "mm", "mul", "mv"]
__all__ += ["outer", "pow", "remainder", "sub", "where"]


def add(input: ArrayLike, other: ArrayLike, *, alpha: float = 1) -> Tensor:
    """`input + alpha * other`."""
    return np.add(*alike(input, _scaled(other, alpha)))


def sub(input: ArrayLike, other: ArrayLike, *, alpha: float = 1) -> Tensor:
    """`input - alpha * other`."""
    return np.subtract(*alike(input, _scaled(other, alpha)))


def _scaled(x: Any, factor: Any) -> Any:
    if type(factor) is int and factor == 1:
        return x
    return x * factor if is_python_number(x) else mul(x, factor)


def mul(input: ArrayLike, other: ArrayLike) -> Tensor:
    """`input * other`."""
    return np.multiply(*alike(input, other))


def div(
    input: ArrayLike, other: ArrayLike, *, rounding_mode: Literal["floor", "trunc"] | None = None
) -> Tensor:
    """`input / other`, which can be rounded down or towards 0."""
    a, b = alike(input, other)
    if rounding_mode is None:
        return np.divide(*[floats(x) if isinstance(x, Tensor) else x for x in (a, b)])
    if rounding_mode not in ("floor", "trunc"):
        raise ValueError(f"rounding_mode is 'floor', 'trunc' or None, not {rounding_mode!r}.")
    if rounding_mode == "floor":
        return a // b
    return np.trunc(a / b) if (rest := np.fmod(a, b)).dtype.kind == "f" else (a - rest) // b


def pow(input: ArrayLike, exponent: ArrayLike) -> Tensor:
    """`input ** exponent`."""
    return np.power(*alike(input, exponent))


def remainder(input: ArrayLike, other: ArrayLike) -> Tensor:
    """`input % other`, which has the sign of `other`."""
    return np.remainder(*alike(input, other))


def atan2(input: ArrayLike, other: ArrayLike) -> Tensor:
    """The angle of the point whose y is `input` and whose x is `other`."""
    y, x = map(floats, alike(input, other))
    is_origin = (y == 0) & (x == 0)  # It has no derivative there, and the gradient is 0.
    return np.arctan2(np.where(is_origin, y.detach(), y), np.where(is_origin, x.detach(), x))


def logaddexp(input: ArrayLike, other: ArrayLike) -> Tensor:
    """The logarithm of the sum of their exponentials, without overflow."""
    return np.logaddexp(*map(floats, alike(input, other)))


def maximum(input: ArrayLike, other: ArrayLike) -> Tensor:
    """The larger of each pair of elements. At a tie they share the gradient."""
    return np.maximum(*alike(input, other))


def minimum(input: ArrayLike, other: ArrayLike) -> Tensor:
    """The smaller of each pair of elements. At a tie they share the gradient."""
    return np.minimum(*alike(input, other))


def clamp(input: ArrayLike, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Tensor:
    """Each element, limited to the bounds. Exactly at a bound, it keeps its whole gradient."""
    if min is None and max is None:
        raise TypeError("clamp needs min, max or both.")
    x = converted(input)
    for bound, is_beyond in ((min, np.less), (max, np.greater)):
        if bound is not None:
            x, bound = alike(x, bound)
            x = np.where(is_beyond(real_only(x), bound) | (bound != bound), bound, x)
    return x


clip = clamp


def lerp(input: ArrayLike, end: ArrayLike, weight: ArrayLike) -> Tensor:
    """`input + weight * (end - input)`."""
    return add(input, mul(weight, sub(end, input)))


def addcmul(
    input: ArrayLike, tensor1: ArrayLike, tensor2: ArrayLike, *, value: float = 1
) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    return add(input, mul(tensor1, tensor2), alpha=value)


def addcdiv(
    input: ArrayLike, tensor1: ArrayLike, tensor2: ArrayLike, *, value: float = 1
) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    return add(input, div(tensor1, tensor2), alpha=value)


@overload
def where(condition: ArrayLike) -> tuple[Tensor, ...]: ...
@overload
def where(condition: ArrayLike, input: ArrayLike, other: ArrayLike) -> Tensor: ...
def where(
    condition: ArrayLike, input: ArrayLike | None = None, other: ArrayLike | None = None
) -> Tensor | tuple[Tensor, ...]:
    """`input` where the condition holds, and `other` elsewhere. Alone, the places where it does."""
    branches = [x for x in (input, other) if x is not None]
    kind = kind_of([condition, *branches])
    return np.where(converted(condition), *(alike(*branches, kind=kind) if branches else ()))


def matmul(input: ArrayLike, other: ArrayLike) -> Tensor:
    """`input @ other`: the product of vectors, matrices or stacks of them. One may be sparse."""
    if is_sparse(input):
        return sparse_matmul(input, converted(other), sparse_first=True)
    if is_sparse(other):
        return sparse_matmul(other, converted(input), sparse_first=False)
    return np.matmul(*alike(input, other))


def mm(input: ArrayLike, mat2: ArrayLike) -> Tensor:
    """The product of two matrices."""
    return np.matmul(*_with_axes("mm", (2, 2), input, mat2))


def mv(input: ArrayLike, vec: ArrayLike) -> Tensor:
    """The product of a matrix and a vector."""
    return np.matmul(*_with_axes("mv", (2, 1), input, vec))


def bmm(input: ArrayLike, mat2: ArrayLike) -> Tensor:
    """The products of two stacks of matrices: (b, n, k) and (b, k, m) give (b, n, m)."""
    a, b = _with_axes("bmm", (3, 3), input, mat2)
    if len(a) != len(b):
        raise ValueError(f"bmm needs equal batches, but got shapes {a.shape} and {b.shape}.")
    return a @ b


def addmm(
    input: ArrayLike, mat1: ArrayLike, mat2: ArrayLike, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`. With `beta=0`, a NaN in `input` does not count."""
    return plus_product(input, mm(mat1, mat2), beta, alpha)


def plus_product(input: ArrayLike, product: Tensor, beta: float, alpha: float) -> Tensor:
    if product.dtype.kind not in "fc" and float in (type(beta), type(alpha)):
        raise TypeError("integer matrices need an integer beta and alpha. Or pass x.float().")
    return add(_scaled(input, beta) if beta else 0, product, alpha=alpha)


def dot(input: ArrayLike, tensor: ArrayLike) -> Tensor:
    """The inner product of two vectors."""
    return np.matmul(*_with_axes("dot", (1, 1), input, tensor))


def outer(input: ArrayLike, vec2: ArrayLike) -> Tensor:
    """The matrix of all products of two vectors' elements."""
    return np.outer(*_with_axes("outer", (1, 1), input, vec2))


def _with_axes(name: str, ranks: tuple[int, int], first: Any, second: Any) -> list[Any]:
    a, b = alike(converted(first), converted(second))
    if (a.ndim, b.ndim) != ranks:
        raise ValueError(
            f"{name} takes {ranks[0]} and {ranks[1]} axes, but got shapes {a.shape} and {b.shape}. "
            "Reshape them, or use matmul, which broadcasts."
        )
    return [a, b]


def einsum(equation: str, *operands: ArrayLike | Sequence[Tensor]) -> Tensor:
    """Sums of products, as in `einsum("ij,jk->ik", a, b)`. The operands may be in one list."""
    given: Any = operands
    if len(given) == 1 and isinstance(given[0], list | tuple) and np.ndim(given[0][0]):
        given = given[0] if "," in equation or isinstance(given[0][0], Tensor) else given
    return np.einsum(equation, *alike(*map(converted, given)), optimize=len(given) > 1)
