"""Letting a backward loop read what the forward one has computed, in place of computing it again.

A backward step starts by repeating the forward step, from the carry that this had. That is cheaper
than memory for plain arithmetic, but not for products or for functions such as `tanh`.
"""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from . import calls
from .program import Repetition, Value, copied

_CHEAP = {np.add, np.subtract, np.multiply, np.divide, np.negative, np.square, np.sqrt, np.absolute}
_CHEAP |= {np.maximum, np.minimum, np.less, np.less_equal, np.greater, np.greater_equal}
_TINY = 16  # Elements. Machine code has these in registers.

Key = Callable[[Any], Hashable]


def save_results(statements: list[Value], key: Key) -> list[Value]:
    """`key` is equal for two operands that mean the same. It leaves dead code behind."""
    results: dict[Value, dict[int, Value]] = {}  # Of each loop, by position.
    for value in statements:
        if value.call is calls.RESULT:
            results.setdefault(value.args[0], {})[value.args[1]] = value
        elif value.call is calls.LOOP:
            stacks = [x for x in value.args[1:] if x.call is calls.RESULT]
            for forward in {x.args[0]: None for x in stacks}:
                if _has_same_rows(forward, value, key):
                    _save(forward, value, results[forward], key)
    others = [x for x in statements if x.call is not calls.RESULT]
    return [x for value in others for x in (value, *results.get(value, {}).values())]


def _has_same_rows(forward: Value, backward: Value, key: Key) -> bool:
    first, second = forward.function, backward.function
    is_alike = first.length == second.length and key(forward.args[0]) == key(backward.args[0])
    return bool(is_alike and first.may_save and not (first.is_while or second.is_while))


def _save(forward: Value, backward: Value, results: dict[int, Value], key: Key) -> None:
    first: Repetition = forward.function
    second: Repetition = backward.function
    body = copied(second.body)
    twins = _twin_inputs(forward, backward, results, key)
    computed = {_signature(value, {}, key): value for value in first.body.statements}
    outputs, costly, saved, statements = [*first.body.outputs], set[Value](), {}, []
    for value in body.statements:
        if twin := computed.get(_signature(value, twins, key)):
            twins[value] = twin
            if _is_costly(value) or not costly.isdisjoint(value.operands):
                costly.add(value)
            if value in costly and value.is_fresh and not value.is_python and value.size:
                saved[value] = _stack_of(twin, forward, outputs, results)
        if not (twin and (value in saved or value.dtype is None)):  # Its checks have passed.
            statements.append(value)

    # Each saved statement becomes an input, which is a row of one more sequence.
    for value in saved:
        value.call, value.function, value.args, value.kwargs = None, None, (), {}
    at = second.carries + second.sequences
    body.inputs, body.statements = [*body.inputs[:at], *saved, *body.inputs[at:]], statements
    backward.args = (*backward.args[: 1 + at], *saved.values(), *backward.args[1 + at :])
    backward.function = dataclasses.replace(
        second, body=body, sequences=second.sequences + len(saved)
    )
    forward.function = dataclasses.replace(
        first, body=dataclasses.replace(first.body, outputs=outputs)
    )


def _twin_inputs(
    forward: Value, backward: Value, results: dict[int, Value], key: Key
) -> dict[Value, Value]:
    """For inputs of the backward body, the forward body's value that is the same at each row."""

    def roles(loop: Value) -> list[tuple[Hashable, Value]]:
        carries, sequences = loop.function.carries, loop.function.sequences
        pairs = [*zip(loop.args[1:], loop.function.body.inputs, strict=True)][carries:]
        return [
            ((at < sequences, key(operand)), inner) for at, (operand, inner) in enumerate(pairs)
        ]

    known, loop = dict(roles(forward)), forward.function
    known |= {(True, x): loop.body.outputs[at] for at, x in results.items() if at >= loop.carries}
    return {inner: known[role] for role, inner in roles(backward) if role in known}


def _signature(value: Value, twins: dict[Value, Value], key: Key) -> Hashable:
    return value.call, id(value.function), key(value.substitute(lambda x: twins.get(x, x)))


def _is_costly(value: Value) -> bool:
    if value.call is calls.ELEMENTWISE:
        return value.function not in _CHEAP and value.size > _TINY
    is_product = value.call in (calls.MATMUL, calls.EINSUM, calls.SOLVE, calls.CHOLESKY)
    return is_product and any(x.size > _TINY for x in value.operands)


def _stack_of(value: Value, loop: Value, outputs: list[Value], results: dict[int, Value]) -> Value:
    """The result of a loop that has a value of its body for each row."""
    carries = loop.function.carries
    if value not in outputs[carries:]:
        stack = Value.in_c_order((loop.function.length, *value.shape), value.dtype)
        stack.call, stack.function, stack.phase = calls.RESULT, calls.RESULT.meaning, loop.phase
        stack.args, results[len(outputs)] = (loop, len(outputs)), stack
        outputs.append(value)
    return results[outputs.index(value, carries)]
