"""One recorded call of a function, which every derivative starts from."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.conversion import Mapped, value_of
from ..core.mode import current_mode, use_mode
from ..core.node import Node, ancestry
from ..core.tensor import Tensor, wrap
from ..ops.common import inexact, is_complex
from ..ops.errors import NotDifferentiableError
from ..ops.kinds import as_kind, as_tensor, kind_of, size_of
from ..ops.labels import check_indexing, check_labels, could_be_a_label, is_labelled
from ..ops.modes import enable_grad, muted
from ..ops.slots import node_of
from ..ops.trees import leaves, map_leaves, rebuild
from .gradients import gradients
from .nesting import closed, opened

Function = Callable[..., Any]
Argnums = int | Sequence[int]


class Evaluation:
    """One call of a function, recorded so that it can be differentiated in chosen arguments.

    `argument` and `result` are nestings in which dataclasses are `opened`.
    """

    def __init__(
        self,
        f: Function,
        argnums: Argnums,
        args: Sequence[Any],
        kwargs: Any,
        vector: Any = (),
        has_aux: bool = False,
    ) -> None:
        mode = current_mode()
        positions = _positions(argnums, len(args))
        given = [opened(args[position]) for position in positions]
        passed = leaves([list(args), given, kwargs])
        check_labels(passed, "two arguments")
        # Fresh nodes keep this derivative apart from any other that involves the same Tensors.
        kind = kind_of([f, *passed])
        sources = [inexact(as_kind(x, kind)) for x in leaves(given)]
        self.variables = [x.clone() if x.is_recorded else _leaf(x) for x in sources]
        with use_mode(recording=True, inside_transform=True):
            arguments = list(args)
            clones = [x.clone() for x in self.variables]  # f may update them.
            copies, handed = rebuild(given, clones), list(map(node_of, clones))
            for position, copy in zip(positions, copies, strict=True):
                arguments[position] = closed(copy)
            result = _call(f, arguments, kwargs)
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(
                "with has_aux=True, the function must return a pair: the value to differentiate, "
                f"and anything else. It gave a {type(result).__name__}."
            )
        self.result, self._aux = opened(result if has_aux else (result, None))
        if self.result is None:
            raise TypeError("the function returned None. Return the value to differentiate.")
        self.argument = tuple(given) if np.iterable(argnums) else given[0]
        self.outputs = [as_tensor(leaf) for leaf in leaves(self.result)]
        self.kind = kind_of([*self.variables, *self.outputs])
        for leaf, node in zip(leaves(given), handed, strict=True):
            if is_labelled(leaf) and _is_indexed(node, self.outputs):
                check_indexing(leaf)

        aux = [x for x in leaves(self._aux) if isinstance(x, Tensor)]
        self.recorded = mode.recording and (
            any(x.is_recorded for x in sources)
            or _needs_graph(self.outputs + aux + leaves(vector), self.variables)
        )
        given_tensors = any(isinstance(leaf, Tensor) for leaf in (*passed, *leaves(vector)))
        self.gives_tensors = self.recorded or given_tensors

    def pull_back(self, seeds: Sequence[Any], create_graph: bool) -> list[Tensor]:
        """The gradient of the outputs, weighted by `seeds`, for each variable."""
        return pull_back(self.outputs, self.variables, seeds, create_graph)

    def transposed(self) -> tuple[list[Tensor], list[Tensor]]:
        """Shares and probes, such that pulling the shares back to the probes multiplies by J."""
        # u ↦ uᵀJ is linear, so its own backward pass, at any u, multiplies by J.
        probes = [Tensor(np.ones(y.shape, inexact(y).dtype), True) for y in self.outputs]
        with enable_grad(), muted():  # A NaN at this u need not be one in the product.
            return self.pull_back(probes, create_graph=True), probes

    def export(self, x: Tensor) -> Any:
        if self.gives_tensors or isinstance(value_of(x), Mapped):
            return as_kind(x, self.kind) if self.recorded else wrap(value_of(x), None, self.kind)
        return value_of(x).copy()[()]  # A NumPy scalar if it has no axes.

    def exported(self, nesting: Any, tensors: Sequence[Tensor]) -> Any:
        return closed(rebuild(nesting, map(self.export, tensors)))

    @property
    def aux(self) -> Any:
        return closed(
            map_leaves(lambda x: self.export(x) if isinstance(x, Tensor) else x, self._aux)
        )

    def gradient(self) -> Any:
        if len(self.outputs) != 1 or size_of(self.outputs[0]) != 1:
            shapes = rebuild(self.result, [output.shape for output in self.outputs])
            raise ValueError(
                f"a gradient needs a function that returns one number, but this one gave shape "
                f"{shapes}. Reduce it with np.sum, or use tg.jacobian."
            )
        if is_complex(self.outputs[0]):
            raise ValueError(
                "a gradient needs a real loss, but the function gave a complex number. Take its "
                ".real, .imag or np.abs. tg.jacobian gives complex derivatives in real arguments."
            )
        return self.exported(self.argument, self.pull_back([None], self.recorded))


def _leaf(x: Tensor) -> Tensor:
    return wrap(value_of(x), None, x._tensor_class).requires_grad_()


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
        if node.order < start:
            return True
        if node.op is None and node not in variables and node.owner and node.owner() is not None:
            return True
        for parent in node.parents:
            if parent is not None and parent.order < start:
                return True
    return False


def _positions(argnums: Argnums, count: int) -> list[int]:
    if type(argnums) is int and 0 <= argnums < count:
        return [argnums]
    numbers = np.ravel(argnums).tolist()
    if not numbers or not all(-count <= number < count for number in numbers):
        raise ValueError(f"argnums={argnums}, but the call has {count} positional argument(s).")
    positions = [number % count for number in numbers]
    if len(set(positions)) != len(positions):
        raise ValueError(f"argnums={argnums} names an argument twice.")
    return positions


def pull_back(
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
    if len(shares) == 1:
        return shares[0]
    with use_mode(recording=create_graph):
        return [sum(rest, first) for first, *rest in zip(*shares, strict=True)]
