"""A rule that is given Tensors in place of arrays records itself, and can be differentiated."""

from typing import Any

from .backward import Saved, Step
from .dispatch import NotDifferentiableError
from .node import Dropped, Node
from .primitive import Primitive
from .tensor import Tensor, value_of, wrap


def load_tensors(node: Node) -> Saved:
    """A node's saved arrays, as Tensors in the graph."""
    arrays: tuple[Any, ...] = (node.value, *node.args)
    values = [
        array if source is None or isinstance(array, Dropped) else wrap(array, source)
        for array, source in zip(arrays, (node, *node.parents), strict=True)
    ]
    return values[0], values[1:]


def recorded(rule: Step) -> Step:
    """`rule`, run on Tensors if it can be. If not, differentiating its result is an error."""

    def step(node: Node, position: int, grad: Any, saved: Saved) -> Any:
        assert node.op is not None
        try:
            return rule(node, position, grad, saved)
        except Exception as error:  # A rule that is simply broken fails again below.
            message = (
                f"{node.op.name} has a first derivative only: its rule for input {position} runs "
                "code that cannot be recorded. For higher orders, write the rule in NumPy, or make "
                f"the function that it calls a tg.primitive too. The cause: {error}"
            )
        lost = [x for x in (saved[0], *saved[1]) if isinstance(x, Tensor)]
        try:
            share = rule(node, position, grad, (node.value, node.args))  # Enough for tg.jvp.
        except Exception:
            share = rule(node, position, value_of(grad), (node.value, node.args))
            lost.append(grad)
        return _barrier(share, *lost, message=message)

    return step


def _barrier_rule(grad: Any, out: Any, position: int, inputs: Any, message: str) -> Any:
    if position > 0:
        raise NotDifferentiableError(message)
    return _barrier(grad, *inputs[1:], message=message)


_barrier = Primitive(lambda x, *lost, message: x, _barrier_rule, name="opaque", variadic=True)
