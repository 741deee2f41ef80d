"""`gradcheck`: at one point, or as a search over Hypothesis strategies."""

import contextlib
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.mode import current_mode, use_mode
from ..ops.arguments import as_count
from ..ops.modes import muted, observing
from ..ops.random import preserved_random_state
from ..ops.trees import leaves, rebuild
from .adapters.adapter import Adapter, NoDerivative
from .diagnosis.errors import GradientError, NothingChecked, name_of, reproduction
from .diagnosis.report import Report, add_point
from .diagnosis.verification import require_each_input_alone, require_equal_on_arrays, verify
from .setup.problem import Problem
from .setup.user_function import Params, PurityGuard, UserFunction
from .strategies.expressions import Expression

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
    check = _Check(as_count("order", order), params, seed, rtol)
    report = Report(getattr(f, "__name__", name_of(f)).strip("<>"), check.order)
    is_search = any(map(is_drawn, leaves([f, *inputs])))
    try:
        if is_search:
            _search(
                hypothesis,
                lambda drawn: check(drawn, report),
                (f, *inputs),
                check,
                examples,
                report,
            )
        else:
            check((f, *inputs), report)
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
    """Call it with a function and its inputs."""

    order: int
    params: Params
    seed: int
    rtol: float | None
    failed: Sequence[Any] = ()  # The latest function and inputs with a wrong gradient.

    def __call__(self, arguments: Sequence[Any], report: Report) -> None:
        __tracebackhide__ = True
        f, *inputs = arguments
        function = UserFunction(f, inputs, self.params)
        # Observers see the user's own point. The others may be outside the domain on purpose.
        outer = current_mode().observers
        try:
            with _undisturbed():
                function = self._as_meant(function, inputs)
            if outer:
                function.run(function.arrays, False)
            with _undisturbed():
                self._verify(function, report)
        except GradientError as error:
            self.failed, error.inputs = arguments, function.reproducible_inputs
            options = {
                "order": self.order * (self.order > 1),
                "params": "params" * (self.params is not None),
            }
            options = {
                k: x for k, x in (options | {"seed": self.seed, "rtol": self.rtol}).items() if x
            }
            preamble = f.source.splitlines() if isinstance(f, Expression) else []
            name = "f" if isinstance(f, Adapter) else name_of(f)
            error.args = (f"{error}\n{reproduction(preamble, name, error.inputs, options)}",)
            raise error.with_traceback(None) from None

    def _as_meant(self, function: UserFunction, inputs: Sequence[Any]) -> UserFunction:
        """A lone tuple is one argument if `f` can take it. If not, it holds them, as in PyTorch."""
        may_hold_them = len(inputs) == 1 and type(inputs[0]) is tuple
        try:
            if function.discover() or not may_hold_them:
                return function
        except GradientError:
            raise
        except Exception as error:
            if not may_hold_them:
                _hint_at_an_adapter(error, function.f)
                raise
        function = UserFunction(function.f, inputs[0], self.params)
        try:
            function.discover()
        except Exception as error:
            _hint_at_an_adapter(error, function.f)
            raise
        return function

    def _verify(self, function: UserFunction, report: Report) -> None:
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
        for _ in range(self.order - 1):
            problem = problem.derivative()
            verify(problem)
        add_point(report, first)
        report.skipped |= function.skipped

    def suggest_a_tolerance(self, error: GradientError, is_search: bool) -> None:
        if error.analytic is None or error.op is None:
            return
        for rtol in [each for each in _NEAR_MISSES if each > (self.rtol or 0)]:
            with contextlib.suppress(GradientError):
                replace(self, rtol=rtol)(self.failed, Report("", self.order))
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


def _hint_at_an_adapter(error: Exception, f: Any) -> None:
    frames = [frame.f_globals for frame, _ in traceback.walk_tb(error.__traceback__)]
    homes = {str(names.get("__name__")).partition(".")[0] for names in frames}
    if any(names.get("__name__") == Adapter.__module__ for names in frames):
        return
    homes |= {str(getattr(f, "__module__", "")).partition(".")[0]}
    # Functions written in C leave no frame, but the user's own module has imported their library.
    message = str(error)
    is_torchs = "torch" in sys.modules and any(x in message for x in ("must be Tensor", "torch."))
    for library, is_likely in (("torch", is_torchs), ("jax", "JAX" in message)):
        if library in homes or is_likely:
            error.add_note(
                f"For code that is written in {library}, check testing.from_{library}(f)."
            )


def _search(
    hypothesis: Any,
    run: Callable[[Sequence[Any]], None],
    inputs: Sequence[Any],
    check: _Check,
    examples: int | None,
    report: Report,
) -> None:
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
            run([x for group in groups for x in group])
        except NothingChecked as error:
            skipped[:] = [error]
            report.discarded += 1
            hypothesis.reject()

    drawn = st.tuples(*map(arguments, inputs))
    try:
        hypothesis.seed(check.seed)(settings(hypothesis.given(drawn)(search)))()
    except hypothesis.errors.Unsatisfiable:
        if skipped:
            raise skipped[0] from None
        raise


def _as_arguments(drawn: Any) -> tuple[Any, ...]:
    """A drawn tuple with float arrays in it is several arguments; one of axes or indices is not."""
    is_group = type(drawn) is tuple and any(
        isinstance(x, np.ndarray) and x.dtype.kind == "f" for x in drawn
    )
    return drawn if is_group else (drawn,)
