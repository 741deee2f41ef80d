"""The uniform, normal, Cauchy and Laplace distributions, and the normal one of vectors."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.conversion import Shape
from ..core.tensor import Tensor
from ..ops.common import as_dtype
from ..ops.constructors import full_like, rand, randn
from ..ops.elementwise.selection import choose
from ..ops.random import generator
from ..ops.special.functions import special as sp
from .constraints import (
    LOWER_FACTOR,
    POSITIVE,
    POSITIVE_DEFINITE,
    REAL,
    REAL_VECTOR,
    UNIT_INTERVAL,
    Constraint,
)
from .distribution import Distribution, SampleShape, parameter, stretched

LOG_ROOT_2PI = math.log(2 * math.pi) / 2


def open_uniform(shape: Shape) -> Any:
    """Noise between 0 and 1 that is neither. It is float64, since float32 would cut the tails."""
    return np.maximum(generator().random(shape), 2.0**-54)


class Uniform(Distribution):
    """The uniform distribution from `low` to `high`."""

    low = parameter("low")
    high = parameter("high")

    def __init__(self, low: ArrayLike, high: ArrayLike, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, low=(low, REAL), high=(high, REAL))
        if self._validates and not np.all(self.low < self.high):
            raise ValueError("low of Uniform must be less than high, and some of it is not.")

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low) ** 2 / 12

    def log_prob(self, value: ArrayLike) -> Tensor:
        x = self._value(value, Constraint("from low to high", self._holds))
        return choose(self._holds(x), -self.entropy(), -np.inf)

    def cdf(self, value: ArrayLike) -> Tensor:
        """The probability of a sample below `value`."""
        return ((self._value(value) - self.low) / (self.high - self.low)).clip(0, 1)

    def icdf(self, value: ArrayLike) -> Tensor:
        """The inverse of `cdf`."""
        return self.low + (self.high - self.low) * self._value(value, UNIT_INTERVAL)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()

    def rsample(self, sample_shape: SampleShape = ()) -> Tensor:
        noise = rand(self._extended_shape(sample_shape), dtype=self._dtype)
        return self.low + (self.high - self.low) * noise

    def _holds(self, x: Tensor) -> Tensor:
        return (self.low <= x) & (self.high >= x)  # A sample can round up to `high`.


class LocationScale(Distribution):
    """A distribution whose parameters are any `loc` and a positive `scale`."""

    loc = parameter("loc")
    scale = parameter("scale")

    def __init__(self, loc: ArrayLike, scale: ArrayLike, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, loc=(loc, REAL), scale=(scale, POSITIVE))


class Normal(LocationScale):
    """The normal distribution with mean `loc` and standard deviation `scale`."""

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale**2

    @property
    def stddev(self) -> Tensor:
        return self.scale

    def log_prob(self, value: ArrayLike) -> Tensor:
        z = (self._value(value) - self.loc) / self.scale
        return -z * z / 2 - np.log(self.scale) - LOG_ROOT_2PI

    def cdf(self, value: ArrayLike) -> Tensor:
        """The probability of a sample below `value`."""
        return sp.ndtr((self._value(value) - self.loc) / self.scale)

    def icdf(self, value: ArrayLike) -> Tensor:
        """The inverse of `cdf`."""
        return self.loc + self.scale * sp.ndtri(self._value(value, UNIT_INTERVAL))

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + LOG_ROOT_2PI)

    def rsample(self, sample_shape: SampleShape = ()) -> Tensor:
        return self.loc + self.scale * randn(self._extended_shape(sample_shape), dtype=self._dtype)


class Cauchy(LocationScale):
    """The Cauchy distribution with median `loc`, and quartiles at `scale` from it."""

    @property
    def mean(self) -> Tensor:
        """NaN: the tails are too heavy for one."""
        return full_like(self.loc, np.nan)

    @property
    def variance(self) -> Tensor:
        return full_like(self.loc, np.inf)

    def log_prob(self, value: ArrayLike) -> Tensor:
        distance = np.hypot(self._value(value) - self.loc, self.scale)  # A square would overflow.
        return (self.scale / math.pi).log() - 2 * np.log(distance)

    def cdf(self, value: ArrayLike) -> Tensor:
        """The probability of a sample below `value`."""
        return np.arctan2(self.scale, self.loc - self._value(value)) / math.pi

    def icdf(self, value: ArrayLike) -> Tensor:
        """The inverse of `cdf`."""
        return self.loc + self.scale * _cauchy_quantile(self._value(value, UNIT_INTERVAL))

    def entropy(self) -> Tensor:
        return self.scale.log() + math.log(4 * math.pi)

    def rsample(self, sample_shape: SampleShape = ()) -> Tensor:
        noise = _cauchy_quantile(open_uniform(self._extended_shape(sample_shape)))
        return self.loc + self.scale * noise.astype(self._dtype)


@np.errstate(divide="ignore")
def _cauchy_quantile(p: Any) -> Any:
    """tan(π (p − ½)), in a form that keeps its digits in the tails."""
    return np.sin(math.pi * (p - 0.5)) / np.sin(math.pi * np.where(p < 0.5, p, 1 - p))


class Laplace(LocationScale):
    """The distribution whose density goes as exp(−|x − `loc`| / `scale`)."""

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale**2

    def log_prob(self, value: ArrayLike) -> Tensor:
        return -abs(self._value(value) - self.loc) / self.scale - (2 * self.scale).log()

    def cdf(self, value: ArrayLike) -> Tensor:
        """The probability of a sample below `value`."""
        z = (self._value(value) - self.loc) / self.scale
        tail = np.exp(np.where(z < 0, z, -z)) / 2  # With `abs`, the slope at `loc` would be 0.
        return choose(z < 0, tail, 1 - tail)

    def icdf(self, value: ArrayLike) -> Tensor:
        """The inverse of `cdf`."""
        return self.loc + self.scale * _laplace_quantile(self._value(value, UNIT_INTERVAL))

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()

    def rsample(self, sample_shape: SampleShape = ()) -> Tensor:
        noise = _laplace_quantile(open_uniform(self._extended_shape(sample_shape)))
        return self.loc + self.scale * noise.astype(self._dtype)


@np.errstate(divide="ignore")
def _laplace_quantile(p: Any) -> Any:
    logarithm = np.log(2 * np.where(p < 0.5, p, 1 - p))
    return np.where(p < 0.5, logarithm, -logarithm)


class MultivariateNormal(Distribution):
    """The normal distribution of vectors, with mean `loc` and one of three matrices.

    `scale_tril` is the covariance's lower Cholesky factor, and the cheapest of the three.
    """

    loc = parameter("loc")

    def __init__(
        self,
        loc: ArrayLike,
        covariance_matrix: ArrayLike | None = None,
        precision_matrix: ArrayLike | None = None,
        scale_tril: ArrayLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        matrix = self._one_of(
            covariance_matrix=(covariance_matrix, POSITIVE_DEFINITE),
            precision_matrix=(precision_matrix, POSITIVE_DEFINITE),
            scale_tril=(scale_tril, LOWER_FACTOR),
        )
        self._set_up(validate_args, loc=(loc, REAL_VECTOR), **matrix)
        (self._form,) = matrix
        self.event_shape = self._given["loc"].shape[-1:]
        if self._given[self._form].shape[-1:] != self.event_shape:
            raise ValueError(
                f"loc of MultivariateNormal has length {self.event_shape[0]}, so {self._form} must "
                f"end in {self.event_shape * 2}, but it has shape {self._given[self._form].shape}."
            )

    @property
    def scale_tril(self) -> Tensor:
        return self._for_batch(self._factor())

    @property
    def covariance_matrix(self) -> Tensor:
        factor = self._factor()
        return self._for_batch(factor @ factor.mT)

    @property
    def precision_matrix(self) -> Tensor:
        inverse = np.linalg.inv(self._factor())
        return self._for_batch(inverse.mT @ inverse)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return stretched((self._factor() ** 2).sum(axis=-1), self._extended_shape())

    def log_prob(self, value: ArrayLike) -> Tensor:
        factor = self._factor()
        z = _apply(np.linalg.inv(factor), self._value(value) - self.loc)
        return -(z * z / 2 + LOG_ROOT_2PI).sum(axis=-1) - log_determinant(factor)

    def entropy(self) -> Tensor:
        constant = self.event_shape[0] * (0.5 + LOG_ROOT_2PI)
        return stretched(log_determinant(self._factor()) + constant, self.batch_shape)

    def rsample(self, sample_shape: SampleShape = ()) -> Tensor:
        noise = randn(self._extended_shape(sample_shape), dtype=self._dtype)
        return self.loc + _apply(self._factor(), noise)

    def _factor(self) -> Any:
        """`scale_tril` before broadcasting, so that a shared matrix is factorised once."""
        matrix = as_dtype(self._given[self._form], self._dtype)
        if self._form == "scale_tril":
            return np.tril(matrix)
        matrix = (matrix + matrix.mT) / 2  # So that its gradient is symmetric too.
        if self._form == "covariance_matrix":
            return np.linalg.cholesky(matrix)
        # With rows and columns reversed, the precision's factor is the inverse of the one we want.
        reverse = (..., slice(None, None, -1), slice(None, None, -1))
        return np.tril(np.linalg.inv(np.linalg.cholesky(matrix[reverse])[reverse].mT))

    def _for_batch(self, matrix: Any) -> Tensor:
        return stretched(matrix, self.batch_shape + self.event_shape * 2)


def log_determinant(factor: Any) -> Any:
    """Of triangular matrices."""
    return np.log(np.diagonal(factor, axis1=-2, axis2=-1)).sum(axis=-1)


def _apply(matrix: Any, vectors: Any) -> Any:
    if matrix.ndim == 2:  # One product, and no matrix for each vector in the backward pass.
        return vectors @ matrix.mT
    return (matrix @ vectors[..., None])[..., 0]
