"""The error function and the normal distribution."""

import math
from typing import Any

import numpy as np

from .functions import Slopes, either
from .functions import special as sp

_ERF_SCALE = 2 / math.sqrt(math.pi)
_FAR = 10.0  # From here on, `_tail` is exact to rounding.


def _density(x: Any) -> Any:
    return np.exp(-x * x / 2) / math.sqrt(2 * math.pi)


def _tail(u: Any, terms: int = 18) -> Any:
    """Σ (2k − 1)!! uᵏ from k = 1: what is left of the slopes below when their terms cancel."""
    total = 0
    for k in range(terms, 0, -1):
        total = (2 * k - 1) * u * (1 + total)
    return total


def _erfcx(out: Any, x: Any) -> Any:
    return either(
        x > _FAR,
        x,
        lambda x: _ERF_SCALE * _tail(-0.5 / x / x),
        lambda x: 2 * x * sp.erfcx(x) - _ERF_SCALE,
        at=_FAR,
    )


def _dawsn(out: Any, x: Any) -> Any:
    return either(
        np.abs(x) > _FAR, x, lambda x: -_tail(0.5 / x / x), lambda x: 1 - 2 * x * sp.dawsn(x), _FAR
    )


def _log_ndtr(x: Any) -> Any:
    """The density over the distribution function. On the left both underflow, unlike erfcx."""

    def far_left(x: Any) -> Any:  # With −x apart, as it would swamp the higher derivatives.
        tail = _tail(-1 / x / x, terms=6)
        return x * tail / (1 + tail) - x

    def left(x: Any) -> Any:
        return math.sqrt(2 / math.pi) / sp.erfcx(-x / math.sqrt(2))

    def near(x: Any) -> Any:
        return either(x < 0, x, left, lambda x: _density(x) / sp.ndtr(x), at=0)

    return either((x < -100) & (x > -np.inf), x, far_left, near, at=-100)


SLOPES: Slopes = {
    "erf": (lambda out, x: _ERF_SCALE * np.exp(-x * x),),
    "erfc": (lambda out, x: -_ERF_SCALE * np.exp(-x * x),),
    "erfi": (lambda out, x: _ERF_SCALE * np.exp(x * x),),
    "erfcx": (_erfcx,),
    "dawsn": (_dawsn,),
    "erfinv": (lambda out, p: np.exp(out * out) / _ERF_SCALE,),
    "erfcinv": (lambda out, p: -np.exp(out * out) / _ERF_SCALE,),
    "ndtr": (lambda out, x: _density(x),),
    "log_ndtr": (lambda out, x: _log_ndtr(x),),
    "ndtri": (lambda out, p: math.sqrt(2 * math.pi) * np.exp(out * out / 2),),
    "ndtri_exp": (lambda out, log_p: 1 / _log_ndtr(out),),
    "owens_t": (
        lambda out, h, a: -_density(h) * sp.erf(a * h / math.sqrt(2)) / 2,
        lambda out, h, a: _density(h) * _density(a * h) / (1 + a * a),
    ),
}
