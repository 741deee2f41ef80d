"""`gradcheck` and `check_op`: at one point, or as a search over Hypothesis strategies."""

import contextlib
import functools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..core.mode import current_mode, use_mode
from ..core.primitive import Primitive
from ..nn.module import Module
from ..ops.arguments import as_count
from ..ops.modes import muted, observing
from ..ops.random import preserved_random_state
from .adapters.adapter import Adapter, NoDerivative
from .adapters.pytorch import TorchModule
from .diagnosis.agreement import require_narrow_floats, require_transform
from .diagnosis.errors import GradientError, NothingChecked, reproduction
from .diagnosis.report import Report
from .diagnosis.verification import (
    has_far_values,
    is_due_to_range,
    require_each_input_alone,
    require_equal_on_arrays,
    require_independent_calls,
    verify,
)
from .search import NARROW_THE_SEARCH, OUTSIDE_DOMAIN, has_strategy, is_inside_given, search
from .setup.arguments import BrokenRule, reproducible
from .setup.owners import given_as_params
from .setup.problem import Problem
from .setup.user_function import Params, PurityGuard, UserFunction

_PROMISES = ("gradient", "higher order", "float32", "jit", "vmap", "jacobian")
_OUT_OF_RANGE = "overflow, underflow or saturation may explain"
_NEAR_MISSES = (1e-5, 1e-4, 1e-3, 1e-2)  # The tolerances that an error may suggest.


def gradcheck(
    f: Any,
    /,
    *inputs: Any,
    order: int = 1,
    params: Params = None,
    seed: int = 0,
    examples: int | None = None,
    rtol: float | None = None,
    raises: bool = True,
    **keywords: Any,
) -> Report:
    """Raise `GradientError` unless the derivatives of `f`, up to `order`, are right.

    `f` is a function or a Module, with one output or several. It and each input may be a Hypothesis
    strategy. With strategies, `examples` inputs are tried (by default, as many as the Hypothesis
    profile says) and a failure is shrunk to the simplest. The inputs may also come in one tuple.
    Other keywords go to `f`, and are not differentiated.

    Parameters are checked too: all that are in the graph or that `f` refers to by name, or else
    those in `params`. `seed` fixes the search, the upstream gradients and any dropout mask. `rtol`
    allows for an `f` that is itself inexact, such as a solver: an element may be off by this
    share of its own size, or of the root mean square of its input's gradient.

    Complex inputs are moved in their real and their imaginary parts, and outputs may be complex.

    The report prints what was checked and what was skipped. With `raises=False` it is false if
    anything is wrong, even if `f` raises, and its `verdicts` judge each input on its own.

    >>> assert gradcheck(np.tanh, np.array([-1.0, 0.5]), order=2)
    """
    __tracebackhide__ = True
    check = _Check(as_count("order", order), params, seed, examples, rtol, raises)
    return check.run(f, inputs, keywords)


def check_op(
    f: Any,
    /,
    *inputs: Any,
    order: int = 2,
    seed: int = 0,
    examples: int | None = None,
    rtol: float | None = None,
    raises: bool = True,
    **keywords: Any,
) -> Report:
    """`gradcheck` at order 2, and agreement in float32 and under `jit`, `vmap` and `jacobian`.

    The arguments are those of `gradcheck`. An error's `promise` names what has failed: "gradient",
    "higher order", "float32", "jit", "vmap" or "jacobian". With `raises=False`, the report's
    `verdicts` judge each of these. Its `notes` say if `jit` or `vmap` took a slow path. For an op
    that has a first derivative only, `order=1` leaves out "higher order".

    >>> assert check_op(np.tanh, np.array([-1.0, 0.5]))
    """
    __tracebackhide__ = True
    order = as_count("order", order)
    promises = tuple(x for x in _PROMISES if x != "higher order" or order > 1)
    return _Check(order, None, seed, examples, rtol, raises, promises).run(f, inputs, keywords)


@dataclass
class _Check:
    """The settings of one call of `gradcheck` or `check_op`, and what it has found so far."""

    order: int
    params: Params
    seed: int
    examples: int | None
    rtol: float | None
    raises: bool
    promises: tuple[str, ...] = ()  # Those of `check_op`.
    only: Sequence[str] | None = None  # The inputs, or the promises, to check. None is all.
    names: dict[str, None] = field(default_factory=dict)  # The inputs and parameters, in order.
    report: Report = field(default_factory=lambda: Report("", 1))

    def run(self, f: Any, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Report:
        __tracebackhide__ = True
        if not (callable(f) or has_strategy(f)):
            raise TypeError(f"a check takes a function or a Module first, not {type(f).__name__}.")
        if self.rtol is not None and not 0 < self.rtol < 1:
            raise ValueError(f"rtol must be above 0 and below 1, or None, not {self.rtol}.")
        if isinstance(self.params, Iterator):
            self.params = list(self.params)  # A search reads it many times.
        if self.params is not None:  # Its error is the caller's, whatever `raises` says.
            given_as_params(self.params)
        call = f, inputs, keywords
        if (error := self._attempt(call, None)) is None:
            return self.report
        is_search = has_strategy(call)
        if isinstance(error, NothingChecked) and not is_search and is_inside_given():
            sys.modules["hypothesis"].note(str(error))
            sys.modules["hypothesis"].reject()
        if not self.raises:
            errors = self._blame(call, error, [*(self.promises or self.names)] or ["output"])
            self.report = replace(self.report, errors=errors)
            return self.report
        failed = error.function, error.inputs, {x: (error.keywords or {})[x] for x in keywords}
        is_adapter = isinstance(f, Adapter | TorchModule)
        if is_adapter and not self.promises and not isinstance(error, NothingChecked):
            error = self._with_verdicts(failed, error)
        self._suggest_a_tolerance(failed, error, is_search)
        if self.promises and error.promise == "higher order" and error.analytic is None:
            error.add_line("If a first derivative is all that you need, check with order=1.")
        if is_search and error.promise == "float32":
            error.add_line(NARROW_THE_SEARCH)
        raise error

    def _attempt(self, call: Any, only: Sequence[str] | None) -> GradientError | None:
        """Check the call, for those inputs or promises. The report starts afresh."""
        __tracebackhide__ = True
        self.only, skipped = only, self.report.skipped
        self.report = Report(_name_of(call[0]), self.order, self.promises, skipped=skipped)
        try:
            if has_strategy(call):
                at_point = functools.partial(self.at_point, is_drawn=True)
                search(at_point, call, self.report, self.seed, self.examples)
            else:
                self.at_point(*call, is_drawn=is_inside_given())
        except GradientError as error:
            return error.with_traceback(None)
        return None

    def _blame(self, call: Any, error: GradientError, names: list[str]) -> dict[str, GradientError]:
        """The error for each of `names` that is wrong, given one for all of them together.

        What is wrong is set aside, and the rest is checked again until it passes.
        """

        def attempt(only: list[str]) -> GradientError | None:
            found = self._attempt(call, only)
            if isinstance(found, NothingChecked):
                for name in only:
                    self.report.skipped.setdefault(name, "nothing could be checked")
                return None
            return found

        if isinstance(error, NothingChecked):
            return dict.fromkeys(names, error)
        if (name := error.promise if self.promises else error.input) in names:
            errors = {str(name): error}
        else:
            alone = {name: found for name in names if (found := attempt([name]))}
            errors = alone or dict.fromkeys(names, error)
        rest = [name for name in names if name not in errors]
        if rest and (found := attempt(rest)):
            errors |= self._blame(call, found, rest)
        return {name: errors[name] for name in names if name in errors}

    def _with_verdicts(self, failed: Any, error: GradientError) -> GradientError:
        """An adapter may be a whole network, so say which of its inputs' gradients are right."""
        errors = self._blame(failed, error, [*self.names])
        if error.analytic is not None and len(errors) > 1:
            error = [*errors.values()][-1]
            error.add_line("Backpropagation hands a mistake on to earlier layers: see the last.")
        error.wrong = tuple(errors)
        right = [name for name in self.report.checked if name not in errors]
        for word, names in [("Wrong", error.wrong), ("Right", right)]:
            if names and len(self.names) > 1:
                error.add_line(f"{word}: {'; '.join(names)}.")
        return error

    def _suggest_a_tolerance(self, failed: Any, error: GradientError, is_search: bool) -> None:
        if error.analytic is None or error.op is None or error.remedy:
            return
        for rtol in [each for each in _NEAR_MISSES if each > (self.rtol or 0)]:
            with contextlib.suppress(GradientError):
                replace(self, rtol=rtol, only=None).at_point(*failed, is_drawn=False)
                error.add_line(
                    f"This is a near miss. If {error.op} is exact, it is a real fault. If it is "
                    "a solver, tighten its tolerance, or pass "
                    f"rtol={rtol * (10 if is_search else 1):g}."
                )
                return

    def at_point(self, f: Any, inputs: Any, keywords: dict[str, Any], *, is_drawn: bool) -> None:
        """Raise, or add this point to the report."""
        __tracebackhide__ = True
        try:
            with _undisturbed(), self._blaming(None):
                function = self._user_function(f, inputs, keywords, is_drawn)
            # Observers see the user's own point. The others may be outside the domain on purpose.
            if current_mode().observers:
                function.run(function.arrays, False)
            with _undisturbed():
                try:
                    self._verify(function)
                except GradientError as error:
                    if not (is_drawn and is_due_to_range(error, function, bool(self.promises))):
                        raise
                    self.report.note(f"Points were left out where {_OUT_OF_RANGE} a mismatch.")
                    message = f"nothing could be checked: {_OUT_OF_RANGE} this.\n{error}"
                    raise NothingChecked(message) from None
        except GradientError as error:
            options = {"params": self.params, "seed": self.seed or None, "rtol": self.rtol}
            options["order"] = None if self.order == (2 if self.promises else 1) else self.order
            error.keywords = {key: x for key, x in options.items() if x is not None} | keywords
            error.function, error.inputs = f, reproducible(inputs)
            error.add_line(reproduction("check_op" if self.promises else "gradcheck", error))
            raise

    @contextlib.contextmanager
    def _blaming(self, promise: str | None) -> Iterator[None]:
        """Put what fails down to this promise. If asked for a verdict, any exception is one."""
        try:
            yield
        except GradientError as error:
            error.promise = promise
            raise
        except (Exception, SystemExit) as cause:
            if isinstance(cause, BrokenRule):
                raise GradientError(str(cause), promise=promise) from None
            if self.raises and not (self.promises and promise):
                raise
            message = f"the check{f' of {promise!r}' * bool(promise)} raised {cause!r}"
            raise GradientError(message, promise=promise) from cause

    def _user_function(self, f: Any, inputs: Any, keywords: Any, is_drawn: bool) -> UserFunction:
        """A lone tuple is one argument if `f` can take it. If not, it holds them, as in PyTorch."""
        if len(inputs) == 1 and type(inputs[0]) is tuple:
            try:
                if (function := UserFunction(f, inputs, keywords, self.params)).discover():
                    return function
            except Exception as error:
                if isinstance(error, GradientError | BrokenRule):
                    raise
            inputs = inputs[0]
        function = UserFunction(f, inputs, keywords, self.params)
        try:
            function.discover()
        except (Exception, SystemExit) as error:
            self.names |= dict.fromkeys(function.names)
            if isinstance(error, GradientError | BrokenRule):
                raise
            if is_drawn and isinstance(error, OUTSIDE_DOMAIN) and has_far_values(function.arrays):
                raise NothingChecked(f"nothing could be checked: f raised {error!r}.") from error
            if not isinstance(f, Adapter | TorchModule):
                for name in sorted({"torch", "jax"} & sys.modules.keys()):
                    error.add_note(f"If f is written in {name}, check testing.from_{name}(f).")
            raise
        return function

    def _set_up(self, function: UserFunction) -> Problem:
        def problem() -> Problem:
            with observing(PurityGuard()):
                return Problem(
                    function.run, function.arrays, function.names, self.seed, rtol=self.rtol
                )

        function.include_integers()
        if self.only is not None and not self.promises:
            function.keep_only(self.only)
        try:
            return problem()
        except (NoDerivative, BrokenRule):
            function.leave_out_data()
            return problem()
        finally:
            self.names |= dict.fromkeys(function.names)
            self.report.skipped |= function.skipped

    def _verify(self, function: UserFunction) -> None:
        promises = (self.only or self.promises) if self.promises else _PROMISES[:3]
        with self._blaming("gradient"):
            problem = higher = self._set_up(function)
            if "gradient" in promises:
                require_independent_calls(problem)
            if comparison := "gradient" in promises and verify(problem):
                if self.only is None and not problem.root.requires_grad:
                    raise NothingChecked(
                        "nothing could be checked: the output does not depend on the inputs or "
                        "parameters."
                    )
                require_equal_on_arrays(problem, function.run_on_arrays)
                require_each_input_alone(problem)
        for promise in promises:
            with self._blaming(promise):
                if promise == "higher order":
                    for _ in range(self.order - 1):
                        verify(higher := higher.derivative())
                elif promise == "float32":
                    require_narrow_floats(problem, function, self.report)
                elif promise != "gradient":
                    require_transform(promise, problem, function, self.report)
        if comparison:
            self.report.add_point(comparison)


def _name_of(f: Any) -> str:
    if isinstance(f, Module | Primitive):
        return f.name if isinstance(f, Primitive) else "model"
    return str(getattr(f, "__name__", "f")).strip("<>")


@contextlib.contextmanager
def _undisturbed() -> Iterator[None]:
    mode = use_mode(recording=True, observers=(), watchers=())
    with preserved_random_state(), mode, np.errstate(all="ignore"), muted():
        yield
