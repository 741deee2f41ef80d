"""Saying where a step's first NaN or infinity came from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ...core.conversion import value_of
from ...core.node import Node, ancestry
from ...core.tensor import Tensor
from ...ops.slots import owner_of, stored_grad
from ..graph.origins import fault_of, spoiled_by, with_article
from .layers import layer_name
from .samples import Breakdown

_Operand = tuple[Node, int]  # An input of a node, or its output at position −1.


@dataclass
class Inquiry:
    names: Mapping[Tensor, str]  # Of the model's parameters.
    title: str

    def of_pass(
        self, step: int, root: Node, grads: dict[Node, Any], real: Callable[[Any], Any]
    ) -> Breakdown | None:
        """None if the loss and the parameters' gradients are all finite."""

        def value(place: _Operand) -> Any:
            node, position = place
            return real(node.value if position < 0 else node.args[position])

        if spoiled := spoiled_by([(root, -1)] if root.op else [], _operands, value):
            return self._in_the_forward_pass(step, spoiled)
        for node in reversed(ancestry(root)):  # The backward pass reaches the last layer first.
            for parent in node.parents:
                if parent in grads and (name := self._name(parent)):  # noqa: SIM102
                    if fault := fault_of(real(value_of(grads[parent]))):
                        return self._in_a_gradient(step, name, fault)
        return None

    def of_parameters(self, step: int) -> Breakdown | None:
        """What can be told once the step is over."""
        for parameter, name in reversed(list(self.names.items())):
            if (grad := stored_grad(parameter)) is not None and (fault := fault_of(grad)):
                return self._in_a_gradient(step, name, fault)
            if fault := fault_of(value_of(parameter)):
                return self._in_a_weight(step, name, fault)
        return None

    def _in_the_forward_pass(self, step: int, spoiled: dict[_Operand, str]) -> Breakdown:
        node, position = min(spoiled, key=lambda place: (place[0].order, place[1] < 0))
        fault, op = spoiled[node, position], node.op and node.op.name
        if position >= 0 and (name := self._name(node.parents[position])):
            return self._in_a_weight(step, name, fault)
        used = [name for each in ancestry(node) for name in map(self._name, each.parents[::-1])]
        layer = layer_name(next(filter(None, reversed(used)), "weight"), self.title)
        if position >= 0:
            what = f"the data that {op} was given hold {with_article(fault)}"
            return Breakdown(step, layer, what, "data")
        after = "" if any(map(self._name, node.parents)) else "after that layer, "
        spread = ", which led to a NaN" if fault != "NaN" and "NaN" in spoiled.values() else ""
        place = "domain" if fault == "NaN" else "forward"
        return Breakdown(step, layer, f"{after}{op} made {with_article(fault)}{spread}", place)

    def _in_a_gradient(self, step: int, name: str, fault: str) -> Breakdown:
        what = f"the gradient of {name} holds {with_article(fault)}"
        return Breakdown(step, layer_name(name, self.title), what, "gradient")

    def _in_a_weight(self, step: int, name: str, fault: str) -> Breakdown:
        what = f"{name} holds {with_article(fault)}"
        return Breakdown(step, layer_name(name, self.title), what, "weights")

    def _name(self, node: Node | None) -> str | None:
        owner = None if node is None else owner_of(node)
        return None if owner is None else self.names.get(owner)


def _operands(place: _Operand) -> list[_Operand]:
    node, position = place
    return [
        (parent, -1) if parent and parent.op else (node, number)
        for number, parent in enumerate(node.parents if position < 0 else ())
    ]
