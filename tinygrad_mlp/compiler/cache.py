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
from . import float_errors
from .entry import MISS, Entry, build_entry
from .guarding.call import CallSurvey
from .guarding.guards import Guards
from .guarding.places import same
from .numpy_backend.source import Executable, compile_numpy
from .probes import Probe
from .program import JitError, Program, Uncompilable
from .rolling.tracer import MOST_UNROLLED
from .simplify import simplify
from .tracing.changes import CHANGES
from .tracing.dispatch import STRICT_ERRORS
from .tracing.trace import Trace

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
        self._floats_vary: bool | None = None  # False once it has needed real floats.
        self._moving: dict[str, Any] = {}  # The latest trace's.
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
            if self._complaint:
                raise JitError(f"there is no program, because {self._complaint}.")
            raise JitError("there is no program yet. Call the function first.")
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
        if any(map(is_computed, leaves([args, kwargs]))):
            return MISS
        self._misses += 1
        if self._misses == CACHE_SIZE + 1:
            self._warn(self._what_differs(args, kwargs, mode, "at each call"))
        # Tracing costs many steps. Once it stops paying, try again only at ever longer intervals.
        if self._misses > CACHE_SIZE and self._misses.bit_count() != 1:
            return MISS
        survey = CallSurvey(self._function, args, kwargs, self._takes_floats(args, kwargs))
        if obstacle := self._obstacle(survey):
            self._complain(Uncompilable(obstacle, survey.may_pass))
            return MISS
        trace = Trace(survey, self._compile)
        try:
            result = trace.run()
        except Exception:
            self._misses -= 1
            raise
        failure = trace.failure or self._fault(trace) or self._build(trace)
        result = trace.finish(result, is_compiled=failure is None)
        if failure is None:
            self._complaint = None
        elif self._floats_vary and not failure.may_pass:  # It may need real floats.
            self._floats_vary = False
        else:
            self._complain(failure)
        return result

    def _build(self, trace: Trace) -> Uncompilable | None:
        probes = [Probe(tap, trace.program) for tap in trace.taps]
        trace.program = simplify(trace.program)
        # A deep model is long too, but has parameters to match.
        length, inputs = len(trace.program.statements), len(trace.program.inputs)
        if length > MOST_UNROLLED + 100 * inputs and not self._variants:
            self._advise(
                f"tg.jit unrolls {self._name} into {length:,} NumPy calls, which is slow to "
                "compile. Write its Python loop with tg.scan, whose body is compiled once."
            )
        executable = self._compile(trace.program)
        if not trace.adopt(executable):
            return Uncompilable("its program takes another branch than it does", may_pass=True)
        self._keep(Variant(build_entry(trace, executable, probes), executable, trace.guards), trace)
        return None

    def _takes_floats(self, args: Any, kwargs: Any) -> bool:
        """A float argument is a constant until it is seen to change, and then an input."""
        floats = [x for x in leaves([args, kwargs]) if type(x) in (float, complex)]
        if self._floats_vary is None and self._floats not in (None, floats):
            self._floats_vary = True
        self._floats = floats
        return bool(self._floats_vary)

    def _obstacle(self, survey: CallSurvey) -> str | None:
        """Why the call should not even be traced."""
        return survey.obstacle or (None if float_errors.are_lenient() else STRICT_ERRORS)

    def _fault(self, trace: Trace) -> Uncompilable | None:
        """Why a program is not worth keeping. One change may only have set something up."""
        earlier, self._moving = self._moving, trace.moving
        moved = [x for x, old in trace.moving.items() if x in earlier and not same(old, earlier[x])]
        return Uncompilable(CHANGES.format(moved[0])) if moved else None

    def _keep(self, variant: Variant, traced: Trace) -> None:
        self._variants.insert(0, variant)
        del self._variants[CACHE_SIZE:]

    def _what_differs(self, args: Any, kwargs: Any, mode: Any, how_often: str) -> str:
        name = self._variants and self._variants[0].guards.first_failure(args, kwargs, mode)
        if not name:
            return (
                f"its arguments, settings, branches or masks differ {how_often}. Pad arrays to a "
                "few shapes, pass an integer that changes as an array, and use np.where in place "
                "of `if` and x[mask]"
            )
        return (
            f"`{name}` differs {how_often}. Pass it as a float or an array (by itself, or in a "
            "tuple, list or dict), or update a Tensor in place. If it is not used, take it out: a "
            "dict or list counts whole"
        )

    def _complain(self, failure: Uncompilable) -> None:
        is_certain, self._complaint = self._complaint or not failure.may_pass, str(failure)
        if is_certain and self._misses <= CACHE_SIZE:
            self._misses = CACHE_SIZE + 1
            self._warn(self._complaint)

    def _warn(self, reason: str) -> None:
        self._advise(f"tg.jit runs {self._name} uncompiled, because {reason}.")

    def _advise(self, message: str) -> None:
        warn(message)

    @property
    def _name(self) -> str:
        return getattr(self, "__name__", "this function")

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

    for module in ("llvmlite", "threadpoolctl"):
        require(module, extra="native", purpose='tg.jit(backend="native")')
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

    The result does what `f` does, without Tensors or a graph in between, or it warns and runs
    `f` as it is. Its `.source` is the NumPy program that it runs, or raises with the reason why
    there is none. `backend="native"` turns that program into machine code.

    Each call compares what `f` reads from outside: all of a dict, a list or a plain array, and the
    attributes in use of any other object. So keep large data in Tensors, or pass it in.

    Use it as `jit(f)`, `@jit` or `@jit(backend="native")`.
    """
    if f is None:
        return functools.partial(jit, backend=backend)
    if not callable(f):
        raise TypeError(f"jit takes a function, not {type(f).__name__}. Write tg.jit(f)(x).")
    return Compiled(f, backend)
