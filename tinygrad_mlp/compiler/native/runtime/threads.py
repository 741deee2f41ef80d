"""Sharing tasks between threads, which run only machine code and need no interpreter lock.

One call at a time leads the team. It offers each helper a share of a task, and takes back a share
that has not been picked up, so a helper that is late only costs time. An idle helper spins for a
moment, and then sleeps until its next offer.
"""

import ctypes
import sys

import numpy as np

from ..codegen.llvm import WORD, Function, Integer, Register, Variable, address_of
from ..codegen.machine import IS_X86
from ..splitting import PARTS
from .objects import c_function

SEATS = np.zeros((PARTS, 16), np.int64)
"""A row for each thread, so wide that no two share a cache line."""
_HAS_LEADER, _COUNT = range(2)  # The words of seat 0, which is the leader's.
_OFFER, LOCK = range(2)  # Those of a helper's. It sleeps by waiting for the lock.
_NOTHING, _TAKEN, _ASLEEP = range(3)  # Any other offer is the address of a row of a plan.
_SPINS_PER_YIELD = 128
_SPINS_BEFORE_SLEEP = 1 << 14 if IS_X86 else 1 << 17
"""About 0.3 ms: longer than Python takes between two steps, and too short to hold up BLAS."""

if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield


def _word(code: Function, thread: Integer, word: int) -> Register:
    seat = code.offset(address_of(SEATS.ctypes.data), thread, SEATS.strides[0])
    return code.offset(seat, word, WORD)


def _read(code: Function, place: Register) -> Register:
    return code.value(f"load atomic i64, {place} acquire, align 8", "i64")


def _publish(code: Function, place: Register, value: int) -> None:
    code.do(f"store atomic i64 {value}, {place} release, align 8")


def _replace(code: Function, place: Register, old: Integer, new: int) -> Register:
    """Store `new` if `old` is there, in one step, and say whether it was."""
    number = old if isinstance(old, int) else old.name
    pair = code.value(f"cmpxchg {place}, i64 {number}, i64 {new} acq_rel acquire", "{i64, i1}")
    return code.value(f"extractvalue {pair}, 1", "i1")


def _spin(code: Function, spins: Variable) -> None:
    """Wait a moment. Now and then, let another thread have the core."""
    if IS_X86:
        code.call("void", "@llvm.x86.sse2.pause")
    spins.set(code.binary("add", spins.get(), 1))
    with code.when(code.compare("icmp eq", code.binary("urem", spins.get(), _SPINS_PER_YIELD), 0)):
        code.call("i32", c_function(_yield))


def run_plan(code: Function, plan: Register, count: Register) -> Register:
    """Call `@go` on a plan, with so many threads if the team is free, and give its result."""
    passed, done, has_leader = Variable(code, 0), code.label(), _word(code, 0, _HAS_LEADER)
    with code.when(code.compare("icmp sgt", count, 1)), code.when(_replace(code, has_leader, 0, 1)):
        code.store(count, _word(code, 0, _COUNT))
        passed.set(code.call("i64", "@go", plan, count))
        _publish(code, has_leader, 0)
        code.leave(done)
    passed.set(code.call("i64", "@go", plan, 1))
    code.jump(done)
    return passed.get()


def helper() -> Function:
    """What a helper does for the rest of the process, given the number of its seat."""
    code = Function("helper", "void", "i64")
    number, spins = code.parameters[0], Variable(code, 0)
    seat, lock = _word(code, number, _OFFER), code.load(_word(code, number, LOCK), "ptr")
    with code.forever():
        with (
            code.when(code.compare("icmp ugt", offer := _read(code, seat), _ASLEEP)),
            code.when(_replace(code, seat, offer, _TAKEN)),
        ):
            count = code.load(_word(code, 0, _COUNT), "i64")
            code.call("void", "@share", code.convert("inttoptr", offer, "ptr"), number, count)
            _publish(code, seat, _NOTHING)
            spins.set(0)
        _spin(code, spins)
        with (
            code.when(code.compare("icmp ugt", spins.get(), _SPINS_BEFORE_SLEEP)),
            code.when(_replace(code, seat, _NOTHING, _ASLEEP)),
        ):
            waits = Register("1", "i32")
            code.call("i32", c_function(ctypes.pythonapi.PyThread_acquire_lock), lock, waits)
            spins.set(0)
    code.finish()
    return code


def run_together(code: Function, row: Register, count: Register) -> None:
    """As the leader of so many threads, do a row's task with the others."""
    offer = code.convert("ptrtoint", row, "i64")
    with code.loop(1, count) as thread:
        old = code.value(f"atomicrmw xchg {_word(code, thread, _OFFER)}, {offer} acq_rel", "i64")
        with code.when(code.compare("icmp eq", old, _ASLEEP)):
            lock = code.load(_word(code, thread, LOCK), "ptr")
            code.call("void", c_function(ctypes.pythonapi.PyThread_release_lock), lock)
    code.call("void", "@share", row, 0, count)
    with code.loop(1, count) as thread:
        seat, spins = _word(code, thread, _OFFER), Variable(code, 0)
        with code.when(_replace(code, seat, offer, _NOTHING)):
            code.call("void", "@share", row, thread, count)
        with code.forever() as done:
            code.leave_if(code.compare("icmp ne", _read(code, seat), _TAKEN), done)
            _spin(code, spins)
