"""Making a program shorter. Every rewrite gives the same numbers, bit for bit.

Constants need no folding here: a call on constants alone is never recorded.
"""

import collections
import dataclasses
import operator
from typing import Any

import numpy as np

from ..support.trees import map_leaves
from . import program as ops
from .program import CHECKS, Program, Value, is_basic, is_fresh


def simplify(program: Program) -> Program:
    replaced: dict[Value, Value] = {}
    seen: dict[Any, Value] = {}
    statements = []
    for value in program.statements:
        value.args, value.kwargs = value.substitute(lambda x: replaced.get(x, x))
        shorter = _rewrite(value)
        if shorter is value and value.function is not ops.draw:
            shorter = seen.setdefault(_key(value), value)
        if shorter is value:
            statements.append(value)
        else:
            replaced[value] = shorter
            shorter.name = shorter.name or value.name
    outputs = [replaced.get(value, value) for value in program.outputs]
    outputs = _give_own_memory(outputs, statements)
    statements = _without_dead_code(
        _write_results_in_place(_without_dead_code(statements, outputs), outputs), outputs
    )
    _skip_overwritten_fills(statements, outputs)
    used = {*outputs, *(x for value in statements for x in value.operands)}
    inputs = [value for value in program.inputs if value in used]
    return Program(program.name, inputs, _scalars_first(statements), outputs, program.replaces)


def _key(value: Value) -> str:
    """Equal for two statements that compute the same thing."""

    def identify(x: Any) -> Any:
        # Small constants match by contents and large ones by identity, to keep keys short.
        if type(x) is Value and x.is_constant and x.size <= 256 and x.dtype is not None:
            return (x.kind, x.dtype, x.shape, x.is_blank, np.asarray(x.constant).tobytes())
        return x if x is None or type(x) in (bool, int, float, str, slice) else ("id", id(x))

    return repr(map_leaves(identify, (value.function, value.args, value.kwargs)))


def _is_all(x: Any, number: int) -> bool:
    if type(x) is Value:
        return x.is_constant and bool(np.all(x.constant == number))
    return type(x) in (int, float) and x == number


def _rewrite(value: Value) -> Value:
    """An earlier value that equals this one. Failing that, this one, perhaps made simpler."""
    function, args = value.function, value.args
    first = args[0] if args and type(args[0]) is Value else None

    def can_stand_in(x: Any) -> bool:
        same_kind = type(x) is Value and x.is_python == value.is_python
        return same_kind and (x.shape, x.dtype) == (value.shape, value.dtype)

    if isinstance(function, np.ufunc) and function.signature is None and not value.kwargs:
        # A ufunc broadcasts by itself, so its operands need no `broadcast_to`.
        unbroadcast = [
            x.args[0] if getattr(x, "function", None) is np.broadcast_to else x for x in args
        ]
        shapes = [getattr(x, "shape", ()) for x in unbroadcast]
        if np.broadcast_shapes(*shapes) == value.shape and not any(
            map(_is_python_value, unbroadcast)
        ):
            args = value.args = tuple(unbroadcast)
        if any(_is_array_of(x, value.dtype) and not x.is_constant for x in args):
            args = value.args = tuple(_as_literal(x, value.dtype) for x in args)
    if (
        function in (np.multiply, np.divide, operator.mul)
        and can_stand_in(args[0])
        and _is_all(args[1], 1)
    ):
        return args[0]  # type: ignore[no-any-return]
    if function in (np.multiply, operator.mul) and can_stand_in(args[1]) and _is_all(args[0], 1):
        return args[1]  # type: ignore[no-any-return]
    if function is np.power and can_stand_in(first) and type(args[1]) is int and args[1] == 2:
        value.function, value.args = np.square, (first,)
    # `s != s` for s = vdot(x, x) is how eager code looks for a NaN in x.
    if function is np.not_equal and first and first is args[1] and _is_sum_of_squares(first):
        value.function, value.args = ops.has_nan, first.args[:1]
    replaces_all = function is ops.assign and args[2] is None and _selects_all(args[1])
    if replaces_all and can_stand_in(args[3]) and args[3].layout == value.layout:
        return args[3]  # type: ignore[no-any-return]
    if first is None:
        return value

    if function is np.reshape and first.function is np.reshape:
        first = first.args[0]
        value.args = (first, args[1])
    if function is np.transpose and first.function is np.transpose:
        first, inner = first.args
        value.args = (first, tuple(inner[axis] for axis in args[1]))
    does_nothing = (
        function in (np.reshape, np.broadcast_to)
        or (function is np.transpose and list(value.args[1]) == sorted(value.args[1]))
        or (function is operator.getitem and first.dtype is not None and _selects_all(args[1]))
        or (function is ops.convert and (first.strides == value.strides or value.size == 1))
    )
    return first if does_nothing and can_stand_in(first) else value


def _is_sum_of_squares(value: Value) -> bool:
    return value.function is np.vdot and value.args[0] is value.args[1]


def _is_array_of(x: Any, dtype: Any) -> bool:
    return type(x) is Value and not x.is_python and x.dtype == dtype


def _as_literal(x: Any, dtype: Any) -> Any:
    """A float constant as a Python number, which means the same beside an array of its dtype."""
    is_number = _is_array_of(x, dtype) and x.is_constant and not x.shape and dtype.char in "fd"
    return x.constant.item() if is_number and np.isfinite(x.constant) else x


def _is_python_value(x: Any) -> bool:
    return type(x) is Value and x.is_python


def _selects_all(index: Any) -> bool:
    return is_basic(index) and all(entry in (..., slice(None)) for entry in index)


def _give_own_memory(outputs: list[Value], statements: list[Value]) -> list[Value]:
    """Copy each output that could share memory with an input, a constant or another output."""
    owned: list[Value] = []
    for value in outputs:
        if not value.is_python and (
            not is_fresh(value) or value in owned or not _is_c_ordered(value)
        ):
            copy = Value.like(np.empty(value.shape, value.dtype), function=ops.convert)
            copy.args = (value, value.dtype, "C")
            copy.phase = statements[-1].phase if statements else "forward"
            if value.function is not None:
                copy.name, value.name = value.name, None
            statements.append(value := copy)
        owned.append(value)
    return owned


def _is_c_ordered(value: Value) -> bool:
    return list(value.layout) == sorted(value.layout)


def _without_dead_code(statements: list[Value], outputs: list[Value]) -> list[Value]:
    """Keep what the outputs need, what checks something, and draws, which advance the generator."""
    needed, kept = set(outputs), []
    for value in reversed(statements):
        if value in needed or value.function in (*CHECKS, ops.draw) or _checks_index(value):
            needed.update(value.operands)
            kept.append(value)
    return kept[::-1]


def _checks_index(value: Value) -> bool:
    """Whether a statement indexes with traced values, and so may raise IndexError."""
    if value.function is not operator.getitem or value.args[0].dtype is None:
        return False
    return any(not index.is_constant for index in value.operands[1:])


def _write_results_in_place(statements: list[Value], outputs: list[Value]) -> list[Value]:
    """Turn `t = a + b; x[i] = t` into `np.add(a, b, out=x[i])`."""
    uses = collections.Counter(outputs + [x for value in statements for x in value.operands])
    for value in statements:
        if value.function is ops.assign and value.args[2] is None and is_basic(value.args[1]):
            array, index, _, new = value.args
            if type(new) is not Value or not isinstance(new.function, np.ufunc) or new.kwargs:
                continue
            region = np.broadcast_to(0, value.shape)[index].shape
            fills_it = region and (new.shape, new.dtype) == (region, value.dtype)
            if fills_it and uses[new] == 1 and ops.cannot_fail(new):
                value.args = (array, index, new.function, *new.args)
    return statements


def _skip_overwritten_fills(statements: list[Value], outputs: list[Value]) -> None:
    """Do not fill an array with a constant if every element is assigned before any is read."""
    uses = collections.Counter(outputs + [x for value in statements for x in value.operands])
    # By the latest assignment of a chain: its first one, and a mask of the elements left to assign.
    unwritten: dict[Value, tuple[Value, Any]] = {}
    for value in statements:
        if value.function is not ops.assign or not is_basic(value.args[1]):
            continue
        array = value.args[0]
        if array.is_constant and not array.is_blank:
            first, mask = value, np.ones(value.shape, bool)
        elif array in unwritten and uses[array] == 1:
            first, mask = unwritten.pop(array)
        else:
            continue
        mask[value.args[1]] = False
        if mask.any():
            unwritten[value] = (first, mask)
        else:
            first.args = (dataclasses.replace(first.args[0], is_blank=True), *first.args[1:])


def _scalars_first(statements: list[Value]) -> list[Value]:
    """Move arithmetic on Python inputs, such as the learning rate, and its checks to the top."""
    early: dict[Value, None] = {}
    for value in statements:
        is_ready = all(x.is_python and (x.function is None or x in early) for x in value.operands)
        if is_ready and (value.function is ops.expect or value.is_python):
            early[value] = None
            value.phase = "settings"
    return [*early, *(value for value in statements if value not in early)]
