"""The Tensors that a module trains."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core.conversion import value_of
from ..core.tensor import Tensor


class Parameter(Tensor):
    """A leaf Tensor that `Module.parameters()` finds. `data` is copied."""

    __hash__ = object.__hash__  # Quicker than a Tensor's, and every step looks parameters up.

    def __init__(
        self,
        data: ArrayLike,
        requires_grad: bool = True,
        *,
        dtype: DTypeLike | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(value_of(data), requires_grad, dtype=dtype, name=name)


def float_dtype(dtype: DTypeLike | None, kind: type[Tensor]) -> np.dtype[Any]:
    """A layer's `dtype=` argument. None means the default of that kind of Tensor."""
    resolved = kind._default_dtype if dtype is None else np.dtype(dtype)
    if resolved.kind not in "fc":
        raise TypeError(
            f"parameters need a float dtype such as np.float32, or a complex one, not {resolved}."
        )
    return resolved
