"""The colour, width and style of a line, from the size of the gradient that it carries."""

import math
from typing import NamedTuple

from ..palette import GRADIENT, INK, LINE, VERMILION, blend, tint

VANISHING, EXPLODING = 1e-6, 1e3  # Rules of thumb. They are also the ends of the scale.


class Stroke(NamedTuple):
    colour: str
    width: float
    style: str = "solid"
    alarm: str | None = None  # What is wrong with the gradient, if anything.


NO_GRADIENT = Stroke(LINE, 1)
ALARMS = {
    "zero": Stroke(LINE, 1.2, "dashed", "zero"),
    "vanishing": Stroke(tint(GRADIENT, 0.7), 2, "dotted", "vanishing"),
    "exploding": Stroke(VERMILION, 4.5, "solid", "exploding"),
    "NaN": Stroke(INK, 3.5, "dashed", "NaN"),
}


def gradient_stroke(peak: float | None) -> Stroke:
    """The look of a gradient whose largest magnitude is `peak`, on one scale for all drawings."""
    if peak is None:
        return NO_GRADIENT
    if math.isnan(peak):
        return ALARMS["NaN"]
    if peak == 0:
        return ALARMS["zero"]
    if peak < VANISHING:
        return ALARMS["vanishing"]
    if peak > EXPLODING:
        return ALARMS["exploding"]
    level = math.log(peak / VANISHING) / math.log(EXPLODING / VANISHING)
    # `level` runs from 0 to 1 on a logarithmic scale. The exponents only shape the look.
    colour = blend(tint(GRADIENT, 0.25), "#35127a", level**1.3)
    return Stroke(colour, round(0.7 + 3.3 * level**2, 2))
