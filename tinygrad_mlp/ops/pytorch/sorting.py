"""Functions that order the elements along `dim`."""

from typing import Any, NamedTuple, NoReturn, overload

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from ...core.tensor import Tensor
from ..common import along
from .dtypes import converted

__all__ = ["argsort", "median", "sort", "topk", "unique"]


class ValuesAndIndices(NamedTuple):
    """Elements that were picked along an axis, and where they were."""

    values: Tensor
    indices: Tensor

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError("this is a pair of values and indices. Compute with its .values.")

    # As a tuple it would be repeated or joined, and as an array have both of them as rows.
    __array__ = __add__ = __mul__ = __rmul__ = _refuse  # type: ignore[misc]


def picked(x: Any, indices: Any, dim: int, keepdim: bool = True) -> ValuesAndIndices:
    if x.ndim == 0:
        return ValuesAndIndices(x.copy(), indices.reshape(()))
    pair = np.take_along_axis(x, indices, dim), indices
    return ValuesAndIndices(*(pair if keepdim else [np.squeeze(each, dim) for each in pair]))


def argsort(
    input: ArrayLike, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Tensor:
    """The indices that sort along `dim`. Equal elements keep their order, and NaN is largest."""
    x = converted(input)
    if x.ndim == 0:
        return np.argmax(x, dim)
    if not descending:
        return np.argsort(x, dim, stable=True)
    backwards = np.argsort(np.flip(x.detach(), dim), dim, stable=True)
    return x.shape[dim] - 1 - np.flip(backwards, dim)


def sort(
    input: ArrayLike, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> ValuesAndIndices:
    """The elements in order along `dim`, and their indices."""
    return picked(converted(input), argsort(input, dim, descending), dim)


def topk(
    input: ArrayLike, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> ValuesAndIndices:
    """The `k` largest or smallest elements along `dim`, always in order, and their indices."""
    x = converted(input)
    dim = normalize_axis_index(dim, x.ndim)
    if not 0 <= k <= x.shape[dim]:
        raise ValueError(f"topk needs k from 0 to {x.shape[dim]} for shape {x.shape}, not {k}.")
    return picked(x, argsort(x, dim, largest)[along(dim, slice(k))].copy(), dim)


@overload
def median(input: ArrayLike, dim: None = None) -> Tensor: ...
@overload
def median(input: ArrayLike, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
def median(
    input: ArrayLike, dim: int | None = None, keepdim: bool = False
) -> Tensor | ValuesAndIndices:
    """The middle element, or the lower of the two. Along `dim`, the values and their indices."""
    x = converted(input)
    if dim is None:
        return median(x.reshape(-1), 0).values
    dim = normalize_axis_index(dim, x.ndim)
    middle = np.take(argsort(x, dim), [(x.shape[dim] - 1) // 2], dim)
    is_nan = np.isnan(x)
    middle = np.where(is_nan.any(dim, keepdims=True), is_nan.argmax(dim, keepdims=True), middle)
    return picked(x, middle, dim, keepdim)


def unique(
    input: ArrayLike,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Tensor | tuple[Tensor, ...]:
    """The distinct elements in order, and if asked, each element's place there and the counts."""
    wanted: Any = {"return_inverse": return_inverse, "return_counts": return_counts}
    return np.unique(converted(input), axis=dim, equal_nan=False, **wanted)
