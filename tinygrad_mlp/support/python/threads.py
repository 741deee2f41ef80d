"""Context variables that a new thread does not inherit.

Free-threaded Python starts a thread with a copy of its starter's context. A pool's worker that
first started inside `no_grad` would then never record. There, a value counts only in the thread
that set it.
"""

import contextlib
import sys
import threading
from collections.abc import Iterator
from contextvars import ContextVar, Token
from typing import Any, TypeVar, cast

Value = TypeVar("Value")


def context_variable(name: str, default: Value) -> ContextVar[Value]:
    """A variable that is local to a thread or task, and is `default` in each new thread."""
    if getattr(sys.flags, "thread_inherit_context", False):
        return cast("ContextVar[Value]", _OfOneThread(name, default))
    return ContextVar(name, default=default)


class _OfOneThread:
    def __init__(self, name: str, default: Any) -> None:
        self._variable: ContextVar[tuple[Any, Any]] = ContextVar(name, default=(None, default))
        self._default = default

    def get(self) -> Any:
        setter, value = self._variable.get()
        return value if setter is None or setter is threading.current_thread() else self._default

    def set(self, value: Any) -> Token[Any]:
        return self._variable.set((threading.current_thread(), value))

    def reset(self, token: Token[Any]) -> None:
        self._variable.reset(token)


@contextlib.contextmanager
def set_to(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    """Give the variable this value inside the block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
