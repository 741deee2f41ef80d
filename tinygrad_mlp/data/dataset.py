"""Data sets: samples by index, or as a stream."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from ..core.conversion import Array
from ..core.errors import warn
from ..core.tensor import Tensor
from ..ops import random
from ..ops.arguments import as_count
from ..ops.kinds import as_kind, kind_of
from .arrays import aligned
from .sampler import as_indices

Sample = TypeVar("Sample", covariant=True)


class Dataset(Generic[Sample]):
    """A base for your own. Give `__getitem__` for one sample, and `__len__`."""

    def __getitem__(self, index: Any) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__.")

    def __add__(self, other: Dataset[Sample]) -> ConcatDataset[Sample]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[Sample]):
    """A base for samples that come as a stream. Give `__iter__`."""

    def __iter__(self) -> Iterator[Sample]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__.")


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample `i` is the tuple of row `i` of each Tensor. Arrays do too, and are not copied."""

    _tensor_class: ClassVar[type[Tensor]] = Tensor  # Of the samples that it makes of arrays.

    def __init__(self, *tensors: Any) -> None:
        self.tensors, _ = aligned(tensors)

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        kind = kind_of([self, *self.tensors])
        return tuple([as_kind(tensor[index], kind) for tensor in self.tensors])

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset[Sample]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Dataset[Sample], indices: Any) -> None:
        as_indices(indices)
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> Sample:
        if isinstance(index, list):
            return self.dataset[as_indices(self.indices)[index].tolist()]
        # By position also in a pandas Series, and as Python's integers, which any data set takes.
        found = getattr(self.indices, "iloc", self.indices)[index]
        return self.dataset[found.tolist() if hasattr(found, "tolist") else found]

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset[Sample]):
    """Several data sets end to end, as `first + second` gives."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets or any(isinstance(x, IterableDataset) for x in self.datasets):
            raise ValueError("give one or more data sets, each with indices and a length.")
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, index: Any) -> Sample:
        position = range(len(self))[index]
        part = bisect.bisect_right(self.cumulative_sizes, position)
        sample: Sample = self.datasets[part][position - [0, *self.cumulative_sizes][part]]
        return sample

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


def random_split(
    dataset: Dataset[Sample], lengths: Sequence[float], generator: random.Stream | None = None
) -> list[Subset[Sample]]:
    """Random parts with no sample in common. `lengths` are counts, or fractions that add up to 1.

    Fractions are rounded down, and the samples left over go one each to the first parts.
    """
    count = len(dataset)  # type: ignore[arg-type]
    if math.isclose(sum(lengths), 1) and min(lengths) >= 0:
        sizes = [math.floor(count * share) for share in lengths]
        for part in range(count - sum(sizes)):
            sizes[part % len(sizes)] += 1
        if any(share and not size for share, size in zip(lengths, sizes, strict=True)):
            warn(f"the fractions {list(lengths)} of {count} samples leave a part empty.")
    elif sum(lengths) == count:
        sizes = [as_count("each length", length, least=0) for length in lengths]
    else:
        raise ValueError(
            f"the lengths {list(lengths)} must be counts that add up to the data set's {count}, or "
            "fractions that add up to 1."
        )
    order = random.generator(generator).permutation(count).tolist()
    bounds = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [Subset(dataset, order[start:stop]) for start, stop in bounds]


def tensors_behind(dataset: Any) -> tuple[Sequence[Any], Array | None] | None:
    """A TensorDataset's Tensors, and the rows that Subsets pick. None for code of the user's."""
    fetch = getattr(type(dataset), "__getitem__", None)
    if hasattr(dataset, "__getitems__"):
        return None
    if fetch is TensorDataset.__getitem__:
        return dataset.tensors, None
    if fetch is not Subset.__getitem__ or (found := tensors_behind(dataset.dataset)) is None:
        return None
    (tensors, rows), indices = found, as_indices(dataset.indices)
    return tensors, indices if rows is None else rows[indices]
