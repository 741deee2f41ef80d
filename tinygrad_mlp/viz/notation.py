"""Ops written as mathematics."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.node import Dropped
from ..core.primitive import Primitive
from .graph import Vertex
from .numbers import format_number, format_shape

_INFIX = {
    "add": "{} + {}",
    "subtract": "{} − {}",
    "multiply": "{} · {}",
    "divide": "{} / {}",
    "matmul": "{} @ {}",
    "power": "{} ^ {}",
    "negative": "−{}",
    "square": "{}²",
}
_COMMUTATIVE = {"add", "multiply", "maximum", "minimum", "hypot", "logaddexp", "logaddexp2"}


def built_in_name(op: Primitive | None) -> str | None:
    """The op's name, unless it is a user's: that may be called anything, and do anything."""
    package = __name__.partition(".")[0] + "."
    rules = [] if op is None else [rule for rule in op.rules if rule is not None]
    ours = all((getattr(rule, "__module__", None) or "").startswith(package) for rule in rules)
    return op.name if op is not None and rules and ours else None


def op_name(vertex: Vertex) -> str:
    return vertex.title or (vertex.op.name if vertex.op else vertex.kind)


def formula(vertex: Vertex, operands: Sequence[str]) -> str:
    """The op applied to `operands`, such as `a − b` or `tanh(z)`."""
    pattern = _INFIX.get(built_in_name(vertex.op) or "")
    if pattern is None or pattern.count("{}") != len(operands):
        return f"{op_name(vertex)}({', '.join(operands)})"
    if pattern == _INFIX["power"] and operands[1] == "2":
        pattern = _INFIX["square"]
    return pattern.format(*map(bracketed, operands))


def bracketed(operand: str) -> str:
    return f"({operand})" if operand.startswith("−") else operand


def order_matters(vertex: Vertex) -> bool:
    """Whether the edges into a vertex need numbers to tell the operands apart."""
    operands = [edge for edge in vertex.inputs if edge.position is not None]
    if not any(edge.position for edge in operands) or built_in_name(vertex.op) in _COMMUTATIVE:
        return False
    roles = {(edge.source.name or "").rpartition(".")[2] for edge in operands[1:]}
    return not (roles and roles <= {"weight", "bias"} and built_in_name(vertex.op) not in _INFIX)


def describe_options(vertex: Vertex) -> str:
    """The options that say something, such as `axis=1`."""
    parts = [
        f"[{_describe(option)[1:-1]}]"
        if key == "index" and type(option) is tuple
        else f"{key}={_describe(option)}"
        for key, option in vertex.options.items()
        if option is not None and option is not False
    ]
    written = ", ".join(parts)
    return written if len(written) <= 40 else "\n".join(parts)


def _describe(option: Any) -> str:
    """A short text that is the same on every run, which a repr with an address is not."""
    if isinstance(option, np.generic) or (isinstance(option, np.ndarray) and option.size <= 4):
        return str(option.tolist())
    if isinstance(option, np.ndarray | Dropped):
        return f"{format_shape(option.shape)} array"
    if isinstance(option, tuple | list):
        return f"({', '.join([*map(_describe, option[:6]), *['…'] * (len(option) > 6)])})"
    if isinstance(option, slice):
        bounds = [option.start, option.stop, *([option.step] if option.step else [])]
        return ":".join("" if bound is None else str(bound) for bound in bounds)
    if isinstance(option, int | float):
        return format_number(option)
    if option is ...:
        return "…"
    if option is None or isinstance(option, str | np.dtype):
        return str(option)
    return str(getattr(option, "__name__", type(option).__name__))
