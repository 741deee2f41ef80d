"""The list of NumPy calls that grows while a function is traced."""

import sys
import threading
import weakref
from collections import Counter
from typing import Any, TypeVar

from ...ops.callers import users_line
from ..calls import Call
from ..program import JitError, Uncompilable, Value

DEBUGGERS = frozenset({"bdb", "pydevd"})  # The modules behind pdb, and behind those of editors.

Error = TypeVar("Error", bound=JitError)

_recorders: "weakref.WeakKeyDictionary[Recorder, int]" = weakref.WeakKeyDictionary()
"""Each one's thread, oldest first."""


class Recorder:
    def __init__(self) -> None:
        self.inputs: list[Value] = []
        self.statements: list[Value] = []
        self.phase = "forward"
        self.is_open = True
        self.refusal: JitError | None = None
        self.checked_errors = 0
        """How many errors came from calls that will raise alike whenever the program runs."""
        self.arrays: dict[Value, Any] = {}
        """The real array of each input that is one."""
        self.updated: dict[Value, Value] = {}
        """The latest contents of each input that has been written into."""
        self.viewed: list[tuple[Any, bytes, str]] = []
        """Plain arrays, with their contents, of which an opaque function has given a view."""
        self._counts: Counter[str] = Counter()
        _recorders[self] = threading.get_ident()

    def add(self, call: Call, function: Any, args: Any, kwargs: Any, example: Any) -> Value:
        value = Value.like(example, call=call, function=function, args=args, kwargs=kwargs)
        value.phase, value.line = self.phase, users_line()
        self.statements.append(value)
        return value

    def numbered(self, name: str) -> str:
        self._counts[name] += 1
        return f"{name}{self._counts[name]}"

    def refuse(self, what: str, remedy: str) -> None:
        """Note an error to raise when the trace ends, and let the function go on.

        The function may be printing a value for an error of its own, which is the better one to
        show.
        """
        if self.refusal is None and not _is_debugger_asking():
            self.refusal = refusal(what, remedy)


def _is_debugger_asking() -> bool:
    """Whether a debugger that has stopped in the traced function is showing a value."""
    frame: Any = sys._getframe()
    is_inside = False
    while frame and not frame.f_globals.get("__name__", "").endswith(".guarding.profiler"):
        is_inside = is_inside or frame.f_globals.get("__name__") in DEBUGGERS
        frame = frame.f_back
    return is_inside and frame is not None


def refusal(what: str, remedy: str, line: str | None = None) -> JitError:
    """An error to raise. It fails the trace even if the function catches it."""
    return _noted(JitError(f"tg.jit cannot compile {what}, at\n  {line or users_line()}\n{remedy}"))


def uncompilable(reason: str) -> Uncompilable:
    """As `refusal`, for a function that should run as it is, with a warning."""
    return _noted(Uncompilable(reason))


def _noted(error: Error) -> Error:
    for reference in reversed(_recorders.keyrefs()):
        recorder = reference()
        if recorder and recorder.is_open and _recorders[recorder] == threading.get_ident():
            # A copy, which has no traceback to keep the function's variables alive.
            recorder.refusal = recorder.refusal or type(error)(*error.args)
            break
    return error
