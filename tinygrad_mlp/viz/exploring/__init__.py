"""`viz.explore`. `function` computes, and `widget` talks to the notebook through anywidget."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...extras import require
from .function import Function

if TYPE_CHECKING:
    from .widget import Explorer


def explore(f: Callable[..., Any], /, **inputs: Any) -> Explorer:
    """A notebook widget with the graph of `f(**inputs)`, and a slider or cells for each input.

    `f` gets Tensors and returns one real number. Values, gradients and local derivatives follow
    each edit, and a button takes a step of gradient descent on the inputs that are ticked. At first
    those are the `nn.Parameter`s, or all if none is one. The objects that you pass do not change.
    """
    function = Function(f, inputs)
    require("anywidget", extra="viz", purpose="viz.explore")
    from .widget import Explorer

    return Explorer(function)
