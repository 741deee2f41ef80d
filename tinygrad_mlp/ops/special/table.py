"""The op for each of SciPy's ufuncs, made from the slopes that the families list.

A slope is `slope(out, *inputs)`, the derivative in one input, or None if that has no closed form.
Slopes call only functions that have slopes too, so derivatives exist to any order.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.primitive import Primitive, Rule
from ..common import as_dtype, operand, unknown_rule
from . import elementary, gamma, hypergeometric, normal

SLOPES = elementary.SLOPES | gamma.SLOPES | hypergeometric.SLOPES | normal.SLOPES


def op_for(ufunc: np.ufunc) -> Primitive | None:
    """The differentiable form of `ufunc`, if it is one of SciPy's that we know."""
    home = sys.modules.get("scipy.special._ufuncs")  # Whoever has the ufunc has imported this.
    name = ufunc.__name__
    return _op(ufunc) if name in SLOPES and getattr(home, name, None) is ufunc else None


@functools.cache
def _op(ufunc: np.ufunc) -> Primitive:
    rules = [
        _rule(ufunc, slope) if slope else unknown_rule(ufunc, position)
        for position, slope in enumerate(SLOPES[ufunc.__name__])
    ]
    return Primitive(ufunc, *rules)


def _rule(ufunc: np.ufunc, slope: Callable[..., Any]) -> Rule:
    def rule(grad: Any, out: Any, *inputs: Any) -> Any:
        # Many slopes are differences of close numbers, which float32 would not resolve.
        doubles = [as_dtype(operand(x), np.float64) for x in inputs]
        return grad * slope(out if out.dtype == np.float64 else ufunc(*doubles), *doubles)

    return rule
