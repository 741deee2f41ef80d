"""Averages, quantiles, covariances and reductions that skip NaN, all composed of other ops."""

from typing import Any

import numpy as np

from ...core.conversion import value_of
from ..common import (
    Axes,
    as_dtype,
    axes_of,
    conjugated,
    floating,
    implements,
    inexact,
    is_complex,
    is_python_number,
    kept_shape,
    operand,
    promoted,
    real_only,
    squared_size,
)
from ..precision import in_float32, is_half, widened
from .reductions import as_last_axis, std_root


@implements(np.ptp)
def ptp(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@implements(np.average)
@widened
def average(a: Any, axis: Axes = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return np.mean(a, axis, keepdims=keepdims)
    a, weights = operand(a), operand(weights)
    dtype = np.result_type(a.dtype, weights.dtype, inexact(a).dtype)
    weights = weights.astype(dtype, copy=False)
    if weights.shape != a.shape:
        axes = axes_of(axis, a.ndim)
        if axis is None or weights.shape != tuple(a.shape[each] for each in axes):
            raise ValueError(
                f"weights of shape {weights.shape} fit neither {a.shape} nor its axis."
            )
        weights = np.transpose(weights, np.argsort(axes).tolist())
        weights = np.expand_dims(weights, [each for each in range(a.ndim) if each not in axes])
    total = np.sum(weights, axis, keepdims=keepdims)
    if np.any(total == 0):
        raise ZeroDivisionError("average needs weights that do not sum to zero.")
    return np.sum(a * weights, axis, keepdims=keepdims) / total


@implements(np.median)
def median(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    rows = np.sort(as_last_axis(a, axis))
    count = rows.shape[-1]
    middle = np.mean(rows[..., (count - 1) // 2 : count // 2 + 1], -1)
    middle = np.where(np.isnan(rows).any(axis=-1), np.nan, middle)
    return middle.reshape(kept_shape(a.shape, axis)) if keepdims else middle


@implements(np.quantile)
@widened
def quantile(a: Any, q: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    a, is_number, q = real_only(operand(a)), q.__class__ is float, operand(q)
    if not np.all((q >= 0) & (q <= 1)):
        raise ValueError("quantiles lie between 0 and 1, and percentiles between 0 and 100.")
    rows = np.moveaxis(np.sort(as_last_axis(a, axis)), -1, 0)
    place = (q if q.dtype.kind == "f" else q.astype(np.intp)) * (len(rows) - 1)
    if q.dtype.kind == "f":
        below = np.clip(value_of(place).astype(np.intp), 0, max(len(rows) - 2, 0))
        low, high = np.take(rows, below, 0), np.take(rows, below + 1, 0, mode="clip")
        weight = (place - below).reshape(q.shape + (1,) * (rows.ndim - 1))
        weight = weight.astype(floating(a).dtype if is_number else q.dtype)
        low, high, weight = promoted(low, high, weight)
        result = np.where(
            weight < 0.5, low + (high - low) * weight, high - (high - low) * (1 - weight)
        )
    else:
        result = np.take(rows, place, 0)
    if a.dtype.kind == "f":
        result = np.where(np.isnan(rows[-1]), np.nan, result)
    return result.reshape(q.shape + kept_shape(a.shape, axis)) if keepdims else result


@implements(np.percentile)
@widened
def percentile(a: Any, q: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    fraction = q / 100 if is_python_number(q) else operand(q) / 100
    return quantile(a, fraction, axis, keepdims=keepdims)


@implements(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    tables = [operand(x) for x in (m, y) if x is not None]
    if any(x.ndim > 2 for x in tables):
        raise ValueError(f"cov takes vectors or matrices, not {[x.shape for x in tables]}.")
    rows = [np.atleast_2d(x if rowvar else x.T) for x in tables]
    if y is not None and tables[1].shape[:-1] == (1,):  # NumPy takes one row as one variable.
        rows[1] = tables[1]
    centred = np.concatenate(rows, dtype=complex if any(map(is_complex, rows)) else float)
    centred = centred - centred.mean(axis=1, keepdims=True)
    freedom = centred.shape[1] - (int(not bias) if ddof is None else ddof)
    return np.squeeze(centred @ conjugated(centred).T / max(freedom, 0))


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = cov(x, y, rowvar)
    if covariance.ndim == 0:
        return covariance / covariance
    deviations = np.sqrt(np.diagonal(covariance).real)
    ratio = covariance / deviations[:, None] / deviations
    if is_complex(ratio):
        return _within_one(ratio.real) + 1j * _within_one(ratio.imag)
    return _within_one(ratio)


def _within_one(ratio: Any) -> Any:
    # Rounding may give a ratio just beyond ±1. Correct it by adding a constant, since clipping the
    # Tensor would halve or lose the derivatives there.
    return ratio + (np.clip(value_of(ratio), -1, 1) - value_of(ratio))


def _replace_nan(a: Any, value: float) -> Any:
    return np.where(np.isnan(a), value, a) if a.dtype.kind in "fc" else a


@implements(np.nansum)
def nansum(a: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(_replace_nan(a, 0), axis, dtype, keepdims=keepdims)


@implements(np.nanprod)
def nanprod(a: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return np.prod(_replace_nan(a, 1), axis, dtype, keepdims=keepdims)


def _nan_if_no_number(result: Any, a: Any, axis: Axes, keepdims: bool) -> Any:
    missing = np.isnan(a).all(axis, keepdims=keepdims)
    return np.where(missing, np.nan, result) if a.dtype.kind in "fc" else result


@implements(np.nanmax)
def nanmax(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    return _nan_if_no_number(
        np.max(_replace_nan(a, -np.inf), axis, keepdims=keepdims), a, axis, keepdims
    )


@implements(np.nanmin)
def nanmin(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    return _nan_if_no_number(
        np.min(_replace_nan(a, np.inf), axis, keepdims=keepdims), a, axis, keepdims
    )


@implements(np.nanmean)
def nanmean(a: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    if is_half(a) if dtype is None else np.dtype(dtype) == np.float16:
        return in_float32(nanmean, as_dtype(a, dtype), axis, np.float32, keepdims=keepdims)
    total = nansum(inexact(a), axis, dtype, keepdims=keepdims)
    return total / np.sum(~np.isnan(a), axis, total.dtype, keepdims=keepdims)


@implements(np.nanvar)
@widened
def nanvar(a: Any, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    missing = np.isnan(a)
    squares = squared_size(np.where(missing, 0, a - nanmean(a, axis, keepdims=True)))
    freedom = np.sum(~missing, axis, squares.dtype, keepdims=keepdims) - float(ddof)
    return np.sum(squares, axis, keepdims=keepdims) / np.where(freedom > 0, freedom, np.nan)


@implements(np.nanstd)
@widened
def nanstd(a: Any, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    variance = nanvar(a, axis, ddof=ddof, keepdims=keepdims)
    is_single = np.sum(~np.isnan(a), axis, keepdims=keepdims) == 1  # Then it is always 0.
    return np.where(is_single, variance, std_root(variance, degree=2))
