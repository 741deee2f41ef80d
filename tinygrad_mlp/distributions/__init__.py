"""Probability distributions, with the interface of `torch.distributions`.

They are composed from ops, and know no calculus. Start with `distribution.py`.
"""

from .discrete import Bernoulli, Categorical, Poisson
from .distribution import Distribution
from .gamma import Beta, Dirichlet, Gamma, StudentT
from .kl import kl_divergence, register_kl
from .normal import MultivariateNormal, Normal
from .uniform import Uniform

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
