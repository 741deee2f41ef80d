"""Time a broad set of jobs, whole fits, single steps and derivatives, here and in the peers."""

import argparse
import compileall
import sys
from collections.abc import Callable

from . import derivatives, job_worker, jobs, step_worker, steps
from .broad import race
from .chart import chart
from .processes import ROOT
from .report import (
    Figures,
    Results,
    broad_tables,
    derivative_tables,
    job_tables,
    publish,
    step_tables,
)
from .workloads import JOBS, WORKLOADS

PARTS = ["broad", "jobs", "steps", "derivatives"]


def _options() -> argparse.Namespace:
    names = list(step_worker.CONTENDERS | job_worker.CONTENDERS | derivatives.CONTENDERS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, help="or else all")
    parser.add_argument("--matching", default="", help="the broad jobs with this in their name")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--contenders", nargs="+", choices=names, default=names)
    parser.add_argument("--repeats", type=int, default=5, help="the most processes for a job")
    parser.add_argument("--rounds", type=int, default=11, help="the rounds for a step")
    parser.add_argument("--seconds", type=float, default=0.3, help="the length of a round")
    parser.add_argument("--publish", action="store_true", help="rewrite the docs' tables and chart")
    options = parser.parse_args()
    if min(options.repeats, options.rounds, options.seconds) <= 0:
        parser.error("--repeats, --rounds and --seconds must be above 0")
    return options


def _measure(
    part: str, workloads: list[str], measure: Callable[..., Figures], *arguments: object
) -> Results:
    results = {}
    for workload in workloads:
        print(f"measuring {part}: {workload}", file=sys.stderr)
        if figures := measure(workload, *arguments):
            results[workload] = figures
    return results


def _report(tables: dict[str, str], publishing: bool) -> None:
    print(*tables.values(), sep="\n\n", end="\n\n", flush=True)
    if publishing:
        for page in ("docs/benchmarks.md", "README.md"):
            publish(ROOT / page, tables)


def main() -> None:
    options = _options()
    for package in ("tinygrad_mlp", "benchmarks"):
        compileall.compile_dir(ROOT / package, quiet=1)  # As pip has done for the peers.
    if options.only in (None, "jobs"):
        workloads = [name for name in options.workloads if name in JOBS]
        if results := _measure(
            "jobs", workloads, jobs.measure, options.contenders, options.repeats
        ):
            _report(job_tables(results), options.publish)
            if options.publish:
                chart(results, ROOT / "docs" / "images" / "benchmarks.svg")
    arguments = options.contenders, options.rounds, options.seconds
    if options.only in (None, "broad"):
        chosen = [job for job in race.JOBS if options.matching.lower() in job.lower()]
        if results := _measure("broad", chosen, race.measure, *arguments):
            _report(broad_tables(results), options.publish)
    if options.only in (None, "steps"):
        results = _measure("steps", options.workloads, steps.measure, *arguments)
        if results:
            _report(step_tables(results), options.publish)
    if options.only in (None, "derivatives"):
        problems = list(derivatives.PROBLEMS)
        if results := _measure("derivatives", problems, derivatives.measure, *arguments):
            _report(derivative_tables(results), options.publish)


if __name__ == "__main__":
    main()
