"""A model as a chain of layers, and what one example does to each of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import nn
from ..core.conversion import Array, as_numbers, value_of
from ..core.mode import Observer, Options, Run, use_mode
from ..core.node import Node, ancestry
from ..core.tensor import Tensor, wrap
from ..nn.module import given_to, method_of
from ..nn.rehearsal import Rehearsal
from ..ops.kinds import size_of
from ..ops.modes import enable_grad, observing
from ..ops.slots import node_of
from ..ops.trees import leaves
from ..transforms.gradients import gradients
from .graph.notation import built_in_name


@dataclass
class Layer:
    """A column of neurons. The first is the inputs, which have no weights."""

    size: int
    values: dict[str, Array]  # Those that it has of "weight", "bias" and "activation".
    followers: list[str] = field(default_factory=list)  # The modules after it, such as ReLU.
    grads: dict[str, Array] = field(default_factory=dict)  # Of the values.
    dead: Sequence[int] = ()  # The neurons that gave 0, with a slope of 0.


def layers_in(mlp: nn.Module, modules: Iterable[nn.Module]) -> list[Layer]:
    """The inputs, and a layer for each Linear or Perceptron among these modules of `mlp`."""
    for path, module in mlp.named_modules():
        has_matrix = any(x.ndim > 1 for _, x in module.named_parameters(recurse=False))
        if has_matrix and not isinstance(module, nn.Linear):
            kind = type(module).__name__
            raise ValueError(f"{path or kind} has weights but is not Linear. Use draw_model.")
    layers: list[Layer] = []
    for module in modules:
        if isinstance(module, nn.Linear | nn.Perceptron):
            values = {name: np.atleast_1d(value_of(x)) for name, x in _parameters(module).items()}
            weight = values["weight"] = np.atleast_2d(values["weight"])
            if np.iscomplexobj(weight):
                raise TypeError("complex weights have no sign to be coloured by. Use draw_model.")
            layers = layers or [Layer(weight.shape[1], {})]
            if weight.shape[1] != layers[-1].size:
                raise _no_chain(f"{module} follows a layer of {layers[-1].size} neurons")
            layers.append(Layer(len(weight), values, ["step"] * isinstance(module, nn.Perceptron)))
        elif layers and isinstance(mlp, nn.Sequential) and not method_of(module, "children")():
            function = getattr(module, "function", None)
            layers[-1].followers.append(getattr(function, "__name__", type(module).__name__))
    if not layers:
        raise ValueError(f"{type(mlp).__name__} calls no Linear layer. Use draw_model.")
    return layers


def run_example(
    mlp: nn.Module, x: Any, loss: Callable[..., Tensor] | None, targets: Any
) -> tuple[list[Layer], float | None]:
    """The layers in the order of their calls, with activations and gradients, and the loss."""
    example, calls = np.atleast_1d(as_numbers(value_of(x))), _Calls()
    is_batch = example.ndim > 1 and len(example) == 1
    with Rehearsal(mlp), use_mode(watchers=()), enable_grad():
        method_of(mlp, "eval")()
        method_of(mlp, "requires_grad_")()  # So that frozen layers have gradients to show.
        dtype = next((p.dtype for _, p in mlp.named_parameters()), None)
        source = Tensor(example if is_batch else example[None], dtype=dtype, requires_grad=True)
        with observing(calls):
            output = mlp(given_to(mlp, source.clone()))
        layers = layers_in(mlp, calls.modules)
        if not isinstance(output, Tensor):
            raise _no_chain(f"it returns a {type(output).__name__}, not one Tensor")
        if size_of(calls.inputs[0]) != layers[0].size:
            raise ValueError(f"x must be one example, but has shape {example.shape}. Pass x[0].")

        # Whatever follows a layer, its neurons' activations are what the next layer is given.
        activations, sums = [*calls.inputs, _as_now(output)], [source, *calls.outputs]
        target = output if layers[-1].size == 1 else None
        if loss is not None:
            goals = [] if targets is None else [_batched(targets, output, is_batch)]
            target = loss(output, *given_to(mlp, goals))
            if not isinstance(target, Tensor) or size_of(target) != 1:
                raise ValueError(f"loss must return a Tensor with one element, not {target!r}.")
        parameters = [{}, *calls.parameters]
        for layer, z, activation, own in zip(layers, sums, activations, parameters, strict=True):
            ops = _ops_between(source, z, activation, layer.size)
            if len(ops) == 1 and own and not layer.followers:  # An activation that is no module.
                layer.followers = ops
            values = layer.values["activation"] = value_of(activation).ravel()
            if own:
                slopes = value_of(gradients(activation.sum(), z)).ravel()
                layer.dead = np.flatnonzero((values == 0) & (slopes == 0)).tolist()
            for name, tensor in {**own, "activation": activation}.items():
                if target is not None:
                    grad = value_of(gradients(target, tensor))
                    layer.grads[name] = grad.reshape(layer.values[name].shape)
    return layers, None if loss is None else value_of(target).item()


class _Calls(Observer):
    """Notes each module that is called, and the Tensors of those that have neurons."""

    def __init__(self) -> None:
        self.modules: list[nn.Module] = []
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self.parameters: list[dict[str, Tensor]] = []

    def module(self, module: nn.Module, run: Run, args: Sequence[Any], options: Options) -> Any:
        self.modules.append(module)
        result = run(*args, **options)
        if isinstance(module, nn.Linear | nn.Perceptron):
            self.inputs.append(_as_now(leaves([args, options])[0]))
            self.outputs.append(_as_now(result))
            self.parameters.append(_parameters(module))
        return result


def _parameters(module: nn.Linear | nn.Perceptron) -> dict[str, Tensor]:
    return {"weight": module.weight} | ({} if module.bias is None else {"bias": module.bias})


def _as_now(tensor: Tensor) -> Tensor:
    """The same place in the graph, out of the reach of an in-place op."""
    return wrap(np.array(value_of(tensor)), node_of(tensor))


def _batched(targets: Any, output: Tensor, is_batch: bool) -> Tensor:
    """The targets for a batch of one: a number for each output, or else a label."""
    array = as_numbers(value_of(targets))
    if not (is_batch and array.ndim):
        array = array.reshape(output.shape if array.size == size_of(output) else -1)
    return Tensor(array)


def _ops_between(source: Tensor, z: Tensor, activation: Tensor, size: int) -> list[str]:
    """Raises unless the model's input reaches `activation` through the layer's output `z` alone."""
    start, end = node_of(z), node_of(activation)
    after, around, ops = {start}, {node_of(source)} - {start}, []
    for node in ancestry(end) if end else ():
        if node is not start and around.intersection(node.parents):
            around.add(node)
        if after.intersection(node.parents):
            after.add(node)
            ops.append(built_in_name(node.op) or "custom")
            if size > 1 and _reorders(node):
                raise _no_chain(f"{ops[-1]} changes the order of a layer's neurons")
    if end in around:
        raise _no_chain("a value goes around one of its layers")
    if not (end and end in after) or {"linear", "matmul"} & {*ops} or size_of(activation) != size:
        raise _no_chain("the neurons of a layer do not lead straight to the next, or to the output")
    return [op for op in ops if op not in ("astype", "copy", "index", "reshape")]


def _reorders(node: Node) -> bool:
    if built_in_name(node.op) == "index" and (source := node.parents[0]):
        places = np.arange(source.size).reshape(source.shape)[node.options["index"]]
        return bool(np.any(np.diff(np.ravel(places)) <= 0))
    return built_in_name(node.op) in ("roll", "concatenate", "stack", "assign")


def _no_chain(cause: str) -> ValueError:
    return ValueError(f"the model is not a chain of layers: {cause}. Use draw_model.")
