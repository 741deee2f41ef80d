"""The gamma and beta functions, and the distribution functions that are made of them."""

from typing import Any

import numpy as np

from .functions import Slopes, either, power_product
from .functions import special as sp


def _rgamma(out: Any, x: Any) -> Any:
    def reflected(x: Any) -> Any:  # ψ has poles where 1 / Γ is 0.
        return sp.gamma(1 - x) * (np.cos(np.pi * x) - np.sin(np.pi * x) * sp.psi(1 - x) / np.pi)

    return either(x < 0.5, x, reflected, lambda x: -sp.rgamma(x) * sp.psi(x), at=0.5)


def _psi_step(x: Any, step: Any) -> Any:
    """ψ(x + step) − ψ(x). For large x the two cancel, so their series are subtracted instead."""

    def series(x: Any) -> Any:
        u, v = 1 / x, 1 / (x + step)
        gap = step * u * v  # u − v
        return np.log1p(step * u) + gap * (0.5 + (u + v) * (1 / 12 - (u * u + v * v) / 120))

    is_far = (x > 1000) & (x + step > 1000)
    near = np.where(is_far, 1 + np.abs(step), x)
    far = np.where(is_far, x, 1 + np.abs(step))
    return np.where(is_far, series(far), sp.psi(near + step) - sp.psi(near))


def _gamma_density(a: Any, x: Any) -> Any:
    finite = np.where(x == np.inf, 1, x)
    return np.where(x == np.inf, 0, power_product(-finite - sp.gammaln(a), (finite, a - 1)))


def _beta_density(a: Any, b: Any, x: Any) -> Any:
    return power_product(-sp.betaln(a, b), (x, a - 1), (1 - x, b - 1))


def _t_density(df: Any, t: Any) -> Any:
    is_normal = df == np.inf
    df = np.where(is_normal, 1, df)
    log_t = -(df + 1) / 2 * np.log1p(t * t / df) - sp.betaln(df / 2, 0.5) - np.log(df) / 2
    return np.exp(np.where(is_normal, -(t * t + np.log(2 * np.pi)) / 2, log_t))


def _f_density(m: Any, n: Any, x: Any) -> Any:
    log_scale = m / 2 * np.log(m / n) - (m + n) / 2 * np.log1p(m * x / n) - sp.betaln(m / 2, n / 2)
    return power_product(log_scale, (x, m / 2 - 1))


SLOPES: Slopes = {
    "gamma": (lambda out, x: out * sp.psi(x),),
    "gammaln": (lambda out, x: sp.psi(x),),
    "loggamma": (lambda out, x: sp.psi(x),),
    "gammasgn": (lambda out, x: 0,),
    "rgamma": (_rgamma,),
    "psi": (lambda out, x: sp.zeta(2, x),),
    "_zeta": (None, lambda out, s, q: -s * sp.zeta(s + 1, q)),
    "poch": (lambda out, z, m: out * _psi_step(z, m), lambda out, z, m: out * sp.psi(z + m)),
    "binom": (
        lambda out, n, k: out * _psi_step(n - k + 1, k),
        lambda out, n, k: out * (sp.psi(n - k + 1) - sp.psi(k + 1)),
    ),
    "beta": (lambda out, a, b: -out * _psi_step(a, b), lambda out, a, b: -out * _psi_step(b, a)),
    "betaln": (lambda out, a, b: -_psi_step(a, b), lambda out, a, b: -_psi_step(b, a)),
    "gammainc": (None, lambda out, a, x: _gamma_density(a, x)),
    "gammaincc": (None, lambda out, a, x: -_gamma_density(a, x)),
    "gammaincinv": (None, lambda out, a, p: 1 / _gamma_density(a, out)),
    "gammainccinv": (None, lambda out, a, p: -1 / _gamma_density(a, out)),
    "betainc": (None, None, lambda out, a, b, x: _beta_density(a, b, x)),
    "betaincc": (None, None, lambda out, a, b, x: -_beta_density(a, b, x)),
    "betaincinv": (None, None, lambda out, a, b, p: 1 / _beta_density(a, b, out)),
    "betainccinv": (None, None, lambda out, a, b, p: -1 / _beta_density(a, b, out)),
    "chdtr": (None, lambda out, df, x: _gamma_density(df / 2, x / 2) / 2),
    "chdtrc": (None, lambda out, df, x: -_gamma_density(df / 2, x / 2) / 2),
    "chdtri": (None, lambda out, df, p: -2 / _gamma_density(df / 2, out / 2)),
    "pdtr": (None, lambda out, k, rate: -_gamma_density(np.floor(k) + 1, rate)),
    "pdtrc": (None, lambda out, k, rate: _gamma_density(np.floor(k) + 1, rate)),
    "stdtr": (None, lambda out, df, t: _t_density(df, t)),
    "stdtrit": (None, lambda out, df, p: 1 / _t_density(df, out)),
    "fdtr": (None, None, lambda out, m, n, x: _f_density(m, n, x)),
    "fdtrc": (None, None, lambda out, m, n, x: -_f_density(m, n, x)),
    "fdtri": (None, None, lambda out, m, n, p: 1 / _f_density(m, n, out)),
}
