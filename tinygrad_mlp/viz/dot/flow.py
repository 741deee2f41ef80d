"""How the size of a gradient looks."""

import math
from typing import NamedTuple

from ..palette import GRADIENT, INK, LINE, VERMILION, blend, tint

VANISHING, EXPLODING = 1e-6, 1e3


class Flow(NamedTuple):
    colour: str
    width: float
    style: str = "solid"
    alarm: str | None = None


NONE = Flow(LINE, 1)
ALARMS = {
    "zero": Flow(LINE, 1.2, "dashed", "zero"),
    "vanishing": Flow(tint(GRADIENT, 0.7), 2, "dotted", "vanishing"),
    "exploding": Flow(VERMILION, 4.5, "solid", "exploding"),
    "NaN": Flow(INK, 3.5, "dashed", "NaN"),
}


def flow(peak: float | None) -> Flow:
    """The look of a gradient whose largest magnitude is `peak`, on one scale for all drawings."""
    if peak is None:
        return NONE
    if math.isnan(peak):
        return ALARMS["NaN"]
    if peak == 0:
        return ALARMS["zero"]
    if peak < VANISHING:
        return ALARMS["vanishing"]
    if peak > EXPLODING:
        return ALARMS["exploding"]
    level = math.log(peak / VANISHING) / math.log(EXPLODING / VANISHING)
    colour = blend(tint(GRADIENT, 0.25), "#35127a", level**1.3)
    return Flow(colour, round(0.7 + 3.3 * level**2, 2))
