"""pandas pairs elements by label, and Tensors by position. Where that matters, we raise."""

import contextlib
import itertools
import sys
from collections.abc import Iterable
from typing import Any


def is_labelled(value: Any) -> bool:
    pandas = sys.modules.get("pandas")  # Whoever has such an object has imported it.
    return pandas is not None and issubclass(type(value), pandas.Series | pandas.DataFrame)


def check_labels(values: Iterable[Any], what: str, columns: bool = False) -> None:
    """Refuse pandas objects among `values` whose rows, or also `columns`, are labelled unalike."""
    if "pandas" not in sys.modules:
        return
    for a, b in itertools.combinations(filter(is_labelled, values), 2):
        for first, second in zip(a.axes, b.axes if columns else b.axes[:1], strict=False):
            if not first.equals(second) and _disagree(first, second):
                raise ValueError(
                    f"{what} have the pandas labels {_start(first)} and {_start(second)}, but "
                    "would be matched by position. Align them first, as in y.loc[x.index], or pass "
                    ".to_numpy() if position is meant."
                )


def _are_positions(labels: Any) -> bool:
    return bool(labels.equals(sys.modules["pandas"].RangeIndex(len(labels))))


def _disagree(first: Any, second: Any) -> bool:
    """Whether unequal labels name some of the same things, in other places."""
    if len(first) != len(second) or first.nlevels != second.nlevels:
        return False
    if first.nlevels > 1 and len({*first.names, *second.names} - {None}) == first.nlevels:
        with contextlib.suppress(KeyError):
            second = second.reorder_levels(first.names)
    shared = first.isin(second)
    # As objects, since `equals` tells a nullable dtype from a plain one.
    if not shared.any() or first[shared].astype(object).equals(second[shared].astype(object)):
        return False
    if _are_positions(first) or _are_positions(second):  # As after reset_index: not real labels.
        return bool(shared.all() and second.isin(first).all())
    return True


def _start(labels: Any) -> str:
    return f"[{', '.join(map(str, labels[:4]))}{', ...' * (len(labels) > 4)}]"


def could_be_a_label(entry: Any) -> bool:
    """Whether pandas would read the first entry of an index as labels, and not as positions."""
    return type(entry) is int or getattr(getattr(entry, "dtype", None), "kind", None) in ("i", "u")


def check_indexing(value: Any) -> None:
    """Raise if `value[0]`, which a function has read from an array in its place, meant a label."""
    if not is_labelled(value):
        return
    keys = value.axes[-1]  # What `value[key]` looks up: a Series' rows, or a DataFrame's columns.
    if keys.dtype.kind in "iuf" and not (value.ndim == 1 and _are_positions(keys)):
        meaning = "the element with that label" if value.ndim == 1 else "a column"
        raise ValueError(
            f"the function gets this {type(value).__name__} without its labels {_start(keys)}, so "
            f"x[i] is position i along the first axis, and not {meaning} as in pandas. Pass "
            ".to_numpy(), and index by position."
        )
