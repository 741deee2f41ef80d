"""The strip on a loop's state: a bar for the size of its gradient at each step."""

import math
from typing import Any

import numpy as np

from ..numbers import format_number
from ..palette import GRADIENT, MUTED, tint
from .legend import gradient_stroke
from .markup import cell, table, text

_MOST_BARS, _WIDTH, _HEIGHT = 40, 160, 36
_FEWEST_DECADES = 2  # So that a steady gradient looks steady.


def strip(peaks: list[float | None]) -> str | None:
    """On a logarithmic scale. In a long loop, a bar shows the largest of several steps."""
    known = {step: peak for step, peak in enumerate(peaks, 1) if peak is not None}
    if not known:
        return None
    groups = np.array_split(np.array(list(known.values())), min(len(known), _MOST_BARS))
    sizes = [float(group.max()) for group in groups]
    logs = [math.log10(size) for size in sizes if 0 < size < math.inf] or [0.0]
    decades = max(max(logs) - min(logs), _FEWEST_DECADES)

    def bar(size: float) -> str:
        share = 1 + (math.log10(size) - max(logs)) / decades if 0 < size < math.inf else size != 0
        height, stroke = round(2 + share * (_HEIGHT - 3)), gradient_stroke(size)
        colour = {"": GRADIENT, "vanishing": tint(GRADIENT, 0.45)}.get(stroke.alarm, stroke.colour)
        box: dict[str, Any] = {"width": _WIDTH // len(sizes) - 1, "fixedsize": "true"}
        parts = [cell(height=_HEIGHT - height, **box)], [cell(height=height, bgcolor=colour, **box)]
        return cell(table(parts, height=_HEIGHT, **box))

    ends = [
        cell(
            text(f"step {step:,}\n{format_number(known[step], 2)}", MUTED, 9),
            align=side,
            balign=side,
        )
        for step, side in ((min(known), "left"), (max(known), "right"))
    ]
    title = cell(text("|grad| at each step, on a log scale", GRADIENT, 9))
    return table([[title], [cell(table([map(bar, sizes)], cellspacing=1))], [cell(table([ends]))]])
