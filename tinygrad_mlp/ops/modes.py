"""Switching recording off and on, in a block or for a function, and other context variables."""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, cast, overload

from ..core.mode import Observer, Value, current_mode, use_mode
from .aliases import Function


class switch(use_mode):
    """`use_mode`, which also decorates functions, generators and coroutines."""

    def __call__(self, function: Function) -> Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            with use_mode(**self._changes):
                return function(*args, **kwargs)

        async def wait(*args: Any, **kwargs: Any) -> Any:
            with use_mode(**self._changes):
                return await function(*args, **kwargs)

        def iterate(*args: Any, **kwargs: Any) -> Any:
            # The mode must not hold while the generator is suspended, and its caller runs.
            send, sent = switch(**self._changes)(function(*args, **kwargs).send), None
            try:
                while True:
                    sent = yield send(sent)
            except StopIteration as stop:
                return stop.value

        wrapper: Any = call
        if inspect.iscoroutinefunction(function):
            wrapper = wait
        elif inspect.isgeneratorfunction(function):
            wrapper = iterate
        return cast(Function, functools.wraps(function)(wrapper))


@overload
def no_grad() -> switch: ...
@overload
def no_grad(function: Function, /) -> Function: ...
def no_grad(function: Function | None = None, /) -> switch | Function:
    """Record nothing, inside `with tg.no_grad():` or under `@tg.no_grad()` or `@tg.no_grad`."""
    return switch(recording=False) if function is None else no_grad()(function)


def enable_grad() -> switch:
    """Record again, inside `no_grad`."""
    return switch(recording=True)


def muted() -> switch:
    """Give no warnings, for code that runs a function at points of its own choosing."""
    return switch(warns=False)


def is_grad_enabled() -> bool:
    """Whether ops are being recorded."""
    return current_mode().recording


@overload
def inference_mode(mode: bool = True) -> switch: ...
@overload
def inference_mode(mode: Function) -> Function: ...
def inference_mode(mode: bool | Function = True) -> switch | Function:
    """`no_grad`, unless `mode` is false."""
    return no_grad(mode) if callable(mode) else switch(recording=not mode)


class set_grad_enabled(switch):
    """Switch recording on or off: from now on, or in a `with` block or a decorated function."""

    def __init__(self, mode: bool) -> None:
        super().__init__(recording=bool(mode))
        super().__enter__()

    def __enter__(self) -> None:
        if not self._tokens:
            super().__enter__()

    def __call__(self, function: Function) -> Function:
        self.__exit__()
        return super().__call__(function)


@contextlib.contextmanager
def set_to(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    """Give the variable this value inside the block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def observing(observer: Observer) -> use_mode:
    """Report to `observer` inside a `with` block, and still to those of the blocks around it."""
    return use_mode(observers=(*current_mode().observers, observer))


def listening(kind: type[Value]) -> list[Value]:
    """The observers of a class that has further events."""
    return [each for each in current_mode().observers if isinstance(each, kind)]
