"""The gamma distribution, and those whose samples are made from its samples."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.conversion import Shape, value_of
from ..core.tensor import Tensor
from ..ops.constructors import randn
from ..ops.elementwise.selection import choose
from ..ops.kinds import as_tensor
from ..ops.random import generator
from ..ops.special.functions import special as sp
from .constraints import NONNEGATIVE, POSITIVE, POSITIVE_VECTOR, REAL, SIMPLEX, UNIT_INTERVAL
from .distribution import Distribution, SampleShape, parameter


def _standard_gamma(concentration: Tensor, shape: Shape) -> Tensor:
    draws = generator().standard_gamma(value_of(concentration), shape)
    return as_tensor(draws, concentration._tensor_class).astype(concentration.dtype)


def above_zero(x: Any) -> Tensor:
    """A sample that underflowed to 0 would have no finite `log_prob`."""
    return np.maximum(x, np.finfo(x.dtype).tiny)


def _proportions(concentration: Tensor, shape: Shape) -> Tensor:
    """Dirichlet samples, from logarithms: at small concentrations all the gammas underflow."""
    a = concentration.detach().astype(np.float64)
    logs = _standard_gamma(a + 1, shape).log() - generator().standard_exponential(shape) / a
    shares = logs.softmax(axis=-1).astype(concentration.dtype)
    return np.minimum(above_zero(shares), 1 - np.finfo(shares.dtype).epsneg)


def log_beta(concentration: Any) -> Any:
    """The logarithm of Dirichlet's normalising constant."""
    return sp.gammaln(concentration).sum(axis=-1) - sp.gammaln(concentration.sum(axis=-1))


def expected_logs(concentration: Any) -> Any:
    """The mean logarithm of each element of a Dirichlet sample."""
    return sp.psi(concentration) - sp.psi(concentration.sum(axis=-1, keepdims=True))


class Gamma(Distribution):
    """The gamma distribution with shape `concentration` and scale 1 / `rate`."""

    _support = NONNEGATIVE
    concentration = parameter("concentration")
    rate = parameter("rate")

    def __init__(
        self, concentration: ArrayLike, rate: ArrayLike, validate_args: bool | None = None
    ) -> None:
        self._set_up(validate_args, concentration=(concentration, POSITIVE), rate=(rate, POSITIVE))

    @property
    def has_rsample(self) -> bool:
        return not self.concentration.is_recorded

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def log_prob(self, value: ArrayLike) -> Tensor:
        x, a, rate = self._value(value), self.concentration, self.rate
        return a * rate.log() + sp.xlogy(a - 1, x) - rate * x - sp.gammaln(a)

    def cdf(self, value: ArrayLike) -> Tensor:
        """The probability of a sample below `value`. It has no derivative in `concentration`."""
        return sp.gammainc(self.concentration, self.rate * self._value(value))

    def entropy(self) -> Tensor:
        a = self.concentration
        return a - self.rate.log() + sp.gammaln(a) + (1 - a) * sp.psi(a)

    def rsample(self, sample_shape: SampleShape = ()) -> Tensor:
        """Samples that are differentiable in `rate`. `concentration` must be a constant."""
        if not self.has_rsample:
            raise self._no_rsample("concentration")
        noise = _standard_gamma(self.concentration, self._extended_shape(sample_shape))
        return above_zero(noise / self.rate)


class Dirichlet(Distribution):
    """The distribution of proportions that sum to 1 along the last axis of `concentration`."""

    _support = SIMPLEX
    concentration = parameter("concentration")

    def __init__(self, concentration: ArrayLike, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, concentration=(concentration, POSITIVE_VECTOR))
        self.event_shape = self._given["concentration"].shape[-1:]

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(axis=-1, keepdims=True)

    @property
    def variance(self) -> Tensor:
        mean = self.mean
        return mean * (1 - mean) / (self.concentration.sum(axis=-1, keepdims=True) + 1)

    def log_prob(self, value: ArrayLike) -> Tensor:
        a = self.concentration
        return sp.xlogy(a - 1, self._value(value)).sum(axis=-1) - log_beta(a)

    def entropy(self) -> Tensor:
        a = self.concentration
        return log_beta(a) - ((a - 1) * expected_logs(a)).sum(axis=-1)

    def sample(self, sample_shape: SampleShape = ()) -> Tensor:
        return _proportions(self.concentration, self._extended_shape(sample_shape))


class Beta(Distribution):
    """The distribution from 0 to 1 whose density goes as xᵃ⁻¹ (1 − x)ᵇ⁻¹.

    `concentration1` is a, and `concentration0` is b.
    """

    _support = UNIT_INTERVAL
    concentration1 = parameter("concentration1")
    concentration0 = parameter("concentration0")

    def __init__(
        self,
        concentration1: ArrayLike,
        concentration0: ArrayLike,
        validate_args: bool | None = None,
    ) -> None:
        self._set_up(
            validate_args,
            concentration1=(concentration1, POSITIVE),
            concentration0=(concentration0, POSITIVE),
        )

    @property
    def mean(self) -> Tensor:
        return self.concentration1 / (self.concentration1 + self.concentration0)

    @property
    def variance(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return a / (a + b) * (b / (a + b)) / (a + b + 1)

    def log_prob(self, value: ArrayLike) -> Tensor:
        x, a, b = self._value(value), self.concentration1, self.concentration0
        return sp.xlogy(a - 1, x) + sp.xlog1py(b - 1, -x) - sp.betaln(a, b)

    def entropy(self) -> Tensor:
        return self._dirichlet().entropy()

    def sample(self, sample_shape: SampleShape = ()) -> Tensor:
        return self._dirichlet().sample(sample_shape)[..., 0].copy()

    def _dirichlet(self) -> Dirichlet:
        """The distribution of (x, 1 − x)."""
        both = np.stack([self.concentration1, self.concentration0], axis=-1)
        return Dirichlet(both, validate_args=False)


class StudentT(Distribution):
    """Student's t distribution with `df` degrees of freedom, times `scale`, plus `loc`."""

    df = parameter("df")
    loc = parameter("loc")
    scale = parameter("scale")

    def __init__(
        self,
        df: ArrayLike,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self._set_up(validate_args, df=(df, POSITIVE), loc=(loc, REAL), scale=(scale, POSITIVE))

    @property
    def has_rsample(self) -> bool:
        return not self.df.is_recorded

    @property
    def mean(self) -> Tensor:
        """NaN unless `df` is above 1."""
        return choose(self.df > 1, self.loc, np.nan)

    @property
    def variance(self) -> Tensor:
        """Infinite unless `df` is above 2, and NaN unless it is above 1."""
        df = np.where(self.df > 2, self.df, 3)
        variance = np.where(self.df > 2, self.scale**2 * df / (df - 2), np.inf)
        return choose(self.df > 1, variance, np.nan)

    def log_prob(self, value: ArrayLike) -> Tensor:
        z, df = (self._value(value) - self.loc) / self.scale, self.df
        is_far = abs(z) > 1e9 * np.sqrt(df)  # There z² may overflow, and the 1 adds nothing.
        near, far = np.where(is_far, 0, z), np.where(is_far, z, 1)
        logs = np.where(is_far, 2 * np.log(abs(far)) - np.log(df), np.log1p(near * near / df))
        return -(df + 1) / 2 * logs - self._log_normaliser()

    def entropy(self) -> Tensor:
        half = self.df / 2
        return (half + 0.5) * (sp.psi(half + 0.5) - sp.psi(half)) + self._log_normaliser()

    def rsample(self, sample_shape: SampleShape = ()) -> Tensor:
        """Samples that are differentiable in `loc` and `scale`. `df` must be a constant."""
        if not self.has_rsample:
            raise self._no_rsample("df")
        shape, half = self._extended_shape(sample_shape), self.df / 2
        spread = half.sqrt() / above_zero(_standard_gamma(half, shape)).sqrt()
        return self.loc + self.scale * spread * randn(shape, dtype=self._dtype)

    def _log_normaliser(self) -> Tensor:
        half = self._dtype.type(0.5)  # Beside a Python number, SciPy gives float64.
        return self.scale.log() + self.df.log() / 2 + sp.betaln(self.df / 2, half)
