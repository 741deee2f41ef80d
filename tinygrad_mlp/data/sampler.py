"""Samplers: the order in which a loader visits a data set."""

import itertools
from collections.abc import Iterable, Iterator, Sized
from typing import Any, Generic, TypeVar

import numpy as np

from ..core.conversion import Array, as_numbers, value_of
from ..ops import random
from ..ops.arguments import as_count
from ..ops.random import checked_generator

Index = TypeVar("Index", covariant=True)

_MOST_AT_ONCE = 10**7  # A longer epoch is drawn in parts: 10**10 indices would not fit in memory.
_PART_SIZE = 10**4


class Sampler(Generic[Index]):
    """A base for your own. Give `__iter__` over one epoch's indices, and `__len__` if you can."""

    def __iter__(self) -> Iterator[Index]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__.")


class _ArraySampler(Sampler[int]):
    """It draws a whole epoch at once, as an array."""

    def draw_epoch(self) -> Array:
        """The indices of a new epoch."""
        raise NotImplementedError

    def draw_in_parts(self) -> Iterator[Array] | None:
        """A new epoch, a part at a time, if it is too long to hold."""
        return None

    def __iter__(self) -> Iterator[int]:
        parts = self.draw_in_parts() or [self.draw_epoch()]
        return itertools.chain.from_iterable(part.tolist() for part in parts)


class SequentialSampler(_ArraySampler):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def draw_epoch(self) -> Array:
        return np.arange(len(self.data_source))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(_ArraySampler):
    """`num_samples` random indices, by default as many as there are samples.

    Without `replacement`, no index comes again until all have come.
    """

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: random.Stream | None = None,
    ) -> None:
        self.data_source, self.replacement = data_source, _flag("replacement", replacement)
        self._num_samples = None if num_samples is None else as_count("num_samples", num_samples)
        self.generator = checked_generator(generator)
        if not len(data_source):
            raise ValueError("the data set is empty, so there is nothing to draw from.")

    @property
    def num_samples(self) -> int:
        """How many indices an epoch has."""
        return self._num_samples or len(self.data_source)

    def draw_epoch(self) -> Array:
        source, count = random.generator(self.generator), len(self.data_source)
        if self.replacement:
            return source.integers(count, size=self.num_samples)
        rounds = [source.permutation(count) for _ in range(0, self.num_samples, count)]
        return np.concatenate(rounds)[: self.num_samples]

    def draw_in_parts(self) -> Iterator[Array] | None:
        data, total = self.data_source, self.num_samples
        if total <= max(_MOST_AT_ONCE, len(data)):
            return None
        step = _PART_SIZE if self.replacement else len(data)
        sizes = (min(step, total - done) for done in range(0, total, step))
        return (
            RandomSampler(data, self.replacement, n, self.generator).draw_epoch() for n in sizes
        )

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(_ArraySampler):
    """The given indices, in a new order each epoch."""

    def __init__(self, indices: Any, generator: random.Stream | None = None) -> None:
        as_indices(indices)
        self.indices, self.generator = indices, checked_generator(generator)

    def draw_epoch(self) -> Array:
        return random.generator(self.generator).permutation(as_indices(self.indices))

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(_ArraySampler):
    """`num_samples` indices, each drawn with a chance in proportion to its weight."""

    def __init__(
        self,
        weights: Any,
        num_samples: int,
        replacement: bool = True,
        generator: random.Stream | None = None,
    ) -> None:
        self.weights, self.num_samples = weights, as_count("num_samples", num_samples)
        self.replacement = _flag("replacement", replacement)
        self.generator = checked_generator(generator)
        self._chances()

    def _chances(self) -> Array:
        weights = as_weights(self.weights, "weights").astype(np.float64)
        needed = 1 if self.replacement else self.num_samples
        if (positive := np.count_nonzero(weights)) < needed:
            raise ValueError(
                f"{positive} of the weights are above 0, but {needed} must be. Without "
                "replacement, num_samples can be at most their number."
            )
        weights /= weights.max()  # So that their sum cannot overflow.
        return np.asarray(weights / weights.sum())

    def draw_epoch(self) -> Array:
        source, chances = random.generator(self.generator), self._chances()
        return source.choice(len(chances), self.num_samples, self.replacement, chances)

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[Any]]):
    """Another sampler's indices in lists of `batch_size`. `drop_last` leaves out a shorter one."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        self.sampler, self.batch_size = sampler, as_count("batch_size", batch_size)
        self.drop_last = _flag("drop_last", drop_last)

    def __iter__(self) -> Iterator[list[Any]]:
        items = iter(self.sampler)
        while batch := list(itertools.islice(items, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        full, rest = divmod(len(self.sampler), self.batch_size)  # type: ignore[arg-type]
        return full + (rest > 0 and not self.drop_last)


def whole_epoch(batches: Any) -> tuple[Array, int] | None:
    """A batch sampler's next epoch end to end, and its batch size. None for code of the user's."""
    if type(batches) is not BatchSampler:
        return None
    sampler: Any = batches.sampler
    if getattr(type(sampler), "__iter__", None) is not _ArraySampler.__iter__:
        return None
    if sampler.draw_in_parts() is not None:
        return None
    order, size = sampler.draw_epoch(), batches.batch_size
    return (order[: len(order) - len(order) % size] if batches.drop_last else order), size


def as_indices(indices: Any) -> Array:
    """A sequence of integers as an array."""
    array = as_numbers(value_of(indices))
    if array.ndim != 1 or (array.dtype.kind not in "iu" and array.size):
        raise TypeError(
            f"indices must be a sequence of integers, not {array.dtype} of shape {array.shape}. "
            "For a mask, pass np.flatnonzero(mask)."
        )
    return array.astype(np.intp, copy=False)


def as_weights(weights: Any, name: str) -> Array:
    """One finite number of at least 0 for each sample."""
    array = as_numbers(value_of(weights))
    if array.ndim != 1:
        raise ValueError(f"{name} must have one number for each row, not shape {array.shape}.")
    if not (is_valid := np.isfinite(array) & (array >= 0)).all():
        row = is_valid.argmin()
        raise ValueError(f"{name} must be finite and at least 0, but row {row} has {array[row]}.")
    return array


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)
