"""Drawing a recorded graph, or a run of a model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import nn
from ..core.tensor import Tensor
from ..ops.modes import switch
from .dot.cards import Detail
from .dot.routing import tag_edges
from .dot.source import Direction, Style, to_dot
from .drawing import Drawing
from .graph.folding import cut, fold_to_fit
from .graph.from_model import graph_of_model
from .graph.from_tensors import graph_of_tensors
from .graph.measure import Gradients, measure
from .graph.notation import give_roles
from .graph.origins import mark_gradient_origin, mark_value_origin
from .graph.structure import Graph
from .page.lesson import graph_page

MAX_NODES = 200


def draw(
    *tensors: Tensor,
    model: nn.Module | None = None,
    direction: Direction = "LR",
    detail: Detail = "values",
    gradients: bool = True,
    legend: bool = True,
    max_nodes: int = MAX_NODES,
) -> Drawing:
    """The graph behind `tensors`, one node per tensor, with values and gradients.

    The gradients are those of the first scalar among `tensors`. They are worked out here, before or
    after `backward()`, and no `.grad` changes. `model` gives the parameters their names.

    `direction` is "LR", "RL", "TB" or "BT". `detail` is "values" (every number of a tensor of up to
    64 elements, statistics of a larger one), "statistics" or "shapes". A graph of more than
    `max_nodes` nodes keeps its two ends, and says what it left out.

    >>> x = Tensor(2.0, requires_grad=True, name="x")
    >>> "x · x" in draw(x * x).source
    True
    """
    style = Style(direction, detail, legend)
    if not tensors or not all(isinstance(tensor, Tensor) for tensor in tensors):
        got = ", ".join(type(tensor).__name__ for tensor in tensors) or "nothing"
        raise TypeError(
            f"draw takes one or more Tensors, but got {got}. Unpack a list with *, and draw a "
            "Module with draw_model(model, x)."
        )
    if model is not None:
        _check_model(model)
    return _finish(graph_of_tensors(tensors, model), style, max_nodes, gradients)


def draw_model(
    model: nn.Module,
    *inputs: Any,
    depth: int | None = None,
    loss: Callable[..., Tensor] | None = None,
    targets: Any = None,
    direction: Direction = "TB",
    detail: Detail = "shapes",
    legend: bool = True,
    max_nodes: int = MAX_NODES,
) -> Drawing:
    """One run of `model(*inputs)`, with its ops in nested boxes, one for each call of a module.

    Modules `depth` levels down become single nodes: 1 folds the model's children. With `loss`, the
    drawing shows the gradient of `loss(output, targets)`, or of `loss(output)` without `targets`.
    A model that is too large to read is folded further, with repeated blocks drawn once; raise
    `max_nodes` to see more.

    The model, its `.grad`s and the random state are left as they were. Other options are `draw`'s.
    """
    style = Style(direction, detail, legend)
    _check_model(model)
    if depth is not None and depth < 0:
        raise ValueError(f"depth must be None or at least 0, not {depth}.")
    if loss is None and targets is not None:
        raise ValueError("targets need a loss to go with them, such as loss=F.mse_loss.")
    if loss is not None and not callable(loss):
        raise TypeError("loss must be a function, such as F.mse_loss. For a Tensor, use draw.")
    graph = graph_of_model(model, inputs, loss, targets)
    return _finish(graph, style, max_nodes, graph.target is not None, depth)


def _check_model(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be an nn.Module, not {type(model).__name__}.")


@np.errstate(all="ignore")
@switch(recording=False, warns=False, observers=())
def _finish(
    whole: Graph, style: Style, max_nodes: int, with_gradients: bool, depth: int | None = None
) -> Drawing:
    if max_nodes < 3:
        raise ValueError(f"max_nodes must be at least 3, not {max_nodes}.")
    give_roles(whole)
    gradients = Gradients(whole) if with_gradients else None
    has_fault = mark_value_origin(whole, [x for x in whole.vertices if x.is_output])
    if gradients and gradients.culprit and not has_fault:
        mark_gradient_origin(whole, *gradients.culprit)
    # Whoever raises max_nodes wants to see more, however tall the picture gets.
    graph = fold_to_fit(whole, depth, max_nodes, may_be_tall=max_nodes > MAX_NODES)
    graph = cut(graph, max_nodes)
    measure(graph, gradients)
    tag_edges(graph)
    return Drawing(to_dot(graph, style), lambda: graph_page(graph, style))
