"""Kullback-Leibler divergences, for the pairs of distributions that have a closed form."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.tensor import Tensor
from ..ops.aliases import Function
from ..ops.special.functions import special as sp
from .continuous import (
    LOG_ROOT_2PI,
    Cauchy,
    Laplace,
    MultivariateNormal,
    Normal,
    Uniform,
    log_determinant,
)
from .discrete import Bernoulli, Binomial, Categorical, Poisson, times_log
from .distribution import Distribution, common_shape
from .gamma import Beta, Dirichlet, Gamma, expected_logs, log_beta
from .positive import Exponential, HalfNormal, LogNormal

_FORMULAS: dict[tuple[type, type], Callable[..., Tensor]] = {}


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """KL(p ‖ q), the mean of `p.log_prob(x) - q.log_prob(x)` under `p`, for each of the batch."""
    if not (isinstance(p, Distribution) and isinstance(q, Distribution)):
        raise TypeError(
            f"kl_divergence takes two distributions, not {type(p).__name__} and {type(q).__name__}."
        )
    if p.event_shape != q.event_shape:
        raise ValueError(
            f"kl_divergence needs equal event shapes, not {p.event_shape} and {q.event_shape}."
        )
    common_shape("the batch shapes", {"p": p.batch_shape, "q": q.batch_shape})
    for pair in itertools.product(type(p).__mro__, type(q).__mro__):
        if pair in _FORMULAS:
            return _FORMULAS[pair](p, q)
    raise NotImplementedError(
        f"kl_divergence has no formula for {type(p).__name__} and {type(q).__name__}. Add one with "
        "register_kl, or average p.log_prob(x) - q.log_prob(x) over samples x of p."
    )


def register_kl(
    type_p: type[Distribution], type_q: type[Distribution]
) -> Callable[[Function], Function]:
    """A decorator that makes `formula(p, q)` the `kl_divergence` of two classes."""
    for kind in (type_p, type_q):
        if not (isinstance(kind, type) and issubclass(kind, Distribution)):
            raise TypeError(f"register_kl takes subclasses of Distribution, not {kind!r}.")

    def register(formula: Function) -> Function:
        _FORMULAS[type_p, type_q] = formula
        return formula

    return register


@register_kl(Normal, Normal)
def _normal(p: Normal, q: Normal) -> Any:
    ratio, z = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return (ratio * ratio + z * z - 1) / 2 - ratio.log()


@register_kl(HalfNormal, HalfNormal)
@register_kl(LogNormal, LogNormal)
def _from_normals(p: Any, q: Any) -> Any:
    return _normal(p._normal(), q._normal())


@register_kl(Cauchy, Cauchy)
def _cauchy(p: Cauchy, q: Cauchy) -> Any:
    distance = (p.scale - q.scale) ** 2 + (p.loc - q.loc) ** 2
    return np.log1p(distance / (4 * p.scale * q.scale))


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Any:
    ratio, shift = p.scale / q.scale, p.loc - q.loc
    distance = np.where(shift < 0, -shift, shift)  # With `abs`, the curvature at 0 would be 0.
    return ratio * np.exp(-distance / p.scale) + distance / q.scale - ratio.log() - 1


@register_kl(Exponential, Exponential)
def _exponential(p: Exponential, q: Exponential) -> Any:
    ratio = q.rate / p.rate
    return ratio - 1 - ratio.log()


@register_kl(Beta, Normal)
@register_kl(Exponential, Normal)
@register_kl(Laplace, Normal)
@register_kl(Gamma, Normal)
@register_kl(Uniform, Normal)
def _from_moments(p: Distribution, q: Normal) -> Any:
    squares = (p.variance + (p.mean - q.loc) ** 2) / q.variance
    return squares / 2 + q.scale.log() + LOG_ROOT_2PI - p.entropy()


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normal(p: MultivariateNormal, q: MultivariateNormal) -> Any:
    inverse = np.linalg.inv(q._factor())
    ratio, z = inverse @ p._factor(), inverse @ (p.loc - q.loc)[..., None]
    squares = (ratio * ratio).sum(axis=(-2, -1)) + (z * z).sum(axis=(-2, -1))
    return (squares - p.event_shape[0]) / 2 - log_determinant(ratio)


@register_kl(Uniform, Uniform)
def _uniform(p: Uniform, q: Uniform) -> Any:
    return np.where((q.low <= p.low) & (p.high <= q.high), q.entropy() - p.entropy(), np.inf)


@register_kl(Bernoulli, Bernoulli)
@register_kl(Categorical, Categorical)
def _finite(p: Any, q: Any) -> Any:
    return p._cross_entropy(q) - p.entropy()


@register_kl(Binomial, Binomial)
def _binomial(p: Binomial, q: Binomial) -> Any:
    if np.any(p.total_count < q.total_count):
        raise NotImplementedError(
            "kl_divergence has no formula for Binomials of which q has the larger total_count. "
            "Average p.log_prob(x) - q.log_prob(x) over samples x of p."
        )
    each = np.where(q.total_count == 0, 0, _finite(p._trial(), q._trial()))
    can_exceed = (p.total_count > q.total_count) & (p.logits > -np.inf)
    dtype = np.promote_types(p._dtype, q._dtype)
    return np.where(can_exceed, np.inf, q.total_count * each).astype(dtype)


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Any:
    return times_log(p.rate, p.rate) - times_log(p.rate, q.rate) - p.rate + q.rate


@register_kl(Gamma, Gamma)
def _gamma(p: Gamma, q: Gamma) -> Any:
    a, b, ratio = p.concentration, q.concentration, q.rate / p.rate
    return (a - b) * sp.psi(a) - sp.gammaln(a) + sp.gammaln(b) - b * ratio.log() + a * (ratio - 1)


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Any:
    a, b = p.concentration, q.concentration
    return log_beta(b) - log_beta(a) + ((a - b) * expected_logs(a)).sum(axis=-1)


@register_kl(Beta, Beta)
def _beta(p: Beta, q: Beta) -> Any:
    return _dirichlet(p._dirichlet(), q._dirichlet())
