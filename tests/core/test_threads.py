"""Where threads inherit their starter's context, they still start with none of our state."""

import subprocess
import sys
from pathlib import Path

import tinygrad_mlp as tg

PRELUDE = """
import asyncio, contextvars, threading
from concurrent.futures import ThreadPoolExecutor
import tinygrad_mlp as tg

def records():
    return (2 * tg.Tensor(1.0, requires_grad=True)).requires_grad
"""


def printed(script):
    """The option takes effect from Python 3.14, and is the default when that is free-threaded."""
    command = [sys.executable, "-X", "thread_inherit_context=1", "-c", PRELUDE + script]
    return subprocess.check_output(command, text=True).split()


def test_a_worker_that_starts_inside_no_grad_records():
    script = """
async def in_a_task():
    return records()

with ThreadPoolExecutor(1) as pool:
    with tg.no_grad():
        print(pool.submit(records).result(), records())
    print(pool.submit(records).result(), pool.submit(asyncio.run, in_a_task()).result())
"""
    assert printed(script) == ["True", "False", "True", "True"]


def test_a_thread_inherits_other_variables_but_none_of_ours():
    script = """
import sys
from tinygrad_mlp.core.mode import Mode, Observer, current_mode, use_mode
from tinygrad_mlp.ops.random import Stream, drawing_from, stream

inherits = bool(getattr(sys.flags, "thread_inherit_context", False))
theirs = contextvars.ContextVar("theirs", default=False)
theirs.set(True)

own = Stream()

def look():
    print(current_mode() == Mode(), stream.get() is own, theirs.get() == inherits)

with use_mode(inside_transform=True, observers=(Observer(),)), drawing_from(own):
    threading.Thread(target=look).start()
"""
    assert printed(script) == ["True", "False", "True"]


def test_a_task_keeps_the_mode_that_it_was_made_in():
    script = """
async def in_a_task():
    return records()

async def main():
    with tg.no_grad():
        task = asyncio.create_task(in_a_task())
    print(await task, await asyncio.to_thread(records))
    print(await asyncio.get_running_loop().run_in_executor(None, records))

asyncio.run(main())
"""
    assert printed(script) == ["False", "True", "True"]


def test_every_context_variable_is_made_by_the_helper():
    files = Path(tg.__file__).parent.rglob("*.py")
    assert [file.name for file in files if "ContextVar(" in file.read_text("utf-8")] == ["mode.py"]
