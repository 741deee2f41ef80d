"""Linear algebra: NumPy's, with PyTorch's arguments and results. All of it takes stacks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError as LinAlgError
from numpy.typing import ArrayLike

from ..core.tensor import Tensor
from ..linalg import solve_triangular as solve_triangular
from ..ops import common
from ..ops.linalg import factorisations, matrix_functions
from ..ops.linalg.factorisations import EighResult, QRResult, SVDResult
from ..ops.methods.spellings import NOT_GIVEN, Dims, axis_or_dim
from ..ops.pytorch.arithmetic import matmul as matmul
from ..ops.pytorch.dtypes import alike, converted, floats
from .keywords import adapt_functions
from .missing import explain_missing


class SignAndLog(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class LeastSquares(NamedTuple):
    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


def norm(A: ArrayLike, ord: Any = None, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """A vector norm over one axis, or a matrix norm over two. By default, the 2-norm of all."""
    return np.linalg.norm(floats(A), ord, axis_or_dim(dim, NOT_GIVEN), keepdim)


def vector_norm(x: ArrayLike, ord: float = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The norm of the elements over `dim`, taken as one vector."""
    return floats(x).norm(ord, dim, keepdim)


def matrix_norm(
    A: ArrayLike, ord: Any = "fro", dim: Sequence[int] = (-2, -1), keepdim: bool = False
) -> Tensor:
    """The norm of the matrices in two axes."""
    rows, columns = dim
    return norm(A, ord, (rows, columns), keepdim)


def inv(A: ArrayLike) -> Tensor:
    """The inverse."""
    return np.linalg.inv(floats(A))


def pinv(A: ArrayLike, rcond: float | None = None, *, rtol: float | None = None) -> Tensor:
    """The pseudoinverse. Singular values below `rtol` times the largest count as 0."""
    cutoff: Any = rcond if rtol is None else rtol
    return np.linalg.pinv(floats(A), rtol=cutoff)


def det(A: ArrayLike) -> Tensor:
    """The determinant."""
    return np.linalg.det(floats(A))


def slogdet(A: ArrayLike) -> SignAndLog:
    """The determinant's sign, and the logarithm of its magnitude."""
    return SignAndLog(*np.linalg.slogdet(floats(A)))


def matrix_power(A: ArrayLike, n: int) -> Tensor:
    """The product of `n` copies of a matrix, or if `n` is negative, of its inverse."""
    return np.linalg.matrix_power(converted(A), n).copy()


def matrix_exp(A: ArrayLike) -> Tensor:
    """The matrix exponential."""
    return matrix_functions.expm(converted(A))


def matrix_rank(A: ArrayLike, *, rtol: float | None = None) -> Tensor:
    """The number of singular values above `rtol` times the largest."""
    a = floats(A).detach()
    values: Any = svdvals(a)
    rtol = np.finfo(a.dtype).eps * max(a.shape[-2:]) if rtol is None else rtol
    return (values > rtol * values[..., :1]).sum(-1)


def multi_dot(tensors: Sequence[ArrayLike]) -> Tensor:
    """The product of several matrices, in the quickest order."""
    return np.linalg.multi_dot(alike(*tensors))


def cross(input: ArrayLike, other: ArrayLike, *, dim: int = -1) -> Tensor:
    """The cross product of the vectors along `dim`, which has length 3."""
    return np.linalg.cross(*alike(input, other), axis=dim)


def solve(A: ArrayLike, B: ArrayLike) -> Tensor:
    """The `X` for which `A @ X` is `B`, which holds matrices or a vector for each of `A`'s."""
    a, b = alike(A, B)
    if _are_vectors(a, b):
        return np.linalg.solve(a, b[..., None])[..., 0]
    return np.linalg.solve(a, b)


def _are_vectors(a: Any, b: Any) -> bool:
    return b.ndim == 1 or b.shape == a.shape[:-1]


def lstsq(
    A: ArrayLike, B: ArrayLike, rcond: float | None = None, *, driver: str | None = None
) -> LeastSquares:
    """The shortest `X` that brings `A @ X` nearest to `B`.

    All drivers give that solution. As in PyTorch, they differ in which other results are empty.
    """
    if driver not in (None, "gels", "gelsy", "gelsd", "gelss"):
        raise ValueError(f"driver is 'gels', 'gelsy', 'gelsd' or 'gelss', not {driver!r}.")
    a, b = alike(floats(A), B)
    targets = b[..., None] if _are_vectors(a, b) else b
    x = pinv(a, rcond) @ targets
    rank, nothing = matrix_rank(a, rtol=rcond), a.real.new_zeros(0)
    is_tall = a.shape[-2] > a.shape[-1] and (rank == a.shape[-1]).all()
    has_residuals = is_tall and driver not in (None, "gelsy")
    return LeastSquares(
        x if targets is b else x[..., 0],
        common.squared_size(a @ x - targets).sum(-2) if has_residuals else nothing,
        nothing.long() if driver == "gels" else rank,
        svdvals(a.detach()) if driver in ("gelsd", "gelss") else nothing,
    )


def _symmetric(A: ArrayLike) -> Any:
    """The same values. Their gradient is shared with the mirror image, though only one is read."""
    a = floats(A)
    if not a.is_recorded:
        return a
    mean = (a + factorisations.adjoint(a)) / 2
    return a.detach() + (mean - mean.detach()).nan_to_num()


def cholesky(A: ArrayLike, *, upper: bool = False) -> Tensor:
    """The lower triangular `L` for which `L @ L.mH` is `A`, or with `upper`, `L.mH`."""
    return np.linalg.cholesky(_symmetric(A), upper=upper)


def eigh(A: ArrayLike, UPLO: Any = "L") -> EighResult:
    """The rising eigenvalues of a Hermitian matrix, and its eigenvectors as columns."""
    return EighResult(*np.linalg.eigh(_symmetric(A), UPLO))


def eigvalsh(A: ArrayLike, UPLO: Any = "L") -> Tensor:
    """The rising eigenvalues of a Hermitian matrix."""
    return np.linalg.eigvalsh(_symmetric(A), UPLO)


def qr(A: ArrayLike, mode: Any = "reduced") -> QRResult:
    """Orthonormal columns `Q` and an upper triangle `R`. With `mode="r"`, `Q` is empty."""
    found: Any = np.linalg.qr(floats(A), mode)
    return QRResult(found.new_zeros(0), found) if mode == "r" else found


def svd(A: ArrayLike, full_matrices: bool = True) -> SVDResult:
    """`U`, the falling singular values `S`, and `Vh`, such that `A` is `U @ diag(S) @ Vh`."""
    return SVDResult(*np.linalg.svd(floats(A), full_matrices))


def svdvals(A: ArrayLike) -> Tensor:
    """The falling singular values."""
    return np.linalg.svdvals(floats(A))


adapt_functions(globals())

if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
