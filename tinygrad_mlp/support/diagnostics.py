"""The engine's checks of what it is given, and the words of its errors."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from .aliases import Shape
from .inputs.conversion import as_array

if TYPE_CHECKING:
    from ..core.node import Node
    from ..core.primitive import Primitive


class NotDifferentiableError(TypeError):
    """A recorded Tensor reached code that would lose its gradient."""


# Calling an op.


def wrong_input_count(op: Primitive, count: int) -> TypeError:
    return TypeError(
        f"{op.name} has {len(op.rules)} rule(s) but got {count} input(s). Give one rule per input "
        "(None if it has no derivative), and pass options by keyword."
    )


def raise_with_shapes(error: ValueError, op: Primitive, args: Sequence[Any]) -> NoReturn:
    """Add the op and its operands' shapes to an error from its forward function."""
    if type(error) is not ValueError:  # Callers may catch a subclass, such as LinAlgError.
        raise error
    shapes = " and ".join(str(np.shape(arg)) for arg in args if arg is not None)
    raise ValueError(f"{op.name} failed on shapes {shapes}: {error}") from error


# Using a Tensor.


def check_requires_grad(required: Any, dtype: np.dtype[Any]) -> None:
    if required not in (True, False):
        raise TypeError(
            f"requires_grad is True or False, not {required!r}. For a Tensor of a given shape, "
            "write tg.empty(rows, columns)."
        )
    if required and dtype.kind != "f":
        raise TypeError(f"{dtype} has no gradient. Use a float dtype.")


def only_leaves_keep_grad(op: Primitive) -> RuntimeError:
    return RuntimeError(
        f"this Tensor is a result of {op.name}, and only leaves keep a .grad. Call .retain_grad() "
        "on it before backward(), or use tg.gradients(output, [tensor])."
    )


def grad_holds_no_graph() -> TypeError:
    return TypeError(
        ".grad is a plain array, so backward() cannot record it. Write "
        "grads = tg.gradients(loss, parameters, create_graph=True), or use tinygrad_mlp.torch."
    )


# Running a backward pass.


def no_graph() -> RuntimeError:
    return RuntimeError(
        "this Tensor has no graph to differentiate. Compute it from a Tensor with "
        "requires_grad=True, outside no_grad; for a gradient of a gradient, pass "
        "create_graph=True to the first tg.gradients."
    )


def not_one_element(shape: Shape) -> ValueError:
    return ValueError(
        f"the output has shape {shape}, not one element. Reduce it with .sum() or .mean(), or "
        "pass grad= of that shape."
    )


def graph_was_released() -> RuntimeError:
    return RuntimeError(
        "an earlier backward() released this graph. Compute the result again, pass "
        "retain_graph=True to the earlier call, or .detach() any value that you carry from one "
        "step to the next."
    )


def checked_targets(nodes: Sequence[Node | None], root: Node) -> list[Node]:
    """The nodes of the inputs of `tg.gradients`, if `root` can be differentiated in each."""
    for position, node in enumerate(nodes):
        if node is None:
            raise ValueError(f"input {position} must be a Tensor with requires_grad=True.")
        if node.op is not None and node.order > root.order:
            raise ValueError(
                f"input {position} was computed or updated after the output, which therefore does "
                "not depend on it. Pass the Tensor that was used: x, not x[0] or x.reshape(...)."
            )
    return list(filter(None, nodes))


def checked_share(share: Any, node: Node, position: int, shape: Shape) -> Any:
    """What a rule returned, if it is real numbers in `shape` or in a shape broadcast from it."""
    assert node.op is not None
    if not hasattr(share, "dtype"):
        share = as_array(share)
    if share.dtype.kind not in "biuf":
        raise TypeError(
            f"the rule for input {position} of {node.op.name} must return an array of real "
            f"numbers, but it returned {share!r}."
        )
    if share.shape != shape:
        involved = (node.shape, *[getattr(arg, "shape", ()) for arg in node.args])
        if not _can_stretch(shape, share.shape, involved):
            raise ValueError(
                f"the rule for input {position} of {node.op.name} returned shape {share.shape}, "
                f"but that input has shape {shape}. Return the input's shape, or the shape that "
                "the op broadcast it to."
            )
    return share


@functools.lru_cache(maxsize=1024)
def _can_stretch(shape: Shape, stretched: Shape, involved: tuple[Shape, ...]) -> bool:
    """Whether broadcasting `shape` against the shapes `involved` in an op can give `stretched`."""
    if len(stretched) < len(shape):
        return False
    for axis in range(-len(stretched), 0):
        size = shape[axis] if -axis <= len(shape) else None
        if size != stretched[axis]:
            sizes = {other[axis] for other in involved if -axis <= len(other)}
            if size not in (1, None) or stretched[axis] not in sizes:
                return False
    return True
