"""Calling a function of which nothing is known, so that it cannot do anything unnoticed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..ops.trees import map_leaves
from ..transforms.nesting import Template
from .program import Mismatch


class Opaque:
    """`function` on read-only operands, with a check that its result is like that of the trace."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.__name__ = getattr(function, "__name__", "call")
        self.expected: Any = None  # The `outline` of the first result, unless it is given.

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self.function(*map(_protected, args), **(kwargs and _protected(kwargs)))
        found = outline(result)
        if self.expected is None:
            self.expected = found
        elif found != self.expected:
            raise Mismatch
        return result


class OnCopies:
    """A function that writes to an operand, as one that does not. It gives the first operand."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.__name__ = getattr(function, "__name__", "call")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = map_leaves(
            lambda x: x.copy("K") if type(x) is np.ndarray else x, (args, kwargs)
        )
        self.function(*args, **kwargs)
        return args[0]


def _protected(x: Any) -> Any:
    if type(x) is np.ndarray:
        x = x.view()
        x.setflags(False)
    elif isinstance(x, list | tuple | dict):
        return map_leaves(_protected, x)
    return x


def outline(result: Any) -> Any:
    """All that later statements take for granted."""
    if type(result) is np.ndarray:
        # A view of an operand is read-only like it, so this also says whether memory is shared.
        return result.shape, result.dtype, result.flags.writeable
    if isinstance(result, list | tuple):
        return type(result), list(map(outline, result))
    return result if type(result) is Template else type(result)
