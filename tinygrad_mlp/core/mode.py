"""What the engine does when an op runs. The mode is local to a thread or task."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from contextvars import ContextVar, Token
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

if TYPE_CHECKING:
    from .node import Node
    from .primitive import Primitive
    from .tensor import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])


class Observer:
    """The engine's one hook: subclass it and enter `use_mode(observer=...)`."""

    def call(
        self,
        op: Primitive,
        function: Callable[..., Any],
        args: Sequence[Any],
        options: dict[str, Any],
    ) -> Any:
        """Run `function`, which is the forward function or a rule of `op`."""
        return function(*args, **options)

    def computed(
        self, op: Primitive, inputs: Sequence[Any], options: dict[str, Any], result: Tensor
    ) -> None:
        """An op has made a Tensor, recorded or not."""

    def propagated(
        self, root: Node, seed: Any, found: dict[Node, Any], targets: Sequence[Node]
    ) -> None:
        """A backward pass has found the gradients of `targets`, and has not stored them yet."""


class Mode(NamedTuple):
    recording: bool = True
    inside_transform: bool = False
    observer: Observer | None = None


_DEFAULT = Mode()
_mode: ContextVar[Mode] = ContextVar("mode", default=_DEFAULT)
current_mode = _mode.get


class use_mode:
    """Change fields of the mode, as a context manager or a decorator."""

    def __init__(self, **changes: Any) -> None:
        self._changes = changes
        self._tokens: list[Token[Mode]] = []

    def __enter__(self) -> None:
        self._tokens.append(_mode.set(current_mode()._replace(**self._changes)))

    def __exit__(self, *exception: object) -> None:
        _mode.reset(self._tokens.pop())

    def __call__(self, function: Function) -> Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            with use_mode(**self._changes):
                return function(*args, **kwargs)

        async def wait(*args: Any, **kwargs: Any) -> Any:
            with use_mode(**self._changes):
                return await function(*args, **kwargs)

        def iterate(*args: Any, **kwargs: Any) -> Any:
            # The mode holds while the generator runs, and not while it is suspended.
            send, sent = self(function(*args, **kwargs).send), None
            try:
                while True:
                    sent = yield send(sent)
            except StopIteration as stop:
                return stop.value

        wrapper: Callable[..., Any] = call
        if inspect.iscoroutinefunction(function):
            wrapper = wait
        elif inspect.isgeneratorfunction(function):
            wrapper = iterate
        return cast(Function, functools.wraps(function)(wrapper))


def no_grad() -> use_mode:
    """Record nothing, inside `with tg.no_grad():` or under `@tg.no_grad()`."""
    return use_mode(recording=False)


def enable_grad() -> use_mode:
    """Record again, inside `no_grad`."""
    return use_mode(recording=True)
