"""A primitive is a NumPy function plus one derivative rule per input. Calling it records a node."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from .arrays import StandIn, as_array, as_numbers, snapshot
from .mode import current_mode
from .node import Node
from .tensor import Tensor, wrap

Rule = Callable[..., Any]

_PLAIN = frozenset({int, float, bool, str, type(None), type(...), slice})


class Primitive:
    """A differentiable function. Arrays in give an array; any Tensor in gives a Tensor.

    The flags are for built-in ops:

    - `elementwise`: each output element depends on the same element of the broadcast inputs.
    - `selects`: the rule multiplies by a mask, whose zeros block even an infinite gradient.
    - `variadic`: one `rule(grad, out, position, inputs, **options)` serves any number of inputs.
    """

    def __init__(
        self,
        forward: Callable[..., Any],
        *rules: Rule | None,
        name: str | None = None,
        elementwise: bool = False,
        selects: bool = False,
        variadic: bool = False,
    ) -> None:
        self.forward = forward
        self.rules = rules
        self.name = name or str(getattr(forward, "__name__", "op")).strip("_<>")
        self.elementwise = elementwise or (isinstance(forward, np.ufunc) and not forward.signature)
        self.selects = selects
        self.variadic = variadic
        self._without_rule = [position for position, rule in enumerate(rules) if rule is None]

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        if len(inputs) != len(self.rules) and not self.variadic:
            raise TypeError(
                f"{self.name} has {len(self.rules)} rule(s) but got {len(inputs)} input(s). Give "
                "one rule per input (None if it has no derivative), and pass options by keyword."
            )
        mode = current_mode()
        recording, observer = mode.recording, mode.observer
        args: list[Any] = []
        parents: list[Node | None] = []
        has_tensor = has_more_to_keep = False
        for x in inputs:
            if isinstance(x, Tensor):
                has_tensor = True
                args.append(x._data)
                parents.append(x._node)
                if x._name is not None:
                    has_more_to_keep = True
            else:
                plain = x.dtype.kind == "f" if type(x) is ndarray else type(x) in _PLAIN
                args.append(x if plain else as_numbers(x))
                parents.append(None)
                has_more_to_keep = has_more_to_keep or type(x) not in _PLAIN
        for position in self._without_rule:
            parents[position] = None
        for key in options:
            if type(options[key]) not in _PLAIN:
                options[key] = self._freeze(options[key])

        try:
            if observer is not None:
                value = observer.call(self, self.forward, args, options)
            else:
                value = self.forward(*args, **options) if options else self.forward(*args)
        except ValueError as error:
            if type(error) is not ValueError:
                raise
            shapes = " and ".join(str(np.shape(arg)) for arg in args if arg is not None)
            raise ValueError(f"{self.name} failed on shapes {shapes}: {error}") from error
        if not has_tensor:
            return value

        if type(value) is not ndarray or value.dtype.kind != "f":
            value = self._check_result(value)
            recording = recording and value.dtype.kind == "f"
        node = None
        if recording and any(parents):
            node = Node(self, value, args, parents, options)
            if has_more_to_keep:
                _keep_constants(node, inputs, args)
        result = wrap(value, node)
        if observer is not None:
            observer.computed(self, inputs, options, result)
        return result

    def _freeze(self, option: Any) -> Any:
        """An option as it is now, safe from the caller's later changes."""
        kind = type(option)
        if kind in _PLAIN:
            return option
        if kind is tuple or kind is list:
            return kind([self._freeze(item) for item in option])
        if kind is dict:
            return {key: self._freeze(item) for key, item in option.items()}
        if isinstance(option, Tensor):
            if option.is_recorded:
                raise TypeError(
                    f"{self.name} got a Tensor that requires a gradient as an option, which has no "
                    "rule. Pass it as a positional input, or call .detach() on it."
                )
            return option._data
        return snapshot(option) if isinstance(option, ndarray) else option

    def _check_result(self, value: Any) -> Any:
        if not isinstance(value, (Tensor, tuple)):
            array = as_array(value)
            if array.dtype.kind in "biuf":
                return array
        raise TypeError(
            f"{self.name} must return one array of real numbers, computed from its arguments "
            f"alone, but it returned {value!r}."
        )


def _keep_constants(node: Node, inputs: Sequence[Any], args: list[Any]) -> None:
    """Save what the graph knows of inputs without a node: their values now, and their names."""
    for position, x in enumerate(inputs):
        if isinstance(x, Tensor):
            if x._name is not None and node.parents[position] is None:
                node.constant_names = {**(node.constant_names or {}), position: x._name}
        elif isinstance(args[position], ndarray | StandIn):
            args[position] = snapshot(args[position])
