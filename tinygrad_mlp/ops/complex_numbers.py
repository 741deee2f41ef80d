"""Complex numbers: their own ops, and which of the others take them.

The gradient of a real loss in z = x + iy is ∂loss/∂x + i ∂loss/∂y, the direction of steepest
ascent. An op's `on_complex` says how its rules give that:

- "holomorphic": a rule gives `grad` times the derivative, as it does for real numbers. The gradient
  needs the derivative's conjugate, which the engine sees to.
- "conjugated": a rule gives the gradient itself. One that only moves and adds does so anyway.

A real input gets the real part. An op with neither raises.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.backward import ADAPTERS
from ..core.conversion import value_of
from ..core.primitive import Primitive, Rule
from .common import TABLE, implements, is_complex, operand
from .custom import is_custom
from .elementwise import arithmetic, selection, transcendental  # noqa: F401
from .errors import NotDifferentiableError
from .linalg import contractions, einsum, factorisations, solving, sparse, triangular
from .outputs import take_output
from .pairs import as_complex
from .reducing import reductions, scans
from .structure import assignment, indexing, joining, rearranging, shapes
from .views import view


def _conjugating(rule: Rule, grad: Any, /, *saved: Any, **options: Any) -> Any:
    return np.conj(rule(np.conj(grad), *saved, **options))


def _as_it_is(rule: Rule, /, *args: Any, **options: Any) -> Any:
    return rule(*args, **options)


def _adapter(op: Primitive) -> Callable[..., Any]:
    if op.on_complex is None and is_custom(op):
        raise NotDifferentiableError(
            f"{op.name} meets complex numbers, so say how to read its rules: pass on_complex="
            '"holomorphic" if each gives grad times a complex derivative, or "conjugated" if '
            "each gives the gradient itself, as in PyTorch."
        )
    if op.on_complex is None:
        raise NotDifferentiableError(
            f"{op.name} has no derivative for complex numbers. Apply it to .real, .imag or np.abs."
        )
    return _conjugating if op.on_complex == "holomorphic" else _as_it_is


ADAPTERS.update(dict.fromkeys("FDG", _adapter))


real_part = Primitive(np.real, lambda grad, out, x: grad, name="real", elementwise=True, reads="")
imaginary_part = Primitive(
    np.imag, lambda grad, out, x: 1j * grad, name="imag", elementwise=True, reads=""
)
phase = Primitive(
    np.angle,
    lambda grad, out, x: 1j * grad / np.where(x == 0, np.inf, np.conj(x)),  # 0 at 0.
    elementwise=True,
    reads="x",
)


def _from_parts(like: Any, real: Any, imaginary: Any) -> Any:
    return as_complex(np.stack([real, imaginary], -1).astype(np.finfo(like.dtype).dtype))


def _store_real(base: Any, new: Any) -> Any:
    return _from_parts(base, new, base.imag)


def _store_imaginary(base: Any, new: Any) -> Any:
    return _from_parts(base, base.real, new)


@implements(np.real)
def real(val: Any) -> Any:
    return view(real_part, _store_real, val) if is_complex(val) else val


@implements(np.imag)
def imag(val: Any) -> Any:
    if is_complex(val):
        return view(imaginary_part, _store_imaginary, val)
    return np.broadcast_to(np.where(False, val, False), val.shape)  # Read-only, as in NumPy.


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    z = operand(z)
    result = phase(z) if is_complex(z) else np.where(False, z, np.angle(value_of(z)))
    return np.rad2deg(result) if deg else result


@implements(np.real_if_close)
def real_if_close(a: Any, tol: float = 100) -> Any:
    if not is_complex(a):
        return a
    limit = tol * np.finfo(a.dtype).eps if tol > 1 else tol
    return a.real if np.all(np.abs(value_of(a).imag) < limit) else a


# The ops that have been checked on complex numbers.

_ANALYTIC = """multiply divide reciprocal square sqrt power exp exp2 expm1 log log2 log10 log1p sin
    cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh"""
_HOLOMORPHIC: list[Any] = [
    *[TABLE[getattr(np, name)] for name in _ANALYTIC.split()],
    *(reductions.multiplied, scans.running_product),
    *(contractions.matmul, contractions.convolved, einsum.contracted, sparse.sparse_product),
    *(solving.inverse, solving.solved, solving.determinant, solving.cofactors),
    triangular.substituted,
]
_CONJUGATED: list[Any] = [
    *(arithmetic.add, arithmetic.subtract, arithmetic.negative, arithmetic.positive),
    *(arithmetic.conjugate, arithmetic.direction, arithmetic.rint, arithmetic.rounded),
    *(arithmetic.cast, arithmetic.duplicate, selection.choose, take_output),
    *(reductions.summed, reductions.averaged, scans.running_sum),
    *(indexing.read, indexing.scatter, indexing.last_diagonal, assignment.assign),
    *(joining.concatenated, joining.stacked, rearranging.rolled, rearranging.padded),
    *(shapes.reshaped, shapes.transposed, shapes.broadcast),
    *(factorisations.lower_factor, factorisations.tall_qr, factorisations.extra_vectors),
    *(factorisations.eigenvectors, factorisations.singular_vectors, solving.phase_of_determinant),
]
for _op in _HOLOMORPHIC:
    _op.on_complex = "holomorphic"
for _op in _CONJUGATED:
    _op.on_complex = "conjugated"
