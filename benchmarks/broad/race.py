"""Check that the contenders agree on a job, and time them."""

import sys
from typing import Any

import numpy as np

from ..processes import answer
from ..report import Figures
from ..rounds import serve_rounds, take_turns
from . import formulas, further, networks
from .libraries import CONTENDERS, Call

JOBS = formulas.JOBS | networks.JOBS | further.JOBS
COMPARED_CALLS = 3


def build(contender: str, job: str) -> Call:
    return JOBS[job](CONTENDERS[contender](), np.random.default_rng(0))


def samples(call: Call) -> list[list[float]]:
    """Up to 50 elements of each array that the first calls give. Training steps give a loss."""
    results = [call() for _ in range(COMPARED_CALLS)]
    arrays = [np.asarray(x).ravel() for xs in results for x in (xs if type(xs) is list else [xs])]
    return [x[:: x.size // 50 + 1].tolist() for x in arrays]


def check(found: dict[str, Any]) -> None:
    first, *others = found
    for name in others:
        for got, expected in zip(found[name], found[first], strict=True):
            tolerance, message = 1e-4 * np.abs(expected).max(), f"{name} differs from {first}"
            np.testing.assert_allclose(got, expected, 0, tolerance, False, message)


def measure(job: str, chosen: list[str], rounds: int, seconds: float) -> Figures:
    def check_first_answers(figures: Figures) -> None:
        check({name: each.pop("samples") for name, each in figures.items()})

    names = [name for name in CONTENDERS if name.partition(",")[0] in chosen]
    return take_turns(__spec__.name, job, names, check_first_answers, rounds, seconds)


if __name__ == "__main__":
    call = build(*sys.argv[1:])
    answer(samples=samples(call))
    serve_rounds(call)
