"""Softmax and its logarithms, shifted by the maximum so that nothing overflows."""

from typing import Any

import numpy as np

from ...core.primitive import Primitive
from ..common import Axes, floating, kept_shape
from ..precision import in_float32, is_half
from .summing import maxima, sums


def _shifted(x: Any, axis: Axes) -> Any:
    x = floating(x)
    return x - maxima(x, axis) if x.size else x.copy()


def _softmax(x: Any, axis: Axes) -> Any:
    if is_half(x):
        return in_float32(_softmax, x, axis)
    weights = np.exp(_shifted(x, axis))
    weights /= sums(weights, axis)
    return weights


def _log_softmax(x: Any, axis: Axes) -> Any:
    if is_half(x):
        return in_float32(_log_softmax, x, axis)
    shifted = _shifted(x, axis)
    if shifted.size:
        shifted -= np.log(sums(np.exp(shifted), axis))
    return shifted


def _logsumexp(x: Any, axis: Axes, keepdims: bool) -> Any:
    if is_half(x):
        return in_float32(_logsumexp, x, axis, keepdims)
    x = floating(x)
    top = maxima(x, axis) if x.size else sums(x, axis)
    top = np.where(np.isfinite(top), top, 0)
    with np.errstate(divide="ignore", over="ignore"):  # An infinite result is the right one.
        result = np.log(sums(np.exp(x - top), axis)) + top
    return result if keepdims else result.squeeze(axis)


def _logsumexp_rule(grad: Any, out: Any, x: Any, axis: Axes, keepdims: bool) -> Any:
    if x.size == 0:
        return np.zeros(x.shape, x.dtype)
    kept = kept_shape(x.shape, axis)
    is_empty = (out := out.reshape(kept)) == -np.inf  # A sum of zeros: its softmax would be 0 / 0.
    weights = np.exp(x - np.where(is_empty, 0, out))
    # They add up to 1 but for the rounding of `out`, which counts where that is large.
    return weights * (np.where(is_empty, 0, grad.reshape(kept)) / (sums(weights, axis) + is_empty))


softmax = Primitive(
    _softmax, lambda grad, out, x, axis: out * (grad - sums(grad * out, axis)), reads="out"
)
log_softmax = Primitive(
    _log_softmax, lambda grad, out, x, axis: grad - np.exp(out) * sums(grad, axis), reads="out"
)
logsumexp = Primitive(_logsumexp, _logsumexp_rule)
