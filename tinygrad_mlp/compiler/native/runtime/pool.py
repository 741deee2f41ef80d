"""How many threads to use, and starting them. They come from Python's own C interface.

OpenBLAS's threads spin for 0.1 s after a large product, and ours get only the cores that are left.
So a program that calls BLAS leaves the threads to it. The child of a fork starts its own.
"""

import ctypes
import functools
import os
import threading
from collections.abc import Callable

import threadpoolctl

from ..splitting import PARTS
from .runner import runner_address
from .threads import LOCK, SEATS

_POINTER, _INT = ctypes.c_void_p, ctypes.c_int
_new_lock = ctypes.PYFUNCTYPE(_POINTER)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(_INT, _POINTER, _INT)(("PyThread_acquire_lock", ctypes.pythonapi))
_start = ctypes.PYFUNCTYPE(ctypes.c_ulong, _POINTER, _POINTER)(
    ("PyThread_start_new_thread", ctypes.pythonapi)
)

_CALLS_BETWEEN_TRIALS = 64

_starting, _started = threading.Lock(), 1  # The calling thread counts.


@functools.cache
def _limit() -> Callable[[], int]:
    """As for BLAS, so that whatever limits that limits us. Apple's BLAS tells no number."""
    for blas in threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers:
        return blas.get_num_threads  # type: ignore[no-any-return]
    given = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    count = int(given) if given.isdecimal() else os.cpu_count() or 1
    return lambda: count


def ready_threads() -> int:
    """How many may share a task now, the calling one included."""
    global _started
    count = min(_limit()() or 1, PARTS)
    if _started < count:
        with _starting:
            for seat in range(_started, count):
                SEATS[seat, LOCK] = lock = _new_lock()
                _acquire(lock, 1)
                _start(runner_address("helper"), seat)  # If it fails, the leader does its shares.
                _started = seat + 1
    return count


class Team:
    """Whether one plan gains from helpers, which the clock decides: the results are the same.

    It may not, if the cores are busy, or so far apart that moving data costs more than it saves.
    Now and then the other way is tried for two calls, of which the first only fills the caches.
    """

    def __init__(self) -> None:
        self._is_used, self._calls_before_trial, self._usual = True, _CALLS_BETWEEN_TRIALS, 0.0

    def size(self) -> int:
        is_trial = self._calls_before_trial <= 0
        return ready_threads() if self._is_used != is_trial else 1

    def took(self, seconds: float) -> None:
        self._calls_before_trial -= 1
        if self._calls_before_trial >= 0:
            self._usual += (seconds - self._usual) / 8
        elif self._calls_before_trial == -2 and seconds < self._usual:
            self._is_used, self._usual = not self._is_used, seconds
            self._calls_before_trial = _CALLS_BETWEEN_TRIALS // 4  # In case that was chance.
        elif self._calls_before_trial == -2:  # The slower the other way, the rarer its trials.
            slowdown = min(seconds / self._usual, PARTS) if self._usual else 1
            self._calls_before_trial = int(_CALLS_BETWEEN_TRIALS * slowdown)


def _forget_threads() -> None:
    """The child of a fork has only the thread that forked."""
    global _starting, _started
    SEATS[:], _starting, _started = 0, threading.Lock(), 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
