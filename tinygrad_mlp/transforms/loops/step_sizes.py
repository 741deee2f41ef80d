"""Choosing the steps of an adaptive solve, and telling when it cannot go on.

Time counts from 0 and upwards here. Nothing branches on a value, so it all compiles and maps.
"""

from typing import Any, NamedTuple

import numpy as np

from ...core.conversion import all_examples, value_of
from ...core.node import clock
from ...core.tensor import Tensor
from ...ops.common import is_complex
from ...ops.slots import node_of
from ..subgraph import Subgraph
from .runge_kutta import DormandPrince, Slope
from .states import as_variable

_TINY = 1e-300  # Keeps 0 / 0 from being NaN.
_STABLE = 2.5
"""Where h times the system's fastest rate is beyond this, stability limits h, and not accuracy."""
_STIFF_STEPS = 200  # So many such steps make a problem stiff.
_BLIND_STEPS = 100


class Control(NamedTuple):
    """What one attempt at a step leaves for the next. All but `probe` are single numbers."""

    time: Any
    h: Any
    attempts: Any
    stiff_steps: Any
    probe: Any  # The combination of y whose derivatives are checked.


class Stepper:
    def __init__(
        self,
        f: Slope,
        origin: Any,
        direction: Any,
        end: Any,
        rtol: float,
        atol: float,
        max_steps: int,
    ) -> None:
        self._f, self._origin, self._direction, self.end = f, origin, direction, end
        self._rtol, self._atol, self.max_steps = rtol, atol, max_steps

    def start(self, y: Any, slope: Any) -> Control:
        """The first step changes y by about a hundredth. Each later one may be ten times longer."""
        y, slope = value_of(y), value_of(slope)
        size, speed = (_norm(x / (self._atol + self._rtol * np.abs(y) + _TINY)) for x in (y, slope))
        h = np.where(
            (size > 1e-5) & (speed > 1e-5),
            np.minimum(size / speed, self.end) / 100,
            1e-6 * self.end,
        )
        # Any direction serves that is unlikely to be special.
        probe = np.sin(np.arange(1.0, y.size + 1) ** 2).reshape(y.shape)
        probe = (probe / _norm(probe)).astype(y.dtype)
        return Control(
            np.float64(0), np.where(np.isfinite(h), h, 0), np.int64(0), np.int64(0), probe
        )

    def step(self, y: Any, time: Any, h: Any) -> DormandPrince:
        return DormandPrince(self._f, y, self._origin + self._direction * time, self._direction * h)

    def attempt(
        self, control: Control, y: Any, is_wanted: Any, is_recorded: bool
    ) -> tuple[Control, DormandPrince, Any]:
        """Try a step, if one `is_wanted`. Gives what follows, the step, and its width or else 0."""
        time, left = control.time, self.end - control.time
        h = np.where(is_wanted, np.minimum(control.h, left), 0)
        y, since = as_variable(y) if is_recorded else y, next(clock)
        step = self.step(y, time, h)
        error = step.error()
        size = np.maximum(np.abs(value_of(y)), np.abs(value_of(step.end)))
        allowed = self._atol + self._rtol * size + _TINY
        excess, probe, longest = _norm(value_of(error) / allowed), control.probe, self.end
        if isinstance(error, Tensor):
            graph = Subgraph([step.end, error], since)
            of_derivatives, probe = self._check_derivatives(graph, y, probe, size, excess)
            excess = np.maximum(excess, of_derivatives)
            # With no error to go by at all, a second derivative could have any.
            longest = np.where(excess > 0, longest, longest / _BLIND_STEPS)
        is_accepted = is_wanted & (excess <= 1) & np.all(np.isfinite(size))
        # The error goes with the fifth power of h.
        factor = np.clip(0.9 * (excess + _TINY) ** -0.2, 0.2, 10.0)
        factor = np.where(is_accepted | (excess > 1), factor, 0.2)
        of_slopes, of_points = map(_norm, step.last_differences())
        following = Control(
            np.where(is_accepted, np.where(h < left, time + h, self.end), time),
            np.where(is_wanted, np.minimum(h * factor, longest), control.h),
            control.attempts + is_wanted,
            control.stiff_steps + (is_accepted & (of_slopes > _STABLE * of_points)),
            np.where(is_accepted, probe, control.probe),
        )
        return following, step, np.where(is_accepted, h, 0)

    def _check_derivatives(
        self, graph: Subgraph, y: Any, probe: Any, size: Any, excess: Any
    ) -> tuple[Any, Any]:
        """The error of the step's derivatives, over what is allowed. And the next probe.

        A system at rest allows any step, but how it answers a push does not. Where y itself limits
        the step, this is lenient, since at a kink such as ReLU's a derivative jumps.
        """
        atol = self._atol or self._rtol / 1000
        rtol = self._rtol + np.sqrt(self._rtol * np.sqrt(np.minimum(excess, 1)))
        allowed = atol + self._rtol * size
        weights = np.min(allowed) / allowed  # As in y's own error, a small element counts for more.
        seeds = [probe * weights, None]
        slopes, errors = (graph.pull_back(x, graph.sources) for x in (seeds, seeds[::-1]))
        worst: Any = np.float64(0)
        for source, slope, error in zip(graph.sources, slopes, errors, strict=True):
            if slope is None or error is None:
                continue
            if source is node_of(y):
                slope, error = slope / weights, error / weights
                # As with a real gradient, fast modes die out of the probe, and then limit no step.
                length = _norm(slope).astype(size.dtype)
                probe = np.where(np.isfinite(length) & (length > 0), slope / length, probe)
            # Each element counts by itself too, but a few among many may be passing through 0.
            each = np.minimum(np.abs(error) / (atol + 30 * rtol * np.abs(slope)), 10)
            ratio = np.maximum(_norm(error) / (atol + rtol * _norm(slope)), _norm(each))
            worst = np.where(np.isfinite(ratio) & (ratio > worst), ratio, worst)
        return worst, probe

    def wants_step(self, control: Control, target: Any) -> Any:
        is_stuck = self._is_too_small(control) | self._is_too_stiff(control)
        return (control.time < target) & (control.attempts < self.max_steps) & ~is_stuck

    def _is_too_small(self, control: Control) -> Any:
        return control.h <= 1e-15 * control.time + _TINY

    def _is_too_stiff(self, control: Control) -> Any:
        can_cover = 2 * control.h * (self.max_steps - control.attempts)
        return (control.stiff_steps >= _STIFF_STEPS) & (control.time + can_cover < self.end)

    def check(self, control: Control, y: Any) -> None:
        """Raise if the solve has stopped short of the end for good."""
        has_failed = (control.time < self.end) & ~self.wants_step(control, self.end)
        if not np.any(all_examples(has_failed)):
            return

        def of_failure(x: Any) -> Any:
            """Under `vmap`, that of the first example that has failed."""
            return all_examples(np.where(has_failed, x, np.nan)).ravel()[
                np.argmax(all_examples(has_failed))
            ]

        time = of_failure(value_of(self._origin) + self._direction * control.time)
        where, h = f"tg.odeint stopped at t = {time:.6g}", of_failure(control.h)
        if of_failure(self._is_too_small(control)):
            raise RuntimeError(
                f"{where}, where its steps shrank to nothing and the largest |y| is "
                f"{of_failure(np.max(np.abs(value_of(y)))):.3g}. The solution diverges there, or f "
                "gives NaN or infinity. Check the equation and its parameters, or end earlier."
            )
        if of_failure(control.stiff_steps >= np.minimum(_STIFF_STEPS, control.attempts / 4)):
            raise RuntimeError(
                f"{where}, because the problem is stiff: only steps of about {h:.2g} are stable, "
                f"and max_steps={self.max_steps} of those do not reach the end. Remove the fast "
                "part of the system, raise max_steps, or use an implicit solver, such as SciPy's."
            )
        raise RuntimeError(
            f"{where}, after max_steps={self.max_steps} steps, the last of {h:.2g}. The problem "
            "may be stiff, or diverge, or just be long. Raise max_steps, rtol or atol."
        )


def _norm(x: Any) -> Any:
    """The root of the mean square, in float64."""
    x = (np.abs(x) if is_complex(x) else x).astype(np.float64)
    return np.sqrt(np.sum(x * x) / x.size)
