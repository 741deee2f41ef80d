"""Catching ops that write into their arguments."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.conversion import all_examples
from ...core.mode import Observer, Options, Run
from ...core.node import Node
from ...core.primitive import Primitive
from ...ops.custom import Isolated
from ..diagnosis.report import GradientError


class PurityGuard(Observer):
    """Raises if a forward function or a rule changes an array that it was given."""

    def forward(self, op: Primitive, run: Run, args: Sequence[Any], options: Options) -> Any:
        return _run_checked(op, "the forward function", run, [], args, options)

    def rule(self, node: Node, run: Run, args: Sequence[Any], options: Options, at: int) -> Any:
        assert node.op is not None
        # Gradients are often read-only, and NumPy's own error would not name the op.
        args = [x.copy() if _is_array(x) and not x.flags.writeable else x for x in args]
        return _run_checked(node.op, "a rule", run, ["grad", "out"], args, options)


def _run_checked(
    op: Primitive, role: str, run: Run, first: list[str], args: Sequence[Any], options: Options
) -> Any:
    """Call `run`, whose arguments are those named `first` and then the op's inputs."""
    if isinstance(run, Isolated):  # Unwrap it, so that a write shows which argument it hit.
        run = run.unguarded
    names = [*first, *[f"input {position}" for position in range(len(args))]]
    given = {**dict(zip(names, args, strict=False)), **options}
    before = {name: all_examples(x).tobytes() for name, x in given.items() if _is_array(x)}
    result = run(*args, **options)
    for name, content in before.items():
        if all_examples(given[name]).tobytes() != content:
            error = GradientError(
                f"{role} of {op.name} changed its argument '{name}' in place, which other ops "
                "still need. Write `a = a * b` in place of `a *= b`, or work on a copy."
            )
            error.op = op.name
            raise error
    return result


def _is_array(x: Any) -> bool:
    return isinstance(x, np.ndarray)
