"""From a Tensor to arrays, numbers, text and pickles, and how other libraries get at it.

A conversion that the user did not spell out must not lose a gradient in silence.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from ...core.conversion import Array
from ...core.errors import warn
from ...core.mode import current_mode
from ...core.tensor import Tensor, wrap
from ..array_api import for_scipy, namespace
from ..callers import refuse_library
from ..custom import check_may_detach
from ..errors import NotDifferentiableError
from ..grads import stored_grad
from ..protocols import array_function, array_ufunc

if TYPE_CHECKING:
    from typing_extensions import CapsuleType


class Conversions:
    def numpy(self: Tensor, *, force: bool = False) -> Array:
        """A copy of the value, as an array. PyTorch's `force` is never needed."""
        check_may_detach(self, ".numpy()")
        return self._data.copy()

    def item(self: Tensor) -> float | Any:
        """The only element, as a Python float, integer or boolean."""
        if self._data.size != 1:
            raise ValueError(f"a Tensor of shape {self.shape} is not one number. Use .numpy().")
        check_may_detach(self, ".item() or float()")
        return self._data.item()

    def tolist(self: Tensor) -> list[Any] | Any:
        """The value as nested lists of Python numbers, or as one number if there are no axes."""
        check_may_detach(self, ".tolist()")
        return self._data.tolist()

    def __float__(self: Tensor) -> float:
        """The only element. It raises if that drops a gradient, which `item` does not."""
        return float(_only_element(self))

    def __complex__(self: Tensor) -> complex:
        """The only element, as a complex number. It raises where `float` does."""
        return complex(_only_element(self))

    def __int__(self: Tensor) -> int:
        """The only element, rounded towards 0."""
        return int(wrap(self._data).item())  # Rounding has no gradient to drop.

    def __index__(self: Tensor) -> int:
        """A single integer, as a position in a list or a bound of a range."""
        return self._data.__index__()

    def __bool__(self: Tensor) -> bool:
        """Whether the only element is not 0."""
        return bool(self._data)

    def __format__(self: Tensor, spec: str) -> str:
        """The only element in a format, as in `f"{loss:.3f}"`."""
        return format(wrap(self._data).item(), spec) if spec else repr(self)

    def __repr__(self: Tensor) -> str:
        """The value, with the dtype if it is not a default, the name, and the op that made it."""
        prefix = f"{type(self).__name__}("
        parts = [np.array2string(self._data, separator=", ", prefix=prefix)]
        default = self._default_dtype
        if self.dtype not in (default, np.result_type(default, 1j), np.int64, np.bool_):
            parts.append(f"dtype={self.dtype}")
        if self.name is not None:
            parts.append(f"name={self._name!r}")
        if self._node is not None:
            parts.append(f"op={self._node.op.name}" if self._node.op else "requires_grad=True")
        return f"{prefix}{', '.join(parts)})"

    def __getstate__(self: Tensor) -> tuple[Any, ...]:
        """What a pickle or a copy holds. A computed Tensor leaves its graph behind."""
        check_may_detach(self, "the copy module")
        is_leaf = self._node is not None and self._node.op is None
        return self._data, stored_grad(self), self._name, is_leaf, getattr(self, "__dict__", {})

    def __setstate__(self: Tensor, state: tuple[Any, ...]) -> None:
        """Become the Tensor that `__getstate__` described."""
        data, grad, name, is_leaf, attributes = state
        Tensor.__init__(self, data, is_leaf, name=name)
        self._grad = None if grad is None else grad.copy()
        for key, value in attributes.items():
            setattr(self, key, value)

    def __array__(self: Tensor, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        """The value, for `np.asarray`. A recorded Tensor raises."""
        if self.is_recorded:
            refuse_library()
            raise NotDifferentiableError(
                "turning a recorded Tensor into an array would lose its gradient. Pass the Tensor "
                "itself, join several with np.stack, and fill np.zeros_like(tensor) in place of a "
                "plain array. For the bare value, call .detach() or .numpy()."
            )
        if copy is False:
            return np.broadcast_to(np.asarray(self._data, dtype, copy=False), self.shape)
        return np.array(self._data, dtype)

    def __dlpack__(
        self: Tensor,
        /,
        *,
        stream: None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> CapsuleType:
        """The value, for any library's `from_dlpack`. A recorded Tensor raises.

        A graph may still need the memory, so this is a copy, or with `copy=False` read-only.
        """
        if self.is_recorded:
            raise BufferError("DLPack would lose this Tensor's gradient. Pass its .detach().")
        array = np.asarray(self, copy=copy)
        return array.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device)

    def __dlpack_device__(self: Tensor) -> tuple[int, int]:
        """DLPack's code for the CPU, and the device's number."""
        return 1, 0

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        """How `np.exp(tensor)`, `array * tensor` and the other ufuncs reach their op."""
        return array_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: Collection[type],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        """How `np.sum(tensor)` and NumPy's other functions reach their op."""
        return array_function(function, args, kwargs)

    def __array_namespace__(self: Tensor, /, *, api_version: str | None = None) -> Any:
        """The functions of the Python array API, through which SciPy and einops reach our ops."""
        if api_version is not None and api_version not in namespace.VERSIONS:
            raise ValueError(f"api_version is one of {namespace.VERSIONS}, not {api_version!r}.")
        for_scipy.check_arguments()
        return for_scipy.plain_namespace() or namespace

    @property
    def _mask(self: Tensor) -> np.bool_:
        # `np.ma` reads `_data` and `_mask` of any operand and skips `__array__`. So refuse it here.
        if self.is_recorded:
            refuse_library()
            raise NotDifferentiableError("a masked array would lose the gradient. Use np.where.")
        return np.False_


def _only_element(x: Tensor) -> Any:
    if x._node is not None and x.is_recorded and x._node.grad is None:
        message = (
            "float() and the math module drop a Tensor's gradient. Use NumPy's functions to "
            "keep it, or .item() for the bare number."
        )
        if current_mode().inside_transform or x._tensor_class is Tensor:
            raise NotDifferentiableError(message)
        warn(message)  # As PyTorch does.
    return x.item()
