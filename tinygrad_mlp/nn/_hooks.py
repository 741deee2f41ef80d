"""Users' functions that run before or after a module's `forward`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from ..ops.hooks import RemovableHandle


@dataclasses.dataclass(frozen=True, eq=False)
class Hook:
    function: Callable[..., Any]
    is_before: bool
    with_kwargs: bool


def add_hook(module: Any, hook: Hook, prepend: bool) -> RemovableHandle:
    if not callable(hook.function):
        raise TypeError(f"a hook is a function, not {type(hook.function).__name__}.")
    others = module._call_hooks
    module._call_hooks = (hook, *others) if prepend else (*others, hook)
    return RemovableHandle(functools.partial(_remove, module, hook))


def _remove(module: Any, hook: Hook) -> None:
    module._call_hooks = tuple(each for each in module._call_hooks if each is not hook)


def run_with_hooks(module: Any, /, *args: Any, **kwargs: Any) -> Any:
    for hook in [each for each in module._call_hooks if each.is_before]:
        if hook.with_kwargs:
            args, kwargs = hook.function(module, args, kwargs) or (args, kwargs)
        elif (new := hook.function(module, args)) is not None:
            args = new if isinstance(new, tuple) else (new,)
    output = module.forward(*args, **kwargs)
    for hook in [each for each in module._call_hooks if not each.is_before]:
        new = hook.function(module, args, *[kwargs] * hook.with_kwargs, output)
        output = output if new is None else new
    return output
