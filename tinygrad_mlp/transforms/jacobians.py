"""A Jacobian from backward passes, each of which takes a batch of seeds."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.conversion import value_of
from ..core.masks import anywhere
from ..core.mode import use_mode
from ..core.node import ancestry
from ..core.passes import has_nan, hooks_in_use
from ..core.tensor import Tensor, wrap
from ..ops.common import is_complex
from ..ops.custom import is_custom
from ..ops.errors import NotDifferentiableError
from ..ops.kinds import as_tensor, size_of
from ..ops.slots import node_of
from .batching import map_examples
from .evaluation import Evaluation, pull_back

MOST_NUMBERS = 1 << 20
"""In the gradient of any one node, for all the seeds of a pass."""

Blocks = list[list[Tensor]]
"""For each output and each input, the derivatives, with the shapes of the two joined."""


def jacobian_blocks(call: Evaluation, mode: str) -> Blocks:
    if any(map(is_complex, call.variables)) and any(map(is_complex, call.outputs)):
        raise TypeError(
            "a complex result has two derivatives in a complex argument, as has a gradient, and "
            "one Jacobian or Hessian cannot hold both. Take the real and imaginary parts as two "
            "real arguments, or use tg.jvp, tg.vjp or tg.hvp."
        )
    if mode == "forward":
        return _forward(call, *call.transposed())
    if mode == "auto" and not hooks_in_use and _is_forward_cheaper(call):  # Hooks act backwards.
        # The two modes may differ in what they make of 0 × ∞, so leave that to the backward pass.
        with contextlib.suppress(NotDifferentiableError):
            shares, probes = call.transposed()
            if not any(anywhere(~np.isfinite(share)) for share in shares):
                blocks = _forward(call, shares, probes)
                if not any(has_nan(value_of(x)) for row in blocks for x in row):
                    return blocks
    return [_derivatives(y, call.variables, call.recorded) for y in call.outputs]


def _is_forward_cheaper(call: Evaluation) -> bool:
    inputs, outputs = (sum(size_of(x) for x in each) for each in (call.variables, call.outputs))
    if outputs <= max(2 * inputs, 16):  # It takes one more pass, and a longer one.
        return False
    # A rule that is not linear in its gradient, as one that clips is not, has no forward mode.
    nodes = ancestry(*filter(None, map(node_of, call.outputs)), since=_oldest(call.variables))
    return not any(is_custom(node.op) for node in nodes)


def _oldest(inputs: Sequence[Tensor]) -> int:
    return min((node.order for node in map(node_of, inputs) if node), default=0)


def _forward(call: Evaluation, shares: list[Tensor], probes: list[Tensor]) -> Blocks:
    columns = [_derivatives(share, probes, call.recorded) for share in shares]

    def turned(block: Tensor, x: Tensor) -> Tensor:
        axes = [*range(x.ndim, block.ndim), *range(x.ndim)]
        return as_tensor(np.transpose(block, axes)).astype(_dtype(x, block), copy=False).copy()

    with use_mode(recording=call.recorded):
        return [
            [turned(column[row], x) for column, x in zip(columns, call.variables, strict=True)]
            for row in range(len(probes))
        ]


def _dtype(x: Tensor, y: Tensor) -> Any:
    """Of the derivative of `y` in `x`."""
    return np.result_type(x.dtype, 1j) if is_complex(y) else x.dtype


def _derivatives(output: Tensor, inputs: Sequence[Tensor], is_recorded: bool) -> list[Tensor]:
    """Of each element of `output` in each input, with shape `output.shape + input.shape`."""
    if is_complex(output):
        with use_mode(recording=True):
            halves = output.real, output.imag
        real, imaginary = (_derivatives(half, inputs, is_recorded) for half in halves)
        with use_mode(recording=is_recorded):
            return [a + 1j * b for a, b in zip(real, imaginary, strict=True)]
    root, count = node_of(output), size_of(output)
    if root is None or not count:
        return [Tensor(np.zeros(output.shape + x.shape, x.dtype)) for x in inputs]

    def shares(seed: Any) -> list[Tensor]:
        return pull_back([output], inputs, [seed], is_recorded)

    with use_mode(recording=is_recorded):
        if count == 1:
            rows = shares(None)
        else:
            largest = max(node.size for node in ancestry(root, since=_oldest(inputs)))
            step, chunks = max(MOST_NUMBERS // largest, 1), []
            for start in range(0, count, step):
                seeds = np.eye(min(step, count - start), count, start, output.dtype)
                chunks.append(map_examples(shares, [wrap(seeds.reshape(-1, *output.shape))])[0])
            parts = zip(*chunks, strict=True)
            rows = chunks[0] if len(chunks) == 1 else [as_tensor(np.concatenate(x)) for x in parts]
        return [row.reshape(output.shape + x.shape) for row, x in zip(rows, inputs, strict=True)]
