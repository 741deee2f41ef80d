"""Tracing again, with the arguments taken in another way, when the first way fails."""

from collections.abc import Callable
from typing import Any

from ...core.errors import warn
from ...ops.labels import is_labelled
from ...ops.trees import leaves
from ..guarding.undo import Undo
from ..program import JitError, Uncompilable
from .boundary.array_arguments import PandasAs
from .dry_run import Trace, trace


def best_trace(
    function: Callable[..., Any], args: Any, kwargs: Any, floats_vary: bool, rollback: Undo
) -> Trace:
    def attempt(floats_vary: bool, pandas_as: PandasAs) -> Trace | Exception:
        rollback.run()
        try:
            return trace(function, args, kwargs, floats_vary, rollback, pandas_as)
        except Exception as error:
            return error

    # It may need real floats. If that is not why it fails, it fails again without.
    if floats_vary and isinstance(traced := attempt(True, "stand-in"), Trace):
        return traced
    try:
        rollback.run()
        return trace(function, args, kwargs, False, rollback)
    except Exception as error:
        is_refused = isinstance(error, JitError) and not isinstance(error, Uncompilable)
        if is_refused or not any(map(is_labelled, leaves([args, kwargs]))):
            raise
        # A function that fails on a DataFrame but works on its array, as with `x[:, 0]`, gets that.
        on_pandas = attempt(False, "itself")
        if isinstance(on_pandas, Trace | JitError):
            raise
        if not isinstance(traced := attempt(False, "array"), Trace):
            raise
    warn(
        f"tg.jit gives this function arrays in place of its pandas arguments, on which it raises "
        f"{type(on_pandas).__name__}. Pass np.asarray of them, and it works uncompiled too."
    )
    return traced
