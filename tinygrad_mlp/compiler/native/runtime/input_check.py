"""Checking all of a program's arrays in one call, where Python would read many attributes."""

import sys
from collections.abc import Callable, Sequence

import numpy as np

from ....ops.ownership import UNSHARED
from ...program import Value
from . import objects
from .objects import builtin
from .runner import runner_address


def quick_check(
    inputs: Sequence[Value], private: set[Value], writable: set[Value]
) -> Callable[..., int] | None:
    """A function of arrays that is true only if they are as `inputs` were, and as the sets say.

    Pass it `(name := name)` for each, as `sys.getrefcount` is passed them. None where objects are
    not laid out as it expects.
    """
    if objects.HEADER != 16 or sys.byteorder != "little":
        return None
    # Each row: the argument, a pointer in it to follow (or 0), an offset, a mask and a number.
    rows = []
    for position, value in enumerate(inputs):
        dtype, flags = value.dtype, objects.ALIGNED | objects.WRITEABLE * (value in writable)
        code = int.from_bytes(f"{dtype.kind}{dtype.char}{dtype.byteorder}".encode(), "little")
        tests = [
            (0, objects.TYPE, -1, id(np.ndarray)),
            (0, objects.NDIM, 0xFFFFFFFF, len(value.shape)),
            (0, objects.FLAGS, flags, flags),
            (objects.DTYPE, objects.KIND, 0xFFFFFF, code),
        ]
        for axis, (length, stride) in enumerate(zip(value.shape, value.strides, strict=True)):
            tests.append((objects.SHAPE, 8 * axis, -1, length))
            tests += [(objects.STRIDES, 8 * axis, -1, stride)] * (length > 1)
        if value in private:
            tests += [(0, 0, 0xFFFFFFFF, UNSHARED), (0, objects.BASE, -1, 0)]
        rows += [(position, *test) for test in tests]
    return builtin(runner_address("check"), np.array([*rows, (-1,) * 5], np.int64))
