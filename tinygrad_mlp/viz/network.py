"""The classic diagram of neurons and weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import nn
from ..core.conversion import Array, value_of
from ..nn.module import method_of
from .dot.markup import cell, line_key, table, text
from .dot.source import digraph
from .drawing import Drawing
from .numbers import counted, format_number, subscript
from .palette import BLUE, INK, LINE, MUTED, VERMILION, tint

_COLUMN_GAP, _ROW_GAP = 2.1, 0.58  # Inches.


@dataclass
class _Layer:
    weight: Array
    bias: Array | None
    followers: list[str]  # The modules after it, such as ReLU.


def draw_network(mlp: nn.Module, *, max_neurons: int = 10, legend: bool = True) -> Drawing:
    """The neurons of a chain of Linear layers, or of a Perceptron, with a line for each weight.

    Blue is positive and orange negative, the width follows the size, and a neuron shows its bias.
    A layer of more than `max_neurons` shows its first and last neurons and counts the rest.
    """
    if max_neurons < 2:
        raise ValueError(f"max_neurons must be at least 2, not {max_neurons}.")
    layers = _layers(mlp)
    if any(np.iscomplexobj(layer.weight) for layer in layers):
        raise TypeError("complex weights have no sign to be coloured by. Use draw_model.")
    sizes = [layers[0].weight.shape[1], *[len(layer.weight) for layer in layers]]
    columns = [_slots(size, max_neurons) for size in sizes]
    top = (max(map(len, columns)) - 1) / 2

    dot = digraph(layout="neato", splines="line", outputorder="edgesfirst")
    dot.node_attr.update(shape="plain")

    def place(name: str, label: str, column: int, row: float, **look: str) -> None:
        dot.node(name, f"<{label}>", pos=f"{column * _COLUMN_GAP:g},{row * _ROW_GAP:g}!", **look)

    for column, (slots, layer) in enumerate(zip(columns, [None, *layers], strict=True)):
        place(f"caption{column}", _caption(column, sizes, layer), column, top + 1.1)
        for slot, neuron in enumerate(slots):
            row = (len(slots) - 1) / 2 - slot
            if neuron is None:
                lines = ("⋮", f"{sizes[column] - max_neurons:,} more")
                rest = table([cell(text(line, MUTED, 9))] for line in lines)
                place(f"rest{column}", rest, column, row)
            else:
                label, look = _neuron(neuron, layer)
                place(f"n{column}_{neuron}", label, column, row, **look)

    weights = [
        (f"n{column}_{source}", f"n{column + 1}_{neuron}", float(layer.weight[neuron, source]))
        for column, layer in enumerate(layers)
        for neuron in columns[column + 1]
        for source in columns[column]
        if neuron is not None and source is not None
    ]
    scale = max((abs(w) for *_, w in weights if np.isfinite(w)), default=0) or 1.0
    for tail, head, weight in sorted(weights, key=lambda edge: abs(edge[2])):  # Strong ones on top.
        colour, width, style = _stroke(weight / scale)
        look = {"color": colour, "penwidth": f"{width:.2f}", "style": style}
        dot.edge(tail, head, dir="none", tooltip=format_number(weight), **look)
    if legend:
        dot.graph_attr.update(label=f"<{_legend(scale)}>", labelloc="b")
    source = str(dot.source)
    return Drawing(source, type(mlp).__name__)


def _layers(mlp: nn.Module) -> list[_Layer]:
    if not isinstance(mlp, nn.Module):
        raise TypeError(f"draw_network takes an nn.Module, not {type(mlp).__name__}.")
    if isinstance(mlp, nn.Perceptron):
        return [_Layer(value_of(mlp.weight)[None], value_of(mlp.bias)[None], ["step"])]
    layers: list[_Layer] = []
    for path, module in mlp.named_modules(remove_duplicate=False):
        if isinstance(module, nn.Linear):
            if layers and module.weight.shape[1] != len(layers[-1].weight):
                raise ValueError(
                    f"layer {path} takes {module.weight.shape[1]} inputs, but the one before gives "
                    f"{len(layers[-1].weight)}. For a model that is not a chain, use draw_model."
                )
            layers.append(_Layer(value_of(module.weight), getattr(module.bias, "data", None), []))
        elif any(weight.ndim > 1 for _, weight in module.named_parameters(recurse=False)):
            kind = type(module).__name__
            raise ValueError(f"{path or kind} has weights but is not Linear. Use draw_model.")
        elif layers and isinstance(mlp, nn.Sequential) and not method_of(module, "children")():
            function = getattr(module, "function", None)
            layers[-1].followers.append(getattr(function, "__name__", type(module).__name__))
    if not layers:
        raise ValueError(f"{type(mlp).__name__} has no Linear layer. Use draw_model.")
    return layers


def _slots(size: int, most: int) -> list[int | None]:
    """The neurons that are drawn, with None for the gap."""
    if size <= most:
        return list(range(size))
    return [*range((most + 1) // 2), None, *range(size - most // 2, size)]


def _caption(column: int, sizes: list[int], layer: _Layer | None) -> str:
    title = "input" if layer is None else "output" if column == len(sizes) - 1 else "hidden"
    count = counted(sizes[column], "feature" if layer is None else "neuron")
    details = ", ".join([count, *(layer.followers if layer else [])])
    return table([[cell(text(title, size=12, bold=True))], [cell(text(details, MUTED))]])


def _neuron(index: int, layer: _Layer | None) -> tuple[str, dict[str, Any]]:
    look = {"shape": "circle", "fixedsize": "shape", "width": "0.46", "margin": "0", "color": INK}
    look.update(style="filled", fillcolor="#eef1f5" if layer is None else "white")
    if layer is None:
        return text(f"x{subscript(index)}"), look
    if layer.bias is None:
        return text(" "), look
    bias = float(layer.bias[index])
    return text(format_number(round(bias, 2), 2), size=9), {**look, "tooltip": format_number(bias)}


def _stroke(relative: float) -> tuple[str, float, str]:
    """The colour, width and style of a weight, given as a fraction of the largest."""
    if not np.isfinite(relative):
        return INK, 2, "dashed"
    if relative == 0:
        return LINE, 0.5, "dotted"
    colour = tint(BLUE if relative > 0 else VERMILION, 0.2 + 0.8 * abs(relative) ** 0.7)
    return colour, 0.4 + 3.6 * abs(relative), "solid"


def _legend(scale: float) -> str:
    keys = [cell(text("weight:", MUTED, 9))]
    for relative in (-1, -0.25, 0.25, 1):
        keys += line_key(*_stroke(relative), format_number(relative * scale, 2))
    keys.append(cell(text("     in a neuron: its bias", MUTED, 9)))
    return table([[cell(height=10)], [cell(table([keys]))]])
