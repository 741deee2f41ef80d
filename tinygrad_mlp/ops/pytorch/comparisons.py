"""Tests and comparisons, which have no gradient."""

import numpy as np
from numpy.typing import ArrayLike

from ...core.tensor import Tensor
from .dtypes import alike, converted

__all__ = ["allclose", "eq", "equal", "ge", "gt", "is_floating_point", "is_tensor", "isclose"]
__all__ += ["isfinite", "isinf", "isnan", "le", "logical_and", "logical_not", "logical_or", "lt"]
__all__ += ["ne"]


def eq(input: ArrayLike, other: ArrayLike) -> Tensor:
    """`input == other`, for each element."""
    return np.equal(*alike(input, other))


def ne(input: ArrayLike, other: ArrayLike) -> Tensor:
    """`input != other`, for each element."""
    return np.not_equal(*alike(input, other))


def lt(input: ArrayLike, other: ArrayLike) -> Tensor:
    """`input < other`, for each element."""
    return np.less(*alike(input, other))


def le(input: ArrayLike, other: ArrayLike) -> Tensor:
    """`input <= other`, for each element."""
    return np.less_equal(*alike(input, other))


def gt(input: ArrayLike, other: ArrayLike) -> Tensor:
    """`input > other`, for each element."""
    return np.greater(*alike(input, other))


def ge(input: ArrayLike, other: ArrayLike) -> Tensor:
    """`input >= other`, for each element."""
    return np.greater_equal(*alike(input, other))


def logical_and(input: ArrayLike, other: ArrayLike) -> Tensor:
    """Whether both are true, for each element."""
    return np.logical_and(*alike(input, other))


def logical_or(input: ArrayLike, other: ArrayLike) -> Tensor:
    """Whether either is true, for each element."""
    return np.logical_or(*alike(input, other))


def isnan(input: ArrayLike) -> Tensor:
    """Whether each element is NaN."""
    return np.isnan(converted(input))


def isinf(input: ArrayLike) -> Tensor:
    """Whether each element is infinite."""
    return np.isinf(converted(input))


def isfinite(input: ArrayLike) -> Tensor:
    """Whether each element is neither NaN nor infinite."""
    return np.isfinite(converted(input))


def logical_not(input: ArrayLike) -> Tensor:
    """Whether each element is 0 or false."""
    return np.logical_not(converted(input))


def isclose(
    input: ArrayLike,
    other: ArrayLike,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
) -> Tensor:
    """Whether each element differs from `other`'s by at most `atol + rtol * abs(other)`."""
    return np.isclose(converted(input), converted(other), rtol, atol, equal_nan)


def allclose(
    input: ArrayLike,
    other: ArrayLike,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
) -> bool:
    """Whether `isclose` holds throughout."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


def equal(input: ArrayLike, other: ArrayLike) -> bool:
    """Whether the shapes and all elements are the same. To compare each element, use `eq`."""
    a, b = converted(input), converted(other)
    return bool(a.shape == b.shape and eq(a, b).all())


def is_tensor(obj: object) -> bool:
    """Whether it is a Tensor."""
    return isinstance(obj, Tensor)


def is_floating_point(input: ArrayLike) -> bool:
    """Whether the dtype is a float."""
    return bool(converted(input).dtype.kind == "f")
