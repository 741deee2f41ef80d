"""Errors for keywords that many of PyTorch's functions take, and ours do not."""

import functools
import inspect
from typing import Any, cast

from ...ops.aliases import Function

_ADVICE = {
    "memory_format": "Leave it out. For a layout row by row, call .contiguous() on the result.",
    "out": "Write out.copy_() of the result.",
    "reduce": "To add, write t.scatter_add(dim, index, src).",
}


def refusing(function: Function, *names: str) -> Function:
    """`function`, taking None for each keyword of `names`, and explaining any other value."""

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        for name in names if options else ():
            if name not in options or name in inspect.signature(function).parameters:
                continue
            if options.pop(name) is not None:
                raise NotImplementedError(
                    f"PyTorch's option {name} is not supported. {_ADVICE[name]}"
                )
        return function(*args, **options)

    return cast(Function, call)


def refuse_in(namespace: dict[str, Any], *names: str) -> None:
    """Apply `refusing` to each public function among a module's globals."""
    for name, function in namespace.items():
        if inspect.isfunction(function) and not name.startswith("_"):
            namespace[name] = wrapper = refusing(function, *names)
            # Pickle looks a function up by these.
            wrapper.__module__, wrapper.__qualname__ = namespace["__name__"], name
