"""Batches from a loader or another iterable, checked as they come."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...core.conversion import value_of
from ...core.tensor import Tensor
from ...data.dataloader import Epoch, generators_of, plain_epoch
from ...ops.random import Stream, drawing_from, stream
from ...ops.trees import leaves
from .samples import Batch, Samples, checked

Key = str | int


class Batches:
    """`target` and `weights` are the keys or positions of those parts in each batch."""

    def __init__(
        self, given: Iterable[Any], target: Key | None, weights: Key | None, prefix: str
    ) -> None:
        self._given, self._target, self._weights, self._prefix = given, target, weights, prefix
        self.is_weighted = weights is not None
        self.generators = generators_of(given)
        self.per_epoch: int | None = None
        with contextlib.suppress(TypeError):  # A stream has no length.
            self.per_epoch = len(given)  # type: ignore[arg-type]
        # The arrays behind a plain loader, and those as one batch if they pass the checks.
        self._whole: tuple[Sequence[Any], Batch | None] = ((), None)

    def epoch(self) -> Samples | Iterator[Batch]:
        """One pass. That of a plain loader comes as rows of its arrays, which is quicker."""
        epoch = plain_epoch(self._given)
        if epoch is None:
            return self._checked(iter(self._given))
        data = self._as_one_batch(epoch)
        # Machine code would not check the rows.
        if data and len(epoch.rows) and epoch.rows.min() >= 0 and epoch.rows.max() < data.size:
            return Samples(data, epoch.rows, epoch.batch_size)
        return self._checked(epoch.batches())

    def _as_one_batch(self, epoch: Epoch) -> Batch | None:
        """None if a row is at fault that may be in no batch, as outside a Subset."""
        arrays, (known, data) = [*map(value_of, epoch.tensors)], self._whole
        if [*map(id, arrays)] != [*map(id, known)]:
            try:
                data = self._read(epoch.tensors)
            except ValueError as error:
                if len(np.unique(epoch.rows)) == len(arrays[0]):
                    raise ValueError(f"in the {self._prefix}data set, {error}") from None
                data = None
            self._whole = arrays, data
        return data if data and data.is_aligned else None

    def _checked(self, given: Iterator[Any]) -> Iterator[Batch]:
        number = 0
        for number, each in enumerate(given, 1):
            try:
                batch = self._read(each)
            except (TypeError, ValueError) as error:
                raise type(error)(f"in {self._prefix}batch {number}, {error}") from None
            # The iterable may refill its arrays for the next batch. A plain Tensor's never changes.
            safe = {id(value_of(x)) for x in leaves(each) if type(x) is Tensor}
            yield Batch([x if id(x) in safe else x.copy() for x in batch.arrays], batch.layout)
        if not number:
            raise ValueError(
                f"{self._prefix or 'x '}gave no batches. It must start afresh at each loop over "
                "it, and with drop_last it needs at least batch_size rows."
            )

    def _read(self, given: Any) -> Batch:
        parts = _parts(given)
        weights = None if self._weights is None else _pop(parts, self._weights, given)
        if self._target is None and isinstance(given, Mapping):
            raise TypeError(
                f"which of the keys {list(given)} is the target? Name it as y, as in "
                'tg.fit(model, loader, "labels", ...), or give batches of (inputs, target).'
            )
        if len(parts) < 2:
            raise ValueError("there must be inputs and a target. For an autoencoder, give (x, x).")
        y = _pop(parts, max(parts) if self._target is None else self._target, given)
        x = parts if isinstance(given, Mapping) else [*parts.values()]
        are_several = True
        if isinstance(x, list) and len(x) == 1:
            x, are_several = x[0], isinstance(x[0], Mapping) or is_sequence_of_arrays(x[0])
        if any(isinstance(each, Tensor) and each.requires_grad for each in leaves([x, y, weights])):
            raise ValueError(
                "a Tensor requires a gradient, which fit would not pass on. Compute it inside the "
                "model, or call .detach() on it."
            )
        return checked(x, y, weights, are_several)

    def batches(self) -> Iterator[Batch]:
        """A pass for scores. It moves no random stream, and so has no effect on the training."""
        states = [each.generator().bit_generator.state for each in self.generators]
        own_stream = Stream(stream.get())
        try:
            with drawing_from(own_stream):
                epoch = self.epoch()
            batches = epoch.batches() if isinstance(epoch, Samples) else epoch
            while True:
                with drawing_from(own_stream):
                    batch = next(batches, None)
                if batch is None:
                    return
                yield batch
        finally:
            for each, state in zip(self.generators, states, strict=True):
                each.generator().bit_generator.state = state


def _parts(batch: Any) -> dict[Any, Any]:
    if not isinstance(batch, Mapping | tuple | list):
        raise TypeError(
            f"there is a {type(batch).__name__} in place of (x, y), (x1, x2, ..., y) or a dict. "
            "Give such batches, or give the targets as y."
        )
    return dict(batch) if isinstance(batch, Mapping) else dict(enumerate(batch))


def _pop(parts: dict[Any, Any], key: Key, batch: Any) -> Any:
    is_from_end = not isinstance(batch, Mapping) and isinstance(key, int) and key < 0
    found = len(batch) + int(key) if is_from_end else key
    if found not in parts:
        raise ValueError(f"there is no part {key!r} among {list(parts)} for y or sample_weight.")
    return parts.pop(found)


def is_sequence_of_arrays(x: Any) -> bool:
    """Whether it is a tuple or list of arrays, Tensors or pandas objects, each with rows."""
    return isinstance(x, tuple | list) and bool(x) and all(getattr(each, "ndim", 0) for each in x)
