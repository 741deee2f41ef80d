"""What `fit`'s `jit` argument means, and how "auto" decides.

It counts the steps of all `epochs`, also in a resumed run. With `patience`, it counts only those of
the epochs so far and that many more.
"""

import importlib
from typing import Literal, NamedTuple

from ..core.conversion import Array
from ..core.mode import context_variable
from ..nn.module import Module, method_of
from ..ops.kinds import size_of

Jit = bool | Literal["auto", "numpy", "native"]

_STEPS_TO_PAY_OFF, _STEPS_PER_TRACE = 1_500, 150
"""For a small model, whose time to compile and whose time for a step both grow with its ops."""
_HEAVY_STEP = 10_000_000
"""In multiplications by a weight. Each so many take about as long as a small model's whole step."""
_MOST_WEIGHT = 10

expected_fits = context_variable("expected_fits", 1)
"""How many jobs of this size are likely to follow, and so to share the machine code."""


class Backend(NamedTuple):
    name: str
    is_optional: bool  # If so, a step that cannot be compiled runs as it is, quietly.
    steps_per_trace: float  # A new trace that comes sooner than this costs more than it saves.


def check_jit(jit: Jit) -> None:
    if jit not in (False, True, "auto", "numpy", "native"):
        raise ValueError(f'jit must be False, True, "native" or "auto", not {jit!r}.')


def choose_backend(jit: Jit, model: Module, batch: Array, steps: float) -> Backend | None:
    """None for eager steps. No clock has a say, so that a run gives the same numbers each time."""
    if not jit:
        return None
    parameters = sum(size_of(parameter) for parameter in method_of(model, "parameters")())
    weight = min(1 + parameters * _uses_of_a_weight(batch) / _HEAVY_STEP, _MOST_WEIGHT)
    if jit != "auto":
        name = "native" if jit == "native" else "numpy"
    elif steps * weight * expected_fits.get() >= _STEPS_TO_PAY_OFF and _has_native():
        name = "native"
    elif steps >= _STEPS_TO_PAY_OFF:  # The NumPy back end saves overhead, but no arithmetic.
        name = "numpy"
    else:
        return None
    return Backend(name, jit == "auto", _STEPS_PER_TRACE / weight)


def _uses_of_a_weight(batch: Array) -> int:
    """A guess: once for each row, pixel, time step or token."""
    if batch.ndim > 2:
        return batch.size // max(min(batch.shape[1:]), 1)
    return batch.size if batch.dtype.kind in "iu" else len(batch)


def _has_native() -> bool:
    try:
        importlib.import_module("..compiler.native", __package__)
    except (ImportError, OSError):  # llvmlite raises OSError if its library cannot be loaded.
        return False
    return True
