"""Gradient clipping."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...core.conversion import as_array
from ...core.tensor import Tensor, wrap
from ...ops.common import is_complex
from ...ops.kinds import kind_of
from ...ops.precision import wide_dtype
from ...ops.slots import stored_grad


def _gradients(
    caller: str, parameters: Tensor | Iterable[Tensor]
) -> tuple[list[Any], type[Tensor]]:
    """Each gradient once, and the parameters' kind of Tensor."""
    tensors = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    if not all(isinstance(tensor, Tensor) for tensor in tensors):
        raise TypeError(f"{caller} takes Tensors, such as model.parameters().")
    grads = {id(tensor): stored_grad(tensor) for tensor in tensors}.values()
    return [grad for grad in grads if grad is not None], kind_of(tensors)


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limit each element of every `.grad` to between −`clip_value` and `clip_value`."""
    if not clip_value >= 0:
        raise ValueError(f"clip_value must not be negative, but got {clip_value}.")
    grads, _ = _gradients("clip_grad_value_", parameters)
    if any(map(is_complex, grads)):
        raise TypeError("complex gradients have no order to be clipped in. Use clip_grad_norm_.")
    for grad in grads:
        grad[...] = np.clip(grad, -clip_value, clip_value)


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scale all `.grad`s by one factor, so that their joint norm is at most `max_norm`.

    Returns the norm that they had.
    """
    order = float(norm_type)
    if not (max_norm >= 0 and order > 0):
        raise ValueError(f"need max_norm ≥ 0 and norm_type > 0, not {max_norm} and {norm_type}.")
    grads, kind = _gradients("clip_grad_norm_", parameters)
    if not grads:
        return wrap(np.zeros((), kind._default_dtype), None, kind)

    with np.errstate(all="ignore"):  # A norm that is not finite is reported by the result.
        norm = _joint_norm(grads, order)
        if error_if_nonfinite and not np.isfinite(norm):
            raise RuntimeError(f"the gradients' norm is {norm}, so they cannot be clipped.")
        factor = np.minimum(max_norm / (norm + 1e-6), 1)
        for grad in grads:
            grad *= factor.astype(wide_dtype(grad.dtype))
        dtype = np.result_type(*{np.finfo(grad.dtype).dtype for grad in grads})
        return wrap(as_array(norm.astype(dtype)), None, kind)


def _joint_norm(grads: list[Any], order: float) -> Any:
    # In float64, because the squares of an exploding float32 gradient would overflow.
    reals = (np.abs(grad.astype(np.complex128)) if is_complex(grad) else grad for grad in grads)
    wide = (grad.astype(np.float64, copy=False) for grad in reals)
    if order == np.inf:
        return functools.reduce(np.maximum, [np.abs(grad).max(initial=0) for grad in wide])
    powers = (grad * grad if order == 2 else np.abs(grad) ** order for grad in wide)
    return sum(power.sum() for power in powers) ** (1 / order)
