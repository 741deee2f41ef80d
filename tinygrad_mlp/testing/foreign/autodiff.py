"""What PyTorch and JAX have in common: a function's backward pass is another such function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...core.conversion import Array
from .adapter import Adapter, Binding, Flat, apply

Function = Callable[[list[Any]], list[Any]]
"""From a list of the library's own arrays to another."""


class Autodiff(Adapter):
    def function(self, binding: Binding) -> Function:
        def call(values: list[Any]) -> list[Any]:
            args, kwargs = binding.arguments(values)
            return binding.outputs(self.f(*args, **kwargs))

        return call

    def flat(self, binding: Binding) -> Flat:
        return _Level(self, self.function(binding), binding.labels)

    def run(self, function: Function, arrays: list[Array]) -> list[Array]:
        raise NotImplementedError

    def pullback(self, function: Function, wanted: list[int], count: int) -> Function:
        """From `count` inputs and the float outputs' gradients to those of the `wanted` inputs."""
        raise NotImplementedError


@dataclass
class _Level:
    """The function, or its backward pass, or the backward pass of that, and so on."""

    library: Autodiff
    function: Function
    labels: list[str]

    def evaluate(self, arrays: list[Array]) -> list[Array]:
        return self.library.run(self.function, [*map(self.library.precision.cast, arrays)])

    def shares(self, wanted: list[int], inputs: list[Any], cotangents: list[Any]) -> list[Any]:
        labels = [*self.labels, *["the upstream gradient"] * len(cotangents)]
        back = _Level(
            self.library, self.library.pullback(self.function, wanted, len(inputs)), labels
        )
        values = [*inputs, *cotangents]
        if any(hasattr(x, "requires_grad") for x in values):
            return apply(self.library, back, values, labels)
        return back.evaluate(values)
