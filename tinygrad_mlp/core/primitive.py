"""A primitive is a NumPy function plus one derivative rule per input. Calling it records a node."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from ..support import diagnostics
from ..support.inputs import labels
from ..support.inputs.conversion import PLAIN, as_numbers
from ..support.memory import KEPT_SIZE, trim_later, unswept
from ..support.ownership import frozen, keep_constants
from ..support.rules import outputs
from .mode import current_mode
from .node import Node
from .tensor import Tensor, wrap

Rule = Callable[..., Any]
"""`rule(grad, out, *inputs, **options)` gives `grad` times the derivative of `out` in one input."""


class Primitive:
    """A differentiable function. Arrays in give an array; any Tensor in gives a Tensor."""

    def __init__(
        self,
        forward: Callable[..., Any],
        *rules: Rule | None,  # None for an input that has no derivative.
        name: str | None = None,
        elementwise: bool = False,  # Each output element comes from that element of the inputs.
        selects: bool = False,  # The rule is a mask, whose zeros block even an infinite gradient.
        variadic: bool = False,  # One `rule(grad, out, position, inputs)` serves all the inputs.
        roles: tuple[str | None, ...] = (),  # What drawings call the inputs, such as "bias".
        at_zero: str | None = None,  # "cone" or "kink", if it has no derivative where it is 0.
    ) -> None:
        self.forward, self.rules = forward, rules
        self.name = name or str(getattr(forward, "__name__", "op")).strip("_<>")
        self.elementwise = elementwise or (isinstance(forward, np.ufunc) and not forward.signature)
        self.selects, self.variadic, self.roles, self.at_zero = selects, variadic, roles, at_zero
        self._without_rule = [position for position, rule in enumerate(rules) if rule is None]

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        if len(inputs) != len(self.rules) and not self.variadic:
            raise diagnostics.wrong_input_count(self, len(inputs))
        mode = current_mode()
        recording, observer = mode.recording, mode.observer

        # Unwrap: split each input into its array and the node that made it.
        args: list[Any] = []
        parents: list[Node | None] = []
        kind, has_more_to_keep, layout = None, False, None
        for x in inputs:
            if isinstance(x, Tensor):
                args.append(x._data)
                parents.append(x._node)
                if kind is None or kind is Tensor:  # As `kind_of`, without the cost of a call.
                    kind = x._tensor_class
                if x._name is not None or (x._links is not None and x._links.is_exposed()):
                    has_more_to_keep = True
            else:
                args.append(x if type(x) in PLAIN else as_numbers(x))
                parents.append(None)
                has_more_to_keep = has_more_to_keep or type(x) not in PLAIN
        for position in self._without_rule:
            parents[position] = None
        for key in options:
            if type(options[key]) not in PLAIN:
                options[key] = frozen(options[key], self.name)

        # Compute, in plain NumPy.
        try:
            if observer is None:
                value = self.forward(*args, **options) if options else self.forward(*args)
            else:
                value = observer.forward(self, self.forward, args, options)
        except ValueError as error:
            diagnostics.raise_with_shapes(error, self, args)
        if kind is None:
            return value
        if type(value) is not ndarray or value.dtype.kind != "f":
            value, layout = outputs.as_one(value, self.name, options)  # Several share one node.
            recording = recording and value.dtype.kind == "f"  # Integers have no gradient.
        if labels.TRACKED:
            labels.hand_on(args, value, options)

        # Record how the value was made, if a gradient can flow back through it.
        node = None
        if recording and any(parents):
            node = Node(self, value, args, parents, options)
            if has_more_to_keep:
                keep_constants(node, inputs, args)
        result = wrap(value, node, kind)
        if observer is not None:
            observer.computed(self, inputs, options, result)
        if node is not None and (unswept or node.size > KEPT_SIZE):
            trim_later(node)
        return result if layout is None else layout.split(result, _output)


_output = Primitive(outputs.output, outputs.output_rule)
