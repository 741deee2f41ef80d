"""The pool of threads. None of these tests depends on which BLAS there is."""

import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import tinygrad_mlp as tg
from tinygrad_mlp.compiler.native.runtime import pool, threads

X = np.random.default_rng(0).normal(size=(4096, 70)).astype(np.float32)


def sums(x):
    return np.exp(x).sum(), (x * x).sum(0), x[:, :8].T @ x[:, :8], np.vdot(x, x)


compiled = tg.jit(sums, backend="native")


@pytest.fixture
def use(monkeypatch):
    return lambda count: monkeypatch.setattr(pool, "_limit", lambda: lambda: count)


def wait_until_asleep(seat):
    """Only a helper that runs can say so."""
    deadline = time.monotonic() + 60
    while threads.SEATS[seat, threads._OFFER] != threads._ASLEEP:
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_rounding_does_not_depend_on_the_number_of_threads(use):
    use(1)
    compiled(X)
    expected = compiled(X)
    for count in (2, 3, 9):
        use(count)
        np.testing.assert_equal(compiled(X), expected)


def test_a_helper_wakes_does_its_share_and_sleeps_again(use):
    use(2)
    heavy = tg.jit(lambda x: np.sin(np.sin(np.sin(x))).sum(), backend="native")
    x = np.linspace(0, 1, 1_000_000)
    heavy(x), heavy(x)
    wait_until_asleep(1)
    with ThreadPoolExecutor(1) as executor:
        deadline, is_taken = time.monotonic() + 60, False
        while not is_taken:
            assert time.monotonic() < deadline
            call = executor.submit(heavy, x)
            while not (call.done() or is_taken):
                is_taken = threads.SEATS[1, threads._OFFER] == threads._TAKEN
                time.sleep(0)
    wait_until_asleep(1)


def test_calls_from_several_threads_at_once(use):
    use(3)
    functions = [tg.jit(sums, backend="native") for _ in range(3)]
    expected = [(f(X), f(X))[1] for f in functions]
    with ThreadPoolExecutor(3) as executor:
        found = executor.map(lambda f: [f(X) for _ in range(20)], functions)
    for results, each in zip(found, expected, strict=True):
        np.testing.assert_equal(results, [each] * 20)


def test_threadpoolctl_limits_it_wherever_it_limits_blas():
    before = pool.ready_threads()
    with threadpool_limits(1):
        has_blas = any(x["user_api"] == "blas" for x in threadpool_info())
        assert pool.ready_threads() == (1 if has_blas else before)
    assert pool.ready_threads() == before


@pytest.mark.slow
@pytest.mark.parametrize("hides_blas", [False, True])
@pytest.mark.parametrize("count", [1, 2])
def test_omp_num_threads_limits_it(count, hides_blas):
    program = f"""
import threadpoolctl
from tinygrad_mlp.compiler.native.runtime import pool
if {hides_blas}:
    select = threadpoolctl.ThreadpoolController.select
    threadpoolctl.ThreadpoolController.select = lambda self, user_api: select(self, user_api="")
print(pool.ready_threads())
"""
    variables = {key: x for key, x in os.environ.items() if not key.endswith("_NUM_THREADS")}
    variables["OMP_NUM_THREADS"] = str(count)
    found = int(subprocess.check_output([sys.executable, "-c", program], env=variables))
    assert found == (count if hides_blas else min(count, os.cpu_count()))


def _in_the_child(expected):
    np.testing.assert_equal(compiled(X), expected)
    wait_until_asleep(1)  # It has a helper of its own.
    np.testing.assert_equal(compiled(X), expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_the_child_of_a_fork_starts_its_own(use):
    use(2)
    compiled(X)
    child = multiprocessing.get_context("fork").Process(target=_in_the_child, args=[compiled(X)])
    child.start()
    child.join(120)
    assert child.exitcode == 0


@pytest.mark.parametrize(("alone", "together"), [(1.0, 3.0), (3.0, 1.0), (1.1, 1.0)])
def test_a_plan_uses_helpers_only_while_they_save_time(use, alone, together):
    use(2)
    team = pool.Team()

    def mean_seconds(alone, together):
        times = []
        for _ in range(2000):
            times.append(alone if team.size() == 1 else together)
            team.took(times[-1])
        return np.mean(times[1000:])

    assert mean_seconds(alone, together) < 1.03
    assert mean_seconds(together, alone) < 1.03
