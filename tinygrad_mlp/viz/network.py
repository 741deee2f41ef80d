"""The classic diagram of neurons and weights."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from .. import nn
from ..core.tensor import Tensor
from .chain import Layer, layers_in, run_example
from .dot.markup import cell, line_key, table, text
from .dot.source import digraph
from .drawing import Drawing
from .numbers import counted, format_number, subscript
from .palette import FAINT, GRADIENT, INK, LINE, MUTED, NEGATIVE, POSITIVE, tint

_CIRCLE = {"shape": "circle", "fixedsize": "shape", "margin": "0", "color": INK, "style": "filled"}
_MOST_LABELS = 8  # Of the weights between two layers. More would cover each other.


def draw_network(
    mlp: nn.Module,
    x: Any = None,
    *,
    loss: Callable[..., Tensor] | None = None,
    targets: Any = None,
    max_neurons: int = 10,
    legend: bool = True,
) -> Drawing:
    """The neurons of a chain of Linear layers, or of a Perceptron, with a line for each weight.

    Orange is positive and blue negative, the width follows the size, and a neuron shows its bias.
    A layer of more than `max_neurons` shows its first and last neurons and counts the rest.

    Given one example `x`, a neuron shows its activation, and in purple the gradient of
    `loss(output, targets)`, or without `loss` that of a single output. A small network also shows
    each weight and bias with its gradient. The model runs in eval mode, and is left as it was.
    """
    if not isinstance(mlp, nn.Module):
        raise TypeError(f"draw_network takes an nn.Module, not {type(mlp).__name__}.")
    if max_neurons < 2:
        raise ValueError(f"max_neurons must be at least 2, not {max_neurons}.")
    if loss is None and targets is not None:
        raise ValueError("targets need a loss to go with them, such as loss=F.mse_loss.")
    if loss is not None and (x is None or not callable(loss)):
        raise TypeError("loss must be a function, such as F.mse_loss, and needs an example x.")
    if x is None:
        modules = [module for _, module in mlp.named_modules(remove_duplicate=False)]
        layers, loss_value = layers_in(mlp, modules), None
    else:
        layers, loss_value = run_example(mlp, x, loss, targets)
    columns = [_slots(layer.size, max_neurons) for layer in layers]
    rows, most_lines = max(map(len, columns)), max(len(a) * len(b) for a, b in pairwise(columns))
    has_labels = x is not None and most_lines <= _MOST_LABELS
    row_gap = 0.58 if x is None else 1.65 if has_labels else 1.02  # Inches.
    slide_width = 16 / 9 * (rows * row_gap + 1)
    column_gap = 2.1 if x is None else max(3.5, (slide_width - 1.3) / (len(layers) - 1))

    dot = digraph(layout="neato", splines="line", outputorder="edgesfirst")
    dot.node_attr.update(shape="plain")

    def place(name: str, label: str, column: float, height: float, **look: str) -> None:
        dot.node(name, f"<{label}>", pos=f"{column * column_gap:g},{height:g}!", **look)

    def height_of(column: int, neuron: int | None) -> float:
        return ((len(columns[column]) - 1) / 2 - columns[column].index(neuron)) * row_gap

    top = (rows - 1) / 2 * row_gap + (0.638 if x is None else 0.85)
    for column, layer in enumerate(layers):
        place(f"caption{column}", _caption(column, layers), column, top)
        for neuron in columns[column]:
            name, height = f"{column}_{neuron}", height_of(column, neuron)
            if neuron is None:
                lines = ("⋮", f"{layer.size - max_neurons:,} more")
                rest = table([cell(text(line, MUTED, 9))] for line in lines)
                place(f"rest{column}", rest, column, height)
                continue
            label, look = _neuron(neuron, layer) if x is None else _active_neuron(neuron, layer)
            place(f"n{name}", label, column, height, **look)
            if x is not None and column == 0:
                place(
                    f"x{name}", text(f"x{subscript(neuron)}", size=14), -0.72 / column_gap, height
                )
            elif has_labels and "bias" in layer.values:
                place(f"b{name}", _numbers(layer, "bias", neuron, 11), column, height - 0.69)

    weights = [
        (float(layer.values["weight"][head, tail]), column, tail, head)
        for column, layer in enumerate(layers[1:])
        for head in columns[column + 1]
        for tail in columns[column]
        if head is not None and tail is not None
    ]
    scale = max((abs(w) for w, *_ in weights if np.isfinite(w)), default=0) or 1.0
    for weight, column, tail, head in sorted(weights, key=lambda w: abs(w[0])):  # Strong on top.
        colour, width, style = _stroke(weight / scale)
        look = {"color": colour, "penwidth": f"{width:.2f}", "style": style, "dir": "none"}
        ends = f"n{column}_{tail}", f"n{column + 1}_{head}"
        dot.edge(*ends, tooltip=format_number(weight), **look)
        if has_labels:  # Nearer to the wider layer, the labels are evenly spaced.
            left, right = len(columns[column]), len(columns[column + 1])
            along = 1 / (right + 1) if left > right else left / (left + 1)
            height = (1 - along) * height_of(column, tail) + along * height_of(column + 1, head)
            label = _numbers(layers[column + 1], "weight", (head, tail), 11, bgcolor="white")
            place(f"w{column + 1}_{head}_{tail}", label, column + along, height)
    if legend:
        dot.graph_attr.update(label=f"<{_legend(scale, layers, loss_value)}>", labelloc="b")
    source = str(dot.source)
    return Drawing(source, type(mlp).__name__)


def _slots(size: int, most: int) -> list[int | None]:
    """The neurons that are drawn, with None for the gap."""
    if size <= most:
        return list(range(size))
    return [*range((most + 1) // 2), None, *range(size - most // 2, size)]


def _caption(column: int, layers: list[Layer]) -> str:
    title = "input" if column == 0 else "output" if column == len(layers) - 1 else "hidden"
    count = counted(layers[column].size, "neuron" if column else "feature")
    details = ", ".join([count, *layers[column].followers])
    return table([[cell(text(title, size=12, bold=True))], [cell(text(details, MUTED))]])


def _neuron(index: int, layer: Layer) -> tuple[str, dict[str, str]]:
    look = {**_CIRCLE, "width": "0.46", "fillcolor": "white"}
    if not layer.values:
        return text(f"x{subscript(index)}"), {**look, "fillcolor": "#eef1f5"}
    if "bias" not in layer.values:
        return text(" "), look
    bias = float(layer.values["bias"][index])
    return text(format_number(round(bias, 2), 2), size=9), {**look, "tooltip": format_number(bias)}


def _active_neuron(index: int, layer: Layer) -> tuple[str, dict[str, str]]:
    activations = np.nan_to_num(layer.values["activation"], posinf=0, neginf=0)
    relative = float(activations[index] / max(np.abs(activations).max(), 1))
    fill = tint(POSITIVE if relative > 0 else NEGATIVE, 0.5 * abs(relative))
    look = {**_CIRCLE, "width": "0.94", "fillcolor": fill}
    if index in layer.dead:
        look.update(style="filled,dashed", fillcolor=FAINT, color=MUTED)
    return _numbers(layer, "activation", index, 13), look


def _numbers(layer: Layer, name: str, index: Any, size: float, **look: Any) -> str:
    """A value, above its gradient if there is one."""
    prefix = {"weight": "w = ", "bias": "b = ", "activation": ""}[name]
    lines = [text(prefix + format_number(float(layer.values[name][index]), 3), size=size)]
    if layer.grads:
        lines.append(text(f"∇ {format_number(float(layer.grads[name][index]), 3)}", GRADIENT, 11))
    return table(([cell(line)] for line in lines), **look)


def _stroke(relative: float) -> tuple[str, float, str]:
    """The colour, width and style of a weight, given as a fraction of the largest."""
    if not np.isfinite(relative):
        return INK, 2, "dashed"
    if relative == 0:
        return LINE, 0.5, "dotted"
    colour = tint(POSITIVE if relative > 0 else NEGATIVE, 0.2 + 0.8 * abs(relative) ** 0.7)
    return colour, 0.4 + 3.6 * abs(relative), "solid"


def _legend(scale: float, layers: list[Layer], loss: float | None) -> str:
    keys = [cell(text("weight:", MUTED, 9))]
    for relative in (-1, -0.25, 0.25, 1):
        keys += line_key(*_stroke(relative), format_number(relative * scale, 2))
    shown = "activation" if layers[0].values else "bias"
    keys.append(cell(text(f"     in a neuron: its {shown}", MUTED, 9)))
    if any(layer.dead for layer in layers):
        keys.append(cell(text("     dashed: dead for this input", MUTED, 9)))
    rows = [[cell(height=10)], [cell(table([keys]))]]
    if layers[0].grads:
        of = "the output" if loss is None else f"the loss (loss = {format_number(loss)})"
        rows.insert(1, [cell(text(f"∇: gradient of {of}", GRADIENT, 11), cellpadding=4)])
    return table(rows)
