"""Bessel and other hypergeometric functions, with the exponential and elliptic integrals.

A Bessel function's slope is a mean of the neighbouring orders, which needs no division by x.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .functions import Slopes
from .functions import special as sp


def _scaled(out: Any, v: Any, x: Any, sign: int, near: Callable[[Any], Any]) -> Any:
    """The slope of `ive` (sign −1) or `kve` (sign 1).

    The terms of `near` cancel as x grows. There the function is a constant times
    Σ termₖ / √x, in which termₖ goes as 1 / xᵏ, and that is differentiated instead.
    """
    start = 50 + v * v
    is_far = np.abs(x) > start
    far = np.where(is_far, x, start)
    step = sign / (8 * np.abs(far))
    term, total, weighted = 1, 1, 0.5
    for k in range(1, 17):
        term = term * step * ((4 * v * v - (2 * k - 1) ** 2) / k)
        total, weighted = total + term, weighted + (k + 0.5) * term
    return np.where(is_far, -out / far * weighted / total, near(np.where(is_far, 1, x)))


def _ive(out: Any, v: Any, x: Any) -> Any:
    def near(x: Any) -> Any:
        return (sp.ive(v - 1, x) + sp.ive(v + 1, x)) / 2 - np.sign(x) * out

    return _scaled(out, v, x, -1, near)


def _kve(out: Any, v: Any, x: Any) -> Any:
    return _scaled(out, v, x, 1, lambda x: out - (sp.kve(v - 1, x) + sp.kve(v + 1, x)) / 2)


def _yv(out: Any, v: Any, x: Any) -> Any:
    return (sp.yv(v - 1, x) - sp.yv(v + 1, x)) / 2


def _kv(out: Any, v: Any, x: Any) -> Any:
    return -(sp.kv(v - 1, x) + sp.kv(v + 1, x)) / 2


def _expn(out: Any, n: Any, x: Any) -> Any:
    n = np.trunc(n)
    at_zero = np.where(n == 0, x, 1)  # SciPy has no order −1.
    lowest = np.exp(-at_zero) * (1 + 1 / at_zero) / at_zero
    return -np.where(n == 0, lowest, sp.expn(np.maximum(n - 1, 0), x))


SLOPES: Slopes = {
    "j0": (lambda out, x: -sp.j1(x),),
    "j1": (lambda out, x: (sp.j0(x) - sp.jv(2, x)) / 2,),
    "jv": (None, lambda out, v, x: (sp.jv(v - 1, x) - sp.jv(v + 1, x)) / 2),
    "y0": (lambda out, x: -sp.y1(x),),
    "y1": (lambda out, x: _yv(out, 1, x),),
    "yv": (None, _yv),
    "yn": (None, lambda out, n, x: _yv(out, np.trunc(n), x)),
    "i0": (lambda out, x: sp.i1(x),),
    "i1": (lambda out, x: (sp.i0(x) + sp.iv(2, x)) / 2,),
    "iv": (None, lambda out, v, x: (sp.iv(v - 1, x) + sp.iv(v + 1, x)) / 2),
    "k0": (lambda out, x: -sp.k1(x),),
    "k1": (lambda out, x: -sp.k0(x) - out / x,),
    "kv": (None, _kv),
    "kn": (None, lambda out, n, x: _kv(out, np.trunc(n), x)),
    "i0e": (lambda out, x: _scaled(out, 0, x, -1, lambda x: sp.i1e(x) - np.sign(x) * out),),
    "i1e": (lambda out, x: _ive(out, 1, x),),
    "ive": (None, _ive),
    "k0e": (lambda out, x: _scaled(out, 0, x, 1, lambda x: out - sp.k1e(x)),),
    "k1e": (lambda out, x: _kve(out, 1, x),),
    "kve": (None, _kve),
    "hyp0f1": (None, lambda out, b, x: sp.hyp0f1(b + 1, x) / b),
    "hyp1f1": (None, None, lambda out, a, b, x: a / b * sp.hyp1f1(a + 1, b + 1, x)),
    "hyp2f1": (
        *(None, None, None),
        lambda out, a, b, c, x: a * b / c * sp.hyp2f1(a + 1, b + 1, c + 1, x),
    ),
    "hyperu": (None, None, lambda out, a, b, x: -a * sp.hyperu(a + 1, b + 1, x)),
    "exp1": (lambda out, x: -np.exp(-x) / x,),
    "expi": (lambda out, x: np.exp(x) / x,),
    "expn": (None, _expn),
    # The usual forms, in K and E, are 0 / 0 at m = 0.
    "ellipk": (lambda out, m: np.pi / 8 * sp.hyp2f1(1.5, 1.5, 2, m),),
    "ellipe": (lambda out, m: -np.pi / 8 * sp.hyp2f1(0.5, 1.5, 2, m),),
}
