"""Marking a recorded gradient whose own derivative would be wrong, so that taking it tells."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..diagnostics import NotDifferentiableError
from ..inputs.conversion import TensorBase, value_of
from ..usage import warn

if TYPE_CHECKING:
    from ...core.backward import RuleCaller, Saved
    from ...core.node import Node
    from ...core.primitive import Primitive


class Barrier:
    """`op(x, *lost)` is `x`, which depends on `lost` in a way that the graph does not hold.

    A gradient that flows on to one of those raises, or warns, with a message.
    """

    def __init__(self, primitive: type[Primitive]) -> None:
        self.op = primitive(lambda x, *lost, **_: x, self._rule, name="opaque", variadic=True)

    def _rule(
        self, grad: Any, out: Any, position: int, inputs: Any, message: str, is_fatal: bool
    ) -> Any:
        if position == 0:
            return self.op(grad, *inputs[1:], message=message, is_fatal=is_fatal)
        if is_fatal:
            raise NotDifferentiableError(message)
        warn(message)
        return np.zeros(inputs[position].shape, inputs[position].dtype)

    def call_rule(
        self, caller: RuleCaller, node: Node, position: int, grad: Any, tensors: Saved
    ) -> Any:
        """Call a rule on Tensors. One that runs foreign code gets arrays, behind a barrier."""
        assert node.op is not None
        try:
            return caller(node, position, grad, tensors)
        except Exception as error:  # A rule that is simply broken fails again below.
            message = (
                f"{node.op.name} has a first derivative only: its rule for input {position} runs "
                "code that cannot be recorded. For higher orders, write the rule in NumPy, or make "
                f"the function that it calls a tg.primitive too. The cause: {error}"
            )
        arrays = (node.value, node.args)
        lost = [x for x in (tensors[0], *tensors[1]) if isinstance(x, TensorBase)]
        try:
            share = caller(node, position, grad, arrays)  # A recorded `grad` is enough for tg.jvp.
        except Exception:
            share, lost = caller(node, position, value_of(grad), arrays), [*lost, grad]
        return self.op(share, *lost, message=message, is_fatal=True)
