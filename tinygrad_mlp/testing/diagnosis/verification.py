"""From comparisons to a decision: the gradient is right, it is wrong, or nothing is known."""

from collections.abc import Callable

import numpy as np

from ...core.conversion import Array
from ...core.node import ancestry
from ...core.tensor import Tensor
from ...ops.custom import is_custom
from ...ops.slots import node_of
from ..differences.comparison import Comparison, Fault
from ..differences.direction import Outcome
from ..differences.verdict import RELATIVE_TOLERANCE
from ..setup.packing import packed
from ..setup.problem import Problem
from ..setup.user_function import UserFunction
from .audit import (
    Audit,
    audit,
    audit_higher_order,
    custom_first,
    masked_fault,
    op_nodes,
    rounding_in_backward,
    rounding_in_graph,
    singular_op,
)
from .errors import GradientError, NothingChecked, position, wrong_gradient

# How far a second point is from the first, relative to each element: enough to leave a kink or a
# jump well behind, yet little enough to test the same part of the function. Empirical.
_NEARBY_SHIFT = 1e-3
_TINY = 1e-6  # An output that should be 0 may be the rounding error of terms of order one.
_ORDINARY = 1e-3, 10  # The sizes that `tensors` draws, besides large and tiny ones.
_ROUNDINGS = 100  # How many rounding errors may add up in a rule. Empirical.


def verify(problem: Problem) -> Comparison:
    """Raise `GradientError` unless the problem's claimed gradient is seen to be right.

    Returns the comparison that has shown it.
    """
    if problem.order == 1:
        _require_something_to_check(problem)
    checked, whole = _check_point(problem)
    if checked and whole.complete:
        return whole
    # Jumps, edges of the domain or too many kinks were in the way. A random point close by is off
    # them, as every element moves by its own amount. One of the two signs may leave the domain.
    shift = _NEARBY_SHIFT * problem.scales * problem.rng.uniform(0.3, 1, problem.point.size)
    for sign in (1, -1):
        nearby = problem.moved(sign * shift)
        if nearby is not None and (result := _check_point(nearby))[0]:
            return result[1]
    if not checked:
        raise NothingChecked(
            "nothing could be checked: the output has no measurable slope at these inputs or "
            "close to them. Move them away from jumps, overflow and the edges of the domain."
        )
    return whole


def require_equal_on_arrays(problem: Problem, run: Callable[[list[Array]], list[Tensor]]) -> None:
    """A right gradient of another function than the one that NumPy computes is of no use."""
    try:
        values = problem.values_by(run)
    except Exception:  # It needs Tensors.
        return
    on_tensors = problem.baseline
    if values.shape == on_tensors.shape:
        # Another order of sums may round otherwise, and that is relative to the terms.
        sizes = [np.abs(on_tensors), np.abs(problem.claimed * problem.scales).ravel(), [_TINY]]
        size = max(np.max(x, where=np.isfinite(x), initial=0) for x in sizes)
        tolerance = size * max(problem.rtol, RELATIVE_TOLERANCE, 100 * problem.epsilon.max())
        same = np.isclose(values, on_tensors, 0, tolerance, equal_nan=True)
        if same.all():
            return
        at = int(same.argmin())
        where = f"output element {at}"
        if any(problem.outputs.is_complex):
            array, element, part = problem.outputs.locate(at)
            where = f"output {array}{position(element)}{f', {part} part,' * bool(part)}"
        difference = f"{where} is {on_tensors[at]:.10g} on Tensors, but {values[at]:.10g}"
    else:
        difference = f"it gives {on_tensors.size} numbers on Tensors, but {values.size}"
    raise GradientError(
        f"the function is not the same on Tensors as on arrays: {difference} on arrays. Look for "
        "a branch on the type, such as isinstance(x, np.ndarray), or a library that treats the two "
        "differently. For NumPy code with its own gradient, use testing.from_gradient."
    )


def has_far_values(arrays: list[Array]) -> bool:
    """Whether any of them is large or tiny."""
    sizes = np.abs(packed(*arrays))
    return bool(np.any((sizes > _ORDINARY[1]) | ((sizes > 0) & (sizes < _ORDINARY[0]))))


def is_due_to_range(error: GradientError, function: UserFunction, is_op: bool) -> bool:
    """Whether the point has large or tiny values, and floating point may be all that failed."""
    if error.analytic is None or error.numerical is None or not has_far_values(function.arrays):
        return False
    # Saturation: a rule such as `1 - out` or `(1 - out) / x` is right only to the rounding of its
    # terms. Those may be as large as the inputs, or as one over the element.
    sizes = np.abs(packed(*function.arrays))
    array = dict(zip(function.names, function.arrays, strict=True)).get(error.input or "")
    own = sizes if array is None else np.abs(array[error.element])
    terms = max(
        sizes.max(where=sizes < np.inf, initial=1), 1 / np.min(own, where=own > 0, initial=1)
    )
    if abs(error.analytic - error.numerical) <= _ROUNDINGS * np.finfo(float).eps * terms:
        return True
    is_narrow = error.promise == "float32"
    # A rule may square a value of the forward pass, and the next order takes one more factor.
    most = float(np.finfo(np.float32 if is_narrow else float).max) ** (1 / (1 + (error.order or 2)))
    outputs, _ = function.run(function.arrays, True)
    nodes = ancestry(*filter(None, map(node_of, outputs)))
    # An op must give any moderate value, such as the 95 of log(1 + exp(95)), whatever its others.
    is_value = is_op and is_narrow and error.input is None and abs(error.numerical) < most
    others = {*nodes} - {*map(node_of, outputs)} if is_value else nodes
    values = np.abs(packed(*[x.value for x in others if isinstance(x.value, np.ndarray)]))
    if np.any((values > most) | ((values > 0) & (values < 1 / most))):
        return True
    if is_value:
        return False
    try:  # The values inside a custom op are not in the graph.
        with np.errstate(over="raise"):
            ((is_narrow and function.narrowed(np.float32)) or function).run(function.arrays, False)
    except FloatingPointError:
        return not np.isfinite(error.analytic)
    return False


def require_independent_calls(problem: Problem) -> None:
    """A backward pass that reads what the latest call left behind is right only for that call."""
    ops = [x.op for x in op_nodes(problem) if x.op and x not in problem.adapter_nodes]
    if not (names := sorted({op.name for op in ops if is_custom(op)})):
        return
    first = problem.at(problem.point, problem.upstream)
    problem.changes(problem.point + _NEARBY_SHIFT * problem.scales)  # The call in between.
    before, after = first.claimed[0], first.gradient(first.upstream[0])
    if not np.allclose(before, after, max(problem.rtol, RELATIVE_TOLERANCE), 0, equal_nan=True):
        raise GradientError(
            "the gradient changes if the function is called again before the backward pass. Does "
            f"{' or '.join(names)} leave a value in a global, or on self? Give backward all that "
            "it needs through `saved`."
        )


def require_each_input_alone(problem: Problem) -> None:
    """PyTorch's `backward` may skip the gradients that are not needed, and skip the wrong ones."""
    latest = {op.adapter: (node, op) for node, op in problem.adapter_nodes.items()}
    for node, op in latest.values():
        if (name := op.input_that_differs_alone(node)) is not None:
            raise GradientError(
                f"the gradient that {op.name} gives for {name} changes if no other input "
                "requires one. Check its use of ctx.needs_input_grad.",
                op=op.name,
            )


def _require_something_to_check(problem: Problem) -> None:
    if not np.isfinite(problem.point).any():
        reason = "there is no finite number among the inputs and parameters"
    elif problem.baseline.size == 0:
        reason = "the output is empty, or holds no floats"
    elif problem.active.size == 0:
        reason = "the output is all NaN or infinite. Keep the inputs inside the function's domain"
    elif not np.array_equal(problem.values(problem.point), problem.baseline, equal_nan=True):
        raise GradientError(
            "nothing could be checked: two calls with the same inputs gave different results. "
            "Draw random numbers with tg.rand or tg.randn, which the check holds fixed, or draw "
            "them outside the function."
        )
    else:
        return
    raise NothingChecked(f"nothing could be checked: {reason}.")


def _check_point(problem: Problem) -> tuple[bool, Comparison]:
    """Raise for a fault. Otherwise, say whether any element was checked."""
    whole = Comparison(problem)
    if whole.fault is not None:
        array = whole.fault.place.array
        nodes = op_nodes(problem, array if whole.fault.direction.indices.size == 1 else None)
        audits = []
        for result in audit(problem, custom_first(nodes)):
            if result.comparison.fault is not None:
                raise wrong_gradient(whole.fault, result)
            audits.append(result)
        if _is_excused(whole.fault, audits):
            return True, _excused(whole)
        # Every op is right alone, so the fault may be rounding between ops: allow for it and retry.
        problem.noise = rounding_in_graph(problem)
        problem.claim_error = np.maximum(problem.claim_error, rounding_in_backward(problem))
        whole = Comparison(problem)
        if whole.fault is not None:
            if _is_excused(whole.fault, audits):
                return True, _excused(whole)
            raise wrong_gradient(whole.fault, audit_higher_order(problem), audits)
    if (masked := masked_fault(whole)) is not None:
        assert masked.comparison.fault is not None
        raise wrong_gradient(masked.comparison.fault, masked)
    return whole.found(Outcome.CONFIRMED, Outcome.CONSISTENT, Outcome.KINK), whole


def _excused(comparison: Comparison) -> Comparison:
    """It stopped at its fault, so a point close by must cover the rest."""
    comparison.outcomes[comparison.outcomes == Outcome.WRONG] = Outcome.NO_SLOPE
    comparison.complete = False
    return comparison


def _is_excused(fault: Fault, audits: list[Audit]) -> bool:
    """Whether a fault, with every op right alone, is due to limited precision, jumps or kinks."""
    if not fault.isolated:
        return any(result.comparison.unresolved for result in audits)
    problem = fault.direction.problem
    if singular_op(fault) and (problem.order == 1 or fault.low == fault.high):
        return False  # The claim is NaN where a number is right, as for `sqrt(x**4)` at 0.
    if any(result.comparison.found(Outcome.NO_SLOPE) for result in audits):
        return True
    if problem.order > 1:  # On a kink there is no second derivative to get right.
        return fault.at_kink or any(result.comparison.found(Outcome.KINK) for result in audits)
    # In a ReLU network at zero each unit picks a valid slope, yet that combination may occur at no
    # nearby point. This is accepted, unless all ops before the last are elementwise.
    inner = op_nodes(problem)[:-1]
    return fault.at_kink and not all(node.op and node.op.elementwise for node in inner)
