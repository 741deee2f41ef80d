"""Telling apart the forms that `fit`'s data can take. What can be read as rows is rows."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ...data import DataLoader
from ...ops.arguments import as_count
from ...ops.trees import map_leaves
from .batches import Batches, is_sequence_of_arrays
from .samples import Batch, Samples, checked, named_inputs

Source = Samples | Batches


def training_and_validation(
    x: Any,
    y: Any,
    validation: Any,
    sample_weight: Any = None,
    *,
    batch_size: int | None = 32,
    shuffle: bool = True,
    drop_last: bool = False,
    epochs: int = 1,
    has_metrics: bool = False,
) -> tuple[Source, Source | None]:
    training: Source
    keys = (y, sample_weight) if _is_key(y) and _is_stream(x) else None
    if y is None and keys is None:
        raise TypeError(
            "y is missing. Give the targets, or give batches of (x, y) as x. For a data set, those "
            "are DataLoader(dataset, batch_size=32)."
        )
    if keys is None:
        data = _aligned(x, y, sample_weight, _are_several(x, y), "")
        size = data.size if batch_size is None else as_count("batch_size", batch_size)
        training = Samples(data, np.arange(data.size), size, shuffle, drop_last)
    elif (batch_size, shuffle, drop_last) != (32, True, False):
        raise ValueError(
            "x is in batches already. Give batch_size, shuffle and drop_last to its DataLoader."
        )
    elif not _is_key(sample_weight):
        raise TypeError(
            "x is in batches, so put the weights in them, and give their key or position: "
            "sample_weight=2 for batches of (x, y, weight)."
        )
    else:
        training = Batches(_repeatable(x, "x", epochs, has_metrics), *keys, "")

    if validation is None:
        return training, None
    if isinstance(validation, float | np.floating):
        return _hold_out(training, float(validation), takes_all=batch_size is None)
    if _is_pair(validation):
        return training, _paired(validation, training, x, y)
    if not _is_stream(validation):
        raise TypeError(
            "validation must be a pair (x, y), a triple (x, y, sample_weight), batches such as a "
            "DataLoader gives, or the share of rows to hold out."
        )
    batches = _repeatable(validation, "validation", epochs, is_scored=True)
    target, weights = keys or (None, None)
    return training, Batches(batches, target, weights, "validation ")


def _is_key(value: Any) -> bool:
    return value is None or type(value) in (str, int)


def _is_stream(x: Any) -> bool:
    """Whether it may give batches. A list of numbers or of arrays does not."""
    if isinstance(x, tuple | list):
        return bool(x) and _is_batch(x[0])
    return isinstance(x, Iterable) and not isinstance(x, Mapping | str) and not hasattr(x, "shape")


def _is_batch(item: Any) -> bool:
    if not isinstance(item, tuple | list):
        return isinstance(item, Mapping)
    ends = [*item[:1], *item[-1:]]
    return len(item) > 1 and all(isinstance(x, Mapping) or _length(x) is not None for x in ends)


def _length(x: Any) -> int | None:
    has_rows = isinstance(x, tuple | list) or bool(getattr(x, "ndim", False))
    return len(x) if has_rows else None


def _repeatable(batches: Any, name: str, epochs: int, is_scored: bool) -> Any:
    if isinstance(batches, Iterator) and epochs > 1:
        raise TypeError(
            f"{name} is a {type(batches).__name__}, which is used up after one of the {epochs} "
            "epochs. Give a DataLoader, a list, or an object whose __iter__ starts afresh."
        )
    if isinstance(batches, Iterator) and is_scored:  # Copied, since it may refill its arrays.
        return [map_leaves(lambda x: x.copy() if type(x) is np.ndarray else x, b) for b in batches]
    return batches


def _are_several(x: Any, y: Any) -> bool:
    """Whether `x` holds several inputs. A tuple does unless it stacks into y's rows."""
    if not isinstance(x, tuple) or not x:
        return isinstance(x, Mapping)
    count = _length(y)
    all_fit = count is not None and all(_length(each) == count for each in x)
    if len(x) != count:
        return all_fit or is_sequence_of_arrays(x)
    return all_fit and not _are_alike(x)


def _are_alike(rows: Any) -> bool:
    """Whether they would stack into one array."""
    try:
        return len({row.shape if hasattr(row, "shape") else np.shape(row) for row in rows}) == 1
    except ValueError:  # One of them is ragged itself.
        return False


def _aligned(x: Any, y: Any, weights: Any, are_several: bool, prefix: str) -> Batch:
    if isinstance(x, DataLoader):
        raise TypeError(f"{prefix}x is a DataLoader, so put the targets in its batches, not in y.")
    data = checked(x, y, weights, are_several, prefix)
    for name, array in zip(named_inputs(x, are_several), data.inputs, strict=True):
        if len(array) != data.size:
            is_list = isinstance(x, list) and _length(x[0]) == data.size
            raise ValueError(
                f"{prefix}{name} has {len(array)} rows, but {prefix}y has {data.size}. Give one "
                "target per row." + " Several inputs go in a tuple, not a list." * is_list
            )
    if weights is not None and not data.arrays[-1].any():
        raise ValueError(f"{prefix}sample_weight is 0 for every row, so no row would count.")
    return data


def _hold_out(samples: Source, share: float, takes_all: bool) -> tuple[Samples, Samples]:
    if not isinstance(samples, Samples):
        raise TypeError(
            "a share cannot be held out of batches. Split the data set with random_split, and give "
            "a second DataLoader as validation."
        )
    count = len(samples.rows)
    if not 0 < share < 1 or not 0 < (size := round(count * share)) < count:
        raise ValueError(
            f"validation={share} leaves none of the {count} rows for one of the parts."
        )
    # The same rows at every call, so that training on never learns from rows once held out.
    order = np.random.default_rng(0).permutation(count)
    kept, held_out = np.sort(order[size:]), np.sort(order[:size])
    samples = samples._replace(batch_size=len(kept)) if takes_all else samples
    return samples._replace(rows=kept), samples._replace(rows=held_out)


def _is_pair(validation: Any) -> bool:
    """Whether it is (x, y) or (x, y, weights), and not a list of two or three batches."""
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        return False
    if not all(map(_is_batch, validation)):
        return True
    is_tuple, y = isinstance(validation, tuple), validation[1]
    if is_tuple and (isinstance(y, Mapping) or (len(y) <= 3 and is_sequence_of_arrays(y))):
        raise ValueError(
            "validation could be batches or the pair (x, y). Put batches in a list, or give the "
            "pair's y as one array."
        )
    return is_tuple


def _paired(validation: Any, training: Source, x: Any, y: Any) -> Samples:
    other_x, other_y = validation[:2]
    weights = validation[2] if len(validation) == 3 else None
    if isinstance(training, Batches):
        data = _aligned(other_x, other_y, weights, _are_several(other_x, other_y), "validation ")
        return Samples(data, np.arange(data.size), getattr(x, "batch_size", None) or 32)
    are_several = _are_several(x, y)
    own = named_inputs(x, are_several) | {"y": y}
    has_parts = are_several and isinstance(other_x, Mapping | tuple | list)
    others = named_inputs(other_x, has_parts or isinstance(other_x, Mapping)) | {"y": other_y}
    if own.keys() != others.keys():
        raise ValueError(f"validation must have the parts {list(own)}, but has {list(others)}.")
    for name, table in own.items():
        columns = [list(t.columns) for t in (table, others[name]) if hasattr(t, "columns")]
        if len(columns) == 2 and columns[0] != columns[1]:
            raise ValueError(
                f"validation {name} has the columns {columns[1]}, but {name} has {columns[0]}. "
                "Select the same columns, in the same order."
            )
    if isinstance(x, Mapping):
        other_x = {key: other_x[key] for key in x}
    data = _aligned(other_x, other_y, weights, are_several, "validation ")
    return Samples(data, np.arange(data.size), training.batch_size)
