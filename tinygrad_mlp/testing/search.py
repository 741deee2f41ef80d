"""A search with Hypothesis for inputs at which a check fails."""

import contextvars
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ..ops.trees import leaves, rebuild
from .diagnosis.errors import NothingChecked
from .diagnosis.report import Report

OUTSIDE_DOMAIN = ValueError, ArithmeticError, RuntimeError  # As solvers and `math` raise there.
NARROW_THE_SEARCH = (
    "If f is not meant for such inputs, give testing.tensors a min_value and a max_value. For a "
    "solver, draw testing.well_conditioned or testing.positive_definite matrices."
)
_NESTED_EXAMPLES = 20  # The user's own `@given` repeats the search, and has a deadline.


def has_strategy(tree: Any) -> bool:
    # Hypothesis is optional. A caller with a strategy, or inside `@given`, has imported it already.
    st = getattr(sys.modules.get("hypothesis"), "strategies", None)
    return st is not None and any(isinstance(x, st.SearchStrategy) for x in leaves(tree))


def is_inside_given() -> bool:
    hypothesis = sys.modules.get("hypothesis")
    return hypothesis is not None and hypothesis.currently_in_test_context()


def search(
    check: Callable[..., None], call: Any, report: Report, seed: int, examples: int | None
) -> None:
    """Run `check(f, inputs, keywords)` on draws from the strategies in `call`, which has those."""
    __tracebackhide__ = True
    if not is_inside_given():
        return _search(check, call, report, seed, examples)
    context, examples = contextvars.copy_context(), examples or _NESTED_EXAMPLES
    with ThreadPoolExecutor(1) as thread:  # Hypothesis runs one search in each thread.
        thread.submit(lambda: context.run(_search, check, call, report, seed, examples)).result()


def _search(
    check: Callable[..., None], call: Any, report: Report, seed: int, examples: int | None
) -> None:
    __tracebackhide__ = True
    hypothesis: Any = sys.modules["hypothesis"]
    st, phase = hypothesis.strategies, hypothesis.Phase

    def nested(tree: Any) -> Any:
        if not has_strategy(tree):
            return st.just(tree)
        parts = [x if has_strategy(x) else st.just(x) for x in leaves(tree)]
        return st.tuples(*parts).map(lambda drawn: rebuild(tree, drawn))

    def arguments(given: Any) -> Any:
        is_one = isinstance(given, st.SearchStrategy)
        return given.map(_as_arguments) if is_one else st.tuples(nested(given))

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

    def try_example(drawn: Any) -> None:
        __tracebackhide__ = True
        f, keywords, *groups = drawn
        drawn_inputs = [x for group in groups for x in group]
        try:
            check(f, drawn_inputs, keywords)
        except NothingChecked as error:
            skipped[:] = [error]
            report.discarded += 1
            hypothesis.reject()
        except OUTSIDE_DOMAIN as error:
            error.add_note(f"The search drew {drawn_inputs!r}.\n{NARROW_THE_SEARCH}")
            raise

    f, inputs, keywords = call
    drawn = st.tuples(nested(f), nested(keywords), *map(arguments, inputs))
    try:
        hypothesis.seed(seed)(settings(hypothesis.given(drawn)(try_example)))()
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
