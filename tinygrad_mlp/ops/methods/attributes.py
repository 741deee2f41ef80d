"""A Tensor's array, name and shape."""

from __future__ import annotations

import weakref
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ...core.conversion import Array, Shape, as_gradient, as_numbers, value_of
from ...core.tensor import Tensor, wrap
from ..aliases import MaybeNone
from ..custom import check_may_detach
from ..device import CPU, device
from ..grads import stored_grad, zero_grad
from ..updates import copied_from
from ..views import array_to_keep, lend, set_data

AnyTensor = TypeVar("AnyTensor", bound="Tensor")


class Attributes:
    @property
    def data(self: Tensor) -> Array:
        """The array itself. A write into it changes no gradient of what is already computed."""
        check_may_detach(self, ".data")
        return lend(self)

    @data.setter
    def data(self: Tensor, value: ArrayLike) -> None:
        if value is not self._data:  # `t.data -= x` has already written into it.
            set_data(self, as_numbers(value_of(value), complex))

    @property
    def grad(self: Tensor) -> Array | MaybeNone:
        """The sum of the gradients that `backward()` has brought here, or None."""
        if (grad := stored_grad(self)) is not None:
            return grad
        node = self._node
        if node is not None and node.op is not None and node.owner is None:
            raise RuntimeError(
                f"this Tensor is a result of {node.op.name}, and only leaves keep a .grad. Call "
                ".retain_grad() on it before backward(), or use tg.gradients(output, [tensor])."
            )
        return None

    @grad.setter
    def grad(self: Tensor, value: ArrayLike | None) -> None:
        if value is None:
            zero_grad(self)
        elif value is not stored_grad(self):  # `t.grad *= x` has already written into it.
            self._grad = as_gradient(value, self, ".grad")

    @property
    def name(self: Tensor) -> str | None:
        """A label for drawings."""
        return self._name or None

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
    def size(self: Tensor) -> int:
        """The number of elements."""
        return self._data.size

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
        return copied_from(wrap(array_to_keep(self)), self)

    def requires_grad_(self: AnyTensor, requires_grad: bool = True) -> AnyTensor:
        """Set `requires_grad` and return this Tensor."""
        self.requires_grad = requires_grad
        return self

    def retain_grad(self: Tensor) -> None:
        """Have `backward()` fill this Tensor's `.grad` although it is not a leaf."""
        if self._node is None:
            raise RuntimeError("this Tensor gets no gradient. Set requires_grad=True on its input.")
        self._node.owner = weakref.ref(self)
