"""The machine code that all programs have in common. It is compiled once in a process."""

import ctypes
import enum
import functools
import threading

from ..codegen.llvm import WORD, Function, Register, Variable, zeros
from ..codegen.machine import Library
from ..codegen.routines import LEADS, Row
from . import threads
from .objects import DATA, Builtin, c_function


class Plan(enum.IntEnum):
    """The words of a plan's table, which the addresses of two more tables are among."""

    ROWS = 0
    END_OF_ROWS = enum.auto()
    PATCHES = enum.auto()  # Each: an argument, the word that gets its address, and an offset.
    END_OF_PATCHES = enum.auto()
    TIMES = enum.auto()  # How often to go through the rows.
    RELEASES_LOCK = enum.auto()
    THREADS = enum.auto()


def _run() -> Function:
    """Tie a plan to the arrays that it is called with, and give what `_go` gives."""
    code, python = Builtin("run"), ctypes.pythonapi
    plan = code.table
    patches = code.word(plan, Plan.PATCHES), code.word(plan, Plan.END_OF_PATCHES)
    with code.loop(*patches, 3 * WORD) as address:
        patch = code.convert("inttoptr", address, "ptr")
        data = code.field(code.argument(code.word(patch, 0)), DATA)
        code.store(code.offset(data, code.word(patch, 2)), code.word(patch, 1, "ptr"))

    thread_state = Variable(code, Register("null", "ptr"))
    releases_lock = code.compare("icmp ne", code.word(plan, Plan.RELEASES_LOCK), 0)
    with code.when(releases_lock):
        thread_state.set(code.call("ptr", c_function(python.PyEval_SaveThread)))
    passed = threads.run_plan(code, plan, code.word(plan, Plan.THREADS))
    with code.when(releases_lock):
        code.call("void", c_function(python.PyEval_RestoreThread), thread_state.get())
    with code.when(code.compare("icmp ne", passed, code.word(plan, Plan.TIMES))):
        has_raised = code.compare("icmp ne", code.call("i64", c_function(python.PyErr_Occurred)), 0)
        with code.when(has_raised):  # A signal's handler has, during a loop.
            code.finish(Register("null", "ptr"))
            code.do(f"{code.label()}:")
    code.give(passed)
    return code


def _go() -> Function:
    """Go through a plan's rows with so many threads, and give how often all checks passed."""
    code = Function("go", "i64", "ptr", "i64")
    (plan, count), passed, failed = code.parameters, Variable(code, 0), code.label()
    with code.loop(0, code.word(plan, Plan.TIMES)):
        place = Variable(code, code.word(plan, Plan.ROWS, "ptr"))
        end = code.word(plan, Plan.END_OF_ROWS, "ptr")
        with code.forever() as done:
            code.leave_if(code.compare("icmp eq", row := place.get(), end), done)
            place.set(code.offset(row, code.word(row, Row.BYTES)))
            _run_row(code, row, count, failed)
        passed.set(code.binary("add", passed.get(), 1))
    code.jump(failed)
    code.finish(passed.get())
    return code


def _run_row(code: Function, row: Register, count: Register, failed: str) -> None:
    table, done = code.offset(row, len(Row), WORD), code.label()
    with code.when(code.compare("icmp eq", code.word(row, Row.CODE), 0)):
        flag = code.compare("icmp ne", code.load(code.word(table, 0, "ptr"), "i8"), 0)
        is_wrong = code.compare("icmp ne", code.convert("zext", flag, "i64"), code.word(table, 1))
        code.leave_if(is_wrong, failed)
        code.leave(done)
    _run_task(code, row, count, done)


def _run_task(code: Function, row: Register, count: Register, done: str) -> None:
    parts = code.word(row, Row.PARTS)
    leads = code.compare("icmp eq", parts, LEADS)
    with code.when(code.binary("or", leads, code.compare("icmp eq", parts, 1))):
        routine, table = code.word(row, Row.CODE, "ptr").name, code.offset(row, len(Row), WORD)
        last = code.select(leads, count, zeros("i64"))
        code.call("void", routine, table, 0, code.word(row, Row.LENGTH), last)
        code.leave(done)
    threads.run_together(code, row, count)
    code.jump(done)


def _row() -> Function:
    """Do a row's task with so many threads. Loops call this."""
    code = Function("row", "void", "ptr", "i64")
    row, count = code.parameters
    _run_task(code, row, count, code.label())
    code.finish()
    return code


def _interrupted() -> Function:
    """Run the handlers of any signals, and say whether one has raised an exception."""
    code, python = Function("interrupted", "i1"), ctypes.pythonapi
    state = code.call("i32", c_function(python.PyGILState_Ensure))
    status = code.call("i32", c_function(python.PyErr_CheckSignals))
    code.call("void", c_function(python.PyGILState_Release), state)
    code.finish(code.compare("icmp ne", status, 0))
    return code


def _share() -> Function:
    """Do those parts of a row's task that fall to one thread, of so many."""
    code = Function("share", "void", "ptr", "i64", "i64")
    row, thread, count = code.parameters
    parts, length, granule = (code.word(row, word) for word in (Row.PARTS, Row.LENGTH, Row.GRANULE))
    parts = code.select(code.compare("icmp eq", parts, 0), count, parts)
    granules = code.binary(
        "udiv", code.binary("add", length, code.binary("sub", granule, 1)), granule
    )

    def bounds(total: Register, position: Register, pieces: Register) -> list[Register]:
        edges = position, code.binary("add", position, 1)
        return [code.binary("udiv", code.binary("mul", total, edge), pieces) for edge in edges]

    first, last = bounds(parts, thread, count)
    with code.loop(first, last) as part:
        assert isinstance(part, Register)
        start, stop = (code.binary("mul", edge, granule) for edge in bounds(granules, part, parts))
        routine, table = code.word(row, Row.CODE, "ptr").name, code.offset(row, len(Row), WORD)
        code.call("void", routine, table, start, code.intrinsic("smin", stop, length), part)
    code.finish()
    return code


def _check() -> Function:
    """Go through the rows of `input_check`, up to one that starts with -1."""
    code = Builtin("check")
    place = Variable(code, code.table)
    with code.forever() as done:
        position, pointer, offset, mask, expected = (code.word(place.get(), i) for i in range(5))
        code.leave_if(code.compare("icmp slt", position, 0), done)
        thing, is_indirect = code.argument(position), code.compare("icmp ne", pointer, 0)
        address = code.select(is_indirect, code.field(thing, pointer), thing)
        found = code.binary("and", code.field(address, offset, "i64"), mask)
        code.leave_if(code.compare("icmp ne", found, expected), done)
        place.set(code.offset(place.get(), 5, WORD))
    code.give(code.convert("zext", code.compare("icmp slt", position, 0), "i64"))
    return code


_lock = threading.Lock()


@functools.cache
def _library() -> Library:
    functions = [_run(), _go(), _row(), _interrupted(), _share(), _check(), threads.helper()]
    return Library("".join(map(str, functions)))


def runner_address(function: str) -> int:
    """Of "run", "check", "row", "interrupted" or "helper"."""
    with _lock:
        return _library().address(function)
