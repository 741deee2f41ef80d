"""The loader, which makes a data set's samples into batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, Generic, NamedTuple

from ..core.conversion import Array, value_of
from ..core.tensor import Tensor, wrap
from ..ops.arguments import as_count
from ..ops.kinds import as_kind, kind_of
from ..ops.random import Stream, checked_generator
from .collation import convert, default_collate
from .dataset import IterableDataset, Sample, tensors_behind
from .sampler import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    as_indices,
    whole_epoch,
)

_FIXED = ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last")


class DataLoader(Generic[Sample]):
    """Each loop over it is one epoch of batches, and its length is their number.

    - `dataset`: anything with indices and a length, or an `IterableDataset`.
    - `batch_size`: None gives the samples one by one, with no batch axis.
    - `shuffle`, `generator`: a new order each epoch, and the stream that it is drawn from.
    - `sampler`: the indices of an epoch. `batch_sampler`: a list of them for each batch.
    - `collate_fn`: makes a batch of a list of samples. By default it is `default_collate`.
    - `drop_last`: leave out a smaller last batch.

    The other options are about worker processes and devices. They change nothing, since batches
    are made in this process.

    >>> from tinygrad_mlp.data import TensorDataset
    >>> for x, y in DataLoader(TensorDataset([[0], [1], [2]], [5, 6, 7]), batch_size=2):
    ...     print(x.shape, y.tolist())
    (2, 1) [5, 6]
    (1, 1) [7]
    """

    _tensor_class: ClassVar[type[Tensor]] = Tensor  # Of the batches that it makes of arrays.
    _default_collate = staticmethod(default_collate)

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: Any = None,
        generator: Stream | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        _check_options(dataset, batch_size, bool(shuffle), sampler, batch_sampler, drop_last)
        if collate_fn is not None and not callable(collate_fn):
            raise TypeError(f"collate_fn must be a function of the samples, not {collate_fn!r}.")
        self.generator = checked_generator(generator)
        self.num_workers, self.pin_memory = as_count("num_workers", num_workers, 0), pin_memory
        if isinstance(dataset, IterableDataset):
            sampler = dataset  # It stands for its own indices, so that it is batched as they are.
        elif shuffle:
            sampler = RandomSampler(dataset, generator=generator)
        elif sampler is None:
            sampler = SequentialSampler(dataset)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        default: Any = partial(convert, kind=self._tensor_class)
        if batch_sampler is not None:
            default = self._default_collate
        self.collate_fn: Callable[[Any], Any] = default if collate_fn is None else collate_fn

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and "collate_fn" in vars(self):
            raise ValueError(f"a DataLoader's {name} cannot be changed. Make a new DataLoader.")
        super().__setattr__(name, value)

    def __len__(self) -> int:
        return len(self.sampler if self.batch_sampler is None else self.batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        dataset, batches, collate = self.dataset, self.batch_sampler, self.collate_fn
        if isinstance(dataset, IterableDataset):
            return map(collate, dataset if batches is None else batches)
        if batches is None:
            return (collate(dataset[index]) for index in self.sampler)
        if (epoch := _whole_epoch(self)) is not None:
            return epoch.batches()
        if collate is self._default_collate and (found := tensors_behind(dataset)) is not None:
            tensors, picked = found
            indices = map(as_indices, map(list, batches))
            return (
                _rows(tensors, x if picked is None else picked[x], self._tensor_class)
                for x in indices
            )
        if hasattr(dataset, "__getitems__"):
            return (collate(dataset.__getitems__(batch)) for batch in batches)
        return (collate([dataset[index] for index in batch]) for batch in batches)


def get_worker_info() -> None:
    """Always None, which says that this is the main process."""


class Epoch(NamedTuple):
    """Batches that are each the next `batch_size` of the rows, taken from every Tensor."""

    tensors: Sequence[Any]
    rows: Array
    batch_size: int
    kind: type[Tensor]

    def batches(self) -> Iterator[list[Tensor]]:
        tensors, rows, size, kind = self
        return (_rows(tensors, rows[i : i + size], kind) for i in range(0, len(rows), size))


def plain_epoch(loader: Any) -> Epoch | None:
    """Draw the epoch that a loop over `loader` would. None if that runs code of the user's."""
    is_plain = getattr(type(loader), "__iter__", None) is DataLoader.__iter__
    return _whole_epoch(loader) if is_plain else None


def generators_of(loader: Any) -> list[Stream]:
    """The streams of their own that a loader and its samplers draw from."""
    batches = getattr(loader, "batch_sampler", None)
    holders = [loader, batches, *[getattr(each, "sampler", None) for each in (loader, batches)]]
    found = [getattr(holder, "generator", None) for holder in holders]
    return list(dict.fromkeys(each for each in found if isinstance(each, Stream)))


def _whole_epoch(loader: DataLoader[Any]) -> Epoch | None:
    is_default = loader.collate_fn is loader._default_collate  # noqa: SLF001
    found = tensors_behind(loader.dataset) if is_default else None
    if found is None or (drawn := whole_epoch(loader.batch_sampler)) is None:
        return None
    (tensors, picked), (order, size) = found, drawn
    return Epoch(tensors, order if picked is None else picked[order], size, loader._tensor_class)


def _rows(tensors: Sequence[Any], rows: Array, kind: type[Tensor]) -> list[Tensor]:
    kind = kind_of(tensors) if kind is Tensor else kind
    return [
        as_kind(x[rows], kind)
        if isinstance(x, Tensor) and x.requires_grad
        else wrap(value_of(x)[rows], None, kind)
        for x in tensors
    ]


def _check_options(
    dataset: Any, size: int | None, shuffle: bool, sampler: Any, batches: Any, drop_last: bool
) -> None:
    sets_order = shuffle or sampler is not None
    if isinstance(dataset, IterableDataset):
        if sets_order or batches is not None:
            raise ValueError(
                "an IterableDataset sets its own order, so leave out shuffle, sampler and "
                "batch_sampler. Shuffle in its __iter__."
            )
    elif not hasattr(dataset, "__getitem__"):
        raise TypeError(
            f"a data set needs __getitem__ and __len__, and a {type(dataset).__name__} lacks them. "
            "Make a list of it, or subclass IterableDataset."
        )
    if shuffle and sampler is not None:
        raise ValueError("a sampler sets the order, so leave out shuffle.")
    if batches is not None and (sets_order or size != 1 or drop_last):
        raise ValueError(
            "a batch_sampler sets the batches, so leave out batch_size, shuffle, sampler and "
            "drop_last."
        )
    if size is None and drop_last:
        raise ValueError("batch_size=None makes no batches, so leave out drop_last.")
