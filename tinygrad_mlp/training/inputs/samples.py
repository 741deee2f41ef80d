"""Arrays with a row for each sample, and the ways to go through them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...core.conversion import Array
from ...core.tensor import Tensor, wrap
from ...data.arrays import epoch_order
from ...data.sampler import as_weights
from ...nn.utils.rnn import PackedSequence
from ...ops.kinds import kind_of
from ...ops.labels import check_labels
from .checking import finite_array


class Layout(NamedTuple):
    """What a batch's arrays are: the model's inputs, then the target, then any weights."""

    inputs: int
    keywords: tuple[str, ...]  # Of the inputs, if they are passed by name.
    is_weighted: bool

    def caller(self, model: Callable[..., Any]) -> Callable[..., Any]:
        """`model` as a function of the inputs in order."""
        keywords = self.keywords
        return (lambda *x: model(**dict(zip(keywords, x, strict=True)))) if keywords else model


class Batch(NamedTuple):
    arrays: Sequence[Array]
    layout: Layout

    @property
    def inputs(self) -> Sequence[Array]:
        return self.arrays[: self.layout.inputs]

    @property
    def targets(self) -> Sequence[Array]:
        """What the loss gets after the output."""
        return self.arrays[self.layout.inputs :]

    @property
    def size(self) -> int:
        return len(self.arrays[self.layout.inputs])

    @property
    def is_aligned(self) -> bool:
        """Whether each input has a row for each target, as a graph's edges do not."""
        return all(array.shape[:1] == (self.size,) for array in self.arrays)

    def take(self, rows: Array | slice) -> Batch:
        return Batch([array[rows] for array in self.arrays], self.layout)

    def run(self, model: Callable[..., Any]) -> Any:
        return self.layout.caller(model)(*tensors_for(model, self.inputs))


class Samples(NamedTuple):
    """Some rows of the user's data. They are copied only as batches, since it may be a file."""

    data: Batch
    rows: Array
    batch_size: int
    shuffle: bool = False
    drop_last: bool = False

    @property
    def is_weighted(self) -> bool:
        return self.data.layout.is_weighted

    @property
    def per_epoch(self) -> int:
        full, rest = divmod(len(self.rows), self.batch_size)
        return full + (rest > 0 and not self.drop_last)

    def epoch(self) -> Samples:
        """The rows that an epoch trains on, in its order."""
        order = epoch_order(len(self.rows), self.batch_size, self.shuffle, self.drop_last)
        return Samples(self.data, self.rows[order], self.batch_size)

    def batches(self) -> Iterator[Batch]:
        """All rows in their order, for scores."""
        for start in range(0, len(self.rows), self.batch_size):
            yield self.data.take(self.rows[start : start + self.batch_size])


def tensors_for(model: object, arrays: Iterable[Array]) -> list[Tensor]:
    """The arrays as the model's kind of Tensor."""
    kind = kind_of([model])
    return [wrap(array, None, kind) for array in arrays]


def named_inputs(x: Any, are_several: bool) -> dict[str, Any]:
    """The inputs, by what errors call them."""
    if isinstance(x, PackedSequence):
        raise TypeError(
            "a PackedSequence has no row for each target. Give (x, lengths), and pack in forward."
        )
    if not are_several:
        return {"x": x}
    items = x.items() if isinstance(x, Mapping) else enumerate(x)
    return {f"x[{key!r}]": value for key, value in items}


def checked(x: Any, y: Any, weights: Any, are_several: bool, prefix: str = "") -> Batch:
    """The user's data as finite numbers. Only the inputs may differ from `y` in length."""
    given, keywords = named_inputs(x, are_several), tuple(x) if isinstance(x, Mapping) else ()
    if not given or not all(isinstance(key, str) for key in keywords):
        raise TypeError(f"a dict as {prefix}x must hold the arguments of forward, by their names.")
    layout = Layout(len(given), keywords, weights is not None)
    given |= {"y": y} if weights is None else {"y": y, "sample_weight": weights}
    check_labels(given.values(), prefix + " and ".join(given))
    batch = Batch([finite_array(value, prefix + name) for name, value in given.items()], layout)
    if (
        weights is not None
        and len(as_weights(batch.arrays[-1], f"{prefix}sample_weight")) != batch.size
    ):
        raise ValueError(
            f"{prefix}sample_weight has {len(batch.arrays[-1])} rows, but {prefix}y has "
            f"{batch.size}. Give one weight per row."
        )
    return batch
