"""The list of NumPy calls that grows while a function is traced."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from ...support.usage import users_line
from ..program import JitError, Value


class Recorder:
    def __init__(self) -> None:
        self.inputs: list[Value] = []
        self.statements: list[Value] = []
        self.phase = "forward"
        self.is_open = True
        self.refusal: JitError | None = None
        self._counts: Counter[str] = Counter()

    def add(self, function: Callable[..., Any], args: Any, kwargs: Any, example: Any) -> Value:
        value = Value.like(example, function=function, args=args, kwargs=kwargs)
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
        if self.refusal is None:
            self.refusal = refusal(what, remedy)


def refusal(what: str, remedy: str, line: str | None = None) -> JitError:
    return JitError(f"tg.jit cannot compile {what}, at\n  {line or users_line()}\n{remedy}")
