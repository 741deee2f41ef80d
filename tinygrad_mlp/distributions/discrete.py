"""Distributions of whole numbers."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.conversion import value_of
from ..core.tensor import Tensor
from ..ops.kinds import as_tensor
from ..ops.random import generator
from ..ops.special.functions import special as sp
from .constraints import (
    BOOLEAN,
    COUNT,
    LOG_WEIGHTS,
    NONNEGATIVE,
    REAL,
    UNIT_INTERVAL,
    WEIGHTS,
    below,
)
from .distribution import Distribution, SampleShape, parameter


def _times(weight: Any, logarithm: Any) -> Any:
    """Their product, in which an impossible outcome of weight 0 counts for nothing."""
    return weight * np.where((weight == 0) & (logarithm == -np.inf), 0, logarithm)


@np.errstate(divide="ignore")
def times_log(weight: Any, p: Any) -> Any:
    """`_times(weight, log(p))`, without the infinite slope of log at 0."""
    return weight * np.log(np.where((weight == 0) & (p == 0), 1, p))


class Bernoulli(Distribution):
    """1 with probability `probs`, and otherwise 0. Give `probs`, or its log-odds as `logits`."""

    _support = BOOLEAN

    def __init__(
        self,
        probs: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._set_up(
            validate_args, **self._one_of(probs=(probs, UNIT_INTERVAL), logits=(logits, REAL))
        )

    @property
    def probs(self) -> Tensor:
        return self._parameter("probs") if "probs" in self._given else self._chances()[1]

    @property
    def logits(self) -> Tensor:
        if "logits" in self._given:
            return self._parameter("logits")
        with np.errstate(divide="ignore"):
            return self.probs.log() - np.log1p(-self.probs)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        of_zero, of_one = self._chances()
        return of_zero * of_one

    def log_prob(self, value: ArrayLike) -> Tensor:
        x = self._value(value)
        return self._weighted_log(1 - x, x)

    def entropy(self) -> Tensor:
        return self._cross_entropy(self)

    def sample(self, sample_shape: SampleShape = ()) -> Tensor:
        noise = generator().random(self._extended_shape(sample_shape))
        return (self.probs > noise).astype(self._dtype)

    def _chances(self) -> tuple[Tensor, Tensor]:
        """The probabilities of 0 and of 1."""
        if "probs" in self._given:
            return 1 - self.probs, self.probs
        return (-self.logits).sigmoid(), self.logits.sigmoid()

    def _cross_entropy(self, other: "Bernoulli") -> Tensor:
        return -other._weighted_log(*self._chances())

    @np.errstate(divide="ignore")
    def _weighted_log(self, of_zero: Any, of_one: Any) -> Tensor:
        if "probs" in self._given:
            p = self.probs
            log_rest = np.log1p(-np.where((of_zero == 0) & (p == 1), 0, p))
            return of_zero * log_rest + times_log(of_one, p)
        x = self.logits
        return _times(of_zero, -np.logaddexp(0, x)) + _times(of_one, -np.logaddexp(0, -x))


class Categorical(Distribution):
    """An index into the last axis of `probs` or of `logits`. Neither needs to be normalised."""

    def __init__(
        self,
        probs: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._set_up(
            validate_args, **self._one_of(probs=(probs, WEIGHTS), logits=(logits, LOG_WEIGHTS))
        )
        (given,) = self._given.values()
        self._count = given.shape[-1]

    @property
    def probs(self) -> Tensor:
        if "logits" in self._given:
            return self.logits.exp()
        weights = self._parameter("probs", (self._count,))
        return weights / weights.sum(axis=-1, keepdims=True)

    @property
    def logits(self) -> Tensor:
        if "logits" in self._given:
            return self._parameter("logits", (self._count,)).log_softmax(axis=-1)
        with np.errstate(divide="ignore"):
            return self.probs.log()

    @property
    def mean(self) -> Tensor:
        """NaN, as in PyTorch: categories have no order."""
        return as_tensor(np.full(self.batch_shape, np.nan, self._dtype), self._tensor_class)

    @property
    def variance(self) -> Tensor:
        """NaN, like the mean."""
        return self.mean

    @np.errstate(divide="ignore")
    def log_prob(self, value: ArrayLike) -> Tensor:
        index = self._value(value, below(self._count)).astype(np.int64)
        rows = np.arange(math.prod(self.batch_shape)).reshape(self.batch_shape)
        if "logits" in self._given:
            return self.logits.reshape(-1, self._count)[rows, index]
        return self.probs.reshape(-1, self._count)[rows, index].log()

    def entropy(self) -> Tensor:
        return self._cross_entropy(self)

    def sample(self, sample_shape: SampleShape = ()) -> Tensor:
        noise = generator().gumbel(size=(*self._extended_shape(sample_shape), self._count))
        return np.argmax(self.logits.detach() + noise, axis=-1)

    def _cross_entropy(self, other: "Categorical") -> Tensor:
        if other._count != self._count:
            raise ValueError(
                f"the distributions have {self._count} and {other._count} categories, and must "
                "have the same ones."
            )
        if "logits" in other._given:
            return -_times(self.probs, other.logits).sum(axis=-1)
        return -times_log(self.probs, other.probs).sum(axis=-1)


class Poisson(Distribution):
    """The number of independent events, of which `rate` are expected."""

    _support = COUNT
    rate = parameter("rate")

    def __init__(self, rate: ArrayLike, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, rate=(rate, NONNEGATIVE))

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def variance(self) -> Tensor:
        return self.rate

    def log_prob(self, value: ArrayLike) -> Tensor:
        count = self._value(value)
        return sp.xlogy(count, self.rate) - self.rate - sp.gammaln(count + 1)

    def entropy(self) -> Tensor:
        """It has no closed form, and comes from one of two series, to about 11 digits."""
        rate = self.rate.astype(np.float64)
        is_small = rate < 100
        small, large = np.where(is_small, rate, 1), np.where(is_small, 100, rate)
        counts = np.arange(220.0)  # The rest have a probability below 1e-24.
        log_factorials = sp.gammaln(counts + 1)
        each = small[..., None]
        chances = np.exp(sp.xlogy(counts, each) - each - log_factorials)
        summed = small + sp.entr(small) + chances @ log_factorials
        tail: Any = 0
        for coefficient in (863 / 2520, 9 / 80, 19 / 360, 1 / 24, 1 / 12):
            tail = (tail + coefficient) / large
        expanded = np.log(2 * np.pi * np.e * large) / 2 - tail
        return np.where(is_small, summed, expanded).astype(self._dtype)

    def sample(self, sample_shape: SampleShape = ()) -> Tensor:
        counts = generator().poisson(value_of(self.rate), self._extended_shape(sample_shape))
        return as_tensor(counts, self._tensor_class).astype(self._dtype)
