"""Replaying a model of points in the plane: its decision boundary, and what each neuron computes.

While the model trains, only its state is copied. It is run on a grid when a picture is asked for.
"""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ... import nn
from ...core.conversion import Array, Mapped, as_numbers, value_of
from ...core.memory import Dropped
from ...core.mode import use_mode
from ...core.node import Node, ancestry
from ...core.tensor import Tensor
from ...nn.module import given_to, method_of
from ...nn.rehearsal import Rehearsal
from ...ops.slots import Contents, node_of, owner_of, set_contents
from ...ops.trees import leaves
from ..graph.notation import built_in_name
from ..numbers import counted, root_mean_square
from ..palette import MUTED, NEGATIVE, POSITIVE, SERIES, rgb
from ..plots import (
    checked_classes,
    checked_points,
    class_name,
    limits_around,
    needs_classes,
    usual_threshold,
)
from .layers import Layer, Output, by_unit, has_array, layers_of, outputs_in
from .samples import spread

MAP_SIZE, NEURON_SIZE = 96, 24  # In pixels.
MOST_NEURONS, MOST_COLUMNS = 8, 6
_MOST_POINTS, _LATER_POINTS = 500, 16  # To show; and to take from a batch once there are so many.
_MOST_BYTES = 32 << 20  # Of copies of the model's state.


_Points = dict[tuple[float, float], Any]  # Each with its label, or None.


class Plane:
    """The points that a model has been trained on, and its state at some of the samples."""

    def __init__(self, model: nn.Module, x: Any, y: Any, classes: Iterable[Any] | None) -> None:
        self.model = model
        self.tensors = [tensor for _, tensor in (*model.named_parameters(), *model.named_buffers())]
        self.states: dict[int, list[Array]] = {}  # By step.
        self.trained: _Points = {}  # From the batches, with the loss's targets as labels.
        self.points = self.trained  # Those to show.
        self.axis_names = [str(name) for name in getattr(x, "columns", ("x₀", "x₁"))]
        self.dtype: np.dtype[Any] = np.dtype(float)
        self._given = None if x is None else checked_points(x, y)
        self._samples, self._stride = 0, 1
        self._classes: list[Any] = []
        if self._given is not None:
            points, labels = self._given
            self.points, self.dtype = {}, self.tensors[0].dtype
            self._classes = checked_classes(classes, labels)
            _add_points(self.points, points, labels.tolist())

    def wants(self, model_input: Any) -> bool:
        shape: Any = () if isinstance(model_input, Mapped) else getattr(model_input, "shape", ())
        is_real = hasattr(model_input, "dtype") and model_input.dtype.kind != "c"
        return len(shape) in (1, 2) and shape[-1] == 2 and is_real

    def add(self, step: int, points: Any, targets: Any) -> None:
        if points is not None:
            points = np.atleast_2d(points)
            self.dtype = points.dtype if points.dtype.kind == "f" else self.dtype
            _add_points(self.trained, points, _labels(targets, len(points)))
        if self.points and self._samples % self._stride == 0:
            self.add_last(step)
        self._samples += 1

    def add_last(self, step: int) -> None:
        """Keep the present state, whether or not it is its turn."""
        if not self.points:
            return
        state = [value_of(tensor).copy() for tensor in self.tensors]
        if (len(self.states) + 1) * sum(x.nbytes for x in state) > _MOST_BYTES:
            self.states, self._stride = dict(list(self.states.items())[::2]), 2 * self._stride
        self.states[step] = state

    @np.errstate(over="ignore")
    def class_numbers(self, outputs: int) -> dict[Any, Any] | None:
        """The numbers by which the model knows the given labels. None if they are those numbers."""
        if self._classes:
            return {label: number for number, label in enumerate(self._classes)}
        if self._given is None or not needs_classes(set(self._given[1].tolist()), outputs):
            return None
        points, labels = self._given
        # In float32, since the model may have got a rounded copy of the points.
        trained = np.array(list(self.trained), np.float32).tolist()
        target_at = dict(zip(map(tuple, trained), self.trained.values(), strict=True))
        targets = map(target_at.get, map(tuple, points.astype(np.float32).tolist()))
        pairs = Counter(x for x in zip(labels.tolist(), targets, strict=True) if x[1] is not None)
        # A point may occur twice, with different labels. So each label takes its commonest target.
        numbers = dict(pair for pair, _ in reversed(pairs.most_common()))
        return numbers if len(set(numbers.values())) == len(numbers) else {}


def _add_points(kept: _Points, points: Array, labels: list[Any]) -> None:
    # Not the first few, since a whole data set may be sorted by class.
    rows = spread(range(len(points)), max(_MOST_POINTS - len(kept), _LATER_POINTS))
    for row, (x, y) in zip(rows, points[rows].tolist(), strict=True):
        if abs(x + y) < np.inf and kept.get((x, y)) is None:
            kept[x, y] = labels[row]


def targets_in(nodes: list[Node], outputs: list[Output], model_input: Any) -> Any:
    """The operand that the loss's op declares as its targets. None unless there is just one."""
    if not outputs or len(outputs[0].arrays) > 1:  # The model ran twice, so whose are they?
        return None
    later = [node for node in nodes if node.order > outputs[-1].first_use]
    if any(built_in_name(node.op) == "index" and has_array(node.options) for node in later):
        return None  # The rows may no longer be in the order of the points.
    found = [
        operand
        for node in later
        if node.op is not None
        for operand, parent, role in zip(node.args, node.parents, node.op.roles, strict=False)
        if role in ("labels", "targets") and parent is None
    ]
    if len(found) != 1 or isinstance(found[0], Dropped):
        return None
    is_one_point = len(model_input.shape) == 1
    has_a_row_each = getattr(found[0], "shape", ())[:1] == model_input.shape[:1]
    return found[0] if is_one_point or has_a_row_each else None


def _labels(targets: Any, rows: int) -> list[Any]:
    if targets is not None:
        table = np.asarray(targets, float).reshape(rows, -1)
        if table.shape[1] == 1:
            return list(table[:, 0].tolist())
        if np.allclose(table.sum(axis=1), 1):
            return list(table.argmax(axis=1).tolist())
    return [None] * rows


@dataclass
class Column:
    """The first few neurons of a layer."""

    title: str
    units: int
    maps: Array  # (neurons, height, width), from −1 to 1.
    weights: Array | None  # (neurons, those of the column before), if the layers form a chain.

    @property
    def count(self) -> str:
        noun = counted(self.units, "feature" if self.title == "input" else "neuron")
        return noun if len(self.maps) == self.units else f"{len(self.maps)} of {noun}"

    def strengths(self, largest: float) -> Array:
        """The weights, from −1 to 1."""
        assert self.weights is not None
        return np.asarray(np.clip(np.nan_to_num(self.weights), -largest, largest) / largest)


@dataclass
class Frame:
    step: int
    picture: Array  # RGB, with the top row first.
    columns: list[Column]

    def largest_weight(self) -> float:
        weights = [x.weights[np.isfinite(x.weights)] for x in self.columns if x.weights is not None]
        return float(max((np.abs(each).max(initial=0) for each in weights), default=0)) or 1.0


class Replay:
    """Raises whatever the model raises on a grid of points."""

    def __init__(self, plane: Plane) -> None:
        self._plane, self.steps = plane, list(plane.states)
        self.points = np.array(spread(list(plane.points), _MOST_POINTS))
        self.axis_names = plane.axis_names
        self.lows, self.highs = limits_around(self.points)
        self._layers: dict[Any, Layer] = {x.weight: x for x in layers_of(plane.model)}
        with self._as_at(self.steps[-1]):
            outputs = as_numbers(value_of(self._run(self.points))).reshape(len(self.points), -1)
        count = outputs.shape[1]
        labels = [x if x == x else None for x in spread(list(plane.points.values()), _MOST_POINTS)]
        self._names: dict[Any, str] = {}  # By number.
        self.unmatched: list[Any] = []  # The given labels for which no number is known.
        if (numbers := plane.class_numbers(count)) is not None:
            self._names = {number: class_name(label) for label, number in numbers.items()}
            self.unmatched = [x for x in dict.fromkeys(labels) if x not in (None, *numbers)]
            labels = [numbers.get(label) for label in labels]
        self._labels, known = labels, sorted({x for x in labels if x is not None})

        self.classes: list[Any] = []  # It stays empty for a regression.
        self._picks_largest = count > 1 and set(known) <= set(range(count))
        if self._picks_largest:
            self.classes = list(range(count))
        elif count == 1 and len(known) == 2:
            self.classes, self._middle = known, usual_threshold(known, outputs)
            low, high = known
            self._reach = (high - low) / 2 if self._middle == (low + high) / 2 else 4.0
        else:
            values = np.nan_to_num(np.array(known if len(known) > 1 else outputs[:, 0], float))
            # Without labels, the outputs may be scores, whose sign is what counts.
            has_signs = len(known) < 2 and values.min() < 0 < values.max()
            self._middle = 0.0 if has_signs else float(values.max() / 2 + values.min() / 2)
            self._reach = float(np.abs(values - self._middle).max()) or 1.0

    def key(self) -> list[tuple[str, str]]:
        """Colours and their meanings."""
        if not self.classes:
            meanings = [f"{self._middle + sign * self._reach:.3g}" for sign in (-1, 1)]
        elif set(self._labels) == {None} and not self._names:
            meanings = [f"output {number} largest" for number in self.classes]
        else:
            meanings = [self._names.get(number, class_name(number)) for number in self.classes]
        key = [(SERIES[at % len(SERIES)], meaning) for at, meaning in enumerate(meanings)]
        return key + [(MUTED, "label unknown")] * (None in self._labels)

    def point_colours(self) -> list[str]:
        colours = {label: key[0] for label, key in zip(self.classes, self.key(), strict=False)}
        if colours:
            return [colours.get(label, MUTED) for label in self._labels]
        shades = signed_colours((np.array(self._labels, float) - self._middle) / self._reach)
        return ["#" + bytes(shade).hex() for shade in shades]

    @np.errstate(all="ignore")
    def frame(self, step: int) -> Frame:
        with self._as_at(step):
            outputs = value_of(self._run(self._grid(MAP_SIZE))).reshape(MAP_SIZE, MAP_SIZE, -1)
            with use_mode(recording=True):
                root = node_of(self._run(self._grid(NEURON_SIZE)))
            nodes = ancestry(root) if root else []
            found = outputs_in(nodes, lambda node: self._layers.get(owner_of(node)))
            return Frame(step, self._picture(outputs.astype(float)), _columns(found))

    def _picture(self, outputs: Array) -> Array:
        """The surer the model, the stronger the colour."""
        if not self._picks_largest:
            signed = (outputs[..., 0] - self._middle) / self._reach
            if not self.classes:
                return signed_colours(0.75 * np.clip(signed, -1, 1))
            chosen, sureness = (signed > 0).astype(int), np.minimum(np.abs(signed), 1)
        else:
            ranked = np.sort(outputs, axis=-1)
            are_shares = (outputs >= 0).all() and np.allclose(outputs.sum(axis=-1), 1, atol=1e-3)
            lead = ranked[..., -1] - ranked[..., -2]
            chosen, sureness = outputs.argmax(axis=-1), lead if are_shares else np.tanh(lead / 2)
        colours = np.array([rgb(colour) for colour, _ in self.key()])
        return _tinted(colours[chosen], 0.12 + 0.4 * sureness)

    def _grid(self, size: int) -> Array:
        shares = (np.arange(size) + 0.5) / size
        across, down = self.lows[0] + shares * (self.highs - self.lows)[0], shares[::-1]
        grid = np.meshgrid(across, self.lows[1] + down * (self.highs - self.lows)[1])
        return np.stack([axis.ravel() for axis in grid], axis=1)

    def _run(self, points: Array) -> Tensor:
        model = self._plane.model
        first = leaves(model(given_to(model, Tensor(points, dtype=self._plane.dtype))))[0]
        if not isinstance(first, Tensor) or first.shape[:1] != (len(points),):
            shape = np.shape(value_of(first))
            raise ValueError(f"for {len(points)} points, the model gave shape {shape}.")
        return first

    @contextlib.contextmanager
    def _as_at(self, step: int) -> Iterator[None]:
        plane = self._plane
        mode = use_mode(recording=False, warns=False, observers=(), watchers=())
        with Rehearsal(plane.model, plane.tensors), mode, np.errstate(all="ignore"):
            method_of(plane.model, "eval")()
            for tensor, array in zip(plane.tensors, plane.states[step], strict=True):
                set_contents(tensor, Contents(array.copy(), node_of(tensor)))
            yield


def _columns(outputs: list[Output]) -> list[Column]:
    """The inputs, then each layer. A norm is shown as part of the layer before it."""
    ramp = np.linspace(-1, 1, NEURON_SIZE)
    columns = [Column("input", 2, np.stack(np.meshgrid(ramp, ramp[::-1])), None)]
    for output in outputs:
        values = by_unit(output) if output.arrays else np.empty((0, 0))
        if np.iscomplexobj(values):  # It has no colour, and a gap would join the wrong layers.
            break
        if len(values) != NEURON_SIZE**2:
            continue
        units, matrix = values.shape[1], value_of(output.layer.weight)
        maps = values[:, :MOST_NEURONS].T.reshape(-1, NEURON_SIZE, NEURON_SIZE).astype(float)
        if output.activation == "sigmoid":
            maps = 2 * maps - 1
        elif output.activation != "tanh":  # It has no range of its own.
            sizes = np.array([root_mean_square(each) or 1.0 for each in maps])
            maps = np.tanh(maps / sizes[:, None, None])
        title, weights = f"layer {output.layer.name}", None
        if matrix.ndim == 1 and len(columns) > 1 and columns[-1].units == units:
            before = columns.pop()
            title, weights = before.title, before.weights
        else:
            matrix = matrix if output.layer.type_name == "Linear" else matrix.T  # As in x @ w.
            if matrix.shape == (units, columns[-1].units):
                weights = matrix[:MOST_NEURONS, :MOST_NEURONS].astype(float)
        title = f"{title}, {output.activation}" if output.activation else title
        columns.append(Column(title, units, maps, weights))
    if len(columns) > MOST_COLUMNS + 1:
        first, *rest = columns[-MOST_COLUMNS // 2 :]
        first = replace(first, title=f"… {first.title}", weights=None)
        columns[MOST_COLUMNS // 2 + 1 :] = [first, *rest]
    return columns


def signed_colours(values: Array) -> Array:
    """The sign's colour as RGB, from white at 0 to full strength at ±1."""
    return _tinted(np.where(values[..., None] > 0, rgb(POSITIVE), rgb(NEGATIVE)), np.abs(values))


def _tinted(colours: Array, strength: Array) -> Array:
    """Grey where the strength is NaN. Few shades make a small file."""
    is_lost = np.isnan(strength)[..., None]
    share = np.round(np.minimum(np.nan_to_num(strength), 1) * 32)[..., None] / 32
    return np.where(is_lost, rgb(MUTED), 255 - (255 - colours) * share).astype(np.uint8)
