"""Finding the op, and the line of the user's code, where a NaN or an infinity began."""

import contextlib
import itertools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .core.backward import Piece, Saved, propagate
from .core.conversion import Array, value_of
from .core.masks import Masks
from .core.mode import Observer, Options, Run, use_mode
from .core.node import Node
from .core.primitive import Primitive
from .core.tensor import Tensor
from .ops.callers import users_line
from .ops.modes import listening, observing
from .ops.reach import reach_of_selection
from .ops.slots import node_of

_NAN, _INFINITY = "a NaN", "an infinity"


class AnomalyError(FloatingPointError, RuntimeError):
    """A NaN, or an infinity if that counts, has come up under `detect_anomaly`."""


class _Origin(NamedTuple):
    serial: int  # Origins are numbered as they come.
    message: str
    is_made: bool = True  # If not, it was given, as the −∞ of a mask is.


_Origins = dict[str, _Origin]
"""Where an array's NaNs began, and where its infinities did, if it has any."""


def _faults(value: Any) -> list[str]:
    value = value_of(value.values if type(value) is Piece else value)
    if not isinstance(value, float | complex | np.ndarray | np.inexact):
        return []
    tests = ((_NAN, value != value), (_INFINITY, abs(value) == np.inf))
    return [fault for fault, found in tests if np.any(found)]


class _Detector(Observer):
    """Follows each NaN and infinity from op to op. One that `where` or an index drops is fine."""

    def __init__(self, infinite: bool) -> None:
        self.counted = (_NAN, _INFINITY) if infinite else (_NAN,)
        self.lines: weakref.WeakKeyDictionary[Node, str] = weakref.WeakKeyDictionary()
        # Where the faults began: those in a node's value, and those in all that its rules read.
        self.in_value: weakref.WeakKeyDictionary[Node, _Origins] = weakref.WeakKeyDictionary()
        self.in_saved: weakref.WeakKeyDictionary[Node, _Origins] = weakref.WeakKeyDictionary()
        self.arrays: dict[int, tuple[weakref.ref[Array], int, _Origins]] = {}  # By id.
        self.serials = itertools.count()
        self.unused: dict[int, _Origin] = {}  # Of faulty arrays that no op has read yet.
        self.hidden: list[_Origin] = []  # Infinities that arithmetic has made finite again.
        self.in_backward = False

    def forward(self, op: Primitive, run: Run, args: Sequence[Any], options: Options) -> Any:
        # Our error says more than NumPy's warning.
        with np.errstate(**{"all" if _INFINITY in self.counted else "invalid": "ignore"}):  # type: ignore[arg-type]
            return run(*args, **options)

    def rule(self, node: Node, run: Run, args: Sequence[Any], options: Options, at: int) -> Any:
        self.in_backward = True  # Until the pass ends, in `propagated` or in an error.
        try:
            return run(*args, **options)
        except BaseException:
            self.in_backward = False
            raise

    def computed(
        self, op: Primitive, inputs: Sequence[Any], options: dict[str, Any], result: Tensor
    ) -> None:
        line = users_line()
        if (node := node_of(result)) is not None:
            self.lines[node] = line
        if self.in_backward:
            return
        inherited = _oldest([self._read(value_of(x)) for x in inputs])
        origins = {}
        for fault in _faults(result):
            given = [position for position, x in enumerate(inputs) if fault in _faults(x)]
            cause = f"got {fault} in input {given[0]}" if given else f"made {fault}"
            message = f"{op.name} {cause} in the forward pass, at\n  {line}"
            origins[fault] = inherited.get(fault) or self._new(fault, message, inherited, not given)
        drops = op.reach is reach_of_selection or op.name in ("where", "index", "assign")
        lost = inherited.get(_INFINITY)
        if lost and lost.is_made and _INFINITY in self.counted and not (origins or drops):
            self.hidden.append(lost)
        if origins:
            serial = next(self.serials)
            self.arrays[id(value_of(result))] = (weakref.ref(value_of(result)), serial, origins)
            if report := self._report(origins):
                self.unused[serial] = report
        if node is not None and (origins or inherited):
            self.in_value[node], self.in_saved[node] = origins, _oldest([inherited, origins])

    def _new(self, fault: str, message: str, inherited: _Origins, is_made: bool = True) -> _Origin:
        """A NaN that is made of an infinity is blamed on the op that made that."""
        if is_made and fault == _NAN and (earlier := inherited.get(_INFINITY)):
            return _Origin(earlier.serial, f"{earlier.message}\nFrom that, {message}")
        return _Origin(next(self.serials), message, is_made)

    def _read(self, array: Any) -> _Origins:
        entry = self.arrays.get(id(array))
        if entry is None or entry[0]() is not array:
            return {}
        self.unused.pop(entry[1], None)
        return entry[2]

    def _report(self, origins: _Origins) -> _Origin | None:
        return next((origins[fault] for fault in self.counted if fault in origins), None)

    def propagated(
        self, root: Node, seed: Any, grads: dict[Node, Any], targets: Sequence[Node], met_nan: bool
    ) -> None:
        self.in_backward = False
        report = self._report(self.in_value.get(root, {})) or min(self.hidden, default=None)
        spoiled = [x for x in targets if set(self.counted) & set(_faults(grads.get(x)))]
        if report is None and spoiled:
            report = self._report(self._trace_gradients(root, seed, grads, spoiled[0]))
        if report is not None:
            self.unused.clear()
            self.hidden.clear()
            raise AnomalyError(report.message)

    def _trace_gradients(
        self, root: Node, seed: Any, grads: dict[Node, Any], target: Node
    ) -> _Origins:
        """Run the backward pass again, noting where each fault of each gradient came from."""
        here, masks = users_line(), Masks(root, seed, grads)
        shares: dict[Node, _Origins] = {root: {}}  # Of the shares that a node has received.
        for fault in _faults(seed):
            shares[root][fault] = self._new(fault, f"the given grad has {fault}, at\n  {here}", {})

        def of_gradient(node: Node, grad: Any) -> _Origins:
            known, origins = shares.get(node, {}), {}
            for fault in _faults(grad):
                what = "a sum of +inf and -inf" if fault == _NAN else "a sum of gradients"
                message = f"{what} made {fault} in the backward pass, at\n  {here}"
                origins[fault] = known.get(fault) or self._new(fault, message, known)
            return origins

        def noting_faults(node: Node, position: int, grad: Any, saved: Saved) -> Any:
            share = masks.call_rule(node, position, grad, saved)
            parent = node.parents[position]
            assert node.op is not None and parent is not None
            for fault in _faults(share):
                inherited = self.in_saved.get(node, {}) | of_gradient(node, grad)
                line = self.lines.get(node, "a line outside detect_anomaly()")
                message = (
                    f"the rule for input {position} of {node.op.name} made {fault} in the backward "
                    f"pass. The op ran at\n  {line}"
                )
                origin = inherited.get(fault) or self._new(fault, message, inherited)
                shares.setdefault(parent, {}).setdefault(fault, origin)
            return share

        with use_mode(observers=()):
            propagate(root, seed, noting_faults, within=set(grads))
        return of_gradient(target, grads[target])


def _oldest(several: list[_Origins]) -> _Origins:
    oldest: _Origins = {}
    for origins in several:
        for fault, origin in origins.items():
            oldest[fault] = min(origin, oldest.get(fault, origin))
    return oldest


@contextlib.contextmanager
def detect_anomaly(*, infinite: bool = False) -> Iterator[None]:
    """Raise `AnomalyError` for the first NaN that reaches a result or a gradient.

    The error names the op that made the NaN and the line that called it, and first the op that
    overflowed, if the NaN came from an infinity. It is raised by the backward pass, before any
    `.grad` changes, or else on leaving the block. Works as a decorator.

    With `infinite`, an infinity counts too, even if later arithmetic hides it. One that was given,
    such as the −∞ of an attention mask, counts only if it reaches a result or a gradient.
    """
    outer = listening(_Detector)
    detector = _Detector(infinite)
    try:
        with observing(detector):
            yield
    except AnomalyError:  # The blocks around this one must not report the same fault again.
        for each in outer:
            each.in_backward = False
            each.unused.clear()
            each.hidden.clear()
        raise
    if reports := [*detector.unused.values(), *detector.hidden]:
        raise AnomalyError(min(reports).message)
