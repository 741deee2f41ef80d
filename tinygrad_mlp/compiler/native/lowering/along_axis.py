"""The calls that go along one axis: the positions of extremes, and running totals."""

import math
from typing import Any

import numpy as np

from ....ops.common import kept_shape
from ..loops import Number, Running, View
from .task_list import INDEX, NoLowering, TaskList

_EXTREMES: dict[Any, np.ufunc] = {np.argmax: np.maximum, np.argmin: np.minimum}
_TOTALS: dict[Any, np.ufunc] = {np.cumsum: np.add, np.cumprod: np.multiply}


def lower_along_axis(tasks: TaskList, function: Any, x: View, axis: int | None, out: View) -> View:
    if function not in _EXTREMES | _TOTALS or not x.shape:
        raise NoLowering
    if axis is None:
        x, axis = tasks.copied(x).reshaped((math.prod(x.shape),)), 0
    if function in _EXTREMES:
        return _first_extreme(tasks, _EXTREMES[function], x, axis, out)
    x = x if x.dtype == out.dtype else tasks.copied(x, out.dtype)
    source, result = (view.through(lambda a: np.moveaxis(a, axis, -1)) for view in (x, out))
    tasks.append(Running(_TOTALS[function], [source], [result]))
    return out


def _first_extreme(tasks: TaskList, ufunc: np.ufunc, x: View, axis: int, out: View) -> View:
    """`argmax` or `argmin`: the least position that holds the extreme, or a NaN."""
    kept = kept_shape(x.shape, axis)
    tasks.reduce(ufunc, extreme := View.new(kept, x.dtype, x.layout), x)
    is_nan, is_extreme = tasks.predicate(np.not_equal, x, x), tasks.predicate(np.equal, x, extreme)
    wins = tasks.predicate(np.logical_or, is_extreme, is_nan)
    positions = View.holding(np.indices(x.shape, INDEX, sparse=True)[axis])
    positions = tasks.apply(np.where, INDEX, wins, positions, Number(x.shape[axis], INDEX))
    tasks.reduce(np.minimum, first := View.new(kept, INDEX, x.layout), positions)
    return tasks.map(None, out, first.reshaped(out.shape))
