"""The gradient of an index, kept small until all the gradients of its array are known."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .aliases import Shape


class Piece(NamedTuple):
    """A gradient that is zero outside `index`.

    Pieces are put together once, by `assemble(*values, indices=, shape=)`, so that reading each
    row of an array costs the backward pass one array in all, not one per row.
    """

    assemble: Callable[..., Any]
    index: Any
    values: Any


def assemble(pieces: Sequence[Piece], shape: Shape, rest: Any = None) -> Any:
    """The sum of `pieces`, and of any `rest`, as a whole gradient."""
    functions, indices, values = zip(*pieces, strict=True)
    whole = functions[0](*values, indices=indices, shape=shape)
    return whole if rest is None else rest + whole
