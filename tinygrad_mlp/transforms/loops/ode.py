"""`odeint`. Its derivative is that of the steps that it took, so it is stable wherever they are."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from ...core.conversion import all_examples, as_array, value_of
from ...core.masks import anywhere
from ...core.tensor import Tensor
from ...ops.arguments import as_count, checks_ranges
from ...ops.common import floating
from ...ops.stand_ins import actual
from .runge_kutta import Slope, classical_step, interpolate, straight_piece
from .states import State, as_one, inside
from .step_sizes import Control, Stepper
from .stepping import Leaves, Loop, loop_tracer, run_loop


def odeint(
    f: Callable[..., Any],
    y0: Any,
    t: Any,
    *args: Any,
    method: Literal["dopri5", "rk4"] = "dopri5",
    rtol: float = 1e-6,
    atol: float = 1e-8,
    max_steps: int = 100_000,
) -> Any:
    """Solve dy/dt = `f(y, t, *args)` from `y0` at `t[0]`. Gives y at each of the times `t`.

    `y0` is a number, an array, a list of numbers or a nesting of arrays, and `f` may return a list.
    The result can be differentiated in `y0`, `t`, `args` and whatever `f` closes over. It is a
    Tensor if an argument is one, or if `f` returns one, as a network does.

    "dopri5" chooses its steps so that each one's error stays below `atol + rtol * abs(y)`. It
    raises if the solution diverges, or `max_steps` do not reach the end, as in a stiff problem.
    Errors are measured by their root mean square, and y is interpolated to order 4.
    "rk4" takes one step from each time to the next, and checks no error.

    >>> odeint(lambda y, t, rate: -rate * y, 1.0, [0.0, 1.0, 2.0], 0.5).round(5)
    array([1.     , 0.60653, 0.36788])
    """
    if not callable(f):
        raise TypeError(f"expected a function, not {type(f).__name__}. Write tg.odeint(f, y0, t).")
    if method not in ("dopri5", "rk4"):
        raise ValueError(f'method must be "dopri5" or "rk4", not {method!r}.')
    if np.ndim(rtol) or np.ndim(atol):
        raise TypeError(
            "rtol and atol are single numbers. Scale y so that one atol suits all of it."
        )
    if not (rtol >= 0 and atol >= 0 and 0 < rtol + atol < math.inf):
        raise ValueError(f"rtol={rtol} and atol={atol} must not be negative, nor both be 0.")
    state = State(y0, [f, t, args], _SHAPE_DIFFERS)
    given = inside(floating(as_one(t)))
    times = _checked(given.astype(np.float64, copy=False))

    def slope(y: Any, time: Any) -> Any:
        now = state.outside(time.astype(given.dtype, copy=False))
        return state.packed(f(state.unpacked(y), now, *args))

    with np.errstate(all="ignore"):  # A step that overflows is taken again, or ends in an error.
        if method == "rk4":
            ys = _fixed_steps(slope, state.start, times, (f, args))
        else:
            tolerances = float(rtol), float(atol), as_count("max_steps", max_steps)
            ys = _Adaptive(slope, state.start, times, (f, args), *tolerances).solve()
    return state.unpacked(ys, times.shape)


_SHAPE_DIFFERS = (
    "the function of tg.odeint must give a slope for each element of y0, which has {before}, but "
    "it gave {now}. It is called as f(y, t, *args), with y first."
)


def _checked(times: Any) -> Any:
    if times.ndim != 1 or not times.size:
        raise ValueError(
            f"t must be a vector of times that starts with that of y0, but has shape {times.shape}."
        )
    values = value_of(times)
    gaps = (values[1:] - values[:-1]) * (values[-1] - values[0]) if len(values) > 1 else 0 * values
    is_in_order = np.all(gaps >= 0) & ((values[-1] != values[0]) | np.all(values == values[0]))
    if anywhere(~(is_in_order & np.all(np.isfinite(values)))):
        raise ValueError("the times t must be finite, and either rise or fall. Sort them first.")
    return times


def _fixed_steps(slope: Slope, start: Any, times: Any, code: Any) -> Any:
    def step(carry: Leaves, interval: Leaves) -> tuple[Leaves, Leaves]:
        y = classical_step(slope, carry[0], *interval)
        return [y], [y]

    if len(times) == 1:
        return start[None]
    loop = Loop(step, len(times) - 1, "odeint", code)
    (last,), (ys,) = run_loop(loop, [start], [times[:-1], times[1:] - times[:-1]])
    if checks_ranges() and anywhere(~np.isfinite(value_of(last))):
        raise RuntimeError(
            'tg.odeint with method="rk4" reached NaN or infinity. The solution diverges, or the '
            'problem is too stiff for these steps. Give it closer times, or use method="dopri5".'
        )
    return np.concatenate([start[None], ys])


_MOST_NOTED = 1 << 24
"""The steps that a compiled solve can note for its gradient, over all the examples of a `vmap`."""


class _Adaptive:
    def __init__(
        self,
        slope: Slope,
        start: Any,
        times: Any,
        code: Any,
        rtol: float,
        atol: float,
        max_steps: int,
    ) -> None:
        origin, span = times[0], value_of(times)[-1] - value_of(times)[0]
        direction = np.where(span < 0, -1.0, 1.0)
        self._targets, self._start, self._code = direction * (times - origin), start, code
        self._stepper = Stepper(slope, origin, direction, np.abs(span), rtol, atol, max_steps)
        tracer, at_start = loop_tracer(), functools.partial(slope, start, origin)
        first = tracer.call_once("odeint", code, at_start) if tracer else at_start()
        self._is_recorded = any(isinstance(x, Tensor) for x in (start, times, first))
        self._control = self._stepper.start(start, first)
        self._line = straight_piece(start, first * direction.astype(first.dtype))

    def solve(self) -> Any:
        """A compiled loop of unknown length has no derivative, so that takes two loops."""
        ys = self._in_two_passes() if self._is_recorded and loop_tracer() else None
        return self._time_by_time() if ys is None else ys

    def _while(self, step: Any, carry: Leaves, length: int) -> tuple[Leaves, Leaves]:
        return run_loop(Loop(step, length, "odeint", self._code, is_while=True), carry, [])

    def _time_by_time(self) -> Any:
        """Step until the next of the times is passed, and read y off that step."""
        stepper = self._stepper

        def to_target(state: Leaves, row: Leaves) -> tuple[Leaves, Leaves]:
            target = value_of(row[0])

            def step(carry: Leaves, _: Leaves) -> tuple[Leaves, Leaves]:
                old, control = carry[1:5], Control(*carry[5:])
                is_wanted = stepper.wants_step(control, target)
                following, taken, width = stepper.attempt(
                    control, old[0], is_wanted, self._is_recorded
                )
                new = _if_accepted(
                    width, lambda: [taken.end, taken.piece(), control.time, width], old
                )
                return [_for_any(stepper.wants_step(following, target)), *new, *following], []

            goes_on = _for_any(stepper.wants_step(Control(*state[4:]), target))
            _, *state = self._while(step, [goes_on, *state], stepper.max_steps)[0]
            _, piece, begin, width = state[:4]
            return state, [interpolate(piece, (row[0] - begin) / width)]

        first = [self._start, self._line, np.float64(0), np.float64(1), *self._control]
        loop = Loop(to_target, len(self._targets), "odeint", self._code)
        last, (ys,) = run_loop(loop, first, [self._targets])
        stepper.check(Control(*last[4:]), last[0])
        return ys

    def _in_two_passes(self) -> Any:
        """Find the steps, and take them again, recorded. None if there are too many to note."""
        stepper, targets = self._stepper, self._targets
        steps = self._find_steps()
        if steps is None:
            return None
        count, begins, widths, ends = steps

        def step(carry: Leaves, row: Leaves) -> tuple[Leaves, Leaves]:
            taken = stepper.step(carry[0], *row)
            return [taken.end], [taken.piece()]

        loop = Loop(step, len(begins), "odeint", self._code, count=count)
        _, (pieces,) = run_loop(loop, [self._start], [begins, widths])
        at, column = _first_not_below(ends, value_of(targets)), (-1, *[1] * self._start.ndim)
        is_start = value_of(targets) == 0
        parts = (targets - begins[at]) / np.where(is_start, 1, widths[at])
        ys = interpolate(np.moveaxis(pieces[at], 1, 0), parts.reshape(column))
        return np.where(
            is_start.reshape(column), interpolate(self._line, targets.reshape(column)), ys
        )

    def _find_steps(self) -> Leaves | None:
        """The count of attempts, and their starts, widths and ends. A failure has no width."""
        stepper = self._stepper

        def step(carry: Leaves, _: Leaves) -> tuple[Leaves, Leaves]:
            y, control = carry[1], Control(*carry[2:])
            is_wanted = stepper.wants_step(control, stepper.end)
            following, taken, width = stepper.attempt(control, y, is_wanted, is_recorded=True)
            y = np.where(width > 0, value_of(taken.end), y)
            goes_on = _for_any(stepper.wants_step(following, stepper.end))
            return [goes_on, y, *following], [control.time, width, following.time]

        examples = all_examples(self._control.h).size
        length = _power_of_two(min(stepper.max_steps, max(_MOST_NOTED // examples, 1)))
        first = [np.True_, as_array(value_of(self._start)), *self._control]
        (goes_on, y, *last), noted = self._while(step, first, length)
        stepper.check(Control(*last), y)
        count = np.maximum(np.max(all_examples(Control(*last).attempts)), 1)
        # A program has room for a fixed number. A call that needs more is traced again.
        room = min(_power_of_two(max(2 * int(actual(count)), 2048 // math.prod(y.shape))), length)
        if goes_on or count > room or not loop_tracer():
            return None
        rows = np.minimum(np.arange(room), count - 1)
        return [count, *[x[rows] for x in noted]]


def _for_any(flag: Any) -> Any:
    """Under `vmap`, all examples go on for as long as one does."""
    return np.any(all_examples(flag))


def _if_accepted(width: Any, new: Callable[[], Leaves], old: Leaves) -> Leaves:
    if type(width) is np.ndarray and not loop_tracer():  # A real number, which can be asked.
        return new() if width > 0 else old
    return [np.where(width > 0, *pair) for pair in zip(new(), old, strict=True)]


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _first_not_below(ends: Any, targets: Any) -> Any:
    """`np.searchsorted`, for a power of two of `ends`, in calls that compile and map."""
    positions, stride = np.zeros(targets.shape, np.int64), len(ends)
    while stride := stride // 2:
        positions = positions + stride * (ends[positions + (stride - 1)] < targets)
    return positions
