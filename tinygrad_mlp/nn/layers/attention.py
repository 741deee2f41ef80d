"""Attention, with one head or several.

As in PyTorch, True in a mask means "keep" to `scaled_dot_product_attention`, and "hide" elsewhere.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...core.conversion import Array, Shape, value_of, wide
from ...core.tensor import Tensor
from ...ops.aliases import MaybeNone
from ...ops.arguments import as_count
from ...ops.device import check_device
from ...ops.kinds import as_tensor
from ...ops.precision import in_float32, is_half
from ...ops.random import preserved_random_state
from ...ops.reducing.softmax import softmax
from .._arguments import as_float, check_broadcast, fraction, in_dtype
from ..init import redraw
from ..module import Module
from ..parameter import Parameter
from .dropout import dropout
from .linear import Linear, linear
from .spatial.padding import pad


def _additive(name: str, mask: Tensor, dtype: np.dtype[Any], true_hides: bool) -> Any:
    """A mask as floats to add to the scores."""
    if mask.dtype.kind in "iu":
        raise TypeError(
            f"an integer {name} is ambiguous. Pass booleans that are True for what to "
            f"{'hide' if true_hides else 'keep'}, or floats to add to the scores."
        )
    fills = (-np.inf, 0) if true_hides else (0, -np.inf)
    return in_dtype(np.where(mask, *fills) if mask.dtype == bool else mask, dtype)


def _masked_softmax(scores: Tensor, attn_mask: Any) -> Any:
    mask = as_tensor(attn_mask)
    check_broadcast("attn_mask", mask, scores.shape)
    bias = _additive("attn_mask", mask, scores.dtype, true_hides=False)
    # A row with every key masked would make softmax give 0 / 0. Unmask it, then zero its result.
    sees_a_key = (value_of(bias) != -np.inf).any(axis=-1, keepdims=True)
    return softmax(scores + np.where(sees_a_key, bias, 0), axis=-1) * sees_a_key


def causal_mask(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """What to add to scores of shape (L, S) so that query i sees keys 0 to i."""
    return np.triu(np.full(shape, -np.inf, dtype), 1)


def _attention_weights(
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
    return dropout(_attention_weights(q, k, attn_mask, is_causal, scale), dropout_p) @ v


def _head_size(embed_dim: int, num_heads: int) -> int:
    if as_count("embed_dim", embed_dim) % as_count("num_heads", num_heads):
        raise ValueError(f"num_heads={num_heads} must divide embed_dim={embed_dim}.")
    return embed_dim // num_heads


def _check_sequences(q: Tensor, k: Tensor, v: Tensor, widths: list[int]) -> None:
    fits = q.ndim in (2, 3) and q.ndim == k.ndim and k.shape[:-1] == v.shape[:-1]
    if not fits or q.shape[1:-1] != k.shape[1:-1] or [x.shape[-1] for x in (q, k, v)] != widths:
        raise ValueError(
            f"attention needs a query (L, N, {widths[0]}), a key (S, N, {widths[1]}) and a value "
            f"(S, N, {widths[2]}), or all without N, but in that order of axes got {q.shape}, "
            f"{k.shape} and {v.shape}. For inputs of shape (N, L, E), pass batch_first=True."
        )


def _hiding_mask(name: str, mask: Any, shapes: list[Shape], dtype: np.dtype[Any]) -> Any:
    mask = as_tensor(mask)
    if mask.shape not in shapes:
        raise ValueError(
            f"{name} must have shape {' or '.join(map(str, shapes))}, not {mask.shape}."
        )
    return _additive(name, mask, dtype, true_hides=True)


def _joint_mask(
    q: Tensor, keys: int, attn_mask: Any, key_padding_mask: Any, is_causal: bool
) -> Any:
    """The sum of the masks, which broadcasts to (N, heads, L, S), or None."""
    batch, heads, pairs = q.shape[:-3], q.shape[-3], (q.shape[-2], keys)
    masks = [as_tensor(causal_mask(pairs, q.dtype))] if is_causal else []
    if attn_mask is not None:
        per_head = (heads * (batch[0] if batch else 1), *pairs)
        mask = _hiding_mask("attn_mask", attn_mask, [pairs, per_head], q.dtype)
        masks.append(mask if mask.ndim == 2 else mask.reshape((*batch, heads, *pairs)))
    if key_padding_mask is not None:
        mask = _hiding_mask("key_padding_mask", key_padding_mask, [(*batch, keys)], q.dtype)
        masks.append(mask[..., None, None, :])
    with np.errstate(over="ignore"):  # Two masks may both hold the lowest float.
        return sum(masks[1:], masks[0]) if masks else None


def _appended(sequence: Any, step: Any) -> Any:
    """A sequence, time first, with one more step that is the same for the whole batch."""
    last = in_dtype(step, sequence.dtype).reshape(-1)
    return np.concatenate([sequence, np.broadcast_to(last, (1, *sequence.shape[1:]))])


def _as_heads(sequence: Any, heads: int, size: int) -> Any:
    """From shape (L, N, heads · size) to (N, heads, L, size)."""
    return np.moveaxis(sequence.reshape((*sequence.shape[:-1], heads, size)), 0, -2)


def multi_head_attention_forward(
    query: Any,
    key: Any,
    value: Any,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Any,
    in_proj_bias: Any,
    bias_k: Any,
    bias_v: Any,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Any,
    out_proj_bias: Any,
    training: bool = True,
    key_padding_mask: Any = None,
    need_weights: bool = True,
    attn_mask: Any = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Any = None,
    k_proj_weight: Any = None,
    v_proj_weight: Any = None,
    *,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | MaybeNone]:
    """`nn.MultiheadAttention` as a function of its weights. The sequences have time first."""
    size, dtype = _head_size(embed_dim_to_check, num_heads), as_float(out_proj_weight).dtype
    if (bias_k is None) != (bias_v is None):
        raise ValueError("pass both bias_k and bias_v, or neither.")
    if use_separate_proj_weight:
        matrices = [wide(as_float(w)) for w in (q_proj_weight, k_proj_weight, v_proj_weight)]
    else:
        matrices = list(wide(as_float(in_proj_weight)).chunk(3))
    biases = [None] * 3 if in_proj_bias is None else wide(as_float(in_proj_bias)).chunk(3)
    q, k, v = (wide(in_dtype(x, dtype)) for x in (query, key, value))
    _check_sequences(q, k, v, [embed_dim_to_check, *[w.shape[-1] for w in matrices[1:]]])
    q, k, v = map(linear, (q, k, v), matrices, biases)
    shape, keys = q.shape, len(k)
    if bias_k is not None:
        k, v = _appended(k, bias_k), _appended(v, bias_v)
    if add_zero_attn:
        k, v = (_appended(x, np.zeros(embed_dim_to_check)) for x in (k, v))

    q, k, v = (_as_heads(x, num_heads, size) for x in (q, k, v))
    mask = _joint_mask(q, keys, attn_mask, key_padding_mask, is_causal)
    if mask is not None and k.shape[-2] > keys:
        mask = pad(mask, (0, k.shape[-2] - keys))
    weights: Any = dropout(_attention_weights(q, k, mask), dropout_p, training)
    mixed = np.moveaxis(weights @ v, -2, 0).reshape(shape)
    out = in_dtype(linear(mixed, wide(as_float(out_proj_weight)), out_proj_bias), dtype)
    if not need_weights:
        return out, None
    return out, in_dtype(weights.mean(axis=-3) if average_attn_weights else weights, dtype)


class MultiheadAttention(Module):
    """From a query (L, N, E), a key (S, N, kdim) and a value (S, N, vdim) to (output, weights).

    The output has the query's shape. The weights have shape (N, L, S), or (N, heads, L, S) if they
    are not averaged. `batch_first` puts N first in the sequences too, and N may be left out.

    `attn_mask` has shape (L, S) or (N · heads, L, S), and `key_padding_mask` has shape (N, S). Each
    holds booleans that are True for what to hide, or floats to add to the scores.
    """

    _trained = (
        *("in_proj_weight", "q_proj_weight", "k_proj_weight", "v_proj_weight"),
        *("in_proj_bias", "bias_k", "bias_v"),
    )
    _settings = ("embed_dim", "num_heads", "dropout", "batch_first")
    # Those that a layer's options do not call for stay None.
    in_proj_weight: Parameter | MaybeNone = None
    q_proj_weight: Parameter | MaybeNone = None
    k_proj_weight: Parameter | MaybeNone = None
    v_proj_weight: Parameter | MaybeNone = None
    bias_k: Parameter | MaybeNone = None
    bias_v: Parameter | MaybeNone = None

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: object = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_device(device)
        self.head_dim = _head_size(embed_dim, num_heads)
        self.embed_dim, self.num_heads = int(embed_dim), int(num_heads)
        self.kdim = as_count("kdim", embed_dim if kdim is None else kdim)
        self.vdim = as_count("vdim", embed_dim if vdim is None else vdim)
        self.dropout = fraction("dropout", dropout)
        self.add_zero_attn, self.batch_first = add_zero_attn, batch_first
        if self.kdim == self.vdim == embed_dim:
            self.in_proj_weight = self._new_parameter((3 * embed_dim, embed_dim), dtype)
        else:
            self.q_proj_weight = self._new_parameter((embed_dim, embed_dim), dtype)
            self.k_proj_weight = self._new_parameter((embed_dim, self.kdim), dtype)
            self.v_proj_weight = self._new_parameter((embed_dim, self.vdim), dtype)
        self.in_proj_bias = self._optional_parameter(bias, 3 * embed_dim, dtype)
        if add_bias_kv:
            self.bias_k = self._new_parameter((1, 1, embed_dim), dtype)
            self.bias_v = self._new_parameter((1, 1, embed_dim), dtype)
        with preserved_random_state():  # Its weights are drawn below, after those of the inputs.
            self.out_proj = self._counterpart(Linear)(embed_dim, embed_dim, bias, dtype=dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        redraw(self)
        self.out_proj.reset_parameters()

    def forward(
        self,
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | MaybeNone]:
        def swapped(x: Any) -> Any:
            x = as_tensor(x)
            return x.swapaxes(0, 1) if self.batch_first and x.ndim == 3 else x

        out, weights = multi_head_attention_forward(
            *(swapped(query), swapped(key), swapped(value), self.embed_dim, self.num_heads),
            *(self.in_proj_weight, self.in_proj_bias, self.bias_k, self.bias_v),
            *(self.add_zero_attn, self.dropout, self.out_proj.weight, self.out_proj.bias),
            *(self.training, key_padding_mask, need_weights, attn_mask),
            use_separate_proj_weight=self.in_proj_weight is None,
            q_proj_weight=self.q_proj_weight,
            k_proj_weight=self.k_proj_weight,
            v_proj_weight=self.v_proj_weight,
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
        )
        return swapped(out), weights
