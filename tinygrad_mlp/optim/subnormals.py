"""Keeping an optimiser's state out of the subnormal numbers, on which processors are slow.

The state of a unit that gets no gradient decays into them, within some 800 steps at a rate of 0.9
in float32, and stays there. On small arrays the cure would cost more than it saves.
"""

import numpy as np

from ..core.conversion import Array

_SMALL = 512
_OFFSET = {"f": np.array(2.0**-80, "f"), "d": np.array(2.0**-900)}  # For float32 and float64.
_FLOOR = {"f": 2.0**-120, "d": 2.0**-1016}


def round_off_subnormals(average: Array) -> None:
    """Round to a grid far below any gradient that counts: 1e-31 in float32."""
    if average.size > _SMALL and (offset := _OFFSET.get(average.dtype.char)) is not None:
        average += offset
        average -= offset


def lift_subnormals(square: Array) -> None:
    """The cure for a divisor, which must not be rounded to 0."""
    if square.size > _SMALL and (floor := _FLOOR.get(square.dtype.char)):
        square += floor  # Quicker than np.maximum, and lost in rounding from 1e-28 up.
