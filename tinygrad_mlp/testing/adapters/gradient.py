"""A NumPy function with its gradient or Jacobian, as SciPy takes them and students write them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ...core.conversion import Array, Shape
from ...core.tensor import Tensor
from ...ops.common import conjugated, is_complex
from ...ops.errors import NotDifferentiableError
from ...ops.trees import leaves, map_leaves
from .adapter import Adapter, Binding, FlatCall


def from_gradient(
    f: Callable[..., Any],
    grad: Callable[..., Any] | Literal[True],
    hess: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """A function of Tensors whose value comes from `f`, and whose derivative from `grad`.

    `grad` takes the arguments of `f`. It returns the derivative for the first, in the same nesting,
    or a tuple with one for each of the first few. A derivative is a gradient, a Jacobian of shape
    `output.shape + input.shape`, or for an elementwise `f` an array like the output. If `f` returns
    a tuple, so does `grad`. With `grad=True`, `f` returns `(value, derivative)`.

    `hess` is to `grad` what `grad` is to `f`, and gives the second order.

    For a complex argument, the gradient of a real output is ∂f/∂x + i ∂f/∂y. A complex output must
    be holomorphic in it, and `grad` gives the plain derivative f′(z).

    >>> square = from_gradient(lambda x: x @ x, lambda x: 2 * x)
    >>> square(Tensor([3.0, 4.0])).item()
    25.0
    """
    if not (grad is True or callable(grad)) or not (hess is None or callable(hess)):
        raise TypeError(
            "from_gradient takes a function and its gradient as another function, or grad=True if "
            "the first returns both."
        )
    return _Gradient(f, grad, hess)


class _Gradient(Adapter):
    has_settings = False  # Its gradient says which arguments are.
    needs_holomorphic = True
    conjugate_remedy = (
        "It is the conjugate of the right one, so return its np.conj. A complex output takes the "
        "plain derivative. A real one takes ∂f/∂x + i ∂f/∂y, as in PyTorch, where JAX and HIPS "
        "autograd give ∂f/∂x − i ∂f/∂y."
    )

    def __init__(self, f: Any, grad: Any, hess: Any) -> None:
        super().__init__(f, "from_gradient")
        if grad is True:
            self.f, grad = _part_of(f, 0), _part_of(f, 1)
        self.grad = grad
        self.recorded_grad = None if hess is None else _Gradient(grad, hess, None)

    def flat(self, binding: Binding) -> FlatCall:
        return _Call(self, binding)


def _part_of(f: Callable[..., Any], part: int) -> Callable[..., Any]:
    return lambda *args, **kwargs: f(*args, **kwargs)[part]


@dataclass
class _Call:
    adapter: _Gradient
    binding: Binding

    def _run(self, f: Callable[..., Any], values: list[Any]) -> Any:
        args, kwargs = self.binding.arguments(values)
        return map_leaves(_dense, _as_arrays(f(*args, **kwargs)))

    def evaluate(self, arrays: list[Array]) -> list[Array]:
        result = self._run(self.adapter.f, [*map(self.adapter.precision.cast, arrays)])
        return [np.asarray(x) for x in self.binding.outputs(result)]

    def shares(self, wanted: list[int], inputs: list[Any], cotangents: list[Any]) -> list[Any]:
        adapter, binding = self.adapter, self.binding
        if not any(isinstance(x, Tensor) for x in inputs):
            result = self._run(adapter.grad, [*map(adapter.precision.cast, inputs)])
        elif any(is_complex(inputs[at]) for at in wanted) and not all(map(is_complex, cotangents)):
            raise NotDifferentiableError(
                "no one hess holds the second derivatives of a real function of complex numbers. "
                "Give from_gradient a function of the real and imaginary parts."
            )
        elif adapter.recorded_grad is not None:
            result = self._run(adapter.recorded_grad, inputs)
        else:
            raise NotDifferentiableError("from_gradient was given no hess.")
        by_output = [result] if len(cotangents) == 1 else _one_for_each(result, len(cotangents))
        places, _ = binding.arguments([_Place(at, np.shape(x)) for at, x in enumerate(inputs)])
        totals: dict[int, Any] = {}
        for derivatives, cotangent in zip(by_output, cotangents, strict=True):
            for at, derivative in self._matched(places, derivatives, cotangent.shape).items():
                share = _product(cotangent, derivative, np.shape(inputs[at]))
                totals[at] = totals[at] + share if at in totals else share
        return [totals.get(at) for at in wanted]

    def _matched(self, args: list[Any], result: Any, output: Shape) -> dict[int, Any]:
        """The derivatives by input: those of the first argument if they fit it, or else of each."""
        try:
            return self._paired(args[0], result, output)
        except ValueError:
            if not (isinstance(result, tuple | list) and 0 < len(result) <= len(args)):
                raise
        return self._paired(args[: len(result)], result, output)

    def _paired(self, argument: Any, derivative: Any, output: Shape) -> dict[int, Any]:
        if derivative is None or not (places := _places(argument)):
            return {}
        name = f"the gradient of {self.adapter.__name__}"
        if isinstance(argument, _Place):
            shape = _shape_of(derivative)
            if shape is None or _kind_of(shape, output, argument.shape) is None:
                raise ValueError(
                    f"{name} has {'several parts' if shape is None else f'shape {shape}'} for "
                    f"{self.binding.labels[argument.at]}, of shape {argument.shape}. For an output "
                    f"of shape {output}, it must have shape {output + argument.shape}. If it is "
                    "for a later argument, put that first, or return (None, derivative)."
                )
            return {argument.at: derivative}
        if isinstance(argument, dict) and isinstance(derivative, dict):
            keys = [key if key in derivative else f"d{key}" for key in argument]  # As in "dW1".
            pairs = zip(argument.items(), keys, strict=True)
            if missing := [key for (key, x), own in pairs if own not in derivative and _places(x)]:
                raise ValueError(f"{name} lacks {missing}. Give None for what is not trained.")
            derivative = [derivative.get(key) for key in keys]
        items = list(argument.values() if isinstance(argument, dict) else argument)
        if getattr(derivative, "shape", ())[-1:] == (len(items),) and not any(
            x.shape for x in places
        ):
            derivative = [derivative[..., at] for at in range(len(items))]  # A tuple for a vector.
        if not isinstance(derivative, tuple | list) or len(derivative) != len(items):
            raise ValueError(
                f"{name} must be nested as its argument is, which has {len(items)} parts."
            )
        parts = [self._paired(*pair, output) for pair in zip(items, derivative, strict=True)]
        return {at: each for found in parts for at, each in found.items()}


@dataclass(frozen=True)
class _Place:
    """Stands for input `at` of the op, in the nesting of the function's arguments."""

    at: int
    shape: Shape


def _places(argument: Any) -> list[_Place]:
    return [x for x in leaves(argument) if isinstance(x, _Place)]


def _one_for_each(result: Any, count: int) -> list[Any]:
    parts = list(result.values()) if isinstance(result, dict) else result
    if not isinstance(parts, tuple | list) or len(parts) != count:
        raise ValueError(f"the function has {count} outputs, so its gradient must have as many.")
    return list(parts)


def _as_arrays(result: Any) -> Any:
    """A list of plain numbers is an array, as it is to SciPy."""
    is_numbers = isinstance(result, list) and all(map(np.isscalar, leaves(result)))
    if not (is_numbers or type(result) is int):
        return result
    return np.array(result, complex if np.iscomplexobj(result) else float)


def _dense(x: Any) -> Any:
    return x.toarray() if hasattr(x, "toarray") else np.asarray(x) if type(x) is np.matrix else x


def _shape_of(derivative: Any) -> Shape | None:
    """None if it has several parts, each of which is an array."""
    is_nested = isinstance(derivative, tuple | list) and not all(
        map(np.isscalar, leaves(derivative))
    )
    return None if is_nested or isinstance(derivative, dict) else tuple(np.shape(derivative))


def _kind_of(shape: Shape, output: Shape, argument: Shape) -> str | None:
    """A Jacobian may be flattened, or have axes of length 1 anywhere, but not be transposed."""
    flat = (math.prod(output), math.prod(argument))
    long = [size for size in shape if size != 1]
    if any(long == [size for size in each if size != 1] for each in (output + argument, flat)):
        return "Jacobian"
    sizes = zip(argument[::-1], output[::-1], strict=False)
    broadcasts = len(argument) <= len(output) and all(own in (1, size) for own, size in sizes)
    return "elementwise" if broadcasts and shape in (output, ()) else None


def _product(cotangent: Any, derivative: Any, argument: Shape) -> Any:
    derivative = derivative if isinstance(derivative, Tensor) else np.asarray(derivative)
    if is_complex(cotangent):  # For a real output, `derivative` is the gradient already.
        derivative = conjugated(derivative)
    if _kind_of(derivative.shape, cotangent.shape, argument) == "Jacobian":
        matrix = derivative.reshape(cotangent.size, math.prod(argument))
        return (cotangent.reshape(-1) @ matrix).reshape(argument)
    share = cotangent * derivative
    copied = [at for at in range(-share.ndim, 0) if -at > len(argument) or argument[at] == 1]
    return share.sum(axis=tuple(copied)).reshape(argument)
