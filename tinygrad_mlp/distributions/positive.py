"""The exponential distribution, and those of a normal sample's exponential and magnitude."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..core.tensor import Tensor
from ..ops.elementwise.selection import choose
from ..ops.special.functions import special as sp
from .constraints import NONNEGATIVE, POSITIVE, UNIT_INTERVAL
from .continuous import LocationScale, Normal, open_uniform
from .distribution import Distribution, SampleShape, parameter
from .gamma import above_zero


class Exponential(Distribution):
    """The time until the next of independent events, of which `rate` are expected in a unit."""

    _support = NONNEGATIVE
    rate = parameter("rate")

    def __init__(self, rate: ArrayLike, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, rate=(rate, POSITIVE))

    @property
    def mean(self) -> Tensor:
        return 1 / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean**2

    @property
    def stddev(self) -> Tensor:
        return self.mean

    def log_prob(self, value: ArrayLike) -> Tensor:
        return self.rate.log() - self.rate * self._value(value)

    def cdf(self, value: ArrayLike) -> Tensor:
        """The probability of a sample below `value`."""
        return -np.expm1(-self.rate * self._value(value))

    @np.errstate(divide="ignore")
    def icdf(self, value: ArrayLike) -> Tensor:
        """The inverse of `cdf`."""
        return -np.log1p(-self._value(value, UNIT_INTERVAL)) / self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()

    def rsample(self, sample_shape: SampleShape = ()) -> Tensor:
        noise = -np.log(open_uniform(self._extended_shape(sample_shape)))
        return self.mean * noise.astype(self._dtype)


class LogNormal(LocationScale):
    """The distribution of exp(x), where x is normal with mean `loc` and deviation `scale`."""

    _support = POSITIVE

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale**2 / 2).exp()

    @property
    def variance(self) -> Tensor:
        return (2 * (self.loc + self.scale**2)).exp() * -np.expm1(-(self.scale**2))

    def log_prob(self, value: ArrayLike) -> Tensor:
        logarithm = self._value(value).log()
        return self._normal().log_prob(logarithm) - logarithm

    def cdf(self, value: ArrayLike) -> Tensor:
        """The probability of a sample below `value`."""
        x = self._value(value, NONNEGATIVE)
        return choose(x == 0, 0, self._normal().cdf(np.log(np.where(x == 0, 1, x))))

    def icdf(self, value: ArrayLike) -> Tensor:
        """The inverse of `cdf`."""
        return self._normal().icdf(self._value(value, UNIT_INTERVAL)).exp()

    def entropy(self) -> Tensor:
        return self._normal().entropy() + self.loc

    def rsample(self, sample_shape: SampleShape = ()) -> Tensor:
        return above_zero(self._normal().rsample(sample_shape).exp())

    def _normal(self) -> Normal:
        return Normal(self.loc, self.scale, validate_args=False)


class HalfNormal(Distribution):
    """The distribution of |x|, where x is normal with mean 0 and deviation `scale`."""

    _support = NONNEGATIVE
    scale = parameter("scale")

    def __init__(self, scale: ArrayLike, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, scale=(scale, POSITIVE))

    @property
    def mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def variance(self) -> Tensor:
        return self.scale**2 * (1 - 2 / math.pi)

    def log_prob(self, value: ArrayLike) -> Tensor:
        x = self._value(value)
        return choose(x < 0, -np.inf, self._normal().log_prob(x) + math.log(2))

    def cdf(self, value: ArrayLike) -> Tensor:
        """The probability of a sample below `value`."""
        return sp.erf(self._value(value) / self.scale / math.sqrt(2))

    def icdf(self, value: ArrayLike) -> Tensor:
        """The inverse of `cdf`."""
        return self.scale * math.sqrt(2) * sp.erfinv(self._value(value, UNIT_INTERVAL))

    def entropy(self) -> Tensor:
        return self._normal().entropy() - math.log(2)

    def rsample(self, sample_shape: SampleShape = ()) -> Tensor:
        return abs(self._normal().rsample(sample_shape))

    def _normal(self) -> Normal:
        return Normal(0, self.scale, validate_args=False)
