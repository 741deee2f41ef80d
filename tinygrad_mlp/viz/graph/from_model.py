"""From one run of a model to the graph that is drawn.

The recorded graph alone would miss frozen layers and integer inputs, so this watches every op.
"""

import copy
import inspect
import sys
from collections.abc import Callable, Hashable, Sequence
from types import FrameType
from typing import Any

import numpy as np

from ... import nn
from ...core.conversion import Mapped, all_examples, value_of
from ...core.mode import Observer, Options, Run, current_mode, use_mode
from ...core.node import Node, ancestry, clock
from ...core.passes import differentiate, start
from ...core.tensor import Tensor, wrap
from ...nn.module import method_of
from ...nn.rehearsal import Rehearsal
from ...ops.kinds import as_kind, kind_of, size_of
from ...ops.modes import enable_grad, observing
from ...ops.slots import node_of
from ...ops.trees import leaves, maker
from .costs import RUNS, give_costs
from .structure import Call, Edge, Graph, Vertex, constant, is_drawable, operand_edge


def graph_of_model(
    model: nn.Module,
    inputs: Sequence[Any],
    loss: Callable[..., Any] | None,
    targets: Any,
    with_costs: bool = False,
) -> Graph:
    """Run `model(*inputs)`, then `loss` if there is one, and leave the model as it was."""
    with Rehearsal(model), use_mode(watchers=()):
        tracer = _Tracer(model)
        names = _argument_names(model, len(inputs))
        arguments = [tracer.enter(x, name) for x, name in zip(inputs, names, strict=True)]
        goals = [] if targets is None else [tracer.enter(targets, "targets")]
        with enable_grad(), observing(tracer):
            result = model(*arguments)
            outputs = [tracer.vertex_of(x) for x in leaves(result) if isinstance(x, Tensor)]
            if not outputs:
                raise TypeError(f"the model must return Tensors, not {type(result).__name__}.")
            target = None
            if loss is not None:
                tracer.arguments.append(goals)
                target = tracer.vertex_of(_checked(loss(result, *goals)))
                target.name = target.name or "loss"
                outputs = [target] + [v for v in outputs if v not in tracer.ancestors([target])]
        if target and target.node and current_mode().observers:
            differentiate(*start(target.node, None))  # Observers see no other backward pass here.
    if with_costs:  # The model may have updated its arguments in place, so each run gets new ones.
        runs = iter([[*map(_Tracer(model).enter, inputs, names)] for _ in range(RUNS)])
        give_costs(model, lambda: model(*next(runs)), tracer.vertices)
    for output in outputs:
        output.is_output = not output.is_leaf

    needed = tracer.ancestors(outputs)
    vertices = [v for v in tracer.vertices if v in needed or (v.kind == "input" and v.name)]
    graph = Graph(vertices, target if target and target.node else None)
    if target is not None and graph.target is None:
        graph.notes.append("The loss depends on nothing that has a gradient.")
    graph.place_leaves()
    return graph


def _checked(loss: Any) -> Tensor:
    if not isinstance(loss, Tensor) or size_of(loss) != 1:
        got = f"shape {loss.shape}" if isinstance(loss, Tensor) else type(loss).__name__
        raise ValueError(f"loss must return a Tensor with one element, but it returned {got}.")
    if loss.dtype.kind == "c":
        raise TypeError("loss must return a real number, not a complex one. Take np.abs or .real.")
    return loss


def _is_one_array(items: list[Any]) -> bool:
    """Whether a list is rows of numbers, as opposed to Tensors, dicts, text or ragged rows."""
    if any(isinstance(leaf, Tensor) for leaf in leaves(items)):
        return False
    try:
        return np.asarray(items).dtype.kind in "biufc"
    except ValueError:
        return False


def _argument_names(model: nn.Module, count: int) -> list[str]:
    parameters = inspect.signature(model.forward).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return names[:count] + [f"input {position}" for position in range(len(names), count)]


def _call_of(path: str, module: nn.Module) -> Call:
    count = sum(size_of(parameter) for parameter in method_of(module, "parameters")())
    is_ours = type(module).__module__.startswith(__name__.partition(".")[0] + ".")
    is_plain = module.named_parameters(recurse=False) or not module.named_children()
    is_layer, is_container = is_ours and bool(is_plain), isinstance(module, nn.Sequential)
    return Call(path, type(module).__name__, count, is_layer, is_container, paths=(path,))


class _Tracer(Observer):
    def __init__(self, model: nn.Module) -> None:
        self.kind, self.start = kind_of([model]), next(clock)
        self.vertices: list[Vertex] = []  # They keep their arrays alive, so ids stay unique.
        self.known: dict[Hashable, Vertex] = {}  # By node, and by id of the array.
        named = [*model.named_buffers(), *model.named_parameters()]
        self.names = {id(tensor): name for name, tensor in named}
        self.parameters = {node_of(p): p for _, p in model.named_parameters() if p.requires_grad}
        # What `tg.vmap` computed, by id: the array, and the vertices that it came from.
        self.batches: dict[int, tuple[Any, list[Vertex]]] = {}
        self.calls = {id(module): _call_of(path, module) for path, module in model.named_modules()}
        self.scope: tuple[Call, ...] = ()
        self.running: tuple[FrameType | None, Call | None] = None, None
        self.arguments: list[list[Any]] = [[]]  # Of each call in progress.

    def enter(self, given: Any, name: str) -> Any:
        """An argument for the model, with a fresh Tensor in place of each array in it."""
        if isinstance(given, dict):
            return {k: self.enter(x, f"{name}[{k!r}]") for k, x in given.items()}
        is_group = isinstance(given, list) and not _is_one_array(given)
        if is_group or isinstance(given, tuple):
            items = [self.enter(x, f"{name}[{i}]") for i, x in enumerate(given)]
            return maker(given)(items)
        if not (isinstance(given, list) or hasattr(given, "shape")):
            return given
        tensor = as_kind(Tensor(value_of(given)), self.kind)
        if isinstance(given, Tensor):
            name = given.name or name
            # A copy is no leaf, so the model may update it in place, as it may a layer's output.
            with enable_grad():
                tensor = tensor.requires_grad_(given.requires_grad).clone()
        self._add(constant(value_of(tensor), name), tensor)
        return tensor

    def module(self, module: nn.Module, run: Run, args: Sequence[Any], options: Options) -> Any:
        """Open a box around the call, if the module is part of the model."""
        if id(module) not in self.calls or any(map(_is_mapped, leaves([args, options]))):
            return run(*args, **options)
        outer, before = self.scope, len(self.vertices)
        self.scope = (*outer, copy.copy(self.calls[id(module)]))
        self.arguments.append(leaves([args, options]))
        try:
            result = run(*args, **options)
            if len(self.vertices) == before and isinstance(result, Tensor):
                result = result.clone()  # A layer that did nothing still gets its box.
                self.vertices[-1].title = "unchanged"
            return result
        finally:
            self.scope = outer
            self.arguments.pop()

    def computed(self, op: Any, inputs: Sequence[Any], options: Options, result: Tensor) -> None:
        if _is_mapped(result):  # `tg.vmap` is drawn as the one op that it is from outside.
            sources = [each for x in inputs if is_drawable(x) for each in self._sources_of(x)]
            batch = all_examples(value_of(result))
            self.batches[id(batch)] = batch, list(dict.fromkeys(sources))
            return
        edges = [
            operand_edge(self.vertex_of(x), node_of(result), position)
            for position, x in enumerate(inputs)
            if is_drawable(x)
        ]
        indices = (self._argument_like(x) for x in leaves(options) if isinstance(x, np.ndarray))
        edges += [Edge(source, None, []) for source in indices if source is not None]
        vertex = Vertex("op", result.shape, result.dtype, value_of(result), op=op, options=options)
        vertex.inputs, vertex.scope, vertex.function = edges, self.scope, self._function()
        self._add(vertex, result)

    def _function(self) -> Call | None:
        """The outermost function of `nn.functional` that is running inside the current module."""
        frame, found = sys._getframe().f_back, None
        while frame is not None and frame.f_code is not nn.Module.__call__.__code__:
            home, name = frame.f_globals.get("__name__", ""), frame.f_code.co_name
            if home.startswith(nn.__name__) and name in nn.functional.__all__:
                found = frame
            frame = frame.f_back
        if found is not self.running[0]:
            self.running = found, Call("", found.f_code.co_name, 0, True) if found else None
        return self.running[1]

    def vertex_of(self, x: Any) -> Vertex:
        node, array = node_of(x), value_of(x)
        found = self.known.get(node or id(array))
        if found is None and id(x) not in self.names:
            found = self._argument_like(array)
        if found is not None:
            return found
        if id(array) in self.batches:
            return self._mapped_call(x)
        if node is not None and node.op is not None and node.order > self.start:
            return self._unseen(x, node)
        x = self.parameters.get(node, x)  # A backward pass has other Tensors for the same nodes.
        name = self.names.get(id(x), x.name if isinstance(x, Tensor) else None)
        vertex = constant(array.copy() if isinstance(x, np.ndarray) else array, name)
        if isinstance(x, nn.Parameter):
            vertex.kind, vertex.remarks = "parameter", [] if node else ["frozen"]
        else:
            vertex.kind = "input" if node else "constant"
        return self._add(vertex, x)

    def ancestors(self, outputs: list[Vertex]) -> set[Vertex]:
        found = set(outputs)
        for vertex in reversed(self.vertices):
            found.update(edge.source for edge in vertex.inputs if vertex in found)
        return found

    def _sources_of(self, x: Any) -> list[Vertex]:
        if not _is_mapped(x):
            return [self.vertex_of(x)]
        key = id(all_examples(value_of(x)))
        if key in self.known:
            return [self.known[key]]
        return self.batches[key][1] if key in self.batches else []

    def _unseen(self, result: Tensor, root: Node) -> Vertex:
        """The ops that a solver has recorded out of an observer's sight, read from the graph."""
        for node in [x for x in ancestry(root, since=self.start) if x.op and x not in self.known]:
            vertex = Vertex("op", node.shape, node.dtype, node.value, node, None, node.op)
            vertex.options, vertex.scope = node.options, self.scope
            for position, (parent, x) in enumerate(zip(node.parents, node.args, strict=True)):
                if is_drawable(x):
                    source = self.vertex_of(wrap(x, parent) if parent else x)
                    vertex.inputs.append(operand_edge(source, node, position))
            self.vertices.append(vertex)
            self.known[node] = vertex
        self.known[root].array = value_of(result)
        return self.known[root]

    def _mapped_call(self, result: Tensor) -> Vertex:
        vertex = Vertex("op", result.shape, result.dtype, value_of(result), title="vmap")
        node, vertex.scope = node_of(result), self.scope
        parents = list(node.parents) if node else []
        for source in self.batches[id(value_of(result))][1]:
            uses = [(node, i) for i, x in enumerate(parents) if node and x and x is source.node]
            vertex.inputs.append(Edge(source, None, uses))
        return self._add(vertex, result)

    def _argument_like(self, array: Any) -> Vertex | None:
        """The vertex of the current module's argument that `array` is a copy of, if any.

        Layers turn indices and labels into plain arrays without an op, so only equal contents show
        where such an array came from.
        """
        for given in self.arguments[-1] if isinstance(array, np.ndarray) and array.ndim else ():
            is_discrete = isinstance(given, Tensor) and given.dtype.kind not in "fc"
            if is_discrete and np.array_equal(value_of(given).ravel(), array.ravel()):
                return self.known.get(id(value_of(given)))
        return None

    def _add(self, vertex: Vertex, x: Any) -> Vertex:
        self.vertices.append(vertex)
        if isinstance(x, Tensor):
            vertex.node = node_of(x)
            self.known[id(value_of(x))] = self.known[node_of(x) or id(value_of(x))] = vertex
        return vertex


def _is_mapped(x: Any) -> bool:
    return isinstance(x, Tensor) and isinstance(value_of(x), Mapped)
