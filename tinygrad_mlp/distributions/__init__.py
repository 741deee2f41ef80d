"""Probability distributions, with the interface of `torch.distributions`.

They are composed from ops, and know no calculus. Start with `distribution.py`.
"""

from .continuous import Cauchy, Laplace, MultivariateNormal, Normal, Uniform
from .discrete import Bernoulli, Binomial, Categorical, Poisson
from .distribution import Distribution
from .gamma import Beta, Dirichlet, Gamma, StudentT
from .kl import kl_divergence, register_kl
from .positive import Exponential, HalfNormal, LogNormal

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Dirichlet",
    "Distribution",
    "Exponential",
    "Gamma",
    "HalfNormal",
    "Laplace",
    "LogNormal",
    "MultivariateNormal",
    "Normal",
    "Poisson",
    "StudentT",
    "Uniform",
    "kl_divergence",
    "register_kl",
]
