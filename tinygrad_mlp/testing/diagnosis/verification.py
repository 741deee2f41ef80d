"""From comparisons to a decision: the gradient is right, it is wrong, or nothing is known."""

import numpy as np

from ..differences.comparison import Comparison, Fault
from ..differences.verdict import Outcome
from ..setup.problem import Problem
from .audit import (
    Audit,
    audit,
    audit_higher_order,
    custom_first,
    masked_fault,
    op_nodes,
    rounding_in_backward,
    rounding_in_graph,
)
from .report import GradientError, NothingChecked, wrong_gradient

# How far a second point is from the first, relative to each element: enough to leave a kink or a
# jump well behind, yet little enough to test the same part of the function. Empirical.
_NEARBY_SHIFT = 1e-3


def verify(problem: Problem) -> None:
    """Raise `GradientError` unless the problem's claimed gradient is seen to be right."""
    if problem.order == 1:
        _require_something_to_check(problem)
    checked, complete = _check_point(problem)
    if not problem.root.requires_grad and problem.order == 1:
        raise NothingChecked(
            "nothing could be checked: the output does not depend on the inputs or parameters."
        )
    if checked and complete:
        return
    # Jumps, edges of the domain or too many kinks were in the way. A random point close by is off
    # them, as every element moves by its own amount. One of the two signs may leave the domain.
    shift = _NEARBY_SHIFT * problem.scales * problem.rng.uniform(0.3, 1, problem.point.size)
    for sign in (1, -1):
        nearby = problem.moved(sign * shift)
        if nearby is not None and _check_point(nearby)[0]:
            return
    if not checked:
        raise NothingChecked(
            "nothing could be checked: the output has no measurable slope at these inputs or "
            "close to them. Move them away from jumps, overflow and the edges of the domain."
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


def _check_point(problem: Problem) -> tuple[bool, bool]:
    """Raise for a fault. Otherwise, whether any element was checked, and whether all were tried."""
    whole = Comparison(problem)
    if whole.fault is not None:
        array = problem.locate(int(whole.fault.direction.indices[0])).array
        nodes = op_nodes(problem, array if whole.fault.direction.indices.size == 1 else None)
        audits = []
        for result in audit(problem, custom_first(nodes)):
            if result.comparison.fault is not None:
                raise wrong_gradient(whole.fault, result)
            audits.append(result)
        if _is_excused(whole.fault, audits):
            return True, False
        # Every op is right alone, so the fault may be rounding between ops: allow for it and retry.
        problem.noise = rounding_in_graph(problem)
        problem.claim_error = rounding_in_backward(problem)
        whole = Comparison(problem)
        if whole.fault is not None:
            if _is_excused(whole.fault, audits):
                return True, False
            raise wrong_gradient(whole.fault, audit_higher_order(problem), audits)
    if (masked := masked_fault(whole)) is not None:
        assert masked.comparison.fault is not None
        raise wrong_gradient(masked.comparison.fault, masked)
    return whole.found(Outcome.CONFIRMED, Outcome.CONSISTENT, Outcome.KINK), whole.complete


def _is_excused(fault: Fault, audits: list[Audit]) -> bool:
    """Whether a fault, with every op right alone, is due to limited precision, jumps or kinks."""
    if not fault.isolated:
        return any(result.comparison.unresolved for result in audits)
    problem = fault.direction.problem
    if any(result.comparison.found(Outcome.NO_SLOPE) for result in audits):
        return True
    if problem.order > 1:  # On a kink there is no second derivative to get right.
        return fault.at_kink or any(result.comparison.found(Outcome.KINK) for result in audits)
    # In a ReLU network at zero each unit picks a valid slope, yet that combination may occur at no
    # nearby point. This is accepted, unless all ops before the last are elementwise.
    inner = op_nodes(problem)[:-1]
    return fault.at_kink and not all(node.op and node.op.elementwise for node in inner)
