"""Our distributions, whose results are PyTorch's kind of Tensor even if no parameter is one."""

import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .. import distributions as plain
from ..distributions import kl_divergence as kl_divergence
from ..distributions import register_kl as register_kl
from .missing import explain_missing
from .tensors import Tensor


class Distribution(plain.Distribution):
    __doc__ = plain.Distribution.__doc__
    _tensor_class = Tensor


class Bernoulli(plain.Bernoulli, Distribution):
    __doc__ = plain.Bernoulli.__doc__


class Beta(plain.Beta, Distribution):
    __doc__ = plain.Beta.__doc__


class Binomial(plain.Binomial, Distribution):
    __doc__ = plain.Binomial.__doc__


class Categorical(plain.Categorical, Distribution):
    __doc__ = plain.Categorical.__doc__


class Cauchy(plain.Cauchy, Distribution):
    __doc__ = plain.Cauchy.__doc__


class Dirichlet(plain.Dirichlet, Distribution):
    __doc__ = plain.Dirichlet.__doc__


class Exponential(plain.Exponential, Distribution):
    __doc__ = plain.Exponential.__doc__


class Gamma(plain.Gamma, Distribution):
    __doc__ = plain.Gamma.__doc__


class HalfNormal(plain.HalfNormal, Distribution):
    __doc__ = plain.HalfNormal.__doc__


class Laplace(plain.Laplace, Distribution):
    __doc__ = plain.Laplace.__doc__


class LogNormal(plain.LogNormal, Distribution):
    __doc__ = plain.LogNormal.__doc__


class MultivariateNormal(plain.MultivariateNormal, Distribution):
    __doc__ = plain.MultivariateNormal.__doc__


class Normal(plain.Normal, Distribution):
    __doc__ = plain.Normal.__doc__


class Poisson(plain.Poisson, Distribution):
    __doc__ = plain.Poisson.__doc__


class StudentT(plain.StudentT, Distribution):
    __doc__ = plain.StudentT.__doc__


class Uniform(plain.Uniform, Distribution):
    __doc__ = plain.Uniform.__doc__

    def log_prob(self, value: ArrayLike) -> Any:
        """The logarithm of the density. `high` itself is outside the interval."""
        return np.where(self.high == value, -np.inf, super().log_prob(value))


# PyTorch has a module for each distribution, and programs import from those.
for _name in (
    *("bernoulli", "beta", "binomial", "categorical", "cauchy", "dirichlet", "distribution"),
    *("exponential", "gamma", "half_normal", "kl", "laplace", "log_normal"),
    *("multivariate_normal", "normal", "poisson", "studentT", "uniform"),
):
    globals()[_name] = sys.modules[f"{__name__}.{_name}"] = sys.modules[__name__]

if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
