"""A Tensor's array, name and shape."""

from __future__ import annotations

import sys
from typing import Any, SupportsIndex, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from ...core.tensor import Tensor, wrap
from ...support import diagnostics
from ...support.aliases import Array, MaybeNone, Shape
from ...support.inputs.conversion import as_gradient, as_numbers, value_of
from ...support.pytorch.device import CPU, device
from ...support.pytorch.lookahead import is_in_place, is_port, use_in
from ..aliases import DataAlias, GradAlias
from ..exposed_arrays import for_caller, original

AnyTensor = TypeVar("AnyTensor", bound="Tensor")


class Size(int):
    """The number of elements. Called, it is PyTorch's `size()` or `size(dim)`."""

    shape: Shape

    @overload
    def __call__(self, dim: None = None) -> Shape: ...
    @overload
    def __call__(self, dim: SupportsIndex) -> int: ...
    def __call__(self, dim: SupportsIndex | None = None) -> Shape | int:
        try:
            return self.shape if dim is None else self.shape[dim]
        except IndexError:
            raise IndexError(f"there is no axis {dim} in shape {self.shape}.") from None


class Attributes:
    @property
    def data(self: Tensor) -> Array:
        """The array itself. Writing into it is the one change that the graph cannot notice."""
        return for_caller(sys._getframe(1), self._data, DataAlias, self)

    @data.setter
    def data(self: Tensor, value: ArrayLike) -> None:
        if original(value) is self._data:  # `t.data -= x` has already written into it.
            return
        array = as_numbers(value_of(value))
        node = self._node
        if node is not None and array.dtype.kind != "f":
            array = array.astype(node.dtype)
        if node is not None and (array.shape, array.dtype) != (node.shape, node.dtype):
            if node.op is not None:
                raise ValueError(
                    f"a computed Tensor's data must stay {node.dtype} of shape {node.shape}. "
                    "Use .reshape() or .astype(), or .detach() it first."
                )
            node.shape, node.dtype, node.size = array.shape, array.dtype, array.size
        if self._grad is not None:
            fits = self._grad.shape == array.shape
            self._grad = self._grad.astype(array.dtype, copy=False) if fits else None
        self._data, self._links = array.copy(), None

    @property
    def grad(self: Tensor) -> Array | MaybeNone:
        """The sum of the gradients that `backward()` has brought here, or None."""
        if (grad := self._grad) is not None:
            return for_caller(sys._getframe(1), grad, GradAlias, self)
        node = self._node
        if node is not None and node.op is not None and node.owner is None:
            raise diagnostics.only_leaves_keep_grad(node.op)
        return None

    @grad.setter
    def grad(self: Tensor, value: ArrayLike | None) -> None:
        if original(value) is not self._grad:  # `t.grad *= x` has already written into it.
            self._grad = None if value is None else as_gradient(value, self, ".grad")

    @property
    def name(self: Tensor) -> str | None:
        """A label for drawings."""
        return self._name

    @name.setter
    def name(self: Tensor, name: str | None) -> None:
        self._name = name
        if self._node is not None:
            self._node.name = name

    @property
    def shape(self: Tensor) -> Shape:
        """The length of each axis."""
        return self._data.shape

    @property
    def dtype(self: Tensor) -> np.dtype[Any]:
        """The NumPy type of the elements, and of the gradient."""
        return self._data.dtype

    @property
    def device(self) -> device:
        """Always "cpu"."""
        return CPU

    @property
    def ndim(self: Tensor) -> int:
        """The number of axes."""
        return self._data.ndim

    @property
    def size(self: Tensor) -> Size:
        """The number of elements, as in NumPy. `size()` and `size(dim)` are PyTorch's."""
        if use_in(sys._getframe(1)).is_read:  # NumPy would promote float32 beside a `Size`.
            return self._data.size  # type: ignore[return-value]
        if type(self._data.size) is not int:  # It varies with the batch, in an export.
            return lambda dim=None: self.shape if dim is None else self.shape[dim]  # type: ignore[return-value]
        size = Size(self._data.size)
        size.shape = self._data.shape
        return size

    def dim(self: Tensor) -> int:
        """PyTorch's spelling of `ndim`."""
        return self._data.ndim

    def numel(self: Tensor) -> int:
        """PyTorch's name for the number of elements."""
        return self._data.size

    def __len__(self: Tensor) -> int:
        """The length of the first axis."""
        return len(self._data)

    def detach(self: Tensor) -> Tensor:
        """The same value, cut off from the graph."""
        # `t.detach().mul_(x)` is meant to change `t`, as in PyTorch. So is a port's assignment.
        use = use_in(frame := sys._getframe(1))
        if use.updates_in_place and (is_port(frame) or any(map(is_in_place, use.attributes))):
            return DataAlias(self)
        return wrap(self._data)

    def requires_grad_(self: AnyTensor, requires_grad: bool = True) -> AnyTensor:
        """Set `requires_grad` and return this Tensor."""
        self.requires_grad = requires_grad
        return self
