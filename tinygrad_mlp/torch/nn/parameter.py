"""The Tensors that a module trains."""

from numpy.typing import ArrayLike

from ... import nn
from .. import memory
from ..tensors import Tensor, tensor

__all__ = ["Parameter"]


class Parameter(Tensor, nn.Parameter):
    """A leaf Tensor that `Module.parameters()` finds. It shares the memory of a given Tensor."""

    def __init__(self, data: ArrayLike | None = None, requires_grad: bool = True) -> None:
        self._node = self._grad = self._name = self._links = None
        source = data if isinstance(data, Tensor) else tensor([] if data is None else data)
        memory.share(self, source)
        self.requires_grad = requires_grad

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"
