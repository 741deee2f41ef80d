"""Logistic functions, entropies, and SciPy's careful forms of powers and logarithms."""

import math
from typing import Any

import numpy as np

from .functions import Slopes, ratio
from .functions import special as sp


def _exprel(x: Any) -> Any:
    """The slope of (eˣ − 1) / x, in a form that does not cancel near 0."""
    is_small = np.abs(x) < 1
    near, far = np.where(is_small, x, 0), np.where(is_small, 1, x)
    return np.where(is_small, sp.hyp1f1(2, 3, near) / 2, (np.exp(far) - sp.exprel(far)) / far)


def _boxcox_power(out: Any, log_x: Any, power: Any) -> Any:
    is_edge = log_x == -np.inf  # The function is −1 / power there.
    log_x = np.where(is_edge, 0, log_x)
    return np.where(is_edge, out * out, log_x * log_x * _exprel(power * log_x))


def _pseudo_huber_delta(out: Any, delta: Any, r: Any) -> Any:
    radius = np.hypot(delta, r)
    excess = r * (r / (radius + delta))  # radius − delta
    return excess * (excess / radius)


SLOPES: Slopes = {
    "expit": (lambda out, x: out * sp.expit(-x),),  # 1 − out is 0 from x = 37 on.
    "log_expit": (lambda out, x: sp.expit(-x),),
    "logit": (lambda out, p: 1 / (p * (1 - p)),),
    "xlogy": (lambda out, x, y: np.log(y), lambda out, x, y: ratio(x, y)),
    "xlog1py": (lambda out, x, y: np.log1p(y), lambda out, x, y: ratio(x, 1 + y)),
    "entr": (lambda out, x: -1 - np.log(x),),
    "rel_entr": (lambda out, x, y: np.log(x) - np.log(y) + 1, lambda out, x, y: -ratio(x, y)),
    "kl_div": (lambda out, x, y: np.log(x) - np.log(y), lambda out, x, y: 1 - ratio(x, y)),
    "huber": (
        lambda out, delta, r: np.where(np.abs(r) <= delta, 0, np.abs(r) - delta),
        lambda out, delta, r: np.where(np.abs(r) <= delta, r, delta * np.sign(r)),
    ),
    "pseudo_huber": (_pseudo_huber_delta, lambda out, delta, r: delta * r / np.hypot(delta, r)),
    "boxcox": (
        lambda out, x, power: x ** (power - 1),
        lambda out, x, power: _boxcox_power(out, np.log(x), power),
    ),
    "boxcox1p": (
        lambda out, x, power: (1 + x) ** (power - 1),
        lambda out, x, power: _boxcox_power(out, np.log1p(x), power),
    ),
    "inv_boxcox": (
        lambda out, y, power: out ** (1 - power),
        lambda out, y, power: -(out ** (1 - power)) * _boxcox_power(y, np.log(out), power),
    ),
    "inv_boxcox1p": (
        lambda out, y, power: (1 + out) ** (1 - power),
        lambda out, y, power: -((1 + out) ** (1 - power)) * _boxcox_power(y, np.log1p(out), power),
    ),
    "exprel": (lambda out, x: _exprel(x),),
    "expm1": (lambda out, x: np.exp(x),),
    "log1p": (lambda out, x: 1 / (1 + x),),
    "cosm1": (lambda out, x: -np.sin(x),),
    "exp2": (lambda out, x: out * math.log(2),),
    "exp10": (lambda out, x: out * math.log(10),),
    "cbrt": (lambda out, x: 1 / (3 * out * out),),
    "wrightomega": (lambda out, x: out / (1 + out),),
}
