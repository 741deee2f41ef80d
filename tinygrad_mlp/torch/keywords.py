"""The keywords that most of PyTorch's functions take, and that ours do not spell out."""

import functools
import inspect
from typing import Any, cast

from ..ops.aliases import Function

_FROM_NUMPY = {"axis": "dim", "keepdims": "keepdim"}
_UNSUPPORTED = {
    "memory_format": "Leave it out. For a layout row by row, call .contiguous() on the result.",
    "out": "Write out.copy_() of the result.",
    "reduce": "To add, write t.scatter_add(dim, index, src).",
}


def adapted(function: Function) -> Function:
    """`function`, taking NumPy's names for its options, and None for each unsupported one."""
    own = tuple(inspect.signature(function).parameters)
    renamed = {key: name for key, name in _FROM_NUMPY.items() if name in own and key not in own}

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        passed = {}
        for key, value in options.items():
            if key in own or key not in _UNSUPPORTED:
                passed[renamed.get(key, key)] = value
            elif value is not None:
                advice = _UNSUPPORTED[key]
                raise NotImplementedError(f"PyTorch's option {key} is not supported. {advice}")
        return function(*args, **passed)

    return cast(Function, call)


def adapt_functions(namespace: dict[str, Any]) -> None:
    """Apply `adapted` to each public function among a module's globals."""
    for name, function in namespace.items():
        if inspect.isfunction(function) and not name.startswith("_"):
            namespace[name] = wrapper = adapted(function)
            # Pickle looks a function up by these.
            wrapper.__module__, wrapper.__qualname__ = namespace["__name__"], name
