"""How temporaries lie in memory: as in NumPy, unless a short last axis would spoil the vectors.

That arises from broadcasting, as in the differences between all pairs of points in space. Such an
array gets its longest axis innermost, and so do the results that are made from it.
"""

from collections.abc import Sequence

from ...program import Value
from ..loops import Number, Storage, View
from .task_list import TaskList

_SHORT, _LONG = 8, 32
_GROWTH = 8  # The operands must be this much smaller, so that copying them costs little.


def like(value: Value) -> View:
    """New memory, laid out as in NumPy."""
    return View.new(value.shape, value.dtype, value.layout)


class Layouts:
    def __init__(self, tasks: TaskList) -> None:
        self._tasks, self._rearranged = tasks, set[Storage]()

    def for_elementwise(self, value: Value, operands: Sequence[View]) -> View:
        shape = value.shape
        for x in operands:
            if x.shape == shape and x.storage in self._rearranged:
                return self._new(value, x.layout)
        is_spoiled = len(shape) > 1 and 1 < shape[value.layout[-1]] < _SHORT and max(shape) >= _LONG
        if not is_spoiled or any(_GROWTH * x.storage.size > value.size for x in operands):
            return like(value)
        longest = max(reversed(value.layout), key=shape.__getitem__)
        return self._new(value, [*[axis for axis in value.layout if axis != longest], longest])

    def for_reduction(self, value: Value, array: View, dropped_axes: Sequence[int]) -> View:
        if array.storage not in self._rearranged:
            return like(value)
        left = [axis for axis in range(len(array.shape)) if axis not in dropped_axes]
        return self._new(value, [left.index(axis) for axis in array.layout if axis in left])

    def to_match(self, out: View, x: View | Number) -> View | Number:
        """An operand, or a copy of it if the innermost loop would stride through it."""
        if isinstance(x, Number) or out.storage not in self._rearranged or not out.shape:
            return x
        if x.broadcast(out.shape).strides[out.layout[-1]] in (0, 1):
            return x
        x = x.at(*[None] * (len(out.shape) - len(x.shape)))
        return self._tasks.map(None, View.new(x.shape, x.dtype, out.layout), x)

    def as_in_numpy(self, value: Value, view: View) -> View:
        """For a call that is left to NumPy, whose result may depend on the layout."""
        is_rearranged = view.storage in self._rearranged
        return self._tasks.map(None, like(value), view) if is_rearranged else view

    def _new(self, value: Value, layout: Sequence[int]) -> View:
        view = View.new(value.shape, value.dtype, layout)
        self._rearranged.add(view.storage)
        return view
