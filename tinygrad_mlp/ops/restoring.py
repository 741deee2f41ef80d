"""Computing again what a graph has dropped, for the tools that study its values."""

from collections.abc import Iterable

import numpy as np

from ..core.conversion import as_array
from ..core.memory import Dropped
from ..core.node import Node

_MOST_ELEMENTS = 1 << 21


@np.errstate(all="ignore")  # The first run has warned of all that there is.
def restore(nodes: Iterable[Node], limit: float = _MOST_ELEMENTS) -> None:
    """Give back the arrays that no rule reads, up to `limit` elements. `nodes` are oldest first."""
    # A node of `tg.recompute` is of another class, and makes its own arrays.
    live = [node for node in nodes if type(node) is Node and node.op and not node.released]
    kept = {
        parent: arg
        for node in live
        for parent, arg in zip(node.parents, node.args, strict=True)
        if not isinstance(arg, Dropped)
    }
    for node in live:
        assert node.op is not None
        for position, parent in enumerate(node.parents):
            if parent and parent.op and isinstance(node.args[position], Dropped):
                node.args[position] = kept.get(parent, parent.value)
        if not isinstance(node.value, Dropped):
            kept[node] = node.value
        elif node in kept:
            node.value = kept[node]
        elif node.size <= limit and not any(isinstance(arg, Dropped) for arg in node.args):
            limit -= node.size
            node.value = kept[node] = as_array(node.op.forward(*node.args, **node.options))
