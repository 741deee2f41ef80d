"""Where the NumPy back end puts each large result.

It overwrites a dead operand, one that nothing reads again, or goes into a buffer that is kept from
call to call.
"""

import collections
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import calls
from ..program import Program, Value, first_safe_position

LARGE = 2048
"""In bytes. NumPy allocates a smaller array as quickly as it takes an `out=`."""
_MOST_KEPT = 4  # Times the most bytes in use at once. Ever new shapes would pile up buffers.


@dataclass
class Plan:
    over: dict[Value, Value] = field(default_factory=dict)
    """The dead operand whose memory a statement writes into."""
    buffer: dict[Value, Value] = field(default_factory=dict)
    """Otherwise its buffer, known by the first value to use it. With neither, it allocates."""
    overwritten: set[Value] = field(default_factory=set)
    """Inputs that are updated in place, and so must not be shared."""


def last_uses(program: Program) -> dict[Value, int]:
    """For each value, the last position at which it, or anything that may view it, is read."""
    last = dict.fromkeys(program.outputs, len(program.statements))
    for position in reversed(range(len(program.statements))):
        value = program.statements[position]
        end, operands = last.setdefault(value, position), value.operands
        for operand in operands:
            last.setdefault(operand, position)
        for operand in operands[:1] if value.is_view else operands if _may_be_a_view(value) else ():
            last[operand] = max(last[operand], end)
    return last


def plan_buffers(program: Program) -> Plan:
    plan, last = Plan(), last_uses(program)
    safe = first_safe_position(program.statements)
    state = set(program.replaces.values())

    # First, chains of values that each overwrite the one before.
    chain_start: dict[Value, Value] = {}
    bases: dict[Value, Value] = {}  # What each view is of, through any number of views.
    wholes: dict[Value, Value] = {}  # The same, through reshapes and transposes alone.
    for position, value in enumerate(program.statements):
        if value.is_view:
            bases[value] = bases.get(value.args[0], value.args[0])
            if value.call in (calls.RESHAPE, calls.TRANSPOSE):
                wholes[value] = wholes.get(value.args[0], value.args[0])
        dead = [
            x
            for x in _may_overwrite(value, bases)
            if last[root := wholes.get(x, x)] == position
            and (root.is_fresh or (x in state and position >= safe))
        ]
        if dead:
            # Prefer an operand in the memory of a state input, so that state is updated in place.
            operand = plan.over[value] = min(dead, key=lambda x: chain_start.get(x, x) not in state)
            chain_start[value] = chain_start.get(root := wholes.get(operand, operand), root)
    plan.overwritten = state & set(chain_start.values())

    # Then a buffer for each chain that does not end in an output, reused once the chain has died.
    ends = {first: last[value] for value, first in chain_start.items()}
    free: dict[Any, list[Value]] = collections.defaultdict(list)
    dying: dict[int, list[Value]] = collections.defaultdict(list)
    live = peak = total = 0  # In bytes.
    for position, value in enumerate(program.statements):
        for old in dying.pop(position - 1, ()):
            free[old.shape, old.dtype, old.layout].append(plan.buffer[old])
            live -= old.nbytes
        if value in chain_start or not (value.call and value.call.writes) or value.nbytes < LARGE:
            continue
        end, pool = ends.get(value, last[value]), free[value.shape, value.dtype, value.layout]
        peak = max(peak, live + value.nbytes)
        if end < len(program.statements) and (pool or total < _MOST_KEPT * peak):
            total, live = total + value.nbytes * (not pool), live + value.nbytes
            plan.buffer[value] = pool.pop() if pool else value
            dying[end].append(value)
    return plan


def _may_overwrite(value: Value, bases: dict[Value, Value]) -> list[Value]:
    """The operands whose memory could hold the result, if nothing reads them later."""
    writes = value.call and value.call.writes
    if writes == "into the first":
        candidates = value.operands[:1]
        # With `ufunc.at` or index arrays, operands that overlap the target are not safe.
        if value.call is calls.ACCUMULATE or not calls.is_basic(value.args[1]):
            target, *others = (bases.get(x, x) for x in value.operands)
            if target in others or any(map(_may_be_a_view, others)):
                return []
        return [x for x in candidates if x.shape and x.steps == value.steps]
    if writes != "over an operand" or value.nbytes < LARGE:
        return []
    own = (value.shape, value.dtype, value.steps)
    return [
        x for x in value.operands if x.kind is np.ndarray and (x.shape, x.dtype, x.steps) == own
    ]


def _may_be_a_view(value: Value) -> bool:
    return value.call is not None and value.call.result == "unknown"
