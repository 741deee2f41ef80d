"""From a function with nested arguments and results to one op, with a rule for each array."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from ...core.conversion import Array, Mapped, as_numbers, value_of
from ...core.node import Node
from ...core.tensor import Tensor
from ...ops.custom import CustomOp, Isolated, IsolatedRule
from ...ops.errors import NotDifferentiableError
from ...ops.trees import leaves, rebuild
from ..setup.arguments import WRITES, BrokenRule, as_plain, labelled_inputs
from .precision import Precision

_MOST_ALONE = 8  # More inputs than this are a module's parameters, and would take long.
_NEGLIGIBLE = 1e-6

_precisions: WeakKeyDictionary[Adapter, Precision] = WeakKeyDictionary()
"""Not attributes, in which `tg.jit` would take a change for one of the user's."""


class NoDerivative(NotDifferentiableError):
    """The function given to `from_gradient` returns no derivative for this argument."""


class LeftAsNone(BrokenRule):
    """The function given to `from_gradient` returns None for this argument."""


class FlatCall(Protocol):
    """One call of the adapted code, as a function from a list of arrays to another."""

    def evaluate(self, arrays: list[Array]) -> list[Array]: ...

    def shares(self, wanted: list[int], inputs: list[Any], cotangents: list[Any]) -> list[Any]:
        """The gradients of the `wanted` inputs, given those of the outputs that are floats.

        Given Tensors, it records what it does. In place of a share that cannot be had, there
        is the error to raise, so that it does not spoil the others.
        """


class AdapterOp(CustomOp):
    """Each call gets its own op, which holds that call's settings and nesting."""

    def __init__(
        self, adapter: Adapter, flat: FlatCall, labels: Sequence[str], wanted: list[int]
    ) -> None:
        self.adapter, self._flat, self._wanted = adapter, flat, wanted
        self._forward_pass: tuple[list[Array], list[Array]] = [], []
        self._latest: tuple[list[Any], list[Any]] | None = None
        name = adapter.__name__
        rules = [
            IsolatedRule(functools.partial(self._rule, at), name, at) for at in range(len(labels))
        ]
        forward = Isolated(self._forward, f"the forward function of {name}")
        super().__init__(forward, *rules, name=name, roles=tuple(labels), on_complex="conjugated")

    def _forward(self, *inputs: Any) -> Any:
        arrays = _real(inputs)
        self.adapter.precision.choose(self._flat, arrays, self._wanted)
        outputs = self._flat.evaluate(arrays)
        self._forward_pass = [array.copy() for array in arrays], [x.copy() for x in outputs]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _rule(self, position: int, grad: Any, out: Any, *inputs: Any) -> Any:
        pairs = zip(*[x if isinstance(x, tuple) else (x,) for x in (grad, out)], strict=True)
        cotangents = [each for each, output in pairs if output.dtype.kind in "fc"]
        if any(isinstance(x, Tensor) for x in (*cotangents, *inputs)):
            if not _is_mapped(values := [*map(value_of, inputs)]):
                self._check_unchanged(_real(values))
            shares = self._flat.shares(self._wanted, [*inputs], cotangents)
        else:
            shares = self._all_shares(_real([*inputs, *cotangents]), len(inputs))
        if isinstance(share := shares[self._wanted.index(position)], Exception):
            raise share
        return share

    def _all_shares(self, arrays: list[Array], count: int) -> list[Any]:
        """The adapted code gives all at once, and the engine asks for one after another."""
        latest = self._latest
        if latest is None or not all(map(np.array_equal, arrays, latest[0])):
            self._check_unchanged(arrays[:count])
            kept = [array.copy() for array in arrays]
            latest = self._latest = (
                kept,
                self._flat.shares(self._wanted, kept[:count], kept[count:]),
            )
        return latest[1]

    def _check_unchanged(self, inputs: list[Array]) -> None:
        """The backward pass runs the code again. That also renews any cache of the code's own."""
        again, (given, outputs) = self._flat.evaluate(inputs), self._forward_pass
        # The engine may try a rule at other inputs, to see whether a NaN is a false one.
        if all(map(np.array_equal, inputs, given)) and not all(map(self._is_close, again, outputs)):
            raise RuntimeError(
                f"{self.name} gave another result when the backward pass ran it again, so its "
                "gradient would be that of another function. Give it all that varies as arguments: "
                "loop variables, counters, and random numbers that are not PyTorch's default ones."
            )

    def _is_close(self, first: Array, second: Array) -> bool:
        first, second = (np.asarray(x, np.result_type(x, float)) for x in (first, second))
        size = np.max(np.abs(first), where=np.isfinite(first), initial=0)
        tolerance = size * max(1e-5, 2 * self.adapter.precision.rounding)
        return first.shape == second.shape and np.allclose(first, second, 0, tolerance, True)

    def input_that_differs_alone(self, node: Node) -> str | None:
        """The first whose gradient is another if it is the only one that is asked for."""
        if not (self.adapter.may_skip_gradients and 1 < len(self._wanted) <= _MOST_ALONE):
            return None
        inputs = _real(node.args)
        floats = [x for x in self._flat.evaluate(inputs) if x.dtype.kind in "fc"]
        cotangents = [np.cos(np.arange(x.size)).reshape(x.shape).astype(x.dtype) for x in floats]
        together = self._flat.shares(self._wanted, inputs, cotangents)
        for at, share in zip(self._wanted, together, strict=True):
            (alone,) = self._flat.shares([at], inputs, cotangents)
            if not (self._is_close(share, alone) or np.abs(share - alone).max() < _NEGLIGIBLE):
                return self.roles[at]
        return None


def _is_mapped(values: Sequence[Any]) -> bool:
    return any(issubclass(type(x), Mapped) for x in values)


def _real(values: Sequence[Any]) -> list[Array]:
    """On this error, `tg.vmap` calls the op again for each example."""
    if _is_mapped(values):
        raise TypeError("an adapter needs real arrays.")
    return [np.asarray(x) for x in values]


def apply(adapter: Adapter, flat: FlatCall, values: list[Any], labels: Sequence[str]) -> list[Any]:
    """The outputs: Tensors if any of `values` is one, and otherwise arrays."""
    wanted = [at for at, x in enumerate(values) if isinstance(x, Tensor) and x.requires_grad]
    result = AdapterOp(adapter, flat, labels, wanted)(*values)
    return list(result) if isinstance(result, tuple) else [result]


class Binding:
    """A call's arguments, split into the arrays and all the rest. Likewise for its result."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._tree = [list(args), kwargs]
        self._items = [as_plain(x) for x in leaves(self._tree)]
        self._places = [at for at, x in enumerate(self._items) if _is_array(x)]
        self.values = [self._items[at] for at in self._places]
        names = [label for label, _ in labelled_inputs(args, kwargs)]
        self.labels = [names[at] for at in self._places]
        for at in self._places:  # The graph must not keep the Tensors alive.
            self._items[at] = None
        self._tree, self._result = rebuild(self._tree, self._items), None

    def arguments(self, arrays: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """With `arrays` in place of `values`."""
        given = dict(zip(self._places, arrays, strict=True))
        args, kwargs = rebuild(self._tree, [given.get(at, x) for at, x in enumerate(self._items)])
        return args, kwargs

    def call(self, f: Callable[..., Any], arrays: Sequence[Any]) -> Any:
        """`f` of those arguments. It may not replace what their lists and dicts hold."""
        args, kwargs = self.arguments(arrays)
        before = labelled_inputs(args, kwargs)
        result = f(*args, **kwargs)
        after = dict(labelled_inputs(args, kwargs))
        for label, x in before:
            if after.get(label) is not x:
                raise BrokenRule(WRITES.format("the adapted code", label))
        return result

    def outputs(self, result: Any) -> list[Any]:
        """The arrays and numbers in a result, whose nesting is noted for `nested`."""
        items = leaves(result)
        found = [x for x in items if _is_output(x)]
        if not found:
            raise TypeError(f"the function must return arrays, not {type(result).__name__}.")
        self._result = rebuild(result, [... if _is_output(x) else x for x in items])
        return found

    def nested(self, outputs: Sequence[Any]) -> Any:
        remaining = iter(outputs)
        return rebuild(
            self._result, [next(remaining) if x is ... else x for x in leaves(self._result)]
        )


def _is_array(x: Any) -> bool:
    return isinstance(x, Tensor) or (isinstance(x, np.ndarray) and x.dtype.kind in "biufc")


def _is_output(x: Any) -> bool:
    return hasattr(x, "dtype") or isinstance(x, float | complex)


class Adapter:
    """A function of Tensors, whose values and derivatives come from another library."""

    has_settings = True  # Whether a Python float among arrays is meant as a constant.
    may_skip_gradients = False  # Whether the code is told which gradients are needed.
    needs_holomorphic = False  # Whether a complex output's derivative is one complex number.
    conjugate_remedy: str
    """What to say if the code follows the opposite convention for complex gradients."""

    def __init__(self, f: Callable[..., Any], maker: str) -> None:
        if not callable(f):
            raise TypeError(f"{maker} takes a function, not {type(f).__name__}.")
        owner = getattr(f, "__self__", None)  # As in Cube.apply.
        name = getattr(owner if isinstance(owner, type) else f, "__name__", type(f).__name__)
        self.f, self.__name__ = f, str(name).strip("_<>")

    @property
    def precision(self) -> Precision:
        return _precisions.setdefault(self, Precision())

    def flat(self, binding: Binding) -> FlatCall:
        raise NotImplementedError

    def on_copies(
        self, run: Callable[[list[Array]], Any], arrays: list[Array], labels: Sequence[str]
    ) -> Any:
        """`run` of copies in the code's own floats. Only a module's buffers may change."""
        copies = [*map(self.precision.cast, arrays)]
        before = [copy.tobytes() for copy in copies]
        result = run(copies)
        for label, copy, content in zip(labels, copies, before, strict=True):
            if copy.tobytes() != content and not label.startswith("buffer,"):
                raise BrokenRule(WRITES.format(f"{self.__name__} or its derivative", label))
        return result

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        args = tuple(as_numbers(x, complex) if _is_numbers(x) else x for x in args)
        binding = Binding(args, kwargs)
        values, binding.values = binding.values, []
        if not values:
            raise TypeError(f"{self.__name__} got no array or Tensor. Pass a number as an array.")
        return binding.nested(self.outputs(binding, values))

    def outputs(self, binding: Binding, values: list[Any]) -> list[Any]:
        return apply(self, self.flat(binding), values, binding.labels)

    def __repr__(self) -> str:
        return f"<{self.__name__}, with its own derivatives>"


def _is_numbers(x: Any) -> bool:
    """Whether it is a list of floats, which stands for an array. One of integers may be a shape."""
    items = leaves(x) if isinstance(x, list) else []
    kinds = set(map(type, items))
    return bool(kinds - {int}) and kinds <= {int, float, complex}


Function = Callable[[list[Any]], list[Any]]
"""From a list of the library's own arrays to another."""


class Autodiff(Adapter):
    """PyTorch or JAX, in which a function's backward pass is another such function."""

    def function(self, binding: Binding) -> Function:
        return lambda values: binding.outputs(binding.call(self.f, values))

    def flat(self, binding: Binding) -> FlatCall:
        return _Derivative(self, self.function(binding), binding.labels)

    def run(self, function: Function, arrays: list[Array]) -> list[Array]:
        raise NotImplementedError

    def pullback(self, function: Function, wanted: list[int], count: int) -> Function:
        """From `count` inputs and the float outputs' gradients to those of the `wanted` inputs."""
        raise NotImplementedError


@dataclass
class _Derivative:
    """Of any order: the function, its backward pass, the backward pass of that, and so on."""

    library: Autodiff
    function: Function
    labels: list[str]

    def evaluate(self, arrays: list[Array]) -> list[Array]:
        run = functools.partial(self.library.run, self.function)
        outputs: list[Array] = self.library.on_copies(run, arrays, self.labels)
        return outputs

    def shares(self, wanted: list[int], inputs: list[Any], cotangents: list[Any]) -> list[Any]:
        labels = [*self.labels, *["the upstream gradient"] * len(cotangents)]
        back = _Derivative(
            self.library, self.library.pullback(self.function, wanted, len(inputs)), labels
        )
        values = [*inputs, *cotangents]
        if any(hasattr(x, "requires_grad") for x in values):
            return apply(self.library, back, values, labels)
        return back.evaluate(values)
