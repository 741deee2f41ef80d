"""Finding out which floats an adapter's code runs on."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.conversion import Array
from ..setup.arguments import BrokenRule
from ..setup.packing import packed

if TYPE_CHECKING:
    from .adapter import FlatCall

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
SINGLE, HALF = 2.0**-23, 2.0**-7
"""The machine epsilons of float32, and of the coarser kind of 16-bit float."""

_MOST_TRIES = 10  # Rounding cannot be seen where a function is flat, so later calls try again.


class Precision:
    def __init__(self) -> None:
        self.dtype: np.dtype[Any] | None = None
        """The one kind of float that the code takes, if it refuses those that it is given."""
        self.rounding = 0.0
        """`SINGLE` or `HALF` if it computes in so few digits when it is given float64."""
        self.has_own_parameters = False
        """Whether it has been seen to use trainable tensors that it was not given."""
        self._tries_left = _MOST_TRIES

    def cast(self, array: Array) -> Array:
        """A copy, in the floats that the code takes."""
        if self.dtype is None or array.dtype.kind not in "fc":
            return np.array(array, order="C")
        dtype = np.result_type(self.dtype, np.complex64) if array.dtype.kind == "c" else self.dtype
        return np.array(array, dtype, order="C")

    def choose(self, flat: FlatCall, arrays: list[Array], wanted: list[int]) -> None:
        """Find the floats that both passes run on. An error that is not about them comes later."""
        is_double = bool(wanted) and all(arrays[at].real.dtype == _DOUBLE for at in wanted)
        if self._tries_left <= 0 or (self._tries_left < _MOST_TRIES and not is_double):
            return
        before, runs_forward = self.dtype, []
        for dtype in dict.fromkeys([self.dtype, _SINGLE, _DOUBLE]):
            self.dtype = dtype
            try:
                floats = [x for x in flat.evaluate(arrays) if x.dtype.kind in "fc"]
                runs_forward.append(self.dtype)
                if wanted:
                    flat.shares(wanted, arrays, [*map(np.ones_like, floats)])
                break
            except BrokenRule:  # Other floats might hide it, as a conversion makes a copy.
                self.dtype = before
                raise
            except Exception:
                continue
        else:
            self.dtype = next(iter(runs_forward), None)
            return
        self._tries_left -= bool(wanted)
        if is_double:
            is_narrow = self.dtype is _SINGLE or any(x.real.dtype == _SINGLE for x in floats)
            found = _rounding(flat, arrays, wanted)
            if found is None:  # As at the zeros that a search begins with.
                ordinary = [x * 0 + 1 if at in wanted else x for at, x in enumerate(arrays)]
                found = _rounding(flat, ordinary, wanted)
            self.rounding = max(
                found or 0.0, SINGLE * is_narrow, HALF * any(x.itemsize == 2 for x in floats)
            )
            self._tries_left *= found is None


@np.errstate(all="ignore")
def _rounding(flat: FlatCall, arrays: list[Array], wanted: list[int]) -> float | None:
    """How coarsely code rounds inside, as after `.float()`. 0 for float64, and None if unclear.

    A step that is too short for its floats changes nothing, though a longer one changes much.
    """

    def outputs(at: int, step: float) -> Array:
        moved = list(arrays)
        for each in wanted:  # Off any round numbers, at which a function may be flat.
            x = moved[each]
            offsets = (2 + np.sin(each + np.arange(x.size))).reshape(x.shape) * (0.1 + np.abs(x))
            offsets = offsets * (1 + 0.7j if x.dtype.kind == "c" else 1)
            moved[each] = np.asarray(x + (1e-2 + step * (each == at)) * offsets)
        return packed(*flat.evaluate(moved))

    found = None
    with contextlib.suppress(Exception):  # Those points may be outside its domain.
        base = outputs(-1, 0)
        for at in wanted:
            near, far = (np.abs(outputs(at, step) - base) for step in (1e-2, 2e-2))
            is_sloped = (near > 1e-4 * np.abs(base)) & (np.abs(far - 2 * near) < 0.7 * near)
            if not is_sloped.any():
                continue
            # The step that should change those outputs by all of their size.
            unit = min(1e-2 * float(np.median(np.abs(base[is_sloped]) / near[is_sloped])), 100)
            found = found or 0.0
            for share, rounding in ((1e-10, SINGLE), (2e-5, HALF)):
                if np.mean((outputs(at, share * max(unit, 0.1)) == base)[is_sloped]) <= 0.5:
                    break
                found = max(found, rounding)
    return found
