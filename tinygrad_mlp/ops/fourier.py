"""Discrete Fourier transforms. Each is linear, and its rule is the transform that goes back."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..core.conversion import wide
from ..core.primitive import Primitive
from .common import along, conjugated, implements, operand

Norm = str | None
Sizes = Sequence[int] | None

OPPOSITE = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}
"""With this norm, the inverse transform is scaled as the forward one is with that, and back."""


def _resized(x: Any, length: int, axis: int) -> Any:
    """Cut, or padded with zeros."""
    if x.shape[axis] >= length:
        return x if x.shape[axis] == length else x[along(axis, slice(length))]
    return np.pad(x, [(0, (length - x.shape[axis]) * (each == axis)) for each in range(x.ndim)])


def _multiplicities(n: int, axis: int, like: Any) -> Any:
    """How often each of the first n // 2 + 1 frequencies occurs among all n, if mirrored too."""
    counts = np.where(2 * np.arange(n // 2 + 1) % n, 2, 1).astype(np.finfo(like.dtype).dtype)
    return counts.reshape(-1, *[1] * (like.ndim - 1 - axis))


def _fft_rule(grad: Any, out: Any, x: Any, n: int, axis: int, norm: Norm) -> Any:
    return _resized(_ifft(grad, n=n, axis=axis, norm=OPPOSITE[norm]), x.shape[axis], axis)


def _ifft_rule(grad: Any, out: Any, x: Any, n: int, axis: int, norm: Norm) -> Any:
    return _resized(_fft(grad, n=n, axis=axis, norm=OPPOSITE[norm]), x.shape[axis], axis)


def _rfft_rule(grad: Any, out: Any, x: Any, n: int, axis: int, norm: Norm) -> Any:
    once = grad / _multiplicities(n, axis, grad)
    return _resized(_irfft(once, n=n, axis=axis, norm=OPPOSITE[norm]), x.shape[axis], axis)


def _irfft_rule(grad: Any, out: Any, x: Any, n: int, axis: int, norm: Norm) -> Any:
    share = _rfft(grad, n=n, axis=axis, norm=OPPOSITE[norm]) * _multiplicities(n, axis, grad)
    return _resized(share, x.shape[axis], axis)


_fft: Primitive = Primitive(np.fft.fft, _fft_rule, reads="", on_complex="conjugated")
_ifft: Primitive = Primitive(np.fft.ifft, _ifft_rule, reads="", on_complex="conjugated")
_rfft: Primitive = Primitive(np.fft.rfft, _rfft_rule, reads="", on_complex="conjugated")
_irfft: Primitive = Primitive(np.fft.irfft, _irfft_rule, reads="", on_complex="conjugated")


def _along_one(op: Primitive, a: Any, n: int | None, axis: int, norm: Norm) -> Any:
    if norm not in OPPOSITE:
        raise ValueError(f'norm is "backward", "ortho" or "forward", not {norm!r}.')
    a = operand(a)
    axis = normalize_axis_index(axis, a.ndim)
    if n is None:
        n = 2 * (a.shape[axis] - 1) if op is _irfft else a.shape[axis]
    result = op(wide(a), n=operator.index(n), axis=axis, norm=norm)  # There is no complex32.
    return result.astype(a.dtype) if op is _irfft and a.dtype == np.float16 else result


@implements(np.fft.fft)
def fft(a: Any, n: int | None = None, axis: int = -1, norm: Norm = None) -> Any:
    return _along_one(_fft, a, n, axis, norm)


@implements(np.fft.ifft)
def ifft(a: Any, n: int | None = None, axis: int = -1, norm: Norm = None) -> Any:
    return _along_one(_ifft, a, n, axis, norm)


@implements(np.fft.rfft)
def rfft(a: Any, n: int | None = None, axis: int = -1, norm: Norm = None) -> Any:
    return _along_one(_rfft, a, n, axis, norm)


@implements(np.fft.irfft)
def irfft(a: Any, n: int | None = None, axis: int = -1, norm: Norm = None) -> Any:
    return _along_one(_irfft, a, n, axis, norm)


@implements(np.fft.hfft)
def hfft(a: Any, n: int | None = None, axis: int = -1, norm: Norm = None) -> Any:
    return irfft(conjugated(operand(a)), n, axis, OPPOSITE.get(norm, norm))


@implements(np.fft.ihfft)
def ihfft(a: Any, n: int | None = None, axis: int = -1, norm: Norm = None) -> Any:
    return np.conj(rfft(a, n, axis, OPPOSITE.get(norm, norm)))


def _passes(a: Any, s: Sizes, axes: Sizes) -> list[tuple[int | None, int]]:
    """The length and axis of each one-dimensional transform. A length of −1 is the axis's own."""
    axes = range(-(a.ndim if s is None else len(s)), 0) if axes is None else axes
    if s is not None and len(s) != len(axes):
        raise ValueError(f"s={s} and axes={axes} must have one length. Give a size for each axis.")
    lengths = [None] * len(axes) if s is None else s
    return [(a.shape[axis] if n == -1 else n, axis) for n, axis in zip(lengths, axes, strict=True)]


@implements(np.fft.fftn)
def fftn(a: Any, s: Sizes = None, axes: Sizes = None, norm: Norm = None) -> Any:
    for n, axis in _passes(a, s, axes)[::-1]:
        a = fft(a, n, axis, norm)
    return a


@implements(np.fft.ifftn)
def ifftn(a: Any, s: Sizes = None, axes: Sizes = None, norm: Norm = None) -> Any:
    for n, axis in _passes(a, s, axes)[::-1]:
        a = ifft(a, n, axis, norm)
    return a


@implements(np.fft.rfftn)
def rfftn(a: Any, s: Sizes = None, axes: Sizes = None, norm: Norm = None) -> Any:
    *others, last = _passes(a, s, axes)
    a = rfft(a, *last, norm)
    for n, axis in others[::-1]:
        a = fft(a, n, axis, norm)
    return a


@implements(np.fft.irfftn)
def irfftn(a: Any, s: Sizes = None, axes: Sizes = None, norm: Norm = None) -> Any:
    *others, last = _passes(a, s, axes)
    for n, axis in others:
        a = ifft(a, n, axis, norm)
    return irfft(a, *last, norm)


@implements(np.fft.fft2)
def fft2(a: Any, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = None) -> Any:
    return fftn(a, s, axes, norm)


@implements(np.fft.ifft2)
def ifft2(a: Any, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = None) -> Any:
    return ifftn(a, s, axes, norm)


@implements(np.fft.rfft2)
def rfft2(a: Any, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = None) -> Any:
    return rfftn(a, s, axes, norm)


@implements(np.fft.irfft2)
def irfft2(a: Any, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = None) -> Any:
    return irfftn(a, s, axes, norm)


def _shifted(x: Any, axes: int | Sizes, direction: int) -> Any:
    chosen = tuple(np.ravel(range(x.ndim) if axes is None else axes).tolist())
    return np.roll(x, [direction * (x.shape[axis] // 2) for axis in chosen], chosen)


@implements(np.fft.fftshift)
def fftshift(x: Any, axes: int | Sizes = None) -> Any:
    return _shifted(x, axes, 1)


@implements(np.fft.ifftshift)
def ifftshift(x: Any, axes: int | Sizes = None) -> Any:
    return _shifted(x, axes, -1)
