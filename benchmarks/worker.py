"""One contender on one workload, in a process of its own. It times a round when asked to."""

import functools
import importlib
import itertools
import json
import resource
import sys
import time
from collections.abc import Callable

from . import functional_style, torch_style
from .workloads import BATCHES, WORKLOADS, Step, Workload

OURS = ("tinygrad_mlp", "tinygrad_mlp.nn", "tinygrad_mlp.optim")
CONTENDERS: dict[str, tuple[tuple[str, ...], Callable[[Workload], Step]]] = {
    "eager": (OURS, torch_style.ours),
    "jit": (OURS, functools.partial(torch_style.ours, backend="numpy")),
    "native": (OURS, functools.partial(torch_style.ours, backend="native")),
    "PyTorch": (("torch",), torch_style.pytorch),
    "PyTorch fused": (("torch",), functools.partial(torch_style.pytorch, fused=True)),
    "JAX": (("jax",), functional_style.jitted_jax),
    "autograd": (("autograd",), functional_style.hips_autograd),
    "NumPy by hand": ((), functional_style.by_hand),
}
MLP_ONLY = ("autograd", "NumPy by hand")
COMPARED_STEPS = 20


def main(contender: str, workload: str) -> None:
    modules, build = CONTENDERS[contender]
    started = time.perf_counter()
    for module in modules:  # NumPy is loaded already.
        importlib.import_module(module)
    imported = time.perf_counter()
    step, numbers = build(WORKLOADS[workload]), itertools.cycle(range(BATCHES))
    losses = [step(next(numbers))]
    times = {"import": imported - started, "first": time.perf_counter() - imported}
    losses += [step(next(numbers)) for _ in range(COMPARED_STEPS - 1)]
    print(json.dumps({**times, "losses": losses}), flush=True)

    for line in sys.stdin:
        count, started = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < float(line):
            for number in itertools.islice(numbers, 8):
                step(number)
            count += 8
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
        print(json.dumps({"step": elapsed / count, "memory": megabytes}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
