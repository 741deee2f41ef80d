"""How time and memory grow with the size of a graph, and with the number of steps."""

import itertools
import time
import tracemalloc
from collections.abc import Callable

import numpy as np

from tinygrad_mlp import Tensor

from .torch_style import ours
from .workloads import BATCHES, WORKLOADS


def chain(ops: int) -> None:
    y = Tensor(np.ones(4), requires_grad=True)
    for _ in range(ops // 2):
        y = np.tanh(y + 1)
    y.sum().backward()


def rows(ops: int) -> None:
    x = Tensor(np.ones((ops // 2, 4)), requires_grad=True)
    sum(x[t] for t in range(len(x))).sum().backward()


def per_op(graph: Callable[[int], None], ops: int) -> str:
    times = []
    for _ in range(5):
        started = time.perf_counter()
        graph(ops)
        times.append(time.perf_counter() - started)
    tracemalloc.start()
    graph(ops)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{np.median(times) / ops * 1e6:.1f} µs, {peak / ops:.0f} bytes"


def growth(backend: str | None) -> int:
    """The bytes gained between step 1,000 and step 11,000."""
    step, numbers = ours(WORKLOADS["digits"], backend), itertools.cycle(range(BATCHES))
    step(0)
    tracemalloc.start()
    sizes = []
    for count in (1_000, 10_000):
        for number in itertools.islice(numbers, count):
            step(number)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    return sizes[1] - sizes[0]


def main() -> None:
    print("| Per op, forward and backward | 10,000 ops | 100,000 ops |\n| --- | ---: | ---: |")
    for name, graph in {"a chain": chain, "reading each row of a sequence": rows}.items():
        print(f"| {name} | {per_op(graph, 10_000)} | {per_op(graph, 100_000)} |")
    for name, backend in {"eager": None, "jit": "numpy", "native": "native"}.items():
        print(f"{name}: {growth(backend):+,} bytes over 10,000 steps")


if __name__ == "__main__":
    main()
