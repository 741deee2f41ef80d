"""Functions that turn a function into its derivative.

Arguments and results may be nested lists, tuples and dicts. Arrays in give arrays out. Tensors in
give Tensors out, which are recorded if they depend on recorded ones: that is how transforms nest.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Concatenate, ParamSpec, Protocol, TypeAlias, TypeVar

import numpy as np

from .core.gradients import gradients
from .core.mode import current_mode, enable_grad, use_mode
from .core.node import Node, ancestry
from .core.tensor import Tensor, as_tensor
from .ops.common import floating, operand
from .ops.slots import node_of
from .support.aliases import Array
from .support.diagnostics import NotDifferentiableError
from .support.inputs.labels import check_indexing, could_be_a_label, is_labelled
from .support.trees import leaves, map_leaves, rebuild
from .support.usage import warn

Function = Callable[..., Any]
Argnums = int | Sequence[int]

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


class _Evaluation:
    """One call of a function, recorded so that it can be differentiated in chosen arguments."""

    def __init__(
        self, f: Function, argnums: Argnums, args: Sequence[Any], kwargs: Any, vector: Any = ()
    ) -> None:
        mode = current_mode()
        positions = _positions(argnums, len(args))
        given = [args[position] for position in positions]
        # Fresh nodes keep this derivative apart from any other that involves the same Tensors.
        sources = [floating(as_tensor(x)) for x in leaves(given)]
        roots = [x if x.is_recorded else x.detach().requires_grad_() for x in sources]
        with use_mode(recording=True, inside_transform=True):
            self.variables = [x.clone() for x in roots]
            arguments = list(args)
            clones = [x.clone() for x in self.variables]  # f may update them.
            copies, handed = rebuild(given, clones), list(map(node_of, clones))
            for position, copy in zip(positions, copies, strict=True):
                arguments[position] = copy
            self.result = _call(f, arguments, kwargs)
        if self.result is None:
            raise TypeError("the function returned None. Return the value to differentiate.")
        self.argument = tuple(given) if np.iterable(argnums) else given[0]
        self.outputs = [as_tensor(leaf) for leaf in leaves(self.result)]
        for leaf, node in zip(leaves(given), handed, strict=True):
            if is_labelled(leaf) and _is_indexed(node, self.outputs):
                check_indexing(leaf)

        everything = leaves([list(args), kwargs, vector])
        self.gives_tensors = any(isinstance(leaf, Tensor) for leaf in everything)
        self.recorded = False
        if mode.recording and (self.gives_tensors or mode.inside_transform):
            self.recorded = any(x.is_recorded for x in sources) or _needs_graph(
                self.outputs + leaves(vector), roots
            )
            self.gives_tensors |= self.recorded
        elif mode.recording and _needs_graph(self.outputs, roots):
            warn(
                "the function uses Tensors that require a gradient, but was given none, so its "
                "derivative comes back as a plain array and no gradient can flow through it to "
                "them. To train through it, pass a Tensor as the argument. If the bare numbers are "
                "meant, call it under tg.no_grad()."
            )

    def pull_back(self, seeds: Sequence[Any], create_graph: bool) -> list[Tensor]:
        """The gradient of the outputs, weighted by `seeds`, for each variable."""
        return _pull_back(self.outputs, self.variables, seeds, create_graph)

    def export(self, x: Tensor) -> Any:
        if self.gives_tensors:
            return x if self.recorded else x.detach()
        return x.numpy()[()]  # A NumPy scalar if it has no axes.

    def gradient(self) -> Any:
        if len(self.outputs) != 1 or self.outputs[0].size != 1:
            shapes = rebuild(self.result, [output.shape for output in self.outputs])
            raise ValueError(
                f"a gradient needs a function that returns one number, but this one gave shape "
                f"{shapes}. Reduce it with np.sum, or use tg.jacobian."
            )
        return rebuild(self.argument, map(self.export, self.pull_back([None], self.recorded)))


def _call(f: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    try:
        return f(*args, **kwargs)
    except ValueError as error:  # NumPy hides the cause behind "setting an array element with...".
        if not isinstance(error.__cause__, NotDifferentiableError):
            raise
        raise NotDifferentiableError(
            "a plain array cannot hold a value that requires a gradient, as in `array[0] = t`. "
            "Start from np.zeros_like(t) or tg.zeros(shape), which are Tensors, or collect the "
            "values in a list and np.stack them."
        ).with_traceback(error.__traceback__) from None


def _is_indexed(argument: Node | None, outputs: Sequence[Tensor]) -> bool:
    """Whether the outputs come from `argument[i]`, for an integer or an array of them."""
    nodes = ancestry(*filter(None, map(node_of, outputs)))
    indices = [node.options.get("index") for node in nodes if argument in node.parents[:1]]
    return any(index and could_be_a_label(index[0]) for index in indices)


def _needs_graph(values: Sequence[Any], own: Sequence[Tensor]) -> bool:
    """Whether `values` depend on a recorded Tensor other than `own`, the leaves of one call."""
    variables = {node_of(x) for x in own}
    start = min((node.order for node in variables if node), default=0)
    ends = filter(None, map(node_of, values))
    # Anything older came from outside. Not looking behind it keeps a loop of calls linear.
    for node in ancestry(*ends, since=start):
        if any(each is not None and each.order < start for each in (node, *node.parents)):
            return True
        if node.op is None and node not in variables and node.owner and node.owner() is not None:
            return True
    return False


def _positions(argnums: Argnums, count: int) -> list[int]:
    numbers = np.ravel(argnums).tolist()
    if not numbers or not all(-count <= number < count for number in numbers):
        raise ValueError(f"argnums={argnums}, but the call has {count} positional argument(s).")
    positions = [number % count for number in numbers]
    if len(set(positions)) != len(positions):
        raise ValueError(f"argnums={argnums} names an argument twice.")
    return positions


def _pull_back(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], seeds: Sequence[Any], create_graph: bool
) -> list[Tensor]:
    youngest = max((node.order for node in map(node_of, inputs) if node and node.op), default=0)
    shares = [
        gradients(output, inputs, seed, create_graph=create_graph)
        for output, seed in zip(outputs, seeds, strict=True)
        if (node := node_of(output)) is not None and node.order >= youngest
    ]
    if not shares:
        return [Tensor(np.zeros(x.shape, x.dtype)) for x in inputs]
    with use_mode(recording=create_graph):
        return [sum(rest, first) for first, *rest in zip(*shares, strict=True)]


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


def _wraps(f: Function) -> Callable[[Function], Function]:
    if not callable(f):
        raise TypeError(f"expected a function, not {type(f).__name__}. Write tg.grad(f)(x).")
    return functools.wraps(f, updated=())


def value_and_grad(
    f: Callable[Concatenate[First, Rest], object], argnums: Argnums = 0
) -> Callable[Concatenate[First | Numbers, Rest], tuple[Any, Any]]:
    """A function that returns `f`'s value, a single number, and its gradient."""

    @_wraps(f)
    def value_and_gradient(*args: Any, **kwargs: Any) -> Any:
        call = _Evaluation(f, argnums, args, kwargs)
        gradient = call.gradient()
        return call.export(call.outputs[0]), gradient

    return value_and_gradient


def grad(
    f: Callable[Concatenate[First, Rest], object], argnums: Argnums = 0
) -> Callable[Concatenate[First | Numbers, Rest], Any]:
    """The gradient of `f`, which returns one number, in the argument(s) at `argnums`.

    >>> grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
    array([2., 4.])
    """

    @_wraps(f)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        return _Evaluation(f, argnums, args, kwargs).gradient()

    return gradient


def jacobian(
    f: Callable[Concatenate[First, Rest], object], argnums: Argnums = 0
) -> Callable[Concatenate[First | Numbers, Rest], Any]:
    """All first derivatives of `f`, with shape `output.shape + input.shape`.

    For nested values, each leaf of the output is replaced by the input's nesting.
    """

    def blocks(call: _Evaluation, output: Tensor) -> Any:
        rows = []
        for element in range(output.size):
            seed = np.eye(1, output.size, element).reshape(output.shape)
            rows.append(_pull_back([output], call.variables, [seed], call.recorded))
        matrices = []
        for position, x in enumerate(call.variables):
            parts: Any = [row[position] for row in rows]
            matrix = np.stack(parts) if rows else Tensor([], dtype=x.dtype)
            matrices.append(call.export(as_tensor(matrix).reshape(output.shape + x.shape)))
        return rebuild(call.argument, matrices)

    @_wraps(f)
    def derivatives(*args: Any, **kwargs: Any) -> Any:
        call = _Evaluation(f, argnums, args, kwargs)
        return rebuild(call.result, [blocks(call, output) for output in call.outputs])

    return derivatives


def hessian(
    f: Callable[Concatenate[First, Rest], object], argnums: Argnums = 0
) -> Callable[Concatenate[First | Numbers, Rest], Any]:
    """All second derivatives of `f`, with shape `output.shape + input.shape + input.shape`."""
    return jacobian(jacobian(f, argnums), argnums)


def vjp(f: Callable[Concatenate[First, Rest], object]) -> _Product[First, Rest]:
    """`vjp(f)(x, v)` is `v` times the Jacobian of `f` at `x`. Further arguments go to `f`."""

    @_wraps(f)
    def product(x: Any, v: Any, *args: Any, **kwargs: Any) -> Any:
        call = _Evaluation(f, 0, (x, *args), kwargs, v)
        shares = call.pull_back(_aligned(v, call.result, "result"), call.recorded)
        return rebuild(x, map(call.export, shares))

    return product


def jvp(f: Callable[Concatenate[First, Rest], object]) -> _Product[First, Rest]:
    """`jvp(f)(x, v)` is the Jacobian of `f` at `x` times `v`. Further arguments go to `f`."""

    @_wraps(f)
    def product(x: Any, v: Any, *args: Any, **kwargs: Any) -> Any:
        directions = _aligned(v, x, "argument")
        call = _Evaluation(f, 0, (x, *args), kwargs, v)
        # u ↦ uᵀJ is linear, so its own backward pass, at any u, multiplies by J.
        probes = [Tensor(np.ones(y.shape, floating(y).dtype), True) for y in call.outputs]
        with enable_grad():
            shares = call.pull_back(probes, create_graph=True)
        products = _pull_back(shares, probes, directions, call.recorded)
        return rebuild(call.result, map(call.export, products))

    return product


def hvp(f: Callable[Concatenate[First, Rest], object]) -> _Product[First, Rest]:
    """`hvp(f)(x, v)` is the Hessian of `f` at `x` times `v`, without forming the Hessian."""
    return vjp(grad(f))
