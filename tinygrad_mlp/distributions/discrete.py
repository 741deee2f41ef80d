"""Distributions of whole numbers."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.conversion import value_of
from ..core.tensor import Tensor
from ..ops.elementwise.selection import choose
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
    Constraint,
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


class Binomial(Distribution):
    """The number of ones among `total_count` samples of `Bernoulli(probs, logits)`."""

    total_count = parameter("total_count")

    def __init__(
        self,
        total_count: ArrayLike = 1,
        probs: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        chance = self._one_of(probs=(probs, UNIT_INTERVAL), logits=(logits, REAL))
        self._set_up(validate_args, total_count=(total_count, COUNT), **chance)
        (self._form,) = chance

    @property
    def probs(self) -> Tensor:
        return self._trial().probs.astype(self._dtype)

    @property
    def logits(self) -> Tensor:
        return self._trial().logits.astype(self._dtype)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return (self.total_count * self._trial().variance).astype(self._dtype)

    def log_prob(self, value: ArrayLike) -> Tensor:
        n = value_of(self.total_count)
        support = Constraint(
            "a whole number up to total_count", lambda x: COUNT.holds(x) & (x <= n)
        )
        count = self._value(value, support)
        return self._log_chance(count.astype(np.float64)).astype(count.dtype)

    def entropy(self) -> Tensor:
        """A sum over 129 counts around the mean.

        They are up to a third of a deviation apart. The terms vary so smoothly that each stands
        for those in between, to within rounding.
        """
        n, trial = value_of(self.total_count).astype(np.float64), self._trial()
        centre, spread = np.rint(n * value_of(trial.probs)), np.sqrt(n * value_of(trial.variance))
        stride = np.maximum(np.floor(spread / 3), 1)
        counts = centre + stride * np.arange(-64.0, 65).reshape(-1, *[1] * len(self.batch_shape))
        is_possible = (counts >= 0) & (counts <= n) & (spread > 0)
        logs = self._log_chance(np.where(is_possible, counts, centre))
        return (-logs.exp() * logs * (is_possible * stride)).sum(axis=0).astype(self._dtype)

    def sample(self, sample_shape: SampleShape = ()) -> Tensor:
        n, p = value_of(self.total_count).astype(np.int64), value_of(self._trial().probs)
        counts = generator().binomial(n, p, self._extended_shape(sample_shape))
        return as_tensor(counts, self._tensor_class).astype(self._dtype)

    def _trial(self) -> Bernoulli:
        """One of the trials, in float64, since the count multiplies its rounding error."""
        chance = self._parameter(self._form).astype(np.float64)
        return Bernoulli(**{self._form: chance}, validate_args=False)

    def _log_chance(self, ones: Any) -> Tensor:
        """Loader's saddle-point form, in which no terms as large as the counts have to cancel."""
        n, trial = self.total_count.astype(np.float64), self._trial()
        zeros, (q, p) = n - ones, trial._chances()
        fewer, total = np.minimum(ones, zeros), np.where(n == 0, 1, n)
        # What `_weighted_log` would be if `probs` were the share of ones.
        best_fit = times_log(fewer, fewer) - fewer * np.log(total)
        best_fit = best_fit + (n - fewer) * np.log1p(-fewer / total)
        far = trial._weighted_log(zeros, ones) - best_fit
        # Near the mean those two are almost equal, so their difference comes from the excess.
        excess = ones * q - zeros * p
        is_near = 2 * abs(excess) < n * p * q - 1
        above, under = (excess * is_near / np.where(is_near, n * x, 1) for x in (p, q))
        near = -ones * np.log1p(above) - zeros * np.log1p(-under)
        rests = _stirling_rest(n) - _stirling_rest(ones) - _stirling_rest(zeros)
        return choose(is_near, near, far) + rests


def _stirling_rest(n: Any) -> Any:
    """log n! − (n log n − n), which for a large n comes from Stirling's series."""
    small, large = np.where(n < 30, n, 1), np.where(n < 30, 30, n)
    r = 1 / large
    series = r * (1 / 12 - r * r * (1 / 360 - r * r * (1 / 1260 - r * r / 1680)))
    direct = sp.gammaln(small + 1) - times_log(small, small) + small
    return np.where(n < 30, direct, np.log(2 * np.pi * large) / 2 + series)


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
        k, rate = count.astype(np.float64), self.rate.astype(np.float64)
        far = sp.xlogy(k, rate) - rate - sp.gammaln(k + 1)
        # Near the mean those terms almost cancel, so the result comes from the excess.
        is_near = 2 * abs(rate - k) < k - 1
        excess = np.where(is_near, rate - k, 0) / np.where(is_near, k, 1)
        near = k * (np.log1p(excess) - excess) - _stirling_rest(np.where(is_near, k, 1))
        return choose(is_near, near, far).astype(np.result_type(count, self.rate))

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
