"""`GradientError`, the message for each kind of failure, and the lines that repeat a check."""

import ast
import cmath
import keyword
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core.conversion import Array, Shape
from ...core.node import ancestry
from ...ops.slots import node_of
from ...transforms.gradients import AT_ZERO
from ..adapters.adapter import AdapterOp
from ..differences.comparison import Comparison, Fault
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
    """The slope of one output element that backpropagation gave. If only a weighted sum of the
    outputs shows the fault, it is that sum's slope, and the message has the weights."""
    numerical: float | None = None
    """What finite differences gave or, at a kink, the nearest valid value."""
    order: int | None = None
    remedy: str | None = None
    """If the cause is a misplaced conjugate or a kink: what the message says to do about it."""
    wrong: tuple[str, ...] = ()
    """For an adapter: all the inputs and parameters whose gradients are wrong."""
    promise: str | None = None
    """Which check has failed, by the names that `check_op` reports."""
    function: Any = None
    inputs: tuple[Any, ...] = ()
    """The arguments that failed. After a search, they are the simplest ones found."""
    keywords: dict[str, Any] | None = None
    """The call's keywords, those for the check and those for the function."""

    def __init__(self, message: str, **attributes: Any) -> None:
        super().__init__(message)
        vars(self).update(attributes)

    def add_line(self, line: str) -> None:
        """Add to the message, above the lines that reproduce it."""
        text, heading, code = str(self).partition("\nTo reproduce:")
        self.args = (f"{text}\n{line}{heading}{code}",)


class NothingChecked(GradientError):
    """No element of the gradient could be compared with anything."""


def wrong_gradient(
    fault: Fault, culprit: Audit | None, audits: Sequence[Audit] = ()
) -> GradientError:
    """The error for a fault of the whole function, or for one that only its op shows."""
    problem = fault.direction.problem
    what = "gradient" if problem.order == 1 else f"derivative of order {problem.order}"
    cause = _without_culprit(fault, audits) if culprit is None else _with_culprit(fault, culprit)
    remedy = culprit and (misplaced_conjugate(culprit) or _at_one_point(culprit))
    cause += f"\n{remedy}" if remedy else ""
    shown = _one_entry(fault) or fault
    array, element, part = fault.place
    return GradientError(
        f"wrong {what} for {_describe(shown)}\n{cause}",
        op=culprit and culprit.op.name,
        input=problem.names[array],
        element=element,
        part=part,
        order=problem.order,
        analytic=shown.claim,
        numerical=shown.nearest_valid,
        remedy=remedy,
    )


def worst_of(indices: Array, size: int, mismatch: Callable[[Array], float]) -> Array:
    """A mask of `size` that picks the one of `indices` with a large mismatch, found by halving."""

    def mask(chosen: Array) -> Array:
        return np.isin(np.arange(size), chosen).astype(float)

    while indices.size > 1:
        halves = np.array_split(indices, 2)
        indices = halves[int(np.argmax([abs(mismatch(mask(x))) for x in halves]))]  # NaN wins.
    return mask(indices)


def _one_entry(fault: Fault) -> Fault | None:
    """The fault in one entry of the Jacobian, which has no random weights, if one shows it."""
    direction, problem = fault.direction, fault.direction.problem
    row, step, point = fault.verdict.row, fault.verdict.step, problem.point.copy()

    def mismatch(point: Array, upstream: Array) -> float:
        along = Direction(problem.at(point, upstream), direction.indices, direction.vector)
        slope = (along.difference(step)[row] - along.difference(-step)[row]) / (2 * step)
        return along.claims[row] - slope

    size = problem.baseline.size
    unit = worst_of(problem.active, size, lambda mask: mismatch(point, mask * problem.upstream))
    upstream, stage = np.stack([unit, unit]), problem
    while stage.base is not None:  # The weights of the lower orders are part of the point.
        span, stage = slice(stage.base.point.size, stage.point.size), stage.base

        def weighted(mask: Array, span: slice = span) -> float:
            other = point.copy()
            other[span] *= mask
            return mismatch(other, upstream)

        point[span] = worst_of(np.flatnonzero(np.isfinite(point[span])), len(point[span]), weighted)
    return Comparison(problem.at(point, upstream), along=direction).fault


def output_name(problem: Problem, weights: Array) -> str | None:
    """What these weights pick of the outputs, if that is one number."""
    if np.count_nonzero(weights) != 1 or weights.sum() != 1:
        return None
    array, element, part = problem.outputs.locate(int(weights.argmax()))
    within = f"{list(element)}" if element else ""
    start = f"the {part} part of " * bool(part)
    if (base := problem.base) is None:
        return f"{start}output{f' {array}' * (len(problem.outputs.shapes) > 1)}{within}"
    inner = output_name(base, problem.point[base.point.size :][: base.baseline.size])
    return inner and f"{start}(the slope of {inner} in {base.names[array]}{position(element)})"


def _describe(fault: Fault) -> str:
    direction, problem = fault.direction, fault.direction.problem
    places = [place(problem, int(index)) for index in direction.indices[:_MAX_LISTED]]
    where = places[0]
    if direction.indices.size > 1:
        unlisted = direction.indices.size - _MAX_LISTED
        more = f" and {unlisted} more" if unlisted > 0 else ""
        along = _listed(direction.vector)
        where = f"{'; '.join(places)}{more}, moved together along {along}"
    # Adding 0 turns -0.0 into 0.0.
    if fault.at_kink:
        measured = f"from {fault.low + 0:.8g} to {fault.high + 0:.8g}, as this is a kink"
    else:
        slope = fault.verdict.left if abs(fault.verdict.left) > fault.verdict.error else 0
        measured = f"{slope:.8g} (to within {fault.verdict.error:.1g})"
        if slope and math.isfinite(fault.claim):
            measured += f", a ratio of {fault.claim / slope + 0:.7g}"
    upstream = problem.upstream[fault.verdict.row]
    if (output := output_name(problem, upstream)) is None:
        weights = [_listed(x.ravel()) for x in problem.upstream_as_arrays(upstream)]
        output = f"the outputs under the upstream gradient {' and '.join(weights)}"
    numbers = f"{fault.claim + 0:.8g}, should be {measured}"
    return f"{where}\n  the slope of {output} is {numbers}{_both_parts(fault)}"


def _listed(x: Array) -> str:
    return np.array2string(x, 200, 6, separator=", ", threshold=_MAX_LISTED, edgeitems=2)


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
    return f"\n  with both parts, it is {claimed:.7g}, should be {measured:.7g}"


def position(element: Shape) -> str:
    return f", element {list(element)}" if element else ""


def place(problem: Problem, index: int) -> str:
    array, element, part = problem.inputs.locate(index)
    value = problem.inputs.unpacked(problem.point)[array].item(element)
    return f"{problem.names[array]}{position(element)} = {value!r}{f', {part} part' * bool(part)}"


def _with_culprit(fault: Fault, culprit: Audit) -> str:
    local, name = culprit.comparison.fault, culprit.op.name
    assert local is not None
    ops, alone = [node.op for node in op_nodes(fault.direction.problem)], local.direction.problem
    others = {op.name for op in ops if op and op is not culprit.op}
    if isinstance(culprit.op, AdapterOp) and others <= {"output"}:  # It picks one of several.
        return f"The derivative that was given for {name} is wrong."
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
    return f"{blame}\nChecked alone, it fails for {_describe(_one_entry(local) or local)}"


def _at_one_point(culprit: Audit) -> str | None:
    fault = culprit.comparison.fault
    if not (fault and fault.isolated and culprit.comparison.problem.order == 1):
        return None
    return (
        "It is right close by, so treat this point apart. At a kink, any slope between those of "
        "the sides will do, such as 0 for a norm. At a tie, the tied elements share the gradient."
    )


def _without_culprit(fault: Fault, audits: Sequence[Audit]) -> str:
    if singular := singular_op(fault):
        in_rule = ", in the function or in a rule," * (fault.direction.problem.order > 1)
        return (
            f"No op has a wrong rule. But the derivative of {singular.name.removesuffix(AT_ZERO)}"
            f"{in_rule} is infinite or undefined here, so the chain rule gives no finite number. "
            "Write the function without that singular point, add a small constant to the op's "
            "input, or keep the inputs off that point."
        )
    root = node_of(fault.direction.problem.root)
    if root and any(node.op and node.op.name == "vmap" for node in ancestry(root)):
        return "The cause may be inside tg.vmap. To name the op, check the function that it maps."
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


def reproduction(checker: str, error: GradientError) -> str:
    """The lines of Python that repeat a check. What has no short source is taken from `error`."""

    def source(value: Any, otherwise: str) -> str:
        try:
            return _literal(value)
        except _TooLong:
            return otherwise

    f, arguments = error.function, ["f"]
    lines = ["import numpy as np", "from tinygrad_mlp import testing"]
    lines += f.source.splitlines() if isinstance(f, Expression) else ["f = error.function"]
    for at, value in enumerate(error.inputs):
        lines.append(f"x{at} = {source(value, f'error.inputs[{at}]')}")
        arguments.append(f"x{at}")
    for key, value in (error.keywords or {}).items():
        text = source(value, f"error.keywords[{key!r}]")
        is_name = key.isidentifier() and not keyword.iskeyword(key)
        arguments.append(f"{key}={text}" if is_name else f"**{{{key!r}: {text}}}")
    lines.append(f"testing.{checker}({', '.join(arguments)})")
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
