"""Running a program statement by statement. A transform of programs gives its own `evaluate`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.conversion import value_of
from ..core.tensor import Tensor
from ..ops.kinds import as_tensor
from ..ops.trees import leaves, map_leaves
from . import calls
from .program import Program, Value

Evaluate = Callable[[Value, tuple[Any, ...], dict[str, Any]], Any]
"""`evaluate(statement, args, kwargs)`, where each operand has been replaced by its result."""


def evaluate(statement: Value, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A statement's meaning. With Tensors among the operands it is recorded, if it has a rule."""
    call = statement.call
    if any(isinstance(x, Tensor) for x in leaves((args, kwargs))):
        if call is calls.CONVERT:
            return args[0].astype(args[1])
        if call in (calls.ASSIGN, calls.ACCUMULATE):
            return _written(call, *args)
        if call is calls.OPAQUE and not statement.function.written:
            return _on_tensors(statement, args, kwargs)
        if call in (calls.GATHER, calls.PICK):
            return as_tensor(args[0])[args[1]]
        if call is not None and (call.result == "nothing" or call is calls.PYTHON):
            args, kwargs = map_leaves(value_of, (args, kwargs))
    return statement.function(*args, **kwargs)


def _written(call: Any, array: Any, index: Any, ufunc: Any, *operands: Any) -> Tensor:
    result = as_tensor(array).copy()
    if call is calls.ACCUMULATE:
        ufunc.at(result, index, *operands)
    else:
        result[index] = operands[0] if ufunc is None else ufunc(*operands)
    return result


def _on_tensors(statement: Value, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    bare_args, bare_kwargs = map_leaves(value_of, (args, kwargs))
    statement.function(*bare_args, **bare_kwargs)  # It checks the result's shape.
    return statement.function.function(*args, **kwargs)


def interpret(program: Program, inputs: Sequence[Any], evaluate: Evaluate = evaluate) -> list[Any]:
    """The outputs, given a value for each of `program.inputs`. A failed check raises `Mismatch`."""
    results = dict(zip(program.inputs, inputs, strict=True))

    def result_of(value: Value) -> Any:
        return value.constant if value.is_constant else results[value]

    with np.errstate(all="ignore"):
        for statement in program.statements:
            results[statement] = evaluate(statement, *statement.substitute(result_of))
    return [result_of(value) for value in program.outputs]
