"""What drawing a graph costs: `python -m benchmarks.drawing [nodes ...]`, in CPU time.

The peer is the plain drawing that micrograd makes: a record with the value and the gradient for
each tensor, and an oval for each op. It never folds, and it is rendered by the same Graphviz.
"""

import multiprocessing
import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import graphviz
import numpy as np

import tinygrad_mlp as tg
from tinygrad_mlp.viz.graph.from_tensors import graph_of_tensors
from tinygrad_mlp.viz.rendering import render

PATIENCE = 10  # Seconds for the peer, which can take minutes over long edges.


def leaves(count: int) -> list[Any]:
    return [tg.Tensor(value, True) for value in np.random.default_rng(count).uniform(-1, 1, count)]


def chain(nodes: int) -> Any:
    y: Any = tg.Tensor(1.0, True)
    for _ in range(nodes - 1):
        y = np.sin(y)
    return y


def scalar_mlp(nodes: int) -> Any:
    def neuron(inputs: list[tg.Tensor]) -> Any:
        bias, *weights = leaves(len(inputs) + 1)
        return np.tanh(sum((w * x for w, x in zip(weights, inputs, strict=True)), bias))

    width = round((nodes / 6) ** 0.5) - 1
    layer = leaves(width)
    for size in (width, width, 1):
        layer = [neuron(layer) for _ in range(size)]
    return layer[0]


def recurrence(nodes: int) -> Any:
    h, w, u = leaves(3)
    for x in leaves(nodes // 5 - 1):
        h = np.tanh(w * h + u * x)
    return h


def random_graph(nodes: int) -> Any:
    """Each op reads the latest result, and any earlier one."""
    choose, made = random.Random(0).choice, leaves(nodes // 20)
    while len(made) < nodes:
        made.append(choose([np.add, np.subtract, np.maximum])(made[-1], choose(made)))
    return made[-1]


def plain(output: tg.Tensor) -> float:
    vertices = graph_of_tensors((output,), None).vertices
    started = time.process_time()
    dot = graphviz.Digraph(graph_attr={"rankdir": "LR"})
    names = {vertex: f"n{index}" for index, vertex in enumerate(vertices)}
    for vertex, name in names.items():
        # Digits are equally wide, so their values do not matter to the layout.
        dot.node(name, f"{{ {name} | data 0.0000 | grad 0.0000 }}", shape="record")
        if vertex.inputs:
            dot.node(f"op{name}", "op")
            dot.edge(f"op{name}", name)
            dot.edges((names[edge.source], f"op{name}") for edge in vertex.inputs)
    render(dot.source, "svg")
    return time.process_time() - started


def peer(build: Callable[[int], tg.Tensor], nodes: int) -> float:
    plain(chain(3))  # A new process must first load the fonts.
    return plain(build(nodes))


def ours(output: tg.Tensor, suffix: str, **options: Any) -> float:
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        tg.viz.draw(output, **options).save(Path(folder, f"graph.{suffix}"))
        return time.process_time() - started


def main(sizes: list[int]) -> None:
    ours(chain(3), "html")  # This imports, and loads the fonts.
    print("| Seconds (÷ peer) | Peer | SVG | Page | SVG, unfolded | Page, unfolded |")
    print("|---|" + "---:|" * 5)
    for nodes in sizes:
        for build in (chain, scalar_mlp, recurrence, random_graph):
            with multiprocessing.Pool(1) as pool:  # Only a process can be stopped inside Graphviz.
                try:
                    base = pool.apply_async(peer, (build, nodes)).get(PATIENCE)
                except multiprocessing.TimeoutError:
                    base = None
            output, cells = build(nodes), [f"{base:.2f}" if base else "stopped"]
            for options in ({}, {"max_nodes": 2 * nodes, "unroll": True}):
                for suffix in ("svg", "html"):
                    taken = ours(output, suffix, **options)
                    cells.append(f"{taken:.2f} ({taken / base:.2f})" if base else f"{taken:.2f}")
            print(f"| {build.__name__}, {nodes:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [200, 2000])
