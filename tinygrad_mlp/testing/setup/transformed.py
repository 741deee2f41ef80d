"""The functions that `check_op` gives to `jit`, `vmap` and `jacobian`, and their plain twins.

This is the one part of `testing` that `tg.jit` may trace, so it only computes on Tensors.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core.tensor import Tensor
from ...ops.kinds import as_kind, as_tensor
from ...ops.trees import leaves, rebuild
from ...ops.updates import replacing_scalars
from ...transforms import grad, jacobian

Function = Callable[..., Any]


def flat_call(f: Function, args: Any, keywords: Any, free: list[int], kind: Any) -> Function:
    """`f` as a function from the leaves at `free` to a tuple of plain Tensors."""

    def call(*inputs: Any) -> tuple[Tensor, ...]:
        slots = leaves([args, keywords])
        for at, x in zip(free, inputs, strict=True):
            slots[at] = as_kind(x, kind)
        own_args, own_keywords = rebuild([args, keywords], slots)
        outputs = leaves(f(*own_args, **own_keywords))
        return tuple(as_kind(y, Tensor) for y in outputs if y is not None)

    return call


def _real_parts(outputs: Sequence[Tensor]) -> list[Any]:
    floats = [y for y in outputs if y.dtype.kind in "fc"]
    return [part for y in floats for part in ((y.real, y.imag) if y.dtype.kind == "c" else (y,))]


def _weights(y: Any, salt: int) -> Any:
    return 2 + np.cos(salt + np.arange(y.size)).reshape(y.shape)


def _loss(outputs: Sequence[Tensor], inputs: Sequence[Any]) -> Any:
    """One number of them all. The upstream gradient depends on the outputs, as in real use."""
    parts = enumerate(_real_parts(outputs))
    terms = [(_weights(y, at) * (y + np.arctan(y))).sum() for at, y in parts]
    return sum(terms, 0 * as_tensor(inputs[0]).real.sum())


def with_derivatives(call: Function, labels: Sequence[str], order: int) -> Function:
    """A function that gives the outputs and the derivatives of a loss of them, by name."""
    argnums = tuple(range(len(labels)))
    first = grad(lambda *inputs: _loss(call(*inputs), inputs), argnums)
    second = grad(lambda *inputs: _loss(first(*inputs), inputs), argnums)

    def results(*arrays: Any) -> dict[str, Any]:
        inputs = [as_tensor(x) for x in arrays]
        found = {f"output {at}": y for at, y in enumerate(call(*inputs))}
        for word, derivative in [("gradient", first), ("second derivative", second)][:order]:
            for label, x in zip(labels, derivative(*inputs), strict=True):
                found[f"a loss's {word} for {label}"] = x
        return found

    return results


def looped(f: Function, axes: Sequence[int | None]) -> Function:
    """What `vmap` should give."""

    def mapped(*inputs: Any) -> Any:
        pairs = list(zip(inputs, axes, strict=True))
        with replacing_scalars():
            results = [
                f(*[x if axis is None else x[at] for x, axis in pairs])
                for at in range(len(inputs[axes.index(0)]))
            ]
        return rebuild(results[0], map(np.stack, zip(*map(leaves, results), strict=True)))

    return mapped


def by_jacobian(call: Function, labels: Sequence[str], is_plain: bool = False) -> Function:
    """A function that gives weighted sums of each Jacobian's rows, or what those should be."""
    argnums = tuple(range(len(labels)))

    def parts(*inputs: Any) -> list[Any]:
        return _real_parts(call(*inputs))

    def weighted(*inputs: Any, at: int) -> Any:
        y = parts(*inputs)[at]
        return (_weights(y, at) * y).sum() + _loss([], inputs)

    def results(*arrays: Any) -> dict[str, Any]:
        found = {}
        blocks = None if is_plain else jacobian(parts, argnums)(*arrays)
        for at, y in enumerate(parts(*arrays)):
            if blocks is None:
                sums = grad(weighted, argnums)(*arrays, at=at)
            else:
                sums = [np.tensordot(_weights(y, at), block, y.ndim) for block in blocks[at]]
            for label, x in zip(labels, sums, strict=True):
                found[f"a weighted sum of the rows for {label}" + f" of part {at}" * bool(at)] = x
        return found

    return results
