"""Matplotlib plots. Each draws on `ax`, or on a new figure, and returns the axes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import nn
from ..core.conversion import Array, as_numbers, value_of
from ..core.tensor import Tensor
from ..extras import require
from ..nn.module import given_to, method_of
from ..nn.rehearsal import Rehearsal
from ..ops.kinds import as_kind, kind_of
from ..ops.modes import enable_grad, no_grad
from ..ops.slots import stored_grad
from ..transforms.gradients import gradients
from .numbers import root_mean_square
from .palette import FAINT, GRADIENT, INK, LINE, MUTED, SERIES, VERMILION, tint

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Activation = Callable[[Tensor], Tensor]

_MARKERS = "o^sDvP*Xp<>"


def plot_decision_boundary(
    model: Callable[[Any], Any],
    x: Any,
    y: Any,
    *,
    classes: Iterable[Any] | None = None,
    ax: Axes | None = None,
    threshold: float | None = None,
    resolution: int = 200,
) -> Axes:
    """The class that `model` gives each point of the plane, under the points `x` and classes `y`.

    `y` holds labels or one-hot rows. A model with several outputs picks the largest. One with a
    single output picks the higher class above `threshold`, which the legend gives. By default that
    is the midpoint of the two labels, or 0 if the outputs look like logits for labels 0 and 1.
    A Module is run in eval mode, and left as it was.

    Output i stands for the label i, or for `classes[i]`. Other labels, such as names, do not say
    which output is theirs, so without `classes` the regions between the boundaries stay white.
    """
    points, labels = checked_points(x, y)
    lows, highs = limits_around(points)
    grid = np.meshgrid(*np.linspace(lows, highs, resolution).T)
    outputs = _predict(model, np.stack([axis.ravel() for axis in grid], axis=1))
    seen, names = np.unique(labels).tolist(), checked_classes(classes, labels)
    is_matched = bool(names) or not needs_classes(set(seen), outputs.shape[1])
    if names or not is_matched:
        names = names or seen
        seen, labels = [*range(len(names))], np.array([*map(names.index, labels.tolist())])
    classes = _classes(outputs, seen, may_lack_some=classes is None)
    if outputs.shape[1] > 1:
        scores, threshold = outputs, None
    elif len(classes) > 2:
        scores, threshold = (outputs == classes).astype(float), None
    else:
        if threshold is None:
            threshold = usual_threshold(classes, _predict(model, points))
        scores = np.hstack([np.full_like(outputs, threshold), outputs])

    ax = _axes(ax, (4.6, 4.6))
    for index, label in enumerate(classes):
        colour = SERIES[index % len(SERIES)]
        # Positive where this class scores highest, so its zero contour is the boundary.
        lead = scores[:, index] - np.delete(scores, index, axis=1).max(axis=1)
        lead = np.clip(lead, -1e30, 1e30).reshape(grid[0].shape)
        if is_matched and np.any(lead >= 0):
            ax.contourf(*grid, lead, levels=[0, np.inf], colors=[tint(colour, 0.2)])
        if np.any(lead > 0) and np.any(lead < 0):
            ax.contour(*grid, lead, levels=[0], colors=INK, linewidths=1)
        if np.any(members := labels == label):
            ax.scatter(
                points[members, 0],
                points[members, 1],
                s=float(np.clip(400 / len(points) ** 0.5, 10, 90)),
                color=colour,
                marker=_MARKERS[index % len(_MARKERS)],
                edgecolors="white",
                linewidths=0.5,
                label=class_name(names[index] if names else label),
                zorder=3,
            )
    axes = [str(name) for name in getattr(x, "columns", ("x₀", "x₁"))]
    ax.set(xlim=(lows[0], highs[0]), ylim=(lows[1], highs[1]))
    ax.set_xlabel(axes[0], parse_math=False)
    ax.set_ylabel(axes[1], parse_math=False)
    if threshold is not None:
        ax.plot([], [], color=INK, linewidth=1, label=f"ŷ = {threshold:g}")
    add_legend(ax, loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=4, frameon=False)
    return ax


def checked_points(x: Any, y: Any) -> tuple[Array, Array]:
    """Points in the plane, and a label for each."""
    points, labels = as_numbers(value_of(x)).astype(float), np.asarray(value_of(y))
    if labels.ndim == 2:
        labels = labels[:, 0] if labels.shape[1] == 1 else labels.argmax(axis=1)
    if points.ndim != 2 or points.shape[1] != 2 or labels.shape != (len(points),):
        raise ValueError(
            "x must have shape (n, 2), and y one label or one-hot row for each of its rows, but "
            f"their shapes are {points.shape} and {np.shape(value_of(y))}."
        )
    if not (points.size and np.isfinite(points).all()):
        raise ValueError("x must hold at least one point, and no NaN or infinity.")
    return points, labels


def checked_classes(classes: Iterable[Any] | None, labels: Array) -> list[Any]:
    """The labels in the order of the model's outputs, or an empty list if none is given."""
    if classes is None:
        return []
    order = [x.item() if isinstance(x, np.generic) else x for x in classes]
    lacking = [x for x in dict.fromkeys(labels.tolist()) if x not in order]
    if lacking or len(set(order)) < len(order):
        fault = f"lacks {lacking[0]!r}" if lacking else "has one twice"
        raise ValueError(f"classes must list each label of y once, but {order} {fault}.")
    return order


def needs_classes(labels: set[Any], outputs: int) -> bool:
    """Whether the labels leave open which output stands for each."""
    if not all(isinstance(label, int | float) for label in labels):
        return True
    return outputs > 1 and len(labels) <= outputs and not labels <= set(range(outputs))


def class_name(label: Any) -> str:
    return f"class {label:g}" if isinstance(label, int | float) else str(label)


def limits_around(points: Array) -> tuple[Array, Array]:
    margin = 0.1 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    return points.min(axis=0) - margin, points.max(axis=0) + margin


def _predict(model: Callable[[Any], Any], points: Array) -> Array:
    with Rehearsal(model), no_grad():
        if isinstance(model, nn.Module):
            method_of(model, "eval")()
        outputs = as_numbers(value_of(model(given_to(model, points)))).astype(float)
    if outputs.ndim not in (1, 2) or len(outputs) != len(points):
        raise ValueError(
            f"the model must give one output or one row of scores per point, but for shape "
            f"{points.shape} it gave {outputs.shape}."
        )
    return outputs.reshape(len(points), -1)


def _classes(outputs: Array, seen: list[Any], *, may_lack_some: bool) -> list[Any]:
    """What the model chooses among: the labels seen, with any of 0, 1, ... that the points lack."""
    count = max(outputs.shape[1], 2)
    if may_lack_some and set(seen) < set(range(count)):
        return list(range(count))
    gives_labels = outputs.shape[1] == 1 and len(seen) > 2 and np.isin(outputs, seen).all()
    if len(seen) != count and not gives_labels:
        raise ValueError(
            f"the labels are of {len(seen)} class(es), but the model gives {outputs.shape[1]} "
            "output(s) per point. Give a score for each class, or a single one for two classes."
        )
    return seen


def usual_threshold(classes: list[Any], outputs: Array) -> float:
    low, high = classes
    # Probabilities, and a regression on 0 and 1, stay near that range. Logits leave it.
    are_logits = (low, high) == (0, 1) and np.any(np.abs(outputs - 0.5) > 1)
    return 0.0 if are_logits else float(low + high) / 2


def plot_loss(history: Any, *, ax: Axes | None = None, log: bool | None = None) -> Axes:
    """Loss against epoch, from `tg.fit`'s history, a list of losses, or a dict of named lists.

    Of a dict, the entries with "loss" in their name are drawn, or all if it has none. The scale is
    logarithmic if `log` is true or, by default, if the losses are positive and span two decades.
    """
    named = dict(history) if hasattr(history, "keys") else {"loss": history}
    chosen = [name for name in named if "loss" in str(name)] or list(named)
    curves = {name: as_numbers([value_of(loss) for loss in named[name]]) for name in chosen}
    if not curves or any(curve.size != len(curve) for curve in curves.values()):
        raise ValueError("history must be a list with one number per epoch, or a dict of such.")
    losses = np.concatenate([curve[np.isfinite(curve)] for curve in curves.values()])
    if log is None:
        log = bool(losses.size and losses.min() > 0 and losses.max() >= 100 * losses.min())

    ax = _axes(ax, (5.6, 3.6))
    for name, curve in curves.items():
        used = len(ax.lines)  # A second call on the same axes goes on to the next colour.
        ax.plot(
            np.arange(1, len(curve) + 1),
            curve.ravel(),
            color=SERIES[used % len(SERIES)],
            linestyle=("-", "--", "-.", ":")[used % 4],
            marker="o" if len(curve) <= 20 else None,
            markersize=4,
            label=str(name),
        )
    if (best := getattr(history, "best_epoch", None)) is not None:
        ax.axvline(best + 1, color=LINE, linewidth=1, label="weights kept")
    ax.set(xlabel="epoch", ylabel="loss", yscale="log" if log else "linear")
    ax.locator_params(axis="x", integer=True)
    ax.grid(color=FAINT)
    if len(ax.lines) > 1:
        add_legend(ax)
    return ax


def plot_activations(
    activations: Activation | Iterable[Activation] | Mapping[str, Activation] | None = None,
    *,
    ax: Axes | None = None,
    limits: tuple[float, float] = (-3.0, 3.0),
) -> Axes:
    """Elementwise functions as solid lines, and their derivatives, from autograd, as dashed ones.

    Give a function or module, a list of them, or a dict by name. The default is identity, ReLU,
    sigmoid and tanh.
    """
    if activations is None:
        activations = [nn.Identity(), nn.ReLU(), nn.Sigmoid(), nn.Tanh()]
    if isinstance(activations, Mapping):
        named = list(activations.items())
    else:
        functions = [activations] if callable(activations) else activations
        named = [(_name_of(function), function) for function in functions]
    x = np.linspace(*limits, 601)
    curves = [(name, *_with_derivative(name, function, x)) for name, function in named]

    ax = _axes(ax, (5.6, 4.0))
    for (name, values, slopes), colour in zip(curves, SERIES * len(curves), strict=False):
        ax.plot(x, values, color=colour, linewidth=2, label=name)
        ax.plot(x, slopes, color=colour, linewidth=1.4, linestyle="--", label=f"{name}′")
    for draw_axis in (ax.axhline, ax.axvline):
        draw_axis(0, color=LINE, linewidth=0.8, zorder=1)
    ax.set(xlabel="x", xlim=limits)
    ax.grid(color=FAINT)
    add_legend(ax, ncols=1 + (len(curves) > 2))
    return ax


def _name_of(function: Any) -> str:
    return str(getattr(function, "__name__", getattr(function, "name", type(function).__name__)))


def _with_derivative(name: str, function: Activation, x: Array) -> tuple[Array, Array]:
    with Rehearsal(function), enable_grad():
        inputs = as_kind(x, kind_of([function])).requires_grad_()
        y = function(inputs)
        if not isinstance(y, Tensor) or y.shape != x.shape:
            raise ValueError(f"{name} must map a Tensor to a Tensor of the same shape.")
        slopes = gradients(y.sum(), inputs) if y.requires_grad else np.zeros_like(x)
        return value_of(y), value_of(slopes)


def plot_gradients(model: nn.Module, *, ax: Axes | None = None) -> Axes:
    """The root mean square of each parameter's `.grad`, layer by layer, on a logarithmic scale.

    Call it after `backward()`. A gradient that is zero, missing or not finite is marked in words.
    """
    parameters = model.named_parameters()
    if all(stored_grad(parameter) is None for _, parameter in parameters):
        raise ValueError("no parameter of this model has a .grad. Call loss.backward() first.")
    layers = list(dict.fromkeys(name.rpartition(".")[0] for name, _ in parameters))
    roles: dict[str, list[tuple[int, float]]] = {}
    remarks: dict[int, list[str]] = {}
    for name, parameter in parameters:
        layer, _, role = name.rpartition(".")
        grad = stored_grad(parameter)
        size = 0.0 if grad is None else root_mean_square(grad)
        if 0 < size < np.inf:
            roles.setdefault(role, []).append((layers.index(layer), size))
        else:
            state = "none" if grad is None else "zero" if size == 0 else "not finite"
            remarks.setdefault(layers.index(layer), []).append(f"{role}: {state}")

    ax = _axes(ax, (5.6, 3.6))
    colours = (GRADIENT, *SERIES[1:]) * len(roles)
    for index, (role, sizes) in enumerate(roles.items()):
        marker = _MARKERS[index % len(_MARKERS)]
        ax.plot(*zip(*sizes, strict=True), color=colours[index], marker=marker, label=role)
    for position, lines in remarks.items():
        ax.text(
            position,
            0.03,
            ", ".join(lines),
            transform=ax.get_xaxis_transform(),
            color=VERMILION,
            fontsize=8,
            rotation=90,
            ha="center",
        )
    names = [layer or type(model).__name__ for layer in layers]
    slanted: Any = {"rotation": 45, "ha": "right"} if sum(map(len, names)) > 40 else {}
    ax.set_xticks(range(len(layers)), names, parse_math=False, **slanted)
    ax.set(xlabel="layer", ylabel="RMS gradient", yscale="log", xlim=(-0.5, len(layers) - 0.5))
    ax.grid(color=FAINT)
    if roles:
        add_legend(ax)
    return ax


def _axes(ax: Axes | None, size: tuple[float, float]) -> Axes:
    if ax is None:
        pyplot = require("matplotlib.pyplot", extra="viz", purpose="Plotting")
        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    return styled(ax)


def styled(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(color=MUTED, labelsize=9)
    return ax


def add_legend(ax: Axes, **options: Any) -> None:
    legend = ax.legend(fontsize=9, title_fontsize=9, framealpha=0.9, edgecolor=FAINT, **options)
    for entry in legend.get_texts():
        entry.set_parse_math(False)  # A name with dollar signs is not a formula.
