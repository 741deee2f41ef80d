"""Gradients, as `torch.autograd` spells them."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ...core.node import ancestry
from ...core.passes import start
from ...core.tensor import Tensor
from ...ops.aliases import MaybeNone
from ...ops.modes import enable_grad
from ...ops.slots import node_of
from ...transforms.gradients import gradients
from ..missing import explain_missing
from ..tensors import as_tensor
from . import functional
from .function import Function

__all__ = ["Function", "Variable", "backward", "functional", "grad"]


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: ArrayLike | Sequence[ArrayLike | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    *,
    materialize_grads: bool = False,
) -> tuple[Tensor | MaybeNone, ...]:
    """The gradient of the outputs' sum for each input. The graph always stays, and so does `.grad`.

    An input that is not used raises, or gets None with `allow_unused`, or zeros with
    `materialize_grads`.
    """
    if not only_inputs:
        raise ValueError("only_inputs=False is not supported. To fill .grad, call backward().")
    ends, starts = _listed(outputs), _listed(inputs)
    output, seed = _as_one(ends, grad_outputs)
    found = gradients(output, starts, seed, create_graph=create_graph)
    oldest = min((node.order for node in map(node_of, starts) if node), default=0)
    used = set(ancestry(*filter(None, map(node_of, ends)), since=oldest))
    is_known = [materialize_grads or node_of(x) in used for x in starts]
    if not all(is_known) and not allow_unused:
        raise RuntimeError(
            f"the outputs do not depend on input {is_known.index(False)}. Pass allow_unused=True "
            "to get None for it, or materialize_grads=True to get zeros."
        )
    return tuple(each if known else None for each, known in zip(found, is_known, strict=True))


def backward(
    tensors: Tensor | Sequence[Tensor],
    grad_tensors: ArrayLike | Sequence[ArrayLike | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensor | Iterable[Tensor] | None = None,
) -> None:
    """`Tensor.backward`, for the sum of several Tensors."""
    output, seed = _as_one(_listed(tensors), grad_tensors)
    as_tensor(output).backward(seed, retain_graph, create_graph, inputs)


def _listed(tensors: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _as_one(outputs: list[Tensor], seeds: Any) -> tuple[Any, ...]:
    """The outputs as one Tensor and their seeds likewise, so that each hook is called once."""
    seeds = [None] * len(outputs) if seeds is None else seeds
    seeds = list(seeds) if isinstance(seeds, list | tuple) else [seeds]
    if len(seeds) != len(outputs):
        raise ValueError(f"there are {len(outputs)} outputs, but gradients for {len(seeds)}.")
    if len(outputs) == 1:
        return outputs[0], seeds[0]
    checked = [start(node_of(y), seed)[1] for y, seed in zip(outputs, seeds, strict=True)]
    given = [x if isinstance(x, Tensor) else array for x, array in zip(seeds, checked, strict=True)]
    with enable_grad():
        return tuple(np.concatenate([np.ravel(x) for x in each]) for each in (outputs, given))


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """What older programs wrap Tensors in: a leaf with the same memory."""
    return data.detach().requires_grad_(requires_grad)


if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
