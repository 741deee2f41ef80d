"""Telling of a schedule that starts where another ran out, and so has no rate to lower.

A low rate alone proves nothing, since a warm-up starts with one and a user may set one. So the
optimiser remembers the rates that a schedule ran down or a file brought, with their floors.
"""

from ...support.usage import warn
from ..optimizer import Optimizer, left_rates

_LEFT = 1e-5  # The share of the way down that may be left of a spent rate.


def review_step(
    optimizer: Optimizer, found: list[float], floor: float, newcomer: object | None
) -> None:
    """Note the rates that a step from `found` ran down. On its first step, pass the schedule."""
    left, stuck = left_rates(optimizer), []
    for number, (group, before) in enumerate(zip(optimizer.param_groups, found, strict=True)):
        rate, initial = group["lr"], group.get("initial_lr", before)
        left_rate, left_floor = left.pop(number, (None, 0.0))
        was_left = left_rate is not None and left_rate == before
        was_spent = was_left and any(_is_at(low, before, initial) for low in (left_floor, floor))
        if was_spent and rate <= max(before, floor):
            left[number] = (rate, left_floor)
            stuck.append((before, initial))
        elif _is_at(floor, rate, initial) and not _is_at(floor, before, initial):
            left[number] = (rate, floor)
    if stuck and newcomer is not None:
        rate, initial = stuck[0]
        warn(
            f"{newcomer!r} starts from a rate of {rate:g}, where an earlier schedule ran out, and "
            f"not from {initial:g}: a schedule changes the rate that it finds. After any loading, "
            'set group["lr"] in optimizer.param_groups. To resume a run, give the schedule its '
            "whole length from the start, and keep its settings."
        )


def _is_at(floor: float, rate: float, initial: float) -> bool:
    return bool(abs(rate - floor) < _LEFT * (initial - floor))
