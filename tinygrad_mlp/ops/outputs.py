"""An op with several outputs. Its node holds them end to end in one vector.

The backward pass thus sees an ordinary node, and calls each rule once for all the outputs.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from typing import Any

import numpy as np

from ..core.conversion import Array, Shape, TensorBase, as_array
from ..core.primitive import Primitive
from .trees import maker

LAYOUT = "output layout"
"""The option under which a node has its `Layout`, and that of a `JointOp` its saved values too.

It is no identifier, so no function has it.
"""


@dataclasses.dataclass(frozen=True)
class Part:
    """Where one output is in the vector."""

    number: int
    start: int
    stop: int
    shape: Shape
    dtype: np.dtype[Any]


@dataclasses.dataclass(frozen=True)
class Layout:
    make: Any  # Builds the kind of tuple that the op returned.
    parts: tuple[Part, ...]

    def split(self, vector: Any, take: Any) -> Any:
        """The outputs, each from `take(vector, part=)`."""
        return self.make([take(vector, part=part) for part in self.parts])


def as_result(value: Any, op_name: str) -> Array:
    """What a forward function returned, as an array."""
    if not isinstance(value, (TensorBase, tuple)):
        array = as_array(value)
        if array.dtype.kind in "biufc":
            return array
    raise TypeError(
        f"{op_name} must return one array of numbers, or a tuple of them, computed from its "
        f"arguments alone, but it returned {value!r}."
    )


def join(outputs: tuple[Any, ...], op_name: str) -> tuple[Any, Layout]:
    """The vector of `outputs`, and how to take it apart."""
    if not outputs:
        raise TypeError(f"{op_name} returned an empty tuple. Return at least one array.")
    arrays = [as_result(output, op_name) for output in outputs]
    # Never float16, for which the backward pass would round every gradient.
    dtype = np.result_type(np.float32, *[x.dtype for x in arrays])
    for x in arrays:
        if x.dtype.kind in "iu" and x.dtype.itemsize == 8 and np.any(abs(x * 1.0) >= 2**53):
            raise ValueError(
                f"{op_name} has several outputs, whose integers must be below 2**53 in size. "
                "Compute that output in a function of its own."
            )
    edges = [0, *itertools.accumulate(math.prod(x.shape) for x in arrays)]
    parts = [Part(i, edges[i], edges[i + 1], x.shape, x.dtype) for i, x in enumerate(arrays)]
    vector = np.concatenate([x.reshape(-1).astype(dtype, copy=False) for x in arrays])
    return vector, Layout(maker(outputs), tuple(parts))


def output(vector: Any, part: Part) -> Any:
    """One output, as a copy."""
    flat = vector[part.start : part.stop]
    return (flat if part.dtype.kind == "c" else flat.real).reshape(part.shape).astype(part.dtype)


def output_gradient(grad: Any, part: Part) -> Any:
    """The gradient of one output, or None if that is of integers or booleans."""
    return output(grad, part) if part.dtype.kind in "fc" else None


def _output_rule(grad: Any, out: Any, vector: Any, part: Part) -> Any:
    before, after = np.zeros(part.start, grad.dtype), np.zeros(vector.size - part.stop, grad.dtype)
    return np.concatenate([before, grad.reshape(-1), after])


take_output = Primitive(output, _output_rule, reads="")
