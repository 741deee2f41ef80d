"""Drawing a recorded graph, or a run of a model."""

from .. import nn
from ..core.tensor import Tensor
from .capture import capture
from .cards import Detail
from .dot import Direction, Style, to_dot
from .drawing import Drawing
from .folding import cut
from .measure import measure


def draw(
    *tensors: Tensor,
    model: nn.Module | None = None,
    direction: Direction = "LR",
    detail: Detail = "values",
    gradients: bool = True,
    legend: bool = True,
    max_nodes: int = 150,
) -> Drawing:
    style = Style(direction, detail, legend)
    graph = cut(capture(tensors, model), max_nodes)
    measure(graph, gradients=gradients)
    return Drawing(to_dot(graph, style), str)
