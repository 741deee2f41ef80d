"""Methods that work element by element. `out` is a Tensor or array to write the result to."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ...core.tensor import Tensor
from .. import complex_numbers
from ..common import conjugated
from ..device import Device, check_device
from ..elementwise import arithmetic, selection
from ..pytorch import unary
from ..structure.assignment import Out, deliver
from .spellings import NOT_GIVEN, dtype_for


class Elementwise:
    exp, log, sqrt, abs = unary.exp, unary.log, unary.sqrt, unary.abs
    sin, cos, tanh, sigmoid, relu = unary.sin, unary.cos, unary.tanh, unary.sigmoid, unary.relu

    @property
    def real(self: Tensor) -> Tensor:
        """The real part, as a view."""
        return complex_numbers.real(self)

    @real.setter
    def real(self: Tensor, value: ArrayLike) -> None:
        complex_numbers.real(self)[...] = value

    @property
    def imag(self: Tensor) -> Tensor:
        """The imaginary part, as a view. Of real numbers, zeros."""
        return complex_numbers.imag(self)

    @imag.setter
    def imag(self: Tensor, value: ArrayLike) -> None:
        complex_numbers.imag(self)[...] = value

    def conj(self: Tensor) -> Tensor:
        """The complex conjugate. Real numbers are their own."""
        return conjugated(self)

    conjugate = conj

    def pow(self, exponent: ArrayLike) -> Tensor:
        """Each element to the power `exponent`, as `self ** exponent`."""
        return arithmetic.power(self, exponent)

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

    clamp = clip

    def masked_fill(self: Tensor, mask: ArrayLike, value: ArrayLike) -> Tensor:
        """A copy with `value` wherever `mask`, which is broadcast, is true."""
        return selection.choose(mask, value, self).astype(self.dtype, copy=False)

    def fill(self: Tensor, value: ArrayLike) -> None:
        """Set every element to `value`, in place."""
        self[...] = value

    def copy(self) -> Tensor:
        """A copy through which gradients flow. For one outside the graph, use `detach`."""
        return arithmetic.duplicate(self)

    clone = copy

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Tensor:
        """A copy in another dtype. Gradients flow through it if both are floats or complex."""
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
