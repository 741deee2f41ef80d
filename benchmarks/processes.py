"""Each contender runs in a process of its own, and answers in lines of JSON."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent


def start(*arguments: str) -> subprocess.Popen[str]:
    """A new interpreter, which may use every core."""
    pools = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]
    return subprocess.Popen(
        [sys.executable, *arguments],
        cwd=ROOT,
        env=os.environ | dict.fromkeys(pools, str(os.cpu_count())),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def answer(**figures: Any) -> None:
    print(json.dumps(figures), flush=True)


def read_answer(name: str, process: Any) -> dict[str, Any]:
    line = process.stdout.readline()
    if not line:
        sys.exit(f'{name} failed, as shown above. The peers install with: pip install ".[bench]"')
    return json.loads(line)


def peak_megabytes() -> float:
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset / 2**20
    if sys.platform == "darwin":
        import resource  # Windows lacks it.

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # On Linux, ru_maxrss starts from the peak of the parent.
    status = Path("/proc/self/status").read_text("utf-8")
    return int(status.partition("VmHWM:")[2].split()[0]) / 2**10
