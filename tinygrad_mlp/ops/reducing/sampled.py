"""Functions known at sample points: grids, interpolation, slopes and areas."""

from typing import Any

import numpy as np

from ...core.conversion import value_of, wide
from ...core.primitive import Primitive
from ..common import (
    Axes,
    as_dtype,
    axes_of,
    floating,
    implements,
    inexact,
    is_python_number,
    operand,
    refuse,
)
from ..kinds import as_tensor, size_of
from ..precision import widened


@implements(np.linspace)
@widened
def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, *, axis: int = 0) -> Any:
    start, stop = (x if is_python_number(x) else operand(x) for x in (start, stop))
    dtype = np.result_type(value_of(start), value_of(stop), 1.0)
    ndim = max(np.ndim(start), np.ndim(stop))
    fraction = np.linspace(0, 1, num, endpoint, dtype=dtype).reshape((num,) + (1,) * ndim)
    return np.moveaxis(start * (1 - fraction) + stop * fraction, 0, axis)  # Exact at both ends.


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = (as_tensor(each).astype(np.float64, copy=False) for each in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or size_of(xp) == 0:
        raise ValueError(
            f"interp needs xp and fp of one length, not 0, but got {xp.shape} and {fp.shape}."
        )
    below = np.clip(np.searchsorted(xp, x, side="right") - 1, 0, max(len(xp) - 2, 0))
    above = np.minimum(below + 1, len(xp) - 1)
    width = xp[above] - xp[below]
    fraction = np.where(width == 0, 1, (x - xp[below]) / np.where(width == 0, 1, width))
    result = fp[below] + fraction * (fp[above] - fp[below])
    result = np.where(x < xp[0], fp[0] if left is None else left, result)
    return np.where(x > xp[-1], fp[-1] if right is None else right, result)


def _slopes(y: Any, spacing: Any) -> Any:
    """Differences along the last axis: central inside, and one-sided at the ends."""
    length = y.shape[-1]
    if length < 2 or spacing.shape not in ((), (length,)):
        raise ValueError(
            f"gradient needs two or more samples on an axis, and a step or a position for each, "
            f"but got {length} and a spacing of shape {spacing.shape}."
        )
    spacing = wide(spacing)
    steps = np.diff(spacing) if spacing.ndim else np.broadcast_to(spacing, length - 1)
    slopes, before, after = np.diff(wide(y)) / steps, steps[:-1], steps[1:]
    inside = (slopes[..., :-1] * after + slopes[..., 1:] * before) / (before + after)
    return np.concatenate([slopes[..., :1], inside, slopes[..., -1:]], -1, dtype=y.dtype)


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Axes = None, edge_order: int = 1) -> Any:
    if edge_order != 1:
        raise refuse("gradient", "edge_order", edge_order, "Use 1.")
    f, spacings = inexact(f), [floating(each) for each in varargs or (1,)]
    axes = axes_of(axis, f.ndim)
    if len(spacings) == 1 and spacings[0].ndim == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient takes one step, or a spacing for each of {len(axes)} axes.")
    results = [
        np.moveaxis(_slopes(np.moveaxis(f, each, -1), spacing), -1, each)
        for each, spacing in zip(axes, spacings, strict=True)
    ]
    return results[0] if len(results) == 1 else tuple(results)


unwrapped = Primitive(widened(np.unwrap), lambda grad, out, p, **options: grad, reads="")


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> Any:
    """It only adds whole periods, so its derivative is 1."""
    p = operand(p)
    p = as_dtype(p, np.result_type(p.dtype, value_of(period)))  # Unsigned differences would wrap.
    return unwrapped(p, discont=discont, axis=axis, period=period)


@implements(np.trapezoid)
@widened
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.moveaxis(operand(y), axis, -1)
    spacing = dx if x is None else x
    spacing = spacing if is_python_number(spacing) else operand(spacing)
    # Narrow integers would wrap as they are added, subtracted and multiplied.
    dtype = np.result_type(y.dtype, value_of(spacing), 1.0)
    y = as_dtype(y, dtype) if y.dtype.itemsize < 4 else y
    if x is not None:
        x = as_dtype(spacing, dtype) if spacing.dtype.itemsize < 4 else spacing
        dx = np.diff(x if x.ndim == 1 else np.moveaxis(x, axis, -1))
    elif np.ndim(dx) > 0:  # It lines up with the axes as they were.
        dx = np.moveaxis(operand(dx)[(None,) * (y.ndim - np.ndim(dx))], axis, -1)
    return np.sum(dx * (y[..., 1:] + y[..., :-1]) / 2, axis=-1)
