"""`jit` itself: the programs of one function, and when to trace another."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import (
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    Self,
    TypeVar,
    overload,
)

from ..core.errors import warn
from ..core.mode import current_mode
from ..ops.slots import is_computed
from ..ops.trees import leaves
from ..optim.interrupts import deferred_interrupt
from .entry import MISS, Entry, build_entry
from .guarding.guards import Guards
from .guarding.undo import Undo
from .numpy_backend.source import Executable, compile_numpy
from .probes import Probe
from .program import Program, Uncompilable
from .simplify import simplify
from .tracing.attempts import best_trace
from .tracing.dry_run import Trace
from .tracing.watching import active

P = ParamSpec("P")
Rest = ParamSpec("Rest")
Result = TypeVar("Result", covariant=True)

CACHE_SIZE = 16
"""How many programs a function keeps, and how many misses in a row are each worth a trace."""


@dataclass(eq=False)
class Variant:
    """One of a function's programs."""

    entry: Entry
    executable: Executable
    guards: Guards


class Compiled(Generic[P, Result]):
    """A function under `tg.jit`."""

    __wrapped__: Callable[P, Result]

    def __init__(self, function: Callable[P, Result], backend: str) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function: Callable[..., Result] = function
        self._backend = backend
        self._compile = _back_end(backend)
        self._variants: list[Variant] = []  # The most recently used comes first.
        self._misses = 0
        self._floats: list[float] | None = None
        self._floats_vary = False
        self._complaint: str | None = None  # Why the latest trace could not be kept.
        self._callers: list[None] = []  # An item for each call under way.

    @property
    def source(self) -> str:
        """The NumPy program that the latest call ran."""
        return self._latest().source()

    @property
    def numpy_ops(self) -> list[str]:
        """With the native back end, the calls in that program that are left to NumPy."""
        return list(self._latest().numpy_ops)

    def _latest(self) -> Executable:
        if not self._variants:
            raise RuntimeError("there is no program yet. Call the function first.")
        return self._variants[0].executable

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Result:
        mode = current_mode()
        if not (mode.inside_transform or mode.observers):  # Those must see every op.
            callers, variants = self._callers, self._variants
            try:
                callers.append(None)  # Unlike taking a lock, this is inside the `try`.
                if len(callers) == 1:  # Only one thread can use the buffers.
                    for variant in variants:
                        result: Result = variant.entry(args, kwargs, mode)
                        if result is not MISS:
                            if variant is not variants[0]:
                                variants.remove(variant)
                                variants.insert(0, variant)
                            self._misses = 0
                            return result
                    if (result := self._miss(args, kwargs, mode)) is not MISS:
                        return result
            finally:
                del callers[-1:]
        return self._function(*args, **kwargs)

    def _miss(self, args: tuple[Any, ...], kwargs: dict[str, Any], mode: Any) -> Any:
        """The result by way of a new trace, or MISS if the function should run as it is."""
        if any(map(is_computed, leaves([args, kwargs]))) or active.get() is not None:
            return MISS
        self._misses += 1
        if self._misses == CACHE_SIZE + 1:
            self._warn(self._what_differs(args, kwargs, mode, "at each call"))
        # Tracing costs many steps. Once it stops paying, try again only at ever longer intervals.
        if self._misses > CACHE_SIZE and self._misses.bit_count() != 1:
            return MISS
        rollback = Undo()
        return rollback.after(lambda: self._trace_and_run(args, kwargs, mode, rollback))

    def _trace_and_run(self, args: Any, kwargs: Any, mode: Any, rollback: Undo) -> Any:
        try:
            traced = self._trace(args, kwargs, rollback)
        except Uncompilable as error:
            if self._complaint or not error.may_be_setup:
                self._give_up(error.reason)
            self._complaint = error.reason
            return MISS
        except Exception:
            self._misses -= 1
            raise
        if traced.complaint and self._complaint:  # Once may be no more than setting something up.
            self._give_up(traced.complaint)
        reason = self._complaint = traced.complaint
        probes = [Probe(tap, traced.program) for tap in traced.taps]
        traced.program = simplify(traced.program)
        executable = compile_numpy(traced.program) if reason else self._compile(traced.program)
        entry = build_entry(traced, executable, probes)
        with deferred_interrupt():
            result = entry(args, kwargs, mode, is_traced_call=True)
            if result is MISS:  # Rounding differs from the trace's, and took another branch.
                return MISS
            rollback.forget()
        if not reason:
            self._keep(Variant(entry, executable, traced.state.guards), traced)
        return result

    def _keep(self, variant: Variant, traced: Trace) -> None:
        self._variants.insert(0, variant)
        del self._variants[CACHE_SIZE:]

    def _trace(self, args: tuple[Any, ...], kwargs: dict[str, Any], rollback: Undo) -> Trace:
        """A float argument is a constant until it is seen to change, and then an input."""
        floats = [x for x in leaves([args, kwargs]) if type(x) is float]
        self._floats_vary |= self._floats is not None and floats != self._floats
        self._floats = floats
        # A failed attempt would move a generator or an iterator on.
        floats_vary = self._floats_vary and self._complaint is None
        return best_trace(self._function, args, kwargs, floats_vary, rollback)

    def _what_differs(self, args: Any, kwargs: Any, mode: Any, how_often: str) -> str:
        name = self._variants and self._variants[0].guards.first_failure(args, kwargs, mode)
        if not name:
            return f"its arguments, settings, branches or masks differ {how_often}"
        return (
            f"`{name}` differs {how_often}. Keep it in a Tensor and update that in place, or pass "
            "it as an array: by itself, or in a tuple, list or dict"
        )

    def _give_up(self, reason: str) -> None:
        if self._misses <= CACHE_SIZE:
            self._misses = CACHE_SIZE + 1
            self._warn(reason)

    def _warn(self, reason: str) -> None:
        name = getattr(self, "__name__", "this function")
        warn(f"tg.jit runs {name} uncompiled, because {reason}.")

    @overload
    def __get__(self, instance: None, owner: Any = None) -> Self: ...
    @overload
    def __get__(
        self: Compiled[Concatenate[Any, Rest], Result], instance: object, owner: Any = None
    ) -> Compiled[Rest, Result]: ...
    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name  # Decorated, so the plain function no longer goes by its name.
        return Compiled, (self._function, self._backend)


def _back_end(name: str) -> Callable[[Program], Executable]:
    if name == "numpy":
        return compile_numpy
    if name != "native":
        raise ValueError(f'backend must be "numpy" or "native", not {name!r}.')
    from ..extras import require

    require("llvmlite", extra="native", purpose='tg.jit(backend="native")')
    from .native import compile_native

    return compile_native


class _Decorator(Protocol):
    def __call__(self, f: Callable[P, Result]) -> Compiled[P, Result]: ...


@overload
def jit(f: Callable[P, Result], *, backend: str = "numpy") -> Compiled[P, Result]: ...
@overload
def jit(f: None = None, *, backend: str = "numpy") -> _Decorator: ...
def jit(f: Callable[..., Any] | None = None, *, backend: str = "numpy") -> Any:
    """Compile `f`: a training step, an inference call, a `tg.grad`, or any code on Tensors.

    The result does what `f` does, without Tensors or a graph in between, or says why not: it
    warns and runs `f` as it is, or raises `JitError`. Its `.source` is the NumPy program that it
    runs. `backend="native"` turns that program into machine code.

    Use it as `jit(f)`, `@jit` or `@jit(backend="native")`.
    """
    if f is None:
        return functools.partial(jit, backend=backend)
    if not callable(f):
        raise TypeError(f"jit takes a function, not {type(f).__name__}. Write tg.jit(f)(x).")
    return Compiled(f, backend)
