"""What the C allocator keeps: a training step's memory, and nothing on account of the import."""

import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is about glibc")


def printed(script):
    prelude = "import resource, numpy as np, tinygrad_mlp as tg\n"
    return int(subprocess.check_output([sys.executable, "-c", prelude + script], text=True))


def test_other_code_gets_its_memory_back_after_the_import():
    script = """
def megabytes():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() >> 20

before, large, small = megabytes(), [], []
for _ in range(20):
    large.append(np.ones(1 << 20))
    small.append(np.ones(4000))
del large
print(megabytes() - before)
"""
    assert printed(script) < 20  # Of 160.


def test_a_step_reuses_the_pages_of_the_last():
    script = """
x, slope = np.ones(100_000), tg.grad(lambda x: np.sum(np.sin(x) * np.tanh(x) ** 2))
for step in range(20):
    if step == 10:
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    slope(x)
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""
    assert printed(script) < 200  # One array has 195 pages.
