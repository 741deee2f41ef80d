"""An op whose forward function saves values, and whose one backward function serves all inputs.

`tg.custom_vjp`, PyTorch's `Function` and the recurrent layers stand on it.
"""

import dataclasses
import functools
import weakref
from collections.abc import Callable
from typing import Any

from ..core.conversion import StandIn
from ..core.mode import Options
from ..core.primitive import Primitive
from ..core.tensor import Tensor
from ..ops.outputs import LAYOUT, Layout, as_result, join, output, output_gradient, take_output
from ..ops.slots import node_of
from ..ops.trees import CONTAINERS, leaves, map_leaves, rebuild


class JointOp(Primitive):
    """`forward(*inputs, **options)` gives `out`, an array or a nesting, and a list of saved values.

    `backward(grad, out, inputs, saved, **options)` gives a share for each input. `jit` and `vmap`
    follow what the two call, and never take them as a whole.
    """

    def __init__(
        self, forward: Callable[..., Any], backward: Callable[..., Any], name: str, **traits: Any
    ) -> None:
        halves = functools.partial(_forward, forward, name), functools.partial(_rule, backward)
        super().__init__(*halves, name=name, variadic=True, on_complex="conjugated", **traits)

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        result = super().__call__(*inputs, **options)
        return result.out if type(result) is _Result else result  # No input was a Tensor.

    def as_result(self, result: Any, options: Options) -> tuple[Any, Any]:
        is_repeat = LAYOUT in options  # A check calls a node's op again, and wants the whole value.
        value, layout = result.joined()
        # Among the options, saved arrays are freed, mapped and traced as the node's others are.
        options[LAYOUT] = [turn := _Turn(layout), *result.saved]

        def split(whole: Tensor) -> Any:
            if node := node_of(whole):
                node.is_small = False  # What it has saved may be large.
                turn.positions = [at for at, parent in enumerate(node.parents) if parent]
            return whole if layout is None or is_repeat else layout.split(whole, take_output)

        return value, split

    def in_float16(self, rule: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        """No conversion for each input, since the rule knows its `grad` by identity."""
        return rule(*args, **options)


@dataclasses.dataclass
class _Result(StandIn):
    """What a forward function gave. To a tool that computes a node again, it is the value."""

    name: str
    out: Any
    saved: list[Any]

    def joined(self) -> tuple[Any, Layout | None]:
        if not isinstance(self.out, CONTAINERS):
            return as_result(self.out, self.name), None
        vector, layout = join(tuple(leaves(self.out)), self.name)
        nesting = map_leaves(lambda _: None, self.out)
        return vector, Layout(functools.partial(rebuild, nesting), layout.parts)

    def as_array(self) -> Any:
        return self.joined()[0]


def _forward(forward: Callable[..., Any], name: str, /, *inputs: Any, **options: Any) -> _Result:
    options.pop(LAYOUT, None)
    return _Result(name, *forward(*inputs, **options))


class _Turn:
    """The engine asks a node for one input's share at a time. The others wait here."""

    def __init__(self, layout: Layout | None) -> None:
        self.layout = layout
        self.positions: list[int] = []  # Of the inputs that need a gradient.
        self.waiting: dict[int, tuple[Any, Any]] = {}  # By position: the `grad`, and its share.


def _rule(
    backward: Callable[..., Any], grad: Any, out: Any, position: int, inputs: Any, /, **options: Any
) -> Any:
    turn, *saved = options.pop(LAYOUT)
    given, share = turn.waiting.pop(position, (None, None))
    if given is grad:
        return share
    grads, outputs = grad, out
    if turn.layout is not None:
        grads, outputs = turn.layout.split(grad, output_gradient), turn.layout.split(out, output)
    shares = backward(grads, outputs, inputs, saved, **options)
    turn.waiting = {at: (grad, shares[at]) for at in turn.positions if at > position}
    if isinstance(out, Tensor):  # A recorded share that nobody asks for would tie up its own node.
        weakref.finalize(out, turn.waiting.clear)
    return shares[position]
