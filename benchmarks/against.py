"""Today's speed beside that of an earlier commit: `python -m benchmarks.against 091a6ff`."""

import argparse
import statistics
import subprocess
import tempfile
import zipfile
from pathlib import Path

from .__main__ import ROOT, measure
from .workloads import WORKLOADS


def extract(commit: str, folder: Path) -> None:
    """Put the files of a commit into `folder`."""
    archive = folder / "commit.zip"
    subprocess.run(["git", "archive", "--output", archive, commit], cwd=ROOT, check=True)
    with zipfile.ZipFile(archive) as files:
        files.extractall(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--contender", choices=["eager", "jit", "native"], default="eager")
    parser.add_argument("--pairs", type=int, default=4, help="of processes, one after another")
    parser.add_argument("--rounds", type=int, default=15, help="for each pair")
    options = parser.parse_args()

    print(f"| Time per step ÷ that of {options.commit} | median | quartiles |\n|---|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        extract(options.commit, Path(folder))
        names = [options.contender, f"{options.contender}@{folder}"]
        for workload in options.workloads:
            ratios = []
            for _ in range(options.pairs):  # Two processes of the same code can differ too.
                now, then = measure(workload, names, options.rounds, seconds=0.2).values()
                ratios += [a / b for a, b in zip(now["rounds"], then["rounds"], strict=True)][1:]
            low, median, high = statistics.quantiles(ratios)
            print(f"| {workload} | {median:.3f} | {low:.3f} to {high:.3f} |", flush=True)


if __name__ == "__main__":
    main()
