"""Names for types that appear throughout the package."""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

MaybeNone: TypeAlias = Any
"""`Array | MaybeNone` may be None, but type checkers do not ask for a test before each use."""


class Threshold(int):
    """A size at which the library changes its method, and not its result.

    Export refuses a branch on the batch size, but may take either side of one of these.
    """


class FreeSize:
    """The batch size while a model is exported: an integer whose value only the file will know."""


def as_integer(x: Any) -> Any:
    """`operator.index`, which lets a `FreeSize` through."""
    return x if type(x) is int or isinstance(x, FreeSize) else operator.index(x)
