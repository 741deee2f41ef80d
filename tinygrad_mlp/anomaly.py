"""Finding the op, and the line of the user's code, where a NaN began."""

import collections
import contextlib
import itertools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .core.backward import Saved, careful_rule, propagate
from .core.mode import observing, use_mode
from .core.node import Node
from .core.primitive import Primitive
from .core.tensor import Tensor
from .ops.slots import node_of
from .support.aliases import Array
from .support.inputs.conversion import value_of
from .support.observers import Observer, Options, Run
from .support.rules.pieces import Piece
from .support.usage import users_line

Origin = tuple[int, str]
"""When a NaN was made, as a serial number, and the message that says where."""


class AnomalyError(FloatingPointError, RuntimeError):
    """A NaN reached a result or a gradient under `detect_anomaly`."""


def _has_nan(value: Any) -> bool:
    value = value_of(value.values if type(value) is Piece else value)
    return isinstance(value, float | np.ndarray | np.floating) and bool(np.any(value != value))


class _Detector(Observer):
    """Follows each NaN from op to op. One that `where` or an index discards is no anomaly."""

    def __init__(self) -> None:
        self.lines: weakref.WeakKeyDictionary[Node, str] = weakref.WeakKeyDictionary()
        self.node_reports: weakref.WeakKeyDictionary[Node, str] = weakref.WeakKeyDictionary()
        self.origins: dict[int, tuple[weakref.ref[Array], int, Origin]] = {}  # By id of the array.
        self.serials = itertools.count()
        self.unused: dict[int, Origin] = {}  # Of arrays with a NaN that no op has read.
        self.in_backward = False

    def forward(self, op: Primitive, run: Run, args: Sequence[Any], options: Options) -> Any:
        with np.errstate(invalid="ignore"):  # NumPy's warning would only say less.
            return run(*args, **options)

    def rule(self, node: Node, position: int, run: Run, args: Sequence[Any]) -> Any:
        self.in_backward = True  # Until the pass ends, in `propagated` or in an error.
        try:
            return run(*args, **node.options)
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
        inherited = [self._read(value_of(x)) for x in inputs]
        if not _has_nan(result):
            return
        serial = next(self.serials)
        origin = min(filter(None, inherited), default=None)
        if origin is None:
            given = [position for position, x in enumerate(inputs) if _has_nan(x)]
            cause = f"got a NaN in input {given[0]}" if given else "made a NaN"
            origin = (serial, f"{op.name} {cause} in the forward pass, at\n  {line}")
        self.origins[id(result.data)] = (weakref.ref(result.data), serial, origin)
        self.unused[serial] = origin
        if node is not None:
            self.node_reports[node] = origin[1]

    def _read(self, array: Any) -> Origin | None:
        entry = self.origins.get(id(array))
        if entry is None or entry[0]() is not array:
            return None
        self.unused.pop(entry[1], None)
        return entry[2]

    def propagated(
        self, root: Node, seed: Any, grads: dict[Node, Any], targets: Sequence[Node]
    ) -> None:
        try:
            report = self.node_reports.get(root)
            spoiled = [node for node in targets if _has_nan(grads.get(node))]
            if report is None and spoiled:
                report = self._trace_gradients(root, seed, grads)[spoiled[0]]
        finally:
            self.in_backward = False
        if report is not None:
            self.unused.clear()
            raise AnomalyError(report)

    def _trace_gradients(self, root: Node, seed: Any, within: dict[Node, Any]) -> dict[Node, str]:
        """Run the backward pass again, noting for each node where its NaN came from."""
        reports = collections.defaultdict[Node, str](
            lambda: f"a sum of +inf and -inf made a NaN in the backward pass, at\n  {users_line()}"
        )
        if _has_nan(seed):
            reports[root] = f"the given grad has a NaN, at\n  {users_line()}"

        def noting_nans(node: Node, position: int, grad: Any, saved: Saved) -> Any:
            share = careful_rule(node, position, grad, saved)
            parent = node.parents[position]
            assert node.op is not None and parent is not None
            if _has_nan(share):
                line = self.lines.get(node, "a line outside detect_anomaly()")
                own = (
                    f"the rule for input {position} of {node.op.name} made a NaN in the backward "
                    f"pass. The op ran at\n  {line}"
                )
                report = reports[node] if _has_nan(grad) else self.node_reports.get(node, own)
                reports.setdefault(parent, report)
            return share

        with use_mode(observer=None):
            propagate(root, seed, noting_nans, within=set(within))
        return reports


@contextlib.contextmanager
def detect_anomaly() -> Iterator[None]:
    """Raise `AnomalyError` for the first NaN that reaches a result or a gradient.

    The error names the op that made the NaN and the line that called it. It is raised by the
    backward pass, before any `.grad` changes, or else on leaving the block. Works as a decorator.
    """
    detector = _Detector()
    with observing(detector):
        yield
    if detector.unused:
        raise AnomalyError(min(detector.unused.values())[1])
