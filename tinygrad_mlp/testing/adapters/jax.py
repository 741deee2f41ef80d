"""JAX's functions."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.conversion import Array
from .adapter import Autodiff, Binding, Function


def from_jax(f: Callable[..., Any]) -> Callable[..., Any]:
    """A function of Tensors whose values and derivatives, of any order, come from JAX.

    `f` is a `jax.custom_vjp`, a `jax.custom_jvp`, or any function of JAX's arrays. It runs in
    float64 whatever JAX's own setting is, or in float32 if it refuses that. It is differentiated in
    reverse mode. A Python float among arrays is a setting, and a check skips dataclass pytrees.
    Its complex gradients are read as JAX's, ∂f/∂x − i ∂f/∂y.
    """
    if "jax" not in sys.modules:
        raise TypeError("from_jax takes JAX's code, but jax has not been imported.")
    return _Jax(f, "from_jax")


class _Jax(Autodiff):
    conjugate_remedy = (
        "There is one conjugate too many, as in a rule ported from PyTorch. In JAX, a rule gives "
        "grad * derivative, and the gradient of a real function is ∂loss/∂x − i ∂loss/∂y."
    )

    def run(self, function: Function, arrays: list[Array]) -> list[Array]:
        jax = sys.modules["jax"]
        enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64
        with enable_x64(any(array.dtype in (float, complex) for array in arrays)):
            outputs = function([*map(jax.numpy.asarray, arrays)])
        return [np.array(x, np.float32 if "bfloat" in str(x.dtype) else None) for x in outputs]

    def pullback(self, function: Function, wanted: list[int], count: int) -> Function:
        jax = sys.modules["jax"]

        def pulled(values: list[Any]) -> list[Any]:
            def of_wanted(*moved: Any) -> list[Any]:
                given = dict(zip(wanted, moved, strict=True))
                outputs = function([given.get(at, x) for at, x in enumerate(values[:count])])
                return [x for x in outputs if jax.numpy.issubdtype(x.dtype, jax.numpy.inexact)]

            outputs, pull = jax.vjp(of_wanted, *[values[at] for at in wanted])
            pairs = zip(outputs, values[count:], strict=True)
            # JAX's complex gradients are the conjugates of ours, both going in and coming out.
            shares = pull([grad.astype(output.dtype).conj() for output, grad in pairs])
            return [share.conj() for share in shares]

        return pulled

    def function(self, binding: Binding) -> Function:
        call = super().function(binding)
        return lambda values: [*map(sys.modules["jax"].numpy.asarray, call(values))]
