"""A finding, and the one that says where a step's first NaN or infinity came from."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ...core.conversion import value_of
from ...core.memory import Dropped
from ...core.node import Node, ancestry
from ...ops.restoring import restore
from ...ops.slots import owner_of, stored_grad
from ..graph.origins import fault_of
from .layers import layer_name

_IN_WORDS = {"NaN": "a NaN", "∞": "an infinity"}
_REMEDIES = {
    "data": "Fill in or drop the rows that hold it.",
    "weights": "An update, or loading, put it there. Lower the learning rate, or find the op with "
    "tg.detect_anomaly(infinite=True).",
    "forward": "Keep that op's input in range: scale the data, lower the learning rate, or use a "
    "stable form such as F.cross_entropy on raw scores. tg.detect_anomaly(infinite=True) gives "
    "its line.",
    "domain": "Keep that op's input inside its domain: log and sqrt need a positive number, and a "
    "division one that is not 0. tg.detect_anomaly() gives its line.",
    "gradient": "Some op has no finite slope there, as sqrt and log have none at 0. Find it with "
    "tg.detect_anomaly(infinite=True), and keep its input away from that point.",
}
_HEADLINES = {
    "not finite": "A value that is not finite",
    "not cleared": "Gradients that pile up",
    "uphill": "Training goes uphill",
    "equal units": "Equal units",
    "shrinking": "Shrinking weights",
    "rate too high": "The learning rate is too high",
    "exploding": "Exploding gradients",
    "dead": "Dead units",
    "saturated": "Saturated units",
    "vanishing": "Vanishing gradients",
    "never moves": "Parameters that never move",
    "rate too low": "The learning rate is too low",
}
_OF_THE_WHOLE = ("rate too high", "rate too low", "not cleared", "uphill", "shrinking")


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with a run. It prints as a sentence, followed by its remedy."""

    kind: str
    """A short name for the fault, such as "dead" or "rate too high"."""
    layer: str
    """Where it shows most."""
    step: int
    """When it began."""
    evidence: str
    remedy: str

    @property
    def headline(self) -> str:
        when = "at" if self.kind == "not finite" else "from"
        where = ", most of all in" if self.kind in _OF_THE_WHOLE else " in"
        return f"{_HEADLINES[self.kind]}{where} layer {self.layer}, {when} step {self.step:,}"

    def __str__(self) -> str:
        return f"{self.headline}: {self.evidence}. {self.remedy}"

    def __repr__(self) -> str:
        return f"<Finding: {self}>"


@dataclass
class NanSearch:
    """Looks for a NaN or an infinity at one step."""

    names: Mapping[Any, str]  # Of the model's parameters.
    model_name: str
    step: int

    def in_pass(
        self, root: Node, grads: dict[Node, Any], real: Callable[[Any], Any]
    ) -> Finding | None:
        """None if the loss and the parameters' gradients are all finite."""
        nodes = ancestry(root)
        if fault_of(real(root.value)):
            return self._in_forward_pass(nodes, real)
        # The backward pass reaches the last layer first.
        for leaf in [x for node in reversed(nodes) for x in node.parents if x in grads]:
            if (name := self._name(leaf)) and (fault := fault_of(real(value_of(grads[leaf])))):
                return self._held("gradient", name, fault)
        return None

    def in_parameters(self) -> Finding | None:
        """What can be told once the step is over."""
        for parameter, name in reversed(list(self.names.items())):
            if fault := fault_of(stored_grad(parameter)):
                return self._held("gradient", name, fault)
            if fault := fault_of(value_of(parameter)):
                return self._held("weights", name, fault)
        return None

    def _in_forward_pass(self, nodes: list[Node], real: Callable[[Any], Any]) -> Finding:
        """Follow a loss that is not finite back through other such values, to the oldest."""
        restore(nodes, math.inf)  # It may have begun in an array that the graph has dropped.
        suspects: set[Node | None] = {nodes[-1]}
        spoiled = []
        for node in reversed(nodes):
            if node.op and node in suspects:
                if fault := fault_of(real(node.value)):
                    spoiled.append((node, node.op.name, fault))
                if fault or isinstance(node.value, Dropped):
                    suspects.update(node.parents)
        node, op, fault = spoiled[-1]
        used = [name for each in ancestry(node) for name in map(self._name, each.parents[::-1])]
        latest = next(filter(None, reversed(used)), "weight")
        for parent, operand in zip(node.parents, node.args, strict=True):
            if given := fault_of(real(operand)):
                if name := self._name(parent):
                    return self._held("weights", name, given)
                evidence = f"the data that {op} was given hold {_IN_WORDS[given]}"
                return self._finding("data", latest, evidence)
        if any(isinstance(x.value, Dropped) for x in node.parents if x):
            op += " or an op before it"
        after = "" if any(map(self._name, node.parents)) else "after that layer, "
        spread = ", which led to a NaN" * (fault != "NaN" and any(x == "NaN" for *_, x in spoiled))
        evidence = f"{after}{op} made {_IN_WORDS[fault]}{spread}"
        return self._finding("domain" if fault == "NaN" else "forward", latest, evidence)

    def _held(self, place: str, parameter: str, fault: str) -> Finding:
        holder = f"the gradient of {parameter}" if place == "gradient" else parameter
        return self._finding(place, parameter, f"{holder} holds {_IN_WORDS[fault]}")

    def _finding(self, place: str, parameter: str, evidence: str) -> Finding:
        layer = layer_name(parameter, self.model_name)
        return Finding("not finite", layer, self.step, evidence, _REMEDIES[place])

    def _name(self, node: Node | None) -> str | None:
        return self.names.get(node and owner_of(node))
