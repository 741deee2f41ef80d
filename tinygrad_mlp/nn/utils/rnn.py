"""Batches of sequences that differ in length."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ...core.tensor import Tensor
from ...ops.arguments import as_count
from ...ops.kinds import as_tensor, kind_of
from ...ops.pytorch.shapes import stack
from .._arguments import as_integers, check_choice

__all__ = [
    "PackedSequence",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class _PackedFields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_PackedFields):
    """Sequences without padding. `data` holds step 0 of each, then step 1, and so on.

    Step t has `batch_sizes[t]` rows, the longest sequence first. `sorted_indices` lists the
    sequences in that order, and `unsorted_indices` is its inverse. None means already in order.
    """

    __slots__ = ()

    def __new__(
        cls, data: Any, batch_sizes: Any, sorted_indices: Any = None, unsorted_indices: Any = None
    ) -> Self:
        if unsorted_indices is None and sorted_indices is not None:
            unsorted_indices = np.argsort(sorted_indices)
        fields, kind = (data, batch_sizes, sorted_indices, unsorted_indices), kind_of([data])
        return cls._make(None if x is None else as_tensor(x, kind) for x in fields)

    def to(self, *args: Any, **options: Any) -> Self:
        """The same sequences, with `Tensor.to` applied to the data."""
        return self._replace(data=self.data.to(*args, **options))

    def float(self) -> Self:
        return self.to(np.float32)

    def double(self) -> Self:
        return self.to(np.float64)


def pad_sequence(
    sequences: Iterable[ArrayLike],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: Literal["right", "left"] = "right",
) -> Tensor:
    """N sequences of shape (length, ...) as one Tensor (longest, N, ...), or with N first."""
    tensors = list(map(as_tensor, sequences))
    if len({x.shape[1:] for x in tensors}) != 1 or not all(x.ndim for x in tensors):
        raise ValueError(
            "pad_sequence needs one or more sequences that differ only in length, but got shapes "
            f"{[x.shape for x in tensors]}."
        )
    check_choice("padding_side", padding_side, ("right", "left"))
    longest, padded = max(map(len, tensors)), []
    for x in tensors:
        filler = np.full((longest - len(x), *x.shape[1:]), padding_value, x.dtype)
        padded.append(np.concatenate([x, filler] if padding_side == "right" else [filler, x]))
    return stack(padded, 0 if batch_first else 1)


def unpad_sequence(
    padded_sequences: ArrayLike, lengths: ArrayLike, batch_first: bool = False
) -> list[Tensor]:
    """The sequences of a batch (L, N, ...), or with N first, each cut to its length."""
    x, counts = _batch_and_lengths("unpad_sequence", padded_sequences, lengths, batch_first)
    return [x[:, i][np.arange(len(x)) < counts[i]] for i in range(len(counts))]


def pack_padded_sequence(
    input: ArrayLike, lengths: ArrayLike, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """The first `lengths[i]` steps of each sequence i in a batch (L, N, ...), or with N first.

    With `enforce_sorted`, the sequences must come in order, the longest first.
    """
    x, counts = _batch_and_lengths("packing", input, lengths, batch_first)
    if not len(counts) or (counts == 0).any():
        raise ValueError("packing needs sequences of at least one step. Leave out the empty ones.")
    if enforce_sorted and (counts[1:] > counts[:-1]).any():
        raise ValueError(
            f"the longest sequences must come first, but the lengths are {counts}. "
            "Pass enforce_sorted=False."
        )
    sizes = (np.arange(len(x))[:, None] < counts).sum(1)
    order = None if enforce_sorted else np.argsort(-counts, kind="stable")
    return pack_like(x, PackedSequence(x, sizes[sizes > 0], order))


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """A batch (L, N, ...), or with N first, and its lengths, in the order from before packing.

    L is `total_length`, or by default the longest length.
    """
    if not isinstance(sequence, PackedSequence):
        raise TypeError(
            f"expected a PackedSequence, not {type(sequence).__name__}. For new data, write "
            "PackedSequence(data, *packed[1:])."
        )
    data, (sizes, ranks) = sequence.data, _layout(sequence)
    if not data.ndim or len(data) != sizes.sum() or (sizes[1:] > sizes[:-1]).any():
        raise ValueError(
            f"batch_sizes must not increase, and must add up to the rows of data, but got {sizes} "
            f"and data of shape {data.shape}. Use pack_padded_sequence, and keep all of its rows."
        )
    if total_length is not None:
        extra = as_count("total_length", total_length, len(sizes)) - len(sizes)
        sizes = np.concatenate([sizes, np.zeros(extra, sizes.dtype)])
    is_real, starts = ranks < sizes[:, None], np.cumsum(sizes) - sizes
    rows = np.where(is_real, starts[:, None] + ranks, len(data))
    filler = np.full((1, *data.shape[1:]), padding_value, data.dtype)
    padded: Any = np.concatenate([data, filler])[rows.T if batch_first else rows]
    return padded, as_tensor(is_real.sum(0), kind_of([data]))


def pack_sequence(sequences: Iterable[ArrayLike], enforce_sorted: bool = True) -> PackedSequence:
    """Sequences of shape (length, ...), packed as by `pack_padded_sequence`."""
    tensors = list(map(as_tensor, sequences))
    padded = pad_sequence(tensors)
    return pack_padded_sequence(padded, list(map(len, tensors)), enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The sequences, in the order from before packing."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))


def pack_like(padded: Tensor, packed: PackedSequence) -> PackedSequence:
    """A batch (L, N, ...), packed in the layout of `packed`, whose own data is not read."""
    sizes, ranks = _layout(packed)
    steps, places = np.nonzero(np.arange(len(ranks)) < sizes[:, None])
    columns = places if packed.sorted_indices is None else packed.sorted_indices[places]
    return packed._replace(data=padded[steps, columns])


def _layout(packed: PackedSequence) -> tuple[Any, Any]:
    """The number of rows at each step, and each sequence's place among those rows."""
    sizes = as_integers("PackedSequence", "batch_sizes", packed.batch_sizes)
    if packed.unsorted_indices is None:
        return sizes, np.arange(int(sizes[0]))
    return sizes, as_integers("PackedSequence", "unsorted_indices", packed.unsorted_indices)


def _batch_and_lengths(
    caller: str, batch: ArrayLike, lengths: ArrayLike, batch_first: bool
) -> tuple[Tensor, Any]:
    """The batch with time as its first axis, and its lengths as an array, both checked."""
    x, counts = as_tensor(batch), as_integers(caller, "lengths", lengths)
    if x.ndim < 2 or counts.shape != (x.shape[0 if batch_first else 1],):
        raise ValueError(
            f"{caller} needs a batch ({'N, L' if batch_first else 'L, N'}, ...) and N lengths, but "
            f"got shapes {x.shape} and {counts.shape}. Check batch_first."
        )
    x = x.swapaxes(0, 1) if batch_first else x
    if ((counts < 0) | (counts > len(x))).any():
        raise ValueError(
            f"the lengths {counts} do not fit a batch of {len(x)} steps. Count each sequence's "
            "steps after any cropping, and check batch_first."
        )
    return x, counts
