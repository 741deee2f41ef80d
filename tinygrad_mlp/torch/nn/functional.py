"""The layers and losses as functions: ours with PyTorch's options, and a few made of them."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from ...core.tensor import Tensor
from ...nn import functional as plain
from ...nn._arguments import as_float, as_parameter
from ...nn.activations.elementwise import applied
from ...nn.functional import *  # noqa: F403
from ...ops.common import as_dtype
from ...ops.elementwise import selection
from ...ops.kinds import as_tensor
from ...ops.pytorch.shapes import movedim
from ...ops.random import generator
from ...ops.updates import update
from ..missing import explain_missing
from .options import OF_LABELS, OF_TABLES, REDUCTION, accepting

binary_cross_entropy = accepting(plain.binary_cross_entropy, REDUCTION)
binary_cross_entropy_with_logits = accepting(
    plain.binary_cross_entropy_with_logits, f"{REDUCTION} pos_weight"
)
cross_entropy = accepting(plain.cross_entropy, f"{OF_LABELS} label_smoothing")
nll_loss = accepting(plain.nll_loss, OF_LABELS)
kl_div = accepting(plain.kl_div, f"{REDUCTION} log_target")
l1_loss = accepting(plain.l1_loss, f"{REDUCTION} weight")
mse_loss = accepting(plain.mse_loss, f"{REDUCTION} weight")
smooth_l1_loss = accepting(plain.smooth_l1_loss, f"{REDUCTION} beta")
huber_loss = accepting(plain.huber_loss, "weight")
embedding = accepting(plain.embedding, OF_TABLES)
interpolate = accepting(plain.interpolate, "antialias")
normalize = accepting(plain.normalize, "out")
scaled_dot_product_attention = accepting(plain.scaled_dot_product_attention, "scale enable_gqa")
multi_head_attention_forward = accepting(
    plain.multi_head_attention_forward, "static_k static_v average_attn_weights is_causal"
)


def relu(input: Any, inplace: bool = False) -> Tensor:  # type: ignore[no-redef]
    """max(x, 0), with gradient 0 at 0. Integers stay integers."""
    return applied(selection.relu, as_tensor(input), inplace)


def softmax(  # type: ignore[no-redef]
    input: Any, dim: int | None = None, _stacklevel: int = 3, dtype: DTypeLike | None = None
) -> Tensor:
    """eˣ / Σ eˣ along `dim`, after conversion to any `dtype`."""
    return plain.softmax(as_dtype(input, dtype), dim)


def log_softmax(  # type: ignore[no-redef]
    input: Any, dim: int | None = None, _stacklevel: int = 3, dtype: DTypeLike | None = None
) -> Tensor:
    """The logarithm of `softmax`, accurate also where that rounds to 0."""
    return plain.log_softmax(as_dtype(input, dtype), dim)


def hardtanh(
    input: Any, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """x, limited to the bounds. Exactly at a bound, its gradient is 0."""
    if min_val > max_val:
        raise ValueError(f"min_val must not exceed max_val, but got {min_val} and {max_val}.")
    x = as_float(input)
    out: Any = np.where(x <= min_val, float(min_val), np.where(x >= max_val, float(max_val), x))
    return update(x, out) if inplace else as_tensor(out)


def relu6(input: Any, inplace: bool = False) -> Tensor:
    """x, limited to between 0 and 6."""
    return hardtanh(input, 0, 6, inplace)


def selu(input: Any, inplace: bool = False) -> Tensor:
    """`elu` with the alpha and the scale that keep a mean of 0 and a variance of 1."""
    out = 1.0507009873554805 * plain.elu(input, 1.6732632423543772)
    return update(input, out) if inplace else out


def mish(input: Any, inplace: bool = False) -> Tensor:
    """x · tanh(softplus(x))."""
    out: Tensor = plain.softplus(input).tanh() * input
    return update(input, out) if inplace else out


def prelu(input: Any, weight: Tensor) -> Tensor:
    """`leaky_relu` with the slopes in `weight`: one for all, or one for each channel on axis 1."""
    x = as_float(input)
    shape = () if weight.numel() == 1 else (-1, *[1] * (x.ndim - 2))
    weight = as_parameter("prelu", "weight", weight, x, x.shape[1:2] if shape else weight.shape)
    return as_tensor(np.where(x > 0, x, x * weight.reshape(shape)))


def glu(input: Any, dim: int = -1) -> Tensor:
    """The first half along `dim`, times the sigmoid of the second."""
    values, gates = np.split(as_float(input), 2, dim)
    return plain.sigmoid(gates) * values


def gumbel_softmax(
    logits: Any, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A differentiable draw of a class. With `hard` it is one-hot, with the same gradient."""
    x = as_float(logits)
    soft = plain.softmax((x + generator().gumbel(size=x.shape).astype(x.dtype)) / tau, dim)
    if not hard:
        return soft
    chosen = movedim(plain.one_hot(np.argmax(soft, dim), x.shape[dim]), -1, dim)
    return (soft - soft.detach()) + chosen.astype(x.dtype)


if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
