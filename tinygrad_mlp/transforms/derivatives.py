"""Functions that turn a function into its derivative.

Arguments and results may be nested lists, tuples, dicts and dataclasses. The results are arrays,
unless an argument is a Tensor or they depend on a recorded one: that is how transforms nest.
"""

from collections.abc import Callable, Mapping
from typing import Any, Concatenate, Literal, ParamSpec, Protocol, TypeAlias, TypeVar

import numpy as np

from ..core.conversion import Array
from ..core.tensor import Tensor
from ..ops.common import operand
from ..ops.trees import map_leaves, rebuild
from .evaluation import Argnums, Evaluation, pull_back
from .jacobians import jacobian_blocks
from .nesting import closed, opened, wraps

# A derivative has the parameters of its function. That function is handed a Tensor as `First`,
# but the caller may pass any `Numbers` there.
First = TypeVar("First", bound=Any)  # Without the bound, pyright lets a lambda do nothing with it.
Point = TypeVar("Point", contravariant=True)
Rest = ParamSpec("Rest")
Numbers: TypeAlias = (
    float | np.generic | Array | Tensor | list[Any] | tuple[Any, ...] | Mapping[Any, Any]
)


class _Product(Protocol[Point, Rest]):
    """A function of a point and a vector, and of the other arguments of `f`."""

    def __call__(
        self, x: Point | Numbers, v: Any, *args: Rest.args, **kwargs: Rest.kwargs
    ) -> Any: ...


def _aligned(vector: Any, template: Any, what: str) -> list[Any]:
    """The leaves of `vector`, checked against those of `template` and in their order."""
    if isinstance(template, dict):
        if isinstance(vector, dict) and vector.keys() == template.keys():
            return [x for key in template for x in _aligned(vector[key], template[key], what)]
    elif isinstance(template, list | tuple):
        if isinstance(vector, list | tuple | np.ndarray) and len(vector) == len(template):
            return [x for pair in zip(vector, template, strict=True) for x in _aligned(*pair, what)]
    elif not isinstance(vector, dict) and operand(vector).shape == np.shape(template):
        return [operand(vector)]
    raise ValueError(
        f"v must have the nesting and shapes of the function's {what}, "
        f"{map_leaves(np.shape, template)}, but has {map_leaves(np.shape, vector)}."
    )


def value_and_grad(
    f: Callable[Concatenate[First, Rest], object], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[Concatenate[First | Numbers, Rest], tuple[Any, Any]]:
    """A function that returns `f`'s value, a single number, and its gradient.

    With `has_aux`, `f` returns `(value, aux)`, and the result is `((value, aux), gradient)`.
    """

    @wraps(f)
    def value_and_gradient(*args: Any, **kwargs: Any) -> Any:
        call = Evaluation(f, argnums, args, kwargs, has_aux=has_aux)
        gradient, value = call.gradient(), call.export(call.outputs[0])
        return (value, call.aux) if has_aux else value, gradient

    return value_and_gradient


def grad(
    f: Callable[Concatenate[First, Rest], object], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[Concatenate[First | Numbers, Rest], Any]:
    """The gradient of `f`, which returns one number, in the argument(s) at `argnums`.

    With `has_aux`, `f` returns `(value, aux)`, and the result is `(gradient, aux)`.

    >>> grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
    array([2., 4.])
    """

    @wraps(f)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        call = Evaluation(f, argnums, args, kwargs, has_aux=has_aux)
        return (call.gradient(), call.aux) if has_aux else call.gradient()

    return gradient


def jacobian(
    f: Callable[Concatenate[First, Rest], object],
    argnums: Argnums = 0,
    *,
    mode: Literal["auto", "forward", "reverse"] = "auto",
) -> Callable[Concatenate[First | Numbers, Rest], Any]:
    """All first derivatives of `f`, with shape `output.shape + input.shape`.

    For nested values, each leaf of the output is replaced by the input's nesting. The work grows
    with the size of the input in "forward" mode, and with that of the output in "reverse" mode.
    """
    if mode not in ("auto", "forward", "reverse"):
        raise ValueError(f'mode must be "auto", "forward" or "reverse", not {mode!r}.')

    @wraps(f)
    def derivatives(*args: Any, **kwargs: Any) -> Any:
        call = Evaluation(f, argnums, args, kwargs)
        rows = [call.exported(call.argument, row) for row in jacobian_blocks(call, mode)]
        return closed(rebuild(call.result, rows))

    return derivatives


def hessian(
    f: Callable[Concatenate[First, Rest], object], argnums: Argnums = 0
) -> Callable[Concatenate[First | Numbers, Rest], Any]:
    """All second derivatives of `f`, with shape `output.shape + input.shape + input.shape`."""
    return jacobian(jacobian(f, argnums), argnums)


def vjp(f: Callable[Concatenate[First, Rest], object]) -> _Product[First, Rest]:
    """`vjp(f)(x, v)` is `v` times the Jacobian of `f` at `x`. Further arguments go to `f`."""

    @wraps(f)
    def product(x: Any, v: Any, *args: Any, **kwargs: Any) -> Any:
        call = Evaluation(f, 0, (x, *args), kwargs, v := opened(v))
        shares = call.pull_back(_aligned(v, call.result, "result"), call.recorded)
        return call.exported(call.argument, shares)

    return product


def jvp(f: Callable[Concatenate[First, Rest], object]) -> _Product[First, Rest]:
    """`jvp(f)(x, v)` is the Jacobian of `f` at `x` times `v`. Further arguments go to `f`."""

    @wraps(f)
    def product(x: Any, v: Any, *args: Any, **kwargs: Any) -> Any:
        directions = _aligned(v := opened(v), opened(x), "argument")
        call = Evaluation(f, 0, (x, *args), kwargs, v)
        return call.exported(call.result, pull_back(*call.transposed(), directions, call.recorded))

    return product


def hvp(f: Callable[Concatenate[First, Rest], object]) -> _Product[First, Rest]:
    """`hvp(f)(x, v)` is the Hessian of `f` at `x` times `v`, without forming the Hessian."""
    return vjp(grad(f))
