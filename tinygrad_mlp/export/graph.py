"""An ONNX graph as it is built, node by node, and the error for what it cannot hold."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.conversion import Array
from ..core.mode import context_variable
from ..ops.callers import users_line

OPSET, IR_VERSION = 18, 8
INT, BOOL = np.dtype(np.int64), np.dtype(bool)
MOST_BYTES = 2**31 - 1  # Protocol Buffers, which ONNX files are, can hold no more.


class ExportError(RuntimeError):
    """A model does something that an ONNX file could not repeat. No file has been written."""


def refusal(what: str, remedy: str) -> ExportError:
    """An error to raise, which names the running line of the model."""
    error = ExportError(f"tg.export_onnx cannot export {what}, at\n  {users_line()}\n{remedy}")
    graph().errors.append(error)
    return error


class Wire(NamedTuple):
    """A tensor of the graph."""

    name: str
    dtype: np.dtype[Any]


class Node(NamedTuple):
    kind: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


def element_type(dtype: np.dtype[Any]) -> int:
    from onnx.helper import np_dtype_to_tensor_dtype

    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise refusal(f"an array of {dtype}", "Keep to real numbers.")
    return int(np_dtype_to_tensor_dtype(dtype))


def check_size(nbytes: int) -> None:
    if nbytes > MOST_BYTES:
        raise ExportError(
            f"tg.export_onnx cannot export a model of {nbytes / 2**30:.2f} GB or more: an ONNX "
            "file holds less than 2 GB. Export its parts as files of their own or, if it is "
            "float64, pass float32 examples."
        )


def _place(array: Array) -> Any:
    return array.ctypes.data, array.shape, array.strides, array.dtype


class Graph:
    """`weights` are the model's arrays by name. They do not change, so they need no copies."""

    def __init__(self, weights: dict[str, Array]) -> None:
        self.nodes: list[Node] = []
        self.constants: dict[str, Array] = {}
        self.errors: list[Exception] = []  # They fail the export even if the model catches them.
        self.tied_sizes: list[set[Wire]] = []  # First axes that the model needs to be equal.
        self.fillings: dict[Wire, Any] = {}  # See `indexing._with_block`.
        self._weights = {_place(array): (name, array) for name, array in weights.items()}
        self._names: set[str] = set()
        self._counter = itertools.count()
        self._known: dict[Any, Wire] = {}  # So that nothing is written twice.

    def new_name(self, wish: str) -> str:
        name = wish
        while name in self._names:
            name = f"{wish}_{next(self._counter)}"
        self._names.add(name)
        return name

    def op(
        self, kind: str, *inputs: Wire, dtype: Any = None, name: str = "", **attributes: Any
    ) -> Wire:
        """The result has the first input's dtype, unless one is given."""
        key = (kind, inputs, repr(attributes))
        if key not in self._known:
            # Of TopK's values and positions, only the positions are of use.
            outputs = [self.new_name(name or kind.lower()) for _ in range(1 + (kind == "TopK"))]
            self.nodes.append(Node(kind, [each.name for each in inputs], outputs, attributes))
            self._known[key] = Wire(outputs[-1], np.dtype(dtype or inputs[0].dtype))
        return self._known[key]

    def constant(self, value: Any, dtype: Any = None) -> Wire:
        """A weight is stored once, under its name, even if the model also uses its transpose."""
        array = np.asarray(value, dtype)
        element_type(array.dtype)
        if _place(array) in self._weights:
            return self._stored(_place(array), *self._weights[_place(array)])
        if _place(array.T) in self._weights:
            return self.op("Transpose", self.constant(array.T))
        content = array.tobytes()
        copy = np.frombuffer(content, array.dtype).reshape(array.shape)
        return self._stored((content, array.shape, array.dtype), "constant", copy)

    def _stored(self, key: Any, name: str, array: Array) -> Wire:
        if key not in self._known:
            self._known[key] = Wire(self.new_name(name), array.dtype)
            self.constants[self._known[key].name] = array
        return self._known[key]

    def cast(self, wire: Wire, dtype: Any) -> Wire:
        if wire.dtype == dtype:
            return wire
        return self.op("Cast", wire, dtype=dtype, to=element_type(np.dtype(dtype)))

    def integers(self, items: Sequence[Any]) -> Wire:
        """A vector, such as a shape, of integers and of `Size`s."""
        if not any(hasattr(item, "wire") for item in items):
            return self.constant(items, INT)
        parts = [
            self.op("Unsqueeze", x.wire, self.integers([0]))
            if hasattr(x, "wire")
            else self.integers([x])
            for x in items
        ]
        return self.op("Concat", *parts, axis=0)

    def trim(self, outputs: Sequence[str]) -> None:
        """Keep only the nodes and constants that the outputs depend on."""
        needed, nodes = set(outputs), []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                needed.update(node.inputs)
                nodes.append(node)
        self.nodes = nodes[::-1]
        self.constants = {name: x for name, x in self.constants.items() if name in needed}
        check_size(sum(x.nbytes for x in self.constants.values()))


current = context_variable("graph", Graph({}))
graph = current.get
"""The graph that the running model is written to."""
