"""Catching ops that write into their arguments."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core.custom import Isolated
from ...core.mode import Observer
from ...core.primitive import Primitive
from ..diagnosis.report import GradientError


class PurityGuard(Observer):
    """Raises if a forward function or a rule changes an array that it was given."""

    def call(
        self,
        op: Primitive,
        function: Callable[..., Any],
        args: Sequence[Any],
        options: dict[str, Any],
    ) -> Any:
        is_rule = function is not op.forward
        if isinstance(function, Isolated):  # Let it write, to learn to which argument.
            function = function.function
        if is_rule:  # Gradients are often read-only, and NumPy's own error would not name the op.
            args = [x.copy() if _is_array(x) and not x.flags.writeable else x for x in args]
        names = ["grad", "out"] * is_rule + [f"input {i}" for i in range(len(args))]
        given = {**dict(zip(names, args, strict=False)), **options}
        before = {name: x.tobytes() for name, x in given.items() if _is_array(x)}
        result = function(*args, **options)
        for name, content in before.items():
            if given[name].tobytes() != content:
                error = GradientError(
                    f"{'a rule' if is_rule else 'the forward function'} of {op.name} changed its "
                    f"argument '{name}' in place, which other ops still need. Write `a = a * b` "
                    "in place of `a *= b`, or work on a copy."
                )
                error.op = op.name
                raise error
        return result


def _is_array(x: Any) -> bool:
    return isinstance(x, np.ndarray)
