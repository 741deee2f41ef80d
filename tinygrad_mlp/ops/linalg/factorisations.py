"""Cholesky, QR, eigenvalue and singular value decompositions. All take stacks of matrices."""

from typing import Any, NamedTuple

import numpy as np

from ...core.conversion import value_of
from ...core.masks import anywhere
from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ..common import conjugated, implements, is_complex, refuse
from ..errors import NotDifferentiableError
from .triangular import check_matrices, upper_inverse


def adjoint(a: Any) -> Any:
    """The conjugate transpose."""
    return conjugated(a).mT


def _lower_half(m: Any) -> Any:
    """The lower triangle, with its diagonal halved."""
    weights = np.tri(m.shape[-1], dtype=m.dtype)
    np.fill_diagonal(weights, 0.5)
    return m * weights


def _onto_lower_triangle(grad: Any) -> Any:
    """Fold a symmetric matrix's gradient into the lower triangle, which is all that NumPy reads."""
    return _lower_half(grad + adjoint(grad))


def _cholesky_rule(grad: Any, out: Any, a: Any) -> Any:
    inverse = upper_inverse(adjoint(out))
    return _onto_lower_triangle(inverse @ _lower_half(adjoint(out) @ grad) @ adjoint(inverse))


lower_factor = Primitive(np.linalg.cholesky, _cholesky_rule)


@implements(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    check_matrices(a, "cholesky", square=True)
    return lower_factor(a.mT).mT if upper else lower_factor(a)


def _factors(both: Any, rows: int) -> tuple[Any, Any]:
    """Split two factors that are stacked one above the other, as a primitive has one output."""
    return both[..., :rows, :], both[..., rows:, :]


def _extra_vectors(vectors: Any, full: Any) -> Any:
    # `full` is from another call of LAPACK, whose first columns may differ if the rank is not full.
    count = vectors.shape[-1]
    q, r = np.linalg.qr(np.concatenate([vectors, full[..., count:]], -1))
    return np.where(np.diagonal(r, 0, -2, -1).real[..., None, :] < 0, -q, q)[..., count:]


def _extra_vectors_rule(grad: Any, out: Any, vectors: Any, full: Any) -> Any:
    # A zero `grad` that is itself being differentiated does not prove that they are unused.
    if isinstance(grad, Tensor) or np.any(grad != 0):
        raise NotDifferentiableError(
            "the extra vectors of a matrix that is not square are arbitrary, and have no "
            "derivative. Pass full_matrices=False to svd, or mode='reduced' to qr."
        )
    return np.zeros_like(vectors)


extra_vectors = Primitive(_extra_vectors, _extra_vectors_rule, None, name="extra_vectors")


def _completed(vectors: Any, full: Any) -> Any:
    """Orthonormal columns, made a square matrix with the further ones of NumPy's `full`."""
    if vectors.shape == full.shape:
        return vectors
    return np.concatenate([vectors, extra_vectors(vectors, full)], -1)


def _qr_rule(grad: Any, out: Any, a: Any) -> Any:
    (q, r), (grad_q, grad_r) = _factors(out, a.shape[-2]), _factors(grad, a.shape[-2])
    sizes = np.abs(value_of(r))
    rounding = 4 * np.finfo(sizes.dtype).eps * sizes.max(axis=-2, initial=0)
    if anywhere(np.diagonal(sizes, 0, -2, -1) <= rounding):
        raise np.linalg.LinAlgError(
            "qr: a column is a combination of those before it, so the factors have no derivative. "
            "Drop that column, or add a small diagonal to the matrix."
        )
    half = _lower_half(r @ adjoint(grad_r) - adjoint(grad_q) @ q)
    return adjoint(np.linalg.solve(r, adjoint(grad_q + q @ (half + adjoint(half)))))


tall_qr = Primitive(lambda a: np.concatenate(np.linalg.qr(a), -2), _qr_rule, name="qr")


class QRResult(NamedTuple):
    Q: Any
    R: Any


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    check_matrices(a, "qr")
    if mode not in ("reduced", "complete", "r"):
        raise refuse("qr", "mode", mode, "Use 'reduced', 'complete' or 'r'.")
    rows = a.shape[-2]
    q, r = _factors(tall_qr(a[..., :rows]), rows)
    if a.shape[-1] > rows:
        r = np.concatenate([r, adjoint(q) @ a[..., rows:]], -1)
    elif mode == "complete" and a.shape[-1] < rows:
        q = _completed(q, np.linalg.qr(value_of(a), "complete").Q)
        r = np.pad(r, [(0, 0)] * (a.ndim - 2) + [(0, rows - a.shape[-1]), (0, 0)])
    return r if mode == "r" else QRResult(q, r)


def _inverse_gaps(values: Any, grad: Any, function: str, zero_is_tied: bool = False) -> Any:
    """1 / (values[j] − values[i]), by which vectors i and j mix, and 0 for tied values.

    The vectors of tied values have no derivative. Values that differ only by rounding raise an
    error if their vectors get a gradient. An exact tie always raises, because there a zero `grad`
    does not prove that the vectors are unused: it is zero for V log(Λ) Vᵀ at the identity.
    """
    gaps, known = values[..., None, :] - values[..., None], value_of(values)
    scale = np.abs(known).max(axis=-1, keepdims=True, initial=0)
    rounding = 4 * known.shape[-1] * np.finfo(known.dtype).eps * scale
    tolerance = np.where((value_of(grad) != 0).any(axis=-2), rounding, 0)
    ties = (np.abs(value_of(gaps)) <= tolerance[..., None, :]).sum(axis=-2)
    if np.any(ties + (zero_is_tied & (known <= tolerance)) > 1):
        raise np.linalg.LinAlgError(
            f"{function}: the vectors of a repeated {'or zero ' * zero_is_tied}value have no "
            "derivative, which also rules out second derivatives of the values. Add a small uneven "
            "diagonal to the matrix."
        )
    return 1 / np.where(np.abs(value_of(gaps)) <= rounding[..., None], np.inf, gaps)


def _check_phases(turned: Any, grad: Any, function: str) -> None:
    """The imaginary diagonal of `turned` is the loss's slope in the phase of each vector."""
    if not is_complex(turned):
        return
    slopes = np.abs(np.diagonal(value_of(turned), 0, -2, -1).imag)
    scale = np.abs(value_of(grad)).max(axis=(-2, -1), initial=0)[..., None]
    if anywhere(slopes > np.finfo(slopes.dtype).eps ** (1 / 3) * scale):
        raise NotDifferentiableError(
            f"{function}: a complex vector's phase is arbitrary, and this result depends on it. "
            "Use the vectors in a form that does not, such as np.abs(v) or v @ v.conj().mT."
        )


def _eigenvalues_rule(grad: Any, out: Any, a: Any) -> Any:
    vectors = eigenvectors(a)
    return _onto_lower_triangle((vectors * grad[..., None, :]) @ adjoint(vectors))


def _eigenvectors_rule(grad: Any, out: Any, a: Any) -> Any:
    turned = adjoint(out) @ grad
    _check_phases(turned, grad, "eigh")
    mixing = turned * _inverse_gaps(eigenvalues(a), grad, "eigh")
    return _onto_lower_triangle(out @ mixing @ adjoint(out))


eigenvalues = Primitive(np.linalg.eigvalsh, _eigenvalues_rule)
eigenvectors = Primitive(lambda a: np.linalg.eigh(a)[1], _eigenvectors_rule, name="eigenvectors")


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


def _lower(a: Any, triangle: str) -> Any:
    check_matrices(a, "eigh", square=True)
    if triangle.upper() not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {triangle!r}.")
    return a if triangle.upper() == "L" else a.mT


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return eigenvalues(_lower(a, UPLO))


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: Any = "L") -> EighResult:
    lower = _lower(a, UPLO)
    vectors = eigenvectors(lower)
    if lower is not a:  # LAPACK may pick other signs or phases when it reads the other triangle.
        agreement = (value_of(vectors) * np.linalg.eigh(value_of(a), UPLO)[1]).sum(axis=-2)
        vectors = (
            conjugated(vectors) * np.where(agreement == 0, 1, np.sign(agreement))[..., None, :]
        )
    return EighResult(eigenvalues(lower), vectors)


def _singular_values_rule(grad: Any, out: Any, a: Any) -> Any:
    u, v = _factors(singular_vectors(a), a.shape[-2])
    return (u * np.where(out == 0, 0, grad)[..., None, :]) @ adjoint(v)  # 0 at 0, as for a norm.


def _singular_vectors(a: Any) -> Any:
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    return np.concatenate([u, adjoint(vh)], -2)


def _singular_vectors_rule(grad: Any, out: Any, a: Any) -> Any:
    rows, columns = a.shape[-2:]
    (u, v), (grad_u, grad_v) = _factors(out, rows), _factors(grad, rows)
    values = singular_values(a)
    across, down = values[..., None, :], values[..., None]
    gaps = _inverse_gaps(values, grad, "svd", zero_is_tied=rows != columns or is_complex(a))
    weights = gaps / np.where(gaps == 0, 1, across + down)
    left, right = adjoint(u) @ grad_u, adjoint(v) @ grad_v
    share = (
        u
        @ (weights * ((left - adjoint(left)) * across + down * (right - adjoint(right))))
        @ adjoint(v)
    )
    if is_complex(a):  # A pair of vectors can turn against each other, but not together.
        _check_phases(left + right, grad, "svd")
        turns = np.diagonal(left, 0, -2, -1).imag / np.where(values == 0, 1, values)
        share = share + (1j * u * turns[..., None, :]) @ adjoint(v)
    # If `a` is not square, the longer vectors can also move out of the subspace that they span.
    if rows > columns:
        share = share + ((grad_u - u @ left) / across) @ adjoint(v)
    elif columns > rows:
        share = share + u @ adjoint((grad_v - v @ right) / across)
    return share


singular_values = Primitive(np.linalg.svdvals, _singular_values_rule)
singular_vectors = Primitive(_singular_vectors, _singular_vectors_rule)
implements(np.linalg.svdvals)(singular_values)


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    check_matrices(a, "svd")
    if not compute_uv:
        return singular_values(a)
    u, v = _factors(singular_vectors(a), a.shape[-2])
    if full_matrices and a.shape[-2] != a.shape[-1]:
        full_u, _, full_vh = np.linalg.svd(value_of(a))
        u, v = _completed(u, full_u), _completed(v, adjoint(full_vh))
    return SVDResult(u, singular_values(a), adjoint(v))
