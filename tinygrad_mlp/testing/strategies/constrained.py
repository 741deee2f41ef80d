"""Strategies for constrained inputs: covariances, invertible matrices, probabilities, labels."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ...core.conversion import Array, Shape
from .arrays import NamedShape, Side, shapes, tensors

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


def positive_definite(size: Side = "n", *, max_condition: float = 100.0) -> SearchStrategy[Array]:
    """Symmetric matrices whose eigenvalues are positive, and within a factor of `max_condition`."""
    _check_condition(max_condition)

    def build(root: Array) -> Array:
        matrix = root @ root.T
        shift = np.trace(matrix) / (max_condition - 1) or 1.0
        return np.asarray((matrix + matrix.T) / 2 + shift * np.eye(len(root)))

    square = shapes((size,)).map(lambda shape: shape * 2)
    return tensors(square, min_value=-3, max_value=3).map(build)


def well_conditioned(
    shape: NamedShape = ("n", "n"), *, max_condition: float = 100.0
) -> SearchStrategy[Array]:
    """Matrices of full rank, or stacks of them, with a condition number up to `max_condition`."""
    _check_condition(max_condition)

    def build(matrix: Array) -> Array:
        if matrix.ndim < 2:
            raise ValueError(f"a matrix needs two axes or more, but the shape is {matrix.shape}.")
        left, sizes, right = np.linalg.svd(matrix, full_matrices=False)
        largest, least = sizes[..., :1], sizes[..., -1:]
        if np.all(least * max_condition > largest):
            return matrix
        shift = np.where(largest > 0, largest / (max_condition - 1), 1.0)
        return np.asarray(left * (sizes + shift)[..., None, :] @ right)

    return tensors(shape).map(build)


def _check_condition(max_condition: float) -> None:
    if not max_condition > 1:
        raise ValueError(f"max_condition must be above 1, not {max_condition}.")


def probabilities(shape: NamedShape = "classes", *, axis: int = -1) -> SearchStrategy[Array]:
    """Arrays of positive numbers that add up to 1 along `axis`. Some are near 0, and some tie."""
    weights = tensors(shape, min_value=0.01, max_value=10)
    return weights.map(lambda drawn: drawn / drawn.sum(axis, keepdims=True))


def labels(shape: NamedShape = "n", classes: Side = "classes") -> SearchStrategy[Array]:
    """Integers from 0 to `classes` − 1."""

    def below(count: Shape) -> SearchStrategy[Array]:
        if count[0] < 1:
            raise ValueError(f"there must be at least one class, not {count[0]}.")
        return tensors(shape, min_value=0, max_value=count[0] - 1, dtype=np.int64)

    return shapes((classes,)).flatmap(below)
