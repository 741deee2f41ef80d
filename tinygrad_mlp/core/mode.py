"""What the engine does when an op runs, and who listens. It is local to a thread or task."""

import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar, Token
from threading import current_thread
from typing import Any, NamedTuple, TypeVar, cast

Value = TypeVar("Value")
Run = Callable[..., Any]
Options = dict[str, Any]


class Observer:
    """How `jit`, `vmap`, drawings and checks listen: override events, and enter `observing`.

    The first three events wrap a call: each must make it, through `run`, and return its result.
    """

    def forward(self, op: Any, run: Run, args: Sequence[Any], options: Options) -> Any:
        """An op's forward function is called, on arrays."""
        return run(*args, **options)

    def rule(self, node: Any, run: Run, args: Sequence[Any], options: Options, at: int) -> Any:
        """The rule for input `at` of a node is called. `args` begin with `grad` and `out`."""
        return run(*args, **options)

    def module(self, module: Any, run: Run, args: Sequence[Any], options: Options) -> Any:
        """An `nn.Module` is called."""
        return run(*args, **options)

    def computed(self, op: Any, inputs: Sequence[Any], options: Options, result: Any) -> None:
        """An op has made a Tensor, recorded or not."""

    def propagated(self, root: Any, seed: Any, grads: Any, targets: Any, met_nan: bool) -> None:
        """A backward pass has found the gradients of `targets`, and has not stored them yet."""


def observed(observers: Sequence[Observer], event: str, subject: Any, run: Run, *more: Any) -> Run:
    """`run`, wrapped in each observer's method for `event`. The last observer is innermost."""
    if not observers:
        return run
    inner = observed(observers[1:], event, subject, run, *more)
    return lambda *args, **kwargs: getattr(observers[0], event)(subject, inner, args, kwargs, *more)


class Mode(NamedTuple):
    recording: bool = True
    inside_transform: bool = False
    warns: bool = True  # Off in code that runs a function at points of its own choosing.
    observers: tuple[Observer, ...] = ()
    watchers: tuple[Observer, ...] = ()  # They hear of modules and passes only, so `jit` can run.
    reached: Any = None  # For a rule that runs a backward pass of its own: see `masks`.
    masks_all: bool = False  # For one that stands for many steps, of which any may have a NaN.


def context_variable(name: str, default: Value) -> ContextVar[Value]:
    """A variable that is local to a thread or task, and is `default` in each new thread."""
    if getattr(sys.flags, "thread_inherit_context", False):
        return cast("ContextVar[Value]", _OfOneThread(name, default))
    return ContextVar(name, default=default)


class _OfOneThread:
    """Free-threaded Python gives a new thread its starter's context, and so its `no_grad`."""

    def __init__(self, name: str, default: Any) -> None:
        self._variable: ContextVar[tuple[Any, Any]] = ContextVar(name, default=(None, default))
        self._default, self.reset = default, self._variable.reset

    def get(self) -> Any:
        setter, value = self._variable.get()
        return value if setter is None or setter is current_thread() else self._default

    def set(self, value: Any) -> Token[Any]:
        return self._variable.set((current_thread(), value))


_mode = context_variable("mode", Mode())
current_mode = _mode.get


class use_mode:
    """Change fields of the mode, inside a `with` block."""

    def __init__(self, **changes: Any) -> None:
        self._changes = changes
        self._tokens: list[Token[Mode]] = []

    def __enter__(self) -> None:
        self._tokens.append(_mode.set(current_mode()._replace(**self._changes)))

    def __exit__(self, *exception: object) -> None:
        _mode.reset(self._tokens.pop())
