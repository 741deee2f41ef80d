"""Our own warning."""

import inspect
import warnings
from types import FrameType

from .mode import current_mode

_LIBRARIES = {__name__.partition(".")[0], "numpy", "pandas", "contextlib", "logging"}


class UsageWarning(UserWarning):
    """The result is right, but may be slow or not what was meant. All our warnings are of these."""


def warn(message: str) -> None:
    """Give a `UsageWarning` at the user's line. The message names the cause and the remedy."""
    if current_mode().warns:
        warnings.warn(message, UsageWarning, stacklevel=users_frame()[1])


def users_frame() -> tuple[FrameType | None, int]:
    """The innermost frame outside this library and those under it, and how many calls away."""
    frame, depth = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, depth = frame.f_back, depth + 1
    return frame, depth
