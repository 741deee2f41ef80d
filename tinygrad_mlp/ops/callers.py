"""Whose code has a Tensor in its hands, for errors that name it and the way out."""

import inspect
import linecache
import sys
from types import FrameType

from ..core.errors import users_frame
from .errors import NotDifferentiableError

_OWN = (__name__.partition(".")[0], "numpy")

_REMEDIES = {
    "scipy.sparse": "For A @ t, write tg.matmul(A, t). Or use the sparse matrix's .toarray().",
    "scipy.linalg": (
        "Use np.linalg, or tg.linalg's expm, cho_solve or solve_triangular, "
        "or write a tg.primitive."
    ),
    "scipy": "Give the function a rule with tg.primitive, or write it in NumPy.",
    "pandas": "For frame @ w, write Tensor(frame) @ w. Or use the pandas object's .to_numpy().",
}
_SET_VARIABLE = (
    "Much of scipy.stats, scipy.special and scipy.integrate differentiates if the environment has "
    "SCIPY_ARRAY_API=1 before SciPy is first imported. For the rest, write a tg.primitive."
)


def is_in(frame: FrameType, *packages: str) -> bool:
    """Whether the frame's code belongs to one of these modules or packages."""
    module = f"{frame.f_globals.get('__name__')}."
    return any(module.startswith(f"{package}.") for package in packages)


def calling_frames(library: str) -> list[FrameType]:
    """The unbroken run of a library's frames that has called us, if any, from the inside out."""
    frame, frames = inspect.currentframe(), []
    while frame is not None and is_in(frame, *_OWN):
        frame = frame.f_back
    while frame is not None and is_in(frame, library):
        frames.append(frame)
        frame = frame.f_back
    return frames


def refuse_library() -> None:
    """Name the library that asked for an array, if it was not the user who did."""
    frames = calling_frames("scipy") or calling_frames("pandas")
    for library, remedy in _REMEDIES.items():
        if any(is_in(frame, library) for frame in frames):
            if library == "scipy" and _variable_may_help(frames):
                remedy = _SET_VARIABLE
            raise NotDifferentiableError(
                f"{library} turns a Tensor into a plain array, which would lose its gradient. "
                f"{remedy} For the bare value, pass the Tensor's .detach() or .numpy()."
            )


def _variable_may_help(frames: list[FrameType]) -> bool:
    # SciPy is asked, and not the environment, which may have been set too late.
    is_set = getattr(sys.modules.get("scipy._lib._array_api"), "SCIPY_ARRAY_API", False)
    served = ("scipy.stats", "scipy.special", "scipy.integrate._quadrature")
    return not is_set and any(is_in(frame, *served) for frame in frames)


def users_line() -> str:
    """The innermost running line that belongs to neither this library nor those under it."""
    frame, _ = users_frame()
    if frame is None:
        return "an unknown line"
    file, number = frame.f_code.co_filename, frame.f_lineno
    return f'File "{file}", line {number}\n    {linecache.getline(file, number).strip()}'.rstrip()
