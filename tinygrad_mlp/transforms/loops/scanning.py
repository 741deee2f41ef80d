"""`scan` itself: its nested arguments, and the checks on what each step gives."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.tensor import Tensor
from ...ops.arguments import as_count
from ...ops.labels import check_labels
from ...ops.trees import leaves
from ..nesting import opened
from .states import Nesting
from .stepping import Leaves, Loop, own, run_loop


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    *,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Loop `carry, y = f(carry, x)` over the rows of `xs`. Gives the last carry and the stacked ys.

    The carry starts as `init`, and keeps its shapes. It, `xs` and `y` may be nested tuples, lists,
    dicts and dataclasses, or None. Without `xs`, pass `length`. With `reverse`, the loop starts at
    the last row, and each `y` still lands in the row of its `x`.

    A Python number in `init` takes the dtype that it meets. No steps give `(init, None)`.

    Under `tg.jit`, `f` is compiled once, however long the loop is. The call that is traced keeps
    each step's whole carry for a gradient, and later calls only what that reads.

    >>> scan(lambda total, x: (total + x, total), 0.0, np.array([1.0, 2.0, 3.0]))
    (np.float64(6.0), array([0., 1., 3.]))
    """
    if not callable(f):
        raise TypeError(f"expected a function, not {type(f).__name__}. Write tg.scan(f, init, xs).")
    check_labels(leaves(opened(xs)), "two sequences in xs")
    state, sequences = Nesting(init), Nesting(xs)
    first, rows = state.flatten(init), sequences.flatten(xs)
    results: list[Nesting] = []

    def step(carry: Leaves, x: Leaves) -> tuple[Leaves, Leaves]:
        result = f(state.build(carry), sequences.build(x))
        if not (isinstance(result, tuple) and len(result) == 2):
            raise TypeError(
                f"the function of tg.scan must return a pair (carry, y), but it gave a "
                f"{type(result).__name__}. If there is nothing to collect, return (carry, None)."
            )
        if not results:
            results.append(Nesting(result[1]))
        return state.flatten(result[0], _CARRY_CHANGES), results[0].flatten(result[1], _Y_CHANGES)

    loop = Loop(step, _length_of(rows, length), "scan", f, bool(reverse))
    rows = [own(x) if isinstance(x, Tensor) else x for x in rows]
    last, ys = run_loop(loop, first, rows)
    return state.build(last), results[0].build(ys) if results else None


_CARRY_CHANGES = (
    "the carry of tg.scan must keep its nesting and shapes, but a step turned {before} into {now}. "
    "Give init the shapes that the steps produce, as with np.zeros(shape), and return (carry, y)."
)
_Y_CHANGES = (
    "the ys of tg.scan cannot be stacked, since the first step gave {before} and a later one "
    "{now}. Pad them to one shape, or use np.where."
)


def _length_of(sequences: Leaves, length: int | None) -> int:
    shapes = [np.shape(x) for x in sequences]
    if () in shapes:
        raise ValueError(
            "xs has a single number, which has no rows to loop over. A list counts as a nesting of "
            "its items, so make it an array. For a number of steps, pass length=."
        )
    lengths = {shape[0] for shape in shapes} | (
        {as_count("length", length, 0)} if length is not None else set()
    )
    if not lengths:
        raise ValueError("tg.scan needs xs to loop over, or else length=, the number of steps.")
    if len(lengths) > 1:
        raise ValueError(
            f"all of xs must have as many rows as there are steps, but xs has shapes {shapes}"
            + ("." if length is None else f", and length is {length}.")
        )
    return int(min(lengths))
