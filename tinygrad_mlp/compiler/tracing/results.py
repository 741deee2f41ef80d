"""What a call leaves behind: its writes to state and its return value, as source code."""

from typing import Any

import numpy as np

from ...core.node import Node, ancestry
from ...core.primitive import Primitive
from ...core.tensor import Tensor, wrap
from ...ops.slots import contents_of, node_of, set_contents, stored_grad
from ...support.memory import Dropped
from ...support.trees import maker
from ..program import Value, constant
from .state import State, Write
from .traced import Traced


def _no_rule(*saved: Any) -> Any:
    raise RuntimeError(
        "a result of tg.jit has no graph to differentiate. Call backward() or tg.grad inside the "
        "compiled function, or .detach() the result."
    )


_COMPILED = Primitive(_no_rule, _no_rule, name="jit", variadic=True)


def _rebuild(
    cls: type[Tensor], data: Any, grad: Any, is_leaf: bool, name: str | None, node: Node | None
) -> Tensor:
    tensor = object.__new__(cls)
    tensor.__setstate__((data, grad, name, is_leaf, {}))
    if not is_leaf:
        set_contents(tensor, contents_of(tensor)._replace(node=node))
    return tensor


def _named(tensor: Tensor, name: str) -> Tensor:
    tensor.name = name
    return tensor


class Results:
    """`lines` store the program's outputs `r0, r1, ...` and return the function's result."""

    def __init__(self, state: State, writes: list[Write], returned: Any) -> None:
        self.outputs: list[Value] = []
        self.targets: dict[str, int] = {}  # The position of the output that is stored there.
        self.replaces: dict[int, Value] = {}
        self.lines: list[str] = []
        self._state, self._bind = state, state.guards.bind
        self._tensors: dict[int, str] = {}
        for target, value, replaces in writes:
            if type(value) is Traced:
                self.targets[target] = len(self.outputs)
                if replaces is not None:
                    self.replaces[len(self.outputs)] = replaces
            self.lines.append(f"{target} = {self._source(value)}")
        self.lines.append(f"return {self._source(returned)}")

    def _output(self, value: Value, kind: type) -> str:
        name = f"r{len(self.outputs)}"
        self.outputs.append(value)
        if value.shape or value.is_python:
            return name
        # A back end may give a NumPy scalar or a 0-d array. Return the kind that was traced.
        return f"{self._bind(np.asarray)}({name})" if kind is np.ndarray else f"{name}[()]"

    def _source(self, value: Any) -> str:
        bind = self._bind
        if type(value) is Traced:
            return self._output(value.value, value.kind)
        if isinstance(value, np.ndarray):
            return self._output(constant(value.copy()), np.ndarray)
        if isinstance(value, Tensor) and id(value) in self._state.created:
            if id(value) not in self._tensors:
                source = self._tensor(value)
                self._tensors[id(value)] = f"t{len(self._tensors)}"
                self.lines.append(f"{self._tensors[id(value)]} = {source}")
            return self._tensors[id(value)]
        if isinstance(value, dict):
            items = ", ".join(f"{bind(key)}: {self._source(x)}" for key, x in value.items())
            return f"{{{items}}}" if type(value) is dict else f"{bind(type(value))}({{{items}}})"
        if isinstance(value, list | tuple):
            items = "".join(f"{self._source(item)}, " for item in value)
            make = maker(value)
            return f"({items})" if make is tuple else f"{bind(make)}(({items}))"
        return bind(value)

    def _tensor(self, tensor: Tensor) -> str:
        bind, node = self._bind, node_of(tensor)
        data = self._source(tensor.data)
        if (
            type(tensor) is not Tensor
            or stored_grad(tensor) is not None
            or (node and node.op is None)
        ):
            is_leaf, grad = node is not None and node.op is None, self._source(stored_grad(tensor))
            arguments = f"{bind(type(tensor))}, {data}, {grad}, {is_leaf}, {bind(tensor.name)}"
            graph = None if node is None or is_leaf else _stand_in_for_graph(node)
            return f"{bind(_rebuild)}({arguments}, {bind(graph)})"
        source = f"{bind(wrap)}({data}, {bind(node and _stand_in_for_graph(node))})"
        return source if tensor.name is None else f"{bind(_named)}({source}, {bind(tensor.name)})"


def _stand_in_for_graph(node: Node) -> Node:
    """One node in place of a whole graph, so that `backward()` raises instead of giving zeros."""
    parents = [each for each in ancestry(node) if each.op is None]
    args = [Dropped(parent.shape, parent.dtype) for parent in parents]
    stand_in = Node(_COMPILED, Dropped(node.shape, node.dtype), args, parents, {})
    stand_in.released = node.released
    return stand_in
