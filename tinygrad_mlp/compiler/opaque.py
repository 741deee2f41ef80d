"""Calling a function of which nothing is known, so that it cannot do anything unnoticed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..ops.trees import leaves, map_leaves, rebuild
from .program import Mismatch


class Opaque:
    """`function` on read-only operands, with a check that its result is like that of the trace.

    The operands that it needs to write to are `written`, by position among the leaves of its
    arguments. It gets copies of those, and the result is then `(result, *copies)`.
    """

    def __init__(self, function: Callable[..., Any], written: tuple[int, ...] = ()) -> None:
        self.function, self.written = function, written
        self.__name__ = getattr(function, "__name__", "call")
        self._expected: Any = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.written:
            given = leaves((args, kwargs))
            own = [np.array(x) if i in self.written else _protected(x) for i, x in enumerate(given)]
            args, kwargs = rebuild((args, kwargs), own)
            copies = [own[position] for position in self.written]
            result = (self.function(*args, **kwargs), *copies)
        else:
            copies, kwargs = [], kwargs and _protected(kwargs)
            result = self.function(*map(_protected, args), **kwargs)
        found = _outline(result, copies)
        if self._expected is None:
            self._expected = found
        elif found != self._expected:
            raise Mismatch
        return result


def _protected(x: Any) -> Any:
    if type(x) is np.ndarray:
        x = x.view()
        x.setflags(False)
    elif isinstance(x, list | tuple | dict):
        return map_leaves(_protected, x)
    return x


def _outline(result: Any, copies: list[Any]) -> Any:
    """All that later statements take for granted."""
    if type(result) is np.ndarray:
        # A view of an operand is read-only like it, so this also says whether memory is shared.
        return result.shape, result.dtype, result.flags.writeable, [result is x for x in copies]
    if isinstance(result, list | tuple):
        return type(result), [_outline(item, copies) for item in result]
    return type(result)
