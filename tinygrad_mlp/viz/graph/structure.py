"""The graph as it is drawn: one vertex per tensor, one edge per use of it."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from ...core.conversion import Shape
from ...core.node import Node
from ...core.primitive import Primitive
from ..numbers import Numbers, counted

Kind = Literal["input", "parameter", "constant", "op", "state", "module", "omitted"]


class Cost(NamedTuple):
    """Of a module's forward pass."""

    multiplications: int = 0
    uncounted: int = 0  # The number of ops whose multiplications are not known.
    seconds: float = 0.0
    saved_bytes: int = 0


@dataclass(eq=False)
class Call:
    """One call of a module. A module that runs twice gets two boxes. So does a loop, or a row."""

    path: str
    type_name: str
    parameter_count: int = 0
    is_layer: bool = False  # One of the library's own, whose inside is rarely of interest.
    is_container: bool = False
    repeats: int = 1  # How many equal blocks the box stands for.
    arrangement: str = ""  # Of those: "in turn" or "side by side".
    shares_weights: bool = False  # Whether they are calls of one module.
    paths: tuple[str, ...] = ()  # Of all the modules that it stands for.
    kind: Literal["module", "loop", "row"] = "module"
    number: int = 0  # Of a row, in the order of reading.
    cost: Cost | None = None  # Of one of the repeats.

    @property
    def title(self) -> str:
        return self.type_name + f" × {self.repeats:,}" * (self.repeats > 1)

    def describe_parameters(self) -> str:
        each = "" if self.repeats == 1 else ", shared" if self.shares_weights else " each"
        return counted(self.parameter_count, "parameter") + each if self.parameter_count else ""


class Origin(NamedTuple):
    """Where a NaN or an infinity began."""

    fault: str
    op: str | None  # None if it was given.
    is_in_gradient: bool
    step: int | None = None  # Of a loop that is drawn once.

    def describe(self, with_op: bool) -> str:
        where = f"in {self.op}" if with_op and self.op else "here"
        when = f", in step {self.step:,}" if self.step else ""
        return f"{self.fault}{' grad' * self.is_in_gradient} starts {where}{when}"


@dataclass(eq=False)
class Vertex:
    """A tensor with the op that made it, or several folded into one."""

    kind: Kind
    shape: Shape
    dtype: np.dtype[Any]
    array: Any = None  # The value, until `value` has summarised it.
    node: Node | None = None
    name: str | None = None
    op: Primitive | None = None
    options: dict[str, Any] = field(default_factory=dict)
    inputs: list[Edge] = field(default_factory=list)
    scope: tuple[Call, ...] = ()  # The module calls around it, outermost first.
    is_output: bool = False
    was_updated: bool = False  # A leaf whose uses saw different values. It shows the first.

    symbol: str | None = None  # What formulas call it. No other vertex has the same.
    title: str | None = None  # In place of the op's name, or of a leaf's kind.
    remarks: list[str] = field(default_factory=list)
    parameters: list[Vertex] = field(default_factory=list)  # Those that are folded into it.
    function: Call | None = None  # The call of `nn.functional` that it is part of.
    sole_op: Primitive | None = None  # Of a folded module that is no more than one op.
    twins: list[Vertex] = field(default_factory=list)  # Itself, in the other repeats of its block.
    step: Call | None = None  # The step of a loop that it belongs to, when that is unrolled.
    carried: int | None = None  # Of a loop's state: the `serial` of what the next step gets.
    history: list[Node | None] = field(default_factory=list)  # What each step got.

    # Its copies keep it, so a parameter that is folded into several nodes is known to be one.
    serial: int = field(default_factory=itertools.count().__next__)

    value: Numbers | None = None
    grad: Numbers | None = None
    peaks: list[float | None] = field(default_factory=list)  # Of the gradients of `history`.
    value_is_stored: bool = False  # Read from the Tensor as it is now, not from the graph.
    grad_is_stored: bool = False  # Rests on what an earlier `backward()` left behind.

    fault: str | None = None  # A NaN or an infinity in the value, that reaches an output.
    origin: Origin | None = None

    def __post_init__(self) -> None:
        self.name = None if self.name in (None, "") else str(self.name)
        self.shape = tuple(self.shape)  # And no `torch.Size`.

    @property
    def role(self) -> str:
        return "output" if self.is_output else self.kind

    @property
    def is_leaf(self) -> bool:
        return self.kind in ("input", "parameter", "constant")

    @property
    def modules(self) -> tuple[Call, ...]:
        return tuple(call for call in self.scope if call.kind == "module")

    def measured(self) -> list[Vertex]:
        """Those whose gradients it shows."""
        return [twin for each in (self, *self.parameters) for twin in (each, *each.twins)]


@dataclass(eq=False)
class Edge:
    """A use of `source` as an operand, or several uses merged by folding."""

    source: Vertex
    position: int | None  # Among the op's inputs. None for merged uses, or an index in an option.
    uses: list[tuple[Node, int]]  # The nodes and positions whose rules send a gradient back.
    count: int = 1
    steps: Sequence[int] = ()  # Those that it comes from, if its source is in a rolled loop.
    is_tagged: bool = False  # Drawn from a tag with the source's name, not from the source.

    reached: bool = False  # Whether a gradient comes back along it, known or not.
    share: Numbers | None = None  # This edge's contribution to the gradient of `source`.
    local: Numbers | None = None  # The derivative of the result with respect to `source`.


@dataclass
class Graph:
    vertices: list[Vertex]  # Operands come before their results.
    target: Vertex | None = None  # The scalar whose gradients are worked out.
    notes: list[str] = field(default_factory=list)
    why_missing: str = ""  # The cause and the remedy, if the recorded graph has lost numbers.
    # For a node that ran many steps at once: the last node of those steps, taken one by one.
    replays: dict[Node, Node] = field(default_factory=dict)

    def edges(self) -> Iterator[tuple[Edge, Vertex]]:
        return ((edge, vertex) for vertex in self.vertices for edge in vertex.inputs)

    def loop_arrows(self) -> list[tuple[Vertex, Vertex]]:
        """Each state of a loop, with the result that it holds in the next step."""
        by_serial: dict[int | None, Vertex] = {vertex.serial: vertex for vertex in self.vertices}
        return [(x, by_serial[x.carried]) for x in self.vertices if x.carried in by_serial]

    def heights(self) -> dict[Vertex, int]:
        """For each vertex, the number of edges on the longest path from it to an end."""
        heights = dict.fromkeys(self.vertices, 0)
        for user in reversed(self.vertices):
            for edge in user.inputs:
                heights[edge.source] = max(heights[edge.source], heights[user] + 1)
        return heights

    def place_leaves(self) -> None:
        """Put each parameter and constant in the innermost box that holds all its uses."""
        placed = set()
        for edge, user in self.edges():
            leaf, scope = edge.source, user.scope[:-1] if user.kind == "state" else user.scope
            if leaf.kind in ("parameter", "constant"):
                leaf.scope = shared_scope(leaf.scope, scope) if leaf in placed else scope
                placed.add(leaf)

    def ids(self) -> dict[Vertex | Edge, str]:
        """What the DOT text and the step-through page call each vertex and edge."""
        ids: dict[Vertex | Edge, str] = {x: f"v{i}" for i, x in enumerate(self.vertices)}
        return ids | {edge: f"e{i}" for i, (edge, _) in enumerate(self.edges())}

    def copy(self) -> Graph:
        copies = {vertex: copy.copy(vertex) for vertex in self.vertices}
        for vertex in copies.values():
            vertex.inputs = [replace(edge, source=copies[edge.source]) for edge in vertex.inputs]
        target = self.target and (copies.get(self.target) or replace(self.target))
        return Graph(list(copies.values()), target, list(self.notes), self.why_missing)


def shared_scope(*scopes: tuple[Call, ...]) -> tuple[Call, ...]:
    """The boxes that are around all of `scopes`."""
    levels = itertools.takewhile(lambda calls: len(set(calls)) == 1, zip(*scopes, strict=False))
    return tuple(calls[0] for calls in levels)


def operand_edge(source: Vertex, node: Node | None, position: int) -> Edge:
    """The edge for the input of `node` at `position`."""
    uses = [(node, position)] if node is not None and node.parents[position] else []
    return Edge(source, position, uses)


def constant(value: Any, name: str | None = None) -> Vertex:
    """A leaf that gets no gradient. One that the user has named counts as an input."""
    described = value if hasattr(value, "dtype") else np.asarray(value)
    kind: Kind = "constant" if name is None else "input"
    return Vertex(kind, described.shape, described.dtype, value, name=name)


def is_drawable(operand: Any) -> bool:
    """False for what an op takes in place of an array, such as the None of a missing bias."""
    return hasattr(operand, "dtype") or isinstance(operand, int | float | complex)
