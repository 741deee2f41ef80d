"""Count outcomes: `python -m tests.compiler.generated arrays --programs 20000`.

Each program has a seed of its own. Hypothesis would spend most of a long run on small variations
of earlier programs, which suits a search but not a count.
"""

import argparse
import collections
import functools
import importlib
import itertools
import os
import random

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import tinygrad_mlp as tg

OUTCOMES = ("compiled", "uncompiled", "differs")


def count_outcomes(generator, jit, programs, first_seed):
    """Run that many different programs, and print each one that differs."""
    counts, seen = collections.Counter(), set()
    for seed in itertools.count(first_seed):
        program = generator.generate(random.Random(seed).choice)
        if program in seen:
            continue
        seen.add(program)
        try:
            counts[generator.outcome(program, jit)] += 1
        except Exception as error:
            counts["differs"] += 1
            print(f"Seed {seed}\n{program!r}\n{type(error).__name__}: {error}\n", flush=True)
        if len(seen) % 250 == 0 or len(seen) == programs:
            print(f"{len(seen)} programs:", *[f"{counts[x]} {x}" for x in OUTCOMES], flush=True)
        if len(seen) == programs:
            return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("generator", choices=["arrays", "loops", "settings"])
    parser.add_argument("--backend", choices=["numpy", "native"], default="numpy")
    parser.add_argument("--programs", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    chosen = parser.parse_args()
    module = importlib.import_module(f"tests.compiler.generated.{chosen.generator}")
    jit = functools.partial(tg.jit, backend=chosen.backend)
    raise SystemExit(count_outcomes(module, jit, chosen.programs, chosen.seed)["differs"] > 0)
