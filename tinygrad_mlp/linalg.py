"""The linear algebra that NumPy lacks. For the rest, call `np.linalg` on Tensors."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .ops.common import TABLE
from .ops.linalg.matrix_functions import cho_solve, expm
from .ops.linalg.triangular import solve_triangular

__all__ = ["cho_solve", "expm", "solve_triangular"]

if not TYPE_CHECKING:  # To a type checker, a module with `__getattr__` has every name.

    def __getattr__(name: str) -> Any:
        has_rule = name in np.linalg.__all__ and getattr(np.linalg, name) in TABLE
        advice = f" Use np.linalg.{name}, which takes Tensors." if has_rule else ""
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}.{advice}")
