"""Making one batch of several samples."""

import copy
from collections import UserDict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..core.conversion import as_numbers, value_of
from ..core.tensor import Tensor, wrap
from ..ops.kinds import as_kind, kind_of
from ..ops.trees import map_leaves

_NUMBERS = (int, float, complex, np.number, np.bool_)


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first axis, into Tensors.

    Dicts and named tuples keep their form, other tuples and lists give a list, and text stays text.

    >>> x, y = default_collate([(np.zeros(3), 0), (np.ones(3), 1)])
    >>> x.shape, y.tolist()
    ((2, 3), [0, 1])
    """
    return collate(batch, Tensor)


def collate(batch: Sequence[Any], kind: type[Tensor]) -> Any:
    """`default_collate`, which makes Tensors of this kind from numbers and arrays."""
    if not len(batch):
        raise ValueError("a batch needs at least one sample.")
    first = batch[0]
    if isinstance(first, str | bytes):
        return batch
    is_array = hasattr(first, "__array__") and not isinstance(first, tuple)
    if is_array or isinstance(first, _NUMBERS):
        return _stacked(batch, kind_of(batch) if kind is Tensor else kind)
    if isinstance(first, Mapping):
        _check_alike([set(sample) for sample in batch], "the keys")
        # A copy keeps the type. Of other mappings, a copy may share its items with the sample.
        result = copy.copy(first) if isinstance(first, dict | UserDict) else {}
        result.update({key: collate([sample[key] for sample in batch], kind) for key in first})
        return result
    if isinstance(first, Sequence):
        _check_alike([len(sample) for sample in batch], "the length")
        columns = [collate(column, kind) for column in zip(*batch, strict=True)]
        return type(first)(*columns) if hasattr(first, "_fields") else columns
    raise TypeError(
        "a sample must be made of Tensors, arrays, numbers and text, in tuples, lists or dicts, "
        f"but one holds a {type(first).__name__}. Convert it in __getitem__, or give a collate_fn."
    )


def convert(sample: Any, kind: type[Tensor] = Tensor) -> Any:
    """A sample that is not batched, with its arrays as Tensors."""

    def converted(x: Any) -> Any:
        is_numeric = isinstance(x, np.ndarray | np.generic | Tensor) and x.dtype.kind in "biufc"
        return as_kind(x, kind_of([x]) if kind is Tensor else kind) if is_numeric else x

    return map_leaves(converted, sample)


def _stacked(samples: Sequence[Any], kind: type[Tensor]) -> Any:
    if all(isinstance(sample, _NUMBERS) for sample in samples):
        return wrap(as_numbers(np.array(samples), complex), None, kind)
    arrays = [as_numbers(value_of(sample), complex) for sample in samples]
    _check_alike([array.shape for array in arrays], "the shape")
    if any(isinstance(sample, Tensor) and sample.is_recorded for sample in samples):
        return as_kind(np.stack(samples), kind)
    return wrap(np.stack(arrays), None, kind)


def _check_alike(found: list[Any], what: str) -> None:
    if found.count(found[0]) < len(found):
        other = next(i for i, each in enumerate(found) if each != found[0])
        raise ValueError(
            f"sample {other} of a batch has {what} {found[other]}, but sample 0 has {found[0]}. "
            "Make the samples alike, or give a collate_fn that pads them."
        )
