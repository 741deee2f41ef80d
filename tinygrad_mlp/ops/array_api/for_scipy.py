"""SciPy's code is written for values. This keeps the derivatives that come out of it right."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.tensor import Tensor
from ..callers import calling_frames, is_in
from ..errors import NotDifferentiableError

# The parts that compute by formulas. Others iterate until a value is close enough, which says
# nothing of its derivative, or drop coefficients that happen to be 0.
_FORMULAS = (
    *("scipy.stats", "scipy.special", "scipy.integrate._quadrature", "scipy.fft"),
    *("scipy._lib", "scipy._external"),  # The helpers that they share.
)

# The releases with which the tests have run. Others may cut gradients where `_CUTS` does not say.
TESTED = ("1.13", "1.14", "1.15", "1.16", "1.17", "1.18")

# Public function: an argument, whether SciPy's code cuts its gradient at a value, and the way out.
_CUTS: dict[str, tuple[str, Callable[[Any], Any], str]] = {
    "logsumexp": ("b", lambda b: b == 0, "Leave out the weights of 0"),
    "boxcox_llf": ("lmb", lambda lmb: True, "Write the likelihood in NumPy"),
    "yeojohnson_llf": ("lmb", lambda lmb: (lmb == 0) | (lmb == 2), "Move it off 0 and 2"),
}


def plain_namespace() -> Any:
    """SciPy's namespace for arrays, if a part that is not in `_FORMULAS` is asking, or else None.

    That part then converts a constant Tensor, and is refused a recorded one.
    """
    if all(is_in(frame, *_FORMULAS) for frame in calling_frames("scipy")):
        return None
    return getattr(sys.modules.get("scipy._lib._array_api"), "np_compat", np)


def check_arguments() -> None:
    """Raise if a function in `_CUTS` is running, and may cut the gradient of an argument."""
    for frame in calling_frames("scipy"):
        function = frame.f_code.co_name
        if function not in _CUTS or not any(map(_is_recorded, frame.f_locals.values())):
            continue
        name, is_cut, remedy = _CUTS[function]
        version = sys.modules["scipy"].__version__
        if ".".join(version.split(".")[:2]) not in TESTED or name not in frame.f_locals:
            raise NotDifferentiableError(
                f"the derivatives of SciPy's {function} depend on how it is written, and are "
                f"tested with SciPy {TESTED[0]} to {TESTED[-1]}, not {version}. Install one of "
                "those, write the formula in NumPy or as a tg.primitive, or pass .detach()."
            )
        value = frame.f_locals[name]
        if _is_recorded(value) and np.any(is_cut(value)):
            raise NotDifferentiableError(
                f"SciPy's {function} would lose part of the gradient of {name} here. {remedy}, "
                f"write a tg.primitive, or pass {name}.detach()."
            )


def _is_recorded(x: Any) -> bool:
    return isinstance(x, Tensor) and x.is_recorded


class _Largest(Tensor):
    """The maxima of `terms`, each of which equals just one of them: that which is `chosen`."""

    __slots__ = ("chosen", "terms")
    chosen: Tensor
    terms: Tensor

    def __eq__(self, other: object) -> Tensor:  # type: ignore[override]
        return self.chosen if other is self.terms else super().__eq__(other)


def is_special_calling() -> bool:
    """Whether `scipy.special` is asking. It takes a maximum only to keep `exp` from overflowing."""
    return any(is_in(frame, "scipy.special") for frame in calling_frames("scipy"))


def largest_term(x: Any, axis: Any, keepdims: bool) -> Tensor:
    """The maximum as one of the terms, since `logsumexp` treats all that equal it as one variable.

    With ties, that gives a Hessian of 0 at a vector of zeros, and with weights a wrong gradient.
    """
    assert type(x) is Tensor  # From `asarray`. A subclass's `==` would run in place of ours.
    is_largest = (x == np.max(x, axis, keepdims=True)) | np.isnan(x)
    ties = np.where(is_largest, np.arange(math.prod(x.shape)).reshape(x.shape), -1)
    chosen = (ties >= 0) & (ties == np.max(ties, axis, keepdims=True))
    value: Any = np.where(chosen, x, 0).sum(axis, keepdims=keepdims)
    largest = object.__new__(_Largest)
    largest._data, largest._node = value._data, value._node
    largest.terms, largest.chosen = x, chosen
    largest._grad = largest._name = largest._links = None
    return largest
