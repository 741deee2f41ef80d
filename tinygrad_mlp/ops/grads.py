"""Reading and clearing a Tensor's stored gradient, so that `tg.jit` hears of it."""

import numpy as np

from ..core.conversion import Array
from ..core.mode import Observer, current_mode
from ..core.tensor import Tensor
from .modes import listening


class GradObserver(Observer):
    def grad_used(self, tensor: Tensor, is_cleared: bool) -> None:
        """Its gradient is about to be read, or else set to None."""


def stored_grad(tensor: Tensor) -> Array | None:
    """`.grad`, but None where that raises because a computed Tensor keeps none."""
    if current_mode().observers:
        for observer in listening(GradObserver):
            observer.grad_used(tensor, is_cleared=False)
    return tensor._grad


def zero_grad(tensor: Tensor, set_to_none: bool = True) -> None:
    if set_to_none:
        if current_mode().observers:
            for observer in listening(GradObserver):
                observer.grad_used(tensor, is_cleared=True)
        tensor._grad = None
    elif (grad := stored_grad(tensor)) is not None:
        tensor._replace_grad(np.zeros_like(grad))
