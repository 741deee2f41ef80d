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
from ..setup.arguments import BrokenRule
from .adapter import Adapter, Binding, FlatCall, LeftAsNone, NoDerivative

_HOW_TO_LEAVE_OUT = (
    "If that is data, give it to gradcheck as a keyword, or check a lambda of the other inputs."
)


def from_gradient(
    f: Callable[..., Any],
    grad: Callable[..., Any] | Literal[True],
    hess: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """A function of Tensors whose value comes from `f`, and whose derivative from `grad`.

    `grad` takes the arguments of `f`. It returns the derivative for the first, in the same nesting,
    or a tuple with one for each of the first few. A derivative is a gradient, a Jacobian of shape
    `output.shape + input.shape`, or for an elementwise `f` an array like the output. If `f` returns
    a tuple, so does `grad`. With `grad=True`, `f` returns `(value, derivative)`. The arguments
    after those are data. Asking for a derivative that is None or missing raises.
    A dict's keys may have a `d` in front, as in "dW", and a Jacobian may be sparse.

    `hess` is to `grad` what `grad` is to `f`, and gives the second order.

    For a complex argument, the gradient of a real output is ∂f/∂x + i ∂f/∂y. A complex output must
    be holomorphic in it, and `grad` gives the plain derivative f′(z). For any other,
    return the real and imaginary parts as two outputs.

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
        return map_leaves(_dense, _as_arrays(self.binding.call(f, values)))

    def _run_on_copies(self, f: Callable[..., Any], arrays: list[Array]) -> Any:
        return self.adapter.on_copies(lambda x: self._run(f, x), arrays, self.binding.labels)

    def evaluate(self, arrays: list[Array]) -> list[Array]:
        result = self._run_on_copies(self.adapter.f, arrays)
        return [np.asarray(x) for x in self.binding.outputs(result)]

    def shares(self, wanted: list[int], inputs: list[Any], cotangents: list[Any]) -> list[Any]:
        adapter, binding = self.adapter, self.binding
        if not any(isinstance(x, Tensor) for x in inputs):
            result = self._run_on_copies(adapter.grad, inputs)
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
        args, kwargs = binding.arguments([_Place(at, np.shape(x)) for at, x in enumerate(inputs)])
        totals: dict[int, Any] = {}
        errors: dict[int, Exception] = {}
        for derivatives, cotangent in zip(by_output, cotangents, strict=True):
            matched = self._matched(args, len(kwargs), derivatives, cotangent.shape)
            for at, derivative in matched.items():
                if isinstance(derivative, Exception):
                    errors[at] = derivative
                else:
                    share = _product(cotangent, derivative, np.shape(inputs[at]))
                    totals[at] = totals[at] + share if at in totals else share
        for at in set(wanted) - totals.keys() - errors.keys():
            errors[at] = NoDerivative(
                f"the gradient that was given for {adapter.__name__} has none for "
                f"{binding.labels[at]}. Add it, or .detach() that argument."
            )
        return [errors.get(at) or totals[at] for at in wanted]

    def _matched(
        self, args: list[Any], keywords: int, result: Any, output: Shape
    ) -> dict[int, Any]:
        """The derivatives by input: those of the first argument if they fit it, or else of each."""

        def fit(found: dict[int, Any]) -> tuple[int, int]:
            return sum(not isinstance(x, Exception) for x in found.values()), len(found)

        first = self._paired(args if result is None else args[0], result, output)
        is_several = isinstance(result, tuple | list) and 0 < len(result) <= len(args) + keywords
        if not is_several or 0 < len(first) == fit(first)[0]:
            return first
        each = self._paired(args[: len(result)], result[: len(args)], output)
        return max(first, each, key=fit)

    def _paired(self, argument: Any, derivative: Any, output: Shape) -> dict[int, Any]:
        """By input: its derivative, or the error that says why there is none."""
        places = _places(argument)

        def refused(kind: type[Exception], what: str, remedy: str) -> dict[int, Any]:
            start = f"the gradient of {self.adapter.__name__} {what} for"
            return {x.at: kind(f"{start} {self.binding.labels[x.at]}. {remedy}") for x in places}

        if derivative is None or not places:
            return refused(LeftAsNone, "is None or missing", _HOW_TO_LEAVE_OUT)
        if isinstance(derivative, str | type(...)):
            return refused(BrokenRule, f"is {derivative!r}", "It must be numbers.")
        if isinstance(argument, _Place):
            shape = _shape_of(derivative)
            if shape is not None and _kind_of(shape, output, argument.shape):
                return {argument.at: derivative}
            return refused(
                BrokenRule,
                "has several parts" if shape is None else f"has shape {shape}",
                f"For an input of shape {argument.shape} and an output of shape {output}, it must "
                f"have shape {output + argument.shape}. Look for a missing sum or transpose, and "
                "check that the gradients are in the order of the arguments.",
            )
        if isinstance(argument, dict) and isinstance(derivative, dict):
            derivative = [derivative.get(key, derivative.get(f"d{key}")) for key in argument]
        items = list(argument.values() if isinstance(argument, dict) else argument)
        if getattr(derivative, "shape", ())[-1:] == (len(items),) and not any(
            x.shape for x in places
        ):
            derivative = [derivative[..., at] for at in range(len(items))]  # A tuple for a vector.
        if not isinstance(derivative, tuple | list) or len(derivative) != len(items):
            remedy = f"It must be nested as its argument is, which has {len(items)} parts."
            return refused(BrokenRule, "has no place", remedy)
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
    parts = [None] * count if parts is None else parts
    if not isinstance(parts, tuple | list) or len(parts) != count:
        raise BrokenRule(f"the function has {count} outputs, so its gradient must have as many.")
    return list(parts)


def _as_arrays(result: Any) -> Any:
    """A list of plain numbers is an array, as it is to SciPy."""
    is_numbers = isinstance(result, list) and all(map(np.isscalar, leaves(result)))
    if not (is_numbers or type(result) is int):
        return result
    if is_numbers and len({np.shape(x) for x in result}) > 1:  # One list for each argument.
        return [*map(_as_arrays, result)]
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
    """A Jacobian may be flattened, or have axes of length 1 anywhere, but not be transposed.

    A gradient must have its argument's very shape, or `b -= rate * gradient` would go wrong.
    """
    if not output and math.prod(argument) != 1:
        return "Jacobian" if shape == argument else None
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
