"""Attention."""

from typing import Any

import numpy as np

from ...core.conversion import Array, Shape, value_of
from ...core.tensor import Tensor
from ...ops.kinds import as_tensor
from ...ops.precision import in_float32, is_half
from ...ops.reducing.softmax import softmax
from .._arguments import as_float, check_broadcast, in_dtype
from .dropout import dropout


def _masked_softmax(scores: Tensor, attn_mask: Any) -> Any:
    mask = as_tensor(attn_mask)
    check_broadcast("attn_mask", mask, scores.shape)
    if mask.dtype.kind in "iu":
        raise TypeError(
            "an integer attn_mask is ambiguous. Pass booleans (mask != 0) for the pairs that may "
            "attend, or floats to add to the scores."
        )
    bias = in_dtype(np.where(mask, 0, -np.inf) if mask.dtype == bool else mask, scores.dtype)
    # A row with every key masked would make softmax give 0 / 0. Unmask it, then zero its result.
    sees_a_key = (value_of(bias) != -np.inf).any(axis=-1, keepdims=True)
    return softmax(scores + np.where(sees_a_key, bias, 0), axis=-1) * sees_a_key


def causal_mask(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """What to add to scores of shape (L, S) so that query i sees keys 0 to i."""
    return np.triu(np.full(shape, -np.inf, dtype), 1)


def attention_weights(
    q: Tensor, k: Tensor, attn_mask: Any, is_causal: bool = False, scale: float | None = None
) -> Any:
    scaled = q * (q.shape[-1] ** -0.5 if scale is None else scale)
    scores = in_dtype(scaled, q.dtype) @ k.mT
    if is_causal:
        scores = scores + causal_mask(scores.shape[-2:], q.dtype)
    return softmax(scores, axis=-1) if attn_mask is None else _masked_softmax(scores, attn_mask)


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> Tensor:
    """softmax(query @ keyᵀ · scale) @ value, from (..., L, E), (..., S, E) and (..., S, V).

    `scale` defaults to 1/sqrt(E). `attn_mask` broadcasts to (..., L, S): booleans that are True
    where a query may see a key, or floats to add to the scores. With `is_causal`, query i sees keys
    0 to i. A query that sees no key gives zeros.
    """
    q = as_float(query)
    k, v = in_dtype(key, q.dtype), in_dtype(value, q.dtype)
    if min(q.ndim, k.ndim, v.ndim) < 2 or k.shape[-2:] != (v.shape[-2], q.shape[-1]):
        raise ValueError(
            "attention needs query (..., L, E), key (..., S, E) and value (..., S, V), but got "
            f"shapes {q.shape}, {k.shape} and {v.shape}."
        )
    if is_causal and attn_mask is not None:
        raise ValueError("pass attn_mask or is_causal, not both. np.tril makes a mask causal.")
    if is_half(q):
        options = {"attn_mask": attn_mask, "dropout_p": dropout_p, "is_causal": is_causal}
        return in_float32(scaled_dot_product_attention, q, k, v, **options, scale=scale)
    return dropout(attention_weights(q, k, attn_mask, is_causal, scale), dropout_p) @ v
