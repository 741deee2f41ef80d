"""Making a program shorter. Every rewrite gives the same numbers, bit for bit.

Constants need no folding here: a call on constants alone is never recorded.
"""

import collections
import dataclasses
import math
import operator
from collections.abc import Hashable
from typing import Any

import numpy as np

from . import calls
from .calls import is_basic
from .program import Program, Repetition, Value, copied
from .saving import save_results

Uses = dict[Value, int]  # How often each value is an operand or an output.


def simplify(program: Program) -> Program:
    program = _simplified(program, len(program.outputs))
    used = {*program.outputs, *[x for value in program.statements for x in value.operands]}
    return dataclasses.replace(program, inputs=[x for x in program.inputs if x in used])


def simplify_loop(loop: Repetition) -> Repetition:
    """The same loop with a shorter body, in which the next carry may overwrite the last."""
    body = _simplified(loop.body, loop.carries)
    for at, value in enumerate(body.outputs[: loop.carries]):
        if list(value.layout) != sorted(value.layout):  # The body takes its carry in C order.
            copy = body.outputs[at] = _copy_of(value, Value.in_c_order(value.shape, value.dtype))
            body.statements.append(copy)
    body.replaces = dict(enumerate(body.inputs[: loop.carries]))
    return dataclasses.replace(loop, body=body)


def standalone(body: Program) -> Program:
    """A loop's body with outputs that share no memory, as those of a whole program are."""
    return _simplified(copied(body), len(body.outputs))


def _simplified(program: Program, owners: int) -> Program:
    """With all its inputs. So many of the outputs get memory of their own."""
    replaced: dict[Value, Value] = {}
    seen: dict[Hashable, Value] = {}
    statements = []
    for value in program.statements:
        value.args, value.kwargs = value.substitute(lambda x: replaced.get(x, x))
        shorter = _rewrite(value)
        if shorter is value and not (_has_effects(value) or value.is_optional):
            options = _key(value.kwargs) if value.kwargs else None
            key = value.call, id(value.function), options, *map(_key, value.args)
            shorter = seen.setdefault(key, value)
        if shorter is value:
            statements.append(value)
        else:
            replaced[value] = shorter
            shorter.name = shorter.name or value.name
    outputs = [replaced.get(value, value) for value in program.outputs]
    outputs[:owners] = _give_own_memory(outputs[:owners], statements)
    statements, uses = _without_dead_code(save_results(statements, _key), outputs)
    statements = _write_results_in_place(statements, uses)
    _skip_overwritten_fills(statements, uses)
    statements = _scalars_first(statements)
    return Program(program.name, program.inputs, statements, outputs, program.replaces)


def _has_effects(value: Value) -> bool:
    return value.call is not None and value.call.has_effects and not value.is_optional


def _key(x: Any) -> Hashable:
    """Equal for two arguments that mean the same."""
    if type(x) is Value:
        # Small constants match by contents and large ones by identity, to keep keys short.
        if not x.is_constant or x.size > 256:
            return x
        contents = repr(x.constant) if x.is_python else np.asarray(x.constant).tobytes()
        return x.kind, x.dtype, x.shape, x.steps, x.is_blank, contents
    if x is None or type(x) in (bool, int, float, str, slice):
        return repr(x)  # Which tells 1 from 1.0, and 0.0 from -0.0.
    if isinstance(x, (list, tuple, dict)):
        return type(x), *map(_key, x.items() if isinstance(x, dict) else x)
    return id(x)


def _is_one(x: Any) -> bool:
    if type(x) is Value:
        return x.is_constant and bool(x.fill == 1)
    return type(x) in (int, float) and x == 1


def _rewrite(value: Value) -> Value:
    """An earlier value that equals this one. Failing that, this one, perhaps made simpler."""
    call = value.call
    if call is calls.ELEMENTWISE:
        _simplify_operands(value)
    if call in (calls.ELEMENTWISE, calls.PYTHON):
        return _rewrite_arithmetic(value)
    args = value.args
    first = args[0] if args and type(args[0]) is Value else None
    if first is None:
        return value
    replaces_all = call is calls.ASSIGN and args[2] is None and _selects_all(args[1])
    if replaces_all and _can_stand_in(args[3], value):
        return args[3]  # type: ignore[no-any-return]

    if call is first.call is calls.RESHAPE:
        first = first.args[0]
        value.args = (first, args[1])
    if call is first.call is calls.TRANSPOSE:
        first, inner = first.args
        value.args = (first, tuple(inner[axis] for axis in args[1]))
    does_nothing = (
        call in (calls.RESHAPE, calls.BROADCAST, calls.CONVERT)
        or (call is calls.TRANSPOSE and list(value.args[1]) == sorted(value.args[1]))
        or (call is calls.SLICE and _selects_all(args[1]))
    )
    return first if does_nothing and _can_stand_in(first, value) else value


def _can_stand_in(x: Any, value: Value) -> bool:
    """Whether later calls would treat the two alike, and lay out their results alike."""
    if type(x) is not Value or (x.shape, x.dtype) != (value.shape, value.dtype):
        return False
    if x.steps != value.steps:
        return False
    # NumPy checks that an integer scalar fits where it is stored, but not a 0-d array.
    return x.kind is value.kind or (
        value.dtype.kind in "bf" and not (x.is_python or value.is_python)
    )


def _simplify_operands(value: Value) -> None:
    # A ufunc broadcasts by itself, so its operands need no `broadcast_to`.
    args = [x.args[0] if type(x) is Value and x.call is calls.BROADCAST else x for x in value.args]
    if any(map(operator.is_not, args, value.args)) and not any(map(_is_python_value, args)):
        shape = np.broadcast_shapes(*[getattr(x, "shape", ()) for x in args])
        value.args = tuple(args) if shape == value.shape else value.args
    # Other libraries' ufuncs, such as SciPy's, take a Python float for a float64.
    is_numpys = vars(np).get(value.function.__name__) is value.function
    if is_numpys and any(_is_array_of(x, value.dtype) and not x.is_constant for x in value.args):
        value.args = tuple([_as_literal(x, value.dtype) for x in value.args])


def _rewrite_arithmetic(value: Value) -> Value:
    function, first, last = value.function, value.args[0], value.args[-1]
    is_real = value.dtype.kind != "c"  # A complex infinity times 1 has a NaN in it.
    if function in (np.multiply, np.divide, operator.mul) and is_real:
        if _is_one(last) and _can_stand_in(first, value):
            return first  # type: ignore[no-any-return]
        if function is not np.divide and _is_one(first) and _can_stand_in(last, value):
            return last  # type: ignore[no-any-return]
    # `s != s` for s = vdot(x, x) is how eager code looks for a NaN in x.
    if function is np.not_equal and first is last and _is_sum_of_squares(first):
        value.call, value.function, value.args = (
            calls.HAS_NAN,
            calls.HAS_NAN.meaning,
            first.args[:1],
        )
    return value


def _is_sum_of_squares(value: Value) -> bool:
    return value.call is calls.VDOT and value.args[0] is value.args[1] and value.dtype.kind == "f"


def _is_array_of(x: Any, dtype: Any) -> bool:
    return type(x) is Value and not x.is_python and x.dtype == dtype


def _as_literal(x: Any, dtype: Any) -> Any:
    """A float constant as a Python number, which means the same beside an array of its dtype."""
    is_number = _is_array_of(x, dtype) and x.is_constant and not x.shape and dtype.char in "fd"
    return x.constant.item() if is_number and math.isfinite(x.constant) else x


def _is_python_value(x: Any) -> bool:
    return type(x) is Value and x.is_python


def _selects_all(index: Any) -> bool:
    return is_basic(index) and all(entry in (..., slice(None)) for entry in index)


def _copy_of(value: Value, copy: Value) -> Value:
    """Make `copy`, which has its layout already, a statement."""
    order = "C" if list(copy.layout) == sorted(copy.layout) else "K"
    copy.call, copy.function = calls.CONVERT, calls.CONVERT.meaning
    copy.args, copy.phase = (value, value.dtype, order), value.phase
    return copy


def _give_own_memory(outputs: list[Value], statements: list[Value]) -> list[Value]:
    """Copy each output that could share memory with an input, a constant or another output."""
    results, owned = [], set()
    for value in outputs:
        if not value.is_python and (not value.is_fresh or value in owned):
            copy = _copy_of(value, value.like_a_copy())
            copy.phase = statements[-1].phase if statements else "forward"
            if value.function is not None:
                copy.name, value.name = value.name, None
            statements.append(value := copy)
        owned.add(value)
        results.append(value)
    return results


def _without_dead_code(statements: list[Value], outputs: list[Value]) -> tuple[list[Value], Uses]:
    """Keep what the outputs need, what may raise, and what has effects."""
    uses, kept = collections.Counter(outputs), []
    results = collections.defaultdict(list)  # Those of each loop that are used.
    for value in reversed(statements):
        if value in uses or value.can_fail or _has_effects(value):
            if value.call is calls.RESULT:
                results[value.args[0]].append(value)
            elif value.call is calls.LOOP:
                _prune(value, results[value])
            for operand in value.operands:
                uses[operand] = uses.get(operand, 0) + 1
            kept.append(value)
    return kept[::-1], uses


def _prune(statement: Value, results: list[Value]) -> None:
    """Have a loop compute only these results, and the parts of its carry that they need."""
    loop: Repetition = statement.function
    wanted = {value.args[1] for value in results} | {*[0] * loop.is_while}
    while True:
        positions = sorted(wanted)
        body = copied(loop.body)
        body.outputs = [body.outputs[at] for at in positions]
        body.statements, uses = _without_dead_code(body.statements, body.outputs)
        read = {at for at, value in enumerate(body.inputs) if value in uses}
        if (carried := {at for at in read if at < loop.carries}) <= wanted:
            break
        wanted |= carried
    taken = sorted(read | {at for at in wanted if at < loop.carries})
    body.inputs = [body.inputs[at] for at in taken]
    carries = sum(at < loop.carries for at in taken)
    sequences = sum(at < loop.carries + loop.sequences for at in taken) - carries
    pruned = dataclasses.replace(loop, body=body, carries=carries, sequences=sequences)
    statement.function = simplify_loop(pruned)
    statement.args = (statement.args[0], *[statement.args[1 + at] for at in taken])
    for value in results:
        value.args = (statement, positions.index(value.args[1]))


def _write_results_in_place(statements: list[Value], uses: Uses) -> list[Value]:
    """Turn `t = a + b; x[i] = t` into `np.add(a, b, out=x[i])`."""
    merged = set()
    for value in statements:
        if value.call is calls.ASSIGN and value.args[2] is None and is_basic(value.args[1]):
            array, index, _, new = value.args
            if type(new) is not Value or new.call not in (calls.ELEMENTWISE, calls.MATMUL):
                continue
            region = np.broadcast_to(0, value.shape)[index].shape
            fills_it = region and (new.shape, new.dtype) == (region, value.dtype)
            if fills_it and uses[new] == 1 and not new.can_fail:
                value.args = (array, index, new.function, *new.args)
                merged.add(new)
    return [value for value in statements if value not in merged]


def _skip_overwritten_fills(statements: list[Value], uses: Uses) -> None:
    """Do not fill an array with a constant if every element is assigned before any is read."""
    chains: dict[Value, list[Value]] = {}  # Of assignments to a constant, by the latest one.
    for value in statements:
        if value.call is calls.ASSIGN and is_basic(value.args[1]):
            array = value.args[0]
            if array.is_constant and not array.is_blank:
                chains[value] = [value]
            elif array in chains and uses[array] == 1:
                chains[value] = chains.pop(array)
                chains[value].append(value)
    for chain in chains.values():
        first, written = chain[0], np.zeros(chain[0].shape, bool)
        for value in chain:
            written[value.args[1]] = True
        if written.all():
            first.args = (dataclasses.replace(first.args[0], is_blank=True), *first.args[1:])


def _scalars_first(statements: list[Value]) -> list[Value]:
    """Move arithmetic on Python inputs, such as the learning rate, and its checks to the top."""
    early: dict[Value, None] = {}
    for value in statements:
        if value.call in (calls.PYTHON, calls.EXPECT) and all(
            x.is_python and (x.call is None or x in early) for x in value.operands
        ):
            early[value] = None
            value.phase = "settings"
    return [*early, *(value for value in statements if value not in early)]
