"""`vmap` itself: which axes are mapped, and the loop for a function that cannot be batched."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...core.conversion import Mapped, value_of
from ...core.errors import warn
from ...core.tensor import Tensor
from ...ops.kinds import as_kind, as_tensor, kind_of
from ...ops.labels import check_labels
from ...ops.random import drawing_from
from ...ops.slots import writable
from ...ops.trees import leaves, map_leaves, rebuild
from ...ops.updates import replacing_scalars
from ..nesting import closed, opened, wraps
from .array import Failure
from .graph import Scope
from .randomness import Draws, ReplayedStream

Axes = Any
"""An integer, None, or a nesting of them that goes as deep as it needs to."""


def vmap(f: Callable[..., Any], in_axes: Axes = 0, out_axes: Axes = 0) -> Callable[..., Any]:
    """`f`, which takes one example, applied to each along an axis, with the results stacked.

    `in_axes` has the axis for all arguments, or a tuple with one for each, or None for one that
    every example gets whole. Keyword arguments are mapped along axis 0. `out_axes` says where that
    axis goes in each result, or is None for a result that is the same for all. Both may be
    nested like the arguments and results. An update of a mapped argument stays inside `f`.

    >>> vmap(np.dot, in_axes=(0, None))(np.array([[1, 2], [3, 4]]), np.array([10, 1]))
    array([12, 34])
    """

    @wraps(f, "vmap")
    def mapped(*args: Any, **kwargs: Any) -> Any:
        given = tuple(in_axes) if isinstance(in_axes, list) else in_axes
        arguments = opened((args, kwargs))
        axes = _axes_of((given, 0), arguments, "in_axes")
        everything = leaves(arguments)
        pairs = [(x, axis) for x, axis in zip(everything, axes, strict=True) if axis is not None]
        check_labels([x for x, axis in pairs if axis == 0], "two mapped arguments")
        kind = kind_of([f, *everything])
        batches = [as_kind(_axis_first(x, axis), kind) for x, axis in pairs]
        _check_sizes(pairs, batches)

        def on_example(*examples: Tensor) -> Any:
            remaining = iter(examples)
            pairs = zip(everything, axes, strict=True)
            own = [_protected(x) if axis is None else next(remaining) for x, axis in pairs]
            own_args, own_kwargs = closed(rebuild(arguments, own))
            result = f(*own_args, **own_kwargs)
            if result is None:
                raise TypeError("the mapped function returned None. Return its results.")
            return opened(result)

        result, failure = map_examples(on_example, batches)
        if failure is not None and failure.is_users:
            warn(
                f"tg.vmap loops over the examples, which is slow, because at\n  {failure.line}\n"
                f"the function {failure.reason}."
            )
        outputs = list(map(_placed, leaves(result), _axes_of(out_axes, result, "out_axes")))
        gives_tensors = any(isinstance(x, Tensor) for x in everything) or any(
            x.is_recorded or isinstance(value_of(x), Mapped) for x in outputs if _is_numbers(x)
        )
        if not gives_tensors:
            outputs = [writable(x) if _is_numbers(x) else x for x in outputs]
        elif kind is not Tensor:  # A result may be a constant, or come from plain Tensors alone.
            outputs = [as_kind(x, kind) if _is_numbers(x) else x for x in outputs]
        return closed(rebuild(result, outputs))

    return mapped


def map_examples(f: Callable[..., Any], batches: Sequence[Tensor]) -> tuple[Any, Failure | None]:
    """`f` on each example along axis 0, with Tensors for results. And why it looped, if it did."""
    scope = Scope(len(batches[0]))
    failures, known = scope.level.failures, len(scope.level.failures)
    result = None
    try:
        with scope.running():
            result = f(*map(scope.enter, batches))
        result = map_leaves(lambda x: scope.leave(x) if _is_numbers(x) else x, result)
    except Exception:
        if len(failures) == known:
            raise
    finally:
        has_leaked, draws, scope.draws = scope.outside.restore(), scope.draws, []

    if any(failure.level is not scope.level for failure in failures[known:]):
        raise failures[-1].level.needs_loop(failures[known].reason)  # For an outer call to handle.
    if len(failures) > known:
        failure = failures[known]
        del failures[known:]
        return _looped(f, batches, draws), failure
    if has_leaked:
        raise RuntimeError(
            "the mapped function writes into a Tensor that outlives it, which cannot hold a value "
            "for each example. Return the value instead. Put batch norm in eval mode, and use "
            "tg.grad in place of backward()."
        )
    return result, None


def _is_numbers(leaf: Any) -> bool:
    """Of a result. Any other leaf, such as a note, is taken to be the same for all examples."""
    return not (leaf is None or isinstance(leaf, str) or callable(leaf))


def _protected(x: Any) -> Any:
    """An array that all examples share, which none may write to."""
    return np.broadcast_to(x, x.shape) if type(x) is np.ndarray else x


def _looped(f: Callable[..., Any], batches: Sequence[Tensor], draws: Draws) -> Any:
    results = []
    for number in range(len(batches[0])):
        with drawing_from(ReplayedStream(draws, number)), replacing_scalars():
            result = f(*[x[number, ...].clone() for x in batches])
        results.append(map_leaves(lambda x: as_tensor(x).clone() if _is_numbers(x) else x, result))
    shapes = [map_leaves(lambda x: str(np.shape(x)), result) for result in results]
    for number, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise ValueError(
                f"the mapped function gives shape {shapes[0]} for example 0, but {shape} for "
                f"example {number}, so they cannot be stacked. Pad them, or use np.where."
            )
    if not results:
        raise ValueError("there are no examples, and this function needs one to find its shapes.")
    columns = zip(*map(leaves, results), strict=True)
    stacked = [np.stack(x) if _is_numbers(x[0]) else x[0] for x in columns]
    return rebuild(results[0], stacked)


def _axes_of(axes: Axes, tree: Any, name: str) -> list[int | None]:
    """One for each leaf."""
    if axes is None or isinstance(axes, int | np.integer):
        return [None if leaf is None or axes is None else int(axes) for leaf in leaves(tree)]
    if dataclasses.is_dataclass(axes):
        axes = {field.name: getattr(axes, field.name) for field in dataclasses.fields(axes)}
    if isinstance(axes, dict) and isinstance(tree, dict) and axes.keys() >= tree.keys():
        return [x for key in tree for x in _axes_of(axes[key], tree[key], name)]
    if isinstance(axes, list | tuple) and isinstance(tree, list | tuple) and len(axes) == len(tree):
        return [x for pair in zip(axes, tree, strict=True) for x in _axes_of(*pair, name)]
    raise ValueError(
        f"{name} has {axes!r} where the values have {map_leaves(np.shape, tree)}. Give an integer "
        "or None, or one of those for each."
    )


def _axis_first(x: Any, axis: int) -> Tensor:
    if isinstance(x, str) or callable(x) or not -np.ndim(x) <= axis < np.ndim(x):
        raise ValueError(
            f"a {type(x).__name__} of shape {np.shape(x)} has no axis {axis} to map. Give None for "
            "it in in_axes. A list counts as a nesting of its items, so make it an array."
        )
    batch: Any = as_tensor(x)
    return as_tensor(batch if axis % batch.ndim == 0 else np.moveaxis(batch, axis, 0).copy())


def _check_sizes(pairs: list[tuple[Any, int]], batches: list[Tensor]) -> None:
    if not batches:
        raise ValueError("no argument is mapped. Give an integer for one of them in in_axes.")
    if any(len(batch) != len(batches[0]) for batch in batches):
        found = ", ".join(f"axis {axis} of {np.shape(x)}" for x, axis in pairs)
        raise ValueError(
            f"the mapped axes must have one length, but they are {found}. Give None in in_axes for "
            "an argument that every example gets whole."
        )


def _placed(batch: Any, axis: int | None) -> Any:
    if not _is_numbers(batch):
        return batch
    if axis is not None:
        axis = normalize_axis_index(axis, batch.ndim, "out_axes")
        return np.moveaxis(batch, 0, axis) if axis else batch
    if not np.all((batch == batch[:1]) | np.isnan(batch)):
        raise ValueError("out_axes is None for a result that differs from example to example.")
    return batch[0]
