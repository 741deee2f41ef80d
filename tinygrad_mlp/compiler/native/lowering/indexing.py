"""An index with arrays in it, as the view and the offsets of a gather or scatter."""

from typing import Any

import numpy as np

from ..loops import Number, View
from .task_list import INDEX, TaskList


def locate(tasks: TaskList, base: View, index: tuple[Any, ...]) -> tuple[View, View]:
    """The arrays in `index` are views if they are computed, and otherwise ndarrays.

    The view has the result's shape, with stride 0 along the axes that come from the arrays. Every
    index is checked against its axis before any offset is used.
    """
    advanced = [i for i, entry in enumerate(index) if isinstance(entry, View | np.ndarray | int)]
    base = base.at(*[slice(None) if i in advanced else x for i, x in enumerate(index)])
    # How many axes an Ellipsis stands for, beyond one.
    ellipsis_extra = len(base.shape) - len(index)
    axes = [i + ellipsis_extra * any(x is ... for x in index[:i]) for i in advanced]

    offsets, *others = (
        _offsets(tasks, index[i], base.shape[axis], base.strides[axis])
        for i, axis in zip(advanced, axes, strict=True)
    )
    for other in others:
        offsets = tasks.apply(np.add, INDEX, offsets, other)

    # As in NumPy, the index arrays' axes stay in place if adjacent, and otherwise go first.
    rest = [axis for axis in range(len(base.shape)) if axis not in axes]
    at = axes[0] if advanced[-1] - advanced[0] == len(advanced) - 1 else 0
    shape, strides = [base.shape[i] for i in rest], [base.strides[i] for i in rest]
    shape[at:at], strides[at:at] = offsets.shape, [0] * len(offsets.shape)
    offsets = offsets.at(..., *[None] * (len(rest) - at)).broadcast(tuple(shape))
    return base._replace(shape=tuple(shape), strides=tuple(strides)), offsets


def _offsets(tasks: TaskList, entry: Any, length: int, stride: int) -> View:
    """Indices along one axis as offsets in elements, wrapped if negative and bounds-checked."""
    if not isinstance(entry, View):  # NumPy checked these during the trace.
        return View.holding(np.asarray(entry, INDEX) % length * stride)
    # The check and the offsets come from one copy, which no other thread can change in between.
    indices, size, zero = tasks.copied(entry, INDEX), Number(length, INDEX), Number(0, INDEX)
    wrapped, is_negative = (
        tasks.apply(np.add, INDEX, indices, size),
        tasks.predicate(np.less, indices, zero),
    )
    positions = tasks.apply(np.where, INDEX, is_negative, wrapped, indices)
    offsets = tasks.apply(np.multiply, INDEX, positions, Number(stride, INDEX))
    below = tasks.predicate(np.less, positions, zero)
    above = tasks.predicate(np.greater_equal, positions, size)
    tasks.forbid(tasks.predicate(np.logical_or, below, above))
    return offsets
