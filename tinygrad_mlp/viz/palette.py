"""Colours, from Okabe and Ito's colour-blind-safe set. No meaning rests on hue alone."""

INK = "#1f2933"
MUTED = "#616e7c"
LINE = "#9aa5b1"
FAINT = "#e4e7eb"

BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
VERMILION = "#d55e00"
PINK = "#cc79a7"
SKY = "#56b4e9"
YELLOW = "#f0e442"

NEGATIVE, POSITIVE = BLUE, ORANGE
SERIES = (NEGATIVE, POSITIVE, GREEN, VERMILION, PINK, SKY, YELLOW, INK, LINE, "#882255")
"""It begins with the signs, since a negative score means class 0 and a positive one class 1."""

GRADIENT = "#5e35b1"
"""Whatever is purple is about gradients."""
ORIGIN = "#b3261e"
"""Where a NaN or an infinity began."""


def rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:]))


def blend(start: str, end: str, share: float) -> str:
    """The colour that is `share` of the way from `start` to `end`."""
    channels = zip(rgb(start), rgb(end), strict=True)
    return "#" + bytes(round(a + (b - a) * share) for a, b in channels).hex()


def tint(colour: str, strength: float) -> str:
    return blend("#ffffff", colour, strength)


def ramp(share: float) -> str:
    """A colour for a place in an order, from light at 0 to dark at 1."""
    stops = (ORANGE, GREEN, BLUE, "#2a1058")
    place = min(int(share * (len(stops) - 1)), len(stops) - 2)
    return blend(stops[place], stops[place + 1], share * (len(stops) - 1) - place)
