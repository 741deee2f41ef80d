"""Products and other functions of matrices that lie outside `torch.linalg`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.tensor import Tensor
from ..ops.common import conjugated, is_complex
from ..ops.linalg.factorisations import adjoint
from ..ops.linalg.matrix_functions import cho_solve
from ..ops.pytorch import arithmetic
from ..ops.pytorch.dtypes import alike, converted
from . import linalg

__all__ = ["baddbmm", "cholesky_solve", "cross", "einsum", "kron", "logdet", "svd", "tensordot"]
__all__ += ["vdot"]


class Factors(NamedTuple):
    U: Tensor
    S: Tensor
    V: Tensor


def baddbmm(
    input: ArrayLike, batch1: ArrayLike, batch2: ArrayLike, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    """`beta * input + alpha * bmm(batch1, batch2)`. With `beta=0`, `input` does not count."""
    return arithmetic.plus_product(input, arithmetic.bmm(batch1, batch2), beta, alpha)


def tensordot(a: ArrayLike, b: ArrayLike, dims: Any = 2) -> Tensor:
    """Products, summed over the last `dims` axes of `a` and the first of `b`, or two lists."""
    a, b = alike(a, b)
    return np.tensordot(a, b, converted(dims).tolist())


def einsum(equation: str, *operands: ArrayLike | Sequence[Tensor]) -> Tensor:
    """Sums of products, as in `einsum("ij,jk->ik", a, b)`. The operands may be in one list."""
    result = arithmetic.einsum(equation, *operands)
    if result.dtype.kind not in "fc" and result.dtype != np.int64:  # PyTorch widens only some sums.
        raise NotImplementedError(f"einsum does not take {result.dtype}. Pass x.long().")
    return result


def vdot(input: ArrayLike, other: ArrayLike) -> Tensor:
    """`dot`, with the conjugate of the first vector."""
    return arithmetic.dot(conjugated(converted(input)), other)


def kron(input: ArrayLike, other: ArrayLike) -> Tensor:
    """The Kronecker product."""
    return np.kron(*alike(input, other))


def cross(input: ArrayLike, other: ArrayLike, dim: int | None = None) -> Tensor:
    """The cross product along `dim`: by default, the first axis of length 3."""
    shape = np.shape(input)
    if dim is None:
        dim = shape.index(3) if 3 in shape else -1
    return linalg.cross(input, other, dim=dim)


def logdet(input: ArrayLike) -> Tensor:
    """The logarithm of the determinant."""
    sign, magnitude = linalg.slogdet(input)
    return (sign if is_complex(sign) else sign.detach()).log() + magnitude


def cholesky_solve(input: ArrayLike, input2: ArrayLike, upper: bool = False) -> Tensor:
    """The `X` for which `A @ X` is `input`, where `input2` is the Cholesky factor of `A`."""
    b, factor = alike(input, input2)
    return cho_solve((factor, not upper), b)


def svd(input: ArrayLike, some: bool = True) -> Factors:
    """The older form of `linalg.svd`, which gives `V` in place of `Vh`."""
    u, s, vh = linalg.svd(input, full_matrices=not some)
    return Factors(u, s, adjoint(vh))
