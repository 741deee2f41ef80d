"""A function as a program with no state, for transforms and exporters to read."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..core.conversion import as_numbers, value_of
from ..core.tensor import Tensor, wrap
from ..ops.trees import leaves, map_leaves, rebuild
from .guarding.snapshots import is_data
from .guarding.undo import Undo
from .program import JitError, Program, Value, constant
from .simplify import simplify
from .tracing.dry_run import trace
from .tracing.traced import Traced
from .tracing.watching import active

_found: WeakKeyDictionary[Any, tuple[list[Value], Any]] = WeakKeyDictionary()
"""By a trace's state. A variable of `to_program` would be taken for the function's state."""


@dataclass
class Staged:
    """`program.inputs` are the `arguments`, then the `tensors`, then any `generator`."""

    program: Program
    arguments: list[Value]
    """One for each array or Tensor among the leaves of the arguments, in order."""
    tensors: dict[Value, Tensor]
    """The Tensors that the program reads and that were not passed to it, such as parameters."""
    generator: Value | None
    """The input for `ops.random.generator()`, if the program draws."""
    result: Any
    """The nesting of the function's result, with a Value in place of each output."""
    complaint: str | None
    """Why another call of the function may differ from the program, as when it uses np.random."""

    def rebuild(self, outputs: Sequence[Any]) -> Any:
        """The function's result, around one thing for each of `program.outputs`."""
        remaining = iter(outputs)
        return map_leaves(lambda x: next(remaining) if type(x) is Value else x, self.result)


def _is_array(x: Any) -> bool:
    return type(x) is Traced or isinstance(x, Tensor) or is_data(x)


def to_program(f: Callable[..., Any], *args: Any) -> Staged:
    """Trace `f(*args)`, and change nothing. All but arrays and Tensors is fixed as it is now.

    A branch on a value becomes a check in the program. A function that updates state is refused.
    """
    given = leaves(args)
    # Views, so that an array which is passed twice is two inputs.
    arrays = [as_numbers(value_of(x)).view() for x in given if _is_array(x)]

    def on_arrays(*traced: Any) -> None:
        remaining = iter(traced)

        def stand_in(x: Any) -> Any:
            if isinstance(x, Tensor):
                return wrap(next(remaining), None, x._tensor_class)
            return next(remaining) if _is_array(x) else x

        result = map_leaves(_as_value, f(*rebuild(args, map(stand_in, given))))
        _found[active.get()] = [x.source for x in traced], result

    rollback = Undo()
    traced = rollback.after(lambda: trace(on_arrays, (*arrays,), {}, False, rollback))
    state = traced.state
    arguments, result = _found.pop(state)
    name = getattr(f, "__name__", type(f).__name__)
    if state.tensors.changed or state.recorder.updated:
        raise JitError(
            f"{name} changes a Tensor that outlives it, which a program alone cannot do. Put a "
            "model in eval mode, and return gradients in place of calling backward()."
        )

    tensors, generators = {}, []
    for value, source in state.inputs.sources.items():
        tensor, role = state.inputs.roles.get(value, (None, ""))
        if tensor is not None and not role:
            tensors[value] = tensor
        elif value.dtype is None:
            generators.append(value)
        elif value not in arguments:  # Such as a stored gradient, or a learning rate.
            value.is_constant, value.constant = (
                True,
                copy.copy(eval(source, state.guards.namespace)),
            )
    outputs = [x for x in leaves(result) if type(x) is Value]
    program = simplify(
        Program(name, [*tensors, *generators], state.recorder.statements, outputs, {})
    )
    tensors = {value: tensors[value] for value in program.inputs if value in tensors}
    generator = next((value for value in program.inputs if value in generators), None)
    program.inputs[:0] = arguments
    return Staged(program, arguments, tensors, generator, result, traced.complaint)


def _as_value(leaf: Any) -> Any:
    x = value_of(leaf)
    if type(x) is Traced:
        return x.value
    return constant(np.array(x)) if _is_array(x) else x
