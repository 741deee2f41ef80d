"""Time one whole training step here and in the peers: `python -m benchmarks --help`."""

import argparse
import compileall
import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from .report import Results, chart, publish, tables
from .worker import CONTENDERS, MLP_ONLY
from .workloads import WORKLOADS

ROOT = Path(__file__).parent.parent
PAUSE = 0.15  # In seconds. Idle thread pools spin for a while, and would slow the next contender.


def measure(workload: str, contenders: list[str], rounds: int, seconds: float) -> dict[str, Any]:
    """Start a process for each contender, then let them take turns."""
    threads = str(os.cpu_count())
    pools = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], threads)
    results, workers = {}, {}
    with contextlib.ExitStack() as stack:
        for name in contenders:
            command = [sys.executable, "-m", "benchmarks.worker", name, workload]
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = subprocess.Popen(
                command, cwd=ROOT, env=os.environ | pools, text=True, **pipes
            )
            workers[name] = stack.enter_context(process)
            results[name] = {**_answer(name, process), "rounds": []}
        check_losses(workload, {name: result["losses"] for name, result in results.items()})
        for _ in range(rounds + 1):
            for name, process in workers.items():
                time.sleep(PAUSE)
                print(seconds, file=process.stdin, flush=True)
                results[name] |= _answer(name, process)
                results[name]["rounds"].append(results[name]["step"])
    for result in results.values():
        result["step"] = statistics.median(result["rounds"][1:])  # The first one warms up.
    return results


def _answer(name: str, process: Any) -> dict[str, Any]:
    line = process.stdout.readline()
    if not line:
        sys.exit(f'{name} failed, as shown above. The peers install with: pip install ".[bench]"')
    return json.loads(line)


def check_losses(workload: str, losses: dict[str, list[float]]) -> None:
    (first, expected), *others = losses.items()
    tolerance = 1e-9 if WORKLOADS[workload].is_regression else 1e-3
    for name, actual in others:
        message = f"{name} and {first} do not train the same {workload} model"
        np.testing.assert_allclose(actual, expected, rtol=tolerance, err_msg=message)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--seconds", type=float, default=0.3, help="the length of a round")
    parser.add_argument("--publish", action="store_true", help="rewrite the docs' tables and chart")
    options = parser.parse_args()

    compileall.compile_dir(ROOT / "tinygrad_mlp", quiet=1)  # As pip has done for the peers.
    results: Results = {}
    for workload in options.workloads:
        names = [n for n in options.contenders if WORKLOADS[workload].sizes or n not in MLP_ONLY]
        print(f"measuring {workload}", file=sys.stderr)
        results[workload] = measure(workload, names, options.rounds, options.seconds)
    print(*tables(results).values(), sep="\n\n")
    if options.publish:
        for page in ("docs/benchmarks.md", "README.md"):
            publish(ROOT / page, tables(results))
        chart(results, ROOT / "docs" / "images" / "benchmarks.svg")


if __name__ == "__main__":
    main()
