"""A primitive is a NumPy function plus one derivative rule per input. Calling it records a node."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from .backward import ADAPTERS
from .conversion import PLAIN, Mapped, as_array, as_numbers, snapshot
from .memory import KEPT_SIZE, trim
from .mode import Options, current_mode, observed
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
        reads: str | Sequence[str] | None = None,  # The arguments whose values each rule needs.
        name: str | None = None,
        elementwise: bool = False,  # Each output element comes from that element of the inputs.
        reach: Callable[..., Any] | None = None,  # Finds the zeros that are exact: see `masks`.
        variadic: bool = False,  # One `rule(grad, out, position, inputs)` serves all the inputs.
        roles: tuple[str | None, ...] = (),  # What drawings call the inputs, such as "bias".
        at_zero: str | None = None,  # "cone" or "kink", if it has no derivative where it is 0.
        on_complex: str | None = None,  # If it takes complex numbers: see `ops.complex_numbers`.
    ) -> None:
        self.forward, self.rules, self.variadic = forward, rules, variadic
        self.reads = [reads] * len(rules) if isinstance(reads, str) else reads
        self.name = name or str(getattr(forward, "__name__", "op")).strip("_<>")
        self.elementwise = elementwise or (isinstance(forward, np.ufunc) and not forward.signature)
        self.reach, self.roles, self.at_zero, self.on_complex = reach, roles, at_zero, on_complex
        self._without_rule = [position for position, rule in enumerate(rules) if rule is None]
        self._unread: dict[tuple[bool, ...], tuple[int, ...]] = {}

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        # Unwrap: split each input into its array and the node that made it.
        args: list[Any] = []
        parents: list[Node | None] = []
        kind, is_small, is_bare = None, True, True  # Bare inputs need no copy and have no name.
        for x in inputs:
            if isinstance(x, Tensor):
                args.append(array := x._data)
                parents.append(x._node)
                kind = x._tensor_class if kind is None or kind is Tensor else kind
                is_small = is_small and type(array) is ndarray and array.size <= KEPT_SIZE
                is_bare = is_bare and x._links is None and x._name is None
            else:
                args.append(x if x.__class__ in PLAIN else as_numbers(x, complex))
                parents.append(None)
                is_bare = is_bare and x.__class__ in PLAIN
        for position in self._without_rule:
            parents[position] = None
        for key in options:
            if type(options[key]) not in PLAIN:
                options[key] = _frozen(options[key], self.name)

        # Compute, in plain NumPy.
        observers = (mode := current_mode()).observers
        run = observed(observers, "forward", self, self.forward) if observers else self.forward
        try:
            value = run(*args, **options) if options else run(*args)
        except ValueError as error:
            if type(error) is not ValueError:  # Callers may catch a subclass, such as LinAlgError.
                raise
            shapes = " and ".join(str(np.shape(arg)) for arg in args if arg is not None)
            raise ValueError(f"{self.name} failed on shapes {shapes}: {error}") from error
        if kind is None:
            return value
        value, split = (value, None) if type(value) is ndarray else self.as_result(value, options)

        # Record how the value was made, if a gradient can flow back through it.
        node = None
        if mode.recording and any(parents) and (number := value.dtype.kind) in "fc":
            if number == "c":
                ADAPTERS[value.dtype.char](self)  # An op that is for real numbers raises here.
            node = Node(self, value, args, parents, options)
            node.is_small = is_small and is_bare and node.size <= KEPT_SIZE and value.base is None
            if not is_bare:
                _keep_inputs(node, inputs)
        result = wrap(value, node, kind)
        if node is None and not is_bare:  # `viz.formula` must know what was made from a name.
            has_name = any(x._name is not None for x in inputs if isinstance(x, Tensor))
            result._name = "" if has_name else None
        for observer in observers:
            observer.computed(self, inputs, options, result)
        if node is not None and not node.is_small and not isinstance(value, Mapped):
            trim(node, self.unread(node))
        return result if split is None else split(result)

    def as_result(self, value: Any, options: Options) -> tuple[Any, Any]:
        """The forward function's result as one array, and what splits it if it was several."""
        return as_array(value), None

    def unread(self, node: Node) -> tuple[int, ...]:
        """The positions of the inputs, and −1 for the output, that no rule of this node reads."""
        if self.reads is None or node.dtype.itemsize == 2:  # float16 is computed again.
            return ()
        if self.variadic:
            return () if self.reads[0] else tuple(range(-1, len(node.args)))
        if (runs := tuple(map(bool, node.parents))) not in self._unread:
            unread = set(range(-1, len(runs)))
            for rule, names, will_run in zip(self.rules, self.reads, runs, strict=True):
                if rule and will_run:
                    order = [*inspect.signature(rule).parameters]
                    unread -= {order.index(name) - 2 for name in names.split()}  # After grad, out.
            self._unread[runs] = tuple(unread)
        return self._unread[runs]


def _keep_inputs(node: Node, inputs: Sequence[Any]) -> None:
    """Give a node copies of the arrays that users can write to, and the names of constants."""
    for position, x in enumerate(inputs):
        if isinstance(x, Tensor):
            if x._node is None and x._name is not None:
                node.constant_names = {**(node.constant_names or {}), position: x._name}
            if x._links is not None and x._links.has_outside_writer(x):
                node.args[position] = snapshot(x._data)
        elif isinstance(node.args[position], ndarray):
            node.args[position] = snapshot(node.args[position])


def _frozen(option: Any, op_name: str) -> Any:
    """An op's option as it is now, safe from the caller's later changes."""
    if type(option) in (tuple, list):
        return type(option)([x if type(x) in PLAIN else _frozen(x, op_name) for x in option])
    if type(option) is dict:
        return {key: _frozen(item, op_name) for key, item in option.items()}
    if isinstance(option, Tensor):
        if option.is_recorded:
            raise TypeError(
                f"{op_name} got a Tensor that requires a gradient as an option, which has no "
                "rule. Pass it as a positional input, or call .detach() on it."
            )
        return snapshot(option._data)
    if isinstance(option, tuple) and hasattr(option, "numel"):  # A `torch.Size`.
        return tuple(option)
    return snapshot(option) if isinstance(option, ndarray) else option
