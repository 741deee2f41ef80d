"""Methods that work element by element.

As in NumPy, `out` is a Tensor or array to write the result to, and `dtype` is what to compute in.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ...core.tensor import Tensor
from ..common import as_dtype, operand
from ..device import Device, check_device
from ..elementwise import arithmetic, selection, transcendental
from ..structure.assignment import Out, deliver
from .spellings import NOT_GIVEN, dtype_for


class Elementwise:
    def exp(self, out: Out = None, *, dtype: DTypeLike | None = None) -> Tensor:
        """eˣ of each element."""
        return deliver(transcendental.exp(as_dtype(self, dtype)), out)

    def log(self, out: Out = None, *, dtype: DTypeLike | None = None) -> Tensor:
        """The natural logarithm of each element."""
        return deliver(transcendental.log(as_dtype(self, dtype)), out)

    def sqrt(self, out: Out = None, *, dtype: DTypeLike | None = None) -> Tensor:
        """The square root of each element. Its gradient at 0 is infinite."""
        return deliver(arithmetic.sqrt(as_dtype(self, dtype)), out)

    def abs(self, out: Out = None, *, dtype: DTypeLike | None = None) -> Tensor:
        """The absolute value of each element, with gradient 0 at 0."""
        return deliver(arithmetic.absolute(as_dtype(self, dtype)), out)

    def sin(self, out: Out = None, *, dtype: DTypeLike | None = None) -> Tensor:
        """The sine of each element, in radians."""
        return deliver(transcendental.sin(as_dtype(self, dtype)), out)

    def cos(self, out: Out = None, *, dtype: DTypeLike | None = None) -> Tensor:
        """The cosine of each element, in radians."""
        return deliver(transcendental.cos(as_dtype(self, dtype)), out)

    def tanh(self, out: Out = None, *, dtype: DTypeLike | None = None) -> Tensor:
        """The hyperbolic tangent of each element."""
        return deliver(transcendental.tanh(as_dtype(self, dtype)), out)

    def pow(
        self, exponent: ArrayLike, out: Out = None, *, dtype: DTypeLike | None = None
    ) -> Tensor:
        """Each element to the power `exponent`, as `self ** exponent`."""
        exponent = exponent if dtype is None else as_dtype(operand(exponent), dtype)
        return deliver(arithmetic.power(as_dtype(self, dtype), exponent), out)

    def sigmoid(self) -> Tensor:
        """1 / (1 + e⁻ˣ) of each element, without overflow."""
        return transcendental.sigmoid(self)

    def relu(self) -> Tensor:
        """max(x, 0) of each element, with gradient 0 at 0."""
        return selection.relu(self)

    def round(self, decimals: int = 0, *, out: Out = None) -> Tensor:
        """Each element rounded to `decimals` places, a half to the even side. The gradient is 0."""
        return deliver(arithmetic.round_(self, decimals), out)

    def clip(
        self,
        a_min: ArrayLike | None = None,
        a_max: ArrayLike | None = None,
        *,
        min: ArrayLike | None = None,
        max: ArrayLike | None = None,
        out: Out = None,
    ) -> Tensor:
        """Each element, limited to the bounds. Exactly at a bound, the gradient is ½.

        `min` and `max` are other names for `a_min` and `a_max`.
        """
        return deliver(selection.clip(self, a_min, a_max, min=min, max=max), out)

    def clamp(
        self,
        a_min: ArrayLike | None = None,
        a_max: ArrayLike | None = None,
        *,
        min: ArrayLike | None = None,
        max: ArrayLike | None = None,
        out: Out = None,
    ) -> Tensor:
        """PyTorch's name for `clip`."""
        return deliver(selection.clip(self, a_min, a_max, min=min, max=max), out)

    def masked_fill(self: Tensor, mask: ArrayLike, value: ArrayLike) -> Tensor:
        """A copy with `value` wherever `mask`, which is broadcast, is true."""
        return selection.choose(mask, value, self).astype(self.dtype, copy=False)

    def fill(self: Tensor, value: ArrayLike) -> None:
        """Set every element to `value`, in place."""
        self[...] = value

    def copy(self) -> Tensor:
        """A copy through which gradients flow. For one outside the graph, use `detach`."""
        return arithmetic.duplicate(self)

    def clone(self) -> Tensor:
        """PyTorch's name for `copy`."""
        return arithmetic.duplicate(self)

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Tensor:
        """A copy in another dtype. Gradients flow through it if both are floats."""
        return arithmetic.astype(self, dtype, copy=copy)

    def to(
        self: Tensor,
        target: DTypeLike | Tensor = NOT_GIVEN,
        dtype: DTypeLike | None = None,
        *,
        device: Device = None,
        non_blocking: bool = False,
        copy: bool = False,
    ) -> Tensor:
        """This Tensor in a dtype, or in that of another Tensor. The only device is "cpu"."""
        check_device(device)
        target = target.dtype if isinstance(target, Tensor) else target
        dtype = dtype_for(target) if dtype is None else dtype_for(target, dtype)
        return self.astype(self.dtype if dtype is None else dtype, copy=copy)

    def to_device(self: Tensor, device: str, /, *, stream: None = None) -> Tensor:
        """The array API's spelling of `to("cpu")`."""
        check_device(device)
        return self

    def float(self: Tensor) -> Tensor:
        """This Tensor as float32."""
        return self.to(np.float32)

    def double(self: Tensor) -> Tensor:
        """This Tensor as float64."""
        return self.to(np.float64)

    def long(self: Tensor) -> Tensor:
        """This Tensor as int64, rounded towards 0 and without a gradient."""
        return self.to(np.int64)
