"""The list that lowering adds to, with a method for each kind of op."""

import math
from typing import Any

import numpy as np

from ..codegen.arithmetic import DTYPES, IDENTITIES, is_inlined
from ..codegen.inner_loops import inner_loop
from ..loops import ELEMENTARY, Check, InnerLoop, Number, Op, Task, Transpose, View, loop_nest

INDEX = np.dtype(np.int64)
_SMALLEST_TRANSPOSE, _SHORTEST_SIDE = 256, 4  # Any smaller copy is better off fused.
_LONGEST_NARROW_SUM = 1 << 16
"""NumPy adds in pairs. Adding in turn, as loops do, loses digits of a longer sum in float32."""


class NoLowering(Exception):
    """The statement must be left to Python."""


class TaskList(list[Op | Task]):
    def map(self, function: Any, out: View, *ins: View | Number, dtype: Any = None) -> View:
        if any(x.dtype not in DTYPES for x in (out, *ins)):
            raise NoLowering
        # What NumPy makes of a float that does not fit a narrow integer depends on its build.
        is_narrow_integer = out.dtype.kind in "iu" and out.dtype != INDEX
        if function is None and is_narrow_integer and ins[0].dtype.kind == "f":
            raise NoLowering
        operands = [x.broadcast(out.shape) if isinstance(x, View) else x for x in ins]
        if function is None and isinstance(operands[0], View) and _transposes(operands[0], out):
            self.append(Transpose([operands[0]], [out]))
        elif function in ELEMENTARY and not is_inlined(function, out.dtype):
            self.call_numpy(function, out, *operands)
        else:
            self.append(Op("map", function, out, operands, out.dtype if dtype is None else dtype))
        return out

    def call_numpy(self, ufunc: np.ufunc, out: View, *ins: Any) -> View:
        """By its own compiled loop."""
        if inner_loop(ufunc, *[x.dtype for x in (*ins, out)]) is None:
            raise NoLowering
        self.append(InnerLoop(ufunc, [*ins], [out]))
        return out

    def apply(self, function: Any, dtype: Any, *ins: View | Number) -> View:
        """`map` into a new array."""
        return self.map(function, _result_for(ins, dtype), *ins)

    def predicate(self, function: Any, *ins: View | Number) -> View:
        """`map` into a new array of booleans, computing in the first operand's dtype."""
        return self.map(function, _result_for(ins, bool), *ins, dtype=ins[0].dtype)

    def copied(self, view: View, dtype: Any = None) -> View:
        """In C order."""
        return self.map(None, View.new(view.shape, view.dtype if dtype is None else dtype), view)

    def reduce(self, ufunc: np.ufunc, out: View, *factors: View) -> None:
        if ufunc not in IDENTITIES:
            raise NoLowering
        shape = factors[0].shape
        is_long = len(factors) == 1 and math.prod(shape) > _LONGEST_NARROW_SUM * out.storage.size
        if ufunc is np.add and out.dtype == np.float32 and is_long:
            wide = View.new(out.shape, np.float64, out.layout)
            self.reduce(ufunc, wide, *factors)
            self.map(None, out, wide)
        else:
            self.append(Op("reduce", ufunc, out.broadcast(shape), factors, out.dtype))

    def gather(self, out: View, source: View, offsets: View) -> View:
        self.append(Op("gather", None, out, [source, offsets], out.dtype))
        return out

    def forbid(self, flags: View) -> None:
        """Stop the call if any of these booleans is true."""
        if flags.shape:
            self.reduce(np.logical_or, found := View.new((), bool), flags)
            flags = found
        self.append(Check([flags], False))


def _result_for(ins: tuple[View | Number, ...], dtype: Any) -> View:
    """Laid out like the first operand that is as large."""
    views = [x for x in ins if isinstance(x, View)]
    shape = np.broadcast_shapes(*[x.shape for x in views])
    return View.new(shape, dtype, next((x.layout for x in views if x.shape == shape), None))


def _transposes(source: View, out: View) -> bool:
    is_copy = source.dtype == out.dtype and source.storage is not out.storage
    if not is_copy or math.prod(out.shape) < _SMALLEST_TRANSPOSE:
        return False
    size, loops = out.dtype.itemsize, loop_nest(out.shape, [source, out])
    across, down = ([loop for loop in loops if loop[1][i] == size] for i in range(2))
    if len(across) != 1 or len(down) != 1 or across == down:
        return False
    return min(across[0][0], down[0][0]) >= _SHORTEST_SIDE and down[0][1][0] != 0
