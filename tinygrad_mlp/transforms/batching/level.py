"""One call of a mapped function, and the reasons for which it may have to become a loop."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from ...core.mode import context_variable
from ...ops.callers import users_line

_depths = itertools.count()
errors_raised = context_variable("errors_raised", 0)
"""How many `NeedsLoop`s this thread has made. `tg.jit` need not mind that they are caught."""


class Failure(NamedTuple):
    level: Level
    reason: str  # It reads on from "it".
    line: str
    is_users: bool  # Whether the user's code is the cause, and not a choice inside an op.


class NeedsLoop(Exception):
    """Something cannot be done for all examples at once."""


class Level:
    """Of two nested ones, the inner has the greater `depth`."""

    def __init__(self, size: int, outer: Level | None) -> None:
        self.size, self.depth, self.outer = size, next(_depths), outer
        self.entries = 0  # How many blocks are running at this level now.
        # Code may catch a `NeedsLoop` and go on wrongly, so each is noted here until it is handled.
        self.failures: list[Failure] = [] if outer is None else outer.failures

    def needs_loop(self, reason: str, *, is_users: bool = True) -> NeedsLoop:
        """An error to raise."""
        errors_raised.set(errors_raised.get() + 1)
        self.failures.append(Failure(self, reason, users_line(), is_users))
        return NeedsLoop(f"tg.vmap cannot batch this, as it {reason}.")
