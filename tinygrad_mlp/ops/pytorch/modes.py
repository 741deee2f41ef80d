"""PyTorch's other spellings of `no_grad` and `enable_grad`."""

from typing import overload

from ...core.mode import current_mode, no_grad, use_mode
from ...support.aliases import Function


def is_grad_enabled() -> bool:
    """Whether ops are being recorded."""
    return current_mode().recording


@overload
def inference_mode(mode: bool = True) -> use_mode: ...
@overload
def inference_mode(mode: Function) -> Function: ...
def inference_mode(mode: bool | Function = True) -> use_mode | Function:
    """`no_grad`, unless `mode` is false."""
    return no_grad(mode) if callable(mode) else use_mode(recording=not mode)


class set_grad_enabled(use_mode):
    """Switch recording on or off: from now on, or in a `with` block or a decorated function."""

    def __init__(self, mode: bool) -> None:
        super().__init__(recording=bool(mode))
        super().__enter__()

    def __enter__(self) -> None:
        if not self._tokens:
            super().__enter__()

    def __call__(self, function: Function) -> Function:
        self.__exit__()
        return super().__call__(function)
