"""Telling whether a wrong rule for complex numbers is wrong by a conjugate, and what to do."""

import numpy as np

from ..adapters.adapter import AdapterOp
from ..differences.comparison import Comparison
from ..differences.direction import Outcome
from ..setup.packing import packed
from ..setup.problem import Problem, isolate
from .audit import Audit

# By `on_complex`: what is amiss in a rule that the other declaration would make right.
_REMEDIES = {
    "conjugated": "A conjugate is missing: the rule gives grad times the derivative. Write "
    'grad * np.conj(derivative), or declare on_complex="holomorphic".',
    "holomorphic": 'There is one conjugate too many: with on_complex="holomorphic", the engine '
    'conjugates the derivative. Leave that out of the rule, or declare on_complex="conjugated".',
}
_OPPOSITE = (
    "The gradient is the conjugate of the right one. JAX and HIPS autograd give ∂loss/∂x − i "
    "∂loss/∂y, but here it is ∂loss/∂x + i ∂loss/∂y, as in PyTorch. Return its np.conj."
)


def misplaced_conjugate(culprit: Audit) -> str | None:
    """The cause and its remedy, if finite differences bear one out."""
    local, fault, op = culprit.comparison.problem, culprit.comparison.fault, culprit.op
    assert fault is not None
    array = fault.place.array
    has_complex_input = local.inputs.is_complex[array]
    has_complex_output = any(local.outputs.is_complex)
    if local.order > 1 or not (has_complex_input or has_complex_output):
        return None
    # On an axis, where a search ends, a wrong sign may look like a conjugate. So a cause must also
    # hold at an ordinary point, and under an upstream gradient that is not the graph's.
    shift = local.scales * local.rng.uniform(0.1, 0.3, local.point.size)
    ordinary = isolate(culprit.node, local).moved(shift)
    if ordinary is None:
        return None

    def is_mended(upstream: bool, result: bool) -> bool:
        there = Comparison(ordinary.conjugating(upstream, result), array)
        return (
            there.fault is None
            and there.found(Outcome.CONFIRMED)
            and Comparison(local.conjugating(upstream, result), array).fault is None
            and Comparison(ordinary, array).fault is not None
        )

    adapter = op.adapter if isinstance(op, AdapterOp) else None
    if has_complex_input and has_complex_output and not _is_holomorphic(ordinary, array):
        if op.on_complex == "holomorphic":
            return (
                f"{op.name} is declared holomorphic, but is not: its slope depends on the "
                'direction, as with np.conj, np.abs or .real. Declare on_complex="conjugated", '
                "with the rule grad * conj(∂out/∂z) + conj(grad) * ∂out/∂conj(z)."
            )
        if adapter and adapter.needs_holomorphic:
            return (
                f"{op.name} is not holomorphic, so no one complex derivative describes it. Return "
                "its real and imaginary parts as two outputs, each with its gradient."
            )
    if is_mended(upstream=True, result=True):
        if adapter:
            return adapter.conjugate_remedy
        return _REMEDIES[str(op.on_complex)] if has_complex_output else _OPPOSITE
    if not (has_complex_input and has_complex_output):  # Then the next two are that same change.
        return None
    if is_mended(upstream=False, result=True):
        return "The rule gives the conjugate of the right gradient. Conjugate what it returns."
    if is_mended(upstream=True, result=False):
        return "The rule is right for the conjugate of its upstream gradient. Conjugate that first."
    return None


def _is_holomorphic(problem: Problem, array: int) -> bool:
    """False only if the Cauchy–Riemann equations fail, and alike at two sizes of step."""
    arrays = problem.inputs.unpacked(np.zeros(problem.point.size))
    sizes = np.abs(problem.inputs.unpacked(problem.point)[array])
    direction = sizes * problem.rng.uniform(0.5, 1, sizes.shape)

    def slope(step: complex) -> np.ndarray:
        arrays[array] = np.asarray(step * direction, complex)
        ahead, behind = (problem.changes(problem.point + s * packed(*arrays)) for s in (1, -1))
        return problem.outputs.unpacked(ahead - behind)[0] / (2 * step)

    coarse, fine = (slope(step) - slope(1j * step) for step in (1e-3, 3e-4))
    rounding = np.linalg.norm(problem.epsilon * problem.baseline) / 3e-4
    gap, size = np.linalg.norm(fine), np.linalg.norm(slope(3e-4))
    return not (gap > 1e-3 * size + 10 * rounding and np.linalg.norm(coarse - fine) < 0.01 * gap)
