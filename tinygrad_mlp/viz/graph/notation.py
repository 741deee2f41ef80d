"""Ops written as mathematics."""

import functools
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.memory import Dropped
from ...core.primitive import Primitive
from ...ops.custom import is_custom
from ...ops.outputs import LAYOUT, Part
from ..numbers import format_number, subscript, superscript
from .structure import Graph, Vertex

SUM, PRODUCT, POWER, ATOM = range(4)  # Precedences, from loosest to tightest.
_INFIX = {  # The pattern, its precedence, and the least that each operand needs to go unbracketed.
    "add": ("{} + {}", SUM, (SUM, PRODUCT)),
    "subtract": ("{} − {}", SUM, (SUM, PRODUCT)),
    "negative": ("−{}", SUM, (POWER,)),
    "multiply": ("{} · {}", PRODUCT, (PRODUCT, POWER)),
    "divide": ("{} / {}", PRODUCT, (PRODUCT, POWER)),
    "matmul": ("{} @ {}", PRODUCT, (PRODUCT, POWER)),
    "power": ("{} ^ {}", POWER, (ATOM, ATOM)),
    "square": ("{}²", POWER, (ATOM,)),
}
# The edge from an operand with such a name needs no "2nd" or "3rd" on it.
_SELF_EXPLANATORY = {"weight", "bias", "targets", "labels", "mask"}
_HIDDEN_OPTIONS = {  # Details of the implementation, and what the result's shape shows.
    "avg_pool2d": {"divisor"},
    "broadcast_to": {"shape"},
    "cross_entropy": {"scale"},
    "half_squared_error": {"scale"},
    "mse_loss": {"scale"},
    "recurrence": {"sweep", "stepwise"},
    "reshape": {"shape"},
    "standardize": {"eps"},
}
_COMMUTATIVE = {"add", "multiply", "maximum", "minimum", "hypot", "logaddexp", "dropout"}


def built_in_name(op: Primitive | None) -> str | None:
    """The op's name, or None for a user's op, whose name says nothing sure about what it does."""
    return op.name if op is not None and any(op.rules) and not is_custom(op) else None


def op_name(vertex: Vertex) -> str:
    return vertex.title or (vertex.op.name if vertex.op else vertex.kind)


class Expression(NamedTuple):
    text: str
    precedence: int = ATOM

    def within(self, precedence: int = ATOM) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


@functools.lru_cache(maxsize=256)  # The equations of one step ask about the same few names.
def atom(text: str) -> Expression:
    """A name or a number. One that reads as a formula, or is negative, needs brackets as a sum."""
    is_number = re.fullmatch(r"[0-9.]+e−?[0-9]+", text)
    has_signs = re.search(r"[-+−*/·@^=<>,\s²]", re.sub(r"\[.*?\]|\(.*?\)", "", text))
    return Expression(text, POWER if is_number else SUM if has_signs else ATOM)


def literal(vertex: Vertex) -> str | None:
    """The number as text, if the vertex is a nameless scalar constant."""
    is_plain = vertex.kind == "constant" and not (vertex.name or vertex.remarks or vertex.shape)
    if not (is_plain and vertex.value):
        return None
    text = vertex.value.single(max(vertex.value.digits or 0, 4))  # y − 0.99 must not read y − 1.
    return vertex.value.single(15) if re.fullmatch("−?[0-9]+", text or "") else text


def display_name(vertex: Vertex) -> str:
    """What to call a vertex: its name, or else its number, or else its op."""
    return vertex.name or literal(vertex) or op_name(vertex)


def operand_roles(vertex: Vertex) -> tuple[str | None, ...]:
    """What the vertex's op calls its operands, if it is a layer or a loss."""
    return vertex.op.roles if vertex.op else ()


def give_roles(graph: Graph) -> None:
    """Title each nameless leaf with its role, such as "bias", if all the ops that use it agree."""
    roles = defaultdict[Vertex, set[str | None]](set)
    for edge, user in graph.edges():
        known = dict(enumerate(operand_roles(user)))
        roles[edge.source].add(known.get(edge.position or 0))
    for vertex, found in roles.items():
        if vertex.is_leaf and not vertex.name and len(found) == 1:
            (vertex.title,) = found


def give_symbols(graph: Graph) -> None:
    """Give each vertex but a lone number a symbol: t₁, t₂, ... in order, or c₁ for a constant."""
    taken = {vertex.name for vertex in graph.vertices}

    def numbered(letter: str) -> Iterator[str]:
        return (name for n in itertools.count(1) if (name := letter + subscript(n)) not in taken)

    unused, constants = numbered("t"), numbered("c")
    vertices = [x for x in graph.vertices if x.kind not in ("omitted", "state") and not literal(x)]
    for vertex in dict.fromkeys([*vertices, *filter(None, [graph.target])]):
        if vertex.name or (vertex.is_leaf and vertex.title):
            vertex.symbol = vertex.name or vertex.title
        elif vertex.is_output:
            is_loss = op_name(vertex).endswith(("loss", "error", "entropy", "logits"))
            vertex.symbol = "loss" if is_loss else "output"
        else:
            vertex.symbol = next(constants if vertex.kind == "constant" else unused)
    _tell_apart(vertices)
    results = dict(graph.loop_arrows())
    states = [vertex for vertex in graph.vertices if vertex.kind == "state"]
    for state in states:
        state.symbol = f"prev({results[state].symbol})" if state in results else next(unused)
    _tell_apart(states)


def _tell_apart(vertices: list[Vertex]) -> None:
    counts, seen = Counter(vertex.symbol for vertex in vertices), Counter[str]()
    for vertex in vertices:
        if vertex.symbol and counts[vertex.symbol] > 1:
            seen[vertex.symbol] += 1
            vertex.symbol += f"₍{subscript(seen[vertex.symbol])}₎"


def show_symbols(vertices: Iterable[Vertex | None]) -> None:
    """Make their symbols their names. A picture of a model needs only a few."""
    for vertex in filter(None, vertices):
        vertex.name = vertex.symbol or vertex.name


def is_infix(vertex: Vertex) -> bool:
    return built_in_name(vertex.op) in _INFIX


def apply(vertex: Vertex, operands: Sequence[Expression]) -> Expression:
    """The vertex's op applied to `operands`, such as `a − b` or `tanh(z)`."""
    name = built_in_name(vertex.op) or ""
    if name == "power" and len(operands) == 2 and re.fullmatch("[0-9]+", operands[1].text):
        return Expression(operands[0].within() + superscript(operands[1].text), POWER)
    if name not in _INFIX or len(_INFIX[name][2]) != len(operands):
        return Expression(f"{op_name(vertex)}({', '.join(each.text for each in operands)})")
    pattern, precedence, needs = _INFIX[name]
    return Expression(pattern.format(*map(Expression.within, operands, needs)), precedence)


def has_plain_operands(vertex: Vertex) -> bool:
    """Whether the edges into a vertex are its operands, one each and in order."""
    return [edge.position for edge in vertex.inputs] == list(range(len(vertex.inputs)))


def order_matters(vertex: Vertex) -> bool:
    """Whether the edges into a vertex need numbers to tell the operands apart."""
    operands = [edge for edge in vertex.inputs if edge.position is not None]
    if not any(edge.position for edge in operands) or built_in_name(vertex.op) in _COMMUTATIVE:
        return False
    names = [edge.source.title or edge.source.name or "" for edge in operands[1:]]
    roles = {name.rpartition(".")[2].partition("_")[0] for name in names}  # As in cell.weight_ih.
    return is_infix(vertex) or not (roles and roles <= {*_SELF_EXPLANATORY, *operand_roles(vertex)})


def describe_options(vertex: Vertex) -> str:
    """The op's options that are worth showing, such as `axis=1`."""
    name, options = built_in_name(vertex.op), dict(vertex.options)
    options.pop(LAYOUT, None)
    if isinstance(part := options.get("part"), Part):
        return f"[{part.number}]"
    if name is not None and (window := options.pop("window", None)):  # Convolution and pooling.
        options.update(kernel=[s.kernel for s in window], stride=[s.stride for s in window])
    if name in ("conv2d", "conv_transpose2d") and options.get("groups") == 1:
        del options["groups"]
    if type(axis := options.get("axis")) is tuple and len(axis) == 1:
        options["axis"] = axis[0]
    hidden = _HIDDEN_OPTIONS.get(name or "", ())
    parts = [
        f"[{_describe(option)[1:-1]}]"
        if key == "index" and type(option) is tuple
        else f"{key}={_describe(option)}"
        for key, option in options.items()
        if option is not None and option is not False and key not in hidden
    ]
    written = ", ".join(parts)
    return written if len(written) <= 24 else "\n".join(parts)


def _describe(option: Any) -> str:
    """A short text that is the same on every run, which a repr with an address is not."""
    if isinstance(option, np.generic) or (isinstance(option, np.ndarray) and option.size <= 4):
        return str(option.tolist())
    if isinstance(option, np.ndarray | Dropped):
        return f"array {option.shape}"
    if isinstance(option, tuple | list):
        return f"({', '.join([*map(_describe, option[:6]), *['…'] * (len(option) > 6)])})"
    if isinstance(option, slice):
        bounds = [option.start, option.stop, *([option.step] if option.step else [])]
        return ":".join("" if bound is None else str(bound) for bound in bounds)
    if isinstance(option, float):
        return format_number(option)
    if option is ...:
        return "…"
    if option is None or isinstance(option, int | str | np.dtype):
        return str(option)
    return str(getattr(option, "__name__", type(option).__name__))
