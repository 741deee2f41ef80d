"""Functions of matrices that SciPy has and NumPy lacks, composed from other ops."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...core.conversion import StandIn, all_examples, value_of
from ...core.tensor import Tensor
from ..kinds import as_tensor
from ..precision import in_float32, is_half
from .triangular import check_matrices, solve_triangular


def expm(a: ArrayLike) -> Tensor:
    """The exponential of each matrix in `a`, of shape (..., n, n), by scaling and squaring.

    One compiled program serves all 1-norms up to 2¹⁶, the next those up to 2³², and so on. A
    `tg.scan` whose steps lie on both sides of such a limit branches between them.
    """
    matrix: Any = as_tensor(a) * 1.0
    check_matrices(matrix, "expm", square=True)
    if is_half(matrix):
        return in_float32(expm, matrix)
    if 0 in matrix.shape:
        return as_tensor(matrix)
    norm = np.abs(value_of(matrix)).sum(axis=-2, keepdims=True).max(axis=-1, keepdims=True)
    halvings = np.ceil(np.log2(np.where((norm > 1) & (norm < np.inf), norm, 1)))
    # The exponential is kept as `ones + rest`. Beside a 1 on the diagonal, a slow rate that
    # was scaled down with a fast one would lose its digits.
    ones = np.eye(matrix.shape[-1], dtype=norm.dtype)
    rest = _series(matrix * 0.5**halvings)
    for remaining in range(_rounds(all_examples(halvings)), 0, -1):
        # An element that decays would lose its digits in turn, so it takes its 1 back.
        kept = ones * (np.abs(value_of(rest) + ones) > 0.5)
        rest, ones = rest + (ones - kept), kept
        squared = rest @ (rest + ones) + rest * ones.sum(axis=-1, keepdims=True)
        rest = np.where(halvings >= remaining, squared, rest)
    return as_tensor(rest + ones)


def _series(a: Any) -> Any:
    """exp(a) − I for a norm of at most 1, from 20 terms of Taylor's series in 7 products.

    A smaller norm gets no fewer terms, because the derivatives need them.
    """
    square = a @ a
    powers = [a, square, square @ a, square @ square]

    def four_terms(after: int) -> Any:
        return sum(x * (1 / math.factorial(k)) for k, x in enumerate(powers, after + 1))

    total = four_terms(16)
    for after in (12, 8, 4, 0):
        total = four_terms(after) + powers[-1] @ total
    return total


def _rounds(halvings: Any) -> int:
    """Enough squarings for every matrix. A trace takes spare ones, so that it serves many norms."""
    is_traced = isinstance(halvings, StandIn)
    if not is_traced:
        return int(halvings.max(initial=0))
    rounds = 16
    while np.any(halvings > rounds):
        rounds *= 2
    return rounds


def cho_solve(
    c_and_lower: tuple[ArrayLike, ArrayLike],
    b: ArrayLike,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """The `x` for which `a @ x` is `b`, from a Cholesky factor of `a` and whether it is the lower.

    The factor has shape (..., n, n), and `b` has (n,) or (..., n, k). Stacks broadcast. SciPy's
    two options change nothing: `b` is never overwritten, and NaN gives NaN.
    """
    is_pair = isinstance(c_and_lower, tuple | list) and len(c_and_lower) == 2
    # For a stack, SciPy's `cho_factor` repeats `lower` for each matrix.
    if not is_pair or np.ndim(c_and_lower[1]) not in (0, np.ndim(c_and_lower[0]) - 2):
        raise TypeError(
            "cho_solve takes the pair (factor, lower) first, as in "
            "cho_solve((np.linalg.cholesky(a), True), b)."
        )
    c, sides, lower = as_tensor(c_and_lower[0]), as_tensor(b), bool(np.all(c_and_lower[1]))
    if np.any(c_and_lower[1]) and not lower:
        raise ValueError("cho_solve needs the factors of a stack to be all lower, or all upper.")
    check_matrices(c, "cho_solve", square=True)
    adjoint = np.conj(c).mT
    first, second = (c, adjoint) if lower else (adjoint, c)
    half = solve_triangular(first, sides, lower=True)
    if sides.ndim == 1:  # A stack of vectors would be taken for a matrix.
        return solve_triangular(second, half[..., None])[..., 0]
    return solve_triangular(second, half)
