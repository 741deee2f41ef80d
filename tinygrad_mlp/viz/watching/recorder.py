"""Following a model's steps: counting all of them, and sampling fewer and fewer."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import nn
from ...core.conversion import Array, value_of
from ...core.mode import Observer, Options, Run, current_mode
from ...core.node import Node, ancestry
from ...core.tensor import Tensor
from ...ops.kinds import size_of
from ...ops.pairs import as_pairs
from ...ops.slots import owner_of, stored_grad
from ...ops.trees import leaves
from ..numbers import root_mean_square
from .findings import NanSearch
from .layers import Layer, Output, by_unit, layers_of, outputs_in
from .plane import Plane, targets_in
from .samples import EVEN_STEPS, Distribution, Reading, Record, Track

DEAD_AFTER = 128
"""A ReLU unit counts as dead once it has given 0 for this many sampled rows on end."""
SATURATED_ON = 0.7
"""A unit counts as saturated if its slope is under 6% of the steepest for this share of rows."""
_FLAT = {"tanh": (0.0, 0.97), "sigmoid": (0.5, 0.485)}  # Beyond this far from the middle.
_PATIENCE = 64  # How many steps a sample waits for an update, as gradients may be accumulated.
_HEAVY = 200_000  # Samples of more numbers than this are three times as far apart.
_JUMP = 10  # A loss this many times the largest so far is worth a sample out of turn.


class Pass(NamedTuple):
    """The arrays of one step. `Recorder.read` only gathers them."""

    loss: Any
    gradients: list[Any]  # For each of the model's parameters, or None.
    outputs: list[Output]
    points: Any  # The model's input, if it is in the plane.
    targets: Any  # Those of the points, if they are known.


class Recorder(Observer):
    """A `StepWatcher`. It holds two copies of the weights: the first, and the latest sample's."""

    def __init__(self, model: nn.Module, plane: Plane) -> None:
        self.model, self.plane, self.countdown = model, plane, 0
        self._names: dict[Tensor, str] = {p: name for name, p in model.named_parameters()}
        self._tracks = {layer: Track(layer) for layer in layers_of(model)}
        self._layers: dict[Tensor | None, Layer] = {x.weight: x for x in self._tracks}
        self._first = self._weights()
        self._unmoved: dict[Tensor, float | None] = dict.fromkeys(self._names)
        self._trainable: set[Tensor] = set()
        self._silent_rows: dict[Layer, Array] = {}  # For each ReLU unit.
        self._order: dict[Layer, None] = {}
        self._pending: dict[Tensor, Array] | None = None  # A sample's weights, until their update.
        self._input: Any = None
        self._steps = self._next_sample = 0
        self._loss_total, self._loss_count, self._loss_limit = 0.0, 0, 0.0
        self._record = Record(type(model).__name__, [])

    # Every step comes through these, so they do as little as they can.

    def module(self, module: Any, run: Run, args: Sequence[Any], options: Options) -> Any:
        if module is self.model and current_mode().recording:
            self._input = args[0] if len(args) == 1 else None
        return run(*args, **options)

    def propagated(self, root: Node, seed: Any, grads: Any, targets: Any, met_nan: bool) -> None:
        loss = root.value
        if type(loss) is not np.ndarray or not self._is_step(grads):
            return
        loss = loss.item() if _is_a_loss(root) else None
        if met_nan or not math.isfinite(loss or 0):
            self.check(root, grads, lambda array: array)
        if self.countdown <= 0:
            if self._steps and not self._record.clears:
                self._record.clears = self._finds_one_cleared(grads)
            if self.wants_sample():
                self.sample(self.read(root, grads, value_of(self._input)))
        self.count(1, loss)

    def count(self, steps: int, total_loss: Any) -> None:
        self._steps += steps
        self.countdown -= steps
        if total_loss is not None:
            total_loss = total_loss if type(total_loss) is float else total_loss.item()
            self._loss_total += total_loss
            self._loss_count += steps
            if total_loss > self._loss_limit * steps:
                self._loss_limit = _JUMP * abs(total_loss / steps)
                self.countdown = self._next_sample = 0

    def _is_step(self, grads: dict[Node, Any]) -> bool:
        for node in grads:  # noqa: SIM110  A generator would take twice as long.
            if node.owner is not None and node.owner() in self._names:
                return True
        return False

    # The rest runs at samples only.

    def _finds_one_cleared(self, grads: dict[Node, Any]) -> bool:
        """One is enough: those that no optimiser holds, or another model's, may never be."""
        for node, grad in grads.items():
            if node.op is None and (owner := owner_of(node)) in self._names:
                stored = stored_grad(owner)
                if stored is None or (not stored.any() and np.any(value_of(grad))):
                    return True
        return False

    def read(self, root: Node, grads: dict[Node, Any], model_input: Any) -> Pass | None:
        if not self._is_step(grads):
            return None
        nodes = ancestry(root)
        outputs = outputs_in(nodes, lambda node: self._layers.get(owner_of(node)))
        found = {owner_of(node): grads[node] for node in nodes if not node.op and node in grads}
        gradients = [value_of(found.get(parameter)) for parameter in self._names]
        points = targets = None
        if self.plane.wants(model_input):
            points, targets = model_input, targets_in(nodes, outputs, model_input)
        return Pass(root.value if _is_a_loss(root) else None, gradients, outputs, points, targets)

    def check(self, root: Node, grads: dict[Node, Any], real: Callable[[Any], Any]) -> None:
        if self._record.not_finite is None:
            search = NanSearch(self._names, self._record.title, self._steps + 1)
            self._record.not_finite = search.in_pass(root, grads, real)

    def wants_sample(self) -> bool:
        if self._pending is not None:
            if not self._note_update() and self._steps < self._record.sampled[-1] + _PATIENCE:
                return False
            self._pending = None
        self.countdown = self._next_sample - self._steps - 1
        return self.countdown <= 0

    @np.errstate(all="ignore")
    def sample(self, arrays: Any) -> None:
        step, record = self._steps + 1, self._record
        if self._pending is not None:  # A compiled step was sampled, and then traced anew.
            return
        self._pending = self._weights()
        work = sum(np.size(x) for x in leaves([arrays.gradients, arrays.outputs]))
        self._next_sample = step + 1 + (3 * step if work > _HEAVY else step) // EVEN_STEPS
        self._note_mean_loss()
        self._loss_total, self._loss_count = 0.0, 0
        record.sampled.append(step)
        if arrays.loss is not None:  # It stays if the steps do not report their losses.
            record.losses[step] = np.asarray(arrays.loss).item()
        gradients = dict(zip(self._names, arrays.gradients, strict=True))
        self._note_unmoved(gradients)
        for layer, track in self._tracks.items():
            size = root_mean_square(value_of(layer.weight))
            distance = _change(layer.weight, self._first) / size if size else math.nan
            reading = Reading(Distribution.of(value_of(layer.weight)), size, distance)
            if (grad := gradients[layer.weight]) is not None:
                grad = np.asarray(grad)
                reading.gradients = Distribution.of(grad, of_magnitudes=True)
                reading.gradient_rms = root_mean_square(grad)
            track.readings.append(reading)
        for output in arrays.outputs:
            self._order.setdefault(output.layer)
            self._note_output(output, self._tracks[output.layer])
        self.plane.add(step, arrays.points, arrays.targets)

    def _weights(self) -> dict[Tensor, Array]:
        return {parameter: value_of(parameter).copy("K") for parameter in self._names}

    def _note_mean_loss(self) -> None:
        if self._loss_count and self._record.sampled:
            self._record.losses[self._record.sampled[-1]] = self._loss_total / self._loss_count

    def _note_output(self, output: Output, track: Track) -> None:
        track.activation, track.is_last = output.activation, output.is_last
        if not output.arrays or not (values := by_unit(output)).size:
            return
        reading, (rows, track.units) = track.readings[-1], values.shape
        reading.activations = Distribution.of(values)
        reading.activation_rms = root_mean_square(values)
        track.rows += rows
        if output.activation == "relu":
            silent = self._silent_rows.get(output.layer)
            if silent is None or len(silent) != track.units:
                silent, track.rows = np.zeros(track.units, int), rows
            silent = self._silent_rows[output.layer] = (silent + rows) * ~values.any(axis=0)
            reading.dead = np.count_nonzero(silent >= min(track.rows, DEAD_AFTER)) / track.units
        elif output.activation in _FLAT and values.dtype.kind != "c":
            middle, reach = _FLAT[output.activation]
            flat_rows = (np.abs(values - middle) > reach).sum(axis=0)
            reading.saturated = np.count_nonzero(flat_rows >= SATURATED_ON * rows) / track.units

    def _note_unmoved(self, gradients: dict[Tensor, Any]) -> None:
        self._trainable.update(p for p in self._names if p.requires_grad)
        for parameter, largest in list(self._unmoved.items()):
            if not np.array_equal(value_of(parameter), self._first[parameter]):
                del self._unmoved[parameter]
            elif (grad := gradients.get(parameter)) is not None:
                self._unmoved[parameter] = max(largest or 0.0, root_mean_square(np.asarray(grad)))

    @np.errstate(all="ignore")
    def _note_update(self) -> bool:
        """Give the pending sample its update ratios. Returns whether any parameter has changed."""
        assert self._pending is not None
        before, has_changed = self._pending, False
        for layer, track in self._tracks.items():
            reading, change = track.readings[-1], _change(layer.weight, before)
            reading.update_ratio = change / reading.weight_rms if reading.weight_rms else math.nan
            has_changed = has_changed or change != 0
        return has_changed or any(_change(parameter, before) != 0 for parameter in before)

    @np.errstate(all="ignore")
    def record(self) -> Record:
        """The run up to now."""
        record = self._record
        if self._pending is not None and self._note_update():
            self._pending = None
        self._note_mean_loss()
        self._note_unmoved({})
        record.steps, record.trainable = self._steps, len(self._trainable)
        record.tracks = [self._tracks[layer] for layer in {**self._order, **self._tracks}]
        for layer, track in self._tracks.items():
            track.has_equal_units = _has_equal_units(value_of(layer.weight), track.units)
        record.unmoved = {
            self._names[parameter]: largest
            for parameter, largest in self._unmoved.items()
            if parameter in self._trainable and size_of(parameter)
        }
        return record

    def finish(self) -> Record:
        """The whole run. Compiled functions still refer to the recorder, so it empties itself."""
        record = self.record()
        if record.steps:
            self.plane.add_last(record.steps)
            # No pass shows the last update, nor the inside of a compiled step that hides its loss.
            lost = [step for step, loss in record.losses.items() if not math.isfinite(loss)]
            search = NanSearch(self._names, record.title, min(lost, default=record.steps))
            record.not_finite = record.not_finite or search.in_parameters()
        vars(self).clear()
        return record


def _is_a_loss(root: Node) -> bool:
    """Any other result has had `backward` called with a gradient of its own."""
    return root.size == 1 and root.dtype.kind != "c"


def _has_equal_units(weight: Array, units: int) -> bool:
    axes = [axis for axis, size in enumerate(weight.shape[:2]) if size == units > 1]
    if weight.ndim < 2 or not axes:
        return False
    return bool(np.ptp(as_pairs(weight), axis=axes[0]).max() < 1e-4 * root_mean_square(weight))


def _change(parameter: Tensor, before: dict[Tensor, Array]) -> float:
    now, then = value_of(parameter), before[parameter]
    return root_mean_square(now - then) if now.shape == then.shape else math.nan
