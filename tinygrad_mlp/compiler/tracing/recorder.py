"""The list of NumPy calls that grows while a function is traced."""

import contextlib
import hashlib
import threading
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...ops.callers import users_line
from ..calls import Call
from ..program import Uncompilable, Value, constant

MOST_STATEMENTS = 200_000
"""The limit on a trace's length."""


class Recorder:
    def __init__(self) -> None:
        self.statements: dict[Value, None] = {}  # In order.
        self.phase = "forward"
        self.reason: str | None = None
        """Why recording has stopped, if it has. The call goes on, on the real arrays."""
        self.is_open = True
        self.is_shared = False  # Whether another thread has used one of its stand-ins.
        self.first_contents: dict[Value, Any] = {}  # Of the inputs that have been written into.
        self.effects = 0  # How many calls it has of users' ops that need real arrays.
        self.reads: list[dict[Value, Any]] = []  # For each loop that is being traced.
        self._can_fail, self._looked_at = False, 0
        self._thread = threading.get_ident()
        self._constants: dict[Any, Value] = {}
        self._counts: Counter[str] = Counter()

    @property
    def is_recording(self) -> bool:
        if threading.get_ident() != self._thread:
            self.is_shared = True
            return False
        return self.is_open and self.reason is None

    def stop(self, reason: str) -> None:
        if self.is_recording:
            self.reason = reason

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Inside this block, stand-ins act as what they are around."""
        was_open, self.is_open = self.is_open, False
        try:
            yield
        finally:
            self.is_open = was_open

    @contextlib.contextmanager
    def noting_reads(self) -> Iterator[dict[Value, Any]]:
        """Collect the real array or number of each value that is used inside this block."""
        self.reads.append({})
        try:
            yield self.reads[-1]
        finally:
            self.reads.pop()

    def add(
        self, call: Call, args: Any, result: Any, function: Any = None, kwargs: Any = None
    ) -> Value:
        """A statement whose result is like `result`. A family of calls needs its `function`."""
        if len(self.statements) >= MOST_STATEMENTS:
            raise Uncompilable(
                f"it makes over {MOST_STATEMENTS:,} NumPy calls. Write its loop with tg.scan"
            )
        value = Value.like(result, call=call, function=function or call.meaning, args=args)
        value.kwargs, value.phase = kwargs or {}, self.phase
        self.statements[value] = None
        return value

    @property
    def can_have_failed(self) -> bool:
        """Whether any statement so far raises for some values of its operands."""
        if not self._can_fail and self._looked_at != len(self.statements):
            self._can_fail = any(value.can_fail for value in self.statements)
            self._looked_at = len(self.statements)
        return self._can_fail

    def truncate(self, length: int) -> None:
        while len(self.statements) > length:
            self.statements.popitem()

    def constant(self, array: Any, is_blank: bool = False) -> Value:
        """What an array holds now. A loop that uses the same contents again shares one copy."""
        distinct = array[(*[slice(None if stride else 1) for stride in array.strides], ...)]
        digest = is_blank or hashlib.blake2b(distinct.tobytes()).digest()
        key = (array.shape, array.strides, array.dtype, digest)
        if key not in self._constants:
            copy = np.array(distinct)  # NumPy lays out results from it as from the array.
            copy = copy if copy.shape == array.shape else np.broadcast_to(copy, array.shape)
            self._constants[key] = constant(copy)
            self._constants[key].is_blank = is_blank
        return self._constants[key]

    def numbered(self, name: str) -> str:
        self._counts[name] += 1
        return f"{name}{self._counts[name]}"


def at_line(what: str, remedy: str) -> str:
    """A reason that names the line which is running."""
    return f"it {what}, at\n  {users_line()}\n{remedy}"
