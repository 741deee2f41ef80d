"""Probability distributions, with the interface of `torch.distributions`.

They are composed from ops, and know no calculus. Start with `distribution.py`.
"""

from .continuous import MultivariateNormal, Normal, Uniform
from .discrete import Bernoulli, Categorical, Poisson
from .distribution import Distribution
from .gamma import Beta, Dirichlet, Gamma, StudentT
from .kl import kl_divergence, register_kl

__all__ = [
    "Bernoulli",
    "Beta",
    "Categorical",
    "Dirichlet",
    "Distribution",
    "Gamma",
    "MultivariateNormal",
    "Normal",
    "Poisson",
    "StudentT",
    "Uniform",
    "kl_divergence",
    "register_kl",
]
