"""`GradientError`, the message for each kind of failure, and the lines that repeat a check."""

import ast
import cmath
import keyword
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.conversion import Shape
from ...core.primitive import Primitive
from ...nn.module import Module
from ...transforms.gradients import AT_ZERO
from ..adapters.adapter import Adapter, AdapterOp
from ..differences.comparison import Fault
from ..differences.direction import Direction, Outcome
from ..differences.verdict import judge
from ..setup.problem import Problem
from ..strategies.expressions import Expression
from .audit import Audit, op_nodes, singular_op
from .conjugates import misplaced_conjugate

# How many elements, or entries of a vector, a message lists.
_MAX_LISTED = 6


class GradientError(AssertionError):
    """A gradient is wrong, or could not be checked. Attributes that do not apply are None."""

    op: str | None = None
    """The name of the op whose rule is wrong."""
    input: str | None = None
    """The input or parameter whose gradient is wrong, as the message names it."""
    element: Shape | None = None
    part: str | None = None
    """Of a complex element: "real" or "imaginary". The next two are the slopes in that part."""
    analytic: float | None = None
    """What backpropagation gave, under a random upstream gradient."""
    numerical: float | None = None
    """What finite differences gave or, at a kink, the nearest valid value."""
    order: int | None = None
    remedy: str | None = None
    """If a misplaced conjugate is the cause: what the message says to do about it."""
    wrong: tuple[str, ...] = ()
    """For an adapter: all the inputs and parameters whose gradients are wrong."""
    inputs: tuple[Any, ...] = ()
    """The arguments that failed. After a search, they are the simplest ones found."""


class NothingChecked(GradientError):
    """No element of the gradient could be compared with anything."""


def wrong_gradient(
    fault: Fault, culprit: Audit | None, audits: Sequence[Audit] = ()
) -> GradientError:
    """The error for a fault of the whole function, or for one that only its op shows."""
    problem = fault.direction.problem
    what = "gradient" if problem.order == 1 else f"derivative of order {problem.order}"
    cause = _without_culprit(fault, audits) if culprit is None else _with_culprit(fault, culprit)
    remedy = None if culprit is None else misplaced_conjugate(culprit)
    cause += f"\n{remedy}" if remedy else ""
    error = GradientError(f"wrong {what} for {_describe(fault)}\n{cause}")
    error.remedy = remedy
    array, error.element, error.part = fault.place
    error.op = None if culprit is None else culprit.op.name
    error.input, error.order = problem.names[array], problem.order
    error.analytic, error.numerical = fault.claim, fault.nearest_valid
    return error


def wrong_in_adapter(faults: dict[int, Fault], culprit: Audit) -> GradientError:
    """The op may be a whole network, so say which of its inputs' gradients are right."""
    names = faults[max(faults)].direction.problem.names
    error = wrong_gradient(faults[max(faults)], culprit)
    error.wrong = tuple(names[array] for array in faults)
    if len(names) == 1:
        return error
    right = [name for name in names if name not in error.wrong]
    lines = [f"Wrong: {'; '.join(error.wrong)}.", *[f"Right: {'; '.join(right)}."] * bool(right)]
    if len(faults) > 1:
        lines.append("Backpropagation hands a mistake on to earlier layers, so look at the last.")
    error.args = ("\n".join([str(error), *lines]),)
    return error


def _describe(fault: Fault) -> str:
    direction, problem = fault.direction, fault.direction.problem
    places = [_place(problem, int(index)) for index in direction.indices[:_MAX_LISTED]]
    where = places[0]
    if direction.indices.size > 1:
        unlisted = direction.indices.size - _MAX_LISTED
        more = f" and {unlisted} more" if unlisted > 0 else ""
        along = np.array2string(direction.vector[:_MAX_LISTED], precision=3, separator=", ")
        where = f"{'; '.join(places)}{more}, moved together along {along}"
    # Adding 0 turns -0.0 into 0.0.
    if fault.at_kink:
        measured = f"from {fault.low + 0:.10g} to {fault.high + 0:.10g}, as this is a kink"
    else:
        measured = f"{fault.verdict.left + 0:.10g} ± {fault.verdict.error:.1g}"
        if fault.verdict.left and math.isfinite(fault.claim):
            ratio = fault.claim / fault.verdict.left + 0
            measured += f" (backpropagation gives {ratio:.7g} times that)"
    shown = " and ".join(
        np.array2string(
            x.ravel(),
            max_line_width=200,
            precision=6,
            separator=", ",
            threshold=_MAX_LISTED,
            edgeitems=2,
        )
        for x in problem.upstream_as_arrays(problem.upstream[fault.verdict.row])
    )
    return (
        f"{where}\n"
        f"  backpropagation:    {fault.claim + 0:.10g}\n"
        f"  finite differences: {measured}\n"
        f"{_both_parts(fault)}"
        f"  upstream gradient:  {shown}"
    )


def _both_parts(fault: Fault) -> str:
    """For one complex element, a line with its whole gradient, if the other part has a slope."""
    problem, row, part = fault.direction.problem, fault.verdict.row, fault.place.part
    if part is None or fault.direction.indices.size > 1 or fault.at_kink:
        return ""
    first = int(fault.direction.indices[0]) - (part == "imaginary")
    if not np.isfinite(problem.point[first : first + 2]).all():
        return ""
    other = Direction(problem, np.array([first + (part == "real")]), np.ones(1))
    verdict = judge(other, rows=[row])
    if not abs(verdict.left - verdict.right) <= 2 * verdict.error:
        return ""
    slopes = [fault.verdict.left, verdict.left][:: 1 if part == "real" else -1]
    claimed, measured = complex(*problem.claimed[row, first : first + 2]), complex(*slopes)
    return f"  with both parts:    {claimed:.7g}, where finite differences give {measured:.7g}\n"


def position(element: Shape) -> str:
    return f", element {list(element)}" if element else ""


def _place(problem: Problem, index: int) -> str:
    array, element, part = problem.inputs.locate(index)
    value = problem.inputs.unpacked(problem.point)[array].item(element)
    return f"{problem.names[array]}{position(element)} = {value!r}{f', {part} part' * bool(part)}"


def _with_culprit(fault: Fault, culprit: Audit) -> str:
    local, name = culprit.comparison.fault, culprit.op.name
    assert local is not None
    ops, alone = [node.op for node in op_nodes(fault.direction.problem)], local.direction.problem
    others = {op.name for op in ops if op and op is not culprit.op}
    if isinstance(culprit.op, AdapterOp) and others <= {"output"}:  # It picks one of several.
        return f"The derivative that {name} gives is wrong."
    if alone.order > 1:
        blame = (
            f"The rule of {name} gives the right values, but its own derivative is wrong. Keep "
            ".data, .detach() and .item() out of the rule."
        )
    else:
        arrays = {alone.inputs.locate(at).array for at in local.direction.indices[:_MAX_LISTED]}
        blame = f"The wrong rule is that for {' or '.join(alone.names[x] for x in sorted(arrays))}."
    if local is fault or len(ops) == 1:
        return blame
    return f"{blame}\nChecked alone, it fails for {_describe(local)}"


def _without_culprit(fault: Fault, audits: Sequence[Audit]) -> str:
    if singular := singular_op(fault):
        in_rule = ", in the function or in a rule," * (fault.direction.problem.order > 1)
        return (
            f"No op has a wrong rule. But the derivative of {singular.name.removesuffix(AT_ZERO)}"
            f"{in_rule} is infinite or undefined here, so the chain rule gives no finite number. "
            "Write the function without that singular point, add a small constant to the op's "
            "input, or keep the inputs off that point."
        )
    if fault.isolated:
        kinked = {a.op.name for a in audits if a.comparison.found(Outcome.KINK)}
        cause = f"kinks of {' and '.join(sorted(kinked))}" if kinked else "branches"
        return (
            f"Every op is right on its own, and the gradient is right close by. But {cause} meet "
            "exactly here, where the chain rule does not hold. Write the function so that each "
            "branch is right at the point where it begins, or keep the inputs off that point."
        )
    ruleless = {a.op.name for a in audits if None in a.op.rules} - {"where"}
    hint = f", or an input of {' or '.join(sorted(ruleless))} whose rule is None" * bool(ruleless)
    return (
        "No op has a wrong rule, so a path from this input to the output is missing from the "
        f"graph. Look for .detach(), .data, .numpy(), .item() or no_grad{hint}."
    )


# The most elements that an array may have to be written out.
_MAX_LITERAL_SIZE = 100


def name_of(f: Any) -> str:
    """What the user's code probably calls `f`."""
    if isinstance(f, Module):
        return "model"
    name = str(f.name if isinstance(f, Primitive) else getattr(f, "__name__", ""))
    if getattr(np, name, None) is f:
        return f"np.{name}"
    return name if name.isidentifier() and not keyword.iskeyword(name) else "f"


def reproduction(f: Any, inputs: Sequence[Any], options: dict[str, Any]) -> str:
    """The lines of Python that repeat a check. Options that are false are left out."""
    lines = f.source.splitlines() if isinstance(f, Expression) else []
    for position, value in enumerate(inputs):
        try:
            lines.append(f"x{position} = {_literal(value)}")
        except _TooLong:
            lines.append(f"x{position} = error.inputs[{position}]")
    arguments = ["f" if isinstance(f, Adapter) else name_of(f)]
    arguments += [f"x{position}" for position in range(len(inputs))]
    arguments += [f"{key}={value}" for key, value in options.items() if value]
    lines.append(f"testing.gradcheck({', '.join(arguments)})")
    return "\n    ".join(["To reproduce:", *lines])


class _TooLong(Exception):
    """A value has no short source."""


def _literal(value: Any) -> str:
    kind = type(value)
    if kind is np.ndarray or isinstance(value, np.generic):
        if value.size > _MAX_LITERAL_SIZE or not np.can_cast(value.dtype, complex):
            raise _TooLong
        dtype = f"np.{value.dtype.name}"
        if kind is not np.ndarray:
            return f"{dtype}({_literal(value.item())})"
        if value.size == 0:
            return f"np.zeros({value.shape}, {dtype})"
        is_usual = value.dtype in (np.float64, np.complex128, np.int64, np.bool_)
        return f"np.array({_literal(value.tolist())}{f', {dtype}' * (not is_usual)})"
    if kind is dict:
        return f"{{{', '.join(f'{_literal(k)}: {_literal(x)}' for k, x in value.items())}}}"
    if kind is list:
        return f"[{', '.join(map(_literal, value))}]"
    if kind is tuple:
        return f"({', '.join(map(_literal, value))}{',' * (len(value) == 1)})"
    if kind is slice:
        return f"slice{_literal((value.start, value.stop, value.step))}"
    if kind is float and not math.isfinite(value):
        return repr(value).replace("nan", "np.nan").replace("inf", "np.inf")
    if kind is complex:  # A literal may lose the sign of a zero, which picks the side of a cut.
        is_exact = cmath.isfinite(value) and repr(ast.literal_eval(repr(value))) == repr(value)
        return (
            repr(value).strip("()") if is_exact else f"complex{_literal((value.real, value.imag))}"
        )
    if kind not in (int, float, bool, str, type(None), type(...)):
        raise _TooLong
    return repr(value)
