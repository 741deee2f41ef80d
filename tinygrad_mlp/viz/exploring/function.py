"""The function that is explored: its graph at any point, in a layout that stays still."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ... import nn
from ...core.conversion import Array, as_numbers, value_of
from ...core.memory import KEPT_SIZE
from ...core.tensor import Tensor
from ...ops.kinds import as_kind, kind_of, size_of
from ...ops.modes import switch
from ...ops.slots import node_of
from ...transforms.gradients import gradients
from ..computations import MAX_NODES, finished
from ..dot.source import Style, to_dot
from ..graph.folding import Choice
from ..graph.from_tensors import graph_of_tensors
from ..graph.notation import show_symbols
from ..layout import laid_out, rows_for
from ..numbers import format_number
from ..page.lesson import Lesson
from ..page.terms import Json
from ..rendering import render

Point = dict[str, Array]

_STYLE = Style(legend=False, derivatives=True, room=9)  # As in −1.234e−5.
_MOST_WITH_DERIVATIVES = 30  # Nodes. A larger picture would be too small to read.
_ASPECT, _WIDTH = 2.4, 850  # Of the room that a notebook leaves for the picture. In points.


class Run(NamedTuple):
    svg: bytes
    lesson: Json
    result: str  # Such as "loss = 0.25".


class Function:
    def __init__(self, f: Callable[..., Any], inputs: Mapping[str, Any]) -> None:
        if not callable(f) or not inputs:
            raise TypeError(
                "explore takes a function, and its inputs by name: viz.explore(f, x=1.0, w=2.0)."
            )
        self.f, self.kind = f, kind_of(list(inputs.values()))
        self.start = {name: as_input(name, value) for name, value in inputs.items()}
        self.parameters = [name for name, x in inputs.items() if isinstance(x, nn.Parameter)]
        self._layout: tuple[int, Style, int] | None = None  # For so many nodes.

    @np.errstate(all="ignore")  # The picture shows where a NaN begins.
    @switch(recording=True, warns=False)
    def _call(self, point: Point) -> tuple[Tensor, dict[str, Tensor]]:
        leaves = {}
        for name, array in point.items():
            leaf = nn.Parameter(array) if name in self.parameters else Tensor(array, True)
            leaves[name] = leaf if self.kind is Tensor else as_kind(leaf, self.kind)
            leaves[name].name = name
        output = self.f(**leaves)
        if not isinstance(output, Tensor) or size_of(output) != 1 or output.dtype.kind != "f":
            is_tensor = isinstance(output, Tensor)
            got = f"{output.dtype} of shape {output.shape}" if is_tensor else type(output).__name__
            raise TypeError(
                f"f must return a Tensor with one real number, but it gave {got}. Compute it from "
                "the inputs with NumPy's functions, and take .sum() or .mean() of several."
            )
        return output, leaves

    def run(self, point: Point) -> Run:
        output, _leaves = self._call(point)  # Held, since a Parameter that is gone looks an input.
        graph = finished(graph_of_tensors([output], None), Choice(), MAX_NODES, True, None, True)[0]
        show_symbols([*graph.vertices, graph.target])
        graph.notes = []  # They come and go, which would move the picture.
        if self._layout is None or self._layout[0] != len(graph.vertices):
            style = replace(_STYLE, derivatives=len(graph.vertices) <= _MOST_WITH_DERIVATIVES)
            self._layout = len(graph.vertices), style, rows_for(graph, style, _ASPECT, _WIDTH)
        _, style, rows = self._layout
        svg = render(to_dot(laid_out(graph, rows), style), "svg")
        name = graph.target.name if graph.target else "output"
        return Run(
            svg, Lesson(graph).as_json(), f"{name} = {format_number(value_of(output).item())}"
        )

    @np.errstate(all="ignore")
    @switch(warns=False)
    def descended(self, point: Point, names: list[str], rate: float) -> Point:
        """`point` after one step of gradient descent on the inputs of these names."""
        if not (names and 0 < rate < math.inf):
            raise ValueError(
                "descent needs a positive rate, and at least one input that is ticked."
            )
        output, leaves = self._call(point)
        if node_of(output) is None:
            return point
        grads = gradients(output, [leaves[name] for name in names])
        moved = {x: point[x] - rate * value_of(grad) for x, grad in zip(names, grads, strict=True)}
        if spoiled := [name for name in names if not np.isfinite(moved[name]).all()]:
            raise ValueError(
                f"the step would make {spoiled[0]} infinite or NaN, so it is not taken."
            )
        return point | {name: np.asarray(array) for name, array in moved.items()}


def as_input(name: str, value: Any) -> Array:
    try:
        array = as_numbers(value_of(value))
    except TypeError as error:
        raise TypeError(
            f"input {name} must be real numbers, not {type(value).__name__}. Give f its other "
            "arguments by functools.partial."
        ) from error
    if not 0 < array.size <= KEPT_SIZE or not np.isfinite(array).all():
        raise ValueError(
            f"input {name} must have 1 to {KEPT_SIZE} finite numbers, each of which gets a cell, "
            f"but it has shape {array.shape}. Give f larger data by functools.partial."
        )
    return array.astype(array.dtype if array.dtype.kind == "f" else float)
