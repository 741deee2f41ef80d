"""`gradcheck`: at one point, or as a search over Hypothesis strategies."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.mode import current_mode, use_mode
from ..ops.arguments import as_count
from ..ops.modes import muted, observing
from ..ops.random import preserved_random_state
from ..ops.trees import leaves, rebuild
from .adapters.adapter import Adapter, NoDerivative
from .adapters.pytorch import TorchModule
from .diagnosis.errors import GradientError, NothingChecked, name_of, reproduction
from .diagnosis.report import Report
from .diagnosis.verification import require_each_input_alone, require_equal_on_arrays, verify
from .setup.arguments import reproducible
from .setup.problem import Problem
from .setup.user_function import Params, PurityGuard, UserFunction

_NEAR_MISSES = (1e-5, 1e-4, 1e-3, 1e-2)  # The tolerances that an error may suggest.


def gradcheck(
    f: Any,
    *inputs: Any,
    order: int = 1,
    params: Params = None,
    seed: int = 0,
    examples: int | None = None,
    rtol: float | None = None,
) -> Report:
    """Raise `GradientError` unless the derivatives of `f`, up to `order`, are right.

    `f` is a function or a Module, with one output or several. It and each input may be a Hypothesis
    strategy. With strategies, `examples` inputs are tried (by default, as many as the Hypothesis
    profile says) and a failure is shrunk to the simplest. The inputs may also come in one tuple.

    Parameters are checked too: all that are in the graph or that `f` refers to by name, or else
    those in `params`. `seed` fixes the search, the upstream gradients and any dropout mask. `rtol`
    allows for an `f` that is itself inexact, such as a solver.

    Complex inputs are moved in their real and their imaginary parts, and outputs may be complex.

    The report is true, and prints what was checked and what was skipped.

    >>> assert gradcheck(np.tanh, np.array([-1.0, 0.5]), order=2)
    """
    __tracebackhide__ = True
    # Hypothesis is optional. A caller with a strategy, or inside `@given`, has imported it already.
    hypothesis: Any = sys.modules.get("hypothesis")

    def is_drawn(x: Any) -> bool:
        return hypothesis is not None and isinstance(x, hypothesis.strategies.SearchStrategy)

    if not (callable(f) or is_drawn(f)):
        raise TypeError(f"gradcheck takes a function or a Module first, not {type(f).__name__}.")
    if rtol is not None and not 0 < rtol < 1:
        raise ValueError(f"rtol must be above 0 and below 1, or None, not {rtol}.")
    if isinstance(params, Iterator):
        params = list(params)  # A search reads it many times.
    report = Report(getattr(f, "__name__", name_of(f)).strip("<>"), as_count("order", order))
    check = _Check(report, params, seed, rtol)
    is_search = any(map(is_drawn, leaves([f, *inputs])))
    try:
        if is_search:
            _search(hypothesis, check, (f, *inputs), examples)
        else:
            check(f, *inputs)
    except NothingChecked as error:
        if not is_search and hypothesis and hypothesis.currently_in_test_context():
            hypothesis.note(str(error))
            hypothesis.reject()
        raise
    except GradientError as error:
        check.suggest_a_tolerance(error, is_search)
        raise
    return report


@dataclass
class _Check:
    """Call it with a function and its inputs. It raises, or adds that point to the report."""

    report: Report
    params: Params
    seed: int
    rtol: float | None
    failed: Sequence[Any] = ()  # The latest function and inputs with a wrong gradient.

    def __call__(self, f: Any, *inputs: Any) -> None:
        __tracebackhide__ = True
        try:
            with _undisturbed():
                function = self._user_function(f, inputs)
            # Observers see the user's own point. The others may be outside the domain on purpose.
            if current_mode().observers:
                function.run(function.arrays, False)
            with _undisturbed():
                self._verify(function)
        except GradientError as error:
            self.failed, error.inputs = (f, *inputs), reproducible(inputs)
            options = {
                "order": self.report.order > 1 and self.report.order,
                "params": self.params is not None and "params",
                "seed": self.seed,
                "rtol": self.rtol,
            }
            error.args = (f"{error}\n{reproduction(f, error.inputs, options)}",)
            raise error.with_traceback(None) from None

    def _user_function(self, f: Any, inputs: tuple[Any, ...]) -> UserFunction:
        """A lone tuple is one argument if `f` can take it. If not, it holds them, as in PyTorch."""
        if len(inputs) == 1 and type(inputs[0]) is tuple:
            try:
                if (function := UserFunction(f, inputs, self.params)).discover():
                    return function
            except Exception as error:
                if isinstance(error, GradientError):
                    raise
            inputs = inputs[0]
        function = UserFunction(f, inputs, self.params)
        try:
            function.discover()
        except Exception as error:
            if not isinstance(error, GradientError) and not isinstance(f, Adapter | TorchModule):
                for name in sorted({"torch", "jax"} & sys.modules.keys()):
                    error.add_note(f"If f is written in {name}, check testing.from_{name}(f).")
            raise
        return function

    def _verify(self, function: UserFunction) -> None:
        def set_up() -> Problem:
            with observing(PurityGuard()):
                return Problem(
                    function.run, function.arrays, function.names, self.seed, rtol=self.rtol
                )

        function.include_integers()
        try:
            problem = set_up()
        except NoDerivative:
            function.leave_out_data()
            problem = set_up()
        first = verify(problem)
        require_equal_on_arrays(problem, function.run_on_arrays)
        require_each_input_alone(problem)
        for _ in range(self.report.order - 1):
            problem = problem.derivative()
            verify(problem)
        self.report.add_point(first)
        self.report.skipped |= function.skipped

    def suggest_a_tolerance(self, error: GradientError, is_search: bool) -> None:
        if error.analytic is None or error.op is None or error.remedy:
            return
        for rtol in [each for each in _NEAR_MISSES if each > (self.rtol or 0)]:
            with contextlib.suppress(GradientError):
                replace(self, rtol=rtol)(*self.failed)
                hint = (
                    f"This is a near miss. If {error.op} is exact, it is a real fault. If it is "
                    "a solver, tighten its tolerance, or pass "
                    f"rtol={rtol * (10 if is_search else 1):g}."
                )
                error.args = (str(error).replace("\nTo reproduce:", f"\n{hint}\nTo reproduce:"),)
                return


@contextlib.contextmanager
def _undisturbed() -> Iterator[None]:
    mode = use_mode(recording=True, observers=(), watchers=())
    with preserved_random_state(), mode, np.errstate(all="ignore"), muted():
        yield


def _search(hypothesis: Any, check: _Check, inputs: Sequence[Any], examples: int | None) -> None:
    __tracebackhide__ = True
    st, phase = hypothesis.strategies, hypothesis.Phase

    def arguments(given: Any) -> Any:
        if isinstance(given, st.SearchStrategy):
            return given.map(_as_arguments)
        if not any(isinstance(x, st.SearchStrategy) for x in leaves(given)):
            return st.just((given,))
        parts = [x if isinstance(x, st.SearchStrategy) else st.just(x) for x in leaves(given)]
        return st.tuples(*parts).map(lambda drawn: (rebuild(given, drawn),))

    skipped: list[NothingChecked] = []
    settings = hypothesis.settings(
        max_examples=hypothesis.settings().max_examples if examples is None else examples,
        deadline=None,
        database=None,
        phases=[phase.generate, phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )

    def search(groups: tuple[tuple[Any, ...], ...]) -> None:
        __tracebackhide__ = True
        try:
            check(*[x for group in groups for x in group])
        except NothingChecked as error:
            skipped[:] = [error]
            check.report.discarded += 1
            hypothesis.reject()

    drawn = st.tuples(*map(arguments, inputs))
    try:
        hypothesis.seed(check.seed)(settings(hypothesis.given(drawn)(search)))()
    except hypothesis.errors.Unsatisfiable:
        if skipped:
            raise skipped[0] from None
        raise


def _as_arguments(drawn: Any) -> tuple[Any, ...]:
    """A drawn tuple of float or complex arrays is several arguments; one of indices is not."""
    is_group = type(drawn) is tuple and any(
        isinstance(x, np.ndarray) and x.dtype.kind in "fc" for x in drawn
    )
    return drawn if is_group else (drawn,)
