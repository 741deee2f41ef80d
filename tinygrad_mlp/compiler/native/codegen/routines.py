"""Machine code that is compiled once for all the programs that need it."""

import contextlib
import enum
import threading
import weakref
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from ..loops import Nest, Number, Task, View
from .llvm import Function, Register
from .machine import Library

KEPT_LIBRARIES = 64
"""The code of this many recent compilations stays, even when no program is left that uses it."""


class Routine(Hashable, Protocol):
    """All that decides a function's code, which is therefore the same for equal routines.

    The function does the turns of its outermost loop from `start` to `stop`, on addresses and
    numbers that it finds in a table. So its code holds none of these, nor that loop's length.
    """

    def write(self, code: Function, table: Register, start: Register, stop: Register) -> None: ...


class Row(enum.IntEnum):
    """The words that a plan has for a task. Its routine's table follows."""

    CODE = 0  # Or 0 for a check, whose table has the address of a boolean and its right value.
    BYTES = enum.auto()
    PARTS = enum.auto()  # Or 0, for as many as there are threads, or `LEADS`.
    LENGTH = enum.auto()
    GRANULE = enum.auto()


LEADS = -1
"""For a loop. In place of the number of a part, it is told how many threads its tasks may use."""


class RowWord(NamedTuple):
    """In a loop's table: one of the words for a task inside it."""

    task: Task
    word: Row


Entry = View | Number | RowWord | str
"""What a word of a table is made from. A string names a function of `runtime.runner`."""


class Invocation(NamedTuple):
    """A task as a routine, and what to call it with."""

    routine: Routine
    table: Sequence[Entry]
    length: int  # Of the outermost loop.
    granule: int  # That loop is cut only at multiples of this.
    cycles: float  # Roughly how long it takes.
    can_be_cut: bool = True
    parts: int | None = None  # If given, it is cut into as many, however many threads there are.


PARAMETERS = ("ptr", "i64", "i64", "i64")
"""The table, `start`, `stop`, and the number of the part."""


@dataclass(eq=False)
class Code:
    """Hold this for as long as its address is in use."""

    address: int
    library: Library


_lock = threading.Lock()
_codes: weakref.WeakValueDictionary[Routine, Code] = weakref.WeakValueDictionary()
_recent: dict[Library, set[Code]] = {}  # The most recently used comes last.


def compiled(routines: Sequence[Routine]) -> list[Code]:
    """The code of each. Those that have none yet are compiled together."""
    with _lock:
        found = [_codes.get(routine) for routine in routines]
        new = _compile({x: None for x, code in zip(routines, found, strict=True) if code is None})
        _codes.update(new)
        codes = [code or new[routine] for routine, code in zip(routines, found, strict=True)]
        for code in codes:
            _recent[code.library] = _recent.pop(code.library, set())
            _recent[code.library].add(code)
        for library in [*_recent][:-KEPT_LIBRARIES]:
            del _recent[library]
        return codes


def _compile(routines: Collection[Routine]) -> dict[Routine, Code]:
    if not routines:
        return {}
    names = {routine: f"routine{number}" for number, routine in enumerate(routines)}
    functions = []
    for routine, name in names.items():
        functions.append(code := Function(name, "void", *PARAMETERS))
        routine.write(code, *code.parameters[:3])
        code.finish()
    library = Library("".join(map(str, functions)))
    return {routine: Code(library.address(name), library) for routine, name in names.items()}


@contextlib.contextmanager
def over_nest(
    code: Function,
    nest: Nest,
    addresses: list[Register],
    span: tuple[Register, Register] | None = None,
) -> Iterator[list[Register]]:
    """Open loops, the outermost over `span` if that is given, and yield the moving addresses."""
    with contextlib.ExitStack() as stack:
        for level, (length, strides) in enumerate(nest):
            start, stop = span if span and level == 0 else (0, length)
            index = stack.enter_context(code.loop(start, stop))
            pairs = zip(addresses, strides, strict=True)
            addresses = [code.offset(address, index, stride) for address, stride in pairs]
        yield addresses
