"""The gradient of an index, kept small until all the gradients of its array are known."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..aliases import Shape


class Piece(NamedTuple):
    """A gradient that is zero outside `index`.

    Pieces are put together once, by `assemble(*values, indices=, shape=)`, so that reading each
    row of an array costs the backward pass one array in all, not one per row.
    """

    assemble: Callable[..., Any]
    index: Any
    values: Any


class Pieces:
    """A sum of pieces that are not put together yet, and of any whole gradients."""

    def __init__(self, piece: Piece, shape: Shape) -> None:
        self.pieces, self.shape = [piece], shape
        self.rest: Any = None

    def whole(self) -> Any:
        total = assemble(self.pieces, self.shape)
        return total if self.rest is None else self.rest + total


def add(total: Any, share: Any) -> Any:
    """`total + share`, where either may be `Pieces`."""
    if type(total) is Pieces:
        if type(share) is Pieces:
            total.pieces += share.pieces
        else:
            total.rest = share if total.rest is None else total.rest + share
        return total
    return add(share, total) if type(share) is Pieces else total + share


def assemble(pieces: Sequence[Piece], shape: Shape) -> Any:
    """The sum of `pieces`, as a whole gradient."""
    functions, indices, values = zip(*pieces, strict=True)
    return functions[0](*values, indices=indices, shape=shape)
