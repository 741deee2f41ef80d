"""Whether a function that is right in float64 gives the same in float32, and under transforms."""

import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...compiler import jit
from ...core.conversion import Array, value_of
from ...core.errors import UsageWarning
from ...core.mode import use_mode
from ...ops.random import stream
from ...transforms import vmap
from ..setup.packing import Packing, packed
from ..setup.problem import Problem
from ..setup.transformed import by_jacobian, flat_call, looped, with_derivatives
from ..setup.user_function import UserFunction
from .audit import rounding_in_backward
from .errors import GradientError, output_name, place, position, worst_of
from .report import Report

# The relative differences that are overlooked in float32: in one op, and in a whole model, whose
# layers magnify each other's rounding. And that from another order of sums in float64.
_OP_RTOL, _MODEL_RTOL, _TRANSFORM_RTOL = 1e-2, 1e-1, 1e-10
# How many rounding errors may add up, in a result or in an input's effect on it. Empirical.
_ROUNDINGS = 30
# Before a difference counts, so many points within that rounding are tried.
_SAMPLES = 12
# The other examples of a batch are these multiples of the point, which mostly stay in its domain.
_FACTORS = (1, 0.99, 0.97)


def _first_difference(
    found: Array, expected: Array, allowed: Array, nearby: Callable[[], Array]
) -> int | None:
    """The first element that is off by more than `allowed`, and than rounding the inputs does."""
    spread = np.zeros(expected.shape)
    for _ in range(_SAMPLES):
        is_off = np.isfinite(expected) & ~(np.abs(found - expected) <= allowed + 4 * spread)
        if not is_off.any():
            return None
        if (other := nearby()).shape == expected.shape:
            spread = np.fmax(spread, np.abs(other - expected))
    return int(is_off.argmax())


def _largest(x: Array) -> float:
    return float(np.max(np.abs(x), where=np.isfinite(x), initial=0))


def require_narrow_floats(problem: Problem, function: UserFunction, report: Report) -> None:
    """Compare the gradient in the user's own floats, or for `check_op` in float32, with ours."""
    is_op = bool(report.promises)
    if (narrow := function.narrowed(np.float32 if is_op else None)) is None:
        return
    limits = max((np.finfo(x.dtype) for x in narrow.arrays), key=lambda x: float(x.eps))
    eps, most, floats = float(limits.eps), float(limits.max), limits.dtype.name
    wide = problem.at(packed(*narrow.arrays), problem.upstream)
    wide = wide.at(wide.point, wide.upstream * (np.abs(wide.baseline) < most))  # Those that fit.
    try:
        own = Problem(narrow.run, narrow.arrays, wide.names, wide.seed, wide.upstream)
    except Exception as error:
        if is_op:
            raise
        report.note(f"It could not run in the inputs' own dtypes: {error!r}")
        return

    def nearby() -> Problem:
        shift = _ROUNDINGS * eps * wide.scales * wide.rng.uniform(-1, 1, wide.point.size)
        return wide.moved(shift) or wide

    rtol = max(_OP_RTOL if is_op else _MODEL_RTOL, 100 * eps, 10 * wide.rtol)
    # Random numbers differ between dtypes. Then only NaN and infinity are certainly wrong.
    is_random = not np.allclose(own.baseline, wide.baseline, rtol, rtol, True) and wide.is_random()
    if is_random:
        report.note(f"Its random numbers differ in {floats}, where it was only seen to be finite.")
    values = np.where(wide.upstream[0] != 0, wide.baseline, np.nan)
    terms = max(_largest(values), _largest(wide.point), 1)
    allowed = rtol * np.abs(values) + _ROUNDINGS * eps * terms
    allowed += most * (is_random or not is_op)  # `gradcheck` only asks that the values are finite.
    at = _first_difference(own.baseline, values, allowed, lambda: nearby().baseline)
    if at is not None:
        raise GradientError(
            f"wrong value in {floats}\n  {output_name(wide, np.eye(1, values.size, at)[0])} is "
            f"{own.baseline[at]:.7g}, should be {values[at]:.7g} as in float64",
            order=1,
            analytic=own.baseline[at],
            numerical=values[at],
        )

    slopes = np.where(np.abs(wide.claimed[0]) < most, wide.claimed[0], np.nan)
    # A small slope may be what is left of large terms: of other slopes, of the outputs, or of 1.
    terms = max(_largest(slopes), _largest(values) / max(_largest(wide.point), 1), 1)
    allowed = packed(*[np.full(x.size, rtol * _largest(x)) for x in wide.inputs.split(slopes)])
    allowed += _ROUNDINGS * eps * terms * np.abs(wide.upstream).max(initial=0)
    allowed += rtol / 100 * _largest(slopes) + most * is_random
    at = _first_difference(own.claimed[0], slopes, allowed, lambda: nearby().claimed[0])
    if at is not None:  # Or of terms that cancel between the ops of the graph.
        allowed += rounding_in_backward(wide)[0] * eps / np.finfo(float).eps
        at = _first_difference(own.claimed[0], slopes, allowed, lambda: nearby().claimed[0])
    if at is not None:
        unit = worst_of(
            wide.active, values.size, lambda x: (own.gradient(x) - wide.gradient(x))[at]
        )
        found, expected = own.gradient(unit)[at], wide.gradient(unit)[at]
        array, element, part = wide.inputs.locate(at)
        raise GradientError(
            f"wrong gradient in {floats} for {place(wide, at)}\n  the slope of "
            f"{output_name(wide, unit)} is {found:.7g}, should be {expected:.7g} as in float64\n"
            f"Look for a step that overflows, underflows or cancels in {floats}.",
            input=wide.names[array],
            element=element,
            part=part,
            order=1,
            analytic=found,
            numerical=expected,
        )
    if is_op and own.epsilon.min(initial=eps) < eps:
        report.note(f"Given {floats}, it returns float64. Look for a constant such as np.sqrt(2).")
    report.dtypes |= {x.dtype.name for x in narrow.arrays}


Results = Callable[..., dict[str, Any]]
"""From arrays to values and derivatives, by name."""


def require_transform(name: str, problem: Problem, function: UserFunction, report: Report) -> None:
    """Compare values and derivatives under "jit", "vmap" or "jacobian" with the plain ones."""
    rtol = max(_TRANSFORM_RTOL, problem.rtol)

    def run(results: Results, arrays: list[Array]) -> dict[str, Array]:
        stream.get().replace(np.random.default_rng(problem.seed))
        with function.rehearsal, use_mode(warns=True):
            return {key: np.asarray(value_of(x)) for key, x in results(*arrays).items()}

    def compare(transformed: Results, plain: Results, arrays: list[Array]) -> None:
        def nearby() -> Array:
            shares = [problem.rng.uniform(-1, 1, x.shape) * np.finfo(float).eps for x in arrays]
            moved = [
                np.asarray(x * (1 + _ROUNDINGS * s)) for x, s in zip(arrays, shares, strict=True)
            ]
            return packed(*run(plain, moved).values())

        expected, found = run(plain, arrays), run(transformed, arrays)
        for key, x in expected.items():
            if (found[key].shape, found[key].dtype) != (x.shape, x.dtype):
                raise GradientError(
                    f"wrong result under {name}\n  {key} is {found[key].dtype} of shape "
                    f"{found[key].shape}, should be {x.dtype} of shape {x.shape}"
                )
        parts = [packed(x) for x in expected.values()]
        allowed = packed(*[np.full(x.size, rtol * (1 + _largest(x))) for x in parts])
        ours, theirs = packed(*parts), packed(*[found[key] for key in expected])
        if (at := _first_difference(theirs, ours, allowed, nearby)) is not None:
            array, element, _ = Packing([*expected.values()]).locate(at)
            raise GradientError(
                f"wrong result under {name}\n  {[*expected][array]}{position(element)} is "
                f"{theirs[at]:.12g}, should be {ours[at]:.12g} as without it",
                analytic=theirs[at],
                numerical=ours[at],
            )

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UsageWarning)
        try:
            for case in _cases(name, function, run):
                compare(*case)
        except GradientError:
            if name == "jit" or not problem.is_random():
                raise
            report.skipped[name] = "it draws other random numbers than plain calls do"
    for message in (str(each.message) for each in caught):
        if message.startswith(f"tg.{name} "):
            report.note(message)


def _cases(name: str, function: UserFunction, run: Any) -> Iterator[tuple[Results, Results, Any]]:
    """The transformed function, its plain twin, and the arrays to give both."""
    count = len(function.free)
    point, labels = function.arrays[:count], function.names[:count]
    call = flat_call(function.f, *function.arguments(()), function.free, function.tensor_class)

    def can_run(order: int, arrays: list[Array]) -> bool:
        try:
            run(with_derivatives(call, labels, order), arrays)
        except Exception:
            return False
        return True

    if not point:
        return
    if name == "jacobian":
        yield by_jacobian(call, labels), by_jacobian(call, labels, is_plain=True), point
        return
    order = 2 if can_run(2, point) else 1  # A missing second derivative is another promise's.
    others = ([np.asarray(x * factor) for x in point] for factor in _FACTORS[1:])
    examples = [point, *[each if can_run(1, each) else point for each in others]]
    if name == "jit":  # The first call traces, and the others run the program.
        compiled = jit(plain := with_derivatives(call, labels, order))
        yield from ((compiled, plain, arrays) for arrays in [*examples, point])
        return
    batches = [*map(np.stack, zip(*examples, strict=True))]
    # All the inputs are mapped, then each alone, and then all but one.
    subsets = [itertools.combinations(range(count), size) for size in (count, 1, count - 1) if size]
    for mapped in dict.fromkeys(itertools.chain(*subsets)):
        axes = tuple(0 if at in mapped else None for at in range(count))
        arrays = [batches[at] if at in mapped else point[at] for at in range(count)]
        ours, plain = (with_derivatives(each(call, axes), labels, order) for each in (vmap, looped))
        yield ours, plain, arrays
        inside = with_derivatives(call, labels, 1)
        yield vmap(inside, axes), looped(inside, axes), arrays
