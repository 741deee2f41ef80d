"""A model's layers, and where a recorded graph has each one's output.

A layer is a weight. Its output is found by following the graph from that weight's use, so it makes
no difference whether a model writes `nn.ReLU()`, `F.relu` or its own `x @ w + b`.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ... import nn
from ...core.memory import Dropped
from ...core.node import Node, ancestry, clock
from ...core.tensor import wrap
from ...ops.modes import enable_grad
from ...ops.restoring import restore
from ...ops.slots import node_of
from ...ops.trees import leaves
from ...transforms.subgraph import Composite
from ..graph.notation import built_in_name

_ACTIVATIONS = {"relu", "tanh", "sigmoid", "leaky_relu", "elu", "silu", "softplus", "gelu_tanh"}
_VIEWS = {"transpose", "reshape", "astype", "copy", "broadcast_to", "index"}
# These may stand between a layer and its activation function.
_BETWEEN = {*_VIEWS, "add", "dropout", "standardize", "max_pool2d", "avg_pool2d"}
_CHANNELS_FIRST = (nn.BatchNorm1d, nn.BatchNorm2d, nn.GroupNorm)
_MOST_USES = 16  # Of one weight in one pass, as in a recurrent cell. Others are left out.


@dataclass(eq=False)
class Layer:
    name: str
    type_name: str
    weight: nn.Parameter
    has_channels: bool  # Whether its units are along axis 1 of its output, and not the last.


def layers_of(model: nn.Module) -> list[Layer]:
    """One for each matrix or kernel, and for each module that has only vectors, such as a norm."""
    found: dict[nn.Parameter, Layer] = {}
    for path, module in model.named_modules():
        own = module.named_parameters(recurse=False)
        weights = [(name, p) for name, p in own if p.ndim > 1] or own[:1]
        for name, weight in weights:
            label = layer_name(f"{path}.{name}".lstrip("."), type(model).__name__)
            has_channels = weight.ndim > 2 or isinstance(module, _CHANNELS_FIRST)
            found.setdefault(weight, Layer(label, type(module).__name__, weight, has_channels))
    return list(found.values())


def layer_name(parameter: str, model: str) -> str:
    """What a parameter's layer is called: by its module, if it is a plain weight or bias."""
    path, _, name = parameter.rpartition(".")
    return (path or model) if name in ("weight", "bias") else parameter


class Output(NamedTuple):
    """What a layer gave in one pass."""

    layer: Layer
    activation: str | None
    arrays: list[Any]  # One for each use of the weight. The graph may have dropped them all.
    first_use: int  # The node's order.
    is_last: bool  # Whether no other layer takes it further.


class _Flow(NamedTuple):
    """The latest use of a weight on the way to a node."""

    use: Node
    layer: Layer
    is_open: bool  # Whether an activation function here would be that layer's.


def outputs_in(nodes: list[Node], layer_of: Callable[[Node], Layer | None]) -> list[Output]:
    """Of the layers that `nodes` use, in the order of their first use. `nodes` are oldest first."""
    restore(nodes)
    weights: dict[Node, Layer] = {}  # The leaves, and views of them.
    flows: dict[Node, _Flow] = {}
    uses: dict[Layer, dict[Node, Node]] = {}  # From a use to its result, once a bias is added.
    activated: dict[Layer, list[tuple[str, Node]]] = {}
    feeds_another: set[Layer] = set()
    orders: dict[Node, int] = {}
    for node, name, parents, order in _with_steps(nodes):
        orders[node] = order
        if node.op is None:
            if (layer := layer_of(node)) is not None:
                weights[node] = layer
            continue
        used = {weights[parent] for parent in parents if parent in weights}
        arriving = [flows[parent] for parent in parents if parent in flows]
        if used and name in _VIEWS and not has_array(node.options):  # Else it is an embedding.
            weights[node] = used.pop()
        elif len(used) == 1 and not isinstance(node.op, Composite):  # Its uses are hidden inside.
            layer = used.pop()
            own = uses.setdefault(layer, {})
            if not own or node.op is next(iter(own)).op:  # A weight penalty is no use of it.
                own[node], flows[node] = node, _Flow(node, layer, True)
                feeds_another.update(flow.layer for flow in arriving if flow.layer is not layer)
        elif arriving:
            use, layer, is_open = max(arriving, key=lambda x: (orders[x.use], not x.is_open))
            if name == "add" and len(arriving) == 1 and uses[layer][use] in parents:
                uses[layer][use] = node
            if is_open and (activation := _activation(name, parents)):
                activated.setdefault(layer, []).append((activation, node))
            flows[node] = _Flow(use, layer, is_open and _leaves_it_open(name, node))

    outputs = []
    for layer, own in uses.items():
        activation, results = None, list(own.values())
        if layer in activated:
            activation = activated[layer][0][0]
            results = [node for name, node in activated[layer] if name == activation]
        usual = Counter(node.shape[1:] for node in results).most_common(1)[0][0]
        results = [node for node in results if node.shape[1:] == usual]
        values = [node.value for node in results[:: 1 + (len(results) - 1) // _MOST_USES]]
        arrays = [value for value in values if not isinstance(value, Dropped)]
        first_use = orders[next(iter(own))]
        outputs.append(Output(layer, activation, arrays, first_use, layer not in feeds_another))
    return outputs


def _with_steps(nodes: list[Node]) -> Iterator[tuple[Node, str | None, list[Node], int]]:
    """Each with its op's name, parents and order. A recurrence's gates show only in its steps."""
    for node in nodes:
        name = built_in_name(node.op)
        if name == "recurrence":
            start = next(clock)
            with enable_grad():
                last = node_of(node.options["stepwise"](*map(wrap, node.args, node.parents)))
            assert last is not None
            for step in _with_steps(ancestry(last, since=start)):
                yield *step[:3], node.order
            yield node, "copy", [last], node.order
        else:
            yield node, name, [parent for parent in node.parents if parent is not None], node.order


def has_array(options: dict[str, Any]) -> bool:
    return any(getattr(option, "shape", ()) for option in leaves(options))


def _activation(name: str | None, parents: list[Node]) -> str | None:
    if name == "multiply" and any(built_in_name(p.op) == "normal_cdf" for p in parents):
        return "gelu"
    return name.removesuffix("_tanh") if name in _ACTIVATIONS else None


def _leaves_it_open(name: str | None, node: Node) -> bool:
    if name in ("multiply", "divide"):  # By a number only: the ReLU of a hinge loss is no layer's.
        constants = [x for x, parent in zip(node.args, node.parents, strict=True) if not parent]
        return len(constants) == 1 and not getattr(constants[0], "shape", ())
    return name in _BETWEEN or name == "normal_cdf"


def by_unit(output: Output) -> Any:
    """The output as a matrix, with a column for each neuron or channel."""
    columns = []
    for array in map(np.atleast_1d, output.arrays):
        if array.ndim > 2 and (output.layer.has_channels or array.ndim > 3):
            array = np.moveaxis(array, 1, -1)
        columns.append(array.reshape(-1, array.shape[-1]))
    return columns[0] if len(columns) == 1 else np.concatenate(columns)
