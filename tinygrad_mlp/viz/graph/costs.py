"""What each module of a model costs: multiplications, time, and memory for the backward pass."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ... import nn
from ...core.mode import Observer, Options, Run, use_mode
from ...nn.rehearsal import Rehearsal
from ...ops.custom import is_custom
from ...ops.modes import enable_grad
from ...ops.trees import leaves
from ...transforms.recomputation import kept_arrays
from ..numbers import format_number
from .structure import Call, Cost, Vertex

RUNS = 3  # The quickest counts.
_ELEMENTWISE = {"multiply", "divide", "square", "scale_shift", "dropout"}
_UNCOUNTED = {
    *(
        "power",
        "prod",
        "cumprod",
        "vmap",
        "sparse_matmul",
        "convolve",
        "fft",
        "ifft",
        "rfft",
        "irfft",
    ),
    *("solve", "solve_triangular", "inv", "pinv", "lstsq", "det", "slogdet", "cholesky", "qr"),
    *("eigvalsh", "eigenvectors", "svdvals", "singular_vectors"),
}


def give_costs(model: nn.Module, run: Callable[[], Any], vertices: Sequence[Vertex]) -> None:
    """Give each call around `vertices` its cost. `run` calls the model once more, for the clock."""
    seconds = _seconds_of_calls(model, run)
    seen = {id(_memory_of(vertex.array)) for vertex in vertices if vertex.kind == "parameter"}
    costs = defaultdict[Call, list[Cost]](list)
    for vertex in vertices:
        if not vertex.is_leaf:
            count = _multiplications(vertex)
            cost = Cost(count or 0, count is None, 0.0, _saved_bytes(vertex, seen))
            for call in vertex.scope:
                costs[call].append(cost)
    for call, own in costs.items():  # In the order in which they were made.
        call.cost = _total(own)._replace(seconds=next(seconds[call.path], 0.0))


def mean_cost(costs: list[Cost], blocks: int) -> Cost | None:
    """Of one among so many blocks, which have these costs in all."""
    if not costs:
        return None
    count, uncounted, seconds, saved = _total(costs)
    return Cost(count // blocks, uncounted, seconds / blocks, saved // blocks)


def _total(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(sum, zip(*costs, strict=True)))


def describe_cost(call: Call) -> list[str]:
    if (cost := call.cost) is None:
        return []
    count = "over " * bool(cost.uncounted) + _short(cost.multiplications, ["", "K", "M", "G", "T"])
    duration = _short(cost.seconds * 1e6, [" µs", " ms", " s"], 2)
    saved = _short(cost.saved_bytes, [" B", " kB", " MB", " GB"])
    return [
        f"{count} multiplications",
        f"{duration}, {saved} saved" + ", each" * (call.repeats > 1),
    ]


def _short(number: float, units: list[str], digits: int = 3) -> str:
    """`number` in the unit that suits it. Each is a thousand times the one before."""
    rounded = float(f"{number:.{digits}g}")
    power = min(int(math.log10(max(rounded, 1)) // 3), len(units) - 1)
    return format_number(rounded / 1000**power) + units[power]


def _multiplications(vertex: Vertex) -> int | None:
    """Those of products and convolutions, as taught in school. None if there is no telling."""
    name, size = vertex.op.name if vertex.op else vertex.title, math.prod(vertex.shape)
    shapes = [edge.source.shape for edge in vertex.inputs]
    if name == "recurrence":
        gates, hidden = shapes[1]  # All gates but one multiply something, element by element.
        return math.prod(shapes[0][:-1]) * (gates * hidden + gates - hidden)
    if name == "power" and np.array_equal(vertex.inputs[1].source.array, 2):
        return size
    if is_custom(vertex.op) or name in _UNCOUNTED:
        return None
    if name in ("linear", "matmul"):
        return size * shapes[0][-1]
    if name in ("conv2d", "conv_transpose2d"):  # One filter for each element of the smaller side.
        return (size if name == "conv2d" else math.prod(shapes[0])) * math.prod(shapes[1][1:])
    if name == "einsum" and len(shapes) > 1:
        pairs = zip("".join(vertex.options["terms"]), sum(shapes, ()), strict=True)
        return math.prod(dict(sorted(pairs)).values()) if len(shapes) == 2 else None
    return size if name in _ELEMENTWISE else 0


def _saved_bytes(vertex: Vertex, seen: set[int]) -> int:
    """Of the arrays that its node keeps alive, and that no earlier one does."""
    node = vertex.node
    kept = leaves([kept_arrays(node), node.options]) if node else []
    blocks = {id(x): x for x in (_memory_of(x) for x in kept if isinstance(x, np.ndarray))}
    size = sum(block.nbytes for key, block in blocks.items() if key not in seen)
    seen.update(blocks)
    return size


def _memory_of(array: Any) -> Any:
    return array.base if isinstance(array.base, np.ndarray) else array


class _Stopwatch(Observer):
    def __init__(self) -> None:
        self.seconds = defaultdict[int, list[float]](list)  # Of each call, by the module's id.

    def module(self, module: Any, run: Run, args: Sequence[Any], options: Options) -> Any:
        start = time.perf_counter()
        result = run(*args, **options)
        self.seconds[id(module)].append(time.perf_counter() - start)
        return result


def _seconds_of_calls(model: nn.Module, run: Callable[[], Any]) -> dict[str, Iterator[float]]:
    """By path. Only modules are watched, so the ops run at their usual speed."""
    watches = [_Stopwatch() for _ in range(RUNS)]
    for watch in watches:
        with Rehearsal(model), use_mode(watchers=(watch,), warns=False), enable_grad():
            run()
    return {
        path: map(min, *[watch.seconds[id(module)] for watch in watches])
        for path, module in model.named_modules()
    }
