"""The gradient of a large table from which each step reads a few rows, as from an embedding.

Adding a whole table to the total at each step would take far longer than the step. So the rows'
gradients are results of the backward loop, and go into the table once, after it.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.backward import Piece, Pieces, RuleCaller, Saved
from ...core.conversion import Shape, value_of
from ...core.node import Node
from ...ops.common import is_python_number
from ...ops.structure.indexing import scatter
from ...transforms.loops.stepping import Leaves

_SMALL = 256  # Elements.


class Lookups:
    """Those of one step."""

    def __init__(self, sources: Sequence[Node]) -> None:
        self._large = {node for node in sources if node.size > _SMALL}
        self.tables: list[Node] = []
        self.rows: Leaves = []  # For each of `tables`, an index and its gradient.

    def setting_aside(self, call: RuleCaller) -> RuleCaller:
        def wrapped(node: Node, position: int, grad: Any, saved: Saved) -> Any:
            share, table = call(node, position, grad, saved), node.parents[position]
            if type(share) is Piece and share.scatter is scatter and table in self._large:
                return share._replace(scatter=functools.partial(self._sort, table))
            return share

        return wrapped

    def _sort(self, table: Node, *grads: Any, indices: Any, shape: Shape) -> Any:
        """In place of `scatter`. It gives the sum of the pieces that are no lookups, if any."""
        others = Pieces([])
        for index, grad in zip(indices, grads, strict=True):
            if len(index) == 1 and _is_lookup(index[0], value_of(grad).size, table):
                self.tables.append(table)
                self.rows += [index[0], grad]
            else:
                others.pieces.append(Piece(scatter, index, grad))
        return others.whole(shape) if others.pieces else None

    def added_to(self, totals: dict[Node, Any], stacks: Leaves) -> dict[Node, Any]:
        """`stacks` has what each step had in `rows`."""
        for table, index, grads in zip(self.tables, stacks[::2], stacks[1::2], strict=True):
            totals[table] = totals[table] + scatter(grads, indices=((index,),), shape=table.shape)
        return totals


def _is_lookup(rows: Any, size: int, table: Node) -> bool:
    if not (is_python_number(rows) or hasattr(rows, "dtype")) or np.result_type(rows).kind == "b":
        return False
    return 4 * size <= table.size and (np.ndim(rows) > 0 or size <= _SMALL)
