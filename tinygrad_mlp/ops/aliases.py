"""Names for types that appear throughout the package."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

MaybeNone: TypeAlias = Any
"""`Array | MaybeNone` may be None, but type checkers do not ask for a test before each use."""


class Threshold(int):
    """A size at which the library changes its method, and not its result.

    Export refuses a branch on the batch size, but may take either side of one of these.
    """
