"""Drawing a recorded graph, or a run of a model."""

import fnmatch
import math
import numbers
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import nn
from ..core.tensor import Tensor
from ..ops.modes import switch
from .dot.cards import Detail
from .dot.source import Direction, Style, to_dot
from .drawing import Drawing
from .graph.folding import Choice, cut, fold_to_fit
from .graph.from_model import graph_of_model
from .graph.from_tensors import graph_of_tensors
from .graph.loops import find_loops
from .graph.measure import Gradients, measure
from .graph.notation import give_roles, give_symbols, is_infix, order_matters, show_symbols
from .graph.origins import mark_gradient_origin, mark_value_origin
from .graph.recurrences import open_recurrences
from .graph.rolling import mark_steps, rolled
from .graph.structure import Graph
from .layout import laid_out, rows_for
from .numbers import listed
from .steps import Steps

OneModule: TypeAlias = str | type[nn.Module] | nn.Module
Modules: TypeAlias = OneModule | Iterable[OneModule]

MAX_NODES = 200


def draw(
    *tensors: Tensor,
    model: nn.Module | None = None,
    direction: Direction = "LR",
    detail: Detail = "values",
    gradients: bool = True,
    legend: bool = True,
    max_nodes: int = MAX_NODES,
    derivatives: bool = False,
    aspect: float | None = None,
    digits: int | None = None,
    unroll: bool = False,
) -> Drawing:
    """The graph behind `tensors`, one node per tensor, with values and gradients.

    The gradients are those of the first scalar among `tensors`. They are worked out here, before or
    after `backward()`, and no `.grad` changes. `model` gives the parameters their names.

    `direction` is "LR", "RL", "TB" or "BT". `detail` is "values" (every number of a tensor of up to
    64 elements, statistics of a larger one), "statistics" or "shapes". A graph of more than
    `max_nodes` nodes keeps its two ends, and says what it left out.

    For a slide, `derivatives` writes each local derivative on its edge, `aspect` wraps the graph
    into rows that suit that width ÷ height, and `digits` rounds the numbers. A loop is drawn once,
    with its gradient's size over time, unless `unroll` asks for every step.

    >>> x = Tensor(2.0, requires_grad=True, name="x")
    >>> "x · x" in draw(x * x).source
    True
    """
    style = Style(direction, detail, legend, derivatives)
    _check_sizes(max_nodes, aspect, digits)
    if derivatives and not gradients:
        raise ValueError("derivatives=True needs the backward pass. Leave out gradients=False.")
    if not tensors or not all(isinstance(tensor, Tensor) for tensor in tensors):
        got = ", ".join(type(tensor).__name__ for tensor in tensors) or "nothing"
        raise TypeError(
            f"draw takes one or more Tensors, but got {got}. Unpack a list with *, and draw a "
            "Module with draw_model(model, x)."
        )
    if model is not None:
        _check_model(model)
    whole = graph_of_tensors(tensors, model)
    graphs = finished(whole, Choice(), max_nodes, gradients, digits, unroll)
    show_symbols([*graphs.picture.vertices, graphs.picture.target])
    return _drawing(graphs, style, aspect)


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
    fold: Modules = (),
    unfold: Modules = (),
    costs: bool = False,
    derivatives: bool = False,
    aspect: float | None = None,
    digits: int | None = None,
    unroll: bool = False,
) -> Drawing:
    """One run of `model(*inputs)`, with its ops in nested boxes, one for each call of a module.

    Modules `depth` levels down become single nodes: 1 folds the model's children. With `loss`, the
    drawing shows the gradient of `loss(output, targets)`, or of `loss(output)` without `targets`.
    A model that is too large to read is folded further, with repeated blocks drawn once; raise
    `max_nodes` to see more.

    `fold` and `unfold` choose modules whatever their depth: by class, by path, such as "blocks.*",
    or by the module itself, alone or in a list. `costs` gives each module's multiplications, its
    time, and the memory that it saves for the backward pass. The model then runs three more times.

    The model, its `.grad`s and the random state are left as they were. Other options are `draw`'s.
    """
    style = Style(direction, detail, legend, derivatives)
    _check_model(model)
    _check_sizes(max_nodes, aspect, digits)
    if derivatives and loss is None:
        raise ValueError("derivatives=True needs a loss, such as loss=F.mse_loss with targets=.")
    if depth is not None and depth < 0:
        raise ValueError(f"depth must be None or at least 0, not {depth}.")
    if loss is None and targets is not None:
        raise ValueError("targets need a loss to go with them, such as loss=F.mse_loss.")
    if loss is not None and not callable(loss):
        raise TypeError("loss must be a function, such as F.mse_loss. For a Tensor, use draw.")
    opened = [path.split(".") for path in _paths_of(unfold, model, "unfold")]
    around = {".".join(parts[:count]) for parts in opened for count in range(len(parts) + 1)}
    choice = Choice(depth, _paths_of(fold, model, "fold"), frozenset(around))
    whole = graph_of_model(model, inputs, loss, targets, costs)
    graphs = finished(whole, choice, max_nodes, whole.target is not None, digits, unroll)
    carried = {vertex.carried for vertex in graphs.picture.vertices}
    for vertex in graphs.picture.vertices:  # A layer is known by its name, but a − b needs symbols.
        if derivatives or vertex.kind == "state" or vertex.serial in carried:
            show_symbols([vertex])
        if is_infix(vertex) and order_matters(vertex):
            show_symbols(edge.source for edge in vertex.inputs)
    return _drawing(graphs, style, aspect)


def _check_model(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be an nn.Module, not {type(model).__name__}.")


def _check_sizes(max_nodes: int, aspect: float | None, digits: int | None) -> None:
    if max_nodes < 3:
        raise ValueError(f"max_nodes must be at least 3, not {max_nodes}.")
    if aspect is not None and not (isinstance(aspect, numbers.Real) and 0 < aspect < math.inf):
        raise ValueError(f"aspect is the width ÷ the height, such as 16 / 9, and not {aspect!r}.")
    if digits is not None and not (isinstance(digits, numbers.Integral) and 1 <= digits <= 17):
        raise ValueError(f"digits counts significant digits, from 1 to 17, and not {digits!r}.")


def _paths_of(chosen: Any, model: nn.Module, option: str) -> frozenset[str]:
    named = dict(model.named_modules())
    is_one = isinstance(chosen, str | type | nn.Module) or not isinstance(chosen, Iterable)
    paths: set[str] = set()
    for one in [chosen] if is_one else chosen:
        if isinstance(one, str):
            found = [path for path in named if path == one or fnmatch.fnmatchcase(path, one)]
        else:
            is_class = isinstance(one, type)
            found = [p for p, x in named.items() if x is one or (is_class and isinstance(x, one))]
        if not found:
            raise ValueError(
                f"{option} names {one!r}, which is no path, class or module in this model. Its "
                f"paths are {listed([*map(repr, named)][1:] or ['none'])}: see named_modules()."
            )
        paths.update(found)
    return frozenset(paths)


class Graphs(NamedTuple):
    picture: Graph
    unrolled: Graph  # For the steps, which follow the chain rule through time.


@np.errstate(all="ignore")
@switch(recording=False, warns=False, observers=())
def finished(
    whole: Graph,
    choice: Choice,
    max_nodes: int,
    with_gradients: bool,
    digits: int | None,
    unroll: bool,
) -> Graphs:
    """The graph, shortened and with its numbers. It uses `whole` up."""
    open_recurrences(whole)
    give_roles(whole)
    gradients = Gradients(whole) if with_gradients else None
    has_fault = mark_value_origin(whole, [x for x in whole.vertices if x.is_output])
    if gradients and gradients.culprit and not has_fault:
        mark_gradient_origin(whole, *gradients.culprit)
    mark_steps(loops := find_loops(whole))
    graphs = [rolled(whole, loops), whole] if loops and not unroll else [whole]
    # Whoever raises max_nodes wants to see more, however tall the picture gets.
    graphs = [fold_to_fit(x, choice, max_nodes, may_be_tall=max_nodes > MAX_NODES) for x in graphs]
    graphs = [cut(graph, max_nodes) for graph in graphs]
    measure(graphs, gradients, digits)
    for graph in graphs:
        give_symbols(graph)
    return Graphs(graphs[0], graphs[-1])


def _drawing(graphs: Graphs, style: Style, aspect: float | None) -> Drawing:
    picture, unrolled = graphs
    if style.derivatives:
        picture.notes.append(
            "On each edge is its local derivative. Multiply them along a path, and add the paths."
        )
        if any(vertex.shape and not vertex.is_leaf for vertex in picture.vertices):
            picture.notes.append("A rule in g takes the gradient g that comes back along the edge.")
    rows = rows_for(picture, style, aspect) if aspect else None
    source = to_dot(laid_out(picture, rows), style)
    return Drawing(source, "", lambda: Steps(unrolled, style, aspect))
