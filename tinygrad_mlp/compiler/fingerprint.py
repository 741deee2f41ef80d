"""Telling that two programs, perhaps of different models or functions, compute the same."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .program import Program, Repetition, Value

_MOST_CONSTANT_BYTES = 1 << 20  # A cache should not keep anyone's data set alive.
_MOST_STATEMENTS = 20_000  # Nor a long program, which takes kilobytes for each.
_LITERALS = (bool, int, float, str, slice, type(None), type(...))


@dataclass(frozen=True)
class Fingerprint:
    """Equal for programs that differ only in their names. It holds one of them."""

    key: Hashable
    program: Program = field(compare=False)


class _Unknown(Exception):
    pass


def fingerprint(program: Program) -> Fingerprint | None:
    """None if the program is long, has large constants, or has what cannot be compared."""
    if len(program.statements) > _MOST_STATEMENTS:
        return None
    values = [*program.inputs, *program.statements]
    numbers = {value: number for number, value in enumerate(values)}
    constant_bytes = 0

    def operand(x: Any) -> Any:
        nonlocal constant_bytes
        kind = type(x)
        if kind is Value and not x.is_constant:
            return numbers[x]
        if kind is Value and x.dtype is not None:
            if (constant_bytes := constant_bytes + x.nbytes) > _MOST_CONSTANT_BYTES:
                raise _Unknown
            contents = repr(x.constant) if x.is_python else x.is_blank or x.constant.tobytes()
            return x.kind, x.shape, x.dtype, x.strides, contents
        if kind in _LITERALS:
            return repr(x)  # Which tells 1 from 1.0, and 0.0 from -0.0.
        if kind in (tuple, list):
            return kind, *map(operand, x)
        if kind is dict:
            return kind, *map(operand, x.items())
        if kind in (type, np.ufunc) or isinstance(x, np.dtype):
            return kind, x
        raise _Unknown

    def statement(x: Value) -> Hashable:
        if x.call is not None and x.call.result == "unknown":
            raise _Unknown
        operands = tuple(map(operand, x.args)), operand(x.kwargs) if x.kwargs else None
        function = _of_loop(x.function) if isinstance(x.function, Repetition) else x.function
        return x.call, function, x.kind, x.shape, x.dtype, x.strides, operands

    try:
        replaces = tuple((at, numbers.get(old)) for at, old in program.replaces.items())
        key = tuple(map(statement, values)), operand(program.outputs), replaces
    except _Unknown:
        return None
    return Fingerprint(key, program)


def _of_loop(loop: Repetition) -> Hashable:
    if (body := fingerprint(loop.body)) is None:
        raise _Unknown
    return body.key, loop.carries, loop.sequences, loop.length, loop.reverse, loop.is_while
