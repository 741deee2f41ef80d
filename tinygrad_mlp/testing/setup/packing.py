"""Several arrays as one vector of real numbers, which is all that finite differences see.

A complex number takes two places: its real part, then its imaginary part. So does its gradient,
∂loss/∂x + i ∂loss/∂y, which puts each partial derivative in the place of its own variable.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.conversion import Array, Shape
from ...ops.common import is_complex
from ...ops.pairs import as_pairs, from_pairs


def packed(*arrays: Array) -> Array:
    return np.concatenate([np.zeros(0), *map(as_pairs, arrays)], axis=None)


class Place(NamedTuple):
    """What one number of the vector is."""

    array: int
    element: Shape
    part: str | None  # "real" or "imaginary", in a complex array.


class Packing:
    """Where each of some arrays or Tensors is in their vector."""

    def __init__(self, arrays: Sequence[Any]) -> None:
        self.is_complex = [*map(is_complex, arrays)]
        self.shapes = [(*x.shape, 2) if is_complex(x) else x.shape for x in arrays]
        self.edges = [0, *itertools.accumulate(map(math.prod, self.shapes))]

    def split(self, vector: Array) -> list[Array]:
        """Each array's numbers. Those of a complex one have a last axis for the two parts."""
        bounds = zip(self.edges, self.edges[1:], self.shapes, strict=False)
        return [vector[start:stop].reshape(shape) for start, stop, shape in bounds]

    def unpacked(self, vector: Array) -> list[Array]:
        """The inverse of `packed`."""
        pairs = zip(self.split(vector), self.is_complex, strict=True)
        return [from_pairs(x.astype(float)) if paired else x for x, paired in pairs]

    def locate(self, index: int) -> Place:
        array = int(np.searchsorted(self.edges, index, side="right")) - 1
        element = tuple(map(int, np.unravel_index(index - self.edges[array], self.shapes[array])))
        if self.is_complex[array]:
            return Place(array, element[:-1], ("real", "imaginary")[element[-1]])
        return Place(array, element, None)

    def sizes(self, vector: Array) -> Array:
        """Absolute values. Both parts of a complex number get that of the whole."""
        pairs = zip(self.unpacked(vector), self.is_complex, strict=True)
        return packed(*[np.repeat(np.abs(x), 1 + paired) for x, paired in pairs])

    def conjugated(self, vector: Array) -> Array:
        return packed(*map(np.conj, self.unpacked(vector)))
