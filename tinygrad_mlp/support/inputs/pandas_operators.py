"""Making `frame @ tensor` and `series += tensor` work.

pandas leaves its other operators to an operand with a higher `__pandas_priority__`, but not these.
They are wrapped so that they do so for a recorded Tensor, which they could only have refused.
"""

import functools
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .conversion import TensorBase

_IN_PLACE = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")


def adapt_pandas() -> None:
    """Wrap the operators now or, since importing pandas is slow, whenever the user imports it."""
    if (pandas := sys.modules.get("pandas")) is not None:
        _wrap_operators(pandas)
    else:
        sys.meta_path.insert(0, _AfterImport())


class _AfterImport:
    """An import hook that finds nothing itself, and only learns when pandas has loaded."""

    is_searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "pandas" or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_wrap(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == "pandas":  # A loader may serve other modules too.
                    _wrap_operators(module)

            spec.loader.exec_module = execute_and_wrap  # type: ignore[method-assign]
        return spec


def _wrap_operators(pandas: Any) -> None:
    for kind in (pandas.Series, pandas.DataFrame):
        for name in ("__matmul__", *[f"__i{each}__" for each in _IN_PLACE]):
            setattr(kind, name, _deferring(getattr(kind, name)))


def _deferring(operator: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    @functools.wraps(operator)
    def apply(self: Any, other: Any) -> Any:
        if not isinstance(other, TensorBase):
            return operator(self, other)
        return NotImplemented if other.is_recorded else operator(self, other.data)

    return apply
