"""The explorer in a notebook. The page sends requests, and gets a view back for each."""

import itertools
import json
import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import anywidget
import numpy as np
import traitlets

from ...ops.arguments import as_count
from ..numbers import counted
from ..page.document import asset, inline, picture_page, svg_element
from ..rendering import size_of
from .function import Function, Point, Run, as_input

_PIXELS = 1000  # The usual width of a notebook.


class Explorer(anywidget.AnyWidget):
    """What `viz.explore` returns. Code can do all that its controls do."""

    _esm = asset("widget.js")
    _frame = traitlets.Unicode().tag(sync=True)
    _view = traitlets.Unicode().tag(sync=True)

    def __init__(self, function: Function) -> None:
        run = function.run(function.start)  # If that fails, there is no widget.
        page = picture_page(run.svg, "Explorer", run.lesson, "explore")
        width, height = size_of(run.svg)
        rows = sum(x.size / (x.shape[-1] if x.ndim else 3) for x in function.start.values())
        pixels = min(max(height * min(_PIXELS / width, 1.5), 360), 680) + 80 + 30 * min(rows, 7)
        super().__init__(_frame=inline(page, "Explorer", round(pixels)))
        self._function, self._point, self._descents = function, function.start, 0
        self._rate, self._trained = 0.1, function.parameters or list(function.start)
        self._view_numbers = itertools.count()
        self._show(run)
        self.on_msg(self._answer)

    @property
    def rate(self) -> float:
        """The learning rate."""
        return self._rate

    @rate.setter
    def rate(self, rate: float) -> None:
        if not (isinstance(rate, numbers.Real) and 0 < rate < math.inf):
            raise ValueError(f"rate must be a positive number, not {rate!r}.")
        self._rate = float(rate)
        self._go_to(self._point, self._descents)

    @property
    def trained(self) -> tuple[str, ...]:
        """The names of the inputs that descent changes."""
        return tuple(self._trained)

    @trained.setter
    def trained(self, names: str | Iterable[str]) -> None:
        names = [names] if isinstance(names, str) else list(names)
        self._check_names(names)
        self._trained = names
        self._go_to(self._point, self._descents)

    @property
    def values(self) -> dict[str, Any]:
        """A copy of the inputs as they are now. Assign a dict to change some of them."""
        return {name: x.copy() if x.ndim else x.item() for name, x in self._point.items()}

    @values.setter
    def values(self, changes: Mapping[str, Any]) -> None:
        self._check_names(changes)
        arrays = {name: as_input(name, value) for name, value in changes.items()}
        for name, array in arrays.items():
            if array.shape != (shape := self._point[name].shape):
                raise ValueError(f"{name} must keep its shape, {shape}, but got {array.shape}.")
        self._go_to(self._point | arrays, 0)

    def descend(self, steps: int = 1) -> None:
        """Take steps of gradient descent, at `rate`, on the inputs in `trained`."""
        point = self._point
        for _ in range(as_count("steps", steps, 0)):
            point = self._function.descended(point, self._trained, self._rate)
        self._go_to(point, self._descents + steps)

    def _check_names(self, names: Iterable[str]) -> None:
        if unknown := [name for name in names if name not in self._point]:
            raise ValueError(f"{unknown[0]!r} is not among the inputs, {[*self._point]}.")

    def _go_to(self, point: Point, descents: int) -> None:
        run = self._function.run(point)
        self._point, self._descents = point, descents
        self._show(run)

    def _answer(self, _widget: object, request: dict[str, Any], _buffers: object) -> None:
        """Every request gets a view, since the page sends no other until then."""
        self._rate, self._trained = request["rate"], request["trained"]
        start = self._function.start if request["resets"] else self._point
        self._point = {name: array.copy() for name, array in start.items()}
        for name, index, value in request["edits"]:
            most = float(np.finfo(self._point[name].dtype).max)
            self._point[name].flat[index] = min(max(value, -most), most)
        self._descents *= not (request["resets"] or request["edits"])
        try:
            self.descend(request["descents"])
        except Exception as error:  # `f` may fail at this point and work at the next.
            self._show(None, f"{type(error).__name__}: {error}")

    def _show(self, run: Run | None, failure: str = "") -> None:
        view = {
            "number": next(self._view_numbers),  # An equal view would not be sent.
            "inputs": [self._control(name) for name in self._point],
            "rate": self.rate,
            "status": failure,
        }
        if run is not None:
            after = f", after {counted(self._descents, 'step')}" * bool(self._descents)
            view |= {
                "picture": svg_element(run.svg),
                "lesson": run.lesson,
                "status": run.result + after,
            }
            self._svg = run.svg.decode()
        self._view = json.dumps(view, separators=(",", ":"))

    def _control(self, name: str) -> dict[str, Any]:
        array = self._point[name]
        return {
            "name": name,
            "elements": array.ravel().tolist(),
            "columns": array.shape[-1] if array.ndim else 1,
            "is_scalar": array.ndim == 0,
            "is_trained": name in self.trained,
        }

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """With the picture too, for a viewer that runs no widgets."""
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        return data | {"image/svg+xml": self._svg}, metadata
