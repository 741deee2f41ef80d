"""The table through which `np.f(tensor)` finds our `f`."""

from collections.abc import Callable
from typing import Any

from .aliases import Function

TABLE: dict[Callable[..., Any], Callable[..., Any]] = {}
REGISTERED: dict[Callable[..., Any], Callable[..., Any]] = {}  # By `tg.register_ufunc`.


def implements(*numpy_functions: Callable[..., Any]) -> Callable[[Function], Function]:
    """Enter a function in the table."""

    def register(function: Function) -> Function:
        TABLE.update(dict.fromkeys(numpy_functions, function))
        return function

    return register
