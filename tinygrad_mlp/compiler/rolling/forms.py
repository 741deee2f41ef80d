"""What a leaf of a loop is besides its numbers. The compiler sees only the bare array inside."""

from typing import Any, NamedTuple, Self

import numpy as np

from ...core.conversion import as_array, value_of
from ...core.node import Node
from ...core.tensor import Tensor, wrap
from ...ops.common import is_python_number
from ...transforms.batching.array import Batched, Level, batch_of


class Form(NamedTuple):
    kind: type  # A class of Tensor, `np.ndarray` or one of Python's numbers.
    dtype: np.dtype[Any]
    levels: tuple[Level, ...]  # Of the `vmap`s that map it, from the inside out.
    is_recorded: bool

    @classmethod
    def of(cls, x: Any) -> Self:
        if is_python_number(x):
            return cls(x.__class__, np.dtype(x.__class__), (), False)
        array, levels = value_of(x), []
        while isinstance(array, Batched):
            levels.append(array.level)
            array = array.batch
        if isinstance(x, Tensor):
            return cls(x._tensor_class, array.dtype, tuple(levels), x.is_recorded)
        return cls(np.ndarray, array.dtype, tuple(levels), False)

    @property
    def is_number(self) -> bool:
        return self.kind in (int, float, complex)

    def can_hold(self, other: "Form") -> bool:
        """Whether a leaf of the other form can take this one, and give the same results."""
        if other.is_number:  # It adopts the dtype that it meets.
            is_wide = self.dtype.kind == "c" or (
                self.dtype.kind == "f" and other.kind is not complex
            )
            return is_wide or self.dtype == other.dtype
        is_kind_kept = not self.is_number and other.kind in (np.ndarray, self.kind)
        return is_kind_kept and other.dtype == self.dtype and {*other.levels} <= {*self.levels}

    def bare(self, x: Any) -> Any:
        """The numbers of a leaf that this form can hold, with a leading axis for each level."""
        if self.is_number:
            return x if x.__class__ is self.kind else x + self.kind(0)
        array = value_of(x)
        if is_python_number(array):
            array = as_array(array).astype(self.dtype)
        for level in self.levels:
            array = batch_of(level, array)
        return array

    def dressed(self, array: Any, node: Node | None = None) -> Any:
        """The reverse of `bare`."""
        for level in reversed(self.levels):
            array = Batched(array, level)
        return wrap(as_array(array), node, self.kind) if issubclass(self.kind, Tensor) else array

    def bare_rows(self, xs: Any) -> Any:
        """Of a sequence, whose own first axis stays first."""
        return np.moveaxis(self.bare(xs), len(self.levels), 0) if self.levels else self.bare(xs)

    def dressed_rows(self, array: Any, node: Node | None = None) -> Any:
        return self.dressed(np.moveaxis(array, 0, len(self.levels)) if self.levels else array, node)
