"""Switches that programs set at their start."""

from typing import Any

__all__ = ["set_num_threads", "set_printoptions", "use_deterministic_algorithms"]

PRINTING: dict[str, Any] = {"precision": 4, "floatmode": "maxprec_equal", "suppress_small": False}
"""The options of `np.array2string` for showing a Tensor."""


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    *,
    sci_mode: bool | None = None,
) -> None:
    """Set how this namespace's Tensors are shown. `sci_mode=False` keeps small numbers plain."""
    given = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems}
    given |= {
        "max_line_width": linewidth,
        "suppress_small": None if sci_mode is None else not sci_mode,
    }
    PRINTING.update({key: value for key, value in given.items() if value is not None})


def set_num_threads(threads: int, /) -> None:
    """Changes nothing. NumPy reads OMP_NUM_THREADS when it is imported."""


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Changes nothing, since every run repeats after `manual_seed`."""
